"""Which of the folders and patterns in a setting covers a path."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from backstory.capture import git
from backstory.hosts.base import Said
from backstory.text import shell

_WILDCARD = re.compile(r"[*?[]")
_FULL_PATH = re.compile(r"(?<![\w.])(?:~|\$HOME|\$\{HOME\})?/[^\s'\"`:,;()<>|]+")
_RELATIVE_PATH = re.compile(r"(?:(?<=\s-[A-Za-z])|(?<![\w./~$-]))[\w.][\w.-]*+/[^\s'\"`:,;()<>|]*")
_HOME = re.compile(r"^\$\{?HOME\}?")
MOST_PATHS = 200


class Folders:
    """A set of folder rules. It looks at the disk when it is made, so make one for each piece of work."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._targets: dict[Path, str] = {}
        self._patterns: dict[tuple[str, ...], str] = {}
        for rule in rules:
            given = os.path.expanduser(rule)
            self._targets[Path(os.path.realpath(given))] = rule
            if _WILDCARD.search(given):
                # The pattern covers folders that are gone, and the disk knows where links lead.
                self._patterns[Path(given if given.startswith("**") else os.path.realpath(given)).parts] = rule
                linked = [] if "**" in given else glob.glob(given, include_hidden=True)
                self._targets |= {Path(os.path.realpath(path)): rule for path in linked if os.path.islink(path)}

    def __bool__(self) -> bool:
        return bool(self._targets)

    def innermost(self, path: Path | str) -> str | None:
        """Returns the rule for the nearest folder that is this path or holds it, by whatever link or spelling."""
        if not self or "\0" in str(path):
            return None
        real = Path(os.path.realpath(path))
        for folder in (real, *real.parents):
            for target, rule in self._targets.items():
                if is_same_folder(folder, target):
                    return rule
            for pattern, rule in self._patterns.items():
                if _matches(folder.parts, pattern):
                    return rule
        return None

    def on_disk(self) -> list[Path]:
        """Returns the folders that the rules name. A pattern with `**` could be anywhere, and is not searched for."""
        patterns = (str(Path(*parts)) for parts in self._patterns if "**" not in parts)
        return [*self._targets, *(Path(one) for some in patterns for one in glob.glob(some, include_hidden=True))]

    def cover(self, *paths: Path | str) -> bool:
        """A folder of a repository is covered in each of its worktrees too."""
        return bool(self) and any(self.innermost(one) for path in paths for one in (path, *_in_the_main_checkout(path)))

    def are_touched_by(self, said: Said, top: str) -> bool:
        """Tells whether a turn was said in one of the folders, or is a tool call that ran in one or names one."""
        if not self:
            return False
        folder = said.folder or top
        if said.turn.kind == "message":
            return self.cover(folder)
        named = [os.path.join(top, file) for file in said.turn.files]
        for words, where in shell.located(said.command, folder):
            named += [where, *(os.path.join(where, _expanded(word.rpartition("=")[2])) for word in words[1:])]
            named += [os.path.join(where, path) for path in _RELATIVE_PATH.findall(said.command[:10_000])]
        named += map(_expanded, _FULL_PATH.findall(said.turn.text))
        named += (os.path.join(folder, path) for path in _RELATIVE_PATH.findall(said.turn.text))
        return self.cover(folder, *list(dict.fromkeys(named))[:MOST_PATHS])


def is_same_folder(one: Path, other: Path) -> bool:
    if one == other:
        return True
    alike = str(one).casefold() == str(other).casefold()
    return alike and os.path.exists(one) and os.path.exists(other) and one.samefile(other)


def _in_the_main_checkout(path: Path | str) -> list[Path]:
    """Returns the same place in the main checkout, if the path is in a linked worktree."""
    with suppress(OSError, ValueError):
        real = Path(os.path.realpath(path))
        for top in (one for one in (real, *real.parents) if os.path.isfile(one / ".git")):
            if (own := git.own_folder(top)).parts[-3:-1] == (".git", "worktrees"):
                return [own.parents[2] / real.relative_to(top)]
    return []


def _expanded(word: str) -> str:
    return os.path.expanduser(_HOME.sub("~", word.replace("\0", "")))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
