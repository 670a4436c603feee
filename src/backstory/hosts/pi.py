"""Pi: its session files and its extension."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.core.recording import Details
from backstory.core.records import ASSISTANT, USER, Step
from backstory.hosts import actions, edits, json_text, kit, wiring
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
from backstory.hosts.uris import file_of
from backstory.text.clean import without_blocks

_OTHER_ROLES = ("toolResult", "bashExecution", "custom", "branchSummary", "compactionSummary", "system")

_PLACE = "sessionDir"
_WIDE_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_DRIVE_IN_A_SHELL = re.compile(r"^/(?:mnt/|cygdrive/)?([a-zA-Z])(?:/|$)")
_NESTED_ERROR_CHARACTERS = 500  # Pi cuts a nested call's error here.


class Pi(Scripted):
    name = "pi"
    title = "Pi"
    programs = ()  # Other programs have that name.
    variable = "PI_CODING_AGENT_DIR"

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or "~/.pi/agent").expanduser().absolute()

    def spoken(self, prompt: str) -> str:
        return _spoken(prompt)

    def file_meant(self, spelled: str, folder: str) -> str:
        files = [os.path.join(folder, _expanded(one)) for one in _spellings(spelled)]
        # Older versions drop a leading "@" and newer ones keep it, so it counts only where such a folder exists.
        if spelled.startswith("@") and not os.path.lexists(os.path.join(folder, Path(spelled).parts[0])):
            files = [os.path.join(folder, _expanded(one)) for one in _spellings(spelled[1:])]
        return next(filter(os.path.lexists, files), files[0])

    def reader(self, folder: Path, transcript: Path) -> "_Reader":
        return _Reader(folder, transcript)

    def origin(self, row: Row, transcript: Path) -> tuple[str | None, str] | None:
        return (row["id"], row["cwd"]) if row["type"] == "session" else None

    def history(self) -> list[Path]:
        found = list(self.folder().glob("sessions/*/*.json*"))
        common = (os.environ.get("PI_CODING_AGENT_SESSION_DIR"), _json(self.folder() / "settings.json").get(_PLACE))
        # Pi lists no projects, apart from those that it was asked to trust.
        for project in (Path(), *map(Path, _json(self.folder() / "trust.json"))):
            found += (file for place in common for file in _sessions(project, place))
            # A repository's own setting must not bring in conversations for other projects.
            own = _sessions(project, _json(project / ".pi/settings.json").get(_PLACE))
            found += (file for file in own if _began_in(project, file))
        return list(dict.fromkeys(found))

    def targets(self, installation: Installation) -> list[Target]:
        return [
            kit.script(self.folder() / "extensions/backstory.js", self.name, installation, "an extension"),
            wiring.mcp_target(self.folder() / "mcp.json", installation, exposure="direct"),
            kit.skill(self.folder() / "skills"),
        ]


def _json(path: Path) -> dict[str, Any]:
    with suppress(OSError, *MALFORMED):
        return dict(json_text.parse(path.read_text(encoding="utf-8-sig")))
    return {}


def _sessions(project: Path, place: object) -> list[Path]:
    """Lists the sessions in a folder that the user chose. Pi takes a relative one from where it runs."""
    if place and isinstance(place, str):
        with suppress(OSError, ValueError):
            return list(Path(os.path.abspath(project / _expanded(place))).glob("*.jsonl"))
    return []


def _began_in(project: Path, session: Path) -> bool:
    with suppress(OSError, *MALFORMED):
        return Path(Lines(session).first(1)[0]["cwd"]).resolve().is_relative_to(project.resolve())
    return False


def _expanded(path: str) -> str:
    if path.startswith("file://"):
        return file_of(path) or path
    if sys.platform == "win32":
        path = _DRIVE_IN_A_SHELL.sub(r"\1:/", path)
    return f"{Path.home()}{path[1:]}" if path[:2] in ("~", "~/", f"~{os.sep}") else path


def _spellings(path: str) -> Iterator[str]:
    """Yields the names under which Pi looks for a file that it is to read or edit, in its order."""
    for spaced in (path, _WIDE_SPACE.sub(" ", path)):
        yield from (spaced, re.sub(r"(?i) ([AP]M\.)", "\u202f\\1", spaced))
        forms = spaced, unicodedata.normalize("NFD", spaced)
        yield from (forms[1], *(one.replace("'", "\u2019") for one in forms))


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
            case "toolResult" if nested := (message.get("nestedCalls") or {}).get("calls"):
                self._calls.end(message["toolCallId"])
                done = [one for n, call in enumerate(nested) for one in self._nested(call, f"{identity}\n{n}", at)]
                return actions.overlooked(done)
            case "toolResult" if call := self._calls.end(message["toolCallId"]):
                return self._done(*call, text, bool(message.get("isError")), identity, at)
        return [LEFT_OUT] if message["role"] in _OTHER_ROLES else []

    def _done(self, tool: str, given: Row, output: str, is_error: bool, identity: str, at: str) -> Sequence[Entry]:
        codes = ENDED.findall(output) if is_error else ["0"]
        if tool in SHELLS and codes:  # With none, it was refused or stopped.
            return actions.exited(given["command"], ENDED.sub("", output), int(codes[-1]), identity, at)
        changes = files_in(given) if tool in EDITORS and not is_error else {}
        return [self._edit(file, change, identity, at) for file, change in changes.items()]

    def _edit(self, spelled: str, change: edits.Change, identity: str, at: str) -> Entry:
        # The key goes by the path as it was spelled, so it is the same from any folder and in every release.
        step = Step(kind="edit", file=actions.within(self._folder, _expanded(spelled)))
        return replace(actions.did(step, f"{identity}\n{spelled}", at), change=change)

    def _nested(self, call: Row, identity: str, at: str) -> Sequence[Entry]:
        """Reads a call that a script made. Pi keeps no output of it, and no arguments that are long."""
        tool, given, error = call["name"], call.get("arguments"), call.get("error") or ""
        if not given or call["status"] not in ("ok", "error"):
            return []
        if tool in SHELLS and len(error) >= _NESTED_ERROR_CHARACTERS:
            # The exit code is cut off, and the last word may be half a secret, which no pattern matches.
            whole_words = error[: max(error.rfind(" "), error.rfind("\n"), 0)]
            return actions.shell_call(given["command"], whole_words, identity, at, failed=True)
        return self._done(tool, given, error, call["status"] == "error", identity, at)
