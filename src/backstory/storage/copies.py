"""The ledger of what servers were sent. A copy has a row for each memory whose text is in it.

Rows name memories by their lasting keys, so the ledger still holds when a restore has given them other ids.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, or_, select, union

from backstory.core.access import Link
from backstory.core.records import NEVER, Memory
from backstory.core.sharing import RULE, Copy, CopyState
from backstory.storage import kept_out
from backstory.storage.memories import names
from backstory.storage.tables import NOT_FROM_TEAM, copies, memories, rules, tombstones
from backstory.storage.tombstones import ErasedPassage, Left, RemovedRule, Rewording, lasting_key
from backstory.storage.values import chunks, microseconds, moment

_ROW, _MEMORY = copies.c, memories.c
_CHANGED = "copies changed"
_COPY = select(*(_ROW[name] for name in Copy._fields))
# Nearly every row is `sent`. Adding nothing keeps the planner from going through them all by the index of states.
_STATE = _ROW.state + ""
_ENDED = _STATE.in_(("erasing", "erased", "left"))
_WAITING = select(_ROW.id).where(_ROW.source.is_(None), ~_ENDED).limit(1)
_TO_SEND = ("new", "due", "resending")
_NO_SOURCE: Sequence[Any] = [None]
_TIMES = ("edited_at", "true_until")


def note(db: Connection, link: Link, made: Sequence[tuple[Copy, Sequence[Memory]]]) -> None:
    """Records each copy with the memories whose text it holds, as they are now. A rule's copy has no memories."""
    if not made:
        return
    same = copies.delete().where(_of(link), _ROW.remote_id == bindparam("there"), _ROW.key == bindparam("here"))
    db.execute(same, [{"there": copy.remote_id, "here": copy.key} for copy, _ in made])
    rows = [
        {"server": link.server, "remote_bank": link.remote_bank, **copy._asdict()}
        | {"origin": lasting_key(one) if one else copy.key, "source": one and one.number}
        | {name: one and getattr(one, name) for name in _TIMES}
        for copy, sources in made
        for one in sources or _NO_SOURCE
    ]
    db.execute(copies.insert(), rows)
    # A memory that came back after its bank was forgotten governs its copy again.
    kept_out.lift(db, (Left(copy.remote_id) for copy, _ in made))
    _changed(db, (copy.remote_id for copy, _ in made))


def set_state(db: Connection, link: Link, ids: Collection[str], state: CopyState, only: Sequence[CopyState]) -> None:
    """Sets the state of the copies with these ids on the server, if they are in one of the states `only`."""
    for some in chunks(ids):
        _set_state(db, state, _of(link), _ROW.remote_id.in_(some), _STATE.in_(only))


def outdate(db: Connection, which: ColumnElement[bool]) -> None:
    """Marks the copies of these memories to be sent again, to every server that has one."""
    holding = select(_ROW.remote_id).where(_ROW.source.in_(select(_MEMORY.number).where(which)))
    _set_state(db, "due", _ROW.remote_id.in_(holding), _STATE.in_(("new", "resending", "sent")))


def by_key(db: Connection, link: Link, keys: Collection[str]) -> defaultdict[str, list[Copy]]:
    return _grouped(db, link, _ROW.key, keys)


def by_remote_id(db: Connection, link: Link, ids: Collection[str]) -> defaultdict[str, list[Copy]]:
    return _grouped(db, link, _ROW.remote_id, ids)


def of_rules(db: Connection, link: Link) -> list[Copy]:
    query = _COPY.where(_of(link), _ROW.key.between(*kept_out.bounds(RemovedRule)))
    return list(map(Copy._make, db.execute(query.order_by(_ROW.id))))


def remote_ids(db: Connection, link: Link) -> Sequence[str]:
    return db.scalars(select(_ROW.remote_id).where(_of(link)).distinct()).all()


