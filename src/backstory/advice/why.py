"""Joins what git knows of a file with what memory knows."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from backstory.capture import blame, git, line_marks
from backstory.capture.commit_screen import CommitScreen
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.history import Change, Why
from backstory.memory.engine import Engine
from backstory.memory.history.origins import Line
from backstory.memory.history.past import History
from backstory.text import cues
from backstory.text.clean import shortened

CHANGES, LONGEST_LINE, NEIGHBOURS, FILES_TRIED = 8, 200, 3, 5
KEPT_OUT = "[Its message is kept out of memory.]"


def why(
    memory: Engine,
    screen: CommitScreen,
    banks: Sequence[str],
    folder: Path,
    top: Path,
    target: str,
    limit: int = CHANGES,
) -> Why:
    history, secrets = memory.history, memory.screening.secrets_of_bank(*banks)
    try:
        file, line = blame.place(target, folder, top)
    except BackstoryError:
        # This project's agents may have edited a file outside it.
        with suppress(NotFound):
            return from_memory_alone(history, banks, target)
        raise
    if screen.excludes(file):
        raise BackstoryError("That file is in `retain.exclude`, so nothing is known of it. `git log` has its history.")
    known = blame.changes(top, file, line, limit, secrets)
    is_committed = any(one.commit for one in known.found)
    if not (os.path.lexists(top / file) or is_committed or history.explained(banks, known.found)):
        near = [one for one in blame.nearest(top, file, history.files_edited(banks)) if not screen.excludes(one)]
        if len(near) != 1 or not near[0].endswith(f"/{file}"):
            raise NotFound(f"{_unknown(file, near)} {known.missing}".strip())
        known = blame.changes(top, file := near[0], line, limit, secrets)
    shown = [one for one in known.found if not one.commit] + [one for one in known.found if one.commit][:limit]
    has_more, asked = len(known.found) > len(shown), Line()
    if line is not None:
        every = blame.lines_of(top, file, line)
        asked = _line(line_marks.stored_key(memory.home), {file, *(one.path for one in shown)}, every, line - 1)
        asked = replace(asked, text=shortened(secrets.cleaned(asked.text), LONGEST_LINE))
        # Where git cannot name the commit, the line's mark still names the exchange.
        if not (known.is_of_the_line or (shown and not shown[0].commit)):
            shown.insert(0, Change(path=file, after=memory.clock()))
    # The file may have come from an excluded folder.
    commits = git.named(top, [one.commit for one in shown if one.commit and not screen.excludes(one.path)])
    allowed = {"", *(one.hash for one in screen.to_show(memory, banks, commits))}
    found = tuple(
        one if one.change.commit in allowed else replace(one, change=replace(one.change, message=KEPT_OUT, path=file))
        for one in history.explained(banks, shown, asked)
    )
    return Why(file=file, line=line, text=asked.text, changes=found, has_more=has_more, missing=known.missing)


def _line(key: bytes, names: Collection[str], every: Sequence[str], place: int) -> Line:
    def marks(text: str) -> frozenset[int]:
        return frozenset(mark for name in names for mark in line_marks.of_a_text(key, name, text))

    own, near = marks(every[place]), marks("\n".join(every[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS + 1]))
    return Line(every[place], own, near - own, is_unique=every.count(every[place]) == 1)


def of_a_recent_line(memory: Engine, screen: CommitScreen, banks: Sequence[str], top: Path) -> Why | None:
    """Finds a line that an agent lately wrote, and that its mark ties to an exchange with a reason."""
    key, found = line_marks.stored_key(memory.home), list[Why]()
    for file in memory.history.files_edited(banks)[:FILES_TRIED]:
        with suppress(BackstoryError):
            every = blame.lines_of(top, file, 1) if not os.path.isabs(file) else []
            places = {mark: place for place, one in enumerate(every) for mark in line_marks.of_a_text(key, file, one)}
            if mark := memory.history.latest_added(banks, places):
                found.append(why(memory, screen, banks, top, top, f"{file}:{places[mark] + 1}"))
    told = [(one, given) for one in found for made in one.changes[:1] for given in made.reasons if given.is_sure]
    best = max(told, key=lambda pair: (cues.speaks_of_a_fix(pair[1].reason), bool(pair[1].reason)), default=None)
    return best[0] if best and best[1].reason else None


def from_memory_alone(history: History, banks: Sequence[str], target: str) -> Why:
    """Explains a file's changes without git, for places that have no checkout, such as a server."""
    file = target.strip().removeprefix("./").rstrip("0123456789").removesuffix(":") if ":" in target else target.strip()
    if not (found := history.explained(banks, [Change(path=file)])):
        raise _unknown(file, blame.nearest(None, file, history.files_edited(banks)))
    return Why(file=file, changes=tuple(found))


def _unknown(file: str, near: Sequence[str]) -> NotFound:
    return NotFound(f"No file {file} is known in this project." + f" The nearest: {', '.join(near[:5])}." * bool(near))
