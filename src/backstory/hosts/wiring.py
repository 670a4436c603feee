"""Our hook entries in a host's JSON settings."""

import json
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from backstory import hook
from backstory.home import Home
from backstory.hosts import json_text
from backstory.hosts.base import Installation

# The hook keeps its own, shorter deadline.
TIMEOUT_SECONDS = 10
_OURS = re.compile(r" -I -S .*backstory[/\\]run_hook\.py")


def command_for(host: str, home: Home) -> str:
    """Python exits with 2 when a script is gone, which would block every prompt: hence the ending."""
    words = [
        Path(sys.executable).as_posix(),
        "-I",
        "-S",
        Path(hook.__file__).with_name("run_hook.py").as_posix(),
        host,
        str(home.root),
    ]
    return f"{shlex.join(words)} || exit 0"


def installation(host: str, home: Home, vaults: Sequence[str] = ()) -> Installation:
    serving = (sys.executable, "-P", "-m", "backstory", "mcp", "--home", str(home.root), "--agent", host)
    return Installation(hook_command=command_for(host, home), mcp_command=serving, vaults=tuple(vaults))


def is_this_installation(command: str, host: str, home: Home) -> bool:
    """An environment has several names for its interpreter, so only what follows that is compared."""
    return command.partition(" -I -S ")[2] == command_for(host, home).partition(" -I -S ")[2]


def hook_command(settings: str, events: Mapping[str, str]) -> str | None:
    ours = [(event, command) for event, _, _, command in _ours(_hooks(settings))]
    complete = sorted(event for event, _ in ours) == sorted(events)
    return ours[0][1] if complete and len({command for _, command in ours}) == 1 else None


def with_hooks(settings: str, events: Mapping[str, str], command: str | None) -> str:
    if command is not None and (old := hook_command(settings, events)):
        moved = settings.replace(json.dumps(old, ensure_ascii=False), json.dumps(command, ensure_ascii=False))
        if hook_command(moved, events) == command:
            return moved
    while entry := next(_ours(_hooks(settings)), None):
        settings = _without(settings, ["hooks", entry[0], entry[1], "hooks", entry[2]])
    if command is None:
        return settings
    settings = settings if settings.strip("\ufeff \t\r\n") else "{}\n"
    ours = {"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]}
    groups = {event: {"matcher": tools, **ours} if tools else ours for event, tools in events.items()}
    if "hooks" not in json_text.parse(settings):
        return json_text.add(settings, [], "hooks", {event: [group] for event, group in groups.items()})
    for event, group in groups.items():
        if event in _hooks(settings):
            settings = json_text.add(settings, ["hooks", event], None, group)
        else:
            settings = json_text.add(settings, ["hooks"], event, [group])
    return settings


def _hooks(settings: str) -> dict[str, list[Any]]:
    """Raises ValueError, saying what is wrong, for settings that cannot be edited safely."""
    parsed = json_text.parse(settings) if settings.strip("\ufeff \t\r\n") else {}
    if not isinstance(parsed, dict):
        raise ValueError("it must hold one JSON object")
    hooks = parsed.get("hooks", {})
    if not isinstance(hooks, dict) or not all(isinstance(groups, list) for groups in hooks.values()):
        raise ValueError('"hooks" must be an object with a list for each event')
    return hooks


def _ours(hooks: dict[str, list[Any]]) -> Iterator[tuple[str, int, int, str]]:
    for event, groups in hooks.items():
        for group_at, group in enumerate(groups):
            entries = group.get("hooks") if isinstance(group, dict) else None
            for entry_at, entry in enumerate(entries if isinstance(entries, list) else ()):
                if isinstance(entry, dict) and _OURS.search(str(entry.get("command"))):
                    yield event, group_at, entry_at, entry["command"]


def _without(settings: str, route: list[str | int]) -> str:
    """Remove an entry, and with it the group, event and `hooks` that held nothing else."""
    _, event, group_at, _, _ = route
    hooks = _hooks(settings)
    groups = hooks[str(event)]
    for depth, siblings in ((5, groups[int(group_at)]["hooks"]), (3, groups), (2, hooks)):
        if len(siblings) > 1:
            return json_text.remove(settings, route[:depth])
    return json_text.remove(settings, route[:1])
