"""Keeps memory up with conversations: follows their transcripts, imports old ones, and refills after damage."""

import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from backstory.capture import formats, git, read_ahead
from backstory.capture.blackouts import Blackouts
from backstory.capture.code_state import CodeState
from backstory.capture.details import DetailKeeper
from backstory.capture.follower import EVERY_TRANSCRIPT, SLOW_SECONDS, Follower
from backstory.capture.projects import Project, Projects
from backstory.capture.registration import Registration
from backstory.capture.source_updates import SourceUpdates
from backstory.capture.tracing import Tracer
from backstory.capture.transcripts import Captured, Transcripts
from backstory.capture.unread import unread_turns
from backstory.capture.watcher import Watcher
from backstory.core import settings as settings_file
from backstory.core.errors import BackstoryError
from backstory.core.recording import Imported, Transcript
from backstory.core.settings import Settings
from backstory.hosts.base import Event, Host
from backstory.hosts.known import HOSTS, host_named
from backstory.hosts.lines import Lines
from backstory.memory.engine import LocalEngine
from backstory.storage import transcripts as transcript_store

# How long after a turn ends a prompt elsewhere will wait for it to be stored.
FRESH_SECONDS = 0.3
# A file that is still missing after this long was deleted, or will never be written.
MISSING_FOR = timedelta(days=1)


