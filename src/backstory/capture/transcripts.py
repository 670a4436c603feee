"""Stores what is new in a transcript, once."""

import io
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from backstory.capture import formats, read_ahead, stand_ins
from backstory.capture.blackouts import Blackouts
from backstory.capture.commit_screen import changes_only
from backstory.capture.details import DetailKeeper, updated
from backstory.capture.folders import Folders
from backstory.capture.forks import Copies
from backstory.capture.missed import MissedTurns
from backstory.capture.overlooked import Overlooked
from backstory.capture.projects import Projects, is_off_the_record
from backstory.capture.stretches import Reading, Stretch
from backstory.capture.worktrees import Worktrees
from backstory.core.recording import Cursor, Details, Imported, Transcript
from backstory.core.records import USER, Turn
from backstory.core.settings import Settings
from backstory.hosts import lines
from backstory.hosts.base import MALFORMED, Compacted, Entry, Injected, Interrupted, Said, Undone
from backstory.hosts.known import host_named
from backstory.memory.drafts import Draft, Drafted
from backstory.memory.engine import Engine
from backstory.storage import kept_out, memories, transcripts
from backstory.text.blocks import ids_in
from backstory.text.redact import MARK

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
    ready: Drafted = field(default_factory=dict)
    has_gaps: bool = False  # Some of what the host saw stays out.


@dataclass(slots=True)
class Captured:
    """What has been stored from transcripts so far. It cannot be recalled until it is published."""

    numbers: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    by_transcript: defaultdict[Transcript, list[int]] = field(default_factory=lambda: defaultdict(list))
    imported: bool = False
    ahead: read_ahead.Files = field(default_factory=dict)  # Of the transcript that is next.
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
        host = host_named(transcript.host)
        source, cursor = host.lines(path), self._memory.read(transcripts.cursor, str(path))
        # An import tries again what was not understood, since this may be a later version.
        tries_again = bool(cursor.problem) and (captured.imported or not formats.is_partial(cursor.problem))
        if source.is_as_it_was(cursor.read_to, cursor.modified) and not (tries_again and captured.imported):
            return
        modified, ahead = source.modified(), captured.ahead.get(path)
        with source.opened() as file:
            # A file that changed without growing was rewritten too. Turn keys keep it from doubling.
            has_grown = file.seek(0, io.SEEK_END) > cursor.read_to
            if not has_grown or tries_again or lines.checksum(file, cursor.read_to) != cursor.checksum:
                cursor = Cursor(path=str(path))
            top, is_a_companion = Path(transcript.top), cursor.path != transcript.path
            reading = Reading(host, top, cursor, is_a_companion=is_a_companion, is_finished=captured.imported)
            if cursor.read_to:
                reading.missed = self._missed.pop(cursor.path, reading.missed)
            stretches: Iterable[Stretch] = reading.stretches(file, modified, self._memory.right_of_way.give_way)
            if ahead and not cursor.read_to and (ahead.top, ahead.stretches[-1].cursor.modified) == (top, modified):
                stretches = ahead.stretches
            self._store(stretches, ahead.drafts if ahead else {}, cursor, transcript, overlooked, settings, captured)
        if transcript.followed:
            self._missed[cursor.path] = reading.missed

    def _store(
        self,
        stretches: Iterable[Stretch],
        ready: Drafted,
        cursor: Cursor,
        transcript: Transcript,
        overlooked: Overlooked,
        settings: Settings,
        captured: Captured,
    ) -> None:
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
            at, commit = said.turn.at or self._memory.clock(), said.turn.step.commit if said.turn.step else ""
            return any(
                self._blackouts.covers(one, path, end, said, is_followed=transcript.followed) for one in blackouts
            ) or any(
                folders.are_touched_by(said, transcript.top) or changes_only(folders, Path(transcript.top), commit)
                for folders in (excluded, *(folders for one, folders in ended if one.covers(at)))
            )

        worktrees = self._worktrees(transcript)
        for stretch in stretches:
            batch, bad_lines = _Batch(ready=ready), stretch.bad_lines
            for end, entries in stretch.rows:
                try:
                    batch.details = updated(batch.details, entries, copies.originals)
                    _gather(entries, batch, transcript, partial(is_withheld, end=end))
                except MALFORMED:
                    bad_lines += 1
            cursor = replace(stretch.cursor, bad_lines=cursor.bad_lines + bad_lines)
            unread_since = unread_since or next((one.turn.at for one in batch.said), None)
            batch.has_gaps = bool(batch.withheld) or self._details.has_gaps(
                transcript, batch.details, batch.said, unread_since
            )
            self._commit(batch, copies, worktrees, cursor, transcript, settings, captured)
            captured.bad_lines += bad_lines
        if cursor.problem:
            captured.not_understood.append(formats.told(path, cursor.problem))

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
        screen = partial(self._memory.screening.screen, bank, transcript.conversation, from_an_agent=True)
        return screen(wanted, is_late=is_late, unstored=unstored, ready=batch.ready).drafts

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
