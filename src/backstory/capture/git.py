"""Runs git, with a time limit and no network, and reads what it says."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from backstory.core.errors import BackstoryError

SECONDS, BACKGROUND_SECONDS = 2, 30
# One reading of the log takes at most this many commits.
MOST_COMMITS = 2000
_QUIETLY = (
    "--no-optional-locks",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "log.showSignature=false",
    "-c",
    "color.ui=never",
    "-c",
    "i18n.logOutputEncoding=UTF-8",
)
# A partial clone fetches what it lacks, and these stop that. Older git knows only the second, which allows no
# transport, whatever the repository's settings say.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "/"}
# The hashes of this many commits fit on a command line on every system.
_LISTED_AT_ONCE = 500
# This gets one listing past several damaged commits. A clone that lacks every tree would take a thousand tries.
_MOST_FAILURES = 60
_FIELDS = "%x02%aN%x02%at%x02%ct%x02%B"
_UNDER_WAY = {
    **dict.fromkeys(("rebase-merge", "rebase-apply"), "rebase"),
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
# A reftable repository keeps HEAD and these in binary tables, and this file changes whenever any of them does.
REF_TABLES, _IN_THE_TABLES = "reftable/tables.list", ("CHERRY_PICK_HEAD", "REVERT_HEAD")
_RETRY_SECONDS = 10
_slow_until: dict[Path, float] = {}


class TooSlow(BackstoryError):
    """Git did not answer in time. That is not the same as "no", so a caller must not store a conclusion."""


class Failed(BackstoryError):
    """Git refused or stopped midway, as it does at an object that is corrupt or not on this machine."""

    def __init__(self, folder: Path, output: str = "", status: int | None = None) -> None:
        super().__init__(f"git cannot read all of the history in {folder}. `git fsck` may say why.")
        self.output, self.status = output, status


@dataclass(frozen=True, slots=True)
class Commit:
    hash: str
    author: str
    at: datetime  # When it was written, which a rebase keeps.
    redone_at: datetime  # When it was last amended or rebased, or else the same.
    message: str
    files: tuple[str, ...] | None = None  # None: git cannot list them.


@dataclass(frozen=True, slots=True)
class Log:
    commits: list[Commit]  # The oldest first, without merges.
    is_whole: bool  # If not, git stopped before it had listed all that were asked for.


@dataclass(frozen=True, slots=True)
class Moves:
    """What recent commits, and what is staged, did to each path."""

    touched: set[str]
    renamed_to: dict[str, str]
    is_whole: bool = True  # If not, a file that seems deleted may have been renamed.


def read(
    folder: Path, *arguments: str, seconds: float = SECONDS, whoever_owns_it: bool = False, **variables: str
) -> str:
    """Returns all of git's answer, or raises.

    `whoever_owns_it` is for commands that run no program of the repository.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    trust = ("-c", "safe.directory=*") if whoever_owns_it else ()
    no_answer = TooSlow(f"git is not answering in {folder}. Backstory will try again.")
    try:
        done = subprocess.run(
            ["git", *_QUIETLY, *trust, "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            env=environment | variables | _OFFLINE,
        )
    except (subprocess.TimeoutExpired, BlockingIOError):
        raise no_answer from None
    except (OSError, subprocess.SubprocessError):
        raise Failed(folder) from None
    # Older git dies of a broken pipe when its fetch is refused. Any other signal says nothing about the repository.
    if done.returncode < 0 and done.returncode != -signal.SIGPIPE:
        raise no_answer
    if done.returncode:
        raise Failed(folder, os.fsdecode(done.stdout).strip(), done.returncode)
    return os.fsdecode(done.stdout).strip()


def run(
    folder: Path, *arguments: str, seconds: float = SECONDS, whoever_owns_it: bool = False, **variables: str
) -> str:
    """Like `read`, but the answer is empty if git is missing or refuses."""
    with suppress(Failed):
        return read(folder, *arguments, seconds=seconds, whoever_owns_it=whoever_owns_it, **variables)
    return ""


def read_some(folder: Path, *arguments: str, seconds: float = BACKGROUND_SECONDS) -> tuple[str, bool]:
    """Returns what git said, and whether it got to the end."""
    try:
        return read(folder, *arguments, seconds=seconds), True
    except Failed as failure:
        return failure.output, False


def has_history(top: Path) -> bool:
    """Tells whether there is a repository with a commit. Without one, a log fails though nothing is missing."""
    try:
        read(top, "rev-parse", "--quiet", "--verify", "HEAD")
    except Failed as failure:
        return failure.status != 1 and (top / ".git").exists()
    return True


def cut_off(top: Path) -> set[str]:
    """Returns the commits at which a shallow clone ends. Git takes each to have added every file."""
    folder = own_folder(top)
    with suppress(OSError):
        folder /= (folder / "commondir").read_text(encoding="utf-8", errors="replace").strip()
    with suppress(OSError):
        return set((folder / "shallow").read_text(encoding="utf-8", errors="replace").split())
    return set()


def head(top: Path, before: datetime | None = None) -> str | None:
    return run(top, "rev-list", "-1", *([f"--before={before.isoformat()}"] if before else []), "HEAD", "--") or None


def own_folder(top: Path) -> Path:
    """Returns the folder that holds this working tree's HEAD and index."""
    try:
        return top / (top / ".git").read_text(encoding="utf-8", errors="replace").removeprefix("gitdir:").strip()
    except OSError:
        return top / ".git"


def branch(top: Path) -> str | None:
    """Returns None if there is no repository or HEAD is detached. Only a reftable repository needs git for this."""
    for name in ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name"):
        try:
            named = (own_folder(top) / name).read_text(encoding="utf-8", errors="replace").partition("refs/heads/")[2]
        except OSError:
            continue
        if named.strip() == ".invalid":
            named = _from_the_tables(top, "symbolic-ref", "--quiet", "HEAD").partition("refs/heads/")[2]
        if named.strip():
            return named.strip()
    return None


def _from_the_tables(top: Path, *question: str) -> str:
    """Asks git about a reftable repository's refs, once for each state of them. Elsewhere the answer is empty."""
    if time.monotonic() < _slow_until.get(top, 0):
        return ""
    try:
        return _answer(top, (own_folder(top) / REF_TABLES).read_bytes(), question)
    except TooSlow:
        _slow_until[top] = time.monotonic() + _RETRY_SECONDS  # One prompt asks many times.
    except OSError:
        pass
    return ""


@lru_cache(maxsize=200)
def _answer(top: Path, _tables: bytes, question: tuple[str, ...]) -> str:
    return run(top, *question, whoever_owns_it=True)


def unmerged(top: Path) -> frozenset[str]:
    listing = ("for-each-ref", "--no-merged=HEAD", "--format=%(refname:lstrip=2)", "refs/heads")
    return frozenset(run(top, *listing, seconds=BACKGROUND_SECONDS).split())


def under_way(top: Path) -> str | None:
    for name, what in _UNDER_WAY.items():
        if (own_folder(top) / name).exists():
            return what
        if name in _IN_THE_TABLES and _from_the_tables(top, "rev-parse", "--quiet", "--verify", name):
            return what
    return None


def commits(top: Path, upto: str, after: str | None, skip: int = 0) -> Log:
    """Returns a log of commits. Messages are read apart from files, since a partial clone has every message."""
    found, is_whole = _logged(top, f"--skip={skip}", upto, *([f"^{after}"] if after else []))
    if after and not is_whole:  # What is damaged may be that commit.
        found, is_whole = _logged(top, f"--skip={skip}", upto)
    files, boundary = dict[str, tuple[str, ...]](), cut_off(top)
    hashes = [one.hash for one in found if one.hash not in boundary]
    for at in range(0, len(hashes), _LISTED_AT_ONCE):
        some = hashes[at : at + _LISTED_AT_ONCE]
        try:
            files.update(_files_of(top, some))
        except Failed:
            files.update(_files_at_hand(top, _with_a_tree(top, some)))
    return Log([replace(one, files=files.get(one.hash)) for one in found], is_whole)


def replaced(top: Path, before: str, now: str, new: Sequence[Commit]) -> list[Commit]:
    """Returns the commits that were amended or reworded since HEAD was at `before`, and that no branch has."""
    which = (before, "--not", now, "--branches", "--tags")
    gone, is_whole = _logged(top, *which)
    # Damage that lasts must not hold back new commits for good, so it gets one more try.
    if not (gone := gone if is_whole else _logged(top, *which)[0]):
        return []
    reflog = run(top, "reflog", "-500", "--format=%H %gs") or run(top, "reflog", "-500", "--format=%H %gs")
    moved = [line.split(" ", 1) for line in reflog.splitlines() if " " in line]
    amended = {earlier for (_, how), (earlier, _) in pairwise(moved) if how.startswith("commit (amend)")}
    written, kept = {(one.author, one.at) for one in new}, {(one.author, one.at, one.message) for one in new}
    return [
        one
        for one in gone
        if (one.hash in amended or (one.author, one.at) in written) and (one.author, one.at, one.message) not in kept
    ]


def latest(top: Path, upto: str, count: int, seconds: float) -> list[Commit]:
    """Returns the last commits under their short hashes, merges too, the latest first."""
    options = ("-s", "-z", f"--format=%x01%h{_FIELDS}", f"-{count}")
    return _parsed(run(top, "log", *options, upto, "--", seconds=seconds))


def named(top: Path, hashes: Sequence[str]) -> list[Commit]:
    options = ("--no-walk", "-s", "-z", f"--format=%x01%H{_FIELDS}")
    return _parsed(read_some(top, "log", *options, *hashes, "--", seconds=SECONDS)[0]) if hashes else []


def files_by_short_hash(top: Path, hashes: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Maps each of these commits to its files, as far as git can list them."""
    return {one: files for whole, files in _files_at_hand(top, hashes) for one in hashes if whole.startswith(one)}


def _logged(top: Path, *which: str) -> tuple[list[Commit], bool]:
    options = ("--no-merges", "-s", "-z", f"--format=%x01%H{_FIELDS}", "--ignore-missing")
    listing, is_whole = read_some(top, "log", *options, f"-{MOST_COMMITS}", *which, "--")
    return _parsed(listing)[::-1], is_whole


def _parsed(listing: str) -> list[Commit]:
    found = []
    for entry in listing.split("\0")[:-1]:  # What follows the last terminator was cut short.
        fields = entry.removeprefix("\x01").split("\x02", 4)
        if len(fields) == 5 and all(one.isdigit() and len(one) < 11 for one in fields[2:4]):
            at, redone_at = (datetime.fromtimestamp(int(one), UTC) for one in fields[2:4])
            found.append(Commit(fields[0], fields[1], at, redone_at, fields[4].strip()))
    return found


def _files_of(top: Path, hashes: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """A merge has the files that it brought in."""
    options = ("--no-walk", "--root", "-m", "--first-parent", "--no-renames", "--name-only", "-z", "--format=%x01%H")
    listing = read(top, "log", *options, *hashes, "--", seconds=BACKGROUND_SECONDS)
    entries = (entry.split("\0") for entry in listing.split("\x01")[1:])
    return {commit: tuple(filter(None, map(str.strip, files))) for commit, *files in entries}


def _files_at_hand(top: Path, hashes: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each commit's files. Git stops at the first that it cannot list, so the rest are found by halving."""
    due, failures = [hashes] if hashes else [], 0
    while due and failures < _MOST_FAILURES:
        some = due.pop()
        try:
            yield from _files_of(top, some).items()
        except Failed:
            failures += 1
            due += [some[: len(some) // 2], some[len(some) // 2 :]] if len(some) > 1 else []


def _with_a_tree(top: Path, hashes: Sequence[str]) -> Sequence[str]:
    """Returns the commits whose tree is here, which saves a treeless clone a run of git for each commit."""
    with suppress(Failed):
        options = ("--no-walk", "--objects", "--missing=allow-any", "--filter=tree:1")
        present = set(read(top, "rev-list", *options, *hashes, "--", seconds=BACKGROUND_SECONDS).split())
        trees = read(top, "log", "--no-walk", "-s", "--format=%H %T", *hashes, "--", seconds=BACKGROUND_SECONDS)
        return [line.split()[0] for line in trees.splitlines() if line.split()[-1] in present]
    return hashes


def moves(top: Path) -> Moves:
    options, listings, is_whole = ("--name-status", "-z", "--no-ext-diff"), [], True
    for command in (("diff", "--cached"), ("log", "--format=", f"-{MOST_COMMITS}", "HEAD")):
        listing, has_ended = read_some(top, *command, *options, "-M", "--")
        listings.append(listing.rpartition("\0")[0])
        if not has_ended and has_history(top):
            # A file that was renamed and not changed is known without its content, which a partial clone lacks.
            listings.append(read_some(top, *command, *options, "-M100%", "--")[0].rpartition("\0")[0])
            is_whole = False
    found = Moves(set(), {}, is_whole)
    fields = iter(filter(None, (field.strip("\n") for field in "\0".join(listings).split("\0"))))
    for field in fields:
        paths = [next(fields, "") for _ in range(2 if field[0] in "RC" else 1)]
        if field[0] == "R" and paths[0] not in found.touched:
            found.renamed_to[paths[0]] = paths[1]
        found.touched.update(paths)
    return found
