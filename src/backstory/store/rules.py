"""Queries on rules."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from backstory.records import Rule
from backstory.store.tables import banks, rules

_IN_BANKS = (
    select(rules, banks.c.name.label("bank"))
    .join(banks)
    .where(banks.c.name.in_(bindparam("names", expanding=True)))
    .order_by(rules.c.created_at)
)


def in_banks(db: Connection, names: Sequence[str]) -> list[Rule]:
    found = []
    for row in db.execute(_IN_BANKS, {"names": list(names)}).mappings():
        values = {name: value for name, value in row.items() if name not in ("bank_id", "source")}
        found.append(Rule(**values, sources=(row["source"],) if row["source"] else ()))
    return found


def save(db: Connection, **values: Any) -> None:
    delete(db, values["id"])
    db.execute(rules.insert().values(**values))


def delete(db: Connection, rule_id: str) -> None:
    db.execute(rules.delete().where(rules.c.id == rule_id))


def any_denies(db: Connection) -> bool:
    return db.scalar(select(rules.c.id).where(rules.c.deny, rules.c.confirmed).limit(1)) is not None
