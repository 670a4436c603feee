"""Queries that pick memories by their part in a conversation."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, or_, select

from backstory.core.records import USER, Memory, Step
from backstory.storage.memories import matching
from backstory.storage.tables import NOT_FROM_TEAM, banks, documents, memories
from backstory.storage.values import chunks

_ROW = memories.c
_HOLDS = _ROW.true_until.is_(None)
_NAMES_FILES = cast(_ROW.files, Text) != "[]"


def naming_files(db: Connection, numbers: Sequence[int]) -> list[Memory]:
    return [memory for some in chunks(numbers) for memory in matching(db, _ROW.number.in_(some), _NAMES_FILES)]


def files_named(db: Connection, bank_names: Sequence[str]) -> Sequence[Sequence[Any]]:
    query = select(_ROW.number, _ROW.files, _ROW.digests, _ROW.orphaned)
    return db.execute(query.join(banks).where(banks.c.name.in_(bank_names), _NAMES_FILES)).all()


def around(db: Connection, number: int, before: int, after: int) -> list[Memory]:
    """Returns a memory with its neighbours in the same document, in order."""
    same = _ROW.document_id == select(_ROW.document_id).where(_ROW.number == number).correlate(None).scalar_subquery()
    said = same & _HOLDS & _ROW.kind.not_in(("fact", "observation"))
    earlier = matching(db, said, _ROW.number < number, limit=before, latest=True) if before else []
    return [
        *earlier[::-1],
        *matching(db, _ROW.number == number),
        *matching(db, said, _ROW.number > number, limit=after),
    ]


def with_lessons(db: Connection, bank_id: int, limit: int) -> list[Memory]:
    return matching(db, _ROW.bank_id == bank_id, _ROW.lesson.is_not(None), _HOLDS, limit=limit, latest=True)


def latest_commands(db: Connection, bank_ids: Sequence[int], limit: int) -> list[Step]:
    query = select(_ROW.step).where(_ROW.bank_id.in_(bank_ids), _ROW.kind == "command", _ROW.step.is_not(None))
    return list(db.scalars(query.order_by(_ROW.number.desc()).limit(limit)))


def later_than(bank_id: int, number: int) -> ColumnElement[bool]:
    return (_ROW.bank_id == bank_id) & (_ROW.number > number)


def after(db: Connection, bank_id: int, number: int, limit: int) -> list[Memory]:
    return matching(db, later_than(bank_id, number), limit=limit)


def message_up_to(db: Connection, passage: Memory) -> list[Memory]:
    """Returns the passages of a message from its start up to and including this one."""
    earlier = around(db, passage.number, passage.part, 0) if passage.part else [passage]
    return [one for one in earlier if (one.speaker, one.said_at) == (passage.speaker, passage.said_at)]


def of_turn(db: Connection, conversation: str, key: str) -> list[Memory]:
    found = matching(db, _ROW.turn_key == key, _ROW.speaker == USER, _ROW.kind == "message", NOT_FROM_TEAM)
    return sorted((one for one in found if one.document == conversation), key=lambda one: one.part)


def user_turns_with(db: Connection, words: Sequence[str]) -> Sequence[Any]:
    """Returns the conversation and key of each turn that an agent's user is on record for, with any of these words."""
    query = select(documents.c.name, _ROW.turn_key).join(documents).distinct()
    query = query.where(_ROW.speaker == USER, _ROW.turn_key.is_not(None), documents.c.agent.is_not(None))
    return db.execute(query.where(or_(*(_ROW.text.contains(one, autoescape=True) for one in words)))).all()
