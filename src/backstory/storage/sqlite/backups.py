"""The copies of the database that are kept in the data folder."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backstory.core import sqlite_files
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.storage.sqlite.database import SqliteFile

DAYS_KEPT, OTHERS_KEPT, MOST_BYTES = 7, 3, 500_000_000
# The day's backup is renewed as often as writing this much allows, and at least daily.
BYTES_AN_HOUR, SOONEST, LATEST = 60_000_000, timedelta(seconds=3), timedelta(days=1)
# Backups leave these out: they are two thirds of a database, and are made again in the background.
_VECTORS = ("vectors", "words")
# Backups leave this out too: it may quote any memory, so every erasure would have to rewrite every backup.
_WORDING_OF_THE_LOG = ("injections.text", "injections.call")
KEPT_ASIDE_FOR = timedelta(days=7)
_SERIAL = "backups_taken"


class Backups:
    def __init__(self, home: Home) -> None:
        self._home, self._folder = home, home.backups

    def automatic(self) -> list[Path]:
        """Returns the daily backups, the newest first."""
        return self._named("memory-*.db")

    def replaced(self) -> list[Path]:
        """Returns the databases that a restore replaced, the newest first."""
        return self._named("before-restore-*.db")

    def damaged(self) -> list[Path]:
        return self._named("damaged-*.db")

    def before_upgrades(self) -> list[Path]:
        """Returns the copies made before upgrades, each as an earlier release formatted and redacted it."""
        return sorted(self._home.root.glob(f"{self._home.database.name}.before-[0-9][0-9][0-9][0-9]"))

    def remove_expired(self) -> None:
        for path in (*self.damaged(), *self.before_upgrades()):
            if datetime.now(UTC) - time_of(path) > KEPT_ASIDE_FOR:
                sqlite_files.remove(path)

    def wait(self) -> timedelta:
        """Returns how long it is until the next backup is due, if there has been a write."""
        for newest in self.automatic()[:1]:
            interval = min(max(timedelta(hours=newest.stat().st_size / BYTES_AN_HOUR), SOONEST), LATEST)
            age = datetime.now(UTC) - time_of(newest)
            return interval - age if age >= timedelta() else timedelta()
        return timedelta()

    def take(self, database: SqliteFile) -> Path:
        """Writes the day's backup. A database that fails its check replaces no backup."""
        database.verify(thoroughly=False)
        path = self._new(f"memory-{datetime.now().astimezone():%Y-%m-%d}.db")
        database.copy_to(path, without=(*_VECTORS, *_WORDING_OF_THE_LOG))
        _make_newest(path, self.automatic())
        _trim(self.automatic(), DAYS_KEPT)
        return path

    def count(self, database: SqliteFile) -> None:
        """Raises the serial number before a backup, so that an earlier copy can be told from the database."""
        database.set_state(_SERIAL, str(max(_serial(database), self._newest_serial()) + 1))

    def are_ahead_of(self, database: SqliteFile) -> bool:
        """Tells whether the newest backup is ahead, which means that an earlier copy took the database's place."""
        return self._newest_serial() > _serial(database)

    def _newest_serial(self) -> int:
        for newest in self.automatic()[:1]:
            with suppress(BackstoryError), closing(SqliteFile.read_only(newest)) as copy:
                return _serial(copy)
        return 0

    def keep_as_replaced(self, source: Path) -> Path:
        path = self._new(f"before-restore-{_stamp()}.db")
        shutil.copy(source, path)
        _make_newest(path, self.replaced())
        _trim(self.replaced(), OTHERS_KEPT)
        return path

    def place_for_damaged(self) -> Path:
        return self._new(f"damaged-{_stamp()}.db")

    def remove_drafts(self) -> None:
        """Removes the temporary folders that a crash left behind."""
        for folder in (*self._folder.glob(".*"), *self._home.root.glob(".*")):
            if any(folder.glob("memory*.db*")):
                shutil.rmtree(folder, ignore_errors=True)

    def _new(self, name: str) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return self._folder / name

    def _named(self, pattern: str) -> list[Path]:
        found = {}
        for path in self._folder.glob(pattern):
            with suppress(FileNotFoundError):
                found[path] = time_of(path)
        return sorted(found, key=found.__getitem__, reverse=True)


def _serial(database: SqliteFile) -> int:
    return int(database.state(_SERIAL) or 0)


def time_of(backup: Path) -> datetime:
    return datetime.fromtimestamp(backup.stat().st_mtime, UTC)


def _stamp() -> str:
    return f"{datetime.now().astimezone():%Y-%m-%d-%H%M%S-%f}"


def _make_newest(path: Path, newest_first: Sequence[Path]) -> None:
    """Backdates, in their order, any backups that seem newer than `path` because the clock was put back."""
    latest = path.stat().st_mtime_ns
    for other in (one for one in newest_first if one != path):
        if (own := other.stat().st_mtime_ns) >= latest:
            os.utime(other, ns=(own := latest - 1_000_000_000, own))
        latest = own


def _trim(newest_first: Sequence[Path], most: int) -> None:
    """Removes the oldest backups beyond `most` or `MOST_BYTES`. The newest stays, whatever its size."""
    total = 0
    for place, path in enumerate(newest_first):
        total += path.stat().st_size
        if place >= most or (place and total > MOST_BYTES):
            sqlite_files.remove(path)
