"""Copilot CLI: its payloads, its event logs and its settings."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, USER, Step
from backstory.hosts import actions, commands, edits, json_text, kit, wiring
from backstory.hosts.base import (
    LEFT_OUT,
    MALFORMED,
    Compacted,
    Entry,
    Event,
    EventKind,
    Fork,
    Host,
    Installation,
    InstructionFile,
    Interrupted,
    Target,
    ToolCall,
    Undone,
)
from backstory.hosts.lines import Lines, Row

# Under these names, its payloads have Claude Code's fields.
EVENTS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "call",
    "PostToolUse": "failure",  # A command that fails is a call that succeeded.
    "Stop": "stop",
    "SessionEnd": "end",
}
_SHELLS, _EDITORS = ("bash", "powershell"), ("write", "create", "edit", "apply_patch")
_ENDED = re.compile(r"\s*<[^<>\n]*exit code (-?\d+)>")
_FORKED = re.compile(r"Forked from .*?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.DOTALL)


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)
    variable = "COPILOT_HOME"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.copilot").expanduser().absolute()

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, conversation = payload["hook_event_name"], str(payload["session_id"])
        kind, call = EVENTS.get(name, "other"), _call(payload) if "tool_name" in payload else None
        if kind in ("call", "failure") and not (call and (call.error or kind == "call")):
            kind, call = "other", None
        # Only the end of a turn names the file.
        usual = self.folder() / "session-state" / Path(conversation).name / "events.jsonl"
        return Event(
            kind="resumed" if payload.get("source") == "resume" else kind,
            name=name,
            conversation=conversation,
            transcript=Path(payload.get("transcript_path") or usual),
            folder=Path(payload["cwd"]),
            prompt=payload.get("prompt") or "",
            call=call,
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        if denial:
            return {"permissionDecision": "deny", "permissionDecisionReason": denial}
        return {name: text for name, text in (("additionalContext", context), ("systemMessage", notice)) if text}

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        names = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
        return list(map(InstructionFile, [*(top / name for name in names), self.own_instructions()]))

    def own_instructions(self) -> Path:
        return self.folder() / "copilot-instructions.md"

    def reader(self, folder: Path, transcript: Path) -> "_Reader":
        return _Reader(folder, transcript)

    def origin(self, row: Row, transcript: Path) -> tuple[str | None, str] | None:
        return (row["data"]["sessionId"], row["data"]["context"]["cwd"]) if row["type"] == "session.start" else None

    def history(self) -> list[Path]:
        return [
            path for shape in ("*/events.json*", "*.jsonl") for path in self.folder().glob(f"session-state/{shape}")
        ]

    def targets(self, installation: Installation) -> list[Target]:
        entry = {
            "type": "command",
            commands.SHELL: installation.hook_command,
            "timeoutSec": wiring.TIMEOUT_SECONDS,
        }
        hooks = {"version": 1, "description": kit.MARK, "hooks": {event: [entry] for event in EVENTS}}
        return [
            kit.owned(self.folder() / "hooks/backstory.json", json.dumps(hooks, indent=2), "hooks", comment=""),
            wiring.mcp_target(self.folder() / "mcp-config.json", installation, tools=["*"]),
            kit.skill(self.folder() / "skills"),
        ]

    def wired_command(self, settings: str) -> str | None:
        entries = [json_text.value_at(settings, ("hooks", event)) or [{}] for event in EVENTS]
        found = {some[0].get(commands.SHELL) for some in entries}
        return found.pop() if len(found) == 1 else None

    def off_switches(self, project: Path) -> list[tuple[Path, tuple[str, ...], bool]]:
        return [(self.folder() / name, ("disableAllHooks",), True) for name in ("settings.json", "config.json")]


def _fork(transcript: Path) -> Fork | None:
    """Returns the fork that this transcript is. A fork's rows predate its start, up to a notice naming the parent."""
    with suppress(OSError, StopIteration, *MALFORMED):
        rows = Lines(transcript).before()
        start, parent, has_copies = next(rows), None, False
        at = actions.moment(start["timestamp"])
        for row in rows:
            if row["data"].get("infoType") == "fork" and (found := _FORKED.match(row["data"]["message"])):
                parent = found[1]
            if actions.moment(row["timestamp"]) >= at:
                break
            has_copies = True
        if has_copies and parent:
            sources = (transcript.parents[1] / parent / transcript.name,)
            return Fork(parent=parent, sources=sources, folders=(start["data"]["context"]["cwd"],), at=at)
    return None


