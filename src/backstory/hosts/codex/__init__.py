"""Codex CLI: its payloads, its rollout files and its settings."""

import os
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from backstory.hosts import edits, kit, toml_text, wiring
from backstory.hosts.base import (
    Clone,
    Event,
    EventKind,
    Host,
    Installation,
    InstructionFile,
    Target,
    ToolCall,
)
from backstory.hosts.codex.forks import FOLDERS
from backstory.hosts.codex.rollout import RolloutReader, is_a_subagents, lines_of, request_in
from backstory.hosts.lines import Lines

EVENTS = {
    **dict.fromkeys(("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"), ""),
    "PreToolUse": "Bash|apply_patch",
    "PostToolUse": "Bash",
}
_STARTS: dict[str, EventKind] = {"resume": "resumed", "fork": "resumed", "clear": "cleared", "compact": "compacted"}
_KINDS: dict[str, EventKind] = {"UserPromptSubmit": "prompt", "Stop": "stop", "SessionEnd": "end"}


class Codex(Host):
    name = "codex"
    title = "Codex"
    programs = ("codex",)
    variable = "CODEX_HOME"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.codex").expanduser().absolute()

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, call = payload["hook_event_name"], _call(payload) if "tool_name" in payload else None
        kind = _STARTS.get(payload.get("source", ""), "start") if name == "SessionStart" else _KINDS.get(name, "other")
        return Event(
            # It does not say whether a command failed, so all output is looked up among the known errors.
            kind=("call" if name == "PreToolUse" else "failure") if call else kind,
            name=name,
            conversation=str(payload["session_id"]),
            transcript=Path(path) if (path := payload.get("transcript_path")) else None,
            folder=Path(payload["cwd"]),
            prompt="" if payload.get("agent_id") else request_in(payload.get("prompt") or ""),
            subagent=str(payload.get("agent_id") or ""),
            call=call,
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        return wiring.usual_reply(event.name, context, notice, denial)

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        return [InstructionFile(top / "AGENTS.md"), InstructionFile(self.own_instructions())]

    def reader(self, folder: Path, transcript: Path) -> RolloutReader:
        return RolloutReader(folder, transcript)

    def lines(self, transcript: Path) -> Lines:
        return lines_of(transcript)

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        """Returns the conversation and folder, but not for a subagent, where another agent plays the user."""
        about = row["payload"]
        return (about["id"], about["cwd"]) if row["type"] == "session_meta" and not is_a_subagents(about) else None

    def clone(self, transcript: Path) -> Clone | None:
        match lines_of(transcript).first(1)[0]:
            case {"payload": {"git": {"repository_url": str(url)} as noted}}:
                return Clone(url, str(noted.get("commit_hash") or ""))
        return None

    def history(self) -> list[Path]:
        return [path for name in FOLDERS for path in self.folder().glob(f"{name}/**/rollout-*")]

    def targets(self, installation: Installation) -> list[Target]:
        hooks = partial(wiring.with_hooks, events=EVENTS, timeouts={"SessionEnd": 3})
        return [
            Target(
                self.folder() / "hooks.json",
                partial(hooks, command=installation.hook_command),
                partial(hooks, command=None),
                "hooks",
            ),
            Target(
                self.folder() / "config.toml",
                partial(toml_text.with_mcp, command=installation.mcp_command),
                partial(toml_text.with_mcp, command=None),
                "an MCP server",
            ),
            kit.skill(self.folder() / "skills"),
        ]

    def wired_command(self, settings: str) -> str | None:
        return wiring.hook_command(settings, EVENTS)

    def off_switches(self, project: Path) -> list[tuple[Path, tuple[str, ...], bool]]:
        return [(self.folder() / "config.toml", ("features", "hooks"), False)]

    def reminders(self, folder: Path) -> list[str]:
        try:
            trust = tomllib.loads((self.folder() / "config.toml").read_text(encoding="utf-8-sig"))["hooks"]["state"]
            places = wiring.places((self.folder() / "hooks.json").read_text(encoding="utf-8"))
            trusted = {
                key.rpartition("hooks.json:")[2].replace("_", "").lower()
                for key in trust
                if "trusted_hash" in trust[key]
            }
        except (OSError, ValueError, KeyError, TypeError):
            trusted, places = set(), []
        if places and trusted.issuperset(f"{event.lower()}:{group}:{entry}" for event, group, entry in places):
            return []
        return ["Codex runs no hook until you trust it. Start `codex` and accept them under “Hooks need review”."]


def _call(payload: Mapping[str, Any]) -> ToolCall:
    given = str((payload.get("tool_input") or {}).get("command", ""))
    changes = edits.in_a_patch(given)
    files = tuple(os.path.join(payload["cwd"], file) for file in changes)
    is_shell = payload["tool_name"] == "Bash"
    return ToolCall(
        command=given if is_shell else "",
        files=files,
        writes=bool(files),
        changes=tuple(changes.values()),
        folder=os.path.join(payload["cwd"], (payload.get("tool_input") or {}).get("workdir") or ""),
        error=str(payload.get("tool_response") or ""),
    )
