"""Our hook entries in a host's JSON settings."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from backstory.core.home import Home
from backstory.hosts import commands, json_text
from backstory.hosts.base import Host, Installation, Target

# The hook keeps its own, shorter deadline.
TIMEOUT_SECONDS = 10
_SERVER, _SERVING = ("mcpServers", "backstory"), ("-P", "-m", "backstory", "mcp", "--home")
# Gemini CLI tolerates these among its events.
_SWITCHES = ("enabled", "disabled", "notifications")
_OURS = re.compile(r" -I -S .*backstory[/\\]run_hook\.py")


def installation(host: str, home: Home, vaults: Sequence[str] = ()) -> Installation:
    serving = (sys.executable, *_SERVING, str(home.root), "--agent", host)
    return Installation(hook_words=commands.hook_words(host, home), mcp_command=serving, vaults=tuple(vaults))


def is_connected(host: Host, home: Home) -> bool:
    """Tells whether the host's settings name us at all. `doctor` tells whether that works."""
    path = host.targets(installation(host.name, home))[0].path
    return os.path.isfile(path) and os.access(path, os.R_OK) and b"backstory" in path.read_bytes()


def hook_command(settings: str, events: Mapping[str, str]) -> str | None:
    ours = [(event, command) for event, _, _, command in _ours(_hooks(settings))]
    complete = sorted(event for event, _ in ours) == sorted(events)
    return ours[0][1] if complete and len({command for _, command in ours}) == 1 else None


def places(settings: str) -> list[tuple[str, int, int]]:
    """Returns the place of each of our hooks: its event, its group and its index in the group."""
    return [found[:3] for found in _ours(_hooks(settings))]


def usual_reply(event: str, context: str, notice: str, denial: str = "") -> dict[str, Any]:
    """Returns a hook's output in the form that Claude Code began and other hosts took up."""
    said = (
        {"permissionDecision": "deny", "permissionDecisionReason": denial} if denial else {"additionalContext": context}
    )
    reply: dict[str, Any] = {"hookSpecificOutput": {"hookEventName": event, **said}} if context or denial else {}
    return reply | ({"systemMessage": notice} if notice else {})


def is_our_hook(entry: Any) -> bool:
    return isinstance(entry, dict) and _OURS.search(str(entry.get("command"))) is not None


def is_our_server(entry: Any) -> bool:
    """Tells whether an MCP entry is ours. One that the user set up under the same name is left alone."""
    return isinstance(entry, dict) and list(entry.get("args") or ())[:5] == list(_SERVING)


def with_mcp(settings: str, command: Sequence[str] | None, **fields: Any) -> str:
    present = json_text.value_at(settings, _SERVER)
    if present is not None and not is_our_server(present):
        return settings
    if command is None:
        return json_text.prune(settings, _SERVER)
    entry = {"command": command[0], "args": list(command[1:])}
    return (
        settings if present and entry.items() <= present.items() else json_text.put(settings, _SERVER, entry | fields)
    )


def mcp_target(path: Path, installation: Installation, *more: str, **fields: Any) -> Target:
    return Target(
        path,
        partial(with_mcp, command=(*installation.mcp_command, *more), **fields),
        partial(with_mcp, command=None),
        "an MCP server",
    )


def with_hooks(settings: str, events: Mapping[str, str], command: str | None, timeouts: Mapping[str, int] = {}) -> str:
    if command is not None and (old := hook_command(settings, events)):
        moved = settings.replace(json.dumps(old, ensure_ascii=False), json.dumps(command, ensure_ascii=False))
        if hook_command(moved, events) == command:
            return moved
    while entry := next(_ours(_hooks(settings)), None):
        settings = _without(settings, ["hooks", entry[0], entry[1], "hooks", entry[2]])
    if command is None:
        return settings
    settings = settings if settings.strip("\ufeff \t\r\n") else "{}\n"
    groups = {
        event: ({"matcher": tools} if tools else {})
        | {"hooks": [{"type": "command", "command": command, "timeout": timeouts.get(event, TIMEOUT_SECONDS)}]}
        for event, tools in events.items()
    }
    if "hooks" not in json_text.parse(settings):
        return json_text.add(settings, [], "hooks", {event: [group] for event, group in groups.items()})
    for event, group in groups.items():
        if event in _hooks(settings):
            settings = json_text.add(settings, ["hooks", event], None, group)
        else:
            settings = json_text.add(settings, ["hooks"], event, [group])
    return settings


def _hooks(settings: str) -> dict[str, list[Any]]:
    """Returns the hooks. Raises ValueError, saying what is wrong, for settings that cannot be edited safely."""
    parsed = json_text.parse(settings) if settings.strip("\ufeff \t\r\n") else {}
    if not isinstance(parsed, dict):
        raise ValueError("it must hold one JSON object")
    hooks = parsed.get("hooks", {})
    if not isinstance(hooks, dict) or not all(
        isinstance(groups, list) for name, groups in hooks.items() if name not in _SWITCHES
    ):
        raise ValueError('"hooks" must be an object with a list for each event')
    return hooks


def _ours(hooks: dict[str, list[Any]]) -> Iterator[tuple[str, int, int, str]]:
    for event, groups in hooks.items():
        for group_at, group in enumerate(groups if isinstance(groups, list) else ()):
            entries = group.get("hooks") if isinstance(group, dict) else None
            for entry_at, entry in enumerate(entries if isinstance(entries, list) else ()):
                if is_our_hook(entry):
                    yield event, group_at, entry_at, entry["command"]


def _without(settings: str, route: list[str | int]) -> str:
    """Remove an entry, and with it the group, event and `hooks` that held nothing else."""
    _, event, group_at, _, _ = route
    hooks = _hooks(settings)
    groups = hooks[str(event)]
    for depth, siblings in ((5, groups[int(group_at)]["hooks"]), (3, groups), (2, hooks)):
        if len(siblings) > 1 or json_text.has_comments(settings, route[: depth - 1]):
            return json_text.remove(settings, route[:depth])
    return json_text.remove(settings, route[:1])
