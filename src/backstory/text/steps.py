"""Puts a step into words, for search and display, and infers the step behind words that came without one."""

import re
from collections.abc import Sequence

from backstory.core.records import Kind, Step
from backstory.text import checks
from backstory.text.clean import clip

# A command and its error share one passage where they can; beyond this is bulk output.
FAILED_COMMAND_CHARACTERS, ERROR_CHARACTERS = 200, 1500
_ALL_DONE = "Nothing is left to do."
_WORKTREE = re.compile(r"^\.claude/worktrees/[^/]+/")
_NEVER_RAN = re.compile(r"Sibling tool call errored|Cancelled: parallel tool call|Hook \S+ denied|PreToolUse:\S+ hook")
_OTHER_TOOL = re.compile(r"([A-Z][a-z]\w*|mcp_\S+)(?: |$)")
_TODO_ITEM = re.compile(r"(?:To do,|Closed) item (\S+?)(?:: (.*))?", re.DOTALL)


def worded(step: Step, error: str = "") -> tuple[Kind, str]:
    if step.outcome == "failed":
        what = clip(step.command or f"{step.tool} {step.file}".strip(), FAILED_COMMAND_CHARACTERS)
        one_line = what.replace("\\\n", " ").replace("\n", "; ")
        return "failure", f"Failed: {one_line}\n{clip(error, ERROR_CHARACTERS)}"
    if step.kind == "command":
        return "command", f"Ran: {step.command}"
    if step.kind == "edit":
        return "edit", f"Edited {step.file}"
    if step.item:
        return "todo", f"To do, item {step.item}: {step.items[0]}" if step.items else f"Closed item {step.item}"
    return "todo", "\n".join(["To do:", *(f"- {item}" for item in step.items)]) if step.items else _ALL_DONE


def never_ran(error: str) -> bool:
    """Tells whether an error only means that the client cancelled or blocked the call."""
    return _NEVER_RAN.match(error.strip()) is not None


def outside_worktrees(file: str) -> str:
    return _WORKTREE.sub("", file)


def from_words(kind: str, text: str, files: Sequence[str]) -> Step | None:
    """Infers a step from the text, for turns that have none: the first release's, and those that a program sends."""
    if kind == "command":
        command = text.removeprefix("Ran: ")
        return Step(kind="command", command=command, outcome="unknown" if "|" in command else "passed")
    if kind == "edit":
        return Step(kind="edit", file=outside_worktrees(files[-1] if files else text.removeprefix("Edited ")))
    if kind == "failure":
        what, _, error = text.removeprefix("Failed: ").partition("\n")
        if never_ran(error):
            return None
        if tool := _OTHER_TOOL.match(what):
            return Step(kind="call", tool=tool[1], outcome="failed", error=checks.gist_of(error))
        return Step(kind="command", command=what, outcome="failed", error=checks.gist_of(error))
    if kind == "todo" and (item := _TODO_ITEM.fullmatch(text)):
        return Step(kind="todo", item=item[1], items=(item[2],) if item[2] else ())
    if kind == "todo":
        return Step(kind="todo", items=tuple(line[2:] for line in text.splitlines() if line.startswith("- ")))
    return Step(kind="answer") if kind == "message" and text.startswith("Asked “") else None
