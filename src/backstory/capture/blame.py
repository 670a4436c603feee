"""What git knows of how a file, or one line of it, came to be."""

import difflib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

from backstory.capture import git
from backstory.capture.checkout import inspect
from backstory.capture.worktrees import Worktrees
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.history import Change
from backstory.text.clean import clean
from backstory.text.known_secrets import SecretFinder

SECONDS, LINES_READ_AFTER = 10, 20_000
_FORMAT = "--format=%x01%H%x02%aN%x02%at%x02%B%x02"
_PLACE = re.compile(r"(.+?)(?:(?::|#L)(\d{1,9})(?:[:,-]L?\d+)?)?:?")
_NOT_HERE = "Git cannot read all of this history, as in a partial, shallow or damaged clone."
SOME_ARE_MISSING = f"{_NOT_HERE} Commits may be missing."
LINE_IS_UNKNOWN = f"{_NOT_HERE} It cannot tell what changed this line, so any changes shown are to the whole file."


@dataclass(frozen=True, slots=True)
class Changes:
    found: Sequence[Change]  # The latest first. If anything may be uncommitted, the first stands for that.
    missing: str = ""  # Says what git could not tell.
    is_of_the_line: bool = False  # The first of them gave the line its text.


def place(target: str, folder: Path, top: Path) -> tuple[str, int | None]:
    """Parses a target into the file's path from the top of the project, and the line number."""
    if not (found := _PLACE.fullmatch(target.strip().removeprefix("@"))):
        raise BackstoryError("Name a file, or a file and a line as in src/cart.py:12.")
    name, line = (target, None) if os.path.lexists(folder / target) else (found[1], found[2])
    # Tools print paths from the top, wherever one stands.
    given = [Path(os.path.normpath(start / os.path.expanduser(name))) for start in (folder, top)]
    path = next((one for one in given if os.path.lexists(one)), given[0] if name.startswith(".") else given[1])
    path = path.parent.resolve() / path.name
    path = top / Worktrees(top, inspect(top).path).file(str(path))
    if not path.is_relative_to(top):
        raise BackstoryError(f"{name} is outside this project, {top}. Ask from that file's own project.")
    if os.path.isdir(path):
        raise BackstoryError(f"{name} is a folder. Name a file in it.")
    return path.relative_to(top).as_posix(), None if line is None else int(line)


def lines_of(top: Path, file: str, line: int) -> list[str]:
    """Returns the lines of a file that has this one."""
    try:
        with (top / file).open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
            found = [one.strip() for one in islice(lines, line + LINES_READ_AFTER)]
    except OSError as error:
        raise BackstoryError(f"Cannot read {file}: {error.strerror}. Leave out the line to see its history.") from None
    if not 0 < line <= len(found):
        raise NotFound(f"{file} has no line {line}. The nearest is {len(found) if line else 1}.")
    return found


def changes(top: Path, file: str, line: int | None, limit: int, secrets: SecretFinder) -> Changes:
    """Returns the changes to a file or line, following renames. If history is missing, it uses the trees alone."""
    log, boundary = partial(_log, top, secrets), git.cut_off(top)
    listing = ("--name-only", "-z", f"-{10 * limit if line else limit + 1}", "--", file)
    of_the_file, is_whole = log("--follow", *listing)
    if not (is_whole := is_whole or not git.has_history(top)):
        of_the_file = max(of_the_file, log("--no-renames", "--no-follow", *listing)[0], key=len)
    of_the_file = [
        replace(one, after=before.at if before else None)
        for one, before in zip(of_the_file, [*of_the_file[1:], None], strict=False)
    ]
    uncommitted = Change(path=file, after=of_the_file[0].at if of_the_file else None)

    def told(found: Sequence[Change], is_whole: bool, missing: str = SOME_ARE_MISSING) -> Changes:
        true = [one for one in found if one.commit not in boundary]
        return Changes(true, "" if is_whole and len(true) == len(found) else missing)

    if not line or (is_whole and not of_the_file):
        return told([uncommitted, *of_the_file], is_whole)
    asked = ("--porcelain", "--no-textconv", "-M", f"-L{line},{line}", "--", file)
    blamed, has_blamed = _read(top, "blame", *asked)
    if not has_blamed:  # A global `blame.ignoreRevsFile` stops git in every repository that lacks the file.
        blamed, has_blamed = _read(top, "blame", "--no-ignore-revs-file", *asked)
    if not has_blamed and _is_tracked(top, file):
        return told([uncommitted, *of_the_file], False, LINE_IS_UNKNOWN)
    found = re.match(r"([0-9a-f]+) (\d+).*?^filename (.+?)$", blamed, re.DOTALL | re.MULTILINE)
    if not found or not found[1].strip("0"):
        return Changes([uncommitted], is_of_the_line=True)
    known = {one.commit: one for one in of_the_file}
    path = known[found[1]].path if found[1] in known else found[3]
    of_the_line, is_whole = log("-s", f"-{limit + 1}", f"-L{found[2]},{found[2]}:{path}", found[1])
    of_the_line = of_the_line or log("-s", "-1", found[1], "--")[0]
    result = told([known.get(one.commit) or replace(one, path=path) for one in of_the_line], is_whole)
    return replace(result, is_of_the_line=found[1] not in boundary)


def nearest(top: Path | None, file: str, edited: Collection[str]) -> Sequence[str]:
    """Returns the known files that end in this path, or else the one that is spelled most like it."""
    known = {*edited, *(filter(None, _read(top, "ls-files", "-z")[0].split("\0")) if top else ())}
    if ending := sorted(one for one in known if f"/{one}".lower().endswith(f"/{file}".lower())):
        return ending
    names = difflib.get_close_matches(Path(file).name, {one.rpartition("/")[2] for one in known}, 1, 0.5)
    return difflib.get_close_matches(file, [one for one in known if one.rpartition("/")[2] in names], 1, 0)


def _read(top: Path, *arguments: str) -> tuple[str, bool]:
    return git.read_some(top, "--literal-pathspecs", "-c", "core.quotePath=false", *arguments, seconds=SECONDS)


def _is_tracked(top: Path, file: str) -> bool:
    listed, has_ended = _read(top, "ls-files", "--", file)
    return bool(listed) or not has_ended


def _log(top: Path, secrets: SecretFinder, *arguments: str) -> tuple[list[Change], bool]:
    listing, is_whole = _read(top, "log", "--no-ext-diff", "--no-textconv", _FORMAT, *arguments)
    entries = (entry.split("\x02") for entry in listing.split("\x01"))
    return [
        Change(
            commit=fields[0],
            author=clean(fields[1]),
            at=datetime.fromtimestamp(int(fields[2]), UTC),
            message=secrets.cleaned(fields[3]),
            path=fields[4].strip("\0\n").rpartition("\0")[2],
        )
        for fields in entries
        if len(fields) == 5 and fields[2].isdigit() and len(fields[2]) < 11
    ], is_whole
