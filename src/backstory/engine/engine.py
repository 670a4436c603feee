"""The engine's facade. `backstory.api.Memories` documents the methods that it has in common with it."""

import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar, get_args

from sqlalchemy import Connection

from backstory import settings
from backstory.api import Memories
from backstory.engine.archive import Archive
from backstory.engine.embedding import Embedding
from backstory.engine.indexes import BankIndex, Indexes
from backstory.engine.intake import Intake
from backstory.engine.learning.meter import Meter
from backstory.engine.learning.pages import Pages
from backstory.engine.learning.reflect import Question, reflect
from backstory.engine.learning.worker import Worker
from backstory.engine.library import Library
from backstory.engine.priority import RightOfWay
from backstory.engine.profiles import Profiles
from backstory.engine.recall.pipeline import Request, recall
from backstory.engine.retain import checked_name, text_columns
from backstory.engine.rulebook import Rulebook
from backstory.engine.tokens import Tokens
from backstory.errors import BackstoryError, NotFound
from backstory.home import Home
from backstory.models.cross_encoder import CrossEncoder
from backstory.records import (
    SHORT_ID,
    BankStats,
    Budget,
    Delivery,
    Filter,
    Listing,
    Memory,
    MemoryType,
    Recall,
    Reflection,
    Reranker,
    Retained,
    Situation,
    Turn,
)
from backstory.settings import LlmSettings
from backstory.store import banks as bank_store
from backstory.store import browsing, copies, documents, erasing, learning, memories
from backstory.store.banks import Bank
from backstory.store.database import Database
from backstory.text.clean import clean
from backstory.text.conversation import turns_of
from backstory.text.lessons import lessons_in
from backstory.text.passages import PASSAGE_CHARACTERS

_Result = TypeVar("_Result")
LONGEST_EDIT = 4 * PASSAGE_CHARACTERS
# More would only fight over the interpreter, and all be slower.
RECALLS_AT_ONCE = 2
_ID = re.compile(r"[0-9a-f-]{4,36}")


def utc_now() -> datetime:
    return datetime.now(UTC)


@contextmanager
def owning(home: Home) -> Iterator["Engine"]:
    chosen = settings.load(home.settings)
    with home.owned(), closing(Engine(home, chosen.embedder, chosen.llm)) as engine:
        engine.embedding.wait(None)
        yield engine


