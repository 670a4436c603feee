"""Reads rows straight from the pages of a file that SQLite refuses. https://sqlite.org/fileformat2.html"""

import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.core import sqlite_files

# SQLite's default, which we never change. The header that states it may be the part that is lost.
PAGE = 4096
_TABLE_LEAF = 13
_LOG_HEADER, _FRAME_HEADER = 32, 24
_MOST_LOCAL, _LEAST_LOCAL = PAGE - 35, (PAGE - 12) * 32 // 255 - 23
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)
_UNREADABLE = (IndexError, ValueError, struct.error)


def rows(path: Path) -> Iterator[tuple[int, list[Any]]]:
    """Yields the rowid and values of each row that can be read, whatever its table."""
    pages = _Pages(path)
    for number in range(2, pages.count + 1):
        page = pages[number]
        if page[:1] == bytes([_TABLE_LEAF]):
            for cell in range(min(int.from_bytes(page[3:5]), PAGE // 4)):
                with suppress(*_UNREADABLE):
                    yield _row(pages, page, int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell]))


class _Pages:
    """A file's pages, each as it was last committed, which may be in the log."""

    def __init__(self, path: Path) -> None:
        self._file, self._log = _mapped(path), _mapped(sqlite_files.log_of(path))
        self._logged: dict[int, int] = {}
        self.count = -(-len(self._file) // PAGE)
        uncommitted = {}
        for at in range(_LOG_HEADER, len(self._log) - _FRAME_HEADER - PAGE + 1, _FRAME_HEADER + PAGE):
            if self._log[at + 8 : at + 16] != self._log[16:24]:
                continue  # The frame has the salt of an earlier use of the log.
            number, size_after_commit = struct.unpack_from(">II", self._log, at)
            uncommitted[number] = at + _FRAME_HEADER
            if size_after_commit:
                self._logged |= uncommitted
                self.count, uncommitted = size_after_commit, {}

    def __getitem__(self, number: int) -> bytes:
        if number in self._logged:
            return self._log[self._logged[number] : self._logged[number] + PAGE]
        return self._file[(number - 1) * PAGE : number * PAGE]


def _mapped(path: Path) -> mmap.mmap | bytes:
    with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return b""


def _row(pages: _Pages, page: bytes, at: int) -> tuple[int, list[Any]]:
    size, at = _varint(page, at)
    rowid, at = _varint(page, at)
    if size > pages.count * PAGE:
        raise ValueError
    local = size if size <= _MOST_LOCAL else _LEAST_LOCAL + (size - _LEAST_LOCAL) % (PAGE - 4)
    local = local if local <= _MOST_LOCAL else _LEAST_LOCAL
    payload, following = bytearray(page[at : at + local]), page[at + local : at + local + 4]
    while len(payload) < size:
        if not (overflow := pages[int.from_bytes(following)])[4:]:
            raise ValueError
        following = overflow[:4]
        payload += overflow[4:]
    return rowid, _values(bytes(payload[:size]))


def _values(record: bytes) -> list[Any]:
    header_size, at = _varint(record, 0)
    values: list[Any] = []
    start = header_size
    while at < header_size:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else 0 if kind in (8, 9) else _INTEGER_BYTES[kind]
        data, start = record[start : start + size], start + size
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        else:
            values.append(None if kind == 0 else kind - 8 if kind >= 8 else int.from_bytes(data, signed=True))
    if start != len(record):
        raise ValueError
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the value of the variable-length integer at `at`, and where it ends."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    raise ValueError  # No size or rowid of ours takes nine bytes.
