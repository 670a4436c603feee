"""Around a conversation: answers a host's events, follows its transcript, and keeps the other sources read."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from backstory import settings as settings_file
from backstory.companion.advisor import Advisor
from backstory.companion.blackouts import Blackouts
from backstory.companion.capture import Capture, Haul
from backstory.companion.code_state import CodeState
from backstory.companion.enrolment import Enrolment
from backstory.companion.follower import EVERY_TRANSCRIPT, Follower
from backstory.companion.projects import Project, Projects
from backstory.companion.scopes import SPLIT
from backstory.companion.team.outbox import Outbox
from backstory.companion.team.recall import TeamRecall
from backstory.companion.team.servers import Servers
from backstory.companion.tool_calls import Advice
from backstory.companion.upkeep import Upkeep
from backstory.companion.visit import Visit
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.errors import BackstoryError
from backstory.home import Home
from backstory.hosts import HOSTS, host_named
from backstory.hosts.base import Event, Host
from backstory.records import Imported, Injection, Memory, Retained, Scope
from backstory.settings import Settings
from backstory.sources import git
from backstory.store import banks, conversations, kept_out, recollections
from backstory.store.damage import Damage
from backstory.store.sqlite.recovery import REFILL_DUE

# How long after a turn ends a prompt elsewhere will wait for it to be stored.
FRESH_SECONDS = 0.3
# A file that is still missing after this long was deleted, or will never be written.
MISSING_FOR = timedelta(days=1)


class Companion:
    def __init__(self, home: Home, engine: Engine) -> None:
        self._home, self._engine, self._database = home, engine, engine.database
        self._projects, self._code = Projects(home, engine), CodeState(engine)
        self.blackouts = Blackouts(engine)
        self._capture, self._enrolment = (
            Capture(engine, self._projects, self.blackouts),
            Enrolment(engine, self._projects),
        )
        self.outbox = Outbox(engine, servers := Servers(engine))
        self.memories = TeamRecall(engine, servers, self.outbox.wanted)
        self._advisor = Advisor(engine, self._code, self.memories)
        self.upkeep = Upkeep(engine, self._projects, self._code, self.blackouts)
        self._looking = threading.Lock()
        self.follower = Follower(self._look)

    def on_event(
        self, host: Host, event: Event, settings: Settings, zone: str | None, deliver: Callable[[Advice], bool] | None
    ) -> None:
        """`deliver` sends the reply, and tells whether it arrived. None: the hook is long gone."""
        with self._database.reading() as db:
            known = conversations.transcript(db, str(event.transcript))
        transcript = self._enrolment.after(host, event, settings, known)
        visit = Visit(
            host=host,
            settings=settings,
            scope=self._projects.scope(transcript.bank if transcript else None, settings, host.name),
            top=Path(transcript.top) if transcript else None,
            checkout=Path(transcript.checkout) if transcript else None,
            conversation=label(event.conversation),
            transcript=event.transcript,
            zone=zone,
        )
        opening = event.kind in ("start", "cleared", "compacted", "resumed")
        if event.kind in ("cleared", "compacted"):
            with self._database.writing() as db:
                conversations.release(db, visit.conversation, injected_too=True)
        if event.kind == "compacted" and known:
            self.follower.expect(known.path, awaited_for=FRESH_SECONDS)
        if deliver and (opening or event.call or event.kind == "prompt"):
            if not event.call:
                self.follower.settle()
            self._advisor.answer(visit, event, deliver)
        if transcript and event.transcript:
            if transcript != known:
                with self._database.writing() as db:
                    conversations.save(db, transcript)
            if not event.call:
                self.follower.expect(transcript.path, awaited_for=0 if event.kind == "prompt" else FRESH_SECONDS)
                self.upkeep.expect(transcript)
        elif event.transcript and not event.call:
            self.blackouts.withhold(host, event.transcript, event.folder)
        if event.kind == "start":
            self.follower.expect(EVERY_TRANSCRIPT, awaited_for=FRESH_SECONDS)
        if deliver and event.kind in ("stop", "end", "other"):
            deliver(Advice())
        if event.kind == "end" and self._engine.meter.has_model:
            self.follower.settle()
            self._engine.worker.hasten(visit.conversation)
        if opening:
            self.outbox.expect_rules()
            self._engine.warm(visit.scope.banks)

    def scope(self, folder: str) -> Scope:
        return self._visit(folder).scope

    def reach(self, folder: str, agent: str | None) -> tuple[Scope, str | None]:
        """The banks for an agent's own calls, and why it may not write, if so."""
        settings = self._settings()
        project = self._projects.project(Path(folder), settings)
        with self._database.reading() as db:
            paused = "Recording is paused." if kept_out.is_paused(db) else None
        return self._projects.scope(
            project.name if project else None, settings, agent
        ), paused if project else "This folder is never recorded."

    def context(
        self, folder: str, prompt: str, variables: Mapping[str, str], at: datetime | None, bank: str | None
    ) -> Injection:
        """What the hook would inject in a new conversation."""
        visit = replace(self._visit(folder, variables), now=at)
        if bank:
            visit = replace(visit, scope=replace(visit.scope, own=(bank,)))
        elif visit.top:
            with suppress(git.TooSlow):
                self._code.refresh(visit.top, visit.scope.own)
        return self._advisor.at_a_prompt(visit, prompt)

    def briefing(self, folder: str) -> str:
        return self._advisor.briefing.compose(self._visit(folder))[0]

    def primer(self, folder: str) -> list[str]:
        return self._advisor.briefing.primer(self._visit(folder))

    def against_the_code(self, memory: Memory) -> str | None:
        """What has become of its files; empty if nothing. None: no checkout of its project is at hand."""
        with self._database.reading() as db:
            renamed, places = banks.renamed(db), conversations.known_places(db)
        for place in places:
            if renamed.get(place.bank, place.bank) == memory.bank.partition(SPLIT)[0] and os.path.isdir(
                top := Path(place.path)
            ):
                with suppress(git.TooSlow):
                    self._code.refresh(top, [memory.bank])
                return self._code.caveat(top, memory, git.branch(top))
        return None

    def commands_run(self, folder: str, limit: int) -> list[str]:
        bank_ids = [bank.id for bank in self._engine.existing(self.scope(folder).own)]
        with self._database.reading() as db:
            return recollections.commands_run(db, bank_ids, limit)

    def learned_here(self, folder: str, retained: Retained) -> None:
        """Tie what was just retained to the code in this folder, if it went to that folder's bank."""
        visit = self._visit(folder)
        if visit.top and retained.bank in visit.scope.own:
            page = self._engine.list_memories(retained.bank, document=retained.document, limit=len(retained.memory_ids))
            with suppress(git.TooSlow):
                self._code.refresh(visit.top, visit.scope.own)
                self._code.stamp(visit.top, [memory.number for memory in page.items])

    def import_transcripts(self, host: str, paths: Sequence[str], variables: Mapping[str, str]) -> Imported:
        settings, haul = self._settings(variables), Haul(imported=True)
        projects: dict[Path, Project | None] = {}
        try:
            for path in paths:
                try:
                    transcript = self._enrolment.for_import(host_named(host), Path(path), settings, projects)
                except OSError as error:
                    haul.skipped.append(f"{path}: {error.strerror}")
                    continue
                if transcript:
                    self._capture.look(transcript, settings, haul)
                    self.upkeep.expect(transcript)
        finally:
            for bank_id in haul.numbers:
                self._engine.intake.publish(bank_id)
        self._stamp(haul)
        return haul.summary()

    def catch_up(self) -> None:
        """Read every followed transcript to its end."""
        self._look(EVERY_TRANSCRIPT)

    def set_paused(self, paused: bool) -> None:
        with self._looking:
            self.blackouts.set_paused(paused)

    def unfollow(self, host: str) -> None:
        with suppress(BackstoryError):
            self.catch_up()
        with self._database.writing() as db:
            conversations.unfollow(db, host, self._engine.clock())

    def end_check(self, folder: str) -> None:
        """Leave no trace of the conversations that `doctor` made up in this folder."""
        with self._looking:
            with self._database.writing() as db:
                for transcript in conversations.followed(db):
                    if transcript.folder == folder:
                        conversations.drop_transcript(db, transcript.path)
            self._engine.discard(self._projects.scope(Path(folder).name, self._settings()).own)

    def _settings(self, variables: Mapping[str, str] | None = None) -> Settings:
        return settings_file.load(self._home.settings, variables)

    def _visit(self, folder: str, variables: Mapping[str, str] | None = None) -> Visit:
        settings = self._settings(variables)
        project = self._projects.project(Path(folder), settings)
        return Visit(
            host=next(iter(HOSTS.values())),
            settings=settings,
            scope=self._projects.scope(project.name if project else None, settings),
            top=project.checkout.top if project else None,
            checkout=project.checkout.path if project else None,
            zone=(variables or {}).get("TZ"),
        )

    def _look(self, path: str) -> None:
        # One at a time, so that `catch_up` does not return while another look has turns to publish.
        with self._looking:
            self.blackouts.follow(self._settings().retain.exclude)
            if self._database.state(REFILL_DUE):
                self._refill()
            self._look_now(path)

    def _refill(self) -> None:
        """After a rebuild or a restore, the transcripts give back what the database lacks."""
        settings, haul = self._settings(), Haul(refills=True)
        with self._database.reading() as db:
            known, mending = conversations.every(db), self._database.state(REFILL_DUE)
        try:
            for transcript in known:
                with suppress(OSError):
                    if transcript.followed or os.path.getmtime(transcript.path) <= transcript.active_at.timestamp():
                        self._capture.look(transcript, settings, haul)
                        self.upkeep.expect(transcript)
        finally:
            for bank_id in haul.numbers:
                self._engine.intake.publish(bank_id)
        with self._database.writing() as db:
            if damage := Damage.latest(db):
                damage.less({one.conversation: len(some) for one, some in haul.by_transcript.items()}).save(db)
            if self._database.state(REFILL_DUE) == mending:  # Otherwise it was replaced again meanwhile.
                self._database.set_state(REFILL_DUE, None)

    def _look_now(self, path: str) -> None:
        settings, haul = self._settings(), Haul()
        with self._database.reading() as db:
            due = conversations.followed(db) if path == EVERY_TRANSCRIPT else [conversations.transcript(db, path)]
        try:
            for transcript in due:
                if transcript is None or not transcript.followed:
                    continue
                if os.path.exists(transcript.path):
                    self._capture.look(transcript, settings, haul)
                elif transcript.active_at < self._engine.clock() - MISSING_FOR:
                    with self._database.writing() as db:
                        conversations.drop_transcript(db, transcript.path)
        finally:
            for bank_id, numbers in haul.numbers.items():
                self._engine.intake.publish(bank_id, numbers)
        self._stamp(haul)
        if haul.skipped:
            raise BackstoryError(f"Cannot read {haul.skipped[0]}. Check its permissions.")

    def _stamp(self, haul: Haul) -> None:
        for transcript, numbers in haul.by_transcript.items():
            top = Path(transcript.top)
            with suppress(git.TooSlow):
                self._code.stamp(top, numbers)
                if not haul.imported and (top / ".git").exists():
                    head = git.head(top)
                    with self._database.writing() as db:
                        conversations.set_head(db, transcript.path, head, self._engine.clock())
