"""OpenCode 1 and 2, which share a plugin and a database. A session's transcript goes by the path DATABASE/SESSION."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.hosts import kit
from backstory.hosts.base import Event, Installation, Target
from backstory.hosts.lines import Row
from backstory.hosts.opencode import commands, sessions
from backstory.hosts.opencode.reader import SessionReader, file_meant
from backstory.hosts.scripted import Scripted


class OpenCode(Scripted):
    name = "opencode"
    title = "OpenCode"
    programs = ("opencode", "opencode2")
    variable = "XDG_CONFIG_HOME"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.config", "opencode").expanduser().absolute()

    def is_installed(self) -> bool:
        return super().is_installed() or _data().is_dir()

    def transcript(self, payload: Mapping[str, Any]) -> Path:
        """The plugin names the database only if `OPENCODE_DB` does."""
        if named := payload.get("transcript_path"):
            return _in_the_data_folder(named)
        name = Path(payload["session_id"]).name
        found = [one / name for one in sorted(_databases(), key=_last_write, reverse=True)]
        holding = (one for one in found if len(found) == 1 or sessions.Session(one).exists())
        return next(holding, _data() / "opencode.db" / name)

    def file_meant(self, spelled: str, folder: str) -> str:
        return file_meant(spelled, folder)

    def spoken(self, prompt: str) -> str:
        return commands.spoken(prompt)

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        event = super().event(payload, variables)
        if event.name == "SubagentStart":
            return replace(event, kind="subagent", brief=str(payload.get("brief") or ""))
        if event.kind == "prompt":
            known = commands.templates(event.folder, self.folder())
            return replace(event, prompt=commands.as_typed(event.prompt, known))
        return event

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        """The plugin notes a command beside its message, since the template may have changed when that is read."""
        command = {"typed": event.prompt} if event.prompt.startswith("/") else {}
        return super().reply(event, context, notice, denial) | command

    def lines(self, transcript: Path) -> sessions.Session:
        return sessions.Session(transcript)

    def reader(self, folder: Path, transcript: Path) -> SessionReader:
        return SessionReader(folder, sessions.Session(transcript), self.folder())

    def origin(self, row: Row, transcript: Path) -> tuple[str | None, str] | None:
        return transcript.name, row["directory"]

    def companions(self, transcript: Path) -> Iterator[Path]:
        with suppress(OSError):
            yield from sessions.Session(transcript).descendants()

    def history(self) -> list[Path]:
        found = []
        for database in _databases():
            try:
                found += sessions.conversations(database)
            except OSError:
                found.append(database / "sessions")  # Reading it says what is wrong.
        return found

    def targets(self, installation: Installation) -> list[Target]:
        return [
            kit.script(self.folder() / "plugins/backstory.js", self.name, installation, "a plugin with an MCP server"),
            kit.skill(self.folder() / "skills"),
        ]


def _databases() -> list[Path]:
    chosen = _in_the_data_folder(os.environ.get("OPENCODE_DB", ""))
    return sorted(filter(os.path.isfile, {chosen, *_data().glob("opencode*.db")}))


def _in_the_data_folder(path: str) -> Path:
    return Path(os.path.normpath(_data() / path))


def _last_write(database: Path) -> float:
    times = [0.0]
    for path in (database, Path(f"{database}-wal")):
        with suppress(OSError):
            times.append(path.stat().st_mtime)
    return max(times)


def _data() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "opencode").expanduser().absolute()
