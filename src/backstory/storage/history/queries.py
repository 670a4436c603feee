"""Reads exchanges back as they were worked out."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Integer,
    Select,
    Text,
    bindparam,
    cast,
    func,
    literal,
    select,
    type_coerce,
)

from backstory.core.exchanges import Digest, Exchange, ExchangeLink, Message
from backstory.core.records import Memory, Step
from backstory.storage import memories as memory_store
from backstory.storage.tables import (
    conversations,
    documents,
    exchange_links,
    exchanges,
    line_marks,
    memories,
    step_from_json,
    steps,
)
from backstory.storage.values import chunks

# An outline has the request's start and the last turn, and `words` has every message but no tool call.
Depth = Literal["outline", "words", "whole"]
_ROW, _EXCHANGE, _STEP = memories.c, exchanges.c, steps.c
_GIVEN = bindparam("given", type_=Integer, expanding=True)
_ITS_PASSAGES = (_ROW.document_id == _EXCHANGE.conversation_id) & (_ROW.exchange == _EXCHANGE.began)
_PLACED_STEP = "[" + cast(type_coerce(_ROW.said_at, BigInteger), Text) + "," + cast(_ROW.number, Text) + ","
_STEPS = (
    select(func.aggregate_strings(_PLACED_STEP + cast(_ROW.step, Text) + "]", ","))
    .select_from(steps.join(memories))
    .where(_STEP.exchange_id == _EXCHANGE.id)
)
_EXCHANGES = select(exchanges, _STEPS.scalar_subquery().label("steps"))
_OWNERS = select(_EXCHANGE.id).join(memories, _ITS_PASSAGES).where(_ROW.number.in_(_GIVEN)).correlate(None)
_BY_ID, _BY_PASSAGE = (_EXCHANGES.where(_EXCHANGE.id.in_(which)) for which in (_GIVEN, _OWNERS))
_HELD = select(_EXCHANGE.id, _ROW.number).join(memories, _ITS_PASSAGES).where(_EXCHANGE.id.in_(_GIVEN))
_HELD = _HELD.where(_ROW.true_until.is_(None), _ROW.kind != "fact")
_LISTED = (
    select(_EXCHANGE.conversation_id, _EXCHANGE.id, _ROW.said_at, _ROW.text, _EXCHANGE.has_request)
    .add_columns(_EXCHANGE.is_routine, _EXCHANGE.is_routine_later)
    .join(memories, _ROW.number == _EXCHANGE.first)
    .where(_EXCHANGE.conversation_id.in_(_GIVEN))
    .order_by(_EXCHANGE.conversation_id, _EXCHANGE.began)
)
_STEP_ROWS = (
    select(steps, _EXCHANGE.conversation_id, _ROW.said_at, _ROW.bank_id)
    .join(exchanges)
    .join(memories, _ROW.number == _STEP.number)
)
_DESCENTS = select(exchange_links, literal(0).label("lines"))
_ADDING, _REMOVING, _AGAIN, _AGAIN_IN = steps.alias(), steps.alias(), line_marks.alias(), steps.alias()
# An exchange that puts a line back has only moved it, or thought again.
_IS_PUT_BACK = (
    select(1)
    .select_from(_AGAIN.join(_AGAIN_IN, _AGAIN_IN.c.number == _AGAIN.c.number))
    .where(_AGAIN.c.mark == line_marks.c.mark, _AGAIN.c.at >= line_marks.c.at, _AGAIN.c.is_added)
    .where(_AGAIN_IN.c.exchange_id + 0 == _REMOVING.c.exchange_id)
    .exists()
)
_REMOVALS = (
    select(_ADDING.c.exchange_id.label("earlier"), _REMOVING.c.exchange_id.label("later"))
    .add_columns(literal("removal").label("kind"), func.count().label("lines"))
    .select_from(line_marks.join(_REMOVING, _REMOVING.c.number == line_marks.c.number))
    .join(_ADDING, _ADDING.c.number == line_marks.c.undoes)
    .where(_ADDING.c.exchange_id != _REMOVING.c.exchange_id, ~_IS_PUT_BACK)
    .group_by(_ADDING.c.exchange_id, _REMOVING.c.exchange_id)
)


class Listed(NamedTuple):
    """An exchange's row, with the text of its first passage."""

    id: int
    at: datetime
    text: str
    has_request: bool
    is_routine: bool
    is_routine_later: bool


def listed(db: Connection, conversation_ids: Collection[int]) -> defaultdict[int, list[Listed]]:
    """Returns the exchanges of each conversation, in order."""
    found = defaultdict[int, list[Listed]](list)
    for conversation_id, *values in db.execute(_LISTED, {"given": list(conversation_ids)}).all():
        found[conversation_id].append(Listed._make(values))
    return found


def place_of(db: Connection, number: int) -> Any:
    """Returns the `id` and `conversation_id` of a memory's exchange, or None if it is in none."""
    query = select(_EXCHANGE.id, _EXCHANGE.conversation_id).join(memories, _ITS_PASSAGES)
    return db.execute(query.where(_ROW.number == number)).first()


def by_id(db: Connection, ids: Sequence[int], depth: Depth = "outline") -> dict[int, Exchange]:
    found = {one.id: one for some in chunks(ids) for one in _loaded(db, _BY_ID, some, depth)}
    return {one: found[one] for one in ids if one in found}


