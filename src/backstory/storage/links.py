"""Queries on the banks that are shared."""

from collections.abc import Collection
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, case, func, select

from backstory.core.access import Link
from backstory.core.records import EVERY_PROJECT
from backstory.storage import kept_out, tables
from backstory.storage.caching import cached
from backstory.storage.memories import names
from backstory.storage.tables import NOT_FROM_TEAM, banks, documents, links, memories, rules
from backstory.storage.tombstones import RemovedRule, Unshared, lasting_key

_ALL = select(links)
_CHANGED = "links changed"
_ROW = memories.c
# A retain is new whatever date it is given.
_TIME = case((_ROW.kind == "note", _ROW.learned_at), else_=_ROW.said_at)


@cached(tables.links)
def every(db: Connection) -> dict[str, Link]:
    return {row["bank"]: Link(**{**row, "seen": tuple(row["seen"])}) for row in db.execute(_ALL).mappings()}


def of(known: dict[str, Link], bank: str, *, is_project: bool) -> Link | None:
    link = known.get(bank)
    if link is None and is_project and EVERY_PROJECT in known:
        link = replace(known[EVERY_PROJECT], bank=bank, remote_bank=bank)
    return link if link and link.server else None


def save(db: Connection, link: Link) -> None:
    before = every(db).get(link.bank)
    db.execute(links.delete().where(links.c.bank == link.bank))
    db.execute(links.insert().values(asdict(link)))
    if not before or before.terms != link.terms or before.seen != link.seen:
        note_change(db)


def delete(db: Connection, bank: str) -> None:
    db.execute(links.delete().where(links.c.bank == bank))
    note_change(db)


def note_change(db: Connection) -> None:
    db.info[_CHANGED] = True


def changed_in_this_transaction(db: Connection) -> bool:
    return _CHANGED in db.info


def last_number(db: Connection) -> int:
    return db.scalar(select(func.max(_ROW.number))) or 0


def hold_back(db: Connection, link: Link, until: datetime | None = None, undated: Collection[str] = ()) -> None:
    """Marks what is stored already and would pass for new, since a clock that ran fast gave it its time.

    So might any turn of the hosts that are `undated`, once its transcript is read again.
    """
    chosen = select(banks.c.id).where((banks.c.name == link.bank) | (link.bank == EVERY_PROJECT))

    def seems_new(time: Any) -> Any:
        return (time >= link.since) & ((time < until) if until else True)

    which = seems_new(_TIME) | _ROW.document_id.in_(select(documents.c.id).where(documents.c.agent.in_(undated)))
    rows = names(db, _ROW.bank_id.in_(chosen) & which & NOT_FROM_TEAM)
    made = db.scalars(select(rules.c.id).where(rules.c.bank_id.in_(chosen), seems_new(rules.c.created_at)))
    kept_out.mark(db, Unshared, [*map(lasting_key, rows), *(RemovedRule(one).key for one in made)])
