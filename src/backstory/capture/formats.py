"""What can be told of a transcript without knowing its host's format."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.hosts import lines
from backstory.hosts.base import LEFT_OUT, MALFORMED, Entry, Host, Said

NOT_UNDERSTOOD = "it has turns in a format that this version of Backstory does not know"
_NAMES_A_ROLE = ("role", "type", "kind", "speaker", "author", "sender", "from")
_ROLE = re.compile(r"(?i)(?:^|[._-])(?:user|human|assistant|agent|gemini)(?:$|[._-]?(?:message|turn|input|text))")
_HOLDS_WORDS = ("text", "content", "message", "body", "prompt")
_BOOKKEEPING = re.compile(r"(?i)system|developer|attachment|meta|summary|queue|session|context|progress|hook")
_DEEPEST = 5


def origin(host: Host, path: Path) -> tuple[str, Path | None]:
    """Returns the id of a transcript's conversation, and the folder where it began."""
    for row in host.lines(path).before():
        with suppress(*MALFORMED):
            if found := host.origin(row, path):
                return str(found[0] or path.stem), Path(found[1])
    return path.stem, None


def entries_in(host: Host, path: Path, top: Path) -> Iterator[Entry]:
    reader = host.reader(top, path)
    with host.lines(path).opened() as file:
        for start, _, row in lines.rows(file, 0):
            with suppress(*MALFORMED):
                yield from reader.read(row or {}, start)


def turns_in(host: Host, path: Path, top: Path) -> Iterator[Said]:
    return (entry for entry in entries_in(host, path, top) if isinstance(entry, Said))


def hides_turns(host: Host, path: Path) -> bool:
    """Tells whether a transcript that names no folder may hold turns that were not understood."""
    reader, has_rows = host.reader(Path("/"), path), False
    with host.lines(path).opened() as file:
        for start, _, row in lines.rows(file, 0):
            has_rows = True
            with suppress(*MALFORMED):
                if row is not None and (LEFT_OUT in reader.read(row, start) or not looks_like_a_turn(row)):
                    continue
            return True
        file.seek(0)
        return not has_rows and file.read(100).strip()[:1] not in (b"", b"{")


def looks_like_a_turn(value: Any, depth: int = 0) -> bool:
    if depth > _DEEPEST or not isinstance(value, dict | list):
        return False
    if isinstance(value, list):
        return any(looks_like_a_turn(item, depth + 1) for item in value[:20])
    roles = [role for key in _NAMES_A_ROLE if isinstance(role := value.get(key), str)]
    if any(map(_ROLE.search, roles)):
        return True
    if any(map(_BOOKKEEPING.search, roles)):
        return False
    has_words = any(isinstance(text := value.get(key), str) and text.count(" ", 0, 200) > 2 for key in _HOLDS_WORDS)
    return has_words or any(looks_like_a_turn(item, depth + 1) for item in value.values())
