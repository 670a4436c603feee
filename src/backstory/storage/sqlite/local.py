"""This machine's database, which backs itself up, keeps out what was kept out, and is rebuilt after damage."""

import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection

from backstory.core import sqlite_files, system
from backstory.core.errors import BackstoryError, Damaged, Outage
from backstory.core.home import Home
from backstory.core.listings import Restored, Withheld
from backstory.core.scheduler import Scheduler, pause_after
from backstory.storage import banks, journal, kept_out, links, purging, redacting, transcripts, withheld
from backstory.storage.caching import CACHE, WRITTEN, Cache
from backstory.storage.database import BUSY_SECONDS, REVISION
from backstory.storage.sqlite import cleaning, recovery, sharing_files
from backstory.storage.sqlite.backups import Backups
from backstory.storage.sqlite.database import SqliteFile

log = logging.getLogger(__name__)

# A larger database is checked and backed up in the background only, so that a start and a stop stay quick.
SMALL_BYTES = 32_000_000
ENROLLED_BYTES = 2_000_000  # Past this, the entries that are outdated are dropped.
TICK_SECONDS, RETRY_SECONDS = 1, 10
FIRST_RELEASE = "0001"


class LocalDatabase(SqliteFile):
    """This machine's database. Once damage is seen, every use fails with `Damaged` until `mend` replaces the file."""

    def __init__(self, home: Home, scheduler: Scheduler) -> None:
        super().__init__(home.database.resolve())
        self._home, self.backups = home, Backups(home)
        self._handle: BinaryIO | None = None  # Keeps a deleted file readable.
        self._users = threading.Condition()
        self._in_use, self._is_sound, self._swapper = 0, True, 0
        self._mending, self._copying = threading.RLock(), threading.RLock()
        self._failed_mending: tuple[float, BackstoryError] | None = None
        self._is_closed = self._is_checked = False
        self._commits = self._backed_up = 0
        self._cache = Cache()
        self.problem: str | None = None
        self._watching, self._committed_at = scheduler.add("backups", self._watch, keeps_awake=False), time.monotonic()
        try:
            with self._swapping(), self._explaining():
                self.backups.remove_drafts()
                self.backups.remove_expired()
                self._open_or_rebuild()
        except BaseException:
            self._watching.close()
            self._let_go()
            raise
        self._watching.wake(TICK_SECONDS)

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        with suppress(BackstoryError), self._explaining():
            self.mend()
            if self._has_news and self._is_small():
                self.back_up()
        with suppress(Outage), self._swapping():
            self._let_go()
            self._is_sound = False

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._users:
            # The file itself is looked at once for each connection or transaction that a thread holds.
            is_usable = self._is_sound if self._is_held() else self._is_usable()
            if self._swapper != threading.get_ident() and (self._swapper or not is_usable):
                raise self._being_mended()
            self._in_use += 1
        try:
            with super().reading() as connection:
                yield connection
        finally:
            with self._users:
                self._in_use -= 1
                self._users.notify_all()

    def mend(self) -> None:
        """Replaces the database if it is unusable. Call it with no lock held, since it waits for every user."""
        with self._mending:
            if self._is_usable():
                return
            if self._failed_mending and time.monotonic() < self._failed_mending[0]:
                raise self._failed_mending[1]
            try:
                with self._swapping(), self._explaining():
                    self._replace_unusable()
            except BackstoryError as error:
                self._is_sound, self._failed_mending = False, (time.monotonic() + RETRY_SECONDS, error)
                raise
            self.on_replaced()

    def examine(self, backup: Path | None) -> Withheld:
        """Returns what a restore from this backup would leave out."""
        with self._mending, self._explaining(), self._draft() as draft:
            return self._prepare_restore(draft, backup, with_forgotten=False)[1]

    def restore(self, backup: Path | None, *, with_forgotten: bool = False) -> Restored:
        with self._mending, self._explaining(), self._draft() as draft:
            chosen, left_out = self._prepare_restore(draft, backup, with_forgotten=with_forgotten)
            with closing(SqliteFile(draft)) as copy:
                were_shared = _shared_banks(copy) | _shared_banks(self)
            self.back_up()
            with self._swapping():
                self._put_in_place(draft)
                self._open()
            self.on_replaced()
            shared = _shared_banks(self)
            return Restored(
                backup=str(chosen),
                replaced=str(self.backups.replaced()[0]),
                withheld=left_out,
                shared=tuple(shared.values()),
                unshared=tuple(bank for there, bank in were_shared.items() if there not in shared),
            )

    def _prepare_restore(self, draft: Path, backup: Path | None, *, with_forgotten: bool) -> tuple[Path, Withheld]:
        self.mend()
        with self._copying:
            chosen = recovery.prepare_restore(draft, backup, self.backups)
        with closing(SqliteFile(draft)) as copy, copy.writing() as db, self.writing() as current:
            return chosen, withheld.reckon(db, current, with_forgotten=with_forgotten)

    def set_aside(self) -> list[Path]:
        return self.backups.damaged()

    def scrub(self) -> None:
        super().scrub()
        if self.state(redacting.COPIES_DUE) and redacting.is_current(self):
            for path in (*self.backups.automatic(), *self.backups.replaced()):
                with self._copying, self._explaining(), suppress(FileNotFoundError):
                    cleaning.redacted_again(path)
            self.set_state(redacting.COPIES_DUE, None)

    def back_up(self) -> None:
        self.backups.count(self)
        with self._copying, self._explaining():
            commits = self._commits
            self.backups.take(self)
            self.backups.remove_expired()
            self._backed_up = commits

    def back_up_if_due(self) -> None:
        if self._has_news and self.backups.wait().total_seconds() <= 0:
            self.back_up()

    def commits_by_this_thread(self) -> int:
        return getattr(self._thread, "commits", 0)

    def _commit(self, connection: Connection) -> None:
        # The file first: if we are killed in between, the next start finishes the erasure.
        with self._explaining():
            journal.append(self._home.kept_out, kept_out.buried_in_this_transaction(connection))
            journal.append(self._home.enrolled, transcripts.enrolled_in_this_transaction(connection))
            sharing_files.record(self._home, connection)
        try:
            connection.commit()
        finally:
            self._cache.outdate(connection.info.get(WRITTEN, ()))
        self._thread.commits, self._commits = self.commits_by_this_thread() + 1, self._commits + 1
        self._committed_at = time.monotonic()
        if self._handle and not self._swapper:
            self._watching.wake(TICK_SECONDS)

    def _erase_traces(self) -> None:
        try:
            self.backups.count(self)
            with self._copying, self._explaining(), ThreadPoolExecutor(1) as beside:
                # Rewriting and backing up each take seconds in a large database, and at once they take more room.
                has_room = shutil.disk_usage(self.path.parent).free > 4 * self.path.stat().st_size
                backing_up = beside.submit(self._renew_the_copies) if has_room else None
                self._rewrite()
                is_backed_up = backing_up is not None and backing_up.exception() is None
                self._empty_log()
                if not is_backed_up:
                    self._renew_the_copies()
        except Damaged:
            raise
        except Outage as error:
            raise Outage(
                f"The text is deleted, but traces remain until Backstory can rewrite its files. {error}"
            ) from error

    def _renew_the_copies(self) -> None:
        """Cleans the kept copies. The day's backup is made anew, since a restore takes edited text from there."""
        newest = self.backups.take(self)
        for path in {*self.backups.automatic(), *self.backups.replaced()} - {newest}:
            cleaning.without_what_was_erased(path, self)
        for path in self.backups.before_upgrades():
            cleaning.without_what_was_erased(path, self, in_its_format=True)

    def _damaged(self) -> Damaged:
        self._is_sound = False
        return self._being_mended()

    def _being_mended(self) -> Damaged:
        return Damaged(f"The database {self.path} is being rebuilt or restored. Try again in a moment.")

    def _is_usable(self) -> bool:
        """Tells whether the file is sound, and has not been deleted, emptied or replaced under us."""
        if not (self._is_sound and self._handle):
            return False
        with suppress(FileNotFoundError):
            descriptor = self._handle.fileno()
            is_there = os.path.samestat(os.fstat(descriptor), os.stat(self.path))
            return is_there and sqlite_files.is_live(system.read_start(descriptor, sqlite_files.HEADER_BYTES))
        return False

    @property
    def _has_news(self) -> bool:
        return self._commits > self._backed_up

    def _is_small(self) -> bool:
        return self.path.stat().st_size <= SMALL_BYTES

    @contextmanager
    def _swapping(self) -> Iterator[None]:
        """Waits until the database is idle, and lets only this thread use it during the block."""
        try:
            with self._users:
                self._swapper = threading.get_ident()
                if not self._users.wait_for(lambda: not self._in_use, 6 * BUSY_SECONDS):
                    raise Outage(f"The database {self.path} is busy. Try again in a moment.")
            yield
        finally:
            self._swapper = 0

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".") as folder:
            yield Path(folder, self.path.name)

    def _let_go(self) -> None:
        self._engine.dispose()
        self._engine.update_execution_options(**{CACHE: None})
        if self._handle:
            self._handle.close()
        self._handle = None

    def _put_in_place(self, draft: Path) -> None:
        self._let_go()
        sqlite_files.put_in_place(draft, self.path)

    def _open_or_rebuild(self) -> None:
        try:
            self._open()
        except Damaged:
            if not sqlite_files.await_end_of_writing(self.path):
                self._rebuild()
                return
            self._let_go()
            self._open_or_rebuild()

    def _open(self) -> None:
        header = sqlite_files.header_of(self.path)
        is_new = not recovery.has_had_a_database(self._home, self.backups)
        if not (sqlite_files.is_live(header) or sqlite_files.is_backup(header) or (is_new and not header)):
            raise self._damaged()
        sqlite_files.drop_foreign_log(self.path)
        self._handle = open(os.open(self.path, os.O_RDONLY | os.O_CREAT, 0o600), "rb", 0)  # noqa: SIM115
        if (revision := self.revision()) is None and not is_new:
            raise self._damaged()
        if revision and (revision != REVISION or self._is_small() or sqlite_files.is_backup(header)):
            self.verify(thoroughly=False)
        if revision not in (None, REVISION):
            self.copy_to(Path(f"{self._home.database}.before-{REVISION}"))
        self.migrate()
        if revision == FIRST_RELEASE:
            self.set_state(kept_out.EXCLUSIONS_INHERITED, "yes")
        was_put_back = bool(revision) and (sqlite_files.is_backup(header) or self.backups.are_ahead_of(self))
        if was_put_back:
            recovery.adopt(self, self.backups, self._enrolled())
        with self.reading() as db:
            db.exec_driver_sql("PRAGMA journal_mode=WAL")
        self._reconcile()
        self._cache = Cache()
        self._engine.update_execution_options(**{CACHE: self._cache})
        self._is_sound, self._failed_mending = True, None
        if was_put_back:
            self.back_up()  # The other backups are of another history now, and could not fill in this one.
        self._backed_up = self._commits - (bool(revision) and not self.backups.automatic())

    def _enrolled(self) -> list[Any]:
        """Returns the journal's latest entry for each project and transcript that is still there."""
        entries = {str(one.get("path")): one for one in journal.read(self._home.enrolled) if isinstance(one, dict)}
        # A session may be a row in a database, and then it goes by that file's path and its own name.
        return [entry for path, entry in entries.items() if os.path.exists(path) or Path(path).parent.is_file()]

    def _reconcile(self) -> None:
        """Gives the journal file and the database each what only the other knows to be kept out."""
        on_file = {key for key in journal.read(self._home.kept_out) if isinstance(key, str)}
        with self.reading() as db:
            known = kept_out.every(db)
        wanted = kept_out.in_force(on_file | known)
        if wanted - on_file or not self._home.kept_out.exists():
            journal.rewrite(self._home.kept_out, sorted(wanted))
        if self._home.enrolled.exists() and self._home.enrolled.stat().st_size > ENROLLED_BYTES:
            journal.rewrite(self._home.enrolled, self._enrolled())
        with self.reading() as db:
            is_behind = wanted != known or self.state(recovery.PURGE_DUE) or sharing_files.are_ahead_of(self._home, db)
        if is_behind:
            with recovery.later_versions(self.backups) as sources, self.writing() as db:
                kept_out.merge(db, wanted)
                with sharing_files.applying(self._home, db, next(iter(sources), None)):
                    changed = purging.purge(db, wanted, sources)
                if changed + sum(redacting.mask_known_secrets(db, source) for source in sources):
                    banks.outdate_every_index(db)
                    self.request_scrub()
                self.set_state(recovery.PURGE_DUE, None)
        with self.reading() as db:
            sharing_files.complete(self._home, db)

    def _replace_unusable(self) -> None:
        sqlite_files.await_end_of_writing(self.path)
        with suppress(FileNotFoundError):
            is_another = not (self._handle and os.path.samestat(os.fstat(self._handle.fileno()), self.path.stat()))
            header = sqlite_files.header_of(self.path)
            if sqlite_files.is_backup(header) or (is_another and header):
                # Closing our connections would write the old log into the file that the user put here.
                with self._draft() as draft:
                    shutil.copyfile(self.path, draft)
                    draft.chmod(0o600)
                    self._put_in_place(draft)
                self._open_or_rebuild()
                return
        self._rebuild()

    def _rebuild(self) -> None:
        with self._draft() as draft:
            recovery.prepare_rebuild(draft, self.path, self._handle, self.backups)
            self._put_in_place(draft)
        self._open()

    def _watch(self) -> float:
        if not self._home.lock.exists():
            return TICK_SECONDS  # The whole folder was deleted, which is no accident.
        try:
            self.mend()
            if not (self._is_checked or self._is_small()):
                self.verify(thoroughly=False)
            self._is_checked = True
            with self._writer, self.reading() as db:
                if not (self._home.links.exists() and self._home.sent.exists()):
                    sharing_files.complete(self._home, db)
                holds_something = self._has_news and bool(banks.every(db))
                if not self._home.kept_out.exists():
                    journal.append(self._home.kept_out, sorted(kept_out.every(db)))
            self.scrub()
            if holds_something:
                self.back_up_if_due()
            self.problem = None
        except Damaged:
            pass  # The next round mends it.
        except (BackstoryError, OSError) as error:
            log.warning("No backup for now: %s", error)
            self.problem = f"Backups are not up to date. {error}"
            return RETRY_SECONDS
        return TICK_SECONDS + pause_after(time.monotonic() - self._committed_at)


def _shared_banks(database: SqliteFile) -> dict[tuple[str, str], str]:
    """Maps the server and remote name of each shared bank to its name here."""
    with database.reading() as db:
        return {(link.server, link.remote_bank): link.bank for link in links.every(db).values() if link.server}
