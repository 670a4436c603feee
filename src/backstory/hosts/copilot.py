"""Copilot CLI: its payloads, its event logs and its settings."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, SUBAGENT, USER, Step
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
    Said,
    Target,
    ToolCall,
    Undone,
)
from backstory.hosts.lines import Lines, Row
from backstory.text.clean import without_blocks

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
_FINISHING = "task_complete"
_ENDED = re.compile(r"\s*<[^<>\n]*exit code (-?\d+)>")
_CLIENTS_TAG = re.compile(r"^<(?!user)(reminder|[a-z]{1,30}(?:[_-][a-z]{1,30}){1,5})[\s>]", re.MULTILINE)
_MOST_TAGS = 50
_FORKED = re.compile(r"Forked from .*?\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.DOTALL)


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)
    variable = "COPILOT_HOME"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.copilot").expanduser().absolute()

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, subagent = payload["hook_event_name"], str(payload.get("agent_id") or "")
        kind, call = EVENTS.get(name, "other"), _call(payload) if "tool_name" in payload else None
        if kind in ("call", "failure") and not (call and (call.error or kind == "call")):
            kind, call = "other", None
        # `SubagentStart` has no brief, and the log lacks it yet. The subagent's prompt has it, and takes a reply too.
        kind = "subagent" if kind == "prompt" and subagent else kind
        # In a subagent `session_id` is its own, though it writes to the conversation's log.
        conversation = str(payload.get("parent_agent_id") or payload["session_id"])
        # Only the end of a turn names the file.
        usual = self.folder() / "session-state" / Path(conversation).name / "events.jsonl"
        transcript, prompt = Path(payload.get("transcript_path") or usual), payload.get("prompt") or ""
        return Event(
            kind="resumed" if payload.get("source") == "resume" else kind,
            name=name,
            conversation=transcript.parent.name if transcript.name == usual.name else conversation,
            transcript=transcript,
            folder=Path(payload["cwd"]),
            prompt="" if subagent else prompt,
            brief=prompt if subagent else "",
            call=call,
            subagent=subagent,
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
        if row["type"] in ("session.start", "session.resume") and (folder := _folder_of(row, transcript)):
            return row["data"].get("sessionId") or _id_of(transcript), folder
        return None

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


def _id_of(transcript: Path) -> str:
    return transcript.parent.name if transcript.stem == "events" else transcript.stem


def _folder_of(start: Row, transcript: Path) -> str | None:
    """Returns where a conversation began. Some versions note that only in the file beside its log."""
    if folder := (start["data"].get("context") or {}).get("cwd"):
        return str(folder)
    import yaml  # It is slow to import, and seldom needed.

    with suppress(OSError, yaml.YAMLError, *MALFORMED):
        workspace = yaml.safe_load(transcript.with_name("workspace.yaml").read_bytes())
        return str(workspace.get("cwd") or workspace.get("git_root") or "") or None
    return None


def _typed(message: Row) -> str:
    """Returns a prompt. Some are logged only as the model got them, between blocks that the client added."""
    if message.get("content") or not (sent := message.get("transformedContent")):
        return str(message["content"] or "")
    return without_blocks(sent, list(dict.fromkeys(_CLIENTS_TAG.findall(sent)))[:_MOST_TAGS]).strip()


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
            folder = _folder_of(start, transcript)
            return Fork(parent=parent, sources=sources, folders=(folder,) if folder else (), at=at)
    return None


class _Reader:
    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._calls, self._transcript = folder, actions.Calls(), transcript
        self._fork: Fork | None = None  # It is None again once the copied rows have been read.
        self._last: tuple[int, str] | None = None  # The offset and the time of the row before.
        self._told: dict[str, int] = {}  # The last message and the summaries since, each with its offset.

    def unfinished_since(self) -> int | None:
        return 0 if self._fork else self._calls.since(min(self._told.values(), default=self._last and self._last[0]))

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        if offset == 0:
            self._fork = _fork(self._transcript)
        elif self._fork and self._fork.at and actions.moment(row["timestamp"]) >= self._fork.at:
            self._fork = None
        entries = list(self._entries(row, offset))
        for turn in (one.turn for one in entries if isinstance(one, Said)):
            if turn.text and not turn.step and turn.speaker != SUBAGENT:
                self._told = {turn.text.strip(): offset}
        return actions.copied([*entries, *self._summary(row, offset)], self._fork)

    def _summary(self, row: Row, offset: int) -> Sequence[Entry]:
        """In autopilot the answer may be only in a call to `task_complete`, which up to three rows repeat."""
        if not (summary := _summary_in(row).strip()) or summary in self._told:
            return []
        self._told[summary] = offset
        speaker = SUBAGENT if _is_a_subagents(row) else ASSISTANT
        return actions.overlooked([actions.said(speaker, summary, f"{row['id']}\nsummary", row["timestamp"])])

    def _entries(self, row: Row, offset: int) -> Sequence[Entry]:
        about, identity, at, before = row.get("data") or {}, row["id"], row["timestamp"], self._last
        self._last = offset, at
        is_a_subagents = _is_a_subagents(row)
        match row["type"]:
            case "user.message" | "abort" | "session.compaction_complete" if is_a_subagents:
                return [LEFT_OUT]
            case "user.message":
                self._calls = self._calls if about.get("delivery") == "steering" else actions.Calls()
                is_typed = about.get("source", "user") == "user" and not about.get("isAutopilotContinuation")
                step = Step(kind="remark") if about.get("delivery") == "steering" else None
                said = [actions.said(USER, _typed(about), identity, at, step=step) if is_typed else LEFT_OUT]
                return said if about.get("content") else actions.overlooked(said)
            case "assistant.message" if is_a_subagents:
                # Only its report is kept: the rest is its own running commentary.
                is_a_report = about["content"] and not about.get("toolRequests")
                report = actions.said(SUBAGENT, about["content"], identity, at) if is_a_report else LEFT_OUT
                return actions.overlooked([report])
            case "assistant.message":
                return [actions.said(ASSISTANT, about["content"], identity, at)]
            case "tool.execution_start":
                self._calls.begin(about["toolCallId"], offset, about["toolName"], about.get("arguments"))
            case "tool.execution_complete" if (call := self._calls.end(about["toolCallId"])) and about["success"]:
                done = self._done(*call, about, identity, at)
                return actions.by_a_subagent(done) if is_a_subagents and call[0] != "ask_user" else done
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


def _is_a_subagents(row: Row) -> bool:
    return bool(row.get("agentId") or (row.get("data") or {}).get("parentToolCallId"))


def _summary_in(row: Row) -> str:
    about = row.get("data") or {}
    if row["type"] == "session.task_complete":
        return str(about.get("summary") or "")
    for call in about.get("toolRequests") or [about]:
        if _FINISHING in (call.get("name"), call.get("toolName")) and isinstance(given := call.get("arguments"), dict):
            return str(given.get("summary") or "")
    return ""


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
