"""Sorts new passages into exchanges. A passage names its exchange by the time of the request, in microseconds."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from backstory.core.records import ASSISTANT, SUBAGENT
from backstory.storage import copies
from backstory.storage.tables import memories
from backstory.storage.values import microseconds

_ROW = memories.c
IN_A_CONVERSATION = ("message", "command", "edit", "failure", "todo")
# Requests with one time, as some hosts give them, are a microsecond apart.
_SAME_TIME = 100_000
_FOLLOWING = (
    select(_ROW.follows, _ROW.exchange)
    .where(_ROW.document_id == bindparam("document"), _ROW.follows.in_(bindparam("turns", expanding=True)))
    .distinct()
    .order_by(_ROW.follows, _ROW.exchange)
)


def is_a_request(row: Mapping[str, Any]) -> bool:
    return row["kind"] == "message" and row["speaker"] not in (ASSISTANT, SUBAGENT) and not row.get("step")


def following(current: int | None, said_at: int) -> int:
    """Returns the time of the exchange that a request made at `said_at` opens."""
    return current + 1 if current is not None and 0 <= current - said_at < _SAME_TIME else said_at


def assign(db: Connection, document_id: int, rows: Sequence[dict[str, Any]], *, are_late: bool) -> None:
    """Sets each row's exchange. Turns that are read late, a subagent's or those that fill a gap, go by time."""
    here = select(_ROW.exchange).where(_ROW.document_id == document_id, _ROW.exchange.is_not(None), _ROW.kind != "fact")
    current = (
        None if are_late else db.scalar(here.where(_ROW.speaker != SUBAGENT).order_by(_ROW.number.desc()).limit(1))
    )
    opened: list[int] = []
    for row in rows:
        if row.get("exchange") is not None or row["kind"] not in IN_A_CONVERSATION:
            row.setdefault("exchange", None)
            continue
        said_at = microseconds(row["said_at"])
        if is_a_request(row) and row["part"] == 0:
            opened.append(current := following(current, said_at))
        elif are_late or current is None or row["speaker"] == SUBAGENT:
            stored = db.scalar(here.where(_ROW.exchange <= said_at).order_by(_ROW.exchange.desc()).limit(1))
            earlier = [one for one in (stored, *opened) if one is not None and one <= said_at]
            current = max(earlier, default=said_at if current is None else current)
        row["exchange"] = current


def mark_interrupted(db: Connection, document_id: int, at: datetime) -> None:
    last = select(_ROW.number).where(
        _ROW.document_id == document_id, _ROW.said_at <= at, _ROW.kind.in_(IN_A_CONVERSATION)
    )
    number = db.scalar(last.order_by(_ROW.said_at.desc(), _ROW.number.desc()).limit(1))
    db.execute(memories.update().where(_ROW.number == number, ~_ROW.interrupted).values(interrupted=True))
    copies.outdate(db, _ROW.number == number)


def mark_undone(db: Connection, document_id: int, first: int, last: int) -> None:
    """Marks the exchanges from `first` to `last` as undone, so that nothing is learned from them."""
    which = (_ROW.document_id == document_id) & _ROW.exchange.between(first, last) & ~_ROW.undone
    copies.outdate(db, which)
    db.execute(memories.update().where(which).values(undone=True, lesson=None, learning=None))


def undo_what_is_replaced(db: Connection, document_id: int, rows: Sequence[Mapping[str, Any]]) -> None:
    """Handles a rewind: a request that follows the same turn as an earlier one undoes all from that one on."""
    if not (new := {row["exchange"]: row["follows"] for row in rows if row.get("follows")}):
        return
    found = db.execute(_FOLLOWING, {"document": document_id, "turns": list(new.values())}).all()
    for (follows, first), (other, later) in pairwise(found):
        if follows == other and later in new:
            mark_undone(db, document_id, first, later - 1)


def join_to_the_one_before(db: Connection, number: int) -> None:
    """Ends the exchange that this memory opened, though it was no request."""
    own = db.execute(select(_ROW.document_id, _ROW.exchange, _ROW.step).where(_ROW.number == number)).one()
    here = _ROW.document_id == own.document_id
    if not own.step and (
        before := db.scalar(select(func.max(_ROW.exchange)).where(here, _ROW.exchange < own.exchange))
    ):
        db.execute(memories.update().where(here, _ROW.exchange == own.exchange).values(exchange=before))
