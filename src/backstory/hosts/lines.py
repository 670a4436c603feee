"""A transcript as JSON Lines, however it is stored, while another program may still be writing it."""

import codecs
import errno
import io
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Row = dict[str, Any]
LONGEST_LINE = 32 * 1024 * 1024
_CHECKED_BYTES = 1024


@dataclass(frozen=True)
class Lines:
    """A plain file. Here and in subclasses, what cannot be read raises OSError."""

    path: Path

    def modified(self) -> int:
        """Returns the time of the last change, in nanoseconds."""
        return self.path.stat().st_mtime_ns

    def size(self) -> int:
        return self.path.stat().st_size

    def weight(self) -> int:
        """Returns the approximate size, without reading the content."""
        return self.path.stat().st_size

    def is_as_it_was(self, size: int, modified: int) -> bool:
        return (self.size(), self.modified()) == (size, modified) or not self.path.is_file()

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            yield file

    def before(self, offset: int = sys.maxsize) -> Iterator[Row]:
        """Yields the good rows that start before `offset`."""
        with self.opened() as file:
            for start, _, row in rows(file, 0):
                if start >= offset:
                    return
                if row:
                    yield row

    def first(self, count: int) -> list[Row]:
        """Returns that many good rows, with empty ones for any that are missing or cannot be read."""
        found: list[Row] = []
        with suppress(OSError):
            found += islice(self.before(), count)
        return found + [{}] * (count - len(found))

    def exists(self) -> bool:
        with suppress(OSError):
            return self.modified() >= 0
        return False


class _Unpacked(Lines):
    """A transcript whose size is known only by reading it."""

    def size(self) -> int:
        with self.opened() as file:
            return file.seek(0, io.SEEK_END)

    def is_as_it_was(self, size: int, modified: int) -> bool:
        return self.modified() == modified


class Compressed(_Unpacked):
    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            with io.BufferedReader(zstd.ZstdFile(self.path)) as file:
                yield file
        except (zstd.ZstdError, EOFError) as error:
            raise unreadable("it is not a whole zstd file") from error


class Converted(_Unpacked):
    """A transcript that is stored in another form. As it grows, its earlier rows should stay as they are."""

    def converted(self) -> Iterable[Row]:
        raise NotImplementedError

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        yield io.BytesIO(b"".join(json.dumps(row).encode() + b"\n" for row in self.converted()))


def unreadable(reason: str) -> OSError:
    return OSError(errno.EINVAL, reason)


def rows(file: IO[bytes], start: int) -> Iterator[tuple[int, int, Row | None]]:
    """Yields each line's start, end and row, which is None for a bad line. A half-written last line is skipped."""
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


def checksum(file: IO[bytes], end: int) -> int:
    """Sums the first bytes and the last before `end`, which is cheap and enough to notice a rewrite."""
    value = 0
    for start in (0, max(end - _CHECKED_BYTES, 0)):
        file.seek(start)
        value = zlib.crc32(file.read(min(_CHECKED_BYTES, end)), value)
    return value


def _parsed(line: bytes) -> Row | None:
    try:
        row = json.loads(line.removeprefix(codecs.BOM_UTF8).decode())
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None
