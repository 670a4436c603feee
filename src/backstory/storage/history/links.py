"""Links between exchanges. Each is a plain fact, from line marks or from what a host says, and stays within a bank."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise

from sqlalchemy import Connection, Integer, bindparam, select

from backstory.storage.tables import conversations, documents, exchange_links, exchanges, line_marks, memories, steps
from backstory.storage.values import chunks, microseconds

_LINK, _MARK, _ROW = exchange_links.c, line_marks.c, memories.c
_IDS = bindparam("ids", type_=Integer, expanding=True)
_THEIR_MARKS = select(_MARK.mark).join(steps, steps.c.number == _MARK.number).where(steps.c.exchange_id.in_(_IDS))
_EDITS_OF_THEIR_LINES = (
    select(_ROW.bank_id, _MARK.mark, steps.c.exchange_id, _MARK.is_added)
    .select_from(line_marks.join(memories).join(steps))
    .where(_MARK.mark.in_(_THEIR_MARKS.correlate(None)))
    .order_by(_ROW.bank_id, _MARK.mark, _ROW.said_at, _ROW.number)
)
_PARENT = documents.alias()
_DESCENTS = (
    select(conversations.c.id, _PARENT.c.id, conversations.c.forked_after, conversations.c.planned_at)
    .join(documents, documents.c.id == conversations.c.id)
    .join(_PARENT, (_PARENT.c.bank_id == documents.c.bank_id) & (_PARENT.c.name == conversations.c.parent))
    .where(
        conversations.c.id.in_(_IDS)
        | conversations.c.parent.in_(select(documents.c.name).where(documents.c.id.in_(_IDS)).correlate(None))
    )
)


def follow_edits(db: Connection, exchange_ids: Collection[int]) -> None:
    """Links these exchanges to those whose lines they removed, and to those that removed theirs."""
    for some in chunks(exchange_ids):
        wanted, removed = set(some), Counter[tuple[int, int]]()
        for _, edits in groupby(db.execute(_EDITS_OF_THEIR_LINES, {"ids": some}), lambda row: row[:2]):
            # Only an exchange's last edit of a line counts, since it may have moved the line or thought again.
            runs = [list(run)[-1] for _, run in groupby(edits, lambda row: row.exchange_id)]
            pairs = ((one, later) for one, later in pairwise(runs) if one.is_added and not later.is_added)
            removed.update((one.exchange_id, later.exchange_id) for one, later in pairs)
        db.execute(
            exchange_links.delete().where(_LINK.kind == "removal", _LINK.earlier.in_(some) | _LINK.later.in_(some))
        )
        found = ((pair, lines) for pair, lines in removed.items() if not wanted.isdisjoint(pair))
        if rows := [
            {"earlier": one, "later": later, "kind": "removal", "lines": lines} for (one, later), lines in found
        ]:
            db.execute(exchange_links.insert(), rows)


def follow_descent(db: Connection, conversation_ids: Sequence[int]) -> None:
    """Links a conversation's first exchange to the one of its parent from which it went on. Either may come first."""
    for child, parent, forked_after, planned_at in db.execute(_DESCENTS, {"ids": conversation_ids}).all():
        own = select(exchanges.c.id).where(exchanges.c.conversation_id == child)
        db.execute(exchange_links.delete().where(_LINK.kind != "removal", _LINK.later.in_(own)))
        copied = select(_ROW.exchange).where(_ROW.turn_key == (forked_after or ""), _ROW.document_id + 0 == parent)
        fits = exchanges.c.began <= microseconds(planned_at) if planned_at else exchanges.c.began.in_(copied)
        before = select(exchanges.c.id).where(exchanges.c.conversation_id == parent, fits)
        earlier, kind = db.scalar(before.order_by(exchanges.c.began.desc()).limit(1)), "plan" if planned_at else "fork"
        if earlier and (later := db.scalar(own.order_by(exchanges.c.began).limit(1))):
            db.execute(exchange_links.insert().values(earlier=earlier, later=later, kind=kind, lines=0))
