"""Turns the parts of a session into turns."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from backstory.core.records import ASSISTANT, SUBAGENT, USER, Step
from backstory.hosts import actions
from backstory.hosts.base import LEFT_OUT, Compacted, Entry, Injected, Interrupted, Said
from backstory.hosts.edits import Change
from backstory.hosts.lines import Row
from backstory.hosts.opencode import commands
from backstory.hosts.opencode.database import moment
from backstory.hosts.opencode.sessions import Session
from backstory.hosts.scripted import EDITORS, SHELLS, files_in


class SessionReader:
    def __init__(self, folder: Path, session: Session, settings: Path) -> None:
        self._folder, self._session, self._settings = folder, session, settings
        self._fork = cache(session.fork)
        self._edited: dict[str, int] = {}  # By a subagent since its last report, with the offset of the call.

    def unfinished_since(self) -> int | None:
        return min(self._edited.values(), default=None)

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        if "part" not in row:
            return []
        at = moment(row["at"]).isoformat()
        entries = self._of_a_subagent(row, at, offset) if self._record["parent_id"] else self._entries(row, at)
        return actions.copied(entries, self._fork(row["copied_by"]) if "copied_by" in row else None)

    @cached_property
    def _record(self) -> Row:
        return self._session.record()

    @cached_property
    def _commands(self) -> list[tuple[str, str]]:
        # The session's own folder may have been moved since.
        folders = dict.fromkeys((Path(self._record["directory"]), self._folder))
        return [one for folder in folders for one in commands.templates(folder, self._settings)]

    def _typed(self, part: Row) -> str:
        """Our plugin notes what was typed for a command. Without it, the command is known by its template."""
        noted = (part.get("metadata") or {}).get("backstoryTyped")
        return noted if isinstance(noted, str) else commands.as_typed(commands.spoken(part["text"]), self._commands)

    def _entries(self, row: Row, at: str) -> Sequence[Entry]:
        part, message = row["part"], row["message"]
        if part["type"] == "compaction":
            return [Compacted()]
        if part["type"] == "interruption":
            return [Interrupted(actions.moment(at))]
        if part["type"] == "tool":
            entries = list(self._done(part["tool"], part["state"], row["id"], at))
        elif part["type"] != "text":
            return []
        elif part.get("synthetic") or part.get("ignored") or message["summary"] is True:
            return [Injected(part["text"]), LEFT_OUT]
        elif message["role"] == USER:
            said = actions.said(USER, typed := self._typed(part), row["id"], at, follows=actions.point(row["follows"]))
            return [replace(said, was_expanded=typed != commands.spoken(part["text"]))]
        else:
            entries = [actions.said(ASSISTANT, part["text"], row["id"], at)]
        was_stopped = (message["error"] or {}).get("name") == "MessageAbortedError"
        return [*entries, Interrupted(actions.moment(at))] if was_stopped else entries

    def _of_a_subagent(self, row: Row, at: str, offset: int) -> Sequence[Entry]:
        """Its parent plays the user here, and its compactions and interruptions are not the conversation's."""
        part, message = row["part"], row["message"]
        if part["type"] == "text" and message["role"] == ASSISTANT and message["summary"] is not True:
            files, self._edited = tuple(self._edited), {}
            return [actions.said(SUBAGENT, part["text"], row["id"], at, files=files)]
        if part["type"] != "tool" or part["tool"] == "todowrite":
            return [LEFT_OUT]
        done = self._done(part["tool"], part["state"], row["id"], at)
        for file in (file for one in done for file in one.turn.files):
            self._edited.setdefault(file, offset)
        # The user answers a subagent's questions too.
        return done if part["tool"] == "question" else actions.by_a_subagent(done)

    def _done(self, tool: str, state: Row, identity: str, at: str) -> Sequence[Said]:
        given, details = state.get("input") or {}, state.get("metadata") or {}
        if state["status"] != "completed":
            return []
        if tool in SHELLS:
            folder = file_meant(given["workdir"], self._record["directory"]) if given.get("workdir") else None
            return actions.exited(given["command"], state["output"], details.get("exit"), identity, at, folder)
        if tool == "todowrite":
            items = (one["content"] for one in given["todos"] if one["status"] not in ("completed", "cancelled"))
            return [actions.did(Step(kind="todo", items=tuple(items)), identity, at)]
        if tool == "question":
            pairs = enumerate(zip(given["questions"], details["answers"], strict=False))
            return [actions.answer(one["question"], ", ".join(said), f"{identity}{n}", at) for n, (one, said) in pairs]
        changes = files_in(given) if tool in EDITORS else {}
        return [self._edit(spelled, change, identity, at) for spelled, change in changes.items()]

    def _edit(self, spelled: str, change: Change, identity: str, at: str) -> Said:
        """The key has the path as it was spelled, so that it holds if the session is moved."""
        file = actions.within(self._folder, file_meant(spelled, self._record["directory"]))
        return replace(actions.did(Step(kind="edit", file=file), f"{identity}\n{spelled}", at), change=change)


def file_meant(spelled: str, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(spelled) if spelled[:2] == "~/" else spelled))
