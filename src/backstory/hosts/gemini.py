"""Gemini CLI: its payloads, its chat files and its settings."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, USER
from backstory.hosts import actions, edits, kit, wiring
from backstory.hosts.base import (
    LEFT_OUT,
    MALFORMED,
    Entry,
    Event,
    EventKind,
    Fork,
    Host,
    Installation,
    InstructionFile,
    Target,
    ToolCall,
    Undone,
)
from backstory.hosts.lines import Converted, Lines, Row, rows, unreadable
from backstory.text.clean import without_blocks

_SHELL, _EDITORS = "run_shell_command", ("write_file", "replace")
EVENTS = {
    **dict.fromkeys(("SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd"), ""),
    "BeforeTool": "|".join((_SHELL, *_EDITORS)),
    "AfterTool": "|".join((_SHELL, *_EDITORS, "read_file")),
}
# Context given at the start becomes part of the first prompt, and `--resume` then drops that prompt.
_KINDS: dict[str, EventKind] = {
    "SessionStart": "resumed",
    "BeforeAgent": "prompt",
    "AfterAgent": "stop",
    "SessionEnd": "end",
}
LARGEST_OBJECT = 200_000_000
# A saved chat is written out in one go, far sooner than any model answers.
REPLAYED_WITHIN = timedelta(milliseconds=50)
_IMPORTED = "Imported session from "
_ADDED = ("hook_context", "session_context", "state_snapshot")
_FAILED = re.compile(r"^Exit Code: (-?[1-9]\d*)$", re.MULTILINE)
_WRAPPING = re.compile(r"</?untrusted_context>|^Output: |^(?:Exit Code|Process Group PGID): .*$", re.MULTILINE)


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    programs = ("gemini",)
    variable = "GEMINI_CLI_HOME"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~").expanduser().absolute() / ".gemini"

    def is_installed(self) -> bool:
        """The folder alone does not tell, since Antigravity keeps its files there too."""
        own = (self.folder() / name for name in ("settings.json", "tmp"))
        return any(map(shutil.which, self.programs)) or any(path.exists() for path in own)

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, call = payload["hook_event_name"], _call(payload) if "tool_name" in payload else None
        return Event(
            kind=("failure" if call.error else "call") if call else _KINDS.get(name, "other"),
            name=name,
            conversation=str(payload["session_id"]),
            transcript=Path(path) if (path := payload.get("transcript_path")) else None,
            folder=Path(variables.get("CLAUDE_PROJECT_DIR") or payload["cwd"]),  # It sets that one too.
            prompt=without_blocks(payload.get("prompt") or "", _ADDED).strip(),
            call=call,
            with_briefing=True,
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        return {"decision": "deny", "reason": denial} if denial else wiring.usual_reply(event.name, context, notice)

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        return [InstructionFile(top / "GEMINI.md"), InstructionFile(self.own_instructions())]

    def own_instructions(self) -> Path:
        return self.folder() / "GEMINI.md"

    def reader(self, folder: Path, transcript: Path) -> "_Reader":
        return _Reader(folder, self.lines(transcript))

    def lines(self, transcript: Path) -> Lines:
        return _OneObject(transcript) if transcript.suffix == ".json" else Lines(transcript)

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        """Returns the conversation and folder. The file has only a short name or a hash, which other files explain."""
        if row.get("kind") == "subagent" or "sessionId" not in row:
            return None
        own, projects = transcript.parents[1], transcript.parents[3] / "projects.json"
        if (own / ".project_root").is_file():
            return row["sessionId"], (own / ".project_root").read_text(encoding="utf-8").strip()
        for path, name in json.loads(projects.read_bytes())["projects"].items() if projects.exists() else ():
            if own.name == name or hashlib.sha256(path.encode()).hexdigest() in (own.name, row.get("projectHash")):
                return row["sessionId"], path
        raise unreadable(f"{projects} does not say which project it belongs to. Start `gemini` there once")

    def history(self) -> list[Path]:
        return list(self.folder().glob("tmp/*/chats/session-*"))

    def off_switches(self, project: Path) -> list[tuple[Path, tuple[str, ...], bool]]:
        return [
            (one / "settings.json", ("hooksConfig", "enabled"), False) for one in (self.folder(), project / ".gemini")
        ]

    def targets(self, installation: Installation) -> list[Target]:
        def wired(text: str) -> str:
            milliseconds = dict.fromkeys(EVENTS, 1000 * wiring.TIMEOUT_SECONDS)
            return wiring.with_mcp(
                wiring.with_hooks(text, EVENTS, installation.hook_command, milliseconds), installation.mcp_command
            )

        def unwired(text: str) -> str:
            return wiring.with_hooks(wiring.with_mcp(text, None), EVENTS, None)

        return [
            Target(self.folder() / "settings.json", wired, unwired, "hooks and an MCP server"),
            kit.skill(self.folder() / "skills"),
            *kit.toml_commands(self.folder() / "commands"),
        ]

    def wired_command(self, settings: str) -> str | None:
        return wiring.hook_command(settings, EVENTS)


class _OneObject(Converted):
    """A chat in the older format, which is one JSON object and not JSON Lines."""

    def converted(self) -> list[Row]:
        if self.weight() > LARGEST_OBJECT:
            raise unreadable(f"it is larger than {LARGEST_OBJECT:,} bytes")
        try:
            chat = json.loads(self.path.read_bytes())
            messages = chat.pop("messages")
            return [chat, *messages]
        except (*MALFORMED, RecursionError) as error:
            raise unreadable("it is not a JSON object with messages") from error


@dataclass(frozen=True)
class _Reader:
    """A message is written again as its tool calls go on. Keys keep each part from being stored twice."""

    folder: Path
    lines: Lines

    def unfinished_since(self) -> None:
        return None

    def read(self, row: dict[str, Any], offset: int) -> Sequence[Entry]:
        if "$rewindTo" in row:
            earlier = (one for before in self.lines.before(offset) for one in _messages(before))
            times = {one["id"]: actions.moment(one["timestamp"]) for one in earlier}
            return [Undone(times[row["$rewindTo"]], max(times.values()))] if row["$rewindTo"] in times else []
        entries = [entry for message in _messages(row) for entry in self._message(message)]
        if entries and self._is_replayed(row, offset):
            return actions.copied(entries, self._saved_chat)
        return actions.copied_if_older(entries, self._import) if entries else []

    @cached_property
    def _import(self) -> Fork | None:
        """Detects a fork by `--session-file`, which copies the messages whole after a notice that names the file."""
        with suppress(*MALFORMED):
            header, notice = self.lines.first(2)
            if notice["type"] == "info" and notice["content"].startswith(_IMPORTED):
                source = Path(notice["content"].removeprefix(_IMPORTED))
                return Fork(
                    parent=Lines(source).first(1)[0].get("sessionId"),
                    sources=(source,) if source.parent.name == "chats" else (),  # No other file is ever recorded.
                    at=actions.moment(header["startTime"]),
                )
        return None

    @cached_property
    def _saved_chat(self) -> Fork:
        """Returns a fork with all of the project's chats as sources, as `/chat resume` does not say which was saved."""
        chats = tuple(sorted(self.lines.path.parent.glob("session-*")))
        return Fork(parent=None, sources=chats, keeps_keys=False, keeps_times=False)

    def _is_replayed(self, row: Row, offset: int) -> bool:
        """Tells whether `/chat resume` replayed a row. It gets a new id and time, so only an answer shows that."""
        if row.get("type") != "user" or isinstance(self.lines, Converted):
            return _is_a_replayed_answer(row)
        with suppress(OSError, *MALFORMED), self.lines.opened() as file:
            latest = actions.moment(row["timestamp"]) + REPLAYED_WITHIN
            for later in (one for _, _, one in rows(file, offset) if one and "timestamp" in one):
                if actions.moment(later["timestamp"]) > latest:
                    break
                if later["type"] != "user":
                    return _is_a_replayed_answer(later)
        return False

    def _message(self, row: Row) -> Sequence[Entry]:
        # What is displayed lacks the files that an `@path` pulled in.
        content = row.get("displayContent") or row["content"] or []
        blocks = [
            {"text": one} if isinstance(one, str) else one
            for one in (content if isinstance(content, list) else [content])
        ]
        parts = [part["text"] for part in blocks if "text" in part and not part.get("thought")]
        text = without_blocks("\n".join(parts), _ADDED).strip()
        entries: list[Entry] = [
            actions.said(
                USER if row["type"] == "user" else ASSISTANT, text, f"{row['id']}\n{text}", row.get("timestamp")
            )
        ]
        entries = entries if text or not any(parts) else [LEFT_OUT]
        for call in row.get("toolCalls") or ():
            given, at = call.get("args") or {}, call.get("timestamp")
            if call["name"] == _SHELL and call.get("status") == "success":
                output = _output(call)
                folder = os.path.join(self.folder, given["dir_path"]) if given.get("dir_path") else None
                shown = (error := _error(output)) or _WRAPPING.sub("", output).strip()
                entries += actions.shell_call(
                    given["command"], shown, call["id"], at, failed=bool(error), folder=folder
                )
            elif call["name"] in _EDITORS and call.get("status") == "success":
                entries += actions.edited(self.folder, {given["file_path"]: edits.in_a_call(given)}, call["id"], at)
            elif call["name"] == "ask_user" and call.get("status") == "success":
                entries += _answers(call)
        return entries


