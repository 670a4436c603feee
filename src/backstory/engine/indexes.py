"""Keeps each bank's index in step with the database."""

import logging
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from backstory.engine.shared_index import SharedIndex
from backstory.errors import Outage
from backstory.index.catalog import Catalog
from backstory.index.keywords import KeywordIndex
from backstory.index.matrix import Matrix
from backstory.store import banks, memories, vectors
from backstory.store import search as search_store
from backstory.store.banks import Bank
from backstory.store.database import Database

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
# An import opens every bank in turn; only the latest stay in memory.
MOST_OPEN, MOST_OPEN_ON_A_SERVER = 12, 200
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class BankIndex:
    name: str
    keywords: KeywordIndex | SharedIndex
    matrix: Matrix | SharedIndex
    catalog: Catalog


def _is_damage(error: BaseException) -> bool:
    """Tantivy reports a bad file as a ValueError or as a panic, which is no `Exception`."""
    return isinstance(error, ValueError | OSError) or type(error).__name__ == "PanicException"


class Indexes:
    def __init__(self, database: Database, folder: Path, give_way: Callable[[], None]) -> None:
        self._database, self._folder, self._give_way = database, folder, give_way
        self._open: dict[int, BankIndex] = {}
        self._locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
        self._in_hand: dict[int, str] = {}  # The folder that each bank's lock holder is writing to.
        self._naming = threading.Lock()
        folder.mkdir(mode=0o700, exist_ok=True)
        if database.is_shared:
            with database.writing() as db:
                search_store.prepare(db)
        self.remove_outdated()

    def search(self, chosen: Sequence[Bank], search: Callable[[list[BankIndex]], _Result]) -> _Result:
        """An open index is used as it is, so a search never waits for a write, unless another replica made it."""
        opened = [self._current(bank) or self.catch_up(bank.id) for bank in chosen]
        try:
            return search([index for index in opened if index])
        except BaseException as error:
            if not _is_damage(error):
                raise
            log.warning("Rebuilding an index after a failed search", exc_info=error)
        return search([index for bank in chosen if (index := self.catch_up(bank.id, afresh=True))])

    def _current(self, bank: Bank) -> BankIndex | None:
        index = self._open.get(bank.id)
        if index and isinstance(index.keywords, SharedIndex):
            with self._database.reading() as db:
                unchanged = (
                    index.name == bank.index_name and memories.last_number(db, bank.id) <= index.keywords.counted_to
                )
            return index if unchanged else None
        return index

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
            for oldest in list(self._open)[: -(MOST_OPEN_ON_A_SERVER if self._database.is_shared else MOST_OPEN)]:
                self._open.pop(oldest, None)
            return index

    def renew(self, bank_ids: Sequence[int]) -> None:
        """Of banks whose index was outdated. Afterwards the old folders are gone."""
        try:
            for bank_id in bank_ids:
                self.catch_up(bank_id)
        finally:
            self.remove_outdated()

    def renew_open(self) -> None:
        self.renew(list(self._locks))

    def add_vectors(self, bank_id: int, stored: Sequence[tuple[int, bytes]]) -> None:
        if self._database.is_shared:
            SharedIndex(self._database, bank_id, Catalog()).add(stored)
            return
        with self._locks[bank_id]:
            if index := self._open.get(bank_id):
                index.matrix.add(stored)

    def close_all(self) -> None:
        for bank_id in list(self._locks):
            with self._locks[bank_id]:
                self._open.pop(bank_id, None)

    def remove_outdated(self) -> None:
        if self._database.is_shared:
            return  # The folders there belong to this machine's own database.
        # Listed first: a folder made after this line belongs to a bank that the query may miss.
        folders = list(self._folder.glob("[0-9a-f]" * 32))
        with self._naming, self._database.reading() as db:
            current = {*(bank.index_name for bank in banks.every(db)), *self._in_hand.values()}
        for folder in folders:
            if folder.name not in current:
                shutil.rmtree(folder, ignore_errors=True)

    def _updated(self, bank: Bank, afresh: bool) -> BankIndex:
        if not afresh:
            try:
                index = self._open.get(bank.id)
                if index is None or index.name != bank.index_name:
                    return self._load(bank)
                self._extend(bank, index)
                return index
            except BaseException as error:
                if not _is_damage(error):
                    raise
                log.warning("Rebuilding an index: %s", error)
        shutil.rmtree(self._folder / bank.index_name, ignore_errors=True)
        try:
            return self._load(bank)
        except (ValueError, OSError) as error:
            raise Outage(
                f"Cannot write the search index in {self._folder}: {error}. Check that its disk has room."
            ) from error

    def _load(self, bank: Bank) -> BankIndex:
        if self._database.is_shared:
            shared = SharedIndex(self._database, bank.id, catalog := Catalog())
            self._extend(bank, index := BankIndex(bank.index_name, shared, shared, catalog))
            return index
        keywords = KeywordIndex(self._folder / bank.index_name)
        index = BankIndex(bank.index_name, keywords, Matrix(), Catalog())
        with self._database.reading() as db:
            kept = memories.count(db, memories.up_to(bank.id, keywords.last_number()))
            if not kept <= len(keywords) <= kept + bank.dropped:
                raise ValueError("it does not match the database")
            for stored in vectors.of_bank(db, bank.id):
                index.matrix.add(stored)
        self._extend(bank, index)
        return index

    def _extend(self, bank: Bank, index: BankIndex) -> None:
        def after(number: int) -> list[Sequence[Any]]:
            with self._database.reading() as db:
                return memories.texts_after(db, bank.id, number, _ROWS_AT_ONCE)

        def starting_with(rows: list[Sequence[Any]]) -> Iterator[Sequence[Any]]:
            while rows:
                for row in rows:
                    self._give_way()
                    yield row
                rows = after(rows[-1][0])

        if isinstance(index.keywords, KeywordIndex) and (first := after(index.keywords.last_number())):
            index.keywords.add(starting_with(first))
        with self._database.reading() as db:
            for listed in memories.listed_after(db, bank.id, index.catalog.last_number()):
                self._give_way()
                index.catalog.add(listed)
        if isinstance(index.keywords, SharedIndex):
            index.keywords.catch_up()
