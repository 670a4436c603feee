"""Reads Antigravity's transcript, in which each row is a numbered step."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, SUBAGENT, USER
from backstory.hosts import actions
from backstory.hosts.antigravity import conversations
from backstory.hosts.base import LEFT_OUT, MALFORMED, Entry, Said, Undone
from backstory.hosts.edits import Change
from backstory.hosts.lines import Lines, Row

_WRITERS = ("write_to_file", "write_file")
_EDITORS = ("replace_file_content", "multi_replace_file_content", "edit_file")
_TIMES = re.compile(r"\A(?:\s*(?:Created|Completed) At: .*)*\s*")
_ENDING = re.compile(
    r"\s*(?:The c|C)ommand (?:completed successfully|(?:exited with code|failed with exit code:) (-?\d+))\.?\s*"
    r"(?:(?:Command output|Output|Stdout):\s*)?"
)
_MESSAGE = re.compile(r"^\[Message\] timestamp=\S+ sender=(\S+) priority=\S+ content=", re.MULTILINE)
_TASK, _CONVERSATION = re.compile(r".*/task-(\d+)"), re.compile(r"[0-9a-f-]{36}")
# The shortened transcript cuts a long text further on, so this much is the same in both.
_OPENING = 100


@dataclass(frozen=True, slots=True)
class _Call:
    offset: int
    identity: str
    at: str
    tool: str
    given: dict[str, Any]
    is_running: bool = False


class TranscriptReader:
    """A call has no id. The steps that follow an answer are the results of its calls in order, and some are missing.

    No turn's identity holds the conversation's id, so that a copy in a fork is known as the same turn.
    """

    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._transcript, self._conversation = folder, transcript, conversations.of(transcript)
        self._is_a_subagents = self._conversation.is_a_subagents()
        self._calls: dict[int, _Call] = {}  # By the step that will be its result.
        self._early: dict[int, tuple[int, Row]] = {}  # Results that were written before their calls, with offsets.
        self._prompts: list[tuple[int, datetime]] | None = None

    def unfinished_since(self) -> int | None:
        offsets = [*(call.offset for call in self._calls.values()), *(offset for offset, _ in self._early.values())]
        return min(offsets, default=None)

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        entries: Sequence[Entry]
        match row.get("type"), row.get("source"):
            case "USER_INPUT", "USER_EXPLICIT":
                entries = self._prompt(row, offset)
            case "PLANNER_RESPONSE", _:
                entries = self._answer(row, offset)
            case "SYSTEM_MESSAGE", _:
                entries = self._message(row)
            case kind, source if source == "MODEL" or kind == "ERROR_MESSAGE":
                entries = self._result(row, offset)
            case _, "SYSTEM" | "USER_IMPLICIT" | "USER_EXPLICIT":
                entries = []
            case _:
                return []
        if self._is_a_subagents:
            # Its prompt is its parent's words, and its report is in its parent's transcript.
            steps = (one for one in entries if isinstance(one, Said) and one.turn.step)
            entries = [replace(one, turn=replace(one.turn, speaker=SUBAGENT)) for one in steps]
        return entries or [LEFT_OUT]

    def _prompt(self, row: Row, offset: int) -> list[Entry]:
        before, opening, rest = row["content"].partition("<USER_REQUEST>")
        words = rest.rsplit("</USER_REQUEST>", 1)[0] if opening else before.partition("<ADDITIONAL_METADATA>")[0]
        said, undone = _said(USER, words, row), self._undone_by(row, offset)
        unfinished = [one for call in self._calls.values() if call.is_running for one in _command(call, "")]
        self._calls, self._early = {}, {}
        return [*unfinished, *undone, *said]

    def _undone_by(self, row: Row, offset: int) -> list[Undone]:
        """After `/rewind` the old rows stay, and the numbers of their steps are used again."""
        if self._prompts is None:
            self._prompts = []
            for earlier in Lines(self._transcript).before(offset) if offset else ():
                with suppress(*MALFORMED):
                    if earlier["type"] == "USER_INPUT":
                        self._note_prompt(earlier)
        return self._note_prompt(row)

    def _note_prompt(self, row: Row) -> list[Undone]:
        step, at, prompts = int(row["step_index"]), actions.moment(row["created_at"]), self._prompts or []
        self._prompts = [*(one for one in prompts if one[0] < step), (step, at)]
        since = min((then for earlier, then in prompts if earlier >= step), default=at)
        return [Undone(since, at - timedelta(milliseconds=1))] if since < at else []

    def _answer(self, row: Row, offset: int) -> list[Entry]:
        entries: list[Entry] = [*_said(ASSISTANT, row.get("content") or "", row)]
        early, self._early = self._early, {}
        for step, call in enumerate(row.get("tool_calls") or (), int(row["step_index"]) + 1):
            tool, given = call["name"].rpartition(":")[2], dict(call.get("args") or {})
            if self._transcript.name == conversations.SHORTENED:
                given = {name: _decoded(value) for name, value in given.items()}
            self._calls[step] = _Call(offset, f"{step} {row['created_at']} {tool}", row["created_at"], tool, given)
            if step in early:
                entries += self._result(early[step][1], offset)
        return entries

    def _result(self, row: Row, offset: int) -> list[Said]:
        step, text = int(row["step_index"]), _TIMES.sub("", row.get("content") or "")
        if (call := self._calls.pop(step, None)) is None:
            self._early[step] = offset, row
            return []
        if row.get("status") == "RUNNING":
            self._calls[step] = replace(call, is_running=True)
            return []
        is_done = row.get("status") == "DONE" and not (row.get("error") or text.startswith("Encountered error"))
        if call.tool in (*_WRITERS, *_EDITORS):
            return self._edit(call) if is_done else []
        return _command(call, text) if is_done or _ENDING.match(text) else []

    def _message(self, row: Row) -> list[Said]:
        """Reads a subagent's report, or the end of a command that went on in the background."""
        if not (found := _MESSAGE.search(content := row.get("content") or "")):
            return []
        text = content[found.end() :].rsplit("</SYSTEM_MESSAGE>", 1)[0]
        _, has_finished, result = text.partition(" finished with result:")
        if (task := _TASK.fullmatch(found[1])) and has_finished and (call := self._calls.pop(int(task[1]), None)):
            return _command(call, result)
        return _said(SUBAGENT, text, row) if _CONVERSATION.fullmatch(found[1]) else []

    def _edit(self, call: _Call) -> list[Said]:
        file = call.given.get("TargetFile") or call.given["Path"]
        if Path(file).is_relative_to(self._conversation.root):
            return []  # The agent's own plans and scratch files.
        chunks = call.given.get("ReplacementChunks")
        parts = chunks if isinstance(chunks, list) else [call.given]
        before, after = (
            "\n".join(part[name] for part in parts for name in names if name in part)
            for names in (("TargetContent", "Target"), ("ReplacementContent", "Replacement", "CodeContent", "Content"))
        )
        change = Change(before, after, is_whole=call.tool in _WRITERS)
        return actions.edited(self._folder, {file: change}, call.identity, call.at)


def _said(speaker: str, text: str, row: Row) -> list[Said]:
    text = text.strip()
    identity = f"{row['step_index']} {row['created_at']} {text[:_OPENING]}"
    return [actions.said(speaker, text, identity, row["created_at"])] if text else []


def _command(call: _Call, result: str) -> list[Said]:
    if call.tool != "run_command":
        return []
    command, ending = str(call.given.get("CommandLine") or ""), _ENDING.match(result)
    output, code = (result[ending.end() :].replace("\r\n", "\n"), int(ending[1] or 0)) if ending else ("", None)
    folder = str(call.given.get("Cwd") or "") or None
    return actions.exited(command, output, code, f"{call.identity} {command[:_OPENING]}", call.at, folder)


def _decoded(value: Any) -> Any:
    """The shortened transcript holds each argument as JSON text, which may be cut off."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value.removeprefix('"') if isinstance(value, str) else value
