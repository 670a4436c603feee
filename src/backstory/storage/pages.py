"""Queries on pages and directives."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, select

from backstory.core.guidance import Directive, Page
from backstory.storage import kept_out
from backstory.storage.tables import directives, jobs, memories, page_evidence, pages


def _this(table: Table, bank_id: int, name: str) -> ColumnElement[bool]:
    return (table.c.bank_id == bank_id) & (table.c.id == name)


def _values(row: Any, *but: str) -> dict[str, Any]:
    return {
        name: tuple(value) if name == "tags" else value for name, value in row.items() if name not in ("bank_id", *but)
    }


def save(db: Connection, bank_id: int, record: Page | Directive) -> None:
    table = pages if isinstance(record, Page) else directives
    values = {name: value for name, value in asdict(record).items() if name not in ("is_stale", "answer")}
    if not db.execute(table.update().where(_this(table, bank_id, record.id)).values(values)).rowcount:
        db.execute(table.insert().values(values | {"bank_id": bank_id} | ({"answer": ""} if table is pages else {})))


def delete(db: Connection, bank_id: int, record: Page | Directive) -> None:
    table = pages if isinstance(record, Page) else directives
    for made_at in db.scalars(
        table.delete().where(_this(table, bank_id, record.id)).returning(table.c.created_at)
    ).all():
        kept_out.bury_row(db, table, made_at, record.id)


def directives_of(db: Connection, bank_id: int) -> list[Directive]:
    query = (
        select(directives)
        .where(directives.c.bank_id == bank_id)
        .order_by(directives.c.priority.desc(), directives.c.created_at)
    )
    return [Directive(**_values(row)) for row in db.execute(query).mappings()]


def pages_of(db: Connection, bank_id: int) -> list[Page]:
    same = (jobs.c.bank_id == pages.c.bank_id) & (jobs.c.subject == pages.c.id)
    waiting = select(jobs.c.id).where(jobs.c.status.in_(("pending", "processing")), same).exists()
    query = select(pages, waiting.label("is_stale")).where(pages.c.bank_id == bank_id).order_by(pages.c.number)
    return [Page(**_values(row, "number", "basis")) for row in db.execute(query).mappings()]


def basis(db: Connection, bank_id: int, page_id: str) -> str | None:
    found: str | None = db.scalar(select(pages.c.basis).where(_this(pages, bank_id, page_id)))
    return found


def sources(db: Connection, bank_id: int, page_id: str) -> list[int]:
    return list(db.scalars(select(page_evidence.c.source).join(pages).where(_this(pages, bank_id, page_id))))


def set_answer(db: Connection, bank_id: int, page_id: str, seen: Collection[int], **values: Any) -> bool:
    """Saves a page's answer and its evidence. Returns False, and changes nothing, if a memory in `seen` is gone."""
    if len(db.scalars(select(memories.c.number).where(memories.c.number.in_(seen))).all()) < len(set(seen)):
        return False
    number = db.scalar(pages.update().where(_this(pages, bank_id, page_id)).values(values).returning(pages.c.number))
    db.execute(page_evidence.delete().where(page_evidence.c.page == number))
    if number and seen:
        db.execute(page_evidence.insert(), [{"page": number, "source": source} for source in set(seen)])
    return True


def clear_citing(db: Connection, short_id: str) -> None:
    db.execute(pages.update().where(pages.c.answer.contains(f"[{short_id}]")).values(answer="", basis=None))
