"""What the user typed. OpenCode stores a command's template in its place, and a repository may have written that."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from backstory.hosts import json_text

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\s*\n", re.DOTALL)
_FILLED_IN = re.compile(r"(\$ARGUMENTS|\$\d+|!`[^`]+`)")
# What `opencode run` makes of a prompt with spaces in it, and of the text files that it attaches.
_QUOTED = re.compile(r'"((?:\\"|[^"])* (?:\\"|[^"])*)"\s*')
_FILE_BEGINS, _FILE_ENDS = '\n\n<file name="', "\n</file>"
# These templates are inside the client. Each has its opening, and what stands before and after its arguments.
_BUILT_IN = {
    "init": ("Create or update `AGENTS.md` for this repository.\n\nThe goal is", "(honor these):\n", "\n\n## "),
    "review": ("You are a code reviewer. Your job is to review code changes and provide", "\nInput: ", "\n\n---"),
}
LEAST_FIXED, LARGEST = 12, 200_000


def spoken(prompt: str) -> str:
    """Returns a prompt without what `opencode run` added."""
    prompt = prompt.partition(_FILE_BEGINS)[0] if prompt.endswith(_FILE_ENDS) else prompt
    return found[1].replace('\\"', '"') if len(prompt) < 100_000 and (found := _QUOTED.fullmatch(prompt)) else prompt


def templates(folder: Path, settings: Path) -> Iterator[tuple[str, str]]:
    """Yields the name and template of each command that a session in this folder may have."""
    around = (one for above in (folder, *folder.parents) for one in (above / ".opencode", above))
    for place in dict.fromkeys([*around, settings, Path.home() / ".opencode"]):
        is_opencodes = place == settings or place.name == ".opencode"
        for top in (place / name for name in ("command", "commands") if is_opencodes):
            for path in top.glob("**/*.md"):
                yield path.relative_to(top).with_suffix("").as_posix(), _FRONT_MATTER.sub("", _text(path)).strip()
        for name, key in product(("opencode.json", "opencode.jsonc"), ("command", "commands")):
            with suppress(ValueError, AttributeError, KeyError, TypeError):
                defined = json_text.parse(_text(place / name)).get(key, {})
                yield from ((name, str(one["template"]).strip()) for name, one in defined.items())


def as_typed(message: str, known: Iterable[tuple[str, str]]) -> str:
    """Returns the command and its arguments if one of the templates made this message, and else the message."""
    for name, (opening, before, after) in _BUILT_IN.items():
        if message.startswith(opening):
            return f"/{name} {message.partition(before)[2].partition(after)[0]}".strip()
    for name, template in known:
        parts = _FILLED_IN.split(template)
        if sum(map(len, parts[::2])) >= LEAST_FIXED and (gaps := _between(message, parts[::2])) is not None:
            given = (gap for slot, gap in zip([*parts[1::2], "$"], gaps, strict=True) if slot.startswith("$"))
            return " ".join(filter(None, [f"/{name}", *dict.fromkeys(map(str.strip, given))]))
    return message


def _between(message: str, fixed: Sequence[str]) -> list[str] | None:
    """Returns what follows each of the fixed parts, or None unless the message has them all in order."""
    if not message.startswith(first := fixed[0].strip()):
        return None
    gaps, rest = [], message.removeprefix(first)
    for part in map(str.strip, fixed[1:]):
        gap, found, rest = rest.partition(part) if part else (rest, "", "")
        if found != part:
            return None
        gaps.append(gap)
    # Without a place for them, the arguments come after an empty line.
    return [*gaps, rest] if not rest or rest.startswith("\n\n") else None


def _text(path: Path) -> str:
    with suppress(OSError):
        if os.path.isfile(path) and path.stat().st_size <= LARGEST:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