def sources_of(db: Connection, link: Link, wanted: Collection[Copy]) -> dict[Copy, int]:
    """Maps each copy to the number of the memory that it was made for, if that memory is here."""
    query = _COPY.add_columns(_ROW.source).where(_of(link), _ROW.origin == _ROW.key, _ROW.source.is_not(None))
    ids = {copy.remote_id for copy in wanted}
    rows = (row for some in chunks(ids) for row in db.execute(query.where(_ROW.remote_id.in_(some))))
    return {Copy._make(row[:-1]): row.source for row in rows}


def with_erased_text(db: Connection, link: Link, limit: int | None) -> list[Copy]:
    """Returns the copies that hold the text of an erased memory or rule, and that the server has yet to erase."""
    is_buried = select(1).where(tombstones.c.turn_key == _ROW.origin).exists()
    is_left = select(1).where(tombstones.c.turn_key == Left("").key + _ROW.remote_id).exists()
    orphaned = select(_ROW.remote_id).where(_ROW.source.is_(None), ~_ENDED, _of(link), is_buried, ~is_left)
    return _chosen(db, link, limit, orphaned, select(_ROW.remote_id).where(_ROW.state == "erasing", _of(link)))


def to_send(db: Connection, link: Link, limit: int) -> list[Copy]:
    """Returns the copies that are new or whose memories have changed. One that lacks a memory waits for it."""
    waiting = select(_ROW.remote_id).where(_ROW.source.is_(None), _ROW.state.in_(_TO_SEND))
    queries = [select(_ROW.remote_id).where(_ROW.state.in_(_TO_SEND), _of(link), _ROW.remote_id.not_in(waiting))]
    sent = select(_ROW.remote_id).where(_STATE == "sent", _of(link))
    for column in _TIMES:
        marked = select(_MEMORY.number).where(_MEMORY[column].is_not(None))
        now = select(_MEMORY[column]).where(_MEMORY.number == _ROW.source).scalar_subquery()
        queries.append(sent.where(_ROW.source.in_(marked), _ROW[column].is_distinct_from(now)))
    retracted = select(_MEMORY.number).where(_MEMORY.true_until.is_not(None))
    queries.append(sent.where(_ROW.true_until > NEVER, _ROW.source + 0 > 0, _ROW.source.not_in(retracted)))
    return _chosen(db, link, limit, *queries)


def version(db: Connection, link: Link, remote_id: str) -> datetime:
    """Returns the time of the latest edit that this copy holds, or `NEVER`."""
    return db.scalar(select(func.max(_ROW.edited_at)).where(_of(link), _ROW.remote_id == remote_id)) or NEVER


def edits(db: Connection, link: Link) -> dict[str, datetime]:
    """Maps the id of each copy that was sent as edited, and not erased, to the time of that edit."""
    is_kept = _STATE.not_in(("erasing", "erased"))
    query = select(_ROW.remote_id, _ROW.edited_at).where(_of(link), is_kept, _ROW.edited_at.is_not(None))
    return {row.remote_id: row.edited_at for row in db.execute(query.order_by(_ROW.edited_at))}


def retracted_or_restored(db: Connection, link: Link, own: Collection[Memory]) -> set[int]:
    """Returns the numbers of the memories in `own` that were retracted or restored since they were sent."""
    now = {memory.number: memory.true_until for memory in own}
    query = select(_ROW.source, _ROW.true_until).where(_of(link), _STATE == "sent")
    rows = (row for some in chunks(now) for row in db.execute(query.where(_ROW.source.in_(some))))
    return {row.source for row in rows if row.true_until != now[row.source]}


def count_unsent(db: Connection, link: Link) -> int:
    query = select(_ROW.remote_id).where(_ROW.state.in_(_TO_SEND), _of(link), _ROW.source.is_not(None))
    return len(set(db.scalars(query)))


def any_waits(db: Connection) -> bool:
    """Tells whether a live copy has no memory here, because a restore took the memory or the copy is a rule's."""
    return db.scalar(_WAITING) is not None


