"""Stores what is new in a transcript, once."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from backstory.companion import lines
from backstory.companion.injection import ids_in
from backstory.companion.projects import Projects, is_excluded, is_off_the_record
from backstory.engine import retain
from backstory.engine.engine import Engine
from backstory.hosts import host_named
from backstory.hosts.base import MALFORMED, Compacted, Entry, Injected, Said
from backstory.records import Imported
from backstory.settings import Settings
from backstory.store import conversations, erasing, memories
from backstory.store.conversations import Cursor, Transcript

# Short transactions, so that other writes never wait long.
TURNS_PER_COMMIT = 200


@dataclass(slots=True)
class _Batch:
    drafts: list[retain.Draft] = field(default_factory=list)
    held_from: int | None = None  # After a compaction, the first draft that the conversation still holds.
    injected_ids: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Haul:
    """What some looks have stored. It is not recallable until it is published."""

    numbers: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    by_transcript: defaultdict[Transcript, list[int]] = field(default_factory=lambda: defaultdict(list))
    imported: bool = False
    bad_lines: int = 0
    skipped: list[str] = field(default_factory=list)

    def summary(self) -> Imported:
        stored = sum(map(len, self.numbers.values()))
        return Imported(memories=stored, bad_lines=self.bad_lines, skipped=tuple(self.skipped))


class Capture:
    def __init__(self, engine: Engine, projects: Projects) -> None:
        self._engine, self._projects = engine, projects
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
                    self._gather(entries, batch, transcript, settings)
            except MALFORMED:
                is_bad = True
            read_to, bad_lines = max(read_to, end), bad_lines + (is_new and is_bad)
            if len(batch.drafts) >= TURNS_PER_COMMIT:
                commit()
                batch = _Batch()
        commit()
        haul.bad_lines += bad_lines

    def _gather(self, entries: Sequence[Entry], batch: _Batch, transcript: Transcript, settings: Settings) -> None:
        for entry in entries:
            if isinstance(entry, Compacted):
                batch.held_from, batch.injected_ids = len(batch.drafts), []
            elif isinstance(entry, Injected):
                batch.injected_ids += ids_in(entry.text)
            elif _is_wanted(entry, transcript, settings):
                draft = retain.drafted(entry.turn, self._engine.clock())
                batch.drafts += [draft] if draft.rows else []

    def _commit(self, batch: _Batch, cursor: Cursor, transcript: Transcript, settings: Settings, haul: Haul) -> None:
        """The turns and the cursor move together, so a crash neither loses nor doubles anything."""
        conversation = transcript.conversation
        with self._engine.database.writing() as db:
            scope = self._projects.scope(transcript.bank, settings, transcript.host)
            assert scope.bank is not None
            pauses = conversations.paused_periods(db)
            unpaused = [draft for draft in batch.drafts if not draft.falls_in(pauses)]
            erasing.bury(db, [draft.key for draft in batch.drafts if draft.key and draft.falls_in(pauses)])
            appended = self._engine.intake.append(
                scope.bank,
                conversation,
                unpaused,
                transcript.host,
                history=haul.imported or self._engine.home.is_check(Path(transcript.folder)),
            )

            if batch.held_from is not None and cursor.path == transcript.path:
                # The hook hears of a compaction before the file shows it, and has injected since.
                conversations.release(db, conversation, injected_too=False)
            # A fork holds its parent's turns and injections, though they are stored under the parent.
            keys = [draft.key for draft in batch.drafts[batch.held_from :] if draft.key]
            holds = memories.fingerprints(db, keys, batch.injected_ids)
            conversations.hold(db, conversation, holds, injected=False)
            conversations.save(db, cursor)
        if appended:
            haul.numbers[appended.bank_id] += appended.numbers
            haul.by_transcript[transcript] += appended.numbers


def _is_wanted(said: Said, transcript: Transcript, settings: Settings) -> bool:
    wanted_kind = transcript.tool_calls or said.turn.kind == "message"
    muted = transcript.followed and transcript.muted_until and said.turn.at and said.turn.at <= transcript.muted_until
    return wanted_kind and not muted and not is_excluded(said.folder or transcript.folder, settings)
