"""What can be told of a transcript without knowing its host's format."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.hosts import lines
from backstory.hosts.base import LEFT_OUT, MALFORMED, Entry, Host, Said

NOT_UNDERSTOOD = "it has turns in a format that this version of Backstory does not know"
# With these two, the rest of the transcript is stored.
CHANGED = "some of its turns are in a format that this version of Backstory does not know"
TOO_LONG = f"it has a line of over {lines.LONGEST_LINE // 2**20} MB, which is too long to read"
NAMES_A_ROLE = ("role", "type", "kind", "speaker", "author", "sender", "from")
ROLE = re.compile(r"(?i)(?:^|[._-])(?:user|human|assistant|agent|gemini)(?:$|[._-]?(?:message|turn|input|text))")
HOLDS_WORDS = ("text", "content", "message", "body", "prompt")
_BOOKKEEPING = re.compile(r"(?i)system|developer|attachment|meta|summary|queue|session|context|progress|hook")
DEEPEST = 5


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


def is_partial(problem: str) -> bool:
    return problem.startswith((CHANGED, TOO_LONG))


def told(path: Path | str, problem: str) -> str:
    return f"{'part of ' * is_partial(problem)}{path}: {problem}"


def why_turns_are_hidden(host: Host, path: Path) -> str:
    """Says why a transcript that names no folder may hold turns that were not read, or returns "" if it holds none."""
    reader, has_rows = host.reader(Path("/"), path), False
    with host.lines(path).opened() as file:
        for start, end, row in lines.rows(file, 0):
            has_rows = True
            if end - start > lines.LONGEST_LINE:
                return f"no row names its folder, and {TOO_LONG}"
            with suppress(*MALFORMED):
                if row is not None and (LEFT_OUT in reader.read(row, start) or not looks_like_a_turn(row)):
                    continue
            return NOT_UNDERSTOOD
        file.seek(0)
        return NOT_UNDERSTOOD * (not has_rows and file.read(100).strip()[:1] not in (b"", b"{"))


def looks_like_a_turn(value: Any, depth: int = 0) -> bool:
    if depth > DEEPEST or not isinstance(value, dict | list):
        return False
    if isinstance(value, list):
        return any(looks_like_a_turn(item, depth + 1) for item in value[:20])
    roles = [role for key in NAMES_A_ROLE if isinstance(role := value.get(key), str)]
    if any(map(ROLE.search, roles)):
        return True
    if any(map(_BOOKKEEPING.search, roles)):
        return False
    has_words = any(isinstance(text := value.get(key), str) and text.count(" ", 0, 200) > 2 for key in HOLDS_WORDS)
    return has_words or any(looks_like_a_turn(item, depth + 1) for item in value.values())
