"""Whether a host is wired, and whether it has been seen to work."""

import json
import shutil
import sys
import tomllib
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.hosts import commands, json_text, settings_file, sightings, wiring
from backstory.hosts.base import Host, Installation


def wired_program(home: Home, host: Host, project: Path | None) -> tuple[str, ...]:
    """Returns the hook's program, or nothing for a host without hooks. Raises if the wiring cannot work."""
    again, installation = f"Run `backstory setup --agent {host.name}`.", wiring.installation(host.name, home)
    target = host.targets(installation)[0]
    words = (
        commands.words_of(command) if host.has_hooks and (command := settings_file.wired_command(host, target)) else ()
    )
    is_a_plugin = not words and host.name == "claude-code" and '"backstory@' in (settings_file.read(target.path) or "")
    words = installation.hook_words if is_a_plugin else words
    if host.has_hooks and not words:
        raise BackstoryError(f"Backstory's hooks are missing from {target.path}. {again}")
    for path, route, value in host.off_switches(project or home.root):
        if _value_in(path, route) is value:
            raise BackstoryError(f"`{'.'.join(route)}` in {path} turns all hooks off. Remove it.")
    # An environment has several names for its interpreter, so only what follows that is compared.
    if words and words[-5:] != installation.hook_words[1:]:
        raise BackstoryError(f"The hooks name another installation or data folder. {again}")
    if words and not shutil.which(words[0]):
        raise BackstoryError(f"The hooks' program {words[0]} cannot be run. {again}")
    if not is_a_plugin and (file := _without_our_server(host, installation)):
        raise BackstoryError(f"The MCP entry in {file} is missing, or names another installation. {again}")
    return words[:-2]


def as_seen(home: Home, host: Host) -> str:
    if at := sightings.last(home, host):
        return f"seen working, last at {at:%Y-%m-%d %H:%M}"
    return "wired, and not yet seen working" if host.has_hooks else "wired for MCP; it has no hooks"


def unseen_conversations(home: Home, host: Host) -> str:
    """Returns a warning if the host has gone on without running our hook, or else ""."""
    files = [home.wired, host.targets(wiring.installation(host.name, home))[0].path]
    wired_at = next((datetime.fromtimestamp(one.stat().st_mtime).astimezone() for one in files if one.exists()), None)
    since = sightings.last(home, host) or wired_at
    if not (host.has_hooks and since and (count := sightings.missed(home, host, since))):
        return ""
    some = "a conversation" if count == 1 else f"{count} conversations"
    return (
        f"It has had {some} since {since:%Y-%m-%d %H:%M} for which the hook never ran. Restart it. If that does not "
        f"help, upgrade Backstory, as {host.title} may have changed. "
        f"`backstory import {host.name}` reads what was missed."
    )


def _without_our_server(host: Host, installation: Installation) -> Path | None:
    """Returns the file whose MCP entry is not as `setup` would write it under any name of this interpreter."""
    folder, wrong = Path(sys.executable).parent, None
    for program in dict.fromkeys([sys.executable, *map(str, folder.glob("python*"))]):
        named = replace(
            installation,
            hook_words=(program, *installation.hook_words[1:]),
            mcp_command=(program, *installation.mcp_command[1:]),
        )
        serving = (one for one in host.targets(named) if "MCP" in one.what)
        if not (wrong := next((one.path for one in serving if settings_file.to_wire(one).needed), None)):
            break
    return wrong


def _value_in(path: Path, route: tuple[str, ...]) -> object:
    with suppress(ValueError, BackstoryError):  # The host will not read it either.
        text = settings_file.read(path) or ""
        return json_text.value_at(
            json.dumps(tomllib.loads(text), default=str) if path.suffix == ".toml" else text, route
        )
    return None
