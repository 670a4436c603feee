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

from backstory import settings, system
from backstory.api import Memories
from backstory.engine.archive import Archive
from backstory.engine.embedding import Embedding
from backstory.engine.forgetting import Forgetting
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
from backstory.engine.retain import checked_name
from backstory.engine.rulebook import Rulebook
from backstory.engine.screening import Screening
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
from backstory.store import documents, memories, redacting
from backstory.store.banks import Bank
from backstory.store.database import Database
from backstory.store.postgres import Postgres
from backstory.store.sqlite.local import LocalDatabase
from backstory.text.conversation import turns_of

_Result = TypeVar("_Result")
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
        self.database: Database = Postgres(database_url) if database_url else LocalDatabase(home)
        self.indexes = Indexes(self.database, home.indexes, self.right_of_way.give_way)
        with suppress(BackstoryError):  # It stays due, and a full disk must not end recall.
            self.database.scrub()
        self.home = home
        self._recalling = threading.Semaphore(RECALLS_AT_ONCE)
        self._cross_encoder = CrossEncoder()
        self.intake, self.rulebook, self.tokens = Intake(self), Rulebook(self), Tokens(self.database, clock)
        self.library, self.profiles, self.pages = Library(self), Profiles(self), Pages(self)
        self.archive, self.forgetting, self.screening = Archive(self), Forgetting(self), Screening(self)
        self.meter, self.worker = Meter(self.database, clock), Worker(self)
        self.embedding = self._embedding(embedder)
        self.worker.use(llm or LlmSettings())
        self.redacting, self._closing = threading.Lock(), threading.Event()
        self.database.on_replaced = self._after_replacement
        if not database_url:
            self.rulebook.mark_whether_any_denies()
        if works:
            self.worker.start()
            self._redact_in_the_background()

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
        self._closing.set()
        with self.redacting:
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
        return self.forgetting.edit(banks, memory_id, text)

    def forget(self, banks: str | Sequence[str], memory_id: str) -> int:
        return self.forgetting.forget(banks, [memory_id])

    def forget_document(self, banks: str | Sequence[str], document: str) -> int:
        candidates = self.existing(banks)
        with self.database.reading() as db:
            name = _document(db, [bank.id for bank in candidates], document)
        return self.forgetting.forget_document(candidates, name)

    def withdraw(self, bank: str, keys: Sequence[str]) -> int:
        return self.forgetting.withdraw(self._required(bank), keys)

    def clear(self, bank: str, types: Sequence[MemoryType] = ()) -> int:
        return self.forgetting.clear(self._required(bank), types)

    def delete_bank(self, bank: str) -> int:
        return self.forgetting.delete_bank(self._required(bank))

    def discard(self, banks: Sequence[str]) -> None:
        """Drop banks that hold nothing of the user's, without the cost of erasing."""
        with self.database.writing() as db:
            touched = self.existing(banks)
            for bank in touched:
                bank_store.delete(db, bank.id)
        self.indexes.renew([bank.id for bank in touched])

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
        self.indexes.renew([bank.id for bank in touched])

    def banks(self, only: str | None = None) -> Sequence[BankStats]:
        with self.database.reading() as db:
            return bank_store.stats(db, only)

    def _after_replacement(self) -> None:
        self.indexes.close_all()
        self.indexes.remove_outdated()
        self.rulebook.mark_whether_any_denies()
        self.embedding.start_over()
        with suppress(BackstoryError):  # It stays due.
            self.database.scrub()
        self._redact_in_the_background()

    def _redact_in_the_background(self) -> None:
        """What an earlier version stored may hold secrets that this one knows."""

        def carry_on() -> bool:
            self.right_of_way.give_way()
            return not self._closing.is_set()

        def redact() -> None:
            system.run_this_thread_in_background()
            with self.redacting, suppress(BackstoryError):  # The next start tries again.
                if redacting.apply_current_rules(self.database, carry_on):
                    self.indexes.renew_open()
                    self.database.scrub()
                    self.embedding.look_again()

        if not redacting.is_current(self.database):
            threading.Thread(target=redact, daemon=True).start()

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