class _Reader:
    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._calls, self._transcript = folder, actions.Calls(), transcript
        self._fork: Fork | None = None  # It is None again once the copied rows have been read.
        self._last: tuple[int, str] | None = None  # The offset and the time of the row before.

    def unfinished_since(self) -> int | None:
        return 0 if self._fork else self._calls.since(self._last and self._last[0])

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        if offset == 0:
            self._fork = _fork(self._transcript)
        elif self._fork and self._fork.at and actions.moment(row["timestamp"]) >= self._fork.at:
            self._fork = None
        return actions.copied(self._entries(row, offset), self._fork)

    def _entries(self, row: Row, offset: int) -> Sequence[Entry]:
        about, identity, at, before = row.get("data") or {}, row["id"], row["timestamp"], self._last
        self._last = offset, at
        is_a_subagents = bool(row.get("agentId") or about.get("parentToolCallId"))
        match row["type"]:
            case "user.message":
                self._calls = self._calls if about.get("delivery") == "steering" else actions.Calls()
                is_typed = about.get("source", "user") == "user" and not about.get("isAutopilotContinuation")
                step = Step(kind="remark") if about.get("delivery") == "steering" else None
                said = actions.said(USER, about["content"], identity, at, step=step)
                return [said if is_typed and not is_a_subagents else LEFT_OUT]
            case "assistant.message":
                return [LEFT_OUT if is_a_subagents else actions.said(ASSISTANT, about["content"], identity, at)]
            case "tool.execution_start":
                self._calls.begin(about["toolCallId"], offset, about["toolName"], about.get("arguments"))
            case "tool.execution_complete" if (call := self._calls.end(about["toolCallId"])) and about["success"]:
                return self._done(*call, about, identity, at)
            case "abort":
                return [Interrupted(actions.moment(at))]
            case "session.compaction_complete":
                return [Compacted()]
            case "session.snapshot_rewind" if before:  # The undone rows are gone from the file.
                return [Undone(actions.moment(before[1]) + timedelta(milliseconds=1), actions.moment(at))]
        return []

    def _done(self, tool: str, given: Any, about: Row, identity: str, at: str) -> Sequence[Entry]:
        result = about.get("result") or {}
        output = result.get("detailedContent") or result.get("content") or ""
        if tool in _SHELLS:
            return actions.exited(given["command"], _ENDED.sub("", output), _code(output), identity, at)
        if tool == "ask_user" and given.get("question"):
            return [actions.answer(given["question"], re.sub(r"^User \w+: ", "", result["content"]), identity, at)]
        return actions.edited(self._folder, _files(given), identity, at) if tool in _EDITORS else []


def _code(output: str) -> int | None:
    return int(codes[-1]) if (codes := _ENDED.findall(output[-2000:])) else None


def _files(given: Any) -> dict[str, edits.Change]:
    if isinstance(given, dict) and (path := given.get("path") or given.get("file_path")):
        return {path: edits.in_a_call(given)}
    return edits.in_a_patch(str(given.get("input", "") if isinstance(given, dict) else given))


def _call(payload: Mapping[str, Any]) -> ToolCall:
    tool, given = payload["tool_name"].lower(), payload.get("tool_input") or {}
    output = str((payload.get("tool_result") or {}).get("text_result_for_llm", ""))
    code = _code(output) if tool in _SHELLS else None
    return ToolCall(
        command=str(given.get("command", "")) if tool in _SHELLS else "",
        files=tuple(os.path.join(payload["cwd"], one) for one in _files(given) if tool in (*_EDITORS, "read", "view")),
        writes=tool in _EDITORS,
        changes=tuple(_files(given).values()),
        folder=payload["cwd"],
        error=f"Exit code {code}\n{_ENDED.sub('', output)}" if code else "",
    )
