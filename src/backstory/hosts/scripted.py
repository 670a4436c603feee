"""Hosts that take a script in place of hooks. Ours, in `kit/scripts`, sends the same events from each."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from backstory.hosts import commands, edits
from backstory.hosts.base import Event, EventKind, Host, InstructionFile, ToolCall

SHELLS, EDITORS = ("bash", "powershell"), ("write", "edit", "multiedit", "apply_patch")
_KINDS: dict[str, EventKind] = {"Prompt": "prompt", "Compacted": "compacted", "Stop": "stop", "End": "end"}
ENDED = re.compile(r"\n*Command exited with code (-?\d+)")
_WIRED = re.compile(r"^const HOOK = (\[.*\]);\r?$", re.MULTILINE)


class Scripted(Host):
    def transcript(self, payload: Mapping[str, Any]) -> Path | None:
        path = payload.get("transcript_path")
        return Path(os.path.normpath(os.path.join(payload["cwd"], path))) if path else None

    def file_meant(self, spelled: str, folder: str) -> str:
        """Returns in full the file that the host's tools take this path for."""
        return os.path.join(folder, spelled)

    def spoken(self, prompt: str) -> str:
        """Returns the person's own words in a prompt."""
        raise NotImplementedError

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, call = payload["hook_event_name"], _call(payload, self.file_meant) if "tool_name" in payload else None
        return Event(
            kind=("failure" if call.error else "call") if call else _KINDS.get(name, "other"),
            name=name,
            conversation=str(payload["session_id"]),
            transcript=self.transcript(payload),
            folder=Path(payload["cwd"]),
            prompt=self.spoken(payload.get("prompt") or ""),
            call=call,
            subagent=str(payload.get("agent_id") or ""),
            with_briefing=True,
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        return {name: text for name, text in (("context", context), ("notice", notice), ("denial", denial)) if text}

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        name = "AGENTS.md" if (top / "AGENTS.md").exists() else "CLAUDE.md"
        return [InstructionFile(top / name), InstructionFile(self.own_instructions())]

    def wired_command(self, settings: str) -> str | None:
        return commands.line_of(json.loads(found[1])) if (found := _WIRED.search(settings)) else None


def files_in(given: Mapping[str, Any]) -> dict[str, edits.Change]:
    path = given.get("filePath") or given.get("path")
    return {path: edits.in_a_call(given)} if path else edits.in_a_patch(given.get("patchText", ""))


def _call(payload: Mapping[str, Any], file_meant: Callable[[str, str], str]) -> ToolCall:
    tool, given = payload["tool_name"], payload.get("tool_input") or {}
    return ToolCall(
        command=str(given.get("command", "")) if tool in SHELLS else "",
        files=tuple(file_meant(file, payload["cwd"]) for file in files_in(given)),
        writes=tool in EDITORS,
        changes=tuple(files_in(given).values()),
        folder=os.path.join(payload["cwd"], given.get("workdir") or ""),
        error=ENDED.sub(r"\nExit code \1", str(payload.get("error") or "")),
        takes_denial=payload["hook_event_name"] == "BeforeTool",
        takes_advice=payload["hook_event_name"] != "BeforeTool",
    )
