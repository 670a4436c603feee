"""Queries on documents."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, literal, select

from backstory.storage.caching import cached
from backstory.storage.tables import banks, documents
from backstory.storage.values import Moment

_IDS = select(documents.c.id).where(
    documents.c.bank_id.in_(bindparam("banks", expanding=True)), documents.c.name == bindparam("name")
)


def named(bank_id: int, name: str) -> ColumnElement[bool]:
    return (documents.c.bank_id == bank_id) & (documents.c.name == name)


def touch(db: Connection, bank_id: int, name: str, agent: str | None, now: datetime, said_at: datetime) -> int:
    """Marks a document as updated, making it if it is new, and returns its id."""
    ended_at = case((documents.c.ended_at > said_at, documents.c.ended_at), else_=literal(said_at, Moment))
    touched = documents.update().where(named(bank_id, name)).values(updated_at=now, ended_at=ended_at, summary=None)
    new = documents.insert().values(
        bank_id=bank_id, name=name, agent=agent, created_at=now, updated_at=now, ended_at=said_at
    )
    return int(db.scalar(touched.returning(documents.c.id)) or db.execute(new.returning(documents.c.id)).scalar_one())


def update(db: Connection, bank_id: int, name: str, **values: Any) -> None:
    db.execute(documents.update().where(named(bank_id, name)).values(**values))


def set_stamp(db: Connection, bank: str, name: str, stamp: str) -> None:
    owner = select(banks.c.id).where(banks.c.name == bank).scalar_subquery()
    db.execute(documents.update().where(documents.c.bank_id == owner, documents.c.name == name).values(stamp=stamp))


def stamps(db: Connection, bank: str, start: str) -> dict[str, str]:
    query = (
        select(documents.c.name, documents.c.stamp)
        .join(banks)
        .where(banks.c.name == bank, documents.c.stamp.is_not(None))
    )
    return {name: stamp for name, stamp in db.execute(query) if name.startswith(start)}


def latest(
    db: Connection, bank_ids: Sequence[int], limit: int, name: str = "", *, with_agent: bool = False
) -> Sequence[Any]:
    query = select(documents).where(documents.c.bank_id.in_(bank_ids))
    query = query.where(documents.c.agent.is_not(None), ~documents.c.from_team) if with_agent else query
    query = query.where(documents.c.name == name) if name else query
    return db.execute(query.order_by(documents.c.ended_at.desc()).limit(limit)).all()


def starting(db: Connection, bank_ids: Sequence[int], start: str) -> set[str]:
    query = select(documents.c.name).where(
        documents.c.bank_id.in_(bank_ids), documents.c.name.startswith(start, autoescape=True)
    )
    return set(db.scalars(query))


def original(db: Connection, bank_id: int, name: str) -> str | None:
    """Returns a document's text as given: empty if the document does not exist yet, None if it is not kept."""
    row = db.execute(select(documents.c.original).where(named(bank_id, name))).first()
    return "" if row is None else row.original


@cached(documents, banks)
def ids_named(db: Connection, bank_ids: Sequence[int], name: str) -> Sequence[int]:
    return db.scalars(_IDS, {"banks": list(bank_ids), "name": name}).all()
