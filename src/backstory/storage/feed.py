"""Queries for a bank's feed. New memories go by their numbers, and triggers log every later change to one."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Connection, bindparam, func, select, type_coerce

from backstory.storage.tables import documents, feed, memories, vectors, words
from backstory.storage.values import chunks, microseconds

_ROW, _LOG = memories.c, feed.c
_BORN = type_coerce(_ROW.learned_at, BigInteger)
DOCUMENTS_AT_ONCE = 200
_VECTORS = (
    select(vectors.c.number, vectors.c.vector, words.c.terms, words.c.entities, words.c.signs)
    .join(words)
    .where(vectors.c.number.in_(bindparam("numbers", expanding=True)))
)


def latest(db: Connection, bank_id: int) -> tuple[int, int, int, int]:
    """Returns the last memory's number and time of storing, then the last change's place and mark."""
    memory = select(_ROW.number, _BORN).where(_ROW.bank_id == bank_id).order_by(_ROW.number.desc()).limit(1)
    change = select(_LOG.place, _LOG.mark).where(_LOG.bank_id == bank_id).order_by(_LOG.place.desc()).limit(1)
    (number, born), (place, mark) = (db.execute(query).first() or (0, 0) for query in (memory, change))
    return number, born, place, mark


def has_passed(db: Connection, bank_id: int, number: int, born: int, place: int, mark: int) -> bool:
    """Tells whether this database went through that point. After a restore, the numbers may name other things."""

    def exists(*which: Any) -> bool:
        return db.execute(select(1).where(*which).limit(1)).first() is not None

    here = _LOG.bank_id == bank_id
    return (not place or exists(here, _LOG.place == place, _LOG.mark == mark)) and (
        not number
        or exists(_ROW.bank_id == bank_id, _ROW.number == number, born == _BORN)
        or exists(here, _LOG.number == number, _LOG.born == born)
    )


def stored_after(db: Connection, bank_id: int, number: int, limit: int) -> Sequence[Any]:
    query = select(_ROW.number, _BORN).where(_ROW.bank_id == bank_id, _ROW.number > number)
    return db.execute(query.order_by(_ROW.number).limit(limit)).all()


def changed_after(db: Connection, bank_id: int, place: int, limit: int) -> Sequence[Any]:
    return db.execute(
        select(feed).where(_LOG.bank_id == bank_id, _LOG.place > place).order_by(_LOG.place).limit(limit)
    ).all()


def earlier(db: Connection, bank_id: int, up_to: int, document: int, after: int, limit: int) -> list[Any]:
    """Returns (document, number) pairs from that place on: the latest document first, and each from its start."""
    found: list[Any] = []
    while len(found) < limit:
        named = select(documents.c.id).where(documents.c.bank_id == bank_id, documents.c.id <= document)
        if not (some := db.scalars(named.order_by(documents.c.id.desc()).limit(DOCUMENTS_AT_ONCE)).all()):
            break
        is_left = (_ROW.document_id < document) | (_ROW.number > after)
        query = select(_ROW.document_id, _ROW.number).where(
            _ROW.document_id.in_(some), _ROW.number + 0 <= up_to, is_left
        )
        found += db.execute(query.order_by(_ROW.document_id.desc(), _ROW.number).limit(limit - len(found))).all()
        document, after = some[-1] - 1, 0
    return found


def withdrawn(db: Connection, bank_id: int, ids: Collection[str]) -> list[tuple[str, str]]:
    """Returns the ids that someone erased while the bank lacked them, each with that person's name."""
    return [(row.id, row.author) for row in _reported(db, bank_id, ids) if not row.born]


def report(db: Connection, bank_id: int, ends: Mapping[str, datetime | None], author: str) -> None:
    """Logs that ids which the bank lacks were edited at that time, or erased (None). Members may still hold them."""
    known = {(row.id, row.born) for row in _reported(db, bank_id, ends) if row.author == author}
    given = ((one, microseconds(at) if at else 0) for one, at in ends.items())
    entry = {"bank_id": bank_id, "number": 0, "author": author}
    if new := [
        entry | {"id": one, "born": at, "mark": secrets.randbits(62)} for one, at in given if (one, at) not in known
    ]:
        db.execute(feed.insert(), new)


def _reported(db: Connection, bank_id: int, ids: Collection[str]) -> list[Any]:
    query = select(_LOG.id, _LOG.author, _LOG.born).where(_LOG.bank_id == bank_id, _LOG.author.is_not(None))
    return [row for some in chunks(ids) for row in db.execute(query.where(_LOG.id.in_(some)))]


def vectors_of(db: Connection, numbers: Sequence[int]) -> dict[int, Sequence[bytes]]:
    return {row[0]: row[1:] for some in chunks(numbers) for row in db.execute(_VECTORS, {"numbers": some})}


def by_key(db: Connection, bank_ids: Collection[int], keys: Collection[str]) -> dict[tuple[str, int], int]:
    """Maps the turn key and part of each passage of these turns to its number."""
    query = select(_ROW.turn_key, _ROW.part, _ROW.number, _ROW.bank_id)
    rows = (row for some in chunks(keys) for row in db.execute(query.where(_ROW.turn_key.in_(some))))
    return {(row.turn_key, row.part): row.number for row in rows if row.bank_id in bank_ids}


def documents_named(db: Connection, bank_id: int, names: Collection[str]) -> dict[str, Any]:
    query = select(documents.c.name, documents.c.id, documents.c.from_team).where(documents.c.bank_id == bank_id)
    return {row.name: row for some in chunks(names) for row in db.execute(query.where(documents.c.name.in_(some)))}


def touch_documents(
    db: Connection, bank_id: int, wanted: Mapping[str, Mapping[str, Any]], now: datetime
) -> dict[str, int]:
    """Makes or updates documents, each given with its `agent`, `from_team` and `ended_at`. Returns ids by name."""
    known = documents_named(db, bank_id, wanted)
    made = {"bank_id": bank_id, "created_at": now, "updated_at": now}
    if new := [{"name": name, **made, **values} for name, values in wanted.items() if name not in known]:
        db.execute(documents.insert(), new)
    for name, row in known.items():
        ended = documents.c.id == row.id, documents.c.ended_at < wanted[name]["ended_at"]
        db.execute(documents.update().where(*ended).values(ended_at=wanted[name]["ended_at"]))
        db.execute(documents.update().where(ended[0]).values(updated_at=now, summary=None, original=None))
    return {name: row.id for name, row in documents_named(db, bank_id, wanted).items()}


def of_the_team(db: Connection, bank_id: int) -> dict[str, int]:
    """Maps the id of each memory that a teammate wrote to its number."""
    theirs = select(documents.c.id).where(documents.c.bank_id == bank_id, documents.c.from_team)
    return {row[0]: row[1] for row in db.execute(select(_ROW.id, _ROW.number).where(_ROW.document_id.in_(theirs)))}


def size(db: Connection, bank_id: int) -> int:
    return db.scalar(select(func.count()).where(_ROW.bank_id == bank_id)) or 0
