"""Reads commits and notes in the background, where git and large folders delay nothing."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from backstory.capture.blackouts import Blackouts
from backstory.capture.code_state import CodeState
from backstory.capture.folders import Folders
from backstory.capture.note_owners import belonging_to, not_written_in
from backstory.capture.projects import Projects, is_off_the_record
from backstory.capture.sources import Sources
from backstory.core import settings as settings_file
from backstory.core.errors import BackstoryError
from backstory.core.recording import Transcript
from backstory.core.records import NOTES
from backstory.core.settings import Settings
from backstory.hosts.base import Host
from backstory.hosts.known import HOSTS, host_named
from backstory.memory.engine import Engine
from backstory.storage import kept_out, transcripts

# Events come in bursts, and one round serves them all.
GATHER_SECONDS, NOTES_SECONDS = 1, 30


class SourceUpdates:
    def __init__(self, memory: Engine, projects: Projects, code: CodeState, blackouts: Blackouts) -> None:
        self._memory, self._projects, self._code, self._blackouts = memory, projects, code, blackouts
        self._sources = Sources(memory)
        self._due: dict[tuple[str, str], Transcript] = {}
        self._behind: dict[Path, str] = {}  # Repositories that may have older commits to read, and their banks.
        self._notes_at = 0.0
        self._task = memory.scheduler.add("commits and notes", self._in_the_background)

    def expect(self, transcript: Transcript) -> None:
        self._due[transcript.top, transcript.host] = transcript
        self._task.wake(GATHER_SECONDS)

    def catch_up(self, folder: Path | None) -> None:
        """Updates the sources now, including those of the project in this folder if it has memories."""
        settings = self._settings()
        project = self._projects.project(folder, settings) if folder else None
        with self._task.running:
            self._round(settings, notes=True)
            if project and self._memory.has_bank(self._projects.scope(project.name, settings).own):
                where = project.checkout
                self._project(project.name, where.top, where.path, dict.fromkeys(HOSTS.values()), settings)
            while self._behind:
                self._read_older_commits()

    def notes(self) -> dict[str, tuple[int, list[str]]]:
        """Reads the notes, and returns for each folder how many are stored and why any were skipped."""
        settings = self._settings()
        with self._task.running:
            self._read_notes(settings)
        return {
            str(folder): (self._sources.count_notes(folder), self._sources.skipped.get(folder, []))
            for folder in settings.notes.paths
        }

    def skipped(self) -> list[str]:
        return [reason for reasons in list(self._sources.skipped.values()) for reason in reasons]

    def forget_notes(self, folder: str) -> int:
        with self._task.running:
            return self._sources.forget_notes(Path(folder))

    def _settings(self) -> Settings:
        return settings_file.load(self._memory.home.settings)

    def _in_the_background(self) -> None:
        self._round(self._settings(), notes=time.monotonic() >= self._notes_at)
        self._read_older_commits()
        if self._behind:
            self._task.wake(GATHER_SECONDS)

    def _read_older_commits(self) -> None:
        """Reads one portion of each repository's history, so that new work is not kept waiting."""
        behind, self._behind = self._behind, {}
        for top, bank in behind.items():
            with suppress(BackstoryError):  # The next event tries again.
                if self._sources.read_older_commits(top, bank, self._blackouts.of_commits(top)):
                    self._behind[top] = bank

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
        """Reads a project's commits and agent notes. `hosts` maps each host to a transcript, if one is at hand."""
        scope = self._projects.scope(name, settings)
        recording = settings.auto_retain and not self._memory.read(kept_out.is_paused)
        known = [Path(place.path) for place in self._memory.read(transcripts.known_places)]
        if (top / ".git").exists():
            with suppress(BackstoryError):  # The next event tries again.
                if recording and settings.retain.commits:
                    self._sources.read_commits(top, scope.own[0], self._blackouts.of_commits(top))
                    self._behind[top] = scope.own[0]
                self._code.refresh(top, scope.own)
        for host, transcript in hosts.items() if recording and settings.retain.agent_memory else ():
            folder = host.memory_folder(checkout, transcript)
            is_allowed = not_written_in(Folders(settings.retain.exclude), host)
            if folder and folder == host.common_memory_folder(transcript):
                self._sources.read_notes(folder, scope.personal, is_allowed, by_an_agent=True)
            elif folder:
                is_ours = partial(_passes_all, [belonging_to(checkout, host, folder, known), is_allowed])
                self._sources.read_notes(folder, scope.own[0], is_ours, by_an_agent=True)

    def _read_notes(self, settings: Settings) -> None:
        self._notes_at = time.monotonic() + NOTES_SECONDS
        for folder in settings.notes.paths:
            self._sources.read_notes(folder, NOTES, _not_excluded_within(folder, settings), by_an_agent=False)


def _passes_all(tests: Sequence[Callable[[Path], bool]], note: Path) -> bool:
    return all(test(note) for test in tests)


def _not_excluded_within(folder: Path, settings: Settings) -> Callable[[Path], bool]:
    """Whoever adds a folder of notes wants it read, even if conversations in it are not recorded."""
    within = Folders(rule for rule in settings.retain.exclude if not Folders([rule]).cover(folder))
    return lambda note: not within.cover(note)
