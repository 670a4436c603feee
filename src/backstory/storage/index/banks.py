"""Keeps each bank's index in step with the database."""

import logging
import shutil
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from backstory.core.errors import Outage
from backstory.core.scheduler import Scheduler
from backstory.storage import banks, memories, vectors
from backstory.storage.banks import Bank
from backstory.storage.database import Database
from backstory.storage.index import shared_queries, snapshots
from backstory.storage.index.catalog import Catalog
from backstory.storage.index.keywords import KeywordIndex
from backstory.storage.index.matrix import Matrix
from backstory.storage.index.rebuilds import Rebuilds
from backstory.storage.index.shared import SharedIndex

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_ROWS_AT_ONCE = 1000
# Indexing more memories than this takes half a second.
LARGE = 5000
# Reading this many memories or vectors from the database would cost a start a fifth of a second.
MOST_UNSAVED = 30_000


@dataclass(frozen=True, slots=True)
class BankIndex:
    bank_id: int
    name: str
    keywords: KeywordIndex | SharedIndex
    matrix: Matrix | SharedIndex
    catalog: Catalog


@dataclass(frozen=True, slots=True)
class _Local(BankIndex):
    keywords: KeywordIndex
    matrix: Matrix


@dataclass(frozen=True, slots=True)
class _Shared(BankIndex):
    keywords: SharedIndex


_Index = TypeVar("_Index", bound=BankIndex)


def _is_damage(error: BaseException) -> bool:
    """Tells whether an error means a bad file. Tantivy raises ValueError, or a panic, which is no `Exception`."""
    return isinstance(error, ValueError | OSError) or type(error).__name__ == "PanicException"


class _Indexes(ABC, Generic[_Index]):
    # An import opens every bank in turn; only the latest stay in memory.
    MOST_OPEN: int

    def __init__(self, database: Database, give_way: Callable[[], None]) -> None:
        self._database, self._give_way = database, give_way
        self._open: dict[int, _Index] = {}
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
        self._in_hand: dict[int, str] = {}  # The index that each bank's lock holder is writing to.
        self._naming = threading.Lock()

    def search(self, chosen: Sequence[Bank], search: Callable[[list[BankIndex]], _Result]) -> _Result:
        opened = [self._usable(bank) or self.catch_up(bank.id) for bank in chosen]
        try:
            return search([index for index in opened if index])
        except BaseException as error:
            if not _is_damage(error):
                raise
            log.warning("Rebuilding an index after a failed search", exc_info=error)
        return search([index for bank in chosen if (index := self.catch_up(bank.id, afresh=True))])

    def catch_up(self, bank_id: int, *, afresh: bool = False) -> BankIndex | None:
        """Bring a bank's index up to date, rebuilding it if it is missing, outdated or damaged."""
        with self._locks[bank_id]:
            with self._naming, self._database.reading() as db:
                bank = banks.by_id(db, bank_id)
                self._in_hand[bank_id] = bank.index_name if bank else ""
            try:
                index = None if bank is None else self._updated(bank, afresh)
            finally:
                del self._in_hand[bank_id]
            if index is None:
                self._open.pop(bank_id, None)
            else:
                self._open[bank_id] = index
            for oldest in list(self._open)[: -self.MOST_OPEN]:
                self._open.pop(oldest, None)
            return index

    def renew(self, bank_ids: Sequence[int]) -> None:
        """Rebuilds the outdated indexes of these banks, and removes what is left of the old ones."""
        try:
            for bank_id in bank_ids:
                self.catch_up(bank_id)
        finally:
            self.remove_outdated()

    @contextmanager
    def replacing(self, bank_ids: Sequence[int]) -> Iterator[None]:
        """After the block, no file of these banks' outdated indexes is left."""
        try:
            yield
        finally:
            self.renew(bank_ids)

    def renew_open(self) -> None:
        self.renew(list({*self._open, *self._in_hand}))

    def close_all(self) -> None:
        for bank_id in list(self._locks):
            with self._locks[bank_id]:
                self._open.pop(bank_id, None)

    def add_vectors(self, bank_id: int, stored: Sequence[tuple[int, bytes]]) -> None:
        if having_one := [pair for pair in stored if pair[1]]:
            self._add_vectors(bank_id, having_one)

    @abstractmethod
    def _add_vectors(self, bank_id: int, stored: Sequence[tuple[int, bytes]]) -> None: ...

    @abstractmethod
    def remove_outdated(self) -> bool:
        """Removes outdated indexes and tells whether all are gone. One being written, or open on Windows, stays."""

    @abstractmethod
    def _usable(self, bank: Bank) -> _Index | None: ...

    @abstractmethod
    def _load(self, bank: Bank, *, afresh: bool) -> _Index: ...

    @abstractmethod
    def _extend(self, bank: Bank, index: _Index) -> None: ...

    def _updated(self, bank: Bank, afresh: bool) -> _Index:
        if not afresh:
            try:
                index = self._open.get(bank.id)
                if index is None or index.name != bank.index_name:
                    index = self._load(bank, afresh=False)
                self._extend(bank, index)
                return index
            except BaseException as error:
                if not _is_damage(error):
                    raise
                log.warning("Rebuilding an index: %s", error)
        try:
            self._extend(bank, index := self._load(bank, afresh=True))
        except (ValueError, OSError) as error:
            raise Outage(f"Cannot write the search index ({error}). Check that its disk has room.") from error
        return index

    def _extend_catalog(self, bank: Bank, catalog: Catalog) -> None:
        with self._database.reading() as db:
            for listed in memories.listed_after(db, bank.id, catalog.last_number()):
                self._give_way()
                catalog.add(listed)


