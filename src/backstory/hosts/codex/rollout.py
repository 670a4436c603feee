"""Picks what was said and done out of a Codex rollout, in today's format and the one before it."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from backstory.core.recording import Details
from backstory.core.records import ASSISTANT, SUBAGENT, USER, Step
from backstory.hosts import actions, edits
from backstory.hosts.base import LEFT_OUT, MALFORMED, Compacted, Entry, Fork, Interrupted, Said, Undone
from backstory.hosts.codex.forks import CopiedRows, rollouts_of
from backstory.hosts.lines import Compressed, Lines, Row, rows

_FROM_AN_EDITOR = re.compile(
    r"\s*# (?:Context from my IDE setup|Files mentioned by the user|Selected text|Diff comments?):"
)
_REQUEST = "## My request for Codex:"
_OLDER = {"user_message": USER, "agent_message": ASSISTANT}
_SHELLS = ("shell", "shell_command", "exec_command", "container.exec")
_EXIT = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)


def _changes(listed: Any) -> dict[str, edits.Change]:
    found = {}
    for file in listed:
        change = listed[file] if isinstance(listed, dict) and isinstance(listed[file], dict) else {}
        content, diff = (str(change.get(name) or "") for name in ("content", "unified_diff"))
        whole = edits.Change(before=content) if change.get("type") == "delete" else edits.Change(after=content)
        found[file] = edits.in_a_diff(diff[max(diff.find("@@"), 0) :].split("\n")) if diff else whole
    return found


def request_in(prompt: str) -> str:
    """Returns the prompt without what an editor put before it."""
    return prompt.rpartition(_REQUEST)[2].strip() * (_REQUEST in prompt) if _FROM_AN_EDITOR.match(prompt) else prompt


def is_a_subagents(meta: Row) -> bool:
    return isinstance(source := meta.get("source"), dict) and "custom" not in source


def lines_of(rollout: Path) -> Lines:
    return Compressed(rollout) if rollout.suffix == ".zst" else Lines(rollout)


class RolloutReader:
    def __init__(self, folder: Path, path: Path, heirs: tuple[Path, ...] = ()) -> None:
        """`heirs` are the forks on whose behalf it is read."""
        self._folder, self._lines, self._heirs = folder, lines_of(path), heirs
        self._copied = CopiedRows(path)
        self._conversation = path.name.removesuffix(".zst").removesuffix(".jsonl")[-36:]
        meta = next(self._lines.before(1), {}).get("payload")
        self._is_a_subagent = isinstance(meta, dict) and is_a_subagents(meta)
        # The last message, whether it was in the older format, and its offset.
        self._last: tuple[tuple[str, str], bool, int] | None = None
        self._calls = actions.Calls()

    def unfinished_since(self) -> int | None:
        return 0 if self._copied.may_go_on else self._calls.since(self._last and self._last[2])

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        parent = row["payload"].get("forked_from_id") if offset == 0 and row.get("type") == "session_meta" else None
        # This is all that names a parent whose file is gone.
        return [*[Details(parent=str(parent))] * bool(parent), *self._own_or_copied(row, offset)]

    def _own_or_copied(self, row: Row, offset: int) -> Sequence[Entry]:
        was_copying = self._copied.may_go_on
        if original := self._copied.original(row, offset):
            entries = self._entries(original, offset)
            return actions.copied(entries, self._copied.fork) if entries else []
        if was_copying:
            self._last, self._calls = None, actions.Calls()
        if offset == 0 and row.get("type") == "session_meta" and (base := row["payload"].get("history_base")):
            return self._inherited(base["thread_id"], base["end_byte_offset"])
        return self._entries(row, offset)

    def _inherited(self, parent: str, end: int) -> Sequence[Entry]:
        """Returns the entries of the parent's file up to `end`. A fork in today's format has no copies of them."""
        entries: list[Entry] = []
        sources = [path for path in rollouts_of(parent, self._lines.path) if path not in self._heirs][:1]
        for source in sources:
            with suppress(OSError), lines_of(source).opened() as file:
                reader = RolloutReader(self._folder, source, (*self._heirs, self._lines.path))
                for start, _, row in rows(file, 0):
                    if start >= end:
                        break
                    with suppress(*MALFORMED):
                        entries += (one for one in reader.read(row or {}, start) if isinstance(one, Said | Compacted))
        return actions.copied(entries, Fork(parent=parent, sources=tuple(sources)))

    def _entries(self, row: Row, offset: int) -> Sequence[Entry]:
        about, at = row.get("payload") or {}, row.get("timestamp")
        kind = row.get("type"), about.get("type")
        if self._is_a_subagent:
            # Another agent plays the user's part. Its report is all that is worth keeping.
            report = kind == ("event_msg", "task_complete") and about.get("last_agent_message")
            return [actions.said(SUBAGENT, report, self._identity(at, "report"), at) if report else LEFT_OUT]
        match kind:
            case "event_msg", "item_completed":
                return self._item(about["item"], at, offset)
            case "event_msg", name if name in _OLDER:
                return self._message(_OLDER[name], about["message"], self._identity(at, name), at, offset, older=True)
            case "event_msg", "turn_aborted":
                return [Interrupted(actions.moment(row["timestamp"]))]
            case "event_msg", "context_compacted":
                return [Compacted()]
            case "event_msg", "thread_rolled_back":
                undone = self._standing_requests(offset)[::-1][: about["num_turns"]]
                return [Undone(actions.moment(undone[-1]), actions.moment(row["timestamp"]))] if undone else []
            case "retained_context", "verified_answer":
                return [
                    actions.answer(one["question"], one["answer"], self._identity(about["call_id"], place), at)
                    for place, one in enumerate(about["questions"])
                ]
            # Today's format has items for these, and the rows only repeat them.
            case "response_item", "function_call" | "custom_tool_call" if self._last and self._last[1]:
                self._calls.begin(about["call_id"], offset, about["name"], about.get("arguments") or about["input"])
            case "response_item", "function_call_output" | "custom_tool_call_output":
                if call := self._calls.end(about["call_id"]):
                    return self._older_call(*call, about["output"], self._identity(at, about["call_id"]), at)
        return []

    def _identity(self, *parts: object) -> str:
        return "\n".join(map(str, (self._conversation, *parts)))

    def _message(self, speaker: str, text: str, identity: str, at: Any, offset: int, *, older: bool) -> list[Entry]:
        words = request_in(text) if speaker == USER else text
        if self._last and self._last[:2] == ((speaker, words), not older):
            self._last = (speaker, ""), False, offset
            return [LEFT_OUT]  # One turn, in both formats.
        self._last = (speaker, words), older, offset
        return [actions.said(speaker, words, identity, at) if words or not text else LEFT_OUT]

    def _item(self, item: Row, at: str | None, offset: int) -> Sequence[Entry]:
        identity = self._identity(at, item.get("id"))
        match item["type"]:
            case "UserMessage" | "AgentMessage":
                text = "\n\n".join(block["text"] for block in item["content"] if "text" in block)
                speaker = USER if item["type"] == "UserMessage" else ASSISTANT
                return self._message(speaker, text, identity, at, offset, older=False)
            case "Plan":
                return [actions.said(ASSISTANT, item["text"], identity, at, step=Step(kind="plan", outcome="unknown"))]
            case "CommandExecution" if item.get("status") != "declined" and item.get("source") != "user_shell":
                folder = unquote(str(item.get("cwd") or "").removeprefix("file://")) or None
                output, code = item.get("aggregated_output") or "", item.get("exit_code")
                return actions.exited(_command(item["command"]), output, code or 0, identity, at, folder)
            case "FileChange" if item.get("status") == "completed":
                return actions.edited(self._folder, _changes(item["changes"]), identity, at)
            case "ContextCompaction":
                return [Compacted()]
        return []

    def _older_call(self, tool: str, given: str, result: Any, identity: str, at: str | None) -> Sequence[Entry]:
        text = result if isinstance(result, str) else "".join(block.get("text", "") for block in result)
        if text.startswith('{"output"'):
            output, code = (parsed := json.loads(text))["output"], parsed["metadata"].get("exit_code")
        else:
            head, _, output = text.partition("Output:\n")
            code = int(found[1]) if (found := _EXIT.search(head)) else None
        arguments = json.loads(given) if given.startswith("{") else {"input": given}
        command = _command(arguments.get("cmd") or arguments.get("command") or "") if tool in _SHELLS else ""
        if tool == "apply_patch" or command.startswith("apply_patch"):
            changes = edits.in_a_patch(command or arguments["input"]) if "Success." in text else {}
            return actions.edited(self._folder, changes, identity, at)
        has_run = code is not None or bool(output)
        return actions.exited(command, output, code, identity, at, arguments.get("workdir")) if has_run else []

    def _standing_requests(self, offset: int) -> list[str]:
        """Returns the time of each request before `offset` that was not rolled back."""
        times: dict[object, str] = {}
        copied = CopiedRows(self._lines.path)
        for place, written in enumerate(self._lines.before(offset)):
            row = copied.original(written, place) or written
            about = row.get("payload") or {} if row.get("type") == "event_msg" else {}
            if about.get("type") == "user_message" or about.get("item", {}).get("type") == "UserMessage":
                times.setdefault(about.get("turn_id", place), row["timestamp"])
            elif about.get("type") == "thread_rolled_back":
                times = dict(list(times.items())[: max(len(times) - about["num_turns"], 0)])
        return list(times.values())


def _command(words: str | Sequence[str]) -> str:
    if isinstance(words, str):
        return words
    return words[2] if len(words) == 3 and words[1] in ("-lc", "-c", "-Command") else shlex.join(words)
