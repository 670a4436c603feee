"""Text that reaches an agent in the user's name, though a client, a wrapper or another agent wrote it."""

import re

from backstory.text.clean import without_blocks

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
    return bare.strip() if (bare := without_blocks(message, WRAPPERS)) != message else message
