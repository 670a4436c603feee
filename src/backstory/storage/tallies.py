"""Counts of what agents were given, by the day. They outlast the log, and hold no text."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from backstory.storage.tables import tallies

_ROW = tallies.c
_RAISE = (
    tallies.update()
    .where(_ROW.day == bindparam("on"), _ROW.bank == bindparam("of"), _ROW.what == bindparam("kind"))
    .values(times=_ROW.times + bindparam("more"), tokens=_ROW.tokens + bindparam("spent"))
)


def add(db: Connection, day: str, bank: str, what: str, tokens: int = 0, times: int = 1) -> None:
    if not db.execute(_RAISE, {"on": day, "of": bank, "kind": what, "more": times, "spent": tokens}).rowcount:
        db.execute(tallies.insert(), {"day": day, "bank": bank, "what": what, "times": times, "tokens": tokens})


def since(db: Connection, day: str, bank_names: Sequence[str] | None) -> Sequence[Any]:
    query = select(tallies).where(_ROW.day >= day).order_by(_ROW.day)
    return db.execute(query if bank_names is None else query.where(_ROW.bank.in_(bank_names))).all()


def move(db: Connection, old: str, new: str | None) -> None:
    """Adds a bank's counts to those of `new`, or drops them if that is None."""
    for row in db.execute(tallies.delete().where(_ROW.bank == old).returning(tallies)).all():
        if new:
            add(db, row.day, new, row.what, row.tokens, row.times)


def totals(db: Connection, bank: str) -> Counter[str]:
    query = select(_ROW.what, func.sum(_ROW.times)).where(_ROW.bank == bank).group_by(_ROW.what)
    return Counter({what: int(times) for what, times in db.execute(query)})
