"""Claude Code: its hook payloads, and where it keeps things."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from backstory.hosts import wiring
from backstory.hosts.base import Event
from backstory.hosts.claude_code.transcript import TranscriptReader, spoken

EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")


class ClaudeCode:
    name = "claude-code"
    title = "Claude Code"

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name = payload["hook_event_name"]
        kind: Literal["start", "compacted", "prompt", "other"] = "other"
        if name == "UserPromptSubmit":
            kind = "prompt"
        elif name == "SessionStart":
            kind = "compacted" if payload.get("source") in ("compact", "clear") else "start"
        return Event(
            kind=kind,
            name=name,
            conversation=str(payload["session_id"]),
            transcript=Path(path) if (path := payload.get("transcript_path")) else None,
            # `cwd` follows the agent's `cd`; the variable stays where the conversation began.
            folder=Path(variables.get("CLAUDE_PROJECT_DIR") or payload["cwd"]),
            prompt=spoken(payload.get("prompt") or ""),
        )

    def reply(self, event: Event, context: str, notice: str) -> dict[str, Any]:
        reply: dict[str, Any] = {"systemMessage": notice} if notice else {}
        if context:
            reply["hookSpecificOutput"] = {"hookEventName": event.name, "additionalContext": context}
        return reply

    def reader(self, folder: Path) -> TranscriptReader:
        return TranscriptReader(folder)

    def origin(self, row: dict[str, Any]) -> tuple[str | None, str] | None:
        return (row.get("sessionId"), row["cwd"]) if row.get("cwd") else None

    def companions(self, transcript: Path) -> Iterator[Path]:
        return (transcript.with_suffix("") / "subagents").rglob("agent-*.jsonl")

    def history(self) -> list[Path]:
        return list(_folder().glob("projects/*/*.jsonl"))

    def is_installed(self) -> bool:
        return shutil.which("claude") is not None or _folder().is_dir()

    def settings_file(self) -> Path:
        return _folder() / "settings.json"

    def wired(self, settings: str, command: str | None) -> str:
        return wiring.with_hooks(settings, EVENTS, command)

    def wired_command(self, settings: str) -> str | None:
        return wiring.hook_command(settings, EVENTS)


def _folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()
