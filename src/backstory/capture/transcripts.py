"""Stores what is new in a transcript, once."""

import io
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from backstory.capture import formats, stand_ins
from backstory.capture.blackouts import Blackouts
from backstory.capture.details import DetailKeeper, updated
from backstory.capture.folders import Folders
from backstory.capture.forks import Copies
from backstory.capture.missed import MissedTurns
from backstory.capture.overlooked import Overlooked
from backstory.capture.projects import Projects, is_off_the_record
from backstory.capture.worktrees import Worktrees
from backstory.core.recording import Cursor, Details, Imported, Transcript
from backstory.core.records import USER, Turn
from backstory.core.settings import Settings
from backstory.hosts import lines
from backstory.hosts.base import LEFT_OUT, MALFORMED, Compacted, Entry, Injected, Interrupted, Said, Undone
from backstory.hosts.known import host_named
from backstory.memory.drafts import Draft
from backstory.memory.engine import Engine
from backstory.storage import kept_out, memories, transcripts
from backstory.text.blocks import ids_in
from backstory.text.redact import MARK

# Transactions stay short, so that other writes never wait long.
TURNS_PER_COMMIT = 200
LONGEST_SEARCHED = 100_000


@dataclass(slots=True)
class _Batch:
    said: list[Said] = field(default_factory=list)
    withheld: list[Said] = field(default_factory=list)  # Made while paused, or in an excluded folder.
    held_from: int | None = None  # After a compaction, the first turn that the conversation still holds.
    interruptions: list[datetime] = field(default_factory=list)
    rewinds: list[Undone] = field(default_factory=list)
    injected_ids: list[str] = field(default_factory=list)
    details: Details = field(default_factory=Details)
    has_gaps: bool = False  # Some of what the host saw stays out.


@dataclass(slots=True)
class Captured:
    """What has been stored from transcripts so far. It cannot be recalled until it is published."""

    numbers: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    by_transcript: defaultdict[Transcript, list[int]] = field(default_factory=lambda: defaultdict(list))
    imported: bool = False
    refills: bool = False  # The database has lost some of what it had read.
    bad_lines: int = 0
    skipped: list[str] = field(default_factory=list)  # Could not be read.
    not_understood: list[str] = field(default_factory=list)

    def summary(self) -> Imported:
        stored = sum(map(len, self.numbers.values()))
        return Imported(memories=stored, bad_lines=self.bad_lines, skipped=(*self.skipped, *self.not_understood))


