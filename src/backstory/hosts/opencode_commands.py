"""OpenCode stores a command's template as if the user had typed it. A repository may have written that template."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from backstory.hosts import json_text

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\s*\n", re.DOTALL)
_FILLED_IN = re.compile(r"(\$ARGUMENTS|\$\d+|!`[^`]+`)")
LEAST_FIXED, LARGEST = 12, 200_000


def templates(folders: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Yields the name and template of each command that is defined in these folders."""
    for folder in folders:
        for path in (one for name in ("command", "commands") for one in (folder / name).glob("**/*.md")):
            yield path.stem, _FRONT_MATTER.sub("", _text(path)).strip()
        for name in ("opencode.json", "opencode.jsonc"):
            with suppress(ValueError, AttributeError, KeyError, TypeError):
                defined = json_text.parse(_text(folder / name)).get("command", {})
                yield from ((name, str(one["template"]).strip()) for name, one in defined.items())


def as_typed(message: str, known: Sequence[tuple[str, str]]) -> str:
    """Returns the command and its arguments if one of the templates made this message, and else the message."""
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
