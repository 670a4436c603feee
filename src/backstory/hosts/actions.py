"""How tool calls are put into words, the same for every host."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from backstory.hosts.base import Said
from backstory.records import ASSISTANT, Kind, Turn
from backstory.text.clean import clean, clip
from backstory.text.cues import reports_trouble
from backstory.text.passages import PASSAGE_CHARACTERS

# A command and its error share one passage where they can; beyond this is bulk output.
COMMAND_CHARACTERS = PASSAGE_CHARACTERS - 10
FAILED_COMMAND_CHARACTERS = 200
ERROR_CHARACTERS = 1500

_OUR_COMMAND = re.compile(
    r"(?:^|[\s;&|(/`])backstory +(?:retain|recall|context|list|show|edit|forget|primer|rule|reflect|page|log|memory)\b"
)
_ALL_DONE = "Nothing is left to do."
_OUR_TOOL = re.compile(r"mcp__(?:plugin_backstory_\w+?|backstory)__")


def is_ours(tool: str, command: str) -> bool:
    """Our own calls and their results hold memories, which must not be stored a second time."""
    return bool(_OUR_TOOL.match(tool) or _OUR_COMMAND.search(command))


def said(speaker: str, text: str, identity: str, at: str | None, kind: Kind = "message", **more: Any) -> Said:
    """`identity` is the same each time that this turn is read, and no other turn's."""
    key = hashlib.blake2b(identity.encode(errors="replace"), digest_size=16).hexdigest()
    moment = datetime.fromisoformat(at).astimezone() if at else None
    return Said(Turn(speaker=speaker, text=text, kind=kind, at=moment, key=key, **more), None)


def shell_call(command: str, error: str | None, identity: str, at: str | None, folder: str | None = None) -> list[Said]:
    if not command or is_ours("", command):
        return []
    text = ran(command) if error is None else failed(command, error)
    told = said(ASSISTANT, text, identity, at, "command" if error is None else "failure")
    return [replace(told, folder=folder, command=command, output=error or "")]


def file_edit(folder: Path, file: str, identity: str, at: str | None) -> Said:
    return said(
        ASSISTANT, edited(within(folder, file)), f"{identity}\n{file}", at, "edit", files=(within(folder, file),)
    )


def ran(command: str) -> str:
    return f"Ran: {clip(clean(command), COMMAND_CHARACTERS)}"


def edited(file: str) -> str:
    return f"Edited {file}"


def failed(what: str, error: str) -> str:
    one_line = clip(clean(what), FAILED_COMMAND_CHARACTERS).replace("\\\n", " ").replace("\n", "; ")
    return f"Failed: {one_line}\n{clip(clean(error), ERROR_CHARACTERS)}"


def todo_list(open_items: Sequence[str]) -> str:
    return "\n".join(["To do:", *(f"- {' '.join(item.split())}" for item in open_items)]) if open_items else _ALL_DONE


def todo_added(number: str, item: str) -> str:
    return f"To do, item {number}: {item}"


def todo_closed(number: str) -> str:
    return f"Closed item {number}"


def todos_after(items: Mapping[str, str], text: str) -> dict[str, str]:
    """The open items once this memory is taken in. A long list goes on in the next passage."""
    if found := re.fullmatch(r"(?:To do,|Closed) item (\S+?)(?:: (.*))?", text, re.DOTALL):
        return (
            {**items, found[1]: found[2]} if found[2] else {key: item for key, item in items.items() if key != found[1]}
        )
    listed = {line[2:]: line[2:] for line in text.splitlines() if line.startswith("- ")}
    return listed if text.startswith(("To do:", _ALL_DONE)) else {**items, **listed}


def command_of(text: str) -> str:
    """Of what `ran` or `failed` wrote."""
    return text[5:] if text.startswith("Ran: ") else text[8:].partition("\n")[0] if text.startswith("Failed: ") else ""


def gist_of(text: str) -> str:
    """The lines of an error that say what went wrong."""
    lines = [line.strip() for line in text.splitlines()[text.startswith("Failed: ") :] if line.strip()]
    lines = [line for line in lines if not re.fullmatch(r"(?i)exit code:? -?\d+", line)] or lines
    return "\n".join([line for line in lines if reports_trouble(line)][:3] or lines[-3:])


def within(folder: Path, file: str) -> str:
    """`folder` has no links in it; the host may have come by one."""
    paths = (Path(file), Path(os.path.realpath(file))) if os.path.isabs(file) else ()
    return next((path.relative_to(folder).as_posix() for path in paths if path.is_relative_to(folder)), file)
