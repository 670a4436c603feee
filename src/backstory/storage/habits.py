"""Queries for what habits are learned from."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, literal_column, select

from backstory.core.records import Memory, Step
from backstory.storage import kept_out, tables
from backstory.storage.caching import cached
from backstory.storage.memories import matching
from backstory.storage.tables import NOT_FROM_TEAM, memories, tombstones
from backstory.storage.tombstones import DismissedLesson
from backstory.storage.values import chunks

_ROW = memories.c
_IN_THE_BANK = _ROW.bank_id == bindparam("bank")
_HOLDS = _ROW.true_until.is_(None) & ~_ROW.undone
# Spelled out, since a partial index does not serve a parameter.
_BY_THE_USER = (_ROW.speaker == literal_column("'user'")) & NOT_FROM_TEAM
_FAILED = _ROW.kind == literal_column("'failure'")
_SAID = (
    select(_ROW.number, _ROW.document_id, _ROW.text, _ROW.typed)
    .where(_IN_THE_BANK, _BY_THE_USER, _HOLDS, _ROW.kind == "message", _ROW.part == 0, _ROW.form.is_(None))
    .order_by(_ROW.said_at.desc(), _ROW.number.desc())
    .limit(bindparam("limit"))
)
_FAILURES = (
    select(_ROW.number, _ROW.document_id, _ROW.step)
    .where(_IN_THE_BANK, _FAILED, _HOLDS, _ROW.step.is_not(None))
    .order_by(_ROW.number.desc())
    .limit(bindparam("limit"))
)
_STEPS_AFTER = (
    select(_ROW.step)
    .where(_ROW.document_id == bindparam("document"), _ROW.number > bindparam("number"), _HOLDS)
    .where(_ROW.kind.in_(("command", "failure", "edit")), _ROW.step.is_not(None))
    .order_by(_ROW.number)
    .limit(bindparam("limit"))
)
_UNHELPFUL = select(_ROW.number, _ROW.id).where(
    _ROW.number.in_(bindparam("numbers", expanding=True)), _ROW.unhelpful > 0
)
_LATEST_LESSONS = (
    select(_ROW.number, _ROW.lesson)
    .where(_IN_THE_BANK, _ROW.lesson.is_not(None), _ROW.true_until.is_(None))
    .order_by(_ROW.number.desc())
    .limit(bindparam("lessons"))
    .subquery()
)
_CHANGES = select(
    select(func.max(_ROW.number)).where(_IN_THE_BANK).scalar_subquery(),
    select(func.count()).where(_ROW.true_until.is_not(None)).scalar_subquery(),
    select(func.sum(_LATEST_LESSONS.c.number + func.length(_LATEST_LESSONS.c.lesson))).scalar_subquery(),
    select(func.count()).where(tombstones.c.turn_key.between(*kept_out.bounds(DismissedLesson))).scalar_subquery(),
)


@cached(tables.memories, tables.documents, tables.banks, tombstones)
def changes(db: Connection, bank_id: int, lessons_read: int) -> tuple[int, tuple[int, ...]]:
    """Returns the bank's last number, and figures that move when something is retracted, taught or dismissed."""
    last, *others = db.execute(_CHANGES, {"bank": bank_id, "lessons": lessons_read}).one()
    return last, tuple(others)


@cached(tables.memories, tables.documents, tables.banks)
def unhelpful_among(db: Connection, numbers: Sequence[int]) -> dict[int, str]:
    """Maps the numbers of those that are marked as not helpful to their ids."""
    return {row.number: row.id for some in chunks(numbers) for row in db.execute(_UNHELPFUL, {"numbers": some})}


def unhelpful_in(db: Connection, bank_names: Sequence[str]) -> list[Memory]:
    """Returns the memories that are marked as not helpful, the latest first. A mark covers a memory's repeats."""
    found = matching(db, tables.banks.c.name.in_(bank_names), _ROW.unhelpful > 0, latest=True)
    return list({(one.bank, one.fingerprint): one for one in found}.values())


def said_by_the_user(db: Connection, bank_id: int, limit: int) -> Sequence[Any]:
    """Returns the first passage of each of the user's latest messages, the oldest first."""
    return db.execute(_SAID, {"bank": bank_id, "limit": limit}).all()[::-1]


def last_from_the_user(db: Connection, bank_id: int, limit: int) -> list[Memory]:
    mine = (_ROW.bank_id == bank_id, _BY_THE_USER, _HOLDS, _ROW.kind == "message")
    return matching(db, *mine, limit=limit, latest=True)


def failures(db: Connection, bank_id: int, limit: int) -> Sequence[Any]:
    """Returns the bank's failed steps, the latest first."""
    return db.execute(_FAILURES, {"bank": bank_id, "limit": limit}).all()


def steps_after(db: Connection, document_id: int, number: int, limit: int) -> Sequence[Step]:
    return db.scalars(_STEPS_AFTER, {"document": document_id, "number": number, "limit": limit}).all()


def commands_with(db: Connection, bank_id: int, words: Sequence[str], after: int, limit: int) -> Sequence[Any]:
    """Returns the commands that have all these words and did not fail, the latest first."""
    query = select(_ROW.number, _ROW.step).where(_ROW.bank_id == bank_id, _ROW.number > after, _ROW.kind == "command")
    query = query.where(_ROW.step.is_not(None), *(_ROW.text.contains(word, autoescape=True) for word in words))
    return db.execute(query.order_by(_ROW.number.desc()).limit(limit)).all()
