"""Transactions and the index together. The parts of the memory service get this, and never ask which it is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.home import Home
from backstory.core.priority import RightOfWay
from backstory.core.records import SHORT_ID, Memory
from backstory.core.scheduler import Scheduler
from backstory.storage import banks, documents, jobs, memories, pages, quoting_log
from backstory.storage.banks import Bank
from backstory.storage.database import Database
from backstory.storage.index.banks import BankIndex, Indexes, LocalIndexes, SharedIndexes
from backstory.storage.postgres import Postgres
from backstory.storage.sqlite.local import LocalDatabase
from backstory.text.page_layout import HANDBOOK

_Result = TypeVar("_Result")
Clock = Callable[[], datetime]
BankNames = str | Sequence[str]

# How long things must be quiet before each kind of job is due.
QUIET = {"extract": timedelta(minutes=5), "consolidate": timedelta(minutes=1), "page": timedelta(minutes=10)}
_ID = re.compile(r"[0-9a-f-]{4,36}")


class Store(ABC):
    database: Database
    indexes: Indexes
    look_for_jobs_seconds: float  # How often to look, even if this process has added no job.
    replaces_vectors: bool  # Whether another embedding model's vectors are replaced without being told to.

    def __init__(self, clock: Clock) -> None:
        self.clock, self.right_of_way, self.scheduler = clock, RightOfWay(), Scheduler()
        self.on_job: Callable[[], None] = lambda: None

    def close(self) -> None:
        self.scheduler.close()
        self.indexes.close_all()
        self.database.close()

    def banks(self, names: BankNames) -> list[Bank]:
        """Returns those of the named banks that exist."""
        with self.database.reading() as db:
            return banks.named(db, listed(names))

    def bank_ids(self, names: BankNames) -> list[int]:
        return [bank.id for bank in self.banks(names)]

    def bank(self, name: str) -> Bank:
        for bank in self.banks(name):
            return bank
        raise NotFound(f"There is no bank {name!r}. `backstory bank list` shows the banks.")

    def memory(self, names: BankNames, memory_id: str) -> Memory:
        """Finds a memory by its id, or by an unambiguous start of it."""
        start = memory_id.strip("[] ").lower()
        with self.database.reading() as db:
            found = memories.with_id_starting(db, listed(names), start) if _ID.fullmatch(start) else []
        if len(found) > 1:
            raise BackstoryError(
                f"Several ids start with {start}, such as {found[0].id} and {found[1].id}. Give more of it."
            )
        if not found:
            raise NotFound(
                f"There is no memory {memory_id!r} in {', '.join(listed(names))}. `backstory list` shows ids."
            )
        return found[0]

    def document_name(self, names: BankNames, start: str) -> str:
        with self.database.reading() as db:
            found = documents.starting(db, self.bank_ids(names), start)
        if start in found:
            return start
        if len(start) < SHORT_ID or not found:
            raise NotFound(f"There is no conversation {start!r} here. `backstory show ID` names a memory's own.")
        if len(found) > 1:
            some = ", ".join(sorted(found)[:5])
            raise BackstoryError(f"{len(found)} conversations have an id that starts so: {some}. Give more of it.")
        return found.pop()

    def search(self, names: BankNames, search: Callable[[list[BankIndex]], _Result]) -> _Result:
        return self.indexes.search(self.banks(names), search)

    def expect_job(self, db: Connection, bank_id: int, kind: str, subject: str = "", *, at_once: bool = False) -> str:
        self.database.after_commit(self.on_job)
        return jobs.expect(db, bank_id, kind, subject, self.clock(), timedelta() if at_once else QUIET[kind])

    def note_change(self, db: Connection, bank_id: int) -> None:
        """Queues a refresh of the bank's pages, which may have other evidence now."""
        for page in pages.pages_of(db, bank_id):
            if page.kind != "folder":
                self.expect_job(db, bank_id, "page", page.id, at_once=page.question in HANDBOOK and not page.answer)

    @contextmanager
    def erasing(self) -> Iterator[tuple[Connection, list[Bank]]]:
        """Opens a transaction whose removals no file keeps. The caller lists the banks whose memories change."""
        touched: list[Bank] = []
        with self.database.writing() as db:
            yield db, touched
            self.note_erasure(db, touched)
            self.database.request_scrub(with_the_log=False)
        self.finish_erasing(touched)

    def note_erasure(self, db: Connection, touched: Sequence[Bank]) -> None:
        """Outdates these banks' indexes, pages and log and asks for a scrub. `finish_erasing` follows the commit."""
        for bank in touched:
            banks.outdate_index(db, bank.id)
            self.note_change(db, bank.id)
            self.database.request_scrub(with_the_log=False)
        quoting_log.drop_what_went(db)

    def finish_erasing(self, touched: Sequence[Bank]) -> None:
        with self.indexes.replacing([bank.id for bank in touched]):
            self.database.scrub()

    @abstractmethod
    def take_back_jobs(self, db: Connection) -> None:
        """Frees, at a start, the jobs that a worker which is known to be dead had in hand."""

    @abstractmethod
    def back_up(self, path: Path, export: Callable[[], object]) -> None: ...


class LocalStore(Store):
    """A store of SQLite, tantivy and vectors in memory. The caller must own `home`."""

    database: LocalDatabase
    look_for_jobs_seconds, replaces_vectors = 3600, True

    def __init__(self, home: Home, clock: Clock) -> None:
        super().__init__(clock)
        self.database = LocalDatabase(home, self.scheduler)
        try:
            self.indexes = LocalIndexes(self.database, self.right_of_way.give_way, home.indexes, self.scheduler)
        except BaseException:
            self.scheduler.close()
            self.database.close()
            raise

    def take_back_jobs(self, db: Connection) -> None:
        jobs.release_all(db, self.clock())

    def back_up(self, path: Path, export: Callable[[], object]) -> None:
        self.database.verify(thoroughly=False)
        self.database.copy_to(path)


class SharedStore(Store):
    """A store in PostgreSQL, which replicas share."""

    look_for_jobs_seconds, replaces_vectors = 2, False

    def __init__(self, url: str, clock: Clock) -> None:
        super().__init__(clock)
        self.database = Postgres(url)
        self.indexes = SharedIndexes(self.database, self.right_of_way.give_way)

    def take_back_jobs(self, db: Connection) -> None:
        """Does nothing: another replica may be at work on the jobs, and a dead one's lease runs out."""

    def back_up(self, path: Path, export: Callable[[], object]) -> None:
        export()


def listed(names: BankNames) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
