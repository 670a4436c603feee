"""Pauses and exclusions. What is written during one stays out for good.

A turn's own time cannot be trusted, since clocks get put back. So each blackout notes how far every transcript and
note had got when it began, and at its end all that was added is put on record as kept out.
"""

import hashlib
import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from backstory.capture import formats, git, markdown
from backstory.capture.checkout import inspect
from backstory.capture.commit_screen import CommitScreen
from backstory.capture.folders import Folders
from backstory.capture.forks import Originals
from backstory.core.home import write_atomically
from backstory.core.recording import Blackout
from backstory.hosts import lines
from backstory.hosts.base import MALFORMED, Host, Said
from backstory.hosts.known import HOSTS, host_named
from backstory.memory.engine import Engine
from backstory.storage import kept_out, learning, state, transcripts
from backstory.text.sentences import marks_of

# In a file that no hook has named, a turn this much older than a pause is history that was copied in.
COPIED_IN = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class _Start:
    sizes: dict[str, int]  # By the hash of a transcript's path.
    note_lines: frozenset[str]
    # For a transcript whose new rows need not come last, the keys of its turns in place of its size.
    keys: dict[str, frozenset[str]]

    def had(self, path: Path, row_end: int, said: Said) -> bool:
        keys = self.keys.get(_digest(path))
        return row_end <= self.sizes.get(_digest(path), 0) if keys is None else said.turn.key in keys