class Transcripts:
    def __init__(self, memory: Engine, projects: Projects, blackouts: Blackouts, details: DetailKeeper) -> None:
        self._memory, self._projects, self._blackouts, self._details = memory, projects, blackouts, details
        self._reading: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
        # A live conversation's question and its answer are read at different looks.
        self._missed: dict[str, MissedTurns] = {}

    def look(self, transcript: Transcript, settings: Settings, captured: Captured) -> None:
        if is_off_the_record(transcript, settings):
            return
        host, main = host_named(transcript.host), Path(transcript.path)
        companions = (one for one in host.companions(main) if not stand_ins.was_read_elsewhere(self._memory, host, one))
        paths = (main, *sorted(companions))
        if doubtful := stand_ins.doubtful_keys(self._memory, host, transcript, paths):
            self._memory.write(kept_out.bury_turns, doubtful)
        overlooked = Overlooked(self._memory, self._blackouts, transcript)
        for path in paths:
            try:
                with self._reading[path]:
                    self._look_at(path, transcript, overlooked, settings, captured)
            except FileNotFoundError:
                pass  # A new conversation has no file yet.
            except OSError as error:
                self.pass_over(path, str(error.strerror), captured.skipped)

    def pass_over(self, path: Path, reason: str, reasons: list[str]) -> None:
        """Records why a transcript was skipped, for `status` and `doctor`."""
        reasons.append(f"{path}: {reason}")
        if (cursor := self._memory.read(transcripts.cursor, str(path))).problem != reason:
            self._memory.write(transcripts.save, replace(cursor, problem=reason, modified=0))

    def _look_at(
        self, path: Path, transcript: Transcript, overlooked: Overlooked, settings: Settings, captured: Captured
    ) -> None:
        source, cursor = host_named(transcript.host).lines(path), self._memory.read(transcripts.cursor, str(path))
        # An import tries again what was not understood, since this may be a later version.
        tries_again = bool(cursor.problem) and (captured.imported or not formats.is_partial(cursor.problem))
        if source.is_as_it_was(cursor.read_to, cursor.modified) and not (tries_again and captured.imported):
            return
        modified = source.modified()
        with source.opened() as file:
            # A file that changed without growing was rewritten too. Turn keys keep it from doubling.
            has_grown = file.seek(0, io.SEEK_END) > cursor.read_to
            if not has_grown or tries_again or lines.checksum(file, cursor.read_to) != cursor.checksum:
                cursor = Cursor(path=str(path))
            self._read(file, cursor, modified, transcript, overlooked, settings, captured)

    def _read(
        self,
        file: IO[bytes],
        cursor: Cursor,
        modified: int,
        transcript: Transcript,
        overlooked: Overlooked,
        settings: Settings,
        captured: Captured,
    ) -> None:
        reader = host_named(transcript.host).reader(Path(transcript.top), Path(cursor.path))
        batch, read_to, bad_lines = _Batch(), cursor.read_to, 0
        unread_since = datetime.fromtimestamp(cursor.modified / 1e9, UTC) if cursor.modified else None
        excluded, path = Folders(settings.retain.exclude), Path(cursor.path)
        copies = Copies(self._memory, host_named(transcript.host), transcript, path, settings.retain.exclude)
        blackouts, ended = (
            self._blackouts.of(transcript.folder, transcript.checkout),
            self._blackouts.ended_exclusions(),
        )

        def is_withheld(said: Said, end: int) -> bool:
            if copies.originals.of(said):
                return False  # It is not stored from here, and its key may be the original's.
            if overlooked.stays_out(path, said):
                return True
            at = said.turn.at or self._memory.clock()
            return any(
                self._blackouts.covers(one, path, end, said, is_followed=transcript.followed) for one in blackouts
            ) or any(
                folders.are_touched_by(said, transcript.top)
                for folders in (excluded, *(folders for one, folders in ended if one.covers(at)))
            )

        has_turns, misses_turns = cursor.has_turns or cursor.path != transcript.path, False
        missed = (self._missed.pop(cursor.path, None) if cursor.read_to else None) or MissedTurns()
        has_a_long_line, worktrees = formats.TOO_LONG in cursor.problem, self._worktrees(transcript)

        def problem(*, is_at_its_end: bool) -> str:
            if misses_turns and not has_turns and not has_a_long_line:
                return formats.NOT_UNDERSTOOD
            has_changed = missed.are_likely if is_at_its_end and captured.imported else missed.are_certain
            reasons = {
                formats.CHANGED: has_changed or formats.CHANGED in cursor.problem,
                formats.TOO_LONG: has_a_long_line,
            }
            return ", and ".join(filter(reasons.get, reasons))

        def commit(modified: int) -> None:
            nonlocal unread_since
            unfinished = reader.unfinished_since()
            moved = replace(
                cursor,
                read_to=read_to,
                resume_at=read_to if unfinished is None else unfinished,
                checksum=lines.checksum(file, read_to),
                modified=modified,
                has_turns=has_turns,
                problem=problem(is_at_its_end=bool(modified)),
                bad_lines=cursor.bad_lines + bad_lines,
            )
            unread_since = unread_since or next((one.turn.at for one in batch.said), None)
            batch.has_gaps = bool(batch.withheld) or self._details.has_gaps(
                transcript, batch.details, batch.said, unread_since
            )
            self._commit(batch, copies, worktrees, moved, transcript, settings, captured)

        for start, end, row in lines.rows(file, cursor.resume_at):
            self._memory.right_of_way.give_way()
            is_new, is_bad = end > cursor.read_to, row is None
            entries: Sequence[Entry] = ()
            try:
                entries = [] if row is None else reader.read(row, start)
                if is_new:
                    batch.details = updated(batch.details, entries, copies.originals)
                    _gather(entries, batch, transcript, partial(is_withheld, end=end))
            except MALFORMED:
                is_bad = True
            if end - start > lines.LONGEST_LINE:
                has_a_long_line = True
                missed.pass_over()
            elif is_new and row is not None:
                missed.see(row, entries)
            if not has_turns:
                has_turns = any(isinstance(one, Said) and one.turn.speaker == USER and one.turn.text for one in entries)
                is_known = any(one is LEFT_OUT or (isinstance(one, Said) and one.turn.text) for one in entries)
                misses_turns |= row is None or (not is_known and formats.looks_like_a_turn(row))
            read_to, bad_lines = max(read_to, end), bad_lines + (is_new and is_bad)
            if len(batch.said) + len(batch.withheld) >= TURNS_PER_COMMIT:
                commit(0)
                batch = _Batch()
        commit(modified)
        if transcript.followed:
            self._missed[cursor.path] = missed
        if reason := problem(is_at_its_end=True):
            captured.not_understood.append(formats.told(path, reason))
        captured.bad_lines += bad_lines

    def _worktrees(self, transcript: Transcript) -> Worktrees:
        def seen() -> Iterator[Path]:
            yield from map(Path, self._memory.read(transcripts.tops_of, transcript.checkout))

        places = self._memory.read(transcripts.known_places)
        foreign = {Path(one.path) for one in places if one.stamp and one.bank != transcript.bank}
        return Worktrees(Path(transcript.top), Path(transcript.checkout), seen(), foreign)

    def _drafts(
        self, batch: _Batch, located: Sequence[Said], bank: str, transcript: Transcript, is_late: bool
    ) -> list[Draft]:
        wanted = [said.turn for said in located]
        # A secret that was given during a pause is still a secret afterwards.
        unstored = [said.turn.text for said in batch.withheld if said.turn.speaker == USER] + [
            text[:LONGEST_SEARCHED]
            for said in (*batch.said, *batch.withheld)
            if MARK in said.turn.text
            for text in (said.command, said.output)
        ]
        screen = self._memory.screening.screen
        return screen(
            bank, transcript.conversation, wanted, from_an_agent=True, is_late=is_late, unstored=unstored
        ).drafts

    def _commit(
        self,
        batch: _Batch,
        copies: Copies,
        worktrees: Worktrees,
        cursor: Cursor,
        transcript: Transcript,
        settings: Settings,
        captured: Captured,
    ) -> None:
        """Stores the turns and moves the cursor together, so a crash neither loses nor doubles anything."""
        conversation, excluded = transcript.conversation, Folders(settings.retain.exclude)
        scope = self._projects.scope(transcript.bank, settings, transcript.host)
        assert scope.bank is not None
        # Copies are drafted too, since a secret in one is still a secret in the fork.
        located = worktrees.located([_without_excluded_files(said, transcript, excluded) for said in batch.said])
        drafts = self._drafts(batch, located, scope.bank, transcript, captured.imported)
        own = copies.sort(batch.said, drafts, batch.held_from or 0)
        marks, details = self._details.marks(transcript, located), self._details.waiting.get(cursor.path, Details())
        details = updated(details, [self._details.vetted(transcript, batch.details)], copies.originals)
        with self._memory.together():
            self._memory.write(kept_out.bury_turns, [said.turn.key for said in batch.withheld if said.turn.key])
            appended = self._memory.intake.append(
                scope.bank,
                conversation,
                self._memory.intake.missing_from(scope.bank, own.drafts) if captured.refills else own.drafts,
                transcript.host,
                history=captured.imported,
                late=captured.refills,
            )
            is_described = self._memory.intake.describe(
                scope.bank, conversation, details, marks, has_gaps=batch.has_gaps
            )
            for at in batch.interruptions:
                self._memory.intake.mark_interrupted(scope.bank, conversation, at)
            for undone in batch.rewinds:
                self._memory.intake.mark_undone(scope.bank, conversation, undone.since, undone.until)
            if batch.held_from is not None and cursor.path == transcript.path:
                # The hook hears of a compaction before the file shows it, and has injected since.
                self._memory.write(transcripts.release, conversation, injected_too=False)
            # A fork holds its parent's turns and injections, though they are stored under the parent.
            holds = self._memory.read(memories.fingerprints, own.held_keys, batch.injected_ids) | own.held_fingerprints
            self._memory.write(transcripts.hold, conversation, holds, injected=False)
            self._memory.write(transcripts.save, cursor)
        self._details.waiting.pop(cursor.path, None)
        if details != Details() and not is_described:
            self._details.waiting[cursor.path] = details
        if appended:
            captured.numbers[appended.bank_id] += appended.numbers
            captured.by_transcript[transcript] += appended.numbers


def _gather(
    entries: Sequence[Entry], batch: _Batch, transcript: Transcript, is_withheld: Callable[[Said], bool]
) -> None:
    for entry in entries:
        if isinstance(entry, Compacted):
            batch.held_from, batch.injected_ids = len(batch.said), []
        elif isinstance(entry, Injected):
            batch.injected_ids += ids_in(entry.text)
        elif isinstance(entry, Interrupted):
            batch.interruptions.append(entry.at)
        elif isinstance(entry, Undone):
            batch.rewinds.append(entry)
        elif not isinstance(entry, Said):
            continue
        elif is_withheld(entry):
            batch.withheld.append(entry)
        elif _is_wanted(entry.turn, transcript):
            batch.said.append(entry)


def _without_excluded_files(said: Said, transcript: Transcript, excluded: Folders) -> Said:
    files = tuple(file for file in said.turn.files if not excluded.cover(Path(transcript.top, file)))
    return said if files == said.turn.files else replace(said, turn=replace(said.turn, files=files))


def _is_wanted(turn: Turn, transcript: Transcript) -> bool:
    muted = transcript.followed and transcript.muted_until and turn.at and turn.at <= transcript.muted_until
    return (transcript.tool_calls or turn.kind == "message") and not muted
