"""Reads a transcript on from its cursor, in stretches that are each stored at once. It needs no database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from backstory.capture import formats
from backstory.capture.missed import MissedTurns
from backstory.core.recording import Cursor
from backstory.core.records import USER
from backstory.hosts import lines
from backstory.hosts.base import LEFT_OUT, MALFORMED, Entry, Host, Said

# Transactions stay short, so that other writes never wait long.
TURNS_PER_STRETCH = 200


@dataclass(frozen=True, slots=True)
class Stretch:
    rows: list[tuple[int, Sequence[Entry]]]  # Where each new row ends, and what it holds.
    cursor: Cursor  # As it stands after these rows.
    bad_lines: int


class Reading:
    """One pass over a file. After it, `missed` is for the next pass, in which a live conversation goes on."""

    def __init__(self, host: Host, top: Path, cursor: Cursor, *, is_a_companion: bool, is_finished: bool) -> None:
        self._reader = host.reader(top, Path(cursor.path))
        self._cursor, self._is_finished = cursor, is_finished
        self._has_turns, self._misses_turns = cursor.has_turns or is_a_companion, False
        self._has_a_long_line = formats.TOO_LONG in cursor.problem
        self.missed = MissedTurns()

    def stretches(self, file: IO[bytes], modified: int, give_way: Callable[[], None]) -> Iterator[Stretch]:
        rows, turns, bad_lines = list[tuple[int, Sequence[Entry]]](), 0, 0
        known_to = read_to = self._cursor.read_to
        for start, end, row in lines.rows(file, self._cursor.resume_at):
            give_way()
            is_new, is_bad = end > known_to, row is None
            entries: Sequence[Entry] = ()
            try:
                entries = () if row is None else self._reader.read(row, start)
            except MALFORMED:
                is_bad = True
            self._look_for_gaps(row, entries, is_new=is_new, is_too_long=end - start > lines.LONGEST_LINE)
            read_to, bad_lines = max(read_to, end), bad_lines + (is_new and is_bad)
            if is_new and any(one is not LEFT_OUT for one in entries):
                rows.append((end, entries))
                turns += sum(isinstance(one, Said) for one in entries)
            if turns >= TURNS_PER_STRETCH:
                yield Stretch(rows, self._moved(file, read_to, 0), bad_lines)
                rows, turns, bad_lines = [], 0, 0
        yield Stretch(rows, self._moved(file, read_to, modified), bad_lines)

    def _look_for_gaps(
        self, row: lines.Row | None, entries: Sequence[Entry], *, is_new: bool, is_too_long: bool
    ) -> None:
        if is_too_long:
            self._has_a_long_line = True
            self.missed.pass_over()
        elif is_new and row is not None:
            self.missed.see(row, entries)
        if not self._has_turns:
            spoken = [one.turn for one in entries if isinstance(one, Said) and one.turn.text]
            self._has_turns = any(turn.speaker == USER for turn in spoken)
            is_known = spoken or LEFT_OUT in entries
            self._misses_turns |= row is None or (not is_known and formats.looks_like_a_turn(row))

    def _moved(self, file: IO[bytes], read_to: int, modified: int) -> Cursor:
        """`modified` is 0 before the file's end, so that a reading that is cut off goes on later."""
        unfinished = self._reader.unfinished_since()
        return replace(
            self._cursor,
            read_to=read_to,
            resume_at=read_to if unfinished is None else unfinished,
            checksum=lines.checksum(file, read_to),
            modified=modified,
            has_turns=self._has_turns,
            problem=self._problem(is_at_its_end=bool(modified)),
        )

    def _problem(self, *, is_at_its_end: bool) -> str:
        if self._misses_turns and not self._has_turns and not self._has_a_long_line:
            return formats.NOT_UNDERSTOOD
        has_changed = self.missed.are_likely if is_at_its_end and self._is_finished else self.missed.are_certain
        reasons = {
            formats.CHANGED: has_changed or formats.CHANGED in self._cursor.problem,
            formats.TOO_LONG: self._has_a_long_line,
        }
        return ", and ".join(filter(reasons.get, reasons))
