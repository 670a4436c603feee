"""Pi: its session files and its extension."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from backstory.core.recording import Details
from backstory.core.records import ASSISTANT, USER
from backstory.hosts import actions, kit, wiring
from backstory.hosts.base import (
    LEFT_OUT,
    MALFORMED,
    Compacted,
    Entry,
    Fork,
    Injected,
    Installation,
    Interrupted,
    Target,
)
from backstory.hosts.lines import Lines, Row
from backstory.hosts.scripted import EDITORS, ENDED, SHELLS, Scripted, files_in
from backstory.text.clean import without_blocks

_OTHER_ROLES = ("toolResult", "bashExecution", "custom", "branchSummary", "compactionSummary", "system")


class Pi(Scripted):
    name = "pi"
    title = "Pi"
    programs = ()  # Other programs have that name.
    variable = "PI_CODING_AGENT_DIR"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.pi/agent").expanduser().absolute()

    def spoken(self, prompt: str) -> str:
        return _spoken(prompt)

    def reader(self, folder: Path, transcript: Path) -> "_Reader":
        return _Reader(folder, transcript)

    def origin(self, row: Row, transcript: Path) -> tuple[str | None, str] | None:
        return (row["id"], row["cwd"]) if row["type"] == "session" else None

    def history(self) -> list[Path]:
        return list(self.folder().glob("sessions/*/*.json*"))

    def targets(self, installation: Installation) -> list[Target]:
        return [
            kit.script(self.folder() / "extensions/backstory.js", self.name, installation, "an extension"),
            wiring.mcp_target(self.folder() / "mcp.json", installation, exposure="direct"),
            kit.skill(self.folder() / "skills"),
        ]


def _spoken(prompt: str) -> str:
    """Returns the prompt without the skills and files that were pulled into it."""
    return without_blocks(prompt, ("skill", "file")).strip() if prompt.startswith(("<skill ", "<file ")) else prompt


def _fork(transcript: Path) -> Fork | None:
    """Returns the fork that this transcript is. The header names the parent's file, whose name ends with its id."""
    with suppress(*MALFORMED):
        header = Lines(transcript).first(1)[0]
        source = Path(header["parentSession"])
        return Fork(parent=source.stem.rpartition("_")[2], sources=(source,), at=actions.moment(header["timestamp"]))
    return None


class _Reader:
    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._calls, self._fork = folder, actions.Calls(), _fork(transcript)

    def unfinished_since(self) -> int | None:
        return self._calls.since()

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        return actions.copied_if_older(self._entries(row, offset), self._fork)

    def _entries(self, row: Row, offset: int) -> Sequence[Entry]:
        if row["type"] == "custom_message":
            return [Injected(str(row["content"]))]
        if row["type"] == "session_info":
            return [Details(title=str(row.get("name") or ""), is_named_by_the_user=True)]
        if row["type"] != "message":
            return [Compacted()] if row["type"] == "compaction" else []
        message, at = row["message"], row["timestamp"]
        # A fork copies rows whole, so it has the same keys.
        identity, content = f"{row.get('id')}\n{at}\n{message['role']}", message.get("content") or ""
        blocks = [{"text": content}] if isinstance(content, str) else content
        text = "\n\n".join(block["text"] for block in blocks if "text" in block)
        match message["role"]:
            case "user":
                self._calls = actions.Calls()
                follows = actions.point(row.get("parentId"))
                return [actions.said(USER, _spoken(text), identity, at, follows=follows)]
            case "assistant":
                for block in (one for one in blocks if one.get("type") == "toolCall"):
                    self._calls.begin(block["id"], offset, block["name"], block["arguments"])
                stopped = [Interrupted(actions.moment(at))] if message.get("stopReason") == "aborted" else []
                return [actions.said(ASSISTANT, text, identity, at), *stopped]
            case "toolResult" if call := self._calls.end(message["toolCallId"]):
                return self._done(*call, text, bool(message.get("isError")), identity, at)
        return [LEFT_OUT] if message["role"] in _OTHER_ROLES else []

    def _done(self, tool: str, given: Row, output: str, is_error: bool, identity: str, at: str) -> Sequence[Entry]:
        codes = ENDED.findall(output) if is_error else ["0"]
        if tool in SHELLS and codes:  # With none, it was refused or stopped.
            return actions.exited(given["command"], ENDED.sub("", output), int(codes[-1]), identity, at)
        return actions.edited(self._folder, files_in(given), identity, at) if tool in EDITORS and not is_error else []
