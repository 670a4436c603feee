"""Keeps a chain of facts, each of which replaced the one before, right when a link goes or comes back."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, select

from backstory.storage.tables import memories
from backstory.storage.values import chunks

_ROW = memories.c
_LINK = select(_ROW.number, _ROW.revised_by, _ROW.said_at, _ROW.true_until, _ROW.reason, _ROW.exchange)
_ENDED = _LINK.where(_ROW.true_until.is_not(None), _ROW.reason.is_(None))


def before_erasing(db: Connection, going: Collection[int]) -> None:
    """What these had replaced holds again, unless they were replaced in turn."""
    gone, ended = set(going), defaultdict[int, list[Any]](list)
    for some in chunks(list(gone)):
        for row in db.execute(_ENDED.where(_ROW.revised_by.in_(some))).all():
            ended[row.revised_by] += [row] * (row.number not in gone)
    for number, rows in ended.items():
        successor = _first_left(db, number, gone)
        # History that was read newest first points straight at the last word, so of such standings only one holds.
        latest = max((one for one in rows if one.exchange), key=lambda one: one.said_at, default=None)
        for row in rows:
            later = successor or (latest if row.exchange and row is not latest else None)
            _set(db, row.number, revised_by=later and later.number, true_until=later and later.said_at)


def after_marking(db: Connection, numbers: Collection[int]) -> None:
    """A retracted fact replaces nothing, and a restored one is still replaced by what followed it."""
    for some in chunks(list(numbers)):
        near = _ROW.number.in_(some) | _ROW.revised_by.in_(some)
        facts = _LINK.where(near, _ROW.kind == "fact", _ROW.revised_by.is_not(None), _ROW.reason.is_(None))
        for row in db.execute(facts).all():
            later = _first_left(db, row.revised_by, ())
            _set(db, row.number, true_until=later and later.said_at)


def _first_left(db: Connection, number: int | None, gone: Collection[int]) -> Any:
    seen = set[int]()
    while number and number not in seen and (row := db.execute(_LINK.where(_ROW.number == number)).first()):
        if not (number in gone or row.reason):
            return row
        seen, number = seen | {number}, row.revised_by
    return None


def _set(db: Connection, number: int, **values: Any) -> None:
    db.execute(memories.update().where(_ROW.number == number).values(values))