def attach(db: Connection, stored: Iterable[Any]) -> None:
    """Points each row that lacks its memory to that memory, if it is among `stored`."""
    numbers = {lasting_key(one): one.number for one in stored}
    lacking = select(_ROW.id, _ROW.origin).where(_ROW.source.is_(None), ~_ENDED)
    rows = (row for some in chunks(numbers) for row in db.execute(lacking.where(_ROW.origin.in_(some))))
    if found := [{"row": row.id, "source": numbers[row.origin]} for row in rows]:
        db.execute(copies.update().where(_ROW.id == bindparam("row")), found)


def attach_every(db: Connection) -> None:
    """Finds each row's memory after a restore. A copy whose source is gone is erased if its wording was erased."""
    if not any_waits(db):
        return
    attach(db, names(db, NOT_FROM_TEAM))
    edits = [([turn, ErasedPassage(part, turn).key], at) for (turn, part), at in kept_out.last_edits(db).items()]
    here = set(db.scalars(select(rules.c.id)))
    edits += [([RULE + one.rule], one.at) for one in kept_out.of_kind(db, Rewording) if one.rule not in here]
    for origins, at in edits:
        outdated = _ROW.origin.in_(origins), _ROW.source.is_(None), _ROW.edited_at.is_(None) | (_ROW.edited_at < at)
        _erase_those_with(db, *outdated)


def erase_lost_and_edited(db: Connection, link: Link) -> None:
    """Marks lost copies for erasure after an edit: the new wording may not be sent, and the old must not stay."""
    _erase_those_with(db, _of(link), _ROW.state == "lost", _is_edited())


def has_lost_and_edited(db: Connection, link: Link) -> bool:
    return bool(db.scalar(select(_ROW.id).where(_ROW.state == "lost", _of(link), _is_edited()).limit(1)))


def note_rule_sent(db: Connection, link: Link, remote_id: str, edited_at: datetime | None) -> None:
    this = _of(link), _ROW.remote_id == remote_id, ~_ENDED
    db.execute(copies.update().where(*this).values(state="sent", edited_at=edited_at))
    _changed(db, [remote_id])


def hold_back(db: Connection, keys: Collection[str]) -> None:
    """Keeps forgotten memories that are brought back off their servers until a push, unless one still has them.

    An erasure that has yet to be sent is still sent, so the result does not depend on when the server answered.
    """
    for some in chunks(keys):
        left = kept_out.marked(db, Left, some)
        _erase_those_with(db, _ROW.origin.in_(set(some) - left))
        _set_state(db, "lost", _ROW.origin.in_(some), ~_ENDED | (_STATE == "left"))


def leave(db: Connection, which: ColumnElement[bool]) -> None:
    """Lets the copies of these memories stay on their servers, whatever becomes of the memories."""
    _leave(db, _ROW.source.in_(select(_MEMORY.number).where(which)))


def leave_rules(db: Connection, rule_ids: Collection[str]) -> None:
    _leave(db, _ROW.origin.in_([RemovedRule(one).key for one in rule_ids]))


def erase_rule(db: Connection, rule_id: str) -> None:
    _erase_those_with(db, _ROW.origin == RemovedRule(rule_id).key)


def leave_waiting(db: Connection, link: Link) -> None:
    """Keeps out what a restore took from here and the server would send back. It stays on the server."""
    query = select(_ROW.origin, _ROW.remote_id).where(_of(link), _ROW.source.is_(None), ~_ENDED)
    rows = db.execute(query).all()
    # What was erased already must still be erased there.
    spared = kept_out.among(db, [row.origin for row in rows])
    spared |= {RemovedRule(one).key for one in db.scalars(select(rules.c.id))}
    waiting = [row for row in rows if row.origin not in spared]
    kept_out.bury(db, (row.origin for row in waiting))
    kept_out.mark(db, Left, (name for row in waiting for name in row))


