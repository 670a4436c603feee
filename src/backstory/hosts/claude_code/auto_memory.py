"""Where Claude Code keeps its own notes on a project."""

import re
import struct
from contextlib import suppress
from functools import reduce
from pathlib import Path

from backstory.hosts import json_text

LONGEST_NAME = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def folder_of(checkout: Path, home: Path) -> Path:
    """Returns a checkout's notes folder. A repository may name only one inside it, or it could have any notes read."""
    for name in ("settings.local.json", "settings.json"):
        chosen = named_in(checkout / ".claude" / name)
        if chosen and (chosen.resolve().is_relative_to(checkout) or _is_the_users(checkout, name)):
            return chosen
    return named_in(home / "settings.json") or home / "projects" / _project_name(checkout) / "memory"


def named_in(settings: Path) -> Path | None:
    with suppress(OSError, ValueError, TypeError, RuntimeError):
        if settings.is_file() and "autoMemoryDirectory" in (text := settings.read_text(encoding="utf-8-sig")):
            chosen = Path(json_text.value_at(text, ["autoMemoryDirectory"])).expanduser()
            return chosen if chosen.is_absolute() else None
    return None


def _is_the_users(checkout: Path, name: str) -> bool:
    index = checkout / ".git/index"
    is_tracked = index.is_file() and b".claude/settings.local.json" in index.read_bytes().lower()
    return name == "settings.local.json" and not is_tracked and not (checkout / ".claude").is_symlink()


def _project_name(checkout: Path) -> str:
    """Returns the client's name for a project. A long one is cut, and ends in JavaScript's usual hash of the path."""
    units = [unit for (unit,) in struct.iter_unpack("<H", str(checkout).encode("utf-16-le", "replace"))]
    name = re.sub(r"[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= LONGEST_NAME:
        return name
    value = reduce(lambda value, unit: (value * 31 + unit) % 2**32, units, 0)
    value, digits = min(value, 2**32 - value), ""
    while value:
        value, digits = value // 36, _DIGITS[value % 36] + digits
    return f"{name[:LONGEST_NAME]}-{digits}"
