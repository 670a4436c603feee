"""Every agent that Backstory works with."""

from backstory.core.errors import BackstoryError
from backstory.hosts.antigravity import Antigravity
from backstory.hosts.base import Host
from backstory.hosts.claude_code import ClaudeCode
from backstory.hosts.codex import Codex
from backstory.hosts.copilot import Copilot
from backstory.hosts.cursor import Cursor
from backstory.hosts.gemini import Gemini
from backstory.hosts.opencode import OpenCode
from backstory.hosts.pi import Pi

HOSTS: dict[str, Host] = {
    host.name: host for host in (ClaudeCode(), Codex(), Gemini(), Cursor(), Copilot(), OpenCode(), Pi(), Antigravity())
}


def host_named(name: str) -> Host:
    if name not in HOSTS:
        raise BackstoryError(f"{name!r} is not an agent that Backstory knows. Choose from {', '.join(HOSTS)}.")
    return HOSTS[name]
