"""Reads commits and notes in the background, where git and large folders delay nothing."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backstory import settings as settings_file
from backstory import system
from backstory.companion.blackouts import Blackouts
from backstory.companion.code_state import CodeState
from backstory.companion.own_notes import belonging_to
from backstory.companion.projects import Projects, is_off_the_record
from backstory.companion.sources import Sources
from backstory.engine.engine import Engine
from backstory.errors import BackstoryError
from backstory.hosts import HOSTS, host_named
from backstory.hosts.base import Host
from backstory.settings import Settings
from backstory.store import conversations, kept_out
from backstory.store.conversations import Transcript

log = logging.getLogger(__name__)
# Events come in bursts, and one round serves them all.
GATHER_SECONDS, NOTES_SECONDS = 1, 30


class Upkeep:
    def __init__(self, engine: Engine, projects: Projects, code: CodeState, blackouts: Blackouts) -> None:
        self._engine, self._projects, self._code, self._blackouts = engine, projects, code, blackouts
        self._sources = Sources(engine)
        self._due: dict[tuple[str, str], Transcript] = {}
        self._wanted, self._working = threading.Event(), threading.Lock()
        self._notes_at = 0.0
        threading.Thread(target=self._run, daemon=True).start()

    def expect(self, transcript: Transcript) -> None:
        self._due[transcript.top, transcript.host] = transcript
        self._wanted.set()

    def is_busy(self) -> bool:
        return self._working.locked()

    def catch_up(self, folder: Path | None) -> None:
        """Also for the project in this folder, if it has memories."""
        settings = self._settings()
        project = self._projects.project(folder, settings) if folder else None
        with self._working:
            self._round(settings, notes=True)
            if project and self._engine.existing(self._projects.scope(project.name, settings).own):
                where = project.checkout
                self._project(project.name, where.top, where.path, dict.fromkeys(HOSTS.values()), settings)

    def notes(self) -> dict[str, tuple[int, list[str]]]:
        """For each folder: how many notes are stored, and why any were skipped."""
        settings = self._settings()
        with self._working:
            self._read_notes(settings)
        return {
            str(folder): (self._sources.count_notes(folder), self._sources.skipped.get(folder, []))
            for folder in settings.notes.paths
        }

    def forget_notes(self, folder: str) -> int:
        with self._working:
            return self._sources.forget_notes(Path(folder))

    def _settings(self) -> Settings:
        return settings_file.load(self._engine.home.settings)

    def _run(self) -> None:
        system.run_this_thread_in_background()
        while self._wanted.wait():
            time.sleep(GATHER_SECONDS)
            self._wanted.clear()
            try:
                with self._working:
                    self._round(self._settings(), notes=time.monotonic() >= self._notes_at)
            except BackstoryError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("Commits or notes could not be read")

    def _round(self, settings: Settings, *, notes: bool) -> None:
        while self._due:
            transcript = self._due.pop(next(iter(self._due)))
            if not is_off_the_record(transcript, settings) and transcript.muted_until is None:
                hosts = {host_named(transcript.host): Path(transcript.path)}
                self._project(transcript.bank, Path(transcript.top), Path(transcript.checkout), hosts, settings)
        if notes:
            self._read_notes(settings)

    def _project(
        self, name: str, top: Path, checkout: Path, hosts: Mapping[Host, Path | None], settings: Settings
    ) -> None:
        """Each host comes with one of its transcripts, if any is at hand."""
        scope = self._projects.scope(name, settings)
        with self._engine.database.reading() as db:
            recording = settings.auto_retain and not kept_out.is_paused(db)
            known = [Path(place.path) for place in conversations.known_places(db)]
        if (top / ".git").exists():
            with suppress(BackstoryError):  # The next event tries again.
                if recording and settings.retain.commits:
                    self._sources.read_commits(top, scope.own[0], self._blackouts.of(top, checkout))
                self._code.refresh(top, scope.own)
        for host, transcript in hosts.items() if recording and settings.retain.agent_memory else ():
            if folder := host.memory_folder(checkout, transcript):
                self._sources.read_notes(folder, scope.own[0], belonging_to(checkout, host, folder, known))

    def _read_notes(self, settings: Settings) -> None:
        self._notes_at = time.monotonic() + NOTES_SECONDS
        for folder in settings.notes.paths:
            self._sources.read_notes(folder)
