"""Our MCP entry in a TOML file, edited so that the user's layout and comments stay as they are."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from backstory.hosts import wiring

# This matches our table up to its last key. Comments after that are about whatever follows.
_OUR_TABLE = re.compile(
    r"(?:^\r?\n)?^\[mcp_servers\.backstory(?:\..+)?\].*\n(?:(?:[ \t]*(?:#.*)?\r?\n)*+[ \t]*[^\s\[#].*\n?)*+",
    re.MULTILINE,
)


def with_mcp(settings: str, command: Sequence[str] | None) -> str:
    """Sets or removes our MCP entry. Each way to edit fails on some layout, so the result is read back and compared."""
    mark, source = settings[: settings.startswith("\ufeff")], settings.removeprefix("\ufeff")
    others, present = _split(source)
    entry = (present or {}) | {"command": command[0], "args": list(command[1:])} if command else None
    if entry == present or (present and not wiring.is_our_server(present)):
        return settings
    for text in _edits(source, entry):
        with suppress(ValueError):
            if _split(text) == (others, entry):
                return mark + (re.sub(r"\r?\n", "\r\n", text) if "\r\n" in source else text)
    raise ValueError("`mcp_servers` is laid out in a way that cannot be edited safely")


def _split(source: str) -> tuple[dict[str, Any], Any]:
    """Returns the settings without our entry, and our entry."""
    data = tomllib.loads(source)
    if not isinstance(servers := data.setdefault("mcp_servers", {}), dict):
        raise ValueError("`mcp_servers` must be a table")
    if not isinstance(servers.get("backstory", {}), dict):
        raise ValueError("`mcp_servers.backstory` must be a table")
    return data, servers.pop("backstory", None)


def _edits(source: str, entry: dict[str, Any] | None) -> Iterator[str]:
    import tomlkit

    rest = _OUR_TABLE.sub("", source)
    yield rest + "\n" * bool(rest) + tomlkit.dumps({"mcp_servers": {"backstory": entry}}) if entry else rest
    # For `mcp_servers = {...}`.
    document = tomlkit.parse(source)
    if entry:
        document["mcp_servers"]["backstory"] = entry
    else:
        del document["mcp_servers"]["backstory"]
    yield tomlkit.dumps(document)
