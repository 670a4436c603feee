"""Picks what was said and done out of a Cursor transcript."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, USER
from backstory.hosts import actions, edits
from backstory.hosts.base import LEFT_OUT, Entry, Fork, Said
from backstory.hosts.cursor import database, layout
from backstory.hosts.lines import Lines, Row

_EDITORS = ("Write", "StrReplace", "Edit", "MultiEdit", "Delete")
_HIDDEN = re.compile(r"(?m)(?:\s{0,10}^|(?<=[.!?:]) )\[REDACTED\] ?$")  # Stands for the model's reasoning.
_TIMESTAMP = re.compile(r"<timestamp>([^<>]{0,100})</timestamp>")
_TIME = re.compile(
    r"([A-Z][a-z]{2})[a-z]*\.? (\d\d?), (\d{4}),?(?: at)? (\d\d?):(\d\d)(?::\d\d)?\s?([AP]M)?"
    r"(?: \(UTC([+-])(\d\d?)(?::?(\d\d))?\))?"
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_QUERY = re.compile(r"<user_query>(.*?)(?:</user_query>|\Z)", re.DOTALL)


class TranscriptReader:
    """Reads rows that have no ids or results. Each is known by itself and the one before, and dated by its request."""

    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._conversation = folder, transcript.stem
        self._at = datetime.fromtimestamp(transcript.stat().st_mtime, UTC).isoformat()
        self._before = ""
        self._offset: int | None = None
        self._dated_at: int | None = None
        self._transcript, self._is_a_subagents = transcript, layout.parent_of(transcript) is not None
        self._fork: Fork | None = None
        self._shared = 0  # This many of the rows to come are also in another chat.

    def unfinished_since(self) -> int | None:
        if self._shared:
            return 0
        return self._offset if self._dated_at is None else self._dated_at

    def read(self, row: dict[str, Any], offset: int) -> Sequence[Entry]:
        if offset == 0 and not self._is_a_subagents:
            self._fork, self._shared = _shared_start(self._transcript)
        if row.get("role") not in (USER, ASSISTANT):
            return []
        fork, self._shared = self._fork if self._shared else None, max(self._shared - 1, 0)
        entries = self._entries(row, offset)
        if self._transcript.stem == layout.UNNAMED:
            entries = [_of_one_chat(one, layout.chat_of(self._transcript)) for one in entries]
        entries = actions.by_a_subagent(entries) if self._is_a_subagents else entries
        entries = actions.undated(entries) if self._dated_at is None else entries
        return actions.copied(entries, self._with_the_database(fork))

    def _with_the_database(self, fork: Fork | None) -> Fork | None:
        """The chat may have been read from the editor's database before it had a transcript, under other keys."""
        if not self._stored:
            return fork
        sources = (*(fork.sources if fork else ()), self._stored)
        return Fork(parent=None, sources=sources, keeps_keys=False, is_certain=False)

    @cached_property
    def _stored(self) -> Path | None:
        chat = database.path() / layout.chat_of(self._transcript)
        return chat if database.Chat(chat).exists() else None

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
        if self._is_a_subagents:
            # Its brief is its parent's words, and what it says beside a call is running commentary.
            is_hidden = is_hidden or row["role"] == USER or any("input" in block for block in blocks)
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


def has_turns(transcript: Path) -> bool:
    with suppress(OSError):
        return any(_spoken_rows(transcript))
    return False


def _of_one_chat(entry: Entry, chat: str) -> Entry:
    """Tells apart like turns in files of the same name. What was buried under the first part of a key stays out."""
    if not isinstance(entry, Said):
        return entry
    own = hashlib.blake2b(chat.encode(errors="replace"), digest_size=8).hexdigest()
    return replace(entry, turn=replace(entry.turn, key=f"{entry.turn.key}/{own}"))


def _shared_start(transcript: Path) -> tuple[Fork | None, int]:
    """Finds the chats of which this may be a duplicate, and counts the rows that it shares with them.

    Nothing marks a duplicate. Two chats may well open alike, but hardly with the same answer in the same minute, or
    with the same answers to two requests.
    """
    folder = next((parent for parent in transcript.parents if parent.name == layout.TRANSCRIPTS), None)
    others = [path for shape in ("*.jsonl", "*/*.jsonl") for path in folder.glob(shape)] if folder else []
    shared, opening, chat = {}, _opening(transcript), layout.chat_of(transcript)
    for other in (path for path in others if layout.chat_of(path) != chat and _opening(path) == opening):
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
