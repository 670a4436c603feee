"""The text that an edit replaced and the text that it put there, from the shapes that hosts' tools give them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_WHOLE = ("content", "contents", "file_text")
_BEFORE = ("old_string", "oldString", "oldText", "old_str")
_AFTER = ("new_string", "newString", "newText", "new_str", "new_source", *_WHOLE)
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


class Change(NamedTuple):
    before: str = ""
    after: str = ""
    is_whole: bool = False  # `after` is all of the file, whatever it held.


def in_a_call(given: Any) -> Change:
    """Reads a tool's input, which has one replacement, a list of them, or a file's whole content."""
    listed = given.get("edits") if isinstance(given, Mapping) else None
    parts = [one for one in (given, *(listed if isinstance(listed, list) else ())) if isinstance(one, Mapping)]
    before, after = (
        "\n".join(text for part in parts for name in names if isinstance(text := part.get(name), str))
        for names in (_BEFORE, _AFTER)
    )
    return Change(before, after, not before and any(name in part for part in parts for name in _WHOLE))


def in_a_diff(lines: Iterable[str]) -> Change:
    """Reads the lines of hunks, without a diff's header."""
    changed = list(lines)
    before, after = ("\n".join(line[1:] for line in changed if line.startswith(sign)) for sign in "-+")
    return Change(before, after)


def in_a_patch(patch: str) -> dict[str, Change]:
    """Maps each file of an `apply_patch` call to its change."""
    _, *parts = _PATCHED.split(patch)
    return {file.strip(): in_a_diff(body.split("\n")) for file, body in zip(parts[::2], parts[1::2], strict=True)}
