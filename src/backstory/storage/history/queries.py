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
    false,
    func,
    literal,
    select,
    type_coerce,
    union,
)

from backstory.core.exchanges import Digest, Exchange, ExchangeLink, Fate, Message
from backstory.core.records import Memory, Step
from backstory.storage import memories as memory_store
from backstory.storage.history import lines
from backstory.storage.tables import (
    conversations,
    documents,
    exchange_links,
    exchanges,
    memories,
    step_from_json,
    steps,
)
from backstory.storage.values import chunks, microseconds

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
_OTHER = exchanges.alias()
_OTHERS = select(func.count()).where(_OTHER.c.conversation_id == _EXCHANGE.conversation_id)
_EXCHANGES = select(
    exchanges,
    _STEPS.scalar_subquery().label("steps"),
    _OTHERS.where(_OTHER.c.began < _EXCHANGE.began).scalar_subquery().label("place"),
    _OTHERS.where(_OTHER.c.began > _EXCHANGE.began).scalar_subquery().label("later"),
)
_NEXT = select(_OTHER.c.id).where(
    _OTHER.c.conversation_id == lines.OWNER.c.conversation_id, _OTHER.c.began > lines.OWNER.c.began
)
_FOLLOWING = lines.OWNERS.with_only_columns(
    _NEXT.order_by(_OTHER.c.began).limit(1).correlate(lines.OWNER).scalar_subquery()
)
_NAMED = select(_OTHER.c.id).where(_OTHER.c.id.in_(bindparam("also", type_=Integer, expanding=True))).correlate(None)
_BY_ID = _EXCHANGES.where(_EXCHANGE.id.in_(_GIVEN))
_AROUND = _EXCHANGES.where(_EXCHANGE.id.in_(union(lines.OWNERS, _FOLLOWING, _NAMED)))
_HELD = select(_EXCHANGE.id, _ROW.number).join(memories, _ITS_PASSAGES).where(_EXCHANGE.id.in_(_GIVEN))
_HELD = _HELD.where(_ROW.true_until.is_(None), _ROW.kind != "fact")
_LISTED = (
    select(_EXCHANGE.conversation_id, _EXCHANGE.id, _ROW.said_at, _ROW.text, _EXCHANGE.has_request)
    .add_columns(_EXCHANGE.is_routine, _EXCHANGE.is_routine_later, _EXCHANGE.outcome == "changed", _ROW.branch)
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


class Listed(NamedTuple):
    """An exchange's row, with the text of its first passage."""

    id: int
    at: datetime
    text: str
    has_request: bool
    is_routine: bool
    is_routine_later: bool
    has_changed: bool
    branch: str | None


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


def around_each(db: Connection, numbers: Sequence[int]) -> tuple[list[Exchange], dict[int, Fate]]:
    """Returns these memories' exchanges with those that followed or undid them, and the fates of the former."""
    fates = lines.fates(db, numbers)
    also = [one for fate in fates.values() for one in (fate.undone_by, fate.restored_by) if one]
    return list(_loaded(db, _AROUND, numbers, "outline", also=also)), fates


def _loaded(db: Connection, query: Select[Any], given: Sequence[int], depth: Depth, **more: Any) -> Iterator[Exchange]:
    rows = db.execute(query, {"given": list(given), **more}).all()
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


_STORED = ("place", "later", "outcome", "question", "is_routine", "is_routine_later", "is_unhelpful")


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
            for links in (_DESCENTS, lines.REMOVALS):
                chosen = links.where(links.selected_columns[own].in_(some)).subquery()
                query = select(chosen.c[own], chosen.c.kind, chosen.c.lines, _ROW.id).select_from(chosen)
                query = query.join(exchanges, _EXCHANGE.id == chosen.c[other]).join(
                    memories, _ROW.number == _EXCHANGE.first
                )
                for one, kind, count, memory_id in db.execute(query.order_by(chosen.c.lines.desc(), _ROW.said_at)):
                    found[one].append(
                        ExchangeLink(kind=kind, to=memory_id, is_to_a_later=own == "earlier", lines=count)
                    )
    return found


def conversations_named(db: Connection, bank_ids: Sequence[int], names: Collection[str]) -> Sequence[Any]:
    """Returns each conversation's row with its name, the latest last."""
    query = select(conversations, documents.c.name).join(documents).order_by(documents.c.ended_at)
    return db.execute(query.where(documents.c.bank_id.in_(bank_ids), documents.c.name.in_(names))).all()


def latest_conversations(db: Connection, bank_ids: Sequence[int], limit: int) -> Sequence[int]:
    query = select(conversations.c.id).join(documents).where(documents.c.bank_id.in_(bank_ids))
    return db.scalars(query.order_by(documents.c.ended_at.desc()).limit(limit)).all()


def changes(db: Connection, conversation_ids: Collection[int]) -> defaultdict[int, list[Step]]:
    """Maps the id of each exchange of these conversations to its edits and commits, in order."""
    found, is_a_change = defaultdict[int, list[Step]](list), (_STEP.subject + "" != "") | (_STEP.kind + "" == "edit")
    for row in _steps(db, _EXCHANGE.conversation_id.in_(conversation_ids), is_a_change)[::-1]:
        step = Step(kind=row.kind, commit=row.commit or "", subject=row.subject or "", file=row.file or "")
        found[row.exchange_id].append(step)
    return found


def edits_of(db: Connection, bank_ids: Collection[int], paths: Collection[str]) -> list[Any]:
    return [row for row in _steps(db, _STEP.file.in_(paths)) if row.kind == "edit" and row.bank_id in bank_ids]


def committing(db: Connection, bank_ids: Collection[int], commit: str, subject: str = "") -> list[Any]:
    """Returns the steps that made a commit whose hash begins like `commit`, or that has this subject."""
    by_hash = _STEP.commit.between(commit[:7], f"{commit[:7]}z") if commit else false()
    named = by_hash | (_STEP.subject == subject)
    return [row for row in _steps(db, named) if row.bank_id in bank_ids]


def files_edited(db: Connection, bank_ids: Sequence[int], limit: int) -> list[str]:
    """Returns the files that the last `limit` edits touched, the latest first."""
    edits = select(_STEP.file).join(memories).where((_ROW.bank_id + 0).in_(bank_ids), _STEP.kind == "edit")
    return list(dict.fromkeys(filter(None, db.scalars(edits.order_by(_STEP.number.desc()).limit(limit)))))


def _steps(db: Connection, *which: ColumnElement[bool]) -> Sequence[Any]:
    """Returns rows of steps with their conversation, time and bank, the latest first."""
    return db.execute(_STEP_ROWS.where(*which).order_by(_ROW.said_at.desc(), _ROW.number.desc())).all()


def next_on_the_same_work(db: Connection, conversation_id: int, branch: str | None) -> str | None:
    """Returns the id of the first request in a later conversation that has the same pull request or branch."""
    own = select(documents, conversations.c.pull_request).join(conversations).where(documents.c.id == conversation_id)
    if not (own_row := db.execute(own).first()) or not (branch or own_row.pull_request):
        return None
    later = select(documents.c.id).where(
        documents.c.bank_id == own_row.bank_id, documents.c.ended_at > own_row.ended_at
    )
    query = select(_ROW.id).select_from(exchanges.join(conversations).join(memories, _ROW.number == _EXCHANGE.first))
    is_the_same = (conversations.c.pull_request == (own_row.pull_request or "")) | (_ROW.branch == (branch or ""))
    found: str | None = db.scalar(
        query.where(_EXCHANGE.conversation_id.in_(later), is_the_same).order_by(_EXCHANGE.began).limit(1)
    )
    return found


class Sequel(NamedTuple):
    """A later exchange, as far as it shows what was taken up."""

    at: datetime  # Of its last step, since conversations overlap.
    conversation: str
    branch: str | None
    text: str  # The start of its request, and the subjects of its commits.
    files: tuple[str, ...]


def sequels(db: Connection, bank_ids: Sequence[int], since: datetime, limit: int) -> list[Sequel]:
    """Returns the latest exchanges since a time."""
    recent = select(documents.c.id).where(documents.c.bank_id.in_(bank_ids), documents.c.ended_at > since)
    query = select(_EXCHANGE.id, _ROW.said_at, documents.c.name, _ROW.branch, _ROW.text)
    query = query.select_from(exchanges.join(memories, _ROW.number == _EXCHANGE.first).join(documents))
    query = query.where(_EXCHANGE.conversation_id.in_(recent.correlate(None)), _EXCHANGE.began > microseconds(since))
    rows, done = (
        db.execute(query.order_by(_EXCHANGE.began.desc()).limit(limit)).all(),
        defaultdict[int, list[Any]](list),
    )
    for step in db.execute(_STEP_ROWS.where(_STEP.exchange_id.in_([row.id for row in rows]))) if rows else ():
        done[step.exchange_id].append(step)
    return [
        Sequel(
            max(one.said_at for one in (row, *done[row.id])),
            *row[2:4],
            text=" ".join([row.text, *(one.subject for one in done[row.id] if one.subject)]),
            files=tuple(one.file for one in done[row.id] if one.kind == "edit"),
        )
        for row in rows
    ]


def described(db: Connection, conversation_ids: Collection[int]) -> dict[int, Any]:
    """Maps conversations to their rows, each with `planned_in` and `planned_for`: a plan's other conversation."""
    own, link = exchanges.alias(), exchange_links.c

    def across(here: Any, there: Any) -> Any:
        query = select(_OTHER.c.conversation_id).select_from(exchange_links).join(own, own.c.id == here)
        query = query.join(_OTHER, _OTHER.c.id == there).where(link.kind == "plan")
        return query.where(own.c.conversation_id == conversations.c.id).limit(1).scalar_subquery()

    plans = across(link.later, link.earlier).label("planned_in"), across(link.earlier, link.later).label("planned_for")
    query = select(conversations, documents.c.bank_id, documents.c.summary, *plans).join(documents)
    return {row.id: row for row in db.execute(query.where(conversations.c.id.in_(conversation_ids)))}
