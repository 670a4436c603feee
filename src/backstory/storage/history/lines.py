"""What line marks say of an edit's lines: who added them, and who took them out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import repeat
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Integer, Text, bindparam, cast, func, literal, select

from backstory.core.exchanges import Fate
from backstory.storage.tables import documents, exchanges, line_marks, memories, steps
from backstory.storage.values import chunks

HALF, MUCH, FEW_LINES, MOST_UNDOINGS = 0.5, 0.2, 5, 6
_ROW, _MARK, _STEP = memories.c, line_marks.c, steps.c
_GIVEN = bindparam("given", type_=Integer, expanding=True)
OWNER = exchanges.alias()
# The ids of the exchanges that hold the memories with the given numbers.
OWNERS = (
    select(OWNER.c.id)
    .join(memories, (_ROW.document_id == OWNER.c.conversation_id) & (_ROW.exchange == OWNER.c.began))
    .where(_ROW.number.in_(_GIVEN))
    .correlate(None)
)
_ADDING, _REMOVING, _AGAIN, _AGAIN_IN = steps.alias(), steps.alias(), line_marks.alias(), steps.alias()
# An exchange that puts a line back has only moved it, or thought again.
_IS_PUT_BACK = (
    select(1)
    .select_from(_AGAIN.join(_AGAIN_IN, _AGAIN_IN.c.number == _AGAIN.c.number))
    .where(_AGAIN.c.mark == _MARK.mark, _AGAIN.c.at >= _MARK.at, _AGAIN.c.is_added)
    .where(_AGAIN_IN.c.exchange_id + 0 == _REMOVING.c.exchange_id)
    .exists()
)
REMOVALS = (
    select(_ADDING.c.exchange_id.label("earlier"), _REMOVING.c.exchange_id.label("later"))
    .add_columns(literal("removal").label("kind"), func.count().label("lines"))
    .select_from(line_marks.join(_REMOVING, _REMOVING.c.number == _MARK.number))
    .join(_ADDING, _ADDING.c.number == _MARK.undoes)
    .where(_ADDING.c.exchange_id != _REMOVING.c.exchange_id, ~_IS_PUT_BACK)
    .group_by(_ADDING.c.exchange_id, _REMOVING.c.exchange_id)
)
# A row for each edit, and not for each line, since one exchange may have added thousands.
_ADDED = select(func.aggregate_strings(cast(_MARK.mark, Text), " ")).where(_MARK.number == _STEP.number, _MARK.is_added)
_REMOVED = (
    select(func.aggregate_strings(cast(_MARK.mark, Text) + " " + cast(_REMOVING.c.exchange_id, Text), " "))
    .select_from(line_marks.join(_REMOVING, _REMOVING.c.number == _MARK.number))
    .where(_MARK.undoes == _STEP.number, ~_IS_PUT_BACK)
)
_ADDED_LINES = (
    select(_STEP.exchange_id, _STEP.file, _ADDED.scalar_subquery(), _REMOVED.scalar_subquery())
    .where(_STEP.kind == "edit")
    .order_by(_STEP.number + 0)
)
_ADDED_BY_OWNERS, _ADDED_BY_IDS = (_ADDED_LINES.where(_STEP.exchange_id.in_(some)) for some in (OWNERS, _GIVEN))
_BANKS = select(_ROW.bank_id).where(_ROW.number.in_(_GIVEN)).distinct()
_TOUCHES = (
    select(_MARK.mark, _MARK.is_added, _MARK.at, _MARK.number, _STEP.exchange_id, documents.c.name)
    .select_from(line_marks.join(steps, _STEP.number == _MARK.number).join(memories, _ROW.number == _MARK.number))
    .join(documents, documents.c.id == _ROW.document_id)
    .where(_MARK.mark.in_(bindparam("marks", type_=BigInteger, expanding=True)), (_ROW.bank_id + 0).in_(_GIVEN))
    .order_by(_MARK.at, _MARK.number)
)
_SIZES = (
    select(_STEP.exchange_id, _MARK.is_added, _STEP.file, func.count(_MARK.mark.distinct()))
    .join(line_marks, _MARK.number == _STEP.number)
    .where(_STEP.exchange_id.in_(_GIVEN))
    .group_by(_STEP.exchange_id, _MARK.is_added, _STEP.file)
)


class Touch(NamedTuple):
    """An edit that added or removed a line."""

    is_added: bool
    at: datetime
    number: int
    exchange_id: int
    conversation: str


def touches(db: Connection, bank_ids: Sequence[int], marks: Collection[int]) -> dict[int, list[Touch]]:
    """Maps each mark that is on record to the edits of its line, the earliest first."""
    found = defaultdict[int, list[Touch]](list)
    for some in chunks(list(marks)):
        for mark, *values in db.execute(_TOUCHES, {"marks": some, "given": list(bank_ids)}).all():
            found[mark].append(Touch._make(values))
    return dict(found)


def sizes(db: Connection, exchange_ids: Collection[int]) -> defaultdict[int, Counter[tuple[bool, str]]]:
    """Counts the lines that each exchange added (True) to each file, and that it removed."""
    found = defaultdict[int, Counter[tuple[bool, str]]](Counter)
    for exchange_id, is_added, file, count in db.execute(_SIZES, {"given": list(exchange_ids)}) if exchange_ids else ():
        found[exchange_id][is_added, file] = count
    return found


def with_lines_removed(db: Connection, bank_id: int, limit: int) -> list[int]:
    """Returns the first passages of the exchanges whose lines were most lately removed by another."""
    removals = REMOVALS.subquery()
    query = select(exchanges.c.first).join(removals, removals.c.earlier == exchanges.c.id)
    query = query.join(documents, documents.c.id == exchanges.c.conversation_id).where(documents.c.bank_id == bank_id)
    return list(dict.fromkeys(db.scalars(query.order_by(removals.c.later.desc()).limit(limit))))


def fates(db: Connection, numbers: Sequence[int]) -> dict[int, Fate]:
    """Returns the fate of each of these memories' exchanges that added lines, and of those that undid them in turn."""
    found = new = _fates(db, db.execute(_ADDED_BY_OWNERS, {"given": list(numbers)}).all())
    for _ in range(MOST_UNDOINGS):
        if undoing := [one.undone_by for one in new.values() if one.undone_by not in (None, *found)]:
            found = (new := _fates(db, db.execute(_ADDED_BY_IDS, {"given": undoing}).all())) | found
    undone = {one: fate for one, fate in found.items() if fate.undone_by and not fate.is_mostly_kept}
    bank_ids = db.scalars(_BANKS, {"given": list(numbers)}).all() if undone else ()
    known = touches(db, bank_ids, {mark for fate in undone.values() for _, mark in fate.lines})
    for one, fate in undone.items():
        last = (known[mark][-1] for _, mark in fate.lines if mark in known)
        back = Counter(touch.exchange_id for touch in last if touch.is_added and touch.exchange_id != one)
        for restorer, count in back.most_common(1):
            found[one] = replace(fate, restored_by=restorer if count >= HALF * fate.undone else None)
    return found


