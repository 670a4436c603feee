"""How tool calls are put into words, the same for every host."""

import os
import re
from pathlib import Path

from backstory.text.clean import clean, clip
from backstory.text.passages import PASSAGE_CHARACTERS

# A command and its error share one passage where they can; beyond this is bulk output.
COMMAND_CHARACTERS = PASSAGE_CHARACTERS - 10
FAILED_COMMAND_CHARACTERS = 200
ERROR_CHARACTERS = 1500

_OUR_COMMAND = re.compile(r"(?:^|[\s;&|(/`])backstory +(?:retain|recall|context|list|show|edit|forget)\b")
_OUR_TOOL = re.compile(r"mcp__(?:plugin_backstory_\w+?|backstory)__")


def is_ours(tool: str, command: str) -> bool:
    """Our own calls and their results hold memories, which must not be stored a second time."""
    return bool(_OUR_TOOL.match(tool) or _OUR_COMMAND.search(command))


def ran(command: str) -> str:
    return f"Ran: {clip(clean(command), COMMAND_CHARACTERS)}"


def edited(file: str) -> str:
    return f"Edited {file}"


def failed(what: str, error: str) -> str:
    return f"Failed: {clip(clean(what), FAILED_COMMAND_CHARACTERS)}\n{clip(clean(error), ERROR_CHARACTERS)}"


def within(folder: Path, file: str) -> str:
    """`folder` has no links in it; the host may have come by one."""
    paths = (Path(file), Path(os.path.realpath(file))) if os.path.isabs(file) else ()
    return next((path.relative_to(folder).as_posix() for path in paths if path.is_relative_to(folder)), file)