def containing(db: Connection, numbers: Sequence[int]) -> list[Exchange]:
    return list(_loaded(db, _BY_PASSAGE, numbers, "outline"))


def _loaded(db: Connection, query: Select[Any], given: Sequence[int], depth: Depth) -> Iterator[Exchange]:
    rows = db.execute(query, {"given": list(given)}).all()
    wanted = {row.id: set(row.outline) for row in rows}
    if depth != "outline":
        held = _HELD if depth == "whole" else _HELD.where(_ROW.kind == "message")
        for exchange_id, number in db.execute(held, {"given": list(wanted)}).all():
            wanted[exchange_id].add(number)
    numbers = [*(one for some in wanted.values() for one in some), *(row.digest for row in rows if row.digest)]
    said = memory_store.numbered(db, numbers)
    for row in (row for row in rows if row.first in said):  # Otherwise it was forgotten between the queries.
        messages = _messages([said[number] for number in wanted[row.id] if number in said])
        yield Exchange(
            id=row.id,
            messages=tuple(messages),
            steps=tuple(
                filter(None, (step_from_json(step) for *_, step in sorted(json.loads(f"[{row.steps or ''}]"))))
            ),
            request=messages[0] if row.has_request else None,
            reply=next((one for one in messages if one.first.number == row.reply), None),
            digest=Digest.of(said[row.digest].text) if row.digest in said else None,
            **{name: getattr(row, name) for name in _STORED},
        )


_STORED = ("outcome", "question", "is_routine", "is_routine_later", "is_unhelpful")


def _messages(passages: Collection[Memory]) -> list[Message]:
    said = sorted(passages, key=lambda memory: (memory.said_at, memory.number))
    turns: dict[object, list[Memory]] = {}
    for before, memory in zip([None, *said], said, strict=False):
        goes_on = before and not before.turn_key and memory.part > before.part and memory.speaker == before.speaker
        turns.setdefault(memory.turn_key or (next(reversed(turns)) if goes_on else memory.number), []).append(memory)
    return [Message(tuple(sorted(some, key=lambda memory: memory.part))) for some in turns.values()]


def links_of(db: Connection, ids: Sequence[int]) -> defaultdict[int, list[ExchangeLink]]:
    """Returns each exchange's links: its descent, and then the removals of the most lines."""
    found = defaultdict[int, list[ExchangeLink]](list)
    for some in chunks(ids):
        for own, other in (("later", "earlier"), ("earlier", "later")):
            for links in (_DESCENTS, _REMOVALS):
                chosen = links.where(links.selected_columns[own].in_(some)).subquery()
                query = select(chosen.c[own], chosen.c.kind, chosen.c.lines, _ROW.id).select_from(chosen)
                query = query.join(exchanges, _EXCHANGE.id == chosen.c[other]).join(
                    memories, _ROW.number == _EXCHANGE.first
                )
                for one, kind, lines, memory_id in db.execute(query.order_by(chosen.c.lines.desc(), _ROW.said_at)):
                    found[one].append(
                        ExchangeLink(kind=kind, to=memory_id, is_to_a_later=own == "earlier", lines=lines)
                    )
    return found


def conversations_named(db: Connection, bank_ids: Sequence[int], names: Collection[str]) -> Sequence[Any]:
    """Returns each conversation's row with its name, the latest last."""
    query = select(conversations, documents.c.name).join(documents).order_by(documents.c.ended_at)
    return db.execute(query.where(documents.c.bank_id.in_(bank_ids), documents.c.name.in_(names))).all()


def commits(db: Connection, conversation_ids: Collection[int]) -> defaultdict[int, list[Step]]:
    """Maps the id of each exchange of these conversations to the commits that it made, in order."""
    found = defaultdict[int, list[Step]](list)
    for row in _steps(db, _EXCHANGE.conversation_id.in_(conversation_ids), _STEP.subject + "" != "")[::-1]:
        found[row.exchange_id].append(Step(kind="command", commit=row.commit or "", subject=row.subject))
    return found


def edits_of(db: Connection, bank_ids: Collection[int], paths: Collection[str]) -> list[Any]:
    return [row for row in _steps(db, _STEP.file.in_(paths)) if row.kind == "edit" and row.bank_id in bank_ids]


def committing(db: Connection, bank_ids: Collection[int], commit: str, subject: str = "") -> list[Any]:
    """Returns the steps that made a commit whose hash begins like `commit`, or that has this subject."""
    named = _STEP.commit.between(commit[:7], f"{commit[:7]}z") | (_STEP.subject == subject)
    return [row for row in _steps(db, named) if row.bank_id in bank_ids]


def files_edited(db: Connection, bank_ids: Sequence[int], limit: int) -> list[str]:
    """Returns the files that the last `limit` edits touched, the latest first."""
    edits = select(_STEP.file).join(memories).where((_ROW.bank_id + 0).in_(bank_ids), _STEP.kind == "edit")
    return list(dict.fromkeys(filter(None, db.scalars(edits.order_by(_STEP.number.desc()).limit(limit)))))


def _steps(db: Connection, *which: ColumnElement[bool]) -> Sequence[Any]:
    """Returns rows of steps with their conversation, time and bank, the latest first."""
    return db.execute(_STEP_ROWS.where(*which).order_by(_ROW.said_at.desc(), _ROW.number.desc())).all()