class Engine:
    """The caller must own `home`, unless the database is PostgreSQL. Unless it `works`, it takes no jobs."""

    def __init__(
        self,
        home: Home,
        embedder: str,
        llm: LlmSettings | None = None,
        clock: Callable[[], datetime] = utc_now,
        *,
        database_url: str | None = None,
        works: bool = True,
    ) -> None:
        self.clock = clock
        self.right_of_way = RightOfWay()
        self.database = Database(home.database, database_url)
        self.indexes = Indexes(self.database, home.indexes, self.right_of_way.give_way)
        with suppress(BackstoryError):  # It stays due, and a full disk must not end recall.
            self.database.scrub()
        self.home = home
        self._recalling = threading.Semaphore(RECALLS_AT_ONCE)
        self._cross_encoder = CrossEncoder()
        self.intake, self.rulebook, self.tokens = Intake(self), Rulebook(self), Tokens(self.database, clock)
        self.library, self.profiles, self.pages = Library(self), Profiles(self), Pages(self)
        self.archive = Archive(self)
        self.meter, self.worker = Meter(self.database, clock), Worker(self)
        self.embedding = self._embedding(embedder)
        self.worker.use(llm or LlmSettings())
        if works:
            self.worker.start()

    def use_embedder(self, name: str, *, taking_over: bool = False) -> None:
        if name != self.embedding.name or taking_over:
            self.embedding.close()
            self.embedding = self._embedding(name, taking_over)

    def _embedding(self, name: str, takes_over: bool = False) -> Embedding:
        return Embedding(self.home, name, self.database, self.indexes, self.right_of_way.give_way, takes_over)

    @property
    def memories(self) -> Memories:
        return self

    def close(self) -> None:
        self.worker.close()
        self.embedding.close()
        self.indexes.close_all()
        self.database.close()

    def retain(
        self,
        bank: str,
        content: str | Sequence[Turn],
        *,
        document: str | None = None,
        at: datetime | None = None,
        context: str | None = None,
        tags: Sequence[str] = (),
    ) -> Retained:
        turns = tuple(
            replace(turn, at=turn.at or at, context=turn.context or context, tags=(*turn.tags, *tags))
            for turn in turns_of(content)
        )
        delivery = Delivery(document=document or str(uuid.uuid4()), turns=turns)
        ids = self.intake.deliver(bank, [delivery], needs_text=True)
        return Retained(bank=bank, document=delivery.document, memory_ids=tuple(ids))

    def warm(self, banks: Sequence[str]) -> None:
        self.search(banks, len)

    def search(self, banks: str | Sequence[str], search: Callable[[list[BankIndex]], _Result]) -> _Result:
        return self.indexes.search(self.existing(banks), search)

    def recall(
        self,
        banks: str | Sequence[str],
        query: str,
        *,
        max_tokens: int = 4096,
        budget: Budget = "mid",
        reranker: Reranker = "late",
        where: Filter | None = None,
        situation: Situation | None = None,
        gated: bool = False,
        explain: bool = False,
    ) -> Recall:
        where, situation = where or Filter(), situation or Situation()
        _check_choice("budget", [budget], get_args(Budget))
        _check_choice("reranker", [reranker], get_args(Reranker))
        _check_choice("type", where.types, get_args(MemoryType))
        situation = replace(situation, now=situation.now or self.clock())
        request = Request(query, max_tokens, budget, reranker, where, situation, gated, explain)
        with self.right_of_way.taken():
            embedder = self.embedding.current()

            def run(indexes: list[BankIndex]) -> Recall:
                with self._recalling:
                    return recall(request, self.database, embedder, self._cross_encoder, indexes)

            return self.search(banks, run)

    def reflect(
        self,
        banks: str | Sequence[str],
        question: str,
        *,
        budget: Budget = "mid",
        context: str = "",
        max_tokens: int = 2048,
        schema: dict[str, Any] | None = None,
        where: Filter | None = None,
    ) -> Reflection:
        _check_choice("budget", [budget], get_args(Budget))
        asked = Question(
            banks=_names(banks),
            text=question,
            budget=budget,
            context=context,
            max_tokens=max_tokens,
            schema=schema,
            where=where or Filter(),
        )
        return reflect(self, asked)

    def list_memories(
        self, banks: str | Sequence[str], *, document: str | None = None, limit: int = 100, offset: int = 0
    ) -> Listing:
        bank_ids = [bank.id for bank in self.existing(banks)]
        with self.database.reading() as db:
            name = None if document is None else _document(db, bank_ids, document)
            return memories.page(db, memories.in_banks(bank_ids, name), limit, offset)

    def get(self, banks: str | Sequence[str], memory_id: str) -> Memory:
        start = memory_id.strip("[] ").lower()
        with self.database.reading() as db:
            found = memories.with_id_starting(db, _names(banks), start) if _ID.fullmatch(start) else []
        if len(found) > 1:
            raise BackstoryError(f"{len(found)} memories have an id that starts with {start}. Give more of it.")
        if not found:
            raise NotFound(
                f"There is no memory {memory_id!r} in {', '.join(_names(banks))}. `backstory list` shows ids."
            )
        return found[0]

    def edit(self, banks: str | Sequence[str], memory_id: str, text: str) -> Memory:
        text = clean(text)
        if not 0 < len(text) <= LONGEST_EDIT:
            raise BackstoryError(
                f"A memory holds 1 to {LONGEST_EDIT:,} characters. Use `forget` to remove it, and `retain` "
                "for longer text."
            )
        with self._erasing() as (db, touched):
            memory = self.get(banks, memory_id)
            touched += self.existing(memory.bank)
            repeats = memories.repeats_of(db, touched[0].id, memory)
            touched_files = [file for file in memory.files if file not in memory.text]
            columns = text_columns(text, memory.said_at, touched_files)
            lesson = "\n".join(lessons_in(text) if memory.lesson else ()) or None
            numbers = erasing.rewrite(db, repeats, edited_at=self.clock(), lesson=lesson, quote=None, **columns)
            learning.note_change(db, numbers, self.clock(), "Edited")
        self.intake.publish(touched[0].id, sorted(numbers))
        return self.get(memory.bank, memory.id)

    def forget(self, banks: str | Sequence[str], memory_id: str) -> int:
        with self._erasing() as (db, touched):
            memory = self.get(banks, memory_id)
            touched += self.existing(memory.bank)
            repeats = memories.repeats_of(db, touched[0].id, memory)
            return erasing.erase(db, repeats)

    def forget_document(self, banks: str | Sequence[str], document: str) -> int:
        with self._erasing() as (db, touched):
            candidates = self.existing(banks)
            name = _document(db, [bank.id for bank in candidates], document)
            erasing.let_return(db, memories.in_banks([bank.id for bank in candidates], name))
            erased = {bank: erasing.erase(db, memories.in_banks([bank.id], name)) for bank in candidates}
            touched += [bank for bank in candidates if erased[bank]]
            return sum(erased.values())

    def withdraw(self, bank: str, keys: Sequence[str]) -> int:
        """Erase the turns with these keys, under which their sender may send new versions."""
        found = self._required(bank)
        with self.database.reading() as db:
            if not memories.count(db, which := memories.with_keys(found.id, keys)):
                return 0
        with self._erasing() as (db, touched):
            touched.append(found)
            return erasing.erase(db, erasing.free_keys(db, which))

    def clear(self, bank: str, types: Sequence[MemoryType] = ()) -> int:
        """Erase a bank's memories, and keep its profile, pages and rules."""
        with self._erasing() as (db, touched):
            touched.append(self._required(bank))
            which = browsing.selected(db, [touched[0].id], Filter(types=tuple(types)))
            erasing.let_return(db, which)
            return erasing.erase(db, which)

    def erase_source(self, bank: str, start: str) -> int:
        """The documents whose names have this start, in such a way that they can be read again."""
        with self._erasing() as (db, touched):
            touched += self.existing(bank)
            return sum(erasing.erase(db, memories.in_documents(found.id, start), for_good=False) for found in touched)

    def delete_bank(self, bank: str) -> int:
        with self._erasing() as (db, touched):
            touched.append(self._required(bank))
            copies.leave(db, touched[0].id)
            erasing.let_return(db, memories.in_banks([touched[0].id]))
            erased = erasing.erase(db, memories.in_banks([touched[0].id]))
            bank_store.delete(db, touched[0].id)
            return erased

    def discard(self, banks: Sequence[str]) -> None:
        """Drop banks that hold nothing of the user's, without the cost of erasing."""
        with self.database.writing() as db:
            touched = self.existing(banks)
            for bank in touched:
                bank_store.delete(db, bank.id)
        self._reindex(touched)

    def rename_bank(self, old: str, new: str) -> None:
        with self.database.writing() as db:
            self._required(old)
            if self.existing(checked_name(new, "bank")):
                raise BackstoryError(f"There is a bank named {new!r} already. Choose another name.")
            if new in bank_store.reserved(db):
                raise BackstoryError(f"The name {new!r} is in use, though that bank is empty. Choose another name.")
            bank_store.move(db, old, new)

    def merge_banks(self, source: str, target: str) -> None:
        with self.database.writing() as db:
            touched = self.existing([source, target])
            bank_store.move(db, source, target)
        self._reindex(touched)

    def banks(self, only: str | None = None) -> Sequence[BankStats]:
        with self.database.reading() as db:
            return bank_store.stats(db, only)

    @contextmanager
    def _erasing(self) -> Iterator[tuple[Connection, list[Bank]]]:
        """A transaction after which no file holds what it removed. The caller lists the banks it touches."""
        touched: list[Bank] = []
        with self.database.writing() as db:
            yield db, touched
            for bank in touched:
                bank_store.outdate_index(db, bank.id)
                self.worker.note_change(db, bank.id)
            self.database.request_scrub()
        try:
            self._reindex(touched)
        finally:
            self.database.scrub()

    def _reindex(self, touched: Sequence[Bank]) -> None:
        try:
            for bank in touched:
                self.indexes.catch_up(bank.id)
        finally:
            self.indexes.remove_outdated()

    def existing(self, banks: str | Sequence[str]) -> list[Bank]:
        with self.database.reading() as db:
            return bank_store.named(db, _names(banks))

    def _required(self, name: str) -> Bank:
        for bank in self.existing(name):
            return bank
        raise NotFound(f"There is no bank {name!r}. `backstory bank list` shows the banks.")


def _names(banks: str | Sequence[str]) -> Sequence[str]:
    return [banks] if isinstance(banks, str) else banks


def _document(db: Connection, bank_ids: Sequence[int], start: str) -> str:
    found = documents.starting(db, bank_ids, start)
    if start in found:
        return start
    if len(start) < SHORT_ID or not found:
        raise NotFound(f"There is no conversation {start!r} here. `backstory show ID` names a memory's own.")
    if len(found) > 1:
        raise BackstoryError(f"{len(found)} conversations have an id that starts with {start}. Give more of it.")
    return found.pop()


def _check_choice(what: str, given: Sequence[str], choices: Sequence[str]) -> None:
    for value in given:
        if value not in choices:
            raise BackstoryError(f"{value!r} is not a {what}. Choose from {', '.join(choices)}.")