Indexes = _Indexes[Any]


class LocalIndexes(_Indexes[_Local]):
    MOST_OPEN = 12

    def __init__(self, database: Database, give_way: Callable[[], None], folder: Path, scheduler: Scheduler) -> None:
        self._later = Rebuilds(scheduler, self.renew, give_way)
        super().__init__(database, self._later.give_way)
        self._folder, self._unsaved = folder, Counter[int]()
        folder.mkdir(mode=0o700, exist_ok=True)
        self.remove_outdated()

    def _add_vectors(self, bank_id: int, stored: Sequence[tuple[int, bytes]]) -> None:
        with self._locks[bank_id]:
            if index := self._open.get(bank_id):
                index.matrix.add(stored)
                self._note_growth(index, len(stored))

    @contextmanager
    def replacing(self, bank_ids: Sequence[int]) -> Iterator[None]:
        """Renews indexes after the block, a large one in the background while the old answers from deleted files."""
        with self._later.held_up():
            try:
                yield
            finally:
                is_large = any(len(one.catalog.entries) > LARGE for one in map(self._open.get, bank_ids) if one)
                if is_large and self.remove_outdated():
                    self._later.due.update(bank_ids)
                else:
                    self.renew(bank_ids)

    def remove_outdated(self) -> bool:
        # Listed first: a folder made after this line belongs to a bank that the query may miss.
        names = {folder.name for folder in self._folder.glob("[0-9a-f]" * 32)}
        with self._naming, self._database.reading() as db:
            current, in_hand = {bank.index_name for bank in banks.every(db)}, set(self._in_hand.values())
        for folder in (outdated := [self._folder / name for name in names - current - in_hand]):
            shutil.rmtree(folder, ignore_errors=True)
        return in_hand <= current and not any(map(Path.exists, outdated))

    def _usable(self, bank: Bank) -> _Local | None:
        """Returns the open index as it is, so that a search never waits for a write."""
        return self._open.get(bank.id)

    def _load(self, bank: Bank, *, afresh: bool) -> _Local:
        folder = self._folder / bank.index_name
        if afresh:
            shutil.rmtree(folder, ignore_errors=True)
        index = _Local(bank.id, bank.index_name, KeywordIndex(folder), *snapshots.load(folder, self._model()))
        with self._database.reading() as db:
            kept = memories.count(db, memories.up_to(bank.id, last := index.keywords.last_number()))
        if not kept <= len(index.keywords) <= kept + bank.dropped or index.catalog.last_number() > last:
            raise ValueError("it does not match the database")
        self._unsaved[bank.id] = self._read_vectors(index)
        return index

    def _read_vectors(self, index: _Local) -> int:
        """Adds the stored vectors that the matrix may lack, and returns how many were read."""
        with self._database.reading() as db:
            whole_to, count = vectors.whole_to(db, index.bank_id, index.matrix.whole_to), 0
            for stored in vectors.of_bank(db, index.bank_id, index.matrix.whole_to):
                index.matrix.add(stored)
                count += len(stored)
        index.matrix.whole_to = whole_to
        return count

    def _note_growth(self, index: _Local, count: int) -> None:
        self._unsaved[index.bank_id] += count
        if self._unsaved[index.bank_id] > MOST_UNSAVED:
            self._read_vectors(index)
            snapshots.save(self._folder / index.name, self._model(), (index.matrix, index.catalog))
            del self._unsaved[index.bank_id]

    def _model(self) -> str:
        return self._database.state(vectors.MADE_WITH) or ""

    def _extend(self, bank: Bank, index: _Local) -> None:
        def after(number: int) -> list[Sequence[Any]]:
            return self._database.read(memories.texts_after, bank.id, number, _ROWS_AT_ONCE)

        def starting_with(rows: list[Sequence[Any]]) -> Iterator[Sequence[Any]]:
            while rows:
                for row in rows:
                    self._give_way()
                    yield row
                rows = after(rows[-1][0])

        if first := after(index.keywords.last_number()):
            index.keywords.add(starting_with(first))
        before = len(index.catalog.entries)
        self._extend_catalog(bank, index.catalog)
        self._note_growth(index, len(index.catalog.entries) - before)


class SharedIndexes(_Indexes[_Shared]):
    MOST_OPEN = 200

    def __init__(self, database: Database, give_way: Callable[[], None]) -> None:
        super().__init__(database, give_way)
        with database.writing() as db:
            shared_queries.prepare(db)

    def _add_vectors(self, bank_id: int, stored: Sequence[tuple[int, bytes]]) -> None:
        SharedIndex(self._database, bank_id, Catalog()).add(stored)

    def remove_outdated(self) -> bool:
        """Has nothing to remove, since the index's rows are deleted with their memories."""
        return True

    def _usable(self, bank: Bank) -> _Shared | None:
        """Returns the open index, unless another replica has written since it caught up."""
        if (index := self._open.get(bank.id)) is None or index.name != bank.index_name:
            return None
        with self._database.reading() as db:
            return index if memories.last_number(db, bank.id) <= index.keywords.counted_to else None

    def _load(self, bank: Bank, *, afresh: bool) -> _Shared:
        shared = SharedIndex(self._database, bank.id, catalog := Catalog())
        return _Shared(bank.id, bank.index_name, shared, shared, catalog)

    def _extend(self, bank: Bank, index: _Shared) -> None:
        self._extend_catalog(bank, index.catalog)
        index.keywords.catch_up()
