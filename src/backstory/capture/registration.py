"""The record of each transcript: which bank it goes to, and whether it is followed."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from backstory.capture import formats, stand_ins
from backstory.capture.projects import Project, Projects, is_off_the_record
from backstory.capture.tracing import Tracer
from backstory.core.recording import Transcript
from backstory.core.settings import Settings
from backstory.hosts.base import Event, Host
from backstory.hosts.lines import unreadable
from backstory.memory.engine import Engine
from backstory.storage import transcripts
from backstory.text.clean import label


class Registration:
    def __init__(self, memory: Engine, projects: Projects) -> None:
        self._memory, self._projects = memory, projects

    def after(self, host: Host, event: Event, settings: Settings) -> Transcript | None:
        """Returns the transcript's record as of this event, or None if its folder is never recorded."""
        known = self._memory.read(transcripts.transcript, str(event.transcript))
        if known and known.conversation == label(event.conversation):
            if is_off_the_record(known, settings):
                return None
            transcript = replace(known, followed=settings.auto_retain, tool_calls=settings.retain.tool_calls)
        elif project := self._projects.project(event.folder, settings):
            transcript = self._new(host, event.transcript, event.conversation, event.folder, project, settings)
        else:
            return None
        return transcript if settings.auto_retain else replace(transcript, muted_until=self._memory.clock())

    def for_import(
        self, host: Host, path: Path, settings: Settings, projects: dict[Path, Project | None], tracer: Tracer
    ) -> Transcript | None:
        known = self._memory.read(transcripts.transcript, str(path))
        if stand_ins.was_read_elsewhere(self._memory, host, path):
            return None
        if known:
            if not known.followed and host.lines(path).modified() / 1e9 > known.active_at.timestamp():
                self._memory.write(transcripts.save, replace(known, active_at=self._imported_at(host, path)))
            return known
        conversation, folder = formats.origin(host, path)
        if folder is None:
            if reason := formats.why_turns_are_hidden(host, path):
                raise unreadable(reason)
            return None
        if not os.path.lexists(folder) and (traced := tracer.checkout(folder, host.clone(path))):
            project = self._projects.project(folder, settings, traced)
        elif folder in projects:
            project = projects[folder]
        else:
            project = projects[folder] = self._projects.project(folder, settings)
        if project is None:
            return None
        transcript = replace(
            self._new(host, path, conversation, folder, project, settings),
            followed=False,
            active_at=self._imported_at(host, path),
        )
        if not self._memory.read(transcripts.transcript, str(path)):
            self._memory.write(transcripts.save, transcript)
        return transcript

    def _imported_at(self, host: Host, path: Path) -> datetime:
        """Never before the file's own time, or a clock that was put back would make it seem changed since."""
        return max(self._memory.clock(), datetime.fromtimestamp(host.lines(path).modified() / 1e9 + 0.001, UTC))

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
            active_at=self._memory.clock(),
        )
