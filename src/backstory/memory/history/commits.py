"""Joins a commit in git's log with the step that made it, from either end."""

from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import Any

from sqlalchemy import Connection

from backstory.core.exchanges import files_edited
from backstory.core.history import Change, Commit
from backstory.core.records import Memory
from backstory.memory.history.origins import WHILE_COMMITTING, maker_of
from backstory.storage import documents, memories, periods
from backstory.storage.history import queries

MOST_COMPARED = 200


def named(db: Connection, bank_ids: Sequence[int], start: str, subject: str, conversation: str) -> Commit:
    message = _logged(db, bank_ids, start) if start else None
    made = [one for one in queries.committing(db, bank_ids, start, subject) if one.subject]
    if conversation:
        ids = documents.ids_named(db, bank_ids, conversation)
        made = [one for one in made if one.conversation_id in ids and one.subject == subject]
    row = next((one for one in made if (one.commit or "")[:7] == start[:7]), None)
    if row and not message:
        message = _rebased(db, bank_ids, row)
    step = memories.numbered(db, [row.number])[row.number] if row else message and step_that_made(db, bank_ids, message)
    return Commit(
        hash=(message and message.commit) or start,
        subject=message.text.partition("\n")[0] if message else row.subject if row else "",
        message=message,
        step=step,
        files=message.files if message else _edited_before(db, row) if row else (),
    )


def step_that_made(db: Connection, bank_ids: Sequence[int], commit: Memory) -> Memory | None:
    row = maker_of(db, bank_ids, Change(path="", commit=commit.commit or "", message=commit.text, at=commit.said_at))
    return memories.numbered(db, [row.number]).get(row.number) if row else None


def _logged(db: Connection, bank_ids: Sequence[int], start: str) -> Memory | None:
    names = sorted(documents.starting(db, bank_ids, f"git:{start}"))
    return next((one for name in names for one in memories.matching(db, memories.in_banks(bank_ids, name))), None)


def _rebased(db: Connection, bank_ids: Sequence[int], row: Any) -> Memory | None:
    """Finds the commit of a step by its subject and time, which a rebase keeps."""
    since, until = row.said_at - WHILE_COMMITTING, row.said_at + WHILE_COMMITTING
    near = periods.commits_and_notes(db, bank_ids, since, until, MOST_COMPARED, with_team=True)
    alike = (one for one in near if one.kind == "commit" and one.text.partition("\n")[0] == row.subject)
    return min(alike, key=lambda one: abs(one.said_at - row.said_at), default=None)


def _edited_before(db: Connection, row: Any) -> tuple[str, ...]:
    changes = queries.changes(db, [row.conversation_id])
    done = [step for exchange in changes.values() for step in exchange]
    _, *before = dropwhile(lambda step: (step.commit, step.subject) != (row.commit or "", row.subject), reversed(done))
    return tuple(sorted(set(files_edited(takewhile(lambda step: not step.subject, before)))))
