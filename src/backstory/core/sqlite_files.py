"""A SQLite database as files on a disk. Closing any descriptor of one drops this process's locks on it."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from backstory.core import system

HEADER_BYTES = 20
STILL_SECONDS = 1
_MAGIC = b"SQLite format 3\0"


def log_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def header_of(path: Path) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(HEADER_BYTES)
    return b""


def is_live(header: bytes) -> bool:
    """Tells whether this is the header of a database in use, which has a write-ahead log."""
    return header.startswith(_MAGIC) and header[18:] == b"\2\2"


def is_backup(header: bytes) -> bool:
    """Tells whether this is a backup's header. A backup has no log, unlike the database that it replaces."""
    return header.startswith(_MAGIC) and header[18:] == b"\1\1"


def remove(path: Path) -> None:
    _remove_log(path)
    path.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path) -> None:
    with draft.open("r+b") as file:
        system.flush_to_disk(file.fileno())
    os.replace(draft, path)
    system.flush_folder(path.parent)


def drop_foreign_log(path: Path) -> None:
    """Removes a log beside a backup. It is the replaced database's, and would undo or corrupt the restore."""
    if is_backup(header_of(path)):
        _remove_log(path)


def await_end_of_writing(path: Path) -> bool:
    """Waits until a file stops changing, and returns whether it did change. One being copied in is not damaged."""
    seen = set()
    with suppress(FileNotFoundError):
        while ((found := path.stat()).st_size, found.st_mtime_ns) not in seen:
            seen.add((found.st_size, found.st_mtime_ns))
            if 0 <= (age := time.time() - found.st_mtime) < STILL_SECONDS:
                time.sleep(STILL_SECONDS - age)
    return len(seen) > 1


def fold_log(path: Path) -> None:
    """Leave the database as one file, which can be copied or replaced. No process may have it open."""
    with suppress(OSError, sqlite3.Error):  # The next start deals with damage or a full disk.
        drop_foreign_log(path)
        if log_of(path).exists() and is_live(header_of(path)):
            with closing(sqlite3.connect(path, timeout=1)) as connection:
                connection.execute("PRAGMA checkpoint_fullfsync=ON")
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _remove_log(path: Path) -> None:
    for file in (log_of(path), Path(f"{path}-shm")):
        file.unlink(missing_ok=True)