def _fates(db: Connection, rows: Sequence[Any]) -> dict[int, Fate]:
    added, removed = defaultdict[int, set[tuple[str, int]]](set), defaultdict[int, Counter[int]](Counter)
    for exchange_id, file, marks, removals in rows:
        lines, pairs = set(zip(repeat(file), map(int, (marks or "").split()))), (removals or "").split()
        for mark, remover in zip(map(int, pairs[::2]), map(int, pairs[1::2]), strict=True):
            if remover == exchange_id:
                lines.discard((file, mark))
            elif (file, mark) not in added[exchange_id]:
                removed[exchange_id][remover] += 1
        added[exchange_id] |= lines
    found = {one: Fate(lines=frozenset(lines)) for one, lines in added.items() if lines}
    likeliest = {one: some.most_common(1)[0] for one, some in removed.items() if some}

    def is_much(exchange_id: int, count: int) -> bool:
        return count >= min(max(FEW_LINES, MUCH * len(added[exchange_id])), HALF * len(added[exchange_id]))

    changed = sizes(db, [remover for one, (remover, count) in likeliest.items() if not is_much(one, count)])
    for one, (remover, count) in likeliest.items():
        if is_much(one, count) or count > HALF * changed[remover].total():
            found[one] = replace(found[one], undone_by=remover, undone=count, is_mostly_kept=not is_much(one, count))
    return found
