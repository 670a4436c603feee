"""Gathers what a transcript tells beside its turns: its title, pull request and parent, and its edits' lines."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from backstory.capture import formats, line_marks
from backstory.capture.blackouts import Blackouts
from backstory.capture.forks import Originals
from backstory.core.recording import Details, LineMarks, Transcript
from backstory.core.records import USER
from backstory.hosts.base import Entry, Said
from backstory.hosts.known import host_named
from backstory.memory.engine import LocalEngine
from backstory.storage import state, transcripts

# A key of the state: the last of the transcripts from before the upgrade that has been read for its details.
_READ_TO = "details_read_to"
_ADDRESS = re.compile(r"https?://[\w.:-]+/[\w./~%+-]{1,300}")


def updated(details: Details, entries: Iterable[Entry], originals: Originals) -> Details:
    """Returns the details with what these later entries add."""
    for entry in entries:
        if isinstance(entry, Said) and (fork := entry.copied_from) and fork.parent and fork.is_certain:
            details = replace(details, parent=fork.parent, planned_at=None)
            if entry.turn.speaker == USER and entry.turn.text:
                # Where the parent has the same words twice, there is no telling which was copied.
                keys = {entry.turn.key or ""} if fork.keeps_keys else originals.of(entry)
                details = replace(details, forked_after=min(keys) if len(keys) == 1 else "")
        elif isinstance(entry, Details):
            given = {name: value for name, value in asdict(entry).items() if value}
            if details.is_named_by_the_user and not entry.is_named_by_the_user:
                given.pop("title", None)
            if not _ADDRESS.fullmatch(entry.pull_request):
                given.pop("pull_request", None)
            details = replace(details, **given)
    return details


class DetailKeeper:
    def __init__(self, memory: LocalEngine, blackouts: Blackouts) -> None:
        self._memory, self._blackouts, self._key = memory, blackouts, b""
        # A fork names its parent before it has a turn of its own, and so before it has a conversation here.
        self.waiting: dict[str, Details] = {}
        self.reading_the_past = memory.scheduler.add("details", self._read_the_next)
        with suppress(OSError):  # A full disk must not end recall.
            self._key, is_new = line_marks.key_in(memory.home)
            if is_new and memory.read(transcripts.totals)[0]:
                memory.write(state.put, _READ_TO, "")
        self.reading_the_past.wake()

    def marks(self, transcript: Transcript, turns: Sequence[Said]) -> dict[str, LineMarks]:
        return line_marks.of_edits(self._key, transcript, turns) if self._key else {}

    def vetted(self, transcript: Transcript, details: Details, since: datetime | None) -> Details:
        """Takes out a title and a pull request that may be from a time when recording was off. Their rows bear none."""
        if not (details.title or details.pull_request):
            return details
        read_to = self._memory.read(state.get, _READ_TO)
        # Only a reading of the whole transcript can tell whether an earlier release left turns of it out.
        is_unread = read_to is not None and transcript.path > read_to
        return replace(details, title="", pull_request="") if is_unread or self._was_off(transcript, since) else details

    def _was_off(self, transcript: Transcript, since: datetime | None) -> bool:
        until = datetime.fromtimestamp(host_named(transcript.host).lines(Path(transcript.path)).modified() / 1e9, UTC)
        return bool(transcript.muted_until) or any(
            one.began <= until and not (since and one.ended and one.ended < since)
            for one in self._blackouts.of(transcript.folder, transcript.checkout)
        )

    def read_the_past(self) -> None:
        while self._read_the_next() is not None:
            pass

    def _read_the_next(self) -> float | None:
        if (read_to := self._memory.read(state.get, _READ_TO)) is None:
            return None
        later = (one for one in self._memory.read(transcripts.every) if one.path > read_to)
        if transcript := min(later, key=lambda one: one.path, default=None):
            with suppress(OSError):
                self._read(transcript)
        self._memory.write(state.put, _READ_TO, transcript.path if transcript else None)
        return 0

    def _read(self, transcript: Transcript) -> None:
        host, main = host_named(transcript.host), Path(transcript.path)
        for path in (main, *sorted(host.companions(main))):
            details, keys, edits, since = Details(), list[str](), list[Said](), None
            originals = Originals(self._memory, host, path, Path(transcript.top))
            for entry in formats.entries_in(host, path, Path(transcript.top)):
                self._memory.right_of_way.give_way()
                details = updated(details, [entry], originals)
                if isinstance(entry, Said) and entry.turn.key:
                    keys.append(entry.turn.key)
                    edits += [entry] * any(entry.change)
                    since = since or entry.turn.at
            if self._was_off(transcript, since):
                details = replace(details, title="", pull_request="")
            self._memory.intake.describe(transcript.conversation, details, self.marks(transcript, edits), keys)
