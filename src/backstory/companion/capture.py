"""Stores what is new in a transcript, once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from backstory.companion import lines
from backstory.companion.blackouts import Blackouts
from backstory.companion.folders import Folders
from backstory.companion.injection import ids_in
from backstory.companion.projects import Projects, is_off_the_record
from backstory.engine import retain
from backstory.engine.engine import Engine
from backstory.hosts import host_named
from backstory.hosts.base import MALFORMED, Compacted, Entry, Injected, Said
from backstory.records import USER, Imported, Turn
from backstory.settings import Settings
from backstory.store import conversations, kept_out, memories
from backstory.store.conversations import Cursor, Transcript
from backstory.text.redact import MARK

# Short transactions, so that other writes never wait long.
TURNS_PER_COMMIT = 200
LONGEST_SEARCHED = 100_000


@dataclass(slots=True)
class _Batch:
    said: list[Said] = field(default_factory=list)
    withheld: list[Said] = field(default_factory=list)  # Made while paused, or in an excluded folder.
    held_from: int | None = None  # After a compaction, the first turn that the conversation still holds.
    injected_ids: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Haul:
    """What some looks have stored. It is not recallable until it is published."""

    numbers: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    by_transcript: defaultdict[Transcript, list[int]] = field(default_factory=lambda: defaultdict(list))
    imported: bool = False
    refills: bool = False  # The database has lost some of what it had read.
    bad_lines: int = 0
    skipped: list[str] = field(default_factory=list)

    def summary(self) -> Imported:
        stored = sum(map(len, self.numbers.values()))
        return Imported(memories=stored, bad_lines=self.bad_lines, skipped=tuple(self.skipped))


class Capture:
    def __init__(self, engine: Engine, projects: Projects, blackouts: Blackouts) -> None:
        self._engine, self._projects, self._blackouts = engine, projects, blackouts
        self._reading: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)

    def look(self, transcript: Transcript, settings: Settings, haul: Haul) -> None:
        if is_off_the_record(transcript, settings):
            return
        main = Path(transcript.path)
        for path in (main, *sorted(host_named(transcript.host).companions(main))):
            try:
                with self._reading[path]:
                    self._look_at(path, transcript, settings, haul)
            except FileNotFoundError:
                pass  # A new conversation has no file yet.
            except OSError as error:
                haul.skipped.append(f"{path}: {error.strerror}")

    def _look_at(self, path: Path, transcript: Transcript, settings: Settings, haul: Haul) -> None:
        found = path.stat()
        with self._engine.database.reading() as db:
            cursor = conversations.cursor(db, str(path))
        if not path.is_file() or (found.st_size, found.st_mtime_ns) == (cursor.read_to, cursor.modified):
            return
        with path.open("rb") as file:
            # A file that changed without growing was rewritten too. Turn keys keep it from doubling.
            if found.st_size <= cursor.read_to or lines.checksum(file, cursor.read_to) != cursor.checksum:
                cursor = Cursor(path=str(path))
            self._read(file, replace(cursor, modified=found.st_mtime_ns), transcript, settings, haul)

    def _read(self, file: BinaryIO, cursor: Cursor, transcript: Transcript, settings: Settings, haul: Haul) -> None:
        reader = host_named(transcript.host).reader(Path(transcript.top), Path(cursor.path))
        batch, read_to, bad_lines = _Batch(), cursor.read_to, 0
        excluded, path = Folders(settings.retain.exclude), Path(cursor.path)
        is_check = self._engine.home.is_check(Path(transcript.folder))
        blackouts = [] if is_check else self._blackouts.of(transcript.folder, transcript.checkout)
        ended = [] if is_check else self._blackouts.ended_exclusions()

        def is_withheld(said: Said, end: int) -> bool:
            at = said.turn.at or self._engine.clock()
            return any(
                self._blackouts.covers(one, path, end, said, is_followed=transcript.followed) for one in blackouts
            ) or any(
                folders.are_touched_by(said, transcript.top)
                for folders in (excluded, *(folders for one, folders in ended if one.covers(at)))
            )

        def commit() -> None:
            unfinished = reader.unfinished_since()
            moved = replace(
                cursor,
                read_to=read_to,
                resume_at=read_to if unfinished is None else unfinished,
                checksum=lines.checksum(file, read_to),
                bad_lines=cursor.bad_lines + bad_lines,
            )
            self._commit(batch, moved, transcript, settings, haul)

        for start, end, row in lines.rows(file, cursor.resume_at):
            self._engine.right_of_way.give_way()
            is_new, is_bad = end > cursor.read_to, row is None
            try:
                entries = [] if row is None else reader.read(row, start)
                if is_new:
                    _gather(entries, batch, transcript, partial(is_withheld, end=end))
            except MALFORMED:
                is_bad = True
            read_to, bad_lines = max(read_to, end), bad_lines + (is_new and is_bad)
            if len(batch.said) + len(batch.withheld) >= TURNS_PER_COMMIT:
                commit()
                batch = _Batch()
        commit()
        haul.bad_lines += bad_lines

    def _drafts(self, batch: _Batch, bank: str, transcript: Transcript, settings: Settings) -> list[retain.Draft]:
        def draft(turn: Turn) -> retain.Draft:
            self._engine.right_of_way.give_way()
            return retain.drafted(turn, self._engine.clock())

        excluded = Folders(settings.retain.exclude)
        wanted = [
            replace(turn, files=tuple(file for file in turn.files if not excluded.cover(Path(transcript.top, file))))
            for turn in (said.turn for said in batch.said)
        ]
        # A secret that was given during a pause is still a secret afterwards.
        unstored = [said.turn.text for said in batch.withheld if said.turn.speaker == USER] + [
            text[:LONGEST_SEARCHED]
            for said in (*batch.said, *batch.withheld)
            if MARK in said.turn.text
            for text in (said.command, said.output)
        ]
        screen = self._engine.screening.screen
        return screen(bank, transcript.conversation, wanted, draft, from_an_agent=True, unstored=unstored).drafts

    def _commit(self, batch: _Batch, cursor: Cursor, transcript: Transcript, settings: Settings, haul: Haul) -> None:
        """The turns and the cursor move together, so a crash neither loses nor doubles anything."""
        conversation = transcript.conversation
        scope = self._projects.scope(transcript.bank, settings, transcript.host)
        assert scope.bank is not None
        drafts = self._drafts(batch, scope.bank, transcript, settings)
        with self._engine.database.writing() as db:
            kept_out.bury_turns(db, (said.turn.key for said in batch.withheld if said.turn.key))
            appended = self._engine.intake.append(
                scope.bank,
                conversation,
                self._engine.intake.missing_from(scope.bank, drafts) if haul.refills else drafts,
                transcript.host,
                history=haul.imported or haul.refills or self._engine.home.is_check(Path(transcript.folder)),
            )

            if batch.held_from is not None and cursor.path == transcript.path:
                # The hook hears of a compaction before the file shows it, and has injected since.
                conversations.release(db, conversation, injected_too=False)
            # A fork holds its parent's turns and injections, though they are stored under the parent.
            keys = [draft.key for draft in drafts[batch.held_from :] if draft.key]
            holds = memories.fingerprints(db, keys, batch.injected_ids)
            conversations.hold(db, conversation, holds, injected=False)
            conversations.save(db, cursor)
        if appended:
            haul.numbers[appended.bank_id] += appended.numbers
            haul.by_transcript[transcript] += appended.numbers


def _gather(
    entries: Sequence[Entry], batch: _Batch, transcript: Transcript, is_withheld: Callable[[Said], bool]
) -> None:
    for entry in entries:
        if isinstance(entry, Compacted):
            batch.held_from, batch.injected_ids = len(batch.said), []
        elif isinstance(entry, Injected):
            batch.injected_ids += ids_in(entry.text)
        elif is_withheld(entry):
            batch.withheld.append(entry)
        elif _is_wanted(entry.turn, transcript):
            batch.said.append(entry)


def _is_wanted(turn: Turn, transcript: Transcript) -> bool:
    muted = transcript.followed and transcript.muted_until and turn.at and turn.at <= transcript.muted_until
    return (transcript.tool_calls or turn.kind == "message") and not muted