class Blackouts:
    def __init__(self, memory: Engine) -> None:
        self._memory, self._home = memory, memory.home
        self._lock = threading.RLock()
        self._excluded: Sequence[str] | None = None
        self._withheld_to: dict[Path, int] = {}

    def set_paused(self, paused: bool) -> None:
        with self._lock:
            pauses = [one for one in self._open() if not one.folder]
            if paused and not pauses:
                self._begin(Blackout(self._memory.clock()))
            for pause in [] if paused else pauses:
                self._end(replace(pause, ended=self._memory.clock()))

    def follow(self, excluded: Sequence[str]) -> None:
        """Begin and end exclusions as the settings have changed, by a command or by hand."""
        if excluded == self._excluded:
            return
        with self._lock:
            changed_at = self._memory.clock()
            with suppress(FileNotFoundError):
                changed_at = min(changed_at, datetime.fromtimestamp(self._home.settings.stat().st_mtime, UTC))
            exclusions = {one.folder: one for one in self._open() if one.folder}
            is_inherited = self._memory.database.state(kept_out.EXCLUSIONS_INHERITED) is not None
            for folder in set(excluded) - exclusions.keys():
                self._begin(Blackout(datetime.fromtimestamp(0, UTC) if is_inherited else changed_at, folder=folder))
            if is_inherited:
                self._memory.database.set_state(kept_out.EXCLUSIONS_INHERITED, None)
            for folder in exclusions.keys() - set(excluded):
                began = exclusions[folder].began
                self._end(replace(exclusions[folder], ended=changed_at if changed_at > began else self._memory.clock()))
            self._excluded = excluded

    def withhold(self, host: Host, transcript: Path, folder: Path) -> None:
        """Keeps out the turns of a conversation in an excluded folder, which may be renamed before that ends."""
        with self._lock:
            checkout = inspect(folder)
            for blackout in (one for one in self.of(folder, checkout.path) if one.folder and not one.ended):
                for path in (transcript, *host.companions(transcript)):
                    self._withheld_to[path] = self._bury_turns(blackout, host, path, self._withheld_to.get(path, 0))
                key, began = f"excluded:{checkout.stamp}", blackout.began.isoformat()
                is_whole = Folders([blackout.folder]).cover(checkout.top, checkout.path)
                if is_whole and checkout.stamp and self._memory.read(state.get, key) != began:
                    self._memory.write(state.put, key, began)

    def of_commits(self, top: Path) -> CommitScreen:
        every = self._memory.read(kept_out.blackouts)
        # Pauses cover every repository, so without an exclusion a briefing need not ask git which this is.
        whole = self._of_a_repository(top) if any(one.folder for one in every) else every
        return CommitScreen(top, whole, [one for one in every if one.folder and one not in whole])

    def _of_a_repository(self, top: Path) -> list[Blackout]:
        """Returns a recorded repository's blackouts. An exclusion under another path ends when it is first seen."""
        checkout = inspect(top)
        found = self.of(top, checkout.path)
        if not (times := (self._memory.read(state.get, key := f"excluded:{checkout.stamp}") or "").split()):
            return found
        if len(times) == 1:
            ends = [one.ended for one in found if one.folder and one.ended]
            times.append(max(ends, default=self._memory.clock()).isoformat())
            self._memory.write(state.put, key, " ".join(times))
        return [*found, Blackout(datetime.fromisoformat(times[0]), datetime.fromisoformat(times[1]))]

    def of(self, *folders: Path | str) -> list[Blackout]:
        """Returns every pause, and every exclusion that covers one of these folders."""
        found = self._memory.read(kept_out.blackouts)
        return [one for one in found if not one.folder or Folders([one.folder]).cover(*folders)]

    def ended_exclusions(self) -> list[tuple[Blackout, Folders]]:
        return [
            (one, Folders([one.folder])) for one in self._memory.read(kept_out.blackouts) if one.folder and one.ended
        ]

    def covers(self, blackout: Blackout, path: Path, row_end: int, said: Said, *, is_followed: bool) -> bool:
        """Tells whether a turn is in a blackout. For an ended one only times count: its other turns are on record."""
        at = said.turn.at or self._memory.clock()
        start = _read_start(self._file_of(blackout))
        was_there = start is not None and start.had(path, row_end, said)
        # A turn that was there already and bears a time to come got that from a clock which ran fast.
        if blackout.covers(at) and not (was_there and at > self._memory.clock()):
            return True
        if start is None or was_there:
            return False
        if blackout.folder:
            return not (blackout.ended and at > blackout.ended)  # A change by hand may be noticed late.
        return is_followed or at > blackout.began - COPIED_IN

    def _open(self) -> list[Blackout]:
        return [one for one in self._memory.read(kept_out.blackouts) if not one.ended]

    def _begin(self, blackout: Blackout) -> None:
        sizes = {_digest(path): _size(host, path) for host, main, _ in self._transcripts() for path in main}
        sorted_by_time = (
            (host, paths[0])
            for host, paths, is_followed in self._transcripts()
            if is_followed and isinstance(host.lines(paths[0]), lines.Converted)
        )
        keys = {_digest(path): _turn_keys(host, path) for host, path in sorted_by_time}
        notes = [
            line_key(path, line) for folder in self._note_folders() for path, text in _notes(folder) for line in text
        ]
        with suppress(OSError):  # Times alone will have to do.
            write_atomically(self._file_of(blackout), json.dumps([sizes, notes, keys]).encode())
        self._memory.write(kept_out.bury_blackout, blackout)

    def _end(self, blackout: Blackout) -> None:
        start, folders = _read_start(self._file_of(blackout)), Folders(filter(None, [blackout.folder]))
        note_folders = set() if folders else self._note_folders()
        for host, paths, is_followed in self._transcripts():
            grown = [path for path in paths if not start or _size(host, path) != start.sizes.get(_digest(path), 0)]
            if grown and folders:
                if not (checkout := _checkout_if_covered(host, paths[0], folders)):
                    continue
                note_folders.update(filter(None, [host.memory_folder(checkout, paths[0])]))
            for path in grown:
                self._bury_turns(blackout, host, path, 0, is_followed=is_followed)
        with self._memory.together():
            for place in (place for place in self._memory.read(transcripts.known_places) if folders.cover(place.path)):
                note_folders.update(filter(None, (one.memory_folder(Path(place.path), None) for one in HOSTS.values())))
            added = [pair for folder in note_folders for pair in _added_to_notes(blackout, start, folder)]
            self._memory.write(kept_out.bury_lines, [line_key(*pair) for pair in added])
            self._memory.write(
                kept_out.bury_sentences, (mark for _, line in added for mark in marks_of(line)), self._memory.clock()
            )
            # Compared with the next commit, a draft would show what was changed meanwhile.
            self._memory.write(learning.drop_drafts)
            self._memory.write(kept_out.bury_blackout, blackout)
        self._file_of(blackout).unlink(missing_ok=True)

    def _bury_turns(self, blackout: Blackout, host: Host, path: Path, offset: int, *, is_followed: bool = True) -> int:
        """Records the keys of the turns that the blackout covers, and returns the offset from which to go on."""
        keys = []
        with suppress(OSError), host.lines(path).opened() as file:
            reader, originals = host.reader(Path("/"), path), Originals(self._memory, host, path, Path("/"))
            for start, end, row in lines.rows(file, offset := offset if offset <= _size(host, path) else 0):
                with suppress(*MALFORMED):
                    # A copy may have its original's key, and it is no reason to keep the original out.
                    entries = reader.read(row or {}, start)
                    said = [one for one in entries if isinstance(one, Said) and not originals.of(one)]
                    keys += [
                        one.turn.key for one in said if self.covers(blackout, path, end, one, is_followed=is_followed)
                    ]
                offset = end
            offset = offset if (unfinished := reader.unfinished_since()) is None else unfinished
        if keys:
            self._memory.write(kept_out.bury_turns, filter(None, keys))
        return offset

    def _transcripts(self) -> Iterator[tuple[Host, list[Path], bool]]:
        """Yields each conversation's host, its files (the main one first) and whether a hook has named it."""
        followed = {Path(one.path): host_named(one.host) for one in self._memory.read(transcripts.followed)}
        every = {path: host for host in HOSTS.values() for path in host.history()} | followed
        return ((host, [path, *host.companions(path)], path in followed) for path, host in every.items())

    def _note_folders(self) -> set[Path]:
        checkouts = [Path(place.path) for place in self._memory.read(transcripts.known_places)]
        chosen = (host.memory_folder(checkout, None) for host in HOSTS.values() for checkout in checkouts)
        return {*filter(None, chosen), *(folder for host in HOSTS.values() for folder in host.memory_folders())}

    def _file_of(self, blackout: Blackout) -> Path:
        return self._home.blackouts / f"{_digest((blackout.began.timestamp(), blackout.folder))}.json"