def _leave(db: Connection, these: ColumnElement[bool]) -> None:
    # An edit that has not reached the server has erased a wording that is still there.
    _erase_those_with(db, these, _is_edited() | ((_ROW.state == "resending") & _ROW.edited_at.is_not(None)))
    _set_state(db, "left", these, ~_ENDED)


def entries(db: Connection, ids: Collection[str] | None = None) -> dict[str, list[list[Any]]]:
    """Returns the rows of these remote ids (None: of all) as JSON, without what only this database knows."""
    query = select(*_JOURNALLED)
    queries = [query] if ids is None else [query.where(_ROW.remote_id.in_(some)) for some in chunks(ids)]
    found: dict[str, list[list[Any]]] = {one: [] for one in ids or ()}
    for row in (row for one in queries for row in db.execute(one)):
        found.setdefault(row.remote_id, []).append([*row[:-2], *(at and microseconds(at) for at in row[-2:])])
    return found


def changed_in_this_transaction(db: Connection) -> set[str]:
    return set(db.info.get(_CHANGED, ()))


def take(db: Connection, given: Mapping[str, Sequence[Sequence[Any]]]) -> None:
    """Replaces this database's rows for those remote ids with the ones that `entries` gave."""
    for some in chunks(given):
        db.execute(copies.delete().where(_ROW.remote_id.in_(some)))
    values = ([*row[:-2], *(at and moment(at) for at in row[-2:])] for rows in given.values() for row in rows)
    if rows := [dict(zip((column.name for column in _JOURNALLED), one, strict=True)) for one in values]:
        db.execute(copies.insert(), rows)


_JOURNALLED = [_ROW[name] for name in ("server", "remote_bank", *Copy._fields, "origin", *_TIMES)]


def _of(link: Link) -> ColumnElement[bool]:
    return (_ROW.server == link.server) & (_ROW.remote_bank == link.remote_bank)


def _grouped(db: Connection, link: Link, column: Any, values: Collection[str]) -> defaultdict[str, list[Copy]]:
    found = defaultdict[str, list[Copy]](list)
    for some in chunks(values):
        for row in db.execute(_COPY.where(_of(link), column.in_(some), _ROW.origin == _ROW.key).order_by(_ROW.id)):
            found[getattr(row, column.name)].append(Copy._make(row))
    return found


def _chosen(db: Connection, link: Link, limit: int | None, *queries: Any) -> list[Copy]:
    """Returns the copies that the queries name, in the order in which they were noted, which a server keeps."""
    chosen = _COPY.where(
        _of(link), _ROW.remote_id.in_(union(*queries)), _ROW.origin == _ROW.key, _STATE.not_in(("erased", "left"))
    )
    return list(map(Copy._make, db.execute(chosen.order_by(_ROW.source, _ROW.id).limit(limit))))


def _is_edited() -> ColumnElement[bool]:
    """Chooses the rows whose memory or rule has been edited since they were sent."""
    later = (
        select(table.c.edited_at).where(this, table.c.edited_at.is_distinct_from(_ROW.edited_at)).exists()
        for table, this in ((memories, _MEMORY.number == _ROW.source), (rules, RULE + rules.c.id == _ROW.origin))
    )
    return or_(*later)


def _erase_those_with(db: Connection, *which: ColumnElement[bool]) -> None:
    """Marks for erasure all the rows of each copy that has a matching row."""
    this = (_ROW.server, _ROW.remote_bank, _ROW.remote_id)
    for values in set(db.execute(select(*this).where(~_ENDED, *which))):
        _set_state(db, "erasing", *(column == value for column, value in zip(this, values, strict=True)))


def _set_state(db: Connection, state: CopyState, *which: ColumnElement[bool]) -> None:
    _changed(db, db.scalars(copies.update().where(*which).values(state=state).returning(_ROW.remote_id)))


def _changed(db: Connection, ids: Iterable[str]) -> None:
    db.info.setdefault(_CHANGED, []).extend(ids)
