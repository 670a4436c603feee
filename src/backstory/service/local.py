"""What can be asked only of the memory on a machine with agents, checkouts and backups of its own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.advice import threads, why
from backstory.capture.follower import EVERY_TRANSCRIPT
from backstory.core import settings
from backstory.core.errors import Unwritable
from backstory.core.findings import Finding
from backstory.core.history import Why
from backstory.core.listings import Restored, Withheld
from backstory.core.recording import Status
from backstory.core.records import Memory, Recall
from backstory.memory.engine import LocalEngine
from backstory.service import switches
from backstory.service.agents import Agents
from backstory.service.operations import Service
from backstory.storage import habits, kept_out, news, transcripts

REFILL_SECONDS = 5


class LocalService(Service):
    _engine: LocalEngine

    def __init__(self, engine: LocalEngine, agents: Agents) -> None:
        super().__init__(engine)
        self._agents, self._recorder, self._sync = agents, agents.recorder, agents.sync
        recorder, sync, current = agents.recorder, agents.sync, self._on_all_that_was_said

        # The project in a folder
        self.scope, self.scope_of, self.context = agents.scope, agents.scope_of, agents.context
        self.briefing, self.primer, self.why = agents.briefing, current(agents.primer), current(agents.why)
        self.commands_run, self.tie_to_the_code = agents.commands_run, agents.learned_here
        self.against_the_code = agents.against_the_code

        # Recording
        self.import_transcripts, self.read_transcripts = recorder.import_transcripts, recorder.catch_up
        self.set_paused, self.unfollow = recorder.set_paused, recorder.unfollow
        self.read_notes, self.forget_notes = recorder.sources.notes, recorder.sources.forget_notes

        # Sharing
        self.connect, self.disconnect, self.push, self.preview_sharing = sync.link, sync.unlink, sync.push, sync.preview
        self.sharing, self.sync, self.sync_a_page = sync.state, sync.flush, sync.step
        self.count_teammates, self.remove_teammates = engine.replica.count_others, engine.replica.remove_others
        self.erase_on_hindsight = sync.forget_there

        # Kept copies, and a model
        self.copies_with, self.delete_set_aside = engine.backups.copies_with, engine.backups.delete_set_aside
        self.check_llm, self.try_jobs_again = engine.worker.check_model, engine.worker.try_again
        self.tokens_a_day, self.given_by_week = engine.worker.tokens_a_day, engine.meter.weeks

    def recall(
        self,
        banks: str | Sequence[str],
        query: str,
        *,
        variables: Mapping[str, str] | None = None,
        only_here: bool = False,
        **options: Any,
    ) -> Recall:
        """Also searches a Hindsight server that a bank is shared through. The caller's variables may set the budget."""
        options["budget"] = options.get("budget") or settings.load(self._engine.home.settings, variables).recall.budget
        return (self._engine if only_here else self._sync).recall(banks, query, **options)

    def why_in(self, banks: Sequence[str], target: str, limit: int = why.CHANGES) -> Why:
        if not (top := self._agents.checkout_of(banks[0])):
            return super().why_in(banks, target)
        return why.why(self._engine, self._recorder.blackouts.of_commits(top), banks, top, top, target, limit)

    def recent_line(self, bank: str) -> Why | None:
        top = self._agents.checkout_of(bank)
        return (
            why.of_a_recent_line(self._engine, self._recorder.blackouts.of_commits(top), [bank], top) if top else None
        )

    def status(self) -> Status:
        engine, backups = self._engine, self._engine.backups
        if backups.refill_is_due():
            self._recorder.follower.expect(EVERY_TRANSCRIPT, awaited_for=REFILL_SECONDS)
            self._recorder.follower.settle()
        banks, (files, bad_lines) = engine.banks(), engine.read(transcripts.totals)
        return Status(
            pid=os.getpid(),
            paused=engine.health()["paused"],
            model=engine.embedding.name,
            model_ready=engine.embedding.embedder is not None,
            banks=len(banks),
            memories=sum(bank.memories for bank in banks),
            without_vector=sum(bank.without_vector for bank in banks),
            transcripts=files,
            bad_lines=bad_lines,
            llm=engine.meter.settings.provider,
            jobs=engine.worker.counts(),
            problems=tuple(self._agents.problems()),
            news=tuple(engine.read(news.untold)),
            unread=tuple(self._recorder.unread()),
            backed_up_at=at.isoformat() if (at := backups.backed_up_at()) else None,
            upgrade_copies=tuple(backups.upgrade_copies()),
            set_aside=tuple(backups.set_aside()),
            recovery=str(backups.damage() or ""),
        )

    def switched_off(self, folder: str, variables: Mapping[str, str]) -> list[Finding]:
        is_paused = self._engine.read(kept_out.is_paused)
        return list(switches.switched_off(self._engine.home, folder, variables, is_paused=is_paused))

    def marked_unhelpful(self, banks: Sequence[str]) -> list[Memory]:
        return self._engine.read(habits.unhelpful_in, banks)

    def verify_database(self) -> None:
        if problem := self._engine.home.write_problem():
            raise Unwritable(problem)
        self._engine.backups.verify()

    def recent_damage(self) -> tuple[str, bool] | None:
        """Describes recent damage to the database, and tells whether it is grave and not yet reported."""
        self._recorder.finish_refilling()
        damage = self._engine.backups.damage()
        return (str(damage), damage.is_grave and not damage.is_told) if damage else None

    def checkout_of(self, bank: str) -> str:
        return str(self._agents.checkout_of(bank) or "")

    def examine_backup(self, path: str | None) -> Withheld:
        return self._engine.backups.examine(Path(path) if path else None)

    def restore(self, path: str | None, *, with_forgotten: bool = False) -> Restored:
        restored = self._engine.backups.restore(Path(path) if path else None, with_forgotten=with_forgotten)
        self._recorder.catch_up()
        return restored

    def catch_up(self, folder: str | None = None) -> None:
        """Stores every turn, commit and note that is waiting, and tries again whatever failed."""
        self._engine.embedding.retry()
        self._recorder.catch_up()
        self._recorder.sources.catch_up(Path(folder) if folder else None)

    def finish_jobs(self) -> None:
        self._engine.worker.finish()
        self._engine.misheard.finish()
        with self._recorder.details.reading_the_past.running:
            self._recorder.details.read_the_past()

    def back_up_if_due(self) -> None:
        with self._engine.screening.sweep.running:
            self._engine.backups.back_up_if_due()

    def _at_work_in(self, folder: str, reader: threads.Reader) -> threads.Reader:
        return replace(reader, standing=self._agents.standing_in(folder)) if folder else reader

    def _catch_up(self) -> None:
        self._recorder.catch_up_if_possible()

    def _pass_on_erasures(self) -> None:
        self._sync.expect_rules()
