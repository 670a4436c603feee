"""Text that reaches an agent in the user's name, though a client, a wrapper or another agent wrote it."""

import re

FROM_A_TEAMMATE = "Another Claude session sent a message:"
BY_THE_CLIENT = "Tool loaded."
WRAPPERS = ("system_instruction", "system-instruction")
SKILL_ENDS = "\n\nBase directory for this skill: "
_AFTER_A_SKILL = re.compile(r"(?:[^\n]*[/\\])?([^\n]*)\nRelative paths in this skill[^\n]*(.*)", re.DOTALL)


def users_part(message: str) -> str:
    """Returns a message without what a wrapper put around it. An expanded skill becomes the command for it."""
    if message == BY_THE_CLIENT or message.startswith(FROM_A_TEAMMATE):
        return ""
    if SKILL_ENDS in message and (skill := _AFTER_A_SKILL.fullmatch(message.rpartition(SKILL_ENDS)[2])):
        return f"/{skill[1]} {skill[2].strip()}".strip()
    for tag in WRAPPERS:
        # A wrapper adds its block before or after the message. Anywhere else, the user has typed it.
        opening, closing = f"<{tag}>", f"</{tag}>"
        while message.lstrip().startswith(opening) and closing in message:
            message = message.partition(closing)[2].strip()
        before, found, block = message.rpartition(f"\n\n{opening}")
        if found and block.rstrip().endswith(closing) and not before.rstrip().endswith(":"):
            message = before.strip()
    return message