def _is_a_replayed_answer(row: Row) -> bool:
    has_no_model = "model" not in row and "tokens" in row and row["tokens"] is None
    return row.get("type") == "gemini" and has_no_model and isinstance(row.get("content"), list)


def _messages(row: Row) -> list[Row]:
    found = row["$set"].get("messages", []) if "$set" in row else row.get("messages", [row])
    return [one for one in found if one.get("type") in ("user", "gemini")]


def _output(call: Row) -> str:
    responses = (
        part["functionResponse"]["response"] for part in call.get("result") or () if "functionResponse" in part
    )
    return "".join(str(response.get("output", "")) for response in responses)


def _answers(call: Row) -> list[Entry]:
    with suppress(*MALFORMED):  # The user dismissed it.
        questions, output = call["args"]["questions"], _output(call)
        answers = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["answers"]
        return [
            actions.answer(questions[int(place)]["question"], words, f"{call['id']}\n{place}", call.get("timestamp"))
            for place, words in answers.items()
        ]
    return []


def _error(output: str) -> str:
    failed = _FAILED.search(output)
    return f"Exit code {failed[1]}\n{_WRAPPING.sub('', without_blocks(output, _ADDED)).strip()}" if failed else ""


def _call(payload: Mapping[str, Any]) -> ToolCall:
    tool, given, before = (
        payload["tool_name"],
        payload.get("tool_input") or {},
        payload["hook_event_name"] == "BeforeTool",
    )
    return ToolCall(
        command=str(given.get("command", "")) if tool == _SHELL else "",
        files=(os.path.join(payload["cwd"], given["file_path"]),) if given.get("file_path") else (),
        writes=tool in _EDITORS,
        changes=(edits.in_a_call(given),),
        folder=os.path.join(payload["cwd"], given.get("dir_path") or ""),
        error=_error(str((payload.get("tool_response") or {}).get("llmContent", ""))) if tool == _SHELL else "",
        takes_denial=before,
        takes_advice=not before,
    )