class Recorder:
    undated_hosts: Collection[str] = tuple(name for name, host in HOSTS.items() if not host.dates_turns)

    def __init__(self, memory: LocalEngine, projects: Projects, code: CodeState) -> None:
        self._memory, self._code = memory, code
        self.blackouts, self.registration = Blackouts(memory), Registration(memory, projects)
        self.details = DetailKeeper(memory, self.blackouts)
        self._transcripts = Transcripts(memory, projects, self.blackouts, self.details)
        self.sources = SourceUpdates(memory, projects, code, self.blackouts)
        self._watcher = Watcher(memory, self.registration, self._transcripts, self.blackouts, self.sources)
        self._looking, self._in_hand = threading.Condition(), set[str]()
        self.follower = Follower(memory.scheduler, self._look)

    def after(self, host: Host, event: Event, transcript: Transcript | None) -> None:
        """Follows up an event once the host has its answer. `transcript` is None if the folder is never recorded."""
        if transcript and event.transcript:
            if transcript != self._memory.read(transcript_store.transcript, transcript.path):
                self._memory.write(transcript_store.save, transcript)
            if not event.call:
                self.follower.expect(transcript.path, awaited_for=0 if event.kind == "prompt" else FRESH_SECONDS)
                self.sources.expect(transcript)
        elif event.transcript and not event.call:
            self.blackouts.withhold(host, event.transcript, event.folder)
        if event.kind == "start":
            self.follower.expect(EVERY_TRANSCRIPT, awaited_for=FRESH_SECONDS)

    def import_transcripts(self, host: str, paths: Sequence[str], variables: Mapping[str, str]) -> Imported:
        settings, captured = self._settings(variables), Captured(imported=True)
        projects: dict[Path, Project | None] = {}
        tracer, register = Tracer(self._memory, settings), self.registration.for_import

        def registered() -> Iterable[Transcript]:
            for path, captured.ahead in zip(paths, ahead, strict=True):
                try:
                    if transcript := register(host_named(host), Path(path), settings, projects, tracer):
                        yield transcript
                        self.sources.expect(transcript)
                except OSError as error:
                    self._transcripts.pass_over(Path(path), str(error.strerror), captured.skipped)

        new = [None if self._memory.read(transcript_store.cursor, path).read_to else Path(path) for path in paths]
        ahead = read_ahead.of_each(host_named(host), new, settings.retain.exclude, self._memory.clock())
        with self._memory.embedding.held_back(), closing(ahead):
            self._read(registered(), settings, captured)
        return captured.summary()

    def catch_up(self) -> None:
        """Read every followed transcript to its end."""
        self._look(EVERY_TRANSCRIPT, passes_slow_ones=False)
        self.follower.problems = {}

    def catch_up_if_possible(self) -> None:
        with suppress(BackstoryError):  # `status` names a transcript that cannot be read.
            self.catch_up()

    def finish_refilling(self) -> None:
        if self._memory.backups.refill_is_due():
            self.catch_up_if_possible()

    def unread_turns(self, since: datetime, until: datetime | None) -> list[str]:
        """Returns the keys of the turns in this period, or with no time, in transcripts not read to their end."""
        self.catch_up_if_possible()
        return list(unread_turns(self._memory, since, until))

    def unread(self) -> list[str]:
        """Lists the transcripts and notes that were not read in full, and why. A session may be a database's row."""
        found = self._memory.read(transcript_store.unread).items()
        there = (formats.told(path, why) for path, why in found if os.path.exists(path) or Path(path).parent.is_file())
        return [*there, *(reason.rstrip(".") for reason in self.sources.skipped())]

    def set_paused(self, paused: bool) -> None:
        with self._looking:
            # A look that is under way would not know of the change.
            self._looking.wait_for(lambda: not self._in_hand)
            self.blackouts.set_paused(paused)

    def unfollow(self, host: str) -> None:
        self.catch_up_if_possible()
        self._memory.write(transcript_store.unfollow, host, self._memory.clock())

    def _settings(self, variables: Mapping[str, str] | None = None) -> Settings:
        return settings_file.load(self._memory.home.settings, variables)

    def _look(self, path: str, *, passes_slow_ones: bool = True) -> None:
        with self._looking:
            settings, skipped = self._settings(), list[str]()
            self.blackouts.follow(settings.retain.exclude)
            self._memory.backups.refill(lambda: self._refill(settings))
            if path == EVERY_TRANSCRIPT:
                self._watcher.sweep(settings)
            due = (
                self._memory.read(transcript_store.followed)
                if path == EVERY_TRANSCRIPT
                else [self._memory.read(transcript_store.transcript, path)]
            )
        patience = SLOW_SECONDS if passes_slow_ones and path == EVERY_TRANSCRIPT else None
        for transcript in (one for one in due if one and one.followed and self._is_there(one)):
            # It is held until its turns are published, so that `catch_up` does not return before that.
            if self._take_in_hand(transcript.path, patience):
                try:
                    self._read([transcript], settings, Captured(skipped=skipped))
                finally:
                    with self._looking:
                        self._in_hand.remove(transcript.path)
                        self._looking.notify_all()
        if skipped:
            raise BackstoryError(f"Cannot read {skipped[0]}. Check its permissions.")

    def _take_in_hand(self, path: str, patience: float | None) -> bool:
        with self._looking:
            if is_free := self._looking.wait_for(lambda: path not in self._in_hand, patience):
                self._in_hand.add(path)
        return is_free

    def _is_there(self, transcript: Transcript) -> bool:
        if _lines(transcript).exists():
            return True
        if transcript.active_at < self._memory.clock() - MISSING_FOR:
            if host_named(transcript.host).has_stand_ins:  # The record shows that the conversation has been read.
                self._memory.write(transcript_store.save, replace(transcript, followed=False))
            else:
                self._memory.write(transcript_store.drop_transcript, transcript.path)
        return False

    def _refill(self, settings: Settings) -> dict[str, int]:
        """Reads the known transcripts again. An imported file is skipped if it has changed since the import."""
        captured, known = Captured(imported=True, refills=True), list[Transcript]()
        for transcript in self._memory.read(transcript_store.every):
            with suppress(OSError):
                if _lines(transcript).modified() / 1e9 <= transcript.active_at.timestamp() or transcript.followed:
                    known.append(transcript)
        self._read(known, settings, captured)
        for transcript in known:
            self.sources.expect(transcript)
        self.details.reading_the_past.wake()  # The database may be from an earlier release.
        return {transcript.conversation: len(numbers) for transcript, numbers in captured.by_transcript.items()}

    def _read(self, transcripts: Iterable[Transcript], settings: Settings, captured: Captured) -> None:
        try:
            for transcript in transcripts:
                self._transcripts.look(transcript, settings, captured)
        finally:
            for bank_id, numbers in captured.numbers.items():
                self._memory.intake.publish(bank_id, () if captured.imported else numbers)
        for transcript, numbers in captured.by_transcript.items():
            with suppress(git.TooSlow):
                self._code.stamp(top := Path(transcript.top), numbers)
                if not captured.imported and (top / ".git").exists():
                    self._memory.write(transcript_store.set_head, transcript.path, git.head(top), self._memory.clock())


def _lines(transcript: Transcript) -> Lines:
    return host_named(transcript.host).lines(Path(transcript.path))
