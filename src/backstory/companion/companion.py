"""Answers a host's events: follows its transcript, and recalls before its prompts."""

import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from backstory import settings as settings_file
from backstory.companion import injection, lines
from backstory.companion.capture import MALFORMED, Capture, Haul
from backstory.companion.follower import EVERY_TRANSCRIPT, Follower
from backstory.companion.projects import Project, Projects, is_off_the_record
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.errors import BackstoryError
from backstory.home import Home
from backstory.hosts import host_named
from backstory.hosts.base import Event, Host
from backstory.records import Filter, Imported, Injection, Scope, Situation
from backstory.settings import Settings
from backstory.store import conversations, memories
from backstory.store.conversations import Transcript
from backstory.text.cues import refers_back
from backstory.text.dates import zone_named

log = logging.getLogger(__name__)
# How long after a turn ends a prompt elsewhere will wait for it to be stored.
FRESH_SECONDS = 0.3
# A file that is still missing after this long was deleted, or will never be written.
MISSING_FOR = timedelta(days=1)


class Companion:
    def __init__(self, home: Home, engine: Engine) -> None:
        self._home, self._engine, self._database = home, engine, engine.database
        self._projects = Projects(home, engine)
        self._capture = Capture(engine, self._projects)
        self._prompting: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._looking = threading.Lock()
        self.follower = Follower(self._look)

    def on_event(
        self, host: Host, event: Event, settings: Settings, zone: str | None, deliver: Callable[[str], bool]
    ) -> None:
        """`deliver` sends the context to inject, perhaps none, and tells whether it arrived."""
        with self._database.reading() as db:
            known = conversations.transcript(db, str(event.transcript))
        transcript = self._transcript(host, event, settings, known)
        scope = self._projects.scope(transcript.bank if transcript else None, settings, host.name)
        conversation = label(event.conversation)
        if event.kind == "prompt":
            # The reply goes first, so that no write stands between the user and the agent.
            with self._prompting[conversation]:
                self._prompt(event, conversation, scope, settings, zone, deliver)
        elif event.kind == "compacted":
            with self._database.writing() as db:
                conversations.release(db, conversation, injected_too=True)
        if transcript and event.transcript:
            if not settings.auto_retain:
                transcript = replace(transcript, muted_until=self._engine.clock())
            if transcript != known:
                with self._database.writing() as db:
                    conversations.save(db, transcript)
            self.follower.expect(transcript.path, awaited_for=0 if event.kind == "prompt" else FRESH_SECONDS)
        if event.kind == "start":
            self.follower.expect(EVERY_TRANSCRIPT, awaited_for=FRESH_SECONDS)
        if event.kind != "prompt":
            deliver("")
            self._engine.warm(scope.banks)

    def scope(self, folder: str) -> Scope:
        return self._projects.scope_of(Path(folder), self._settings())

    def context(
        self, folder: str, prompt: str, variables: Mapping[str, str], at: datetime | None, bank: str | None
    ) -> Injection:
        """What the hook would inject in a new conversation."""
        settings = self._settings(variables)
        scope = self._projects.scope(bank, settings) if bank else self._projects.scope_of(Path(folder), settings)
        situation = Situation(now=at, zone=variables.get("TZ"))
        return self._inject(replace(scope, own=(bank,)) if bank else scope, prompt, settings, situation)

    def import_transcripts(self, host: str, paths: Sequence[str], variables: Mapping[str, str]) -> Imported:
        settings, haul = self._settings(variables), Haul()
        projects: dict[Path, Project | None] = {}
        try:
            for path in paths:
                try:
                    transcript = self._imported(host_named(host), Path(path), settings, projects)
                except OSError as error:
                    haul.skipped.append(f"{path}: {error.strerror}")
                    continue
                if transcript:
                    self._capture.look(transcript, settings, haul)
        finally:
            for bank_id in haul.numbers:
                self._engine.publish(bank_id)
        return haul.summary()

    def catch_up(self) -> None:
        """Read every followed transcript to its end."""
        self._look(EVERY_TRANSCRIPT)

    def set_paused(self, paused: bool) -> None:
        with self._database.writing() as db:
            conversations.set_paused(db, paused, self._engine.clock())

    def unfollow(self, host: str) -> None:
        with suppress(BackstoryError):
            self.catch_up()
        with self._database.writing() as db:
            conversations.unfollow(db, host)

    def end_check(self, folder: str) -> None:
        """Leave no trace of the conversations that `doctor` made up in this folder."""
        settings = self._settings()
        with self._database.writing() as db:
            for transcript in conversations.followed(db):
                if transcript.folder == folder:
                    conversations.drop_transcript(db, transcript.path)
        self._engine.discard(self._projects.scope(Path(folder).name, settings).own)

    def _settings(self, variables: Mapping[str, str] | None = None) -> Settings:
        return settings_file.load(self._home.settings, variables)

    def _transcript(self, host: Host, event: Event, settings: Settings, known: Transcript | None) -> Transcript | None:
        """What to keep on record after this event. None: its folder is never recorded."""
        if known and known.conversation == label(event.conversation):
            if is_off_the_record(known, settings):
                return None
            return replace(known, followed=settings.auto_retain, tool_calls=settings.retain.tool_calls)
        project = self._projects.project(event.folder, settings)
        if project is None:
            return None
        return self._new(host, event.transcript, event.conversation, event.folder, project, settings)

    def _new(
        self, host: Host, path: Path | None, conversation: str, folder: Path, project: Project, settings: Settings
    ) -> Transcript:
        return Transcript(
            path=str(path),
            host=host.name,
            conversation=label(conversation),
            folder=str(folder),
            top=str(project.checkout.top),
            checkout=str(project.checkout.path),
            bank=project.name,
            followed=settings.auto_retain,
            tool_calls=settings.retain.tool_calls,
            known_since=self._engine.clock(),
        )

    def _imported(
        self, host: Host, path: Path, settings: Settings, projects: dict[Path, Project | None]
    ) -> Transcript | None:
        with self._database.reading() as db:
            if known := conversations.transcript(db, str(path)):
                return known
        conversation, folder = _origin(host, path)
        if folder is None:
            return None
        if folder not in projects:
            projects[folder] = self._projects.project(folder, settings)
        project = projects[folder]
        if project is None:
            return None
        transcript = replace(self._new(host, path, conversation, folder, project, settings), followed=False)
        with self._database.writing() as db:
            if not conversations.transcript(db, str(path)):
                conversations.save(db, transcript)
        return transcript

    def _prompt(
        self,
        event: Event,
        conversation: str,
        scope: Scope,
        settings: Settings,
        zone: str | None,
        deliver: Callable[[str], bool],
    ) -> None:
        self.follower.settle()
        with self._engine.right_of_way.taken():
            with self._database.reading() as db:
                held = conversations.holdings(db, conversation)
                previous = memories.last_request(db, scope.own, conversation) if refers_back(event.prompt[:500]) else ""
            situation = Situation(zone=zone, previous=previous, held=tuple(held))
            result = self._inject(scope, event.prompt, settings, situation)
            arrived = deliver(result.text)
        if settings.debug:
            log.info("%s Injected: %s", result.why, [hit.memory.short_id for hit in result.hits])
        if arrived and result.hits:
            with self._database.writing() as db:
                shown = [hit.memory.fingerprint for hit in result.hits]
                conversations.hold(db, conversation, shown, injected=True)

    def _inject(self, scope: Scope, prompt: str, settings: Settings, situation: Situation) -> Injection:
        if not settings.auto_recall:
            return Injection(text="", why="The setting `auto_recall` is off.")
        found = self._engine.recall(
            scope.banks,
            prompt,
            max_tokens=injection.room(settings.recall.max_tokens),
            budget=settings.recall.budget,
            reranker=settings.recall.reranker,
            where=Filter(types=settings.recall.types),
            situation=situation,
            gated=True,
        )
        text, shown = injection.block(found.hits, settings.recall.max_tokens, zone_named(situation.zone))
        return Injection(text=text, why=found.why, hits=tuple(shown))

    def _look(self, path: str) -> None:
        # One at a time, so that `catch_up` does not return while another look has turns to publish.
        with self._looking:
            self._look_now(path)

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
                elif transcript.known_since < self._engine.clock() - MISSING_FOR:
                    with self._database.writing() as db:
                        conversations.drop_transcript(db, transcript.path)
        finally:
            for bank_id, numbers in haul.numbers.items():
                self._engine.publish(bank_id, numbers)
        if haul.skipped:
            raise BackstoryError(f"Cannot read {haul.skipped[0]}. Check its permissions.")


def _origin(host: Host, path: Path) -> tuple[str, Path | None]:
    with path.open("rb") as file:
        for _, _, row in lines.rows(file, 0):
            with suppress(*MALFORMED):
                if row and (origin := host.origin(row)):
                    return str(origin[0] or path.stem), Path(origin[1])
    return path.stem, None
