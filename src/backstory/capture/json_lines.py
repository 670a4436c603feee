"""Reads a JSON Lines file that another program is still writing."""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from backstory.hosts.base import MALFORMED, Host

LONGEST_LINE = 32 * 1024 * 1024
_CHECKED_BYTES = 1024


def rows(file: BinaryIO, start: int) -> Iterator[tuple[int, int, dict[str, Any] | None]]:
    """Each line's start, end and row; None for a bad line. A last line that is half written is left."""
    while True:
        file.seek(start)
        line = last = file.readline(LONGEST_LINE)
        while len(last) == LONGEST_LINE and not last.endswith(b"\n"):
            line, last = b"too long", file.readline(LONGEST_LINE)
        end = file.tell()
        row = _parsed(line)
        if row is None and not last.endswith(b"\n"):
            return
        if line.strip():
            yield start, end, row
        start = end


def checksum(file: BinaryIO, end: int) -> int:
    """Of the first bytes and the last before `end`: cheap, and enough to notice a rewrite."""
    value = 0
    for start in (0, max(end - _CHECKED_BYTES, 0)):
        file.seek(start)
        value = zlib.crc32(file.read(min(_CHECKED_BYTES, end)), value)
    return value


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def origin(host: Host, path: Path) -> tuple[str, Path | None]:
    """The conversation of a transcript, and the folder where it began."""
    with path.open("rb") as file:
        for _, _, row in rows(file, 0):
            with suppress(*MALFORMED):
                if row and (found := host.origin(row, path)):
                    return str(found[0] or path.stem), Path(found[1])
    return path.stem, None
