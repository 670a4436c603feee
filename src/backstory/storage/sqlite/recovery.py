"""Prepares the file that takes the database's place, after damage or for a restore."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection

from backstory.core import sqlite_files
from backstory.core.errors import BackstoryError, Damaged, NotFound
from backstory.core.home import Home
from backstory.storage import banks, state, transcripts
from backstory.storage.damage import Damage
from backstory.storage.database import REVISION
from backstory.storage.sqlite import salvage
from backstory.storage.sqlite.backups import Backups, time_of
from backstory.storage.sqlite.database import SqliteFile

log = logging.getLogger(__name__)

# Keys of the database's state: what is left to do once a file is in place.
PURGE_DUE, REFILL_DUE = "purge_due", "refill_due"
_REBUILT = "rebuilt"
_WRITTEN_BY_HAND = ("rules", "directives", "pages", "tokens")


def has_had_a_database(home: Home, backups: Backups) -> bool:
    return home.kept_out.exists() or any(home.indexes.glob("*")) or bool(backups.automatic())


def prepare_restore(draft: Path, named: Path | None, backups: Backups) -> Path:
    """Copies the named backup, or else the newest sound one, to `draft`. Returns the backup that was used."""
    if named is None:
        if (newest := _newest_sound(draft, backups)) is None:
            raise NotFound("There is no automatic backup that reads. Name a file that `backstory backup` wrote.")
        return newest
    header = sqlite_files.header_of(named)
    if not (sqlite_files.is_backup(header) or sqlite_files.is_live(header)):
        remedy = "For an export, use `backstory import`." if header.startswith(b"{") else "Name another file."
        raise BackstoryError(f"{named} is not a backup, so nothing was changed. {remedy}")
    try:
        _copy_verified(named, draft)
    except Damaged:
        raise BackstoryError(f"{named} is damaged or not Backstory's, so nothing was changed. Name another.") from None
    return named


def prepare_rebuild(draft: Path, path: Path, handle: BinaryIO | None, backups: Backups) -> None:
    """Sets the damaged file aside and rebuilds it in `draft`. `handle` still reads a file deleted while in use."""
    aside, was_deleted = backups.place_for_damaged(), not sqlite_files.header_of(path)
    try:
        aside.touch(0o600)
        if handle:
            handle.seek(0)
        with suppress(FileNotFoundError), aside.open("wb") as copy:
            shutil.copyfileobj(handle, copy) if handle else copy.write(path.read_bytes())
        with suppress(FileNotFoundError):
            shutil.copy(sqlite_files.log_of(path), sqlite_files.log_of(aside))
        backup = _newest_sound(filling := draft.with_name("backup.db"), backups)
        found = salvage.rebuild(draft, aside, filling if backup else None)
    except BaseException:
        sqlite_files.remove(aside)  # The original is still in place.
        raise
    if is_empty := not (aside.stat().st_size or sqlite_files.log_of(aside).exists()):
        sqlite_files.remove(aside)
    damage = Damage(
        at=time.time(),
        was_deleted=was_deleted,
        backup_at=time_of(backup).timestamp() if backup else None,
        set_aside=None if is_empty else str(aside),
        missing=found.missing,
        doubtful=[table for table in _WRITTEN_BY_HAND if table not in found.whole],
    )
    log.warning("%s", damage)
    with closing(SqliteFile(draft)) as rebuilt, rebuilt.writing() as db:
        damage.save(db)
        state.put(db, _REBUILT, "yes")


def adopt(database: SqliteFile, backups: Backups, enrolled: Sequence[Any]) -> None:
    """Readies a file that has just taken the database's place, by our hand or the user's."""
    with database.writing() as db:
        if not state.get(db, _REBUILT):
            for newest in backups.automatic()[:1]:
                backups.keep_as_replaced(newest)
        banks.outdate_every_index(db)
        transcripts.enrol_again(db, enrolled)
        state.put(db, state.WAS_PUT_BACK, "yes")
        for key, value in ((PURGE_DUE, "yes"), (REFILL_DUE, str(time.time())), (_REBUILT, None)):
            state.put(db, key, value)


@contextmanager
def later_versions(backups: Backups) -> Iterator[list[Connection]]:
    """Opens the copies that may hold the new text of what was edited since, the latest first."""
    with ExitStack() as stack:
        sources = []
        for path in (*backups.automatic()[:1], *backups.replaced()):
            with suppress(BackstoryError):
                copy = stack.enter_context(closing(SqliteFile.read_only(path)))
                copy.verify(thoroughly=False)
                if copy.revision() != REVISION:
                    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent, prefix="."))
                    _copy_verified(path, draft := Path(folder, "memory.db"))
                    copy = stack.enter_context(closing(SqliteFile.read_only(draft)))
                sources.append(stack.enter_context(copy.reading()))
        yield sources


def _newest_sound(draft: Path, backups: Backups) -> Path | None:
    for backup in backups.automatic():
        with suppress(Damaged):
            _copy_verified(backup, draft)
            return backup
    return None


def _copy_verified(backup: Path, draft: Path) -> None:
    """Copies, verifies and migrates a backup, folding in its log if it came from a running database."""
    sqlite_files.remove(draft)
    draft.touch(0o600)
    shutil.copyfile(backup, draft)
    if sqlite_files.log_of(backup).exists() and sqlite_files.is_live(sqlite_files.header_of(draft)):
        shutil.copyfile(sqlite_files.log_of(backup), sqlite_files.log_of(draft))
    with closing(SqliteFile(draft)) as copy:
        try:
            revision = copy.revision()
        except Damaged:
            raise
        except BackstoryError as error:
            raise BackstoryError(str(error).replace(str(draft), str(backup))) from None
        if not (revision and revision.isdigit() and revision <= REVISION):
            raise Damaged(f"{backup} is not Backstory's.")
        copy.verify()
        with copy.reading() as db:
            db.exec_driver_sql("PRAGMA journal_mode=DELETE")
        copy.migrate()
