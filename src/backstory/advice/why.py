"""Joins what git knows of a file with what memory knows."""

import os
from collections.abc import Sequence
from pathlib import Path

from backstory.capture import blame
from backstory.core.errors import NotFound
from backstory.core.history import Change, Why
from backstory.memory.engine import Engine
from backstory.memory.history.past import History
from backstory.text.clean import shortened

CHANGES, LONGEST_LINE = 8, 200


def why(memory: Engine, banks: Sequence[str], folder: Path, top: Path, target: str, limit: int = CHANGES) -> Why:
    history, secrets = memory.history, memory.screening.secrets_of_bank(*banks)
    file, line = blame.place(target, folder, top)
    known = blame.changes(top, file, line, limit, secrets)
    is_committed = any(one.commit for one in known.found)
    if not (os.path.lexists(top / file) or is_committed or history.explained(banks, known.found)):
        near = blame.nearest(top, file, history.files_edited(banks))
        if len(near) != 1 or not near[0].endswith(f"/{file}"):
            raise NotFound(f"{_unknown(file, near)} {known.missing}".strip())
        known = blame.changes(top, file := near[0], line, limit, secrets)
    text = shortened(secrets.cleaned(blame.line_of(top, file, line)), LONGEST_LINE) if line is not None else ""
    shown = [one for one in known.found if not one.commit] + [one for one in known.found if one.commit][:limit]
    found, has_more = history.explained(banks, shown, text), len(known.found) > len(shown)
    return Why(file=file, line=line, text=text, changes=tuple(found), has_more=has_more, missing=known.missing)


def from_memory_alone(history: History, banks: Sequence[str], target: str) -> Why:
    """Explains a file's changes without git, for places that have no checkout, such as a server."""
    file = target.strip().removeprefix("./").rstrip("0123456789").removesuffix(":") if ":" in target else target.strip()
    if not (found := history.explained(banks, [Change(path=file)])):
        raise _unknown(file, blame.nearest(None, file, history.files_edited(banks)))
    return Why(file=file, changes=tuple(found))


def _unknown(file: str, near: Sequence[str]) -> NotFound:
    return NotFound(f"No file {file} is known in this project." + f" The nearest: {', '.join(near[:5])}." * bool(near))
