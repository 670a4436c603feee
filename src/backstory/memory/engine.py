"""Puts the parts of memory together. Only the service, and capture, advice and sync behind it, use this."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, get_args

from backstory.core import settings
from backstory.core.access import Delivery
from backstory.core.errors import BackstoryError
from backstory.core.guidance import Reflection
from backstory.core.home import Home
from backstory.core.listings import BankStats
from backstory.core.records import Budget, Filter, Listing, Memory, Recall, Reranker, Retained, Turn
from backstory.core.settings import LlmSettings
from backstory.memory.archive import Archive
from backstory.memory.backups import Backups
from backstory.memory.browsing import Browsing
from backstory.memory.drafts import checked_name
from backstory.memory.embedding import Embedding
from backstory.memory.forgetting import Forgetting
from backstory.memory.habits.rulebook import Rulebook
from backstory.memory.history.past import History
from backstory.memory.history.reading import Reading
from backstory.memory.importing import Destination
from backstory.memory.intake import Intake
from backstory.memory.learning.learner import Learner
from backstory.memory.learning.pages import Pages
from backstory.memory.learning.reflect import Question, reflect
from backstory.memory.learning.worker import Worker
from backstory.memory.meter import Meter
from backstory.memory.misheard import Misheard
from backstory.memory.profiles import Profiles
from backstory.memory.screening import Screening
from backstory.memory.search.searcher import Searcher, check_choice
from backstory.memory.sharing.feed import Feed
from backstory.memory.sharing.ledger import Ledger
from backstory.memory.sharing.lineage import note_emptied
from backstory.memory.sharing.replica import Replica
from backstory.memory.tokens import Tokens
from backstory.storage import banks as bank_store
from backstory.storage import kept_out, memories
from backstory.storage.store import BankNames, Clock, LocalStore, SharedStore, Store, listed
from backstory.text.conversation import turns_of


def utc_now() -> datetime:
    return datetime.now(UTC)


class Engine:
    """The whole engine. Parts get the store and each other, never this. Unless it `works`, it does nothing unasked."""

    def __init__(self, home: Home, store: Store, embedder: str, llm: LlmSettings | None, *, works: bool) -> None:
        self.home, self._store, self.database = home, store, (database := store.database)
        self.read, self.write = database.read, database.write
        self.clock, self.scheduler, self.right_of_way = store.clock, store.scheduler, store.right_of_way
        with suppress(BackstoryError):  # The scrub stays due, and a full disk must not end recall.
            database.scrub()
        self.sharing, self.tokens = Ledger(database), Tokens(database, store.clock)
        self.embedding, self.meter = Embedding(home, embedder, store), Meter(database, store.clock, home)
        self.profiles, self.pages, self.history = Profiles(store), Pages(store), History(store)
        self.rulebook, self.screening = Rulebook(store, home, self.embedding), Screening(store, self.embedding)
        self.misheard = Misheard(store)
        self.reading = Reading(store, self.history, self.rulebook)
        self.searcher = Searcher(store, self.embedding)
        self.intake = Intake(store, self.embedding, self.meter, self.profiles, self.screening)
        self.forgetting = Forgetting(store, self.intake)
        self.browsing = Browsing(store, self.intake, self.profiles)
        self.archive = Archive(
            Destination(store, self.intake, self.profiles, self.pages, self.rulebook), self.embedding
        )
        self.feed = Feed(store, self.intake, self.embedding, self.meter)
        self.replica = Replica(store, self.intake, self.embedding)
        self._learner = Learner(store, self.meter, self.searcher, self.intake, self.profiles, self.pages, self.rulebook)
        self.worker = Worker(self._learner)
        self.worker.use(llm or LlmSettings())
        if works:
            self.worker.start()
            self.screening.apply_current_rules()
            self.history.apply_current_rules()
            self.misheard.apply_current_rules()

    def close(self) -> None:
        self.embedding.close()
        self._store.close()

    def health(self) -> dict[str, Any]:
        llm = self.meter.settings
        problems = [problem for problem in (self.embedding.problem, self.worker.problem) if problem]
        return {
            "problems": problems,
            "llm": llm.provider,
            "cap": llm.daily_tokens,
            "paused": self.read(kept_out.is_paused),
        }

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

    def recall(
        self,
        banks: BankNames,
        query: str,
        *,
        budget: Budget | None = None,
        reranker: Reranker | None = None,
        gated: bool = False,
        **options: Any,
    ) -> Recall:
        """Searches the banks, with the budget and reranker of the settings unless the caller gives them."""
        if not (budget and reranker):
            usual = settings.load(self.home.settings).recall
            # A gated recall is for a prompt, whose deadline the cross-encoder would miss.
            is_too_slow = gated and usual.reranker == "cross-encoder"
            budget, reranker = budget or usual.budget, reranker or ("late" if is_too_slow else usual.reranker)
        options |= {"budget": budget, "reranker": reranker, "gated": gated}
        return self.searcher.recall(banks, query, **options)

    def reflect(
        self,
        banks: BankNames,
        question: str,
        *,
        budget: Budget = "mid",
        context: str = "",
        max_tokens: int = 2048,
        schema: dict[str, Any] | None = None,
        where: Filter | None = None,
        **more: Any,
    ) -> Reflection:
        """`more` are other fields of a `Question`."""
        check_choice("budget", [budget], get_args(Budget))
        asked = Question(
            banks=listed(banks),
            text=question,
            budget=budget,
            context=context,
            max_tokens=max_tokens,
            schema=schema,
            where=where or Filter(),
            **more,
        )
        return reflect(self._learner, asked)

    def list_memories(
        self, banks: BankNames, *, document: str | None = None, limit: int = 100, offset: int = 0
    ) -> Listing:
        name = None if document is None else self._store.document_name(banks, document)
        return self.browsing.memories(listed(banks), Filter(), limit, offset, document=name)

    def get(self, banks: BankNames, memory_id: str) -> Memory:
        return self._store.memory(banks, memory_id)

    def edit(self, banks: BankNames, memory_id: str, text: str) -> Memory:
        self.forgetting.tell_at_a_prompt(self.forgetting.edit(banks, memory_id, text))
        return self.get(banks, memory_id)

    def forget(self, banks: BankNames, memory_id: str) -> int:
        return self.forgetting.tell_at_a_prompt(self.forgetting.forget(banks, [memory_id]))

    def forget_document(self, banks: BankNames, document: str) -> int:
        return self.forgetting.tell_at_a_prompt(self.forgetting.forget_document(banks, document))

    def delete_bank(self, bank: str) -> int:
        return self.forgetting.tell_at_a_prompt(self.forgetting.delete_bank(bank))

    def rename_bank(self, old: str, new: str) -> None:
        with self.database.writing() as db:
            self._store.bank(old)
            if self.has_bank(checked_name(new, "bank")):
                raise BackstoryError(f"There is a bank named {new!r} already. Choose another name.")
            if new in bank_store.reserved(db):
                raise BackstoryError(f"The name {new!r} is in use, though that bank is empty. Choose another name.")
            bank_store.move(db, old, new)
            note_emptied(db, old)

    def merge_banks(self, source: str, target: str) -> None:
        with self.database.writing() as db:
            touched = self._store.bank_ids([source, target])
            bank_store.move(db, source, target)
        self._store.indexes.renew(touched)

    def move_documents(self, source: str, target: str, is_chosen: Callable[[str], bool]) -> None:
        """Moves the documents whose names `is_chosen` accepts to another bank."""
        with self.database.writing() as db:
            for bank_id in self._store.bank_ids(source):
                bank_store.move_documents(db, bank_id, bank_store.ensure(db, target, self.clock()).id, is_chosen)
            self.database.after_commit(self._store.indexes.renew_open)

    def banks(self, only: str | None = None) -> Sequence[BankStats]:
        with self.database.reading() as db:
            return bank_store.stats(db, only)

    def bank_names(self) -> list[str]:
        return self.read(bank_store.names)

    def has_bank(self, banks: BankNames) -> bool:
        return bool(self._store.banks(banks))

    def numbered(self, numbers: Sequence[int]) -> list[Memory]:
        with self.database.reading() as db:
            return list(memories.numbered(db, numbers).values())

    def together(self) -> AbstractContextManager[object]:
        """Opens one transaction for every call in the block."""
        return self.database.writing()


class LocalEngine(Engine):
    """The engine of this machine. The caller must own `home`."""

    def __init__(
        self,
        home: Home,
        embedder: str,
        llm: LlmSettings | None = None,
        clock: Clock = utc_now,
        *,
        hurries: bool = False,
    ) -> None:
        """If it `hurries`, the caller waits for the embedding model wherever that is needed."""
        store = LocalStore(home, clock)
        super().__init__(home, store, embedder, llm, works=True)
        self.backups = Backups(store)
        store.database.on_replaced = self._after_replacement
        self.rulebook.mark_whether_any_denies()
        if not hurries:
            self.embedding.await_the_model()

    def _after_replacement(self) -> None:
        self._store.indexes.close_all()
        self._store.indexes.remove_outdated()
        self.rulebook.mark_whether_any_denies()
        self.embedding.start_over()
        with suppress(BackstoryError):  # The scrub stays due.
            self.database.scrub()
        self.screening.apply_current_rules()
        self.history.apply_current_rules()
        self.misheard.apply_current_rules()


def shared_memory(home: Home, url: str, embedder: str, llm: LlmSettings | None = None, *, works: bool = True) -> Engine:
    engine = Engine(home, SharedStore(url, utc_now), embedder, llm, works=works)
    engine.embedding.await_the_model()
    return engine


@contextmanager
def owning(home: Home, clock: Clock = utc_now) -> Iterator[LocalEngine]:
    chosen = settings.load(home.settings)
    with home.owned(), closing(LocalEngine(home, chosen.embedder, chosen.llm, clock)) as memory:
        memory.embedding.wait(None)
        yield memory
