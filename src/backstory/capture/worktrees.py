"""Tells which files beside a working tree are the project's own, in another worktree that may be gone."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

from backstory.hosts.base import Said
from backstory.hosts.edits import Change
from backstory.text import shell, steps

# Less text than this is in the files of unrelated projects too.
TELLING_CHARACTERS, LARGEST_COMPARED = 30, 1_000_000
_HOLDS_WORKTREES = re.compile(r"(?i)(?:^|[._-])(?:(?:work)?trees|wts)$")
_TAKES_A_VALUE = ("-b", "-B", "--reason")
_NO_CHANGE = Change()


def registered(checkout: Path) -> set[Path]:
    """Returns the worktrees that git has on record. One that was deleted by hand stays there until it is pruned."""
    found = set()
    for name in (".git", ".bare", ""):
        for record in (checkout / name).glob("worktrees/*/gitdir"):
            with suppress(OSError, ValueError):
                found.add(_real(record.parent / os.fsdecode(record.read_bytes()).strip()).parent)
    return found


class Worktrees:
    """One project's working trees. It looks at the disk, so make one for each piece of work."""

    def __init__(self, top: Path, checkout: Path, seen: Iterable[Path] = (), foreign: Collection[Path] = ()) -> None:
        """`seen` are known to have been its working trees, and `foreign` to have been other projects."""
        self._top, self._checkout, self._seen, self._foreign = top, checkout, seen, foreign
        self._guessed: set[Path] = set()
        self._real_path = cache(lambda name: _real(top / name))
        self._above = cache(lambda name: tuple(self._real_path(name).parents))

    @cached_property
    def _roots(self) -> set[Path]:
        main = [self._checkout] if os.path.isdir(self._checkout / ".git") else []
        gone = (one for one in self._seen if not os.path.lexists(one))
        return {self._top, *main, *gone, *registered(self._checkout)}

    def file(self, name: str) -> str:
        """Returns a file's path from the top of its working tree, or the name as it is if it is in none."""
        self._infer(name)
        root = self._root_of(name)
        return name if root == self._top else self._real_path(name).relative_to(root).as_posix()

    def _root_of(self, name: str) -> Path:
        return next((one for one in self._above(name) if one in self._roots or one in self._guessed), self._top)

    def located(self, turns: Sequence[Said]) -> list[Said]:
        """Returns the turns with the files of other worktrees named as the project's."""
        for said in turns:
            if (step := said.turn.step) and step.kind == "edit":
                self._infer(step.file, said.change)
            elif step and step.outcome != "failed" and "worktree" in said.command:
                self._note_command(said.command, said.folder or str(self._top))
        return [self._located(said) if said.turn.files else said for said in turns]

    def _located(self, said: Said) -> Said:
        turn = replace(said.turn, files=tuple(dict.fromkeys(map(self.file, said.turn.files))))
        if turn.step and turn.step.file:
            if self._root_of(turn.step.file) in self._guessed - self._roots:
                # It may have been another project, whose lines must not be marked as this one's.
                said = replace(said, change=_NO_CHANGE)
            step = replace(turn.step, file=self.file(turn.step.file))
            turn = replace(turn, step=step, text=steps.worded(step)[1] if step.kind == "edit" else turn.text)
        return replace(said, turn=turn)

    def _note_command(self, command: str, folder: str) -> None:
        for words, where in shell.located(command, folder):
            if words[0] != "git" or "worktree" not in words:
                continue
            before, after = words[: (at := words.index("worktree"))], words[at + 1 :]
            ran_in = _real(Path(where, _expanded(before[-1]) if before[-2:-1] == ["-C"] else ""))
            given = [
                word for earlier, word in pairwise(after) if not word.startswith("-") and earlier not in _TAKES_A_VALUE
            ]
            if given and after[0] in ("add", "remove") and self._roots.intersection((ran_in, *ran_in.parents)):
                # One that is there is on git's record, unless its path is now another project's.
                self._roots.update(one for one in [_real(ran_in / _expanded(given[0]))] if not os.path.lexists(one))

    def _infer(self, name: str, change: Change = _NO_CHANGE) -> None:
        """Takes a folder beside the project that left no record for a worktree, if the file fits the project."""
        path, beside = self._real_path(name), self._checkout.parent
        if self._roots.intersection(self._above(name)) or not path.is_relative_to(beside):
            return
        parts = path.relative_to(beside).parts
        depth = 2 if parts and _HOLDS_WORKTREES.search(parts[0]) else 1
        root, inside = beside.joinpath(*parts[:depth]), parts[depth:]
        if not inside or os.path.lexists(root) or root in self._foreign or not os.path.exists(self._checkout / ".git"):
            return
        own = self._checkout.joinpath(*inside)
        has_its_name = re.match(rf"(?i){re.escape(self._checkout.name)}[._-]", parts[0])
        fits = os.path.isfile(own) or (len(inside) > 1 and os.path.isdir(own.parent))
        if (has_its_name and fits) or _has_the_lines(own, change):
            self._guessed.add(root)


def _has_the_lines(file: Path, change: Change) -> bool:
    """Tells whether a file has all that an edit replaced, or all that it wrote."""
    with suppress(OSError, ValueError):
        if any(change) and file.is_file() and file.stat().st_size <= LARGEST_COMPARED:
            there = set(map(str.strip, file.read_text(encoding="utf-8-sig", errors="replace").split("\n"))) | {""}
            sides = (set(map(str.strip, text.split("\n"))) for text in (change.before, change.after))
            return any(lines <= there and sum(map(len, lines)) >= TELLING_CHARACTERS for lines in sides)
    return False


def _expanded(word: str) -> str:
    return os.path.expanduser(word.replace("\0", ""))


def _real(path: Path) -> Path:
    with suppress(ValueError):  # No file has such a name.
        return Path(os.path.realpath(path))
    return path
