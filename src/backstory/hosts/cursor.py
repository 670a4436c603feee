"""Cursor: its payloads, its transcripts and its settings, from its documentation."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, USER
from backstory.hosts import actions, edits, json_text, wiring
from backstory.hosts.base import (
    LEFT_OUT,
    Entry,
    Event,
    EventKind,
    Fork,
    Host,
    Installation,
    InstructionFile,
    Target,
    ToolCall,
)
from backstory.hosts.lines import Lines, Row

EVENTS: dict[str, EventKind] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "beforeShellExecution": "call",
    "postToolUse": "call",
    "postToolUseFailure": "failure",
    "stop": "stop",
    "sessionEnd": "end",
}
_EDITORS = ("Write", "StrReplace", "Edit", "MultiEdit", "Delete")
_HIDDEN = re.compile(r"(?m)(?:\s{0,10}^|(?<=[.!?:]) )\[REDACTED\] ?$")  # Stands for the model's reasoning.
_TIMESTAMP = re.compile(r"<timestamp>([^<>]{0,100})</timestamp>")
_TIME = re.compile(
    r"([A-Z][a-z]{2})[a-z]*\.? (\d\d?), (\d{4}),?(?: at)? (\d\d?):(\d\d)(?::\d\d)?\s?([AP]M)?"
    r"(?: \(UTC([+-])(\d\d?)(?::?(\d\d))?\))?"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_QUERY = re.compile(r"<user_query>(.*?)(?:</user_query>|\Z)", re.DOTALL)


class Cursor(Host):
    name = "cursor"
    title = "Cursor"
    dates_turns = False
    programs = ("cursor", "cursor-agent")

    def folder(self) -> Path:
        return Path.home() / ".cursor"

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event:
        name, given = payload["hook_event_name"], payload.get("tool_input")
        given, kind = given if isinstance(given, dict) else {}, EVENTS.get(name, "other")
        # Hooks run in ~/.cursor, wherever the project is.
        folder = variables.get("CLAUDE_PROJECT_DIR") or next(iter(payload["workspace_roots"]), Path.home())
        call = ToolCall(
            command=str(payload.get("command") or given.get("command") or ""),
            files=tuple(os.path.join(folder, given[key]) for key in ("file_path", "path") if given.get(key)),
            changes=(edits.in_a_call(given),),
            error=str(payload.get("error_message") or ""),
            folder=str(payload.get("cwd") or ""),
            takes_denial=name == "beforeShellExecution",
            takes_advice=name != "beforeShellExecution",
        )
        return Event(
            kind=kind,
            name=name,
            conversation=str(payload["conversation_id"]),
            transcript=Path(path) if (path := payload.get("transcript_path")) else None,
            folder=Path(folder),
            prompt=payload.get("prompt") or "",
            call=call if kind in ("call", "failure") else None,
        )

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        if denial:
            return {"permission": "deny", "agent_message": denial, "user_message": denial}
        reply: dict[str, Any] = {"additional_context": context} if context else {}
        return (
            reply
            | ({"continue": True} if event.kind == "prompt" else {})
            | ({"user_message": notice} if notice else {})
        )

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        return [InstructionFile(top / "AGENTS.md")]

    def reader(self, folder: Path, transcript: Path) -> "_Reader":
        return _Reader(folder, transcript)

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        name = next(parent.parent.name for parent in transcript.parents if parent.name == "agent-transcripts")
        return transcript.stem, str(
            _decoded(Path(transcript.anchor), f"{name.strip('-')}-") or transcript.anchor + name
        )

    def history(self) -> list[Path]:
        return [
            path
            for shape in ("*.jsonl", "*/*.jsonl", "*.txt")
            for path in self.folder().glob(f"projects/*/agent-transcripts/{shape}")
        ]

    def targets(self, installation: Installation) -> list[Target]:
        hooks = Target(
            self.folder() / "hooks.json",
            partial(_with_hooks, command=installation.hook_command),
            partial(_with_hooks, command=None),
            "hooks",
        )
        return [hooks, wiring.mcp_target(self.folder() / "mcp.json", installation, "--project", "${workspaceFolder}")]

    def wired_command(self, settings: str) -> str | None:
        commands = [
            [entry["command"] for entry in _entries(settings, event) if wiring.is_our_hook(entry)] for event in EVENTS
        ]
        return commands[0][0] if commands[0] and all(some == commands[0] for some in commands) else None


class _Reader:
    """Reads rows that have no ids or results. Each is known by itself and the one before, and dated by its request."""

    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._conversation = folder, transcript.stem
        self._at = datetime.fromtimestamp(transcript.stat().st_mtime, UTC).isoformat()
        self._before = ""
        self._offset: int | None = None
        self._dated_at: int | None = None
        self._transcript = transcript
        self._fork: Fork | None = None
        self._shared = 0  # This many of the rows to come are also in another chat.

    def unfinished_since(self) -> int | None:
        if self._shared:
            return 0
        return self._offset if self._dated_at is None else self._dated_at

    def read(self, row: dict[str, Any], offset: int) -> Sequence[Entry]:
        if offset == 0:
            self._fork, self._shared = _shared_start(self._transcript)
        if row.get("role") not in (USER, ASSISTANT):
            return []
        fork, self._shared = self._fork if self._shared else None, max(self._shared - 1, 0)
        return actions.copied(self._entries(row, offset), fork)

    def _entries(self, row: Row, offset: int) -> Sequence[Entry]:
        content = row["message"]["content"]
        identity, self._before, self._offset = f"{self._conversation}\n{self._before}\n{content}", str(content), offset
        blocks = [{"text": content}] if isinstance(content, str) else content
        text = "\n\n".join(block["text"] for block in blocks if "text" in block)
        if row["role"] == USER:
            if dated := _time_in(text):
                self._at, self._dated_at = dated, offset
            words = _TIMESTAMP.sub("", text).strip()
            words = "\n\n".join(_QUERY.findall(words)) or ("" if words.startswith("<") else words)
        else:
            words = _HIDDEN.sub("", text)
        is_hidden = text and not words and row["role"] == ASSISTANT
        entries: list[Entry] = [LEFT_OUT if is_hidden else actions.said(row["role"], words, identity, self._at)]
        for place, block in enumerate(blocks):
            given: Any = block.get("input") if isinstance(block.get("input"), dict) else {}
            entries += actions.shell_call(given.get("command", ""), None, f"{identity}{place}", self._at)
            if block.get("name") in _EDITORS and (file := given.get("path") or given.get("file_path")):
                entries += actions.edited(self._folder, {file: edits.in_a_call(given)}, identity, self._at)
            elif block.get("name") == "ApplyPatch":
                changes = edits.in_a_patch("\n".join(map(str, given.values())) or str(block.get("input")))
                entries += actions.edited(self._folder, changes, identity, self._at)
        return entries


def _shared_start(transcript: Path) -> tuple[Fork | None, int]:
    """Finds the chats of which this may be a duplicate, and counts the rows that it shares with them.

    Nothing marks a duplicate. Two chats may well open alike, but hardly with the same answer in the same minute, or
    with the same answers to two requests.
    """
    folder = next((parent for parent in transcript.parents if parent.name == "agent-transcripts"), None)
    others = [path for shape in ("*.jsonl", "*/*.jsonl") for path in folder.glob(shape)] if folder else []
    shared, opening = {}, _opening(transcript)
    for other in (path for path in others if path.stem != transcript.stem and _opening(path) == opening):
        with suppress(OSError):
            pairs = zip(_spoken_rows(transcript), _spoken_rows(other), strict=False)
            same = [row for row, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            answered = [one for one, later in pairwise(same) if (one["role"], later["role"]) == (USER, ASSISTANT)]
            if len(answered) > 1 or (answered and _TIMESTAMP.search(str(answered[0]))):
                shared[other] = len(same)
    if not shared:
        return None, 0
    return Fork(parent=None, sources=tuple(shared), keeps_keys=False, is_certain=False), max(shared.values())


def _spoken_rows(transcript: Path) -> Iterator[Row]:
    return (row for row in Lines(transcript).before() if row.get("role") in (USER, ASSISTANT))


def _opening(transcript: Path) -> int | None:
    with suppress(OSError):
        return _hash_of_first_row(str(transcript), transcript.stat().st_mtime_ns)
    return None


@lru_cache(maxsize=10_000)
def _hash_of_first_row(transcript: str, _modified: int) -> int:
    """Hashes a chat's first row. It is cached, since an import compares every chat of a project with every other."""
    return hash(str(next(_spoken_rows(Path(transcript)), None)))


