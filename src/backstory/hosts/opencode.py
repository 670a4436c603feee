"""OpenCode: its database of sessions, and its plugin. A session's transcript goes by the path DATABASE/SESSION."""

import errno
import json
import os
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, USER, Step
from backstory.hosts import actions, kit, opencode_commands
from backstory.hosts.base import LEFT_OUT, Compacted, Entry, Fork, Injected, Installation, Interrupted, Target
from backstory.hosts.lines import Converted, Row, unreadable
from backstory.hosts.scripted import EDITORS, SHELLS, Scripted, files_in

# What `opencode run` makes of a prompt with spaces in it.
_QUOTED = re.compile(r'"((?:\\"|[^"])* (?:\\"|[^"])*)"\s*')
_PARTS = """SELECT part.id, part.time_created, part.data, message.id, message.time_created,
        json_remove(message.data, '$.summary.diffs')
    FROM message JOIN part ON part.message_id = message.id WHERE message.session_id = :session
    AND (json_extract(part.data, '$.type') IN ('text', 'compaction')
        OR json_extract(part.data, '$.tool') NOT IN ('read', 'grep', 'glob', 'webfetch'))
    ORDER BY message.time_created, message.id, part.id"""
_CHANGED = """SELECT max(session.time_updated, coalesce(max(part.time_updated), 0),
        coalesce((SELECT max(time_updated) FROM message WHERE session_id = :session), 0)), count(part.id)
    FROM session LEFT JOIN part ON part.session_id = session.id WHERE session.id = :session GROUP BY session.id"""
# A copied message keeps its time, and nothing else ties it to the original.
_RELATIVES = """SELECT other.id FROM session own JOIN session other ON other.rowid < own.rowid
    CROSS JOIN message copy ON copy.session_id = own.id
    CROSS JOIN message twin ON twin.session_id = other.id AND twin.time_created = copy.time_created
    WHERE own.id = :session AND other.parent_id IS NULL
    GROUP BY other.id ORDER BY count(*) DESC, other.rowid"""
_FIRST_FOLDERS = """SELECT DISTINCT json_extract(message.data, '$.path.cwd') FROM session
    JOIN message ON message.session_id = session.id AND message.time_created < session.time_created
    WHERE session.id = :session"""
BYTES_PER_SESSION = 200_000
COPYING_MILLISECONDS = 60_000


class OpenCode(Scripted):
    name = "opencode"
    title = "OpenCode"
    programs = ("opencode",)
    variable = "XDG_CONFIG_HOME"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.config", "opencode").expanduser().absolute()

    def is_installed(self) -> bool:
        return super().is_installed() or _data().is_dir()

    def transcript(self, payload: Mapping[str, Any]) -> Path:
        database = max(_data().glob("opencode*.db"), key=_last_write, default=_data() / "opencode.db")
        return database / Path(payload["session_id"]).name

    def spoken(self, prompt: str) -> str:
        return _spoken(prompt)

    def lines(self, transcript: Path) -> "_Session":
        return _Session(transcript)

    def reader(self, folder: Path, transcript: Path) -> "_Reader":
        return _Reader(folder, _Session(transcript), self.folder())

    def origin(self, row: Row, transcript: Path) -> tuple[str | None, str] | None:
        return transcript.name, row["directory"]

    def history(self) -> list[Path]:
        found = []
        for database in _data().glob("opencode*.db"):
            try:
                found += [
                    database / name for (name,) in _ask(database, "SELECT id FROM session WHERE parent_id IS NULL")
                ]
            except OSError:
                found.append(database / "sessions")  # Reading it says what is wrong.
        return found

    def targets(self, installation: Installation) -> list[Target]:
        return [
            kit.script(self.folder() / "plugins/backstory.js", self.name, installation, "a plugin with an MCP server"),
            kit.skill(self.folder() / "skills"),
        ]


class _Session(Converted):
    def modified(self) -> int:
        milliseconds, parts = self._one(_CHANGED)
        return int(milliseconds * 1_000_000 + parts)

    def weight(self) -> int:
        return BYTES_PER_SESSION

    def converted(self) -> Iterator[Row]:
        """Yields a row with the session's folder, and then one for each part that is finished."""
        session = dict(self._one("SELECT * FROM session WHERE id = :session"))
        yield {"directory": session["directory"]}
        before = current = self.path.name
        parts = [] if session["parent_id"] else _ask(self.path.parent, _PARTS, session=self.path.name)
        for name, at, data, message, begun_at, about in parts:
            before, current = (before, current) if message == current else (current, message)
            row = {"id": name, "at": at, "follows": before, "part": json.loads(data), "message": json.loads(about)}
            if _is_copied(begun_at, at, session.get("time_created", 0)):
                row |= {"at": begun_at, "is_copied": True}
            if _is_finished(row["part"], row["message"]):
                yield row | {"message": {key: row["message"].get(key) for key in ("role", "summary", "error")}}

    def fork(self) -> Fork:
        """The parent is taken to be the oldest session that has the most of the copied messages."""
        database, name = self.path.parent, self.path.name
        relatives = [one for (one,) in _ask(database, _RELATIVES, session=name)]
        return Fork(
            parent=next(iter(relatives), None),
            sources=tuple(database / one for one in relatives),
            folders=tuple(folder for (folder,) in _ask(database, _FIRST_FOLDERS, session=name) if folder),
            at=datetime.fromtimestamp(self._one("SELECT time_created FROM session WHERE id = :session")[0] / 1000, UTC),
            keeps_keys=False,
        )

    def _one(self, query: str) -> Any:
        for row in _ask(self.path.parent, query, session=self.path.name):
            return row
        raise FileNotFoundError(errno.ENOENT, "there is no such session")


