"""The record of each transcript: which bank it goes to, and whether it is followed."""

from dataclasses import replace
from pathlib import Path

from backstory.companion import lines
from backstory.companion.projects import Project, Projects, is_off_the_record
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.hosts.base import Event, Host
from backstory.settings import Settings
from backstory.store import conversations
from backstory.store.conversations import Transcript


class Enrolment:
    def __init__(self, engine: Engine, projects: Projects) -> None:
        self._engine, self._database, self._projects = engine, engine.database, projects

    def after(self, host: Host, event: Event, settings: Settings, known: Transcript | None) -> Transcript | None:
        """What to keep on record after this event. None: its folder is never recorded."""
        if known and known.conversation == label(event.conversation):
            if is_off_the_record(known, settings):
                return None
            transcript = replace(known, followed=settings.auto_retain, tool_calls=settings.retain.tool_calls)
        elif project := self._projects.project(event.folder, settings):
            transcript = self._new(host, event.transcript, event.conversation, event.folder, project, settings)
        else:
            return None
        return transcript if settings.auto_retain else replace(transcript, muted_until=self._engine.clock())

    def for_import(
        self, host: Host, path: Path, settings: Settings, projects: dict[Path, Project | None]
    ) -> Transcript | None:
        with self._database.reading() as db:
            known = conversations.transcript(db, str(path))
        if known:
            if not known.followed and path.stat().st_mtime > known.active_at.timestamp():
                with self._database.writing() as db:  # A refill takes an imported file only as it was when imported.
                    conversations.save(db, replace(known, active_at=self._engine.clock()))
            return known
        conversation, folder = lines.origin(host, path)
        if folder is None:
            return None
        if folder not in projects:
            projects[folder] = self._projects.project(folder, settings)
        if (project := projects[folder]) is None:
            return None
        transcript = replace(self._new(host, path, conversation, folder, project, settings), followed=False)
        with self._database.writing() as db:
            if not conversations.transcript(db, str(path)):
                conversations.save(db, transcript)
        return transcript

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
            active_at=self._engine.clock(),
        )