def line_key(note: Path, line: str) -> str:
    return _digest(f"{note} {line.strip()}")


@lru_cache(maxsize=8)
def _parsed_start(path: Path, _modified: int) -> _Start:
    sizes, note_lines, *keys = json.loads(path.read_bytes())  # A pause that an earlier release began has no keys.
    return _Start(sizes, frozenset(note_lines), {name: frozenset(some) for one in keys for name, some in one.items()})


def _read_start(path: Path) -> _Start | None:
    with suppress(OSError, ValueError):
        return _parsed_start(path, path.stat().st_mtime_ns)
    return None


def _checkout_if_covered(host: Host, transcript: Path, folders: Folders) -> Path | None:
    with suppress(OSError, git.TooSlow):
        if folder := formats.origin(host, transcript)[1]:
            return checkout if folders.cover(folder, checkout := inspect(folder).path) else None
    return None


def _added_to_notes(blackout: Blackout, start: _Start | None, folder: Path) -> Iterator[tuple[Path, str]]:
    for path, text in _notes(folder):
        is_new = blackout.covers(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        for line in text:
            if line_key(path, line) not in start.note_lines if start else is_new:
                yield path, line


def _notes(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    for path, _ in markdown.listed(folder):
        with suppress(OSError, ValueError):
            yield path, [line for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def _turn_keys(host: Host, path: Path) -> list[str | None]:
    with suppress(OSError):
        return [said.turn.key for said in formats.turns_in(host, path, Path("/"))]
    return []


def _size(host: Host, path: Path) -> int:
    with suppress(OSError):
        return host.lines(path).size()
    return 0


def _digest(name: object) -> str:
    return hashlib.blake2b(os.fsencode(str(name)), digest_size=8).hexdigest()
