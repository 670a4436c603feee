"""Queries on the banks that are shared."""

from dataclasses import asdict, replace

from sqlalchemy import Connection, select

from backstory.records import EVERY_PROJECT, Link
from backstory.store.tables import links

_ALL = select(links)


def every(db: Connection) -> dict[str, Link]:
    return {row["bank"]: Link(**row) for row in db.execute(_ALL).mappings()}


def of(known: dict[str, Link], bank: str, *, is_project: bool) -> Link | None:
    link = known.get(bank)
    if link is None and is_project and EVERY_PROJECT in known:
        link = replace(known[EVERY_PROJECT], bank=bank, remote_bank=bank)
    return link if link and link.server else None


def save(db: Connection, link: Link) -> None:
    delete(db, link.bank)
    db.execute(links.insert().values(asdict(link)))


def delete(db: Connection, bank: str) -> None:
    db.execute(links.delete().where(links.c.bank == bank))
