"""Checks memories against the code as it is now. Git runs in the background; a prompt only looks at files."""

import os
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from backstory.capture import git, line_marks, rewrites
from backstory.capture.folders import Folders
from backstory.core import settings
from backstory.core.exchanges import IN_THE_CODE, Fate
from backstory.core.recording import LineMarks
from backstory.core.records import Hit, Memory
from backstory.hosts.edits import Change
from backstory.memory.engine import Engine
from backstory.storage import memories, passages

# A turn that is read later than this may have seen other files than those on disk.
FRESH = timedelta(minutes=30)
LARGEST_COMPARED, FILES_CHECKED = 1_000_000, 4
FRAGMENTS, _GIVE_WHOLE_LINES = 2, ("claude-code", "codex")
MOST_LINES = 0.8  # Formatters and small fixes change a few lines of any work.
# A history that git could not read to its end is read again after this long.
RETRY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class _Snapshot:
    marks: object
    taken_at: float
    moves: git.Moves
    by_name: dict[str, str | None]  # None: several files have that name.
    unmerged: frozenset[str]  # The branches with commits that HEAD lacks.


class CodeState:
    def __init__(self, service: Engine) -> None:
        self._memory = service
        self._snapshots: dict[Path, _Snapshot] = {}
        self._lock = threading.Lock()

    def stamp(self, top: Path, numbers: Sequence[int]) -> None:
        """Note, for those of these new memories that name files, the commit and what the files hold."""
        naming = self._memory.read(passages.naming_files, numbers)
        if not naming:
            return
        fresh = [
            self._memory.clock() - memory.learned_at < FRESH > memory.learned_at - memory.said_at for memory in naming
        ]
        commits = {is_fresh: git.head(top, None if is_fresh else naming[0].said_at) for is_fresh in set(fresh)}
        stamps: dict[int, dict[str, Any]] = {}
        for memory, is_fresh in zip(naming, fresh, strict=True):
            paths = [self._resolved(top, file) for file in memory.files] if is_fresh else []
            digests = {path: digest for path in paths if (digest := _digest(top, path)) is not None}
            stamps[memory.number] = {
                "commit": commits[is_fresh],
                "digests": digests,
                "branch": memory.branch or (git.branch(top) if is_fresh else None),
            }
        with self._memory.together():
            self._memory.write(memories.update_each, stamps)
            if self._memory.meter.has_model:
                for memory in naming:
                    for path in stamps[memory.number]["digests"] if memory.kind == "edit" else ():
                        secrets = self._memory.screening.secrets_of_bank(memory.bank)
                        rewrites.keep(self._memory, top, path, memory.number, secrets)

    def refresh(self, top: Path, banks: Sequence[str]) -> None:
        with self._lock:
            marks = [_modified(git.own_folder(top) / name) for name in ("HEAD", "logs/HEAD", "index", git.REF_TABLES)]
            last = self._snapshots.get(top)
            if (
                last
                and last.marks == marks
                and (last.moves.is_whole or time.monotonic() < last.taken_at + RETRY_SECONDS)
            ):
                return
            moves, by_name = git.moves(top), dict[str, str | None]()
            for path in moves.touched.difference(moves.renamed_to.values()):
                name = path.rpartition("/")[2]
                by_name[name] = None if name in by_name else path
            self._snapshots[top] = _Snapshot(marks, time.monotonic(), moves, by_name, git.unmerged(top))
            if moves.is_whole:
                self._mark_orphans(top, banks)

    def standing(self, top: Path | None, banks: Sequence[str], fate: Fate | None, memory: Memory) -> str:
        """Says whether an exchange's lines are in this checkout, or else what has become of a memory's files."""
        if top is None or memory.bank not in banks:
            return ""
        branch = git.branch(top)
        if fate is None:
            return self.caveat(top, memory, branch)
        files = {file: top / (self._successor(top, file) or file) for file in {file for file, _ in fate.lines}}
        marks = {file: _marks_in(self._marks_key, file, path, _modified(path)) for file, path in files.items()}
        there, is_from_elsewhere = sum(mark in marks[file] for file, mark in fate.lines), memory.branch != branch
        if there >= MOST_LINES * len(fate.lines):
            return IN_THE_CODE
        if is_from_elsewhere and top in self._snapshots and memory.branch in self._snapshots[top].unmerged:
            return f"it was made on branch {memory.branch}, which is not merged into this one"
        # An edit's first and last line may have been given in part, and such a line is never found.
        is_sure = len(fate.lines) > FRAGMENTS or memory.agent in _GIVE_WHOLE_LINES
        if not is_sure or any((_modified(path) or (0, 0))[1] > LARGEST_COMPARED for path in files.values()):
            return ""
        # They may have moved to another file, where nobody has looked.
        some = f"{there} of its {len(fate.lines)}" if there else "none of its"
        return f"the files that it edited now have {some} lines"

    def marks_of(self, top: Path, file: str, change: Change, *, is_made: bool) -> Iterator[tuple[str, LineMarks]]:
        """Yields an edit's marks under the file's name, and then under each name that it had before."""
        earlier = (old for old in self._moves(top).renamed_to if self._successor(top, old) == file)
        text = _text_of(top / file)
        for name in chain([file], earlier):
            yield name, line_marks.of_a_call(self._marks_key, name, change, text, is_made=is_made)

    @cached_property
    def _marks_key(self) -> bytes:
        return line_marks.stored_key(self._memory.home)

    def with_caveats(self, top: Path, hits: Sequence[Hit]) -> list[Hit]:
        branch = git.branch(top) if hits else None
        return [replace(hit, caveat=self.caveat(top, hit.memory, branch)) for hit in hits]

    def caveat(self, top: Path, memory: Memory, branch: str | None) -> str:
        remarks = list(self._remarks(top, memory))[:FILES_CHECKED]
        # Every branch comes from the trunk, so naming that tells little.
        unremarkable = (None, "HEAD", branch) if memory.files else (None, "HEAD", branch, "main", "master")
        if branch and memory.branch not in unremarkable:
            remarks.append(f"said on branch {memory.branch}")
        return "; ".join(remarks)

    def _remarks(self, top: Path, memory: Memory) -> Iterator[str]:
        moves = self._moves(top)
        for path in self._known_files(top, memory.files, memory.digests)[: 2 * FILES_CHECKED]:
            if (digest := _digest(top, path)) is None:
                successor = self._successor(top, path)
                gone = "deleted" if moves.is_whole else "deleted or renamed"
                if successor and self._is_excluded(top / successor):
                    successor, gone = None, "moved"
                yield f"{path} has since been {f'renamed to {successor}' if successor else gone}"
            elif memory.kind == "note" and digest != memory.digests.get(path, digest):
                yield f"{path} has changed since"

    def _is_excluded(self, path: Path) -> bool:
        return Folders(settings.load(self._memory.home.settings).retain.exclude).cover(path)

    def _moves(self, top: Path) -> git.Moves:
        return self._snapshots[top].moves if top in self._snapshots else git.Moves(set(), {})

    def _resolved(self, top: Path, file: str) -> str:
        """Returns a file's full path in the project, since people often leave out the folder."""
        by_name = self._snapshots[top].by_name if top in self._snapshots else {}
        return by_name.get(file) or file.removeprefix("./")

    def _known_files(self, top: Path, files: Sequence[str], digests: dict[str, int]) -> list[str]:
        """Returns the files that are known to have existed. A name may also be an example, or another project's."""
        touched = self._moves(top).touched
        in_history = (path for file in files if (path := self._resolved(top, file)) in touched)
        return list(dict.fromkeys([*digests, *in_history]))

    def _successor(self, top: Path, path: str) -> str | None:
        renamed_to, seen = self._moves(top).renamed_to, set()
        while path in renamed_to and path not in seen:
            seen.add(path)
            path = renamed_to[path]
            if os.path.exists(top / path):
                return path
        return None

    def _mark_orphans(self, top: Path, banks: Sequence[str]) -> None:
        is_gone = lru_cache(None)(lambda path: not (os.path.exists(top / path) or self._successor(top, path)))
        changed: dict[bool, list[int]] = {True: [], False: []}
        for number, files, digests, was in self._memory.read(passages.files_named, banks):
            self._memory.right_of_way.give_way()
            known = self._known_files(top, files, digests)
            if (orphaned := bool(known) and all(map(is_gone, known))) != was:
                changed[orphaned].append(number)
        if any(changed.values()) and top.is_dir():
            with self._memory.together():
                for orphaned, numbers in changed.items():
                    self._memory.write(memories.update, numbers, orphaned=orphaned)


def _modified(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size


@lru_cache(maxsize=200)
def _marks_in(key: bytes, file: str, path: Path, modified: tuple[int, int] | None) -> frozenset[int]:
    return line_marks.of_a_text(key, file, _text_of(path))


def _text_of(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= LARGEST_COMPARED:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _digest(top: Path, file: str) -> int | None:
    """Returns a digest of the file, or None if this working tree has no such file."""
    inside = not os.path.isabs(file) and ".." not in file.split("/")
    return _digest_of(top / file, _modified(top / file)) if inside and os.path.isfile(top / file) else None


@lru_cache(maxsize=2000)
def _digest_of(path: Path, modified: tuple[int, int] | None) -> int:
    """Returns a 16-bit digest, which is enough to notice a change and too little to guess a small secret file by."""
    try:
        with path.open("rb") as file:
            return zlib.crc32(file.read(LARGEST_COMPARED), modified[1] if modified else 0) & 0xFFFF
    except OSError:
        return 0
