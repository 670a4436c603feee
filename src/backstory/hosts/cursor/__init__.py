"""Cursor: its payloads, its settings and where it keeps chats, from its documentation and from public readers."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from backstory.hosts import edits, json_text, wiring
from backstory.hosts.base import Event, EventKind, Host, Installation, InstructionFile, Reader, Target, ToolCall
from backstory.hosts.cursor import database, layout, workspaces
from backstory.hosts.cursor.bubbles import BubbleReader
from backstory.hosts.cursor.transcript import TranscriptReader, has_turns
from backstory.hosts.lines import Lines

EVENTS: dict[str, EventKind] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "beforeShellExecution": "call",
    "postToolUse": "call",
    "postToolUseFailure": "failure",
    "stop": "stop",
    "sessionEnd": "end",
}


class Cursor(Host):
    name = "cursor"
    title = "Cursor"
    dates_turns = False
    has_stand_ins = True
    programs = ("cursor", "cursor-agent")

    def folder(self) -> Path:
        return Path.home() / ".cursor"

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, given = payload["hook_event_name"], payload.get("tool_input")
        given, kind = given if isinstance(given, dict) else {}, EVENTS.get(name, "other")
        # Hooks run in ~/.cursor, wherever the project is.
        folder = variables.get("CLAUDE_PROJECT_DIR") or next(iter(payload["workspace_roots"]), Path.home())
        call = ToolCall(
            command=str(payload.get("command") or given.get("command") or ""),
            files=tuple(os.path.join(folder, given[key]) for key in ("file_path", "path") if given.get(key)),
            changes=(edits.in_a_call(given),),
            error=str(payload.get("error_message") or ""),
            folder=str(payload.get("cwd") or ""),
            takes_denial=name == "beforeShellExecution",
            takes_advice=name != "beforeShellExecution",
        )
        conversation, subagent = str(payload["conversation_id"]), ""
        transcript = Path(path) if (path := payload.get("transcript_path")) else None
        if transcript and (parent := layout.parent_of(transcript)):
            conversation, subagent, transcript = layout.chat_of(parent), transcript.stem, parent
        return Event(
            kind=kind,
            name=name,
            conversation=conversation,
            transcript=transcript,
            folder=Path(folder),
            prompt="" if subagent else payload.get("prompt") or "",
            subagent=subagent,
            call=call if kind in ("call", "failure") else None,
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        if denial:
            return {"permission": "deny", "agent_message": denial, "user_message": denial}
        reply: dict[str, Any] = {"additional_context": context} if context else {}
        return (
            reply
            | ({"continue": True} if event.kind == "prompt" else {})
            | ({"user_message": notice} if notice else {})
        )

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        return [InstructionFile(top / "AGENTS.md")]

    def lines(self, transcript: Path) -> Lines:
        return database.Chat(transcript) if database.holds(transcript) else Lines(transcript)

    def reader(self, folder: Path, transcript: Path) -> Reader:
        return BubbleReader(folder) if database.holds(transcript) else TranscriptReader(folder, transcript)

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        if database.holds(transcript):
            return transcript.name, workspaces.folder_of(database.Chat(transcript))
        return layout.chat_of(transcript), layout.folder_of(transcript)

    def companions(self, transcript: Path) -> Iterator[Path]:
        if not database.holds(transcript):
            return iter(layout.subagents_of(transcript))
        has_files = any(self.folder().glob(f"projects/*/{layout.TRANSCRIPTS}/{transcript.name}/{layout.SUBAGENTS}"))
        return iter(() if has_files else database.Chat(transcript).subagents())

    def history(self) -> list[Path]:
        """The editor keeps every chat in its database. Some have a transcript too, which may be a stub."""
        files = [file for one in self.folder().glob(f"projects/*/{layout.TRANSCRIPTS}") for file in layout.chats(one)]
        stored = {chat.name: chat for chat in database.chats()}
        for file in files:
            if layout.chat_of(file) in stored and has_turns(file):
                del stored[layout.chat_of(file)]
        return [*(file for file in files if file.suffix != ".txt" or file.stem not in stored), *stored.values()]

    def stands_in_for(self, transcript: Path) -> str | None:
        return transcript.name if database.holds(transcript) else None

    def stand_in_of(self, transcript: Path) -> Path | None:
        return None if database.holds(transcript) else database.path() / layout.chat_of(transcript)

    def targets(self, installation: Installation) -> list[Target]:
        hooks = Target(
            self.folder() / "hooks.json",
            partial(_with_hooks, command=installation.hook_command),
            partial(_with_hooks, command=None),
            "hooks",
        )
        return [hooks, wiring.mcp_target(self.folder() / "mcp.json", installation, "--project", "${workspaceFolder}")]

    def wired_command(self, settings: str) -> str | None:
        commands = [
            [entry["command"] for entry in _entries(settings, event) if wiring.is_our_hook(entry)] for event in EVENTS
        ]
        return commands[0][0] if commands[0] and all(some == commands[0] for some in commands) else None


def _entries(settings: str, event: str) -> list[Any]:
    entries = json_text.value_at(settings, ("hooks", event)) or []
    if not isinstance(entries, list):
        raise ValueError(f'"{event}" must be a list')
    return entries


def _with_hooks(settings: str, command: str | None) -> str:
    if command and Cursor().wired_command(settings) == command:
        return settings
    for event in EVENTS:
        while ours := [place for place, entry in enumerate(_entries(settings, event)) if wiring.is_our_hook(entry)]:
            alone = len(_entries(settings, event)) == 1
            settings = (
                json_text.prune(settings, ("hooks", event))
                if alone
                else json_text.remove(settings, ("hooks", event, ours[0]))
            )
    if command is None:
        return settings
    settings = settings if json_text.value_at(settings, ("version",)) else json_text.put(settings, ("version",), 1)
    for event in EVENTS:
        entry = {"command": command, "timeout": wiring.TIMEOUT_SECONDS}
        has_others = _entries(settings, event)
        settings = (
            json_text.add(settings, ("hooks", event), None, entry)
            if has_others
            else json_text.put(settings, ("hooks", event), [entry])
        )
    return settings
