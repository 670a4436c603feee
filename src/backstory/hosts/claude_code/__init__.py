"""Claude Code: its hook payloads, and where it keeps things."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from backstory.hosts import edits, json_text, kit, wiring
from backstory.hosts.base import Event, EventKind, Host, Installation, InstructionFile, Target, ToolCall
from backstory.hosts.claude_code import auto_memory
from backstory.hosts.claude_code.transcript import EDITORS, SHELLS, TranscriptReader, spoken

_DELEGATING = ("Agent", "Task")
_TOOLS = "|".join((*SHELLS, *EDITORS, "Read", *_DELEGATING))
# Each event has the tools that it is wired for, unless it is wired for all.
EVENTS = {
    **dict.fromkeys(("SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "SessionEnd"), ""),
    "PreToolUse": _TOOLS,
    "PostToolUseFailure": "|".join(SHELLS),
}
MEMORY_LINES, MEMORY_BYTES, NEAR = 200, 25_000, 0.85
_OTHER_MEMORY = re.compile(r"hindsight|claude-mem|mem0|mempalace|supermemory|basic-memory")
_DIRECTORIES = ("permissions", "additionalDirectories")
_STARTS: dict[str, EventKind] = {"resume": "resumed", "fork": "resumed", "clear": "cleared", "compact": "compacted"}
_KINDS: dict[str, EventKind] = {
    "UserPromptSubmit": "prompt",
    "SubagentStart": "subagent",
    "PreToolUse": "call",
    "PostToolUseFailure": "failure",
    "Stop": "stop",
    "SessionEnd": "end",
}


class ClaudeCode(Host):
    name = "claude-code"
    title = "Claude Code"
    programs = ("claude",)
    variable = "CLAUDE_CONFIG_DIR"

    def folder(self) -> Path:
        return _folder()

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event | None:
        if "cursor_version" in payload:
            return None  # Cursor runs these hooks as well as its own.
        name = payload["hook_event_name"]
        kind = _STARTS.get(payload.get("source", ""), "start") if name == "SessionStart" else _KINDS.get(name, "other")
        # A note that the hook left names no tool.
        if kind in ("call", "failure") and (payload.get("is_interrupt") or "tool_name" not in payload):
            kind = "other"
        delegated = payload.get("tool_input") or {} if payload.get("tool_name") in _DELEGATING else {}
        role = delegated.get("subagent_type") or "general-purpose" if delegated else payload.get("agent_type")
        kind = "other" if delegated else kind
        return Event(
            kind=kind,
            brief=str(delegated.get("prompt") or ""),
            role=str(role or ""),
            name=name,
            conversation=str(payload["session_id"]),
            transcript=Path(path) if (path := payload.get("transcript_path")) else None,
            # `cwd` follows the agent's `cd`; the variable stays where the conversation began.
            folder=Path(variables.get("CLAUDE_PROJECT_DIR") or payload["cwd"]),
            prompt=spoken(payload.get("prompt") or ""),
            call=_call(payload) if kind in ("call", "failure") else None,
            subagent=str(payload.get("agent_id") or ""),
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        return wiring.usual_reply(event.name, context, notice, denial)

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        home = _folder(transcript)
        paths = [top / name for name in ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "AGENTS.md")]
        paths += [
            home / "CLAUDE.md",
            *(rule for folder in (top / ".claude", home) for rule in folder.glob("rules/*.md")),
        ]
        index = self.memory_folder(checkout or top, transcript) / "MEMORY.md"
        return [*map(InstructionFile, paths), InstructionFile(index, MEMORY_LINES)]

    def own_instructions(self) -> Path:
        return _folder() / "CLAUDE.md"

    def memory_folder(self, checkout: Path, transcript: Path | None) -> Path:
        return auto_memory.folder_of(checkout, _folder(transcript))

    def memory_folders(self) -> list[Path]:
        return [*_folder().glob("projects/*/memory"), *filter(None, [self.common_memory_folder(None)])]

    def common_memory_folder(self, transcript: Path | None) -> Path | None:
        return auto_memory.named_in(_folder(transcript) / "settings.json")

    def reader(self, folder: Path, transcript: Path) -> TranscriptReader:
        return TranscriptReader(folder, transcript)

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        return (row.get("sessionId"), row["cwd"]) if row.get("cwd") else None

    def companions(self, transcript: Path) -> Iterator[Path]:
        return (transcript.with_suffix("") / "subagents").rglob("agent-*.jsonl")

    def history(self) -> list[Path]:
        return list(_folder().glob("projects/*/*.jsonl*"))

    def off_switches(self, project: Path) -> list[tuple[Path, tuple[str, ...], bool]]:
        files = (
            _folder() / "settings.json",
            project / ".claude/settings.json",
            project / ".claude/settings.local.json",
        )
        return [(file, ("disableAllHooks",), True) for file in files]

    def targets(self, installation: Installation) -> list[Target]:
        def wired(text: str) -> str:
            text = wiring.with_hooks(text, EVENTS, installation.hook_command)
            return reduce(_with_directory, installation.vaults, text)

        def unwired(text: str) -> str:
            return wiring.with_hooks(reduce(_without_directory, installation.vaults, text), EVENTS, None)

        state = (_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
        return [
            Target(
                _folder() / "settings.json",
                wired,
                unwired,
                "hooks" + ", and access to your notes" * bool(installation.vaults),
            ),
            wiring.mcp_target(state, installation),
            kit.skill(_folder() / "skills"),
            *kit.markdown_commands(_folder() / "commands"),
        ]

    def reminders(self, folder: Path) -> list[str]:
        limits = {self.memory_folder(folder, None) / "MEMORY.md": "only that much of it is loaded"}
        limits |= dict.fromkeys((folder / "CLAUDE.md", _folder() / "CLAUDE.md"), "past that it is followed less well")
        sizes = {path: path.read_bytes() for path in limits if os.path.isfile(path) and os.access(path, os.R_OK)}
        return _other_memory_plugins() + [
            f"{path} has {len(content.splitlines())} lines and {len(content):,} bytes. Its limit is "
            f"{MEMORY_LINES} lines or {MEMORY_BYTES:,} bytes: {limits[path]}. Shorten it."
            for path, content in sizes.items()
            if len(content.splitlines()) > NEAR * MEMORY_LINES or len(content) > NEAR * MEMORY_BYTES
        ]

    def wired_command(self, settings: str) -> str | None:
        return wiring.hook_command(settings, EVENTS)


def _other_memory_plugins() -> list[str]:
    try:
        chosen = json_text.parse((_folder() / "settings.json").read_text(encoding="utf-8"))
        enabled = [name for name, is_on in chosen.get("enabledPlugins", {}).items() if is_on]
    except (OSError, ValueError, AttributeError):
        return []
    commands = [
        one
        for one in re.findall(r'"command": "((?:[^"\\]|\\.)*)"', json.dumps(chosen.get("hooks")))
        if "run_hook.py" not in one
    ]
    names = dict.fromkeys(_OTHER_MEMORY.findall(" ".join([*enabled, *commands]).lower()))
    return [f"{name} is wired too, so each prompt may get two sets of memories. Disable one of them." for name in names]


def _with_directory(text: str, folder: str) -> str:
    listed = json_text.value_at(text, _DIRECTORIES)
    if listed is None:
        return json_text.put(text, _DIRECTORIES, [folder])
    if not isinstance(listed, list):
        raise ValueError('"additionalDirectories" must be a list')
    return text if folder in listed else json_text.add(text, _DIRECTORIES, None, folder)


def _without_directory(text: str, folder: str) -> str:
    listed = json_text.value_at(text, _DIRECTORIES)
    if not isinstance(listed, list) or folder not in listed:
        return text
    return (
        json_text.remove(text, [*_DIRECTORIES, listed.index(folder)])
        if listed[1:]
        else json_text.prune(text, _DIRECTORIES)
    )


def _call(payload: Mapping[str, Any]) -> ToolCall:
    tool, given = payload["tool_name"], payload.get("tool_input") or {}
    file = given.get("file_path") or given.get("notebook_path")
    return ToolCall(
        command=str(given.get("command", "")) if tool in SHELLS else "",
        files=(os.path.join(payload.get("cwd", ""), file),) if file else (),
        writes=tool in EDITORS,
        changes=(edits.in_a_call(given),),
        folder=payload.get("cwd", ""),
        error=str(payload.get("error") or ""),
    )


def _folder(transcript: Path | None = None) -> Path:
    """Returns the client's settings folder. The daemon lacks the client's variables, but a transcript shows it."""
    if transcript and transcript.parent.parent.name == "projects":
        return transcript.parents[2]
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()