def _time_in(text: str) -> str | None:
    """Parses a prompt's timestamp, such as "Saturday, May 23, 2026, 10:15 AM (UTC+2)", into ISO form."""
    given = found[1].strip() if (found := _TIMESTAMP.search(text.partition("<user_query>")[0])) else ""
    given = re.sub(r"\b(\d\d?) ([A-Z][a-z]{2,8}) (?=\d{4})", r"\2 \1, ", given)  # Where the day comes first.
    with suppress(ValueError):
        if not (parts := _TIME.search(given)):
            return actions.moment(given).isoformat()
        month, day, year, hour, minute, half, sign, hours, minutes = parts.groups("")
        hour = str(int(hour) % 12 + 12 * (half == "PM")) if half else hour
        zone = f"{sign or '+'}{hours:0>2}:{minutes:0>2}" * ("UTC" in given)
        return actions.moment(f"{year}-{_MONTHS.index(month) + 1:02}-{day:0>2}T{hour:0>2}:{minute}{zone}").isoformat()
    return None


def _decoded(folder: Path, rest: str) -> Path | None:
    """Finds the folder whose path below `folder`, with dashes for all but letters and digits, is `rest`."""
    if not rest:
        return folder
    try:
        children = sorted(child for child in folder.iterdir() if os.path.isdir(child))
    except OSError:
        return None
    for child in children:
        step = re.sub(r"[^A-Za-z0-9]+", "-", child.name).strip("-") + "-"
        if len(step) > 1 and rest.startswith(step) and (found := _decoded(child, rest[len(step) :].lstrip("-"))):
            return found
    return None


def _entries(settings: str, event: str) -> list[Any]:
    entries = json_text.value_at(settings, ("hooks", event)) or []
    if not isinstance(entries, list):
        raise ValueError(f'"{event}" must be a list')
    return entries


def _with_hooks(settings: str, command: str | None) -> str:
    if command and Cursor().wired_command(settings) == command:
        return settings
    for event in EVENTS:
        while ours := [place for place, entry in enumerate(_entries(settings, event)) if wiring.is_our_hook(entry)]:
            alone = len(_entries(settings, event)) == 1
            settings = (
                json_text.prune(settings, ("hooks", event))
                if alone
                else json_text.remove(settings, ("hooks", event, ours[0]))
            )
    if command is None:
        return settings
    settings = settings if json_text.value_at(settings, ("version",)) else json_text.put(settings, ("version",), 1)
    for event in EVENTS:
        entry = {"command": command, "timeout": wiring.TIMEOUT_SECONDS}
        has_others = _entries(settings, event)
        settings = (
            json_text.add(settings, ("hooks", event), None, entry)
            if has_others
            else json_text.put(settings, ("hooks", event), [entry])
        )
    return settings
