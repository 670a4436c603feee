"""Records which exchange each memory belongs to. An exchange's id is the time of its request, in microseconds."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Text, bindparam, cast, select, type_coerce

from backstory.core.records import ASSISTANT, SUBAGENT, Step
from backstory.storage import copies
from backstory.storage.tables import chunks, memories, microseconds, step_from_json

_ROW = memories.c
IN_A_CONVERSATION = ("message", "command", "edit", "failure", "todo")
# Requests with one time, as some hosts give them, are a microsecond apart.
_SAME_TIME = 100_000
_HERE = _ROW.document_id.in_(bindparam("documents", expanding=True)) & _ROW.exchange.is_not(None)
_LISTED = (
    select(_ROW.document_id, _ROW.exchange)
    .where(_HERE)
    .group_by(_ROW.document_id, _ROW.exchange)
    .order_by(_ROW.document_id, _ROW.exchange)
)
_FOLLOWING = (
    select(_ROW.follows, _ROW.exchange)
    .where(_ROW.document_id == bindparam("document"), _ROW.follows.in_(bindparam("turns", expanding=True)))
    .distinct()
    .order_by(_ROW.follows, _ROW.exchange)
)
_PLACES = select(_ROW.document_id, _ROW.exchange).where(
    _ROW.number.in_(bindparam("numbers", expanding=True)), _ROW.exchange.is_not(None)
)
_OUTLINE = select(
    *(_ROW.document_id, _ROW.exchange, type_coerce(_ROW.said_at, BigInteger), _ROW.number),
    *(_ROW.part, _ROW.kind, _ROW.unhelpful, cast(_ROW.step, Text)),
).where(_HERE, _ROW.exchange.in_(bindparam("exchanges", expanding=True)), _ROW.true_until.is_(None))
_OUTLINE = _OUTLINE.where((_ROW.kind != "fact") | (_ROW.form == "digest"))
_OPENS = (_ROW.kind == "message") & (_ROW.part == 0) & _ROW.speaker.not_in((ASSISTANT, SUBAGENT)) & _ROW.step.is_(None)
_REQUESTS = (
    select(_ROW.document_id, _ROW.exchange, _ROW.text)
    .where(_HERE, _OPENS, _ROW.true_until.is_(None))
    .order_by(_ROW.document_id, _ROW.exchange)
)
_COMMITS = (
    select(_ROW.document_id, _ROW.exchange, _ROW.step)
    .where(_HERE, _ROW.kind.in_(("command", "failure")), cast(_ROW.step, Text).contains('"subject":'))
    .where(_ROW.true_until.is_(None))
    .order_by(_ROW.document_id, _ROW.exchange, _ROW.number)
)

Key = tuple[int, int]  # A document, and an exchange in it.
Listed = list[int]  # A document's exchanges, in order.


class Row(NamedTuple):
    """A passage without its text, which takes several times as long to read."""

    said_at: int
    number: int
    part: int
    kind: str
    unhelpful: int
    step: str | None


def is_a_request(row: Mapping[str, Any]) -> bool:
    return row["kind"] == "message" and row["speaker"] not in (ASSISTANT, SUBAGENT) and not row.get("step")


def following(current: int | None, said_at: int) -> int:
    """Returns the id of the exchange that a request made at `said_at` opens."""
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


def listed(db: Connection, document_ids: Collection[int]) -> defaultdict[int, Listed]:
    found = defaultdict[int, Listed](list)
    for document_id, exchange in db.execute(_LISTED, {"documents": list(document_ids)}).all():
        found[document_id].append(exchange)
    return found


def requests(db: Connection, document_ids: Collection[int]) -> defaultdict[int, dict[int, str]]:
    """Returns, for each document, the first passage of each exchange's request, in order."""
    found = defaultdict[int, dict[int, str]](dict)
    for document_id, exchange, text in db.execute(_REQUESTS, {"documents": list(document_ids)}).all():
        found[document_id][exchange] = text
    return found


def commits(db: Connection, document_ids: Collection[int]) -> defaultdict[int, list[tuple[int, Step]]]:
    """Returns, for each document, the steps that made a commit, in order and each with its exchange."""
    found = defaultdict[int, list[tuple[int, Step]]](list)
    for document_id, exchange, step in db.execute(_COMMITS, {"documents": list(document_ids)}).all():
        found[document_id] += [(exchange, step)] * bool(step.subject)
    return found


def outlines(db: Connection, keys: Collection[Key]) -> dict[Key, list[Row]]:
    """Returns the passages of each exchange, in order and without their text."""
    found = defaultdict[Key, list[Row]](list)
    for some in chunks(keys):
        wanted = {"documents": list({one for one, _ in some}), "exchanges": [one for _, one in some]}
        for row in db.execute(_OUTLINE, wanted).all():
            found[row[0], row[1]].append(Row._make(row[2:]))
    return {key: sorted(found[key]) for key in keys if key in found}


def steps_in(rows: Sequence[Row]) -> tuple[Step, ...]:
    decoded = json.loads(f"[{','.join(row.step for row in rows if row.step and not row.part)}]")
    return tuple(filter(None, map(step_from_json, decoded)))


def of_memories(db: Connection, numbers: Sequence[int]) -> set[Key]:
    return {(document_id, exchange) for document_id, exchange in db.execute(_PLACES, {"numbers": list(numbers)})}
