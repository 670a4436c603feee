"""How members tell a bank from another at the same address. A restore leaves its lineage as it is."""

import secrets
from collections.abc import Iterable

from sqlalchemy import Connection

from backstory.storage import kept_out
from backstory.storage.tombstones import EmptiedBank, ServerId


def of(db: Connection, bank: str) -> list[str]:
    emptied = (one.token for one in kept_out.of_kind(db, EmptiedBank) if one.bank == bank)
    return sorted([*(one.key for one in kept_out.of_kind(db, ServerId)), *emptied])


def name_the_server(db: Connection) -> None:
    if not kept_out.of_kind(db, ServerId):
        kept_out.mark(db, ServerId, [secrets.token_hex(8)])


def note_emptied(db: Connection, bank: str) -> None:
    if kept_out.of_kind(db, ServerId):  # Otherwise no member has ever seen it.
        kept_out.bury(db, [EmptiedBank(secrets.token_hex(8), bank)])


def entries(db: Connection) -> list[str]:
    """Returns the lineage of every bank, for a backup that is an export."""
    return [one.key for kind in (ServerId, EmptiedBank) for one in kept_out.of_kind(db, kind)]


def inherit(db: Connection, given: Iterable[object]) -> None:
    keys = list(map(str, given))
    kept_out.bury(db, [*ServerId.among(keys), *EmptiedBank.among(keys)])
