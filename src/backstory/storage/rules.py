"""Queries on rules."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, select

from backstory.core.guidance import Rule
from backstory.core.records import SHORT_ID, next_version
from backstory.storage import injections, kept_out, pages, tables
from backstory.storage.caching import cached
from backstory.storage.tables import banks, rules
from backstory.storage.tombstones import Rewording

_RULES = select(rules, banks.c.name.label("bank")).join(banks).order_by(rules.c.created_at)
_IN_BANKS = _RULES.where(banks.c.name.in_(bindparam("names", expanding=True)))
_WITH_A_TRIGGER = _RULES.where(rules.c.command.is_not(None) | rules.c.path.is_not(None))


@cached(tables.rules, tables.memories, tables.documents, tables.banks)
def in_banks(db: Connection, names: Sequence[str]) -> list[Rule]:
    return list(map(_rule, db.execute(_IN_BANKS, {"names": list(names)}).mappings()))


@cached(tables.rules, tables.memories, tables.documents, tables.banks)
def with_a_trigger(db: Connection) -> list[Rule]:
    """Returns the rules of every bank that name a command or a path."""
    return list(map(_rule, db.execute(_WITH_A_TRIGGER).mappings()))


def with_ids(db: Connection, ids: Collection[str]) -> list[Rule]:
    return list(map(_rule, db.execute(_RULES.where(rules.c.id.in_(ids))).mappings()))


def _rule(row: Any) -> Rule:
    values = {name: value for name, value in row.items() if name not in ("bank_id", "source")}
    return Rule(**values, sources=(row["source"],) if row["source"] else ())


def save(db: Connection, **values: Any) -> None:
    _delete(db, values["id"])
    db.execute(rules.insert().values(**values))


def delete(db: Connection, rule_id: str) -> None:
    _delete(db, rule_id)
    injections.drop_wording(db, citing=rule_id[:SHORT_ID])


def _delete(db: Connection, rule_id: str) -> None:
    db.execute(rules.delete().where(rules.c.id == rule_id))
    pages.clear_citing(db, rule_id[:SHORT_ID])


def reword(db: Connection, rule_id: str, text: str, at: datetime) -> None:
    """Gives a rule new words, and keeps the old wording out for good."""
    [rule] = with_ids(db, [rule_id])
    at = next_version(rule.edited_at, at)
    kept_out.bury(db, [Rewording(at, rule_id)])
    db.execute(rules.update().where(rules.c.id == rule_id).values(text=text, edited_at=at))
    pages.clear_citing(db, rule.short_id)
    injections.drop_wording(db, citing=rule.short_id)


def any_denies(db: Connection) -> bool:
    return db.scalar(select(rules.c.id).where(rules.c.deny, rules.c.confirmed).limit(1)) is not None
