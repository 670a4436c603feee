"""Queries on what servers were sent."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, select, union

from backstory.core.records import Link, Memory
from backstory.storage.tables import copies, memories

_ROW = copies.c


def _of(link: Link) -> ColumnElement[bool]:
    return (_ROW.server == link.server) & (_ROW.remote_bank == link.remote_bank)


def note(db: Connection, link: Link, memory: Memory, sources: Sequence[Memory]) -> None:
    for source in sources:
        db.execute(
            copies.insert().values(
                server=link.server,
                remote_bank=link.remote_bank,
                key=memory.id,
                document=memory.document,
                # It may have been erased since it was read.
                source=select(memories.c.number).where(memories.c.number == source.number).scalar_subquery(),
                edited_at=source.edited_at,
                true_until=source.true_until,
            )
        )


def outdated(db: Connection, link: Link, limit: int) -> dict[str, str]:
    """The keys and documents of those with a source that has since been erased, edited, retracted or restored."""
    chosen = select(_ROW.key, _ROW.document).where(_of(link))
    queries = [chosen.where(_ROW.source.is_(None))]
    for column in ("edited_at", "true_until"):
        marked = select(memories.c.number).where(memories.c[column].is_not(None))
        now = select(memories.c[column]).where(memories.c.number == _ROW.source).scalar_subquery()
        queries.append(chosen.where(_ROW.source.in_(marked), _ROW[column].is_distinct_from(now)))
    restored = _ROW.source.not_in(select(memories.c.number).where(memories.c.true_until.is_not(None)))
    queries.append(chosen.where(_ROW.true_until.is_not(None), restored))
    return {row.key: row.document for row in db.execute(union(*queries).limit(limit))}


def drop(db: Connection, link: Link, keys: Collection[str]) -> None:
    db.execute(copies.delete().where(_of(link), _ROW.key.in_(keys)))


def leave(db: Connection, bank_id: int) -> None:
    """Whatever becomes of this bank's memories, their copies stay."""
    db.execute(copies.delete().where(_ROW.source.in_(select(memories.c.number).where(memories.c.bank_id == bank_id))))
