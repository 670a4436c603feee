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
from backstory.hosts.base import MALFORMED, Entry, Said
from backstory.hosts.known import host_named
from backstory.memory.engine import LocalEngine
from backstory.storage import kept_out, state, transcripts

# A key of the state: the last of the transcripts from before the upgrade that has been read for its details.
_READ_TO = "details_read_to"
_PRIVATE = re.compile(r"(?i)<\s*private\b")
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
        if not (self._key and any(any(said.change) for said in turns)):
            return {}
        known = self._memory.screening.secrets(transcript.conversation).finder
        return line_marks.of_edits(self._key, transcript, turns, known)

    def has_gaps(self, transcript: Transcript, details: Details, turns: Sequence[Said], since: datetime | None) -> bool:
        """Tells whether the host has seen words that stay out. `since` is when the rows with these details began."""
        keys = {said.turn.key for said in turns if said.turn.key}
        return (
            any(_PRIVATE.search(said.turn.text) for said in turns)
            or bool(self._memory.read(kept_out.turns_among, keys))
            # The rows of a title and a pull request bear no time, and may have been written in a pause.
            or bool((details.title or details.pull_request) and self._was_off(transcript, since))
        )

    def vetted(self, transcript: Transcript, details: Details) -> Details:
        """Leaves the title to a reading of the whole transcript, if an earlier release may have left turns out."""
        read_to = self._memory.database.state(_READ_TO)
        return (
            replace(details, title="", pull_request="")
            if read_to is not None and transcript.path > read_to
            else details
        )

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
        if transcript := self._memory.read(transcripts.first_after, read_to):
            with suppress(OSError, *MALFORMED):
                self._read(transcript)
        self._memory.write(state.put, _READ_TO, transcript.path if transcript else None)
        return 0

    def _read(self, transcript: Transcript) -> None:
        host, main = host_named(transcript.host), Path(transcript.path)
        for path in (main, *sorted(host.companions(main))):
            originals, entries = Originals(self._memory, host, path, Path(transcript.top)), list[Entry]()
            for entry in formats.entries_in(host, path, Path(transcript.top)):
                self._memory.right_of_way.give_way()
                entries.append(replace(entry, command="", output="") if isinstance(entry, Said) else entry)
            details, turns = updated(Details(), entries, originals), [one for one in entries if isinstance(one, Said)]
            for turn in (one.turn for one in turns if one.was_expanded):
                self._memory.misheard.shorten(transcript.conversation, turn.key or "", turn.text)
            has_gaps = self.has_gaps(transcript, details, turns, next((one.turn.at for one in turns), None))
            self._memory.intake.describe(
                None, transcript.conversation, details, self.marks(transcript, turns), has_gaps=has_gaps
            )