@dataclass(frozen=True)
class _Reader:
    folder: Path
    session: _Session
    settings: Path

    def unfinished_since(self) -> None:
        return None

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        return actions.copied(self._entries(row), self._fork if row.get("is_copied") else None)

    @cached_property
    def _fork(self) -> Fork:
        return self.session.fork()

    @cached_property
    def _commands(self) -> list[tuple[str, str]]:
        folders = (self.folder / ".opencode", self.folder, self.settings, Path.home() / ".opencode")
        return list(opencode_commands.templates(folders))

    def _typed(self, part: Row) -> str:
        """Our plugin notes what was typed for a command. Without it, the command is known by its template."""
        noted = (part.get("metadata") or {}).get("backstoryTyped")
        return noted if isinstance(noted, str) else opencode_commands.as_typed(_spoken(part["text"]), self._commands)

    def _entries(self, row: Row) -> Sequence[Entry]:
        if "part" not in row:
            return []
        part, message, at = row["part"], row["message"], datetime.fromtimestamp(row["at"] / 1000, UTC).isoformat()
        if part["type"] == "compaction":
            return [Compacted()]
        if part["type"] == "tool":
            entries = list(self._done(part["tool"], part["state"], row["id"], at))
        elif part.get("synthetic") or part.get("ignored") or message["summary"] is True:
            return [Injected(part["text"]), LEFT_OUT]
        elif message["role"] == USER:
            said = actions.said(USER, typed := self._typed(part), row["id"], at, follows=actions.point(row["follows"]))
            return [replace(said, was_expanded=typed != _spoken(part["text"]))]
        else:
            entries = [actions.said(ASSISTANT, part["text"], row["id"], at)]
        was_stopped = (message["error"] or {}).get("name") == "MessageAbortedError"
        return [*entries, Interrupted(actions.moment(at))] if was_stopped else entries

    def _done(self, tool: str, state: Row, identity: str, at: str) -> Sequence[Entry]:
        given, details = state.get("input") or {}, state.get("metadata") or {}
        if state["status"] != "completed":
            return []
        if tool in SHELLS:
            folder = os.path.join(self.folder, given["workdir"]) if given.get("workdir") else None
            return actions.exited(given["command"], state["output"], details.get("exit"), identity, at, folder)
        if tool == "todowrite":
            items = (one["content"] for one in given["todos"] if one["status"] not in ("completed", "cancelled"))
            return [actions.did(Step(kind="todo", items=tuple(items)), identity, at)]
        if tool == "question":
            pairs = enumerate(zip(given["questions"], details["answers"], strict=False))
            return [actions.answer(one["question"], ", ".join(said), f"{identity}{n}", at) for n, (one, said) in pairs]
        return actions.edited(self.folder, files_in(given), identity, at) if tool in EDITORS else []


def _is_copied(begun_at: int, written_at: int, session_at: int) -> bool:
    """Tells a fork's copy: a message older than its session or, if the clock was put back, newer than its parts."""
    is_from_the_future = written_at + 1000 < begun_at and written_at < session_at + COPYING_MILLISECONDS
    return session_at <= written_at and (begun_at < session_at or is_from_the_future)


def _is_finished(part: Row, message: Row) -> bool:
    if part["type"] == "tool":
        return part.get("state", {}).get("status") not in ("pending", "running")
    return message.get("role") != ASSISTANT or "end" in part.get("time", {}) or "completed" in message.get("time", {})


def _spoken(prompt: str) -> str:
    return found[1].replace('\\"', '"') if len(prompt) < 100_000 and (found := _QUOTED.fullmatch(prompt)) else prompt


def _ask(database: Path, query: str, **given: str) -> list[Any]:
    database.stat()
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            return db.execute(query, given).fetchall()
    except sqlite3.Error as error:
        raise unreadable(f"OpenCode's database cannot be read ({error})") from error


def _last_write(database: Path) -> float:
    return max(path.stat().st_mtime for path in (database, Path(f"{database}-wal")) if path.exists())


def _data() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "opencode").expanduser().absolute()
