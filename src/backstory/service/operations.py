"""What can be asked of any memory: this machine's, a server's, or one that a program has embedded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from backstory.advice import threads, why
from backstory.core import settings
from backstory.core.history import Why
from backstory.core.home import Home
from backstory.core.records import Filter, Memory, MemoryType, Recall, Situation, TagRule
from backstory.memory.engine import Engine, owning, shared_memory
from backstory.text.cues import opens_with_a_question
from backstory.text.dates import zone_named
from backstory.text.routine import names_a_chore

FEW_TOKENS = 300  # Any one entry fits in this many.
ROOM_TO_CHOOSE = 4  # A recall finds this many times as much as its threads can hold.
_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


class Service:
    """Each public name is one operation. `backstory.Memories` documents those that programs may use."""

    def __init__(self, engine: Engine) -> None:
        self._engine, current, erasing = engine, self._on_all_that_was_said, self._erasing
        browsing, forgetting, history, book = engine.browsing, engine.forgetting, engine.history, engine.rulebook
        pages, profiles, worker, tokens = engine.pages, engine.profiles, engine.worker, engine.tokens

        # Storing and finding
        self.retain, self.deliver, self.together = engine.retain, engine.intake.deliver, engine.together
        self.reflect, self.find = engine.reflect, engine.searcher.find
        self.get, self.numbered, self.provenance = engine.get, engine.numbered, browsing.provenance
        self.list_memories, self.browse, self.in_order = engine.list_memories, browsing.memories, browsing.in_order
        self.documents, self.document, self.sources = browsing.documents, browsing.document, browsing.sources
        self.tags, self.entities, self.merge_entities = browsing.tags, browsing.entities, browsing.merge_entities
        self.mark, self.relabel = browsing.mark, browsing.relabel

        # History
        self.open, self.open_part, self.titles = engine.reading.open, engine.reading.part, engine.reading.titles
        self.recap, self.calendar, self.last_before = current(history.recap), history.calendar, history.last_before
        self.timeline, self.commit = current(history.timeline), history.commit
        self.latest_work, self.files_edited, self.log = (
            current(history.latest_pieces),
            history.files_edited,
            browsing.log,
        )

        # What an edit or an erasure would reach, and the edit or erasure itself
        self.related, self.matching = current(forgetting.related), current(forgetting.matching)
        self.rules_going_with, self.was_erased = current(forgetting.rules_going_with), forgetting.was_erased
        self.rules_after_an_edit, self.rewrite = forgetting.rules_after_an_edit, erasing(forgetting.edit)
        self.erase, self.erase_matching = erasing(forgetting.forget), erasing(forgetting.forget_matching)
        self.erase_document, self.erase_bank = erasing(forgetting.forget_document), erasing(forgetting.delete_bank)
        self.clear_bank = erasing(forgetting.clear)

        # The same for programs, which get only a count. The user hears at a prompt of the rules that changed.
        self.edit, self.forget = erasing(engine.edit), erasing(engine.forget)
        self.forget_document, self.delete_bank = erasing(engine.forget_document), erasing(engine.delete_bank)

        # Banks
        self.banks, self.bank_names, self.has_bank = engine.banks, engine.bank_names, engine.has_bank
        self.rename_bank, self.profile, self.change_profile = engine.rename_bank, profiles.get, profiles.change
        self.export, self.banks_in_export = engine.archive.export, engine.archive.banks_in
        self.import_export, self.back_up = engine.archive.restore, engine.archive.back_up
        self.rebuild_indexes, self.wait_for_vectors = engine.archive.rebuild_indexes, engine.embedding.wait

        # Rules, directives and pages
        self.rules, self.rules_and_lessons, self.rule = book.rules, book.listed, book.get
        self.add_rule, self.confirm_rule, self.teach = book.add, book.confirm, current(book.teach)
        self.edit_rule, self.remove_rule, self.lessons = book.edit, book.remove, book.lessons
        self.undo_for_rule, self.put_rule_back = book.undo_for, book.put_back
        self.directives, self.directive = profiles.directives, profiles.directive
        self.save_directive, self.delete_directive = profiles.save_directive, profiles.delete_directive
        self.pages, self.page, self.search_pages, self.save_page = pages.listed, pages.get, pages.search, pages.save
        self.refresh_page, self.clear_page, self.delete_page = pages.refresh, pages.clear, pages.delete

        # A model's work, and what was spent
        self.jobs, self.job_counts, self.change_job = worker.listed, worker.counts, worker.change
        self.estimate_learning, self.learn_history = worker.estimate, worker.learn_history
        self.health, self.usage, self.given_by_day = engine.health, engine.meter.usage, engine.meter.days

        # A server's members, and their machines
        self.tokens, self.create_token, self.revoke_token = tokens.listed, tokens.create, tokens.revoke
        self.access_for, self.end_session, self.has_session_ended = (
            tokens.with_digest,
            tokens.end_session,
            tokens.has_ended,
        )
        self.changes, self.accept, self.missing = engine.feed.changes, engine.feed.accept, engine.feed.missing

    def recall(self, banks: str | Sequence[str], query: str, **options: Any) -> Recall:
        return self._engine.recall(banks, query, **options)

    def recall_with_facts(
        self,
        banks: Sequence[str],
        query: str,
        types: Sequence[MemoryType],
        tag_rule: TagRule | None,
        *,
        prefer_observations: bool = False,
        **options: Any,
    ) -> tuple[Recall, dict[str, list[Memory]]]:
        """Recalls, and returns each observation's facts. Asked only for observations, it adds what none covers."""
        consolidated = set(types) == {"observation"}
        where = Filter(types=() if consolidated else tuple(dict.fromkeys(types)), tag_rule=tag_rule)
        found = self.recall(banks, query, where=where, **options)
        sources = {hit.memory.id: self.sources(hit.memory) for hit in found.hits if hit.memory.kind == "observation"}
        covered = {fact.id for facts in sources.values() for fact in facts if consolidated or prefer_observations}
        return replace(found, hits=tuple(hit for hit in found.hits if hit.memory.id not in covered)), sources

    def recall_threads(
        self,
        banks: Sequence[str],
        query: str,
        *,
        max_tokens: int = 1500,
        folder: str = "",
        with_banks: bool = False,
        **options: Any,
    ) -> str:
        """Tells what bears on a query as threads. Given an agent's folder, it says how their work stands there."""
        found = self.recall(banks, query, max_tokens=ROOM_TO_CHOOSE * max_tokens, is_asked=True, **options)
        zone = zone_named((options.get("situation") or Situation()).zone)
        reader = threads.Reader(
            with_banks=with_banks,
            max_tokens=max_tokens,
            zone=zone,
            wants_commands=names_a_chore(query),
            asks=opens_with_a_question(query),
        )
        told = threads.tell(self._engine.history, found, self._at_work_in(folder, reader)).text
        return told or "".join(
            f"[{hit.memory.short_id}] matches, and needs more tokens."
            for hit in found.hits[:1]
            if max_tokens < FEW_TOKENS
        )

    def why_in(self, banks: Sequence[str], target: str, limit: int = why.CHANGES) -> Why:
        return why.from_memory_alone(self._engine.history, banks, target)

    def load_embedder(self, *, taking_over: bool = False, seconds: float = 120) -> None:
        """Loads the embedding model that the settings name. `taking_over` lets it replace a server's vectors."""
        self._engine.embedding.use(settings.load(self._engine.home.settings).embedder, taking_over=taking_over)
        self._engine.embedding.retry()
        self._engine.embedding.wait_for_model(seconds)

    def begin_serving(self) -> str:
        """Gives the server the id by which members know it. Returns the key that signs the web page's sessions."""
        self._engine.feed.name_the_server()
        return self._engine.tokens.signing_key()

    def _at_work_in(self, _folder: str, reader: threads.Reader) -> threads.Reader:
        return reader

    def _catch_up(self) -> None:
        """Stores the turns that are waiting. Only a machine with agents has any."""

    def _pass_on_erasures(self) -> None:
        """Tells the servers that have copies. Only a machine that shares has any."""

    def _on_all_that_was_said(self, operation: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
        @wraps(operation)
        def run(*args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
            self._catch_up()
            return operation(*args, **kwargs)

        return run

    def _erasing(self, operation: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
        """Unread turns are stored first, or they would arrive after their conversation was forgotten."""

        @wraps(operation)
        def run(*args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
            result = self._on_all_that_was_said(operation)(*args, **kwargs)
            self._pass_on_erasures()
            return result

        return run


@contextmanager
def embedded(home: Home) -> Iterator[Service]:
    with owning(home) as engine:
        yield Service(engine)


@contextmanager
def on_postgresql(home: Home, url: str, llm: settings.LlmSettings | None = None, *, works: bool) -> Iterator[Service]:
    home.prepare()
    chosen = settings.load(home.settings)
    with closing(
        shared_memory(home, url, chosen.embedder, (llm or chosen.llm) if works else None, works=works)
    ) as engine:
        yield Service(engine)
