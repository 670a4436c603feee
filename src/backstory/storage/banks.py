"""Queries on banks."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, func, select, true

from backstory.core.listings import BankStats
from backstory.core.records import NOTES, PERSONAL
from backstory.storage import links, tables, tallies
from backstory.storage.caching import cached
from backstory.storage.tables import (
    banks,
    directives,
    documents,
    injections,
    jobs,
    memories,
    pages,
    places,
    renames,
    rules,
    vectors,
)


@dataclass(frozen=True, slots=True)
class Bank:
    id: int
    name: str
    index_name: str
    dropped: int


_BANK = select(banks.c.id, banks.c.name, banks.c.index_name, banks.c.dropped)
_NAMED = _BANK.where(banks.c.name.in_(bindparam("names", expanding=True))).order_by(banks.c.id)
_RENAMES = select(renames.c.old, renames.c.new)


@cached(banks)
def named(db: Connection, names: Sequence[str]) -> list[Bank]:
    return [Bank(*row) for row in db.execute(_NAMED, {"names": list(names)})]


def by_id(db: Connection, bank_id: int) -> Bank | None:
    row = db.execute(_BANK.where(banks.c.id == bank_id)).first()
    return None if row is None else Bank(*row)


@cached(banks)
def every(db: Connection) -> list[Bank]:
    return [Bank(*row) for row in db.execute(_BANK)]


def names(db: Connection) -> list[str]:
    return [bank.name for bank in every(db)]


def ensure(db: Connection, name: str, now: datetime) -> Bank:
    if not named(db, [name]):
        db.execute(banks.insert().values(name=name, index_name=uuid.uuid4().hex, created_at=now))
    return named(db, [name])[0]


def outdate_index(db: Connection, bank_id: int) -> None:
    db.execute(banks.update().where(banks.c.id == bank_id).values(index_name=uuid.uuid4().hex, dropped=0))


def outdate_every_index(db: Connection) -> None:
    for bank in every(db):
        outdate_index(db, bank.id)


def created_at(db: Connection, bank_id: int) -> datetime:
    found: datetime = db.execute(select(banks.c.created_at).where(banks.c.id == bank_id)).scalar_one()
    return found


def note_dropped(db: Connection, bank_id: int, count: int) -> None:
    """Counts dropped memories, and outdates the bank's index only once they exceed a tenth of those kept."""
    this = banks.c.id == bank_id
    dropped = db.scalar(banks.update().where(this).values(dropped=banks.c.dropped + count).returning(banks.c.dropped))
    kept = db.scalar(select(func.count()).select_from(memories).where(memories.c.bank_id == bank_id))
    if (dropped or 0) > (kept or 0) // 10:
        outdate_index(db, bank_id)


def delete(db: Connection, bank_id: int) -> None:
    name = db.scalar(banks.delete().where(banks.c.id == bank_id).returning(banks.c.name))
    db.execute(injections.delete().where(injections.c.bank == name))
    tallies.move(db, name, None)


@cached(renames)
def renamed(db: Connection) -> dict[str, str]:
    return {row.old: row.new for row in db.execute(_RENAMES)}


def reserved(db: Connection) -> set[str]:
    """Returns the names of the banks that projects, personal memories and notes are written to."""
    current = renamed(db)
    return {current.get(name, name) for name in (PERSONAL, NOTES, *db.scalars(select(places.c.bank)))}


def move(db: Connection, old: str, new: str) -> None:
    """Give a bank another name. If a bank has that name, it takes in the old one's memories."""
    db.execute(renames.update().where(renames.c.new == old).values(new=new))
    if old not in renamed(db):
        db.execute(renames.insert().values(old=old, new=new))
    db.execute(injections.update().where(injections.c.bank == old).values(bank=new))
    tallies.move(db, old, new)
    if linked := links.every(db):
        links.note_change(db)
    if new not in linked:
        db.execute(tables.links.update().where(tables.links.c.bank == old).values(bank=new))
    source, target = named(db, [old]), named(db, [new])
    if source and target:
        _merge(db, source[0].id, target[0].id)
    else:
        db.execute(banks.update().where(banks.c.name == old).values(name=new))


def move_documents(db: Connection, source: int, target: int, is_chosen: Callable[[str], bool]) -> None:
    """Moves the documents whose names `is_chosen` accepts. One that the target has too is merged into it."""
    theirs = db.execute(select(documents.c.name, documents.c.id).where(documents.c.bank_id == target))
    twins = {row.name: row.id for row in theirs}
    for name, number in db.execute(select(documents.c.name, documents.c.id).where(documents.c.bank_id == source)).all():
        if is_chosen(name):
            moved = memories.update().where(memories.c.document_id == number)
            db.execute(moved.values(bank_id=target, document_id=twins.get(name, number)))
            emptied = documents.delete() if name in twins else documents.update().values(bank_id=target)
            db.execute(emptied.where(documents.c.id == number))
    outdate_index(db, source)
    outdate_index(db, target)


def _merge(db: Connection, source: int, target: int) -> None:
    move_documents(db, source, target, lambda _: True)
    taken = select(pages.c.id).where(pages.c.bank_id == target).correlate(None)
    db.execute(pages.update().where(pages.c.bank_id == source, pages.c.id.not_in(taken)).values(bank_id=target))
    for table in (rules, directives, jobs):
        db.execute(table.update().where(table.c.bank_id == source).values(bank_id=target))
    delete(db, source)


def stats(db: Connection, only: str | None) -> list[BankStats]:
    chosen = select(banks.c.id).where(true() if only is None else banks.c.name == only).correlate(None)
    these = memories.c.bank_id.in_(chosen)
    counted = db.execute(
        select(memories.c.bank_id, memories.c.type, func.count())
        .where(these)
        .group_by(memories.c.bank_id, memories.c.type)
    ).all()
    # Nearly always every memory has its vector, and two totals show that far sooner than a join.
    totals = {db.scalar(select(func.count()).select_from(table)) for table in (memories, vectors)}
    lacking = (
        select(memories.c.bank_id, func.count())
        .outerjoin(vectors)
        .where(these, vectors.c.number.is_(None))
        .group_by(memories.c.bank_id)
    )
    without_vector = {row[0]: row[1] for row in db.execute(lacking)} if len(totals) > 1 else {}
    written = db.execute(
        select(banks.c.id, banks.c.name, banks.c.created_at)
        .add_columns(func.count(documents.c.id), func.max(documents.c.updated_at))
        .outerjoin(documents)
        .where(banks.c.id.in_(chosen))
        .group_by(banks.c.id)
        .order_by(banks.c.name)
    )
    found = []
    for bank_id, name, created_at, document_count, last_write_at in written:
        by_type = {type_: count for owner, type_, count in counted if owner == bank_id}
        found.append(
            BankStats(
                name=name,
                created_at=created_at,
                last_write_at=last_write_at,
                documents=document_count,
                memories=sum(by_type.values()),
                without_vector=without_vector.get(bank_id, 0),
                by_type=by_type,
            )
        )
    return found


def profile(db: Connection, name: str) -> dict[str, Any]:
    return dict(db.scalar(select(banks.c.profile).where(banks.c.name == name)) or {})


def set_profile(db: Connection, bank_id: int, values: Mapping[str, Any]) -> None:
    db.execute(banks.update().where(banks.c.id == bank_id).values(profile=values))
