"""Queries that pick memories by their part in a conversation."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, select

from backstory.records import USER, Memory
from backstory.store.memories import matching
from backstory.store.tables import chunks, memories

_ROW = memories.c
_HOLDS = _ROW.true_until.is_(None)
_NAMES_FILES = cast(_ROW.files, Text) != "[]"


def naming_files(db: Connection, numbers: Sequence[int]) -> list[Memory]:
    return [memory for some in chunks(numbers) for memory in matching(db, _ROW.number.in_(some), _NAMES_FILES)]


def files_named(db: Connection, bank_ids: Sequence[int]) -> Iterable[Sequence[Any]]:
    query = select(_ROW.number, _ROW.files, _ROW.digests, _ROW.orphaned)
    return db.execute(query.where(_ROW.bank_id.in_(bank_ids), _NAMES_FILES))


def around(db: Connection, number: int, before: int, after: int) -> list[Memory]:
    """In the same document, in order, itself among them."""
    same = _ROW.document_id == select(_ROW.document_id).where(_ROW.number == number).correlate(None).scalar_subquery()
    said = same & _HOLDS & _ROW.kind.not_in(("fact", "observation"))
    earlier = matching(db, said, _ROW.number < number, limit=before, latest=True) if before else []
    return [
        *earlier[::-1],
        *matching(db, _ROW.number == number),
        *matching(db, said, _ROW.number > number, limit=after),
    ]


def end_of(db: Connection, document_id: int, limit: int) -> list[Memory]:
    said = (_ROW.document_id == document_id) & _HOLDS & _ROW.kind.not_in(("fact", "observation"))
    return matching(db, said, limit=limit, latest=True)[::-1]


def opening_of(db: Connection, document_id: int) -> list[Memory]:
    return matching(db, _ROW.document_id == document_id, _HOLDS, _ROW.speaker == USER, _ROW.kind == "message", limit=3)


def with_lessons(db: Connection, bank_id: int, limit: int) -> list[Memory]:
    return matching(db, _ROW.bank_id == bank_id, _ROW.lesson.is_not(None), _HOLDS, limit=limit, latest=True)


def commands_run(db: Connection, bank_ids: Sequence[int], limit: int) -> list[str]:
    query = select(_ROW.text).where(_ROW.bank_id.in_(bank_ids), _ROW.kind == "command")
    return list(db.scalars(query.order_by(_ROW.number.desc()).limit(limit)))


def later_than(bank_id: int, number: int) -> ColumnElement[bool]:
    return (_ROW.bank_id == bank_id) & (_ROW.number > number)


def after(db: Connection, bank_id: int, number: int, limit: int) -> list[Memory]:
    return matching(db, later_than(bank_id, number), limit=limit)
