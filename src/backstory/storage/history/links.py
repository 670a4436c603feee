"""Links between exchanges. Each is a plain fact, from line marks or from what a host says, and stays within a bank."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, Integer, bindparam, case, select

from backstory.storage.tables import conversations, documents, exchange_links, exchanges, line_marks, memories
from backstory.storage.values import microseconds

_LINK, _MARK, _ROW = exchange_links.c, line_marks.c, memories.c
_IDS = bindparam("ids", type_=Integer, expanding=True)
_OTHER, _ITS_MEMORY, _OWN_MEMORY = line_marks.alias(), memories.alias(), memories.alias()
_BANK = (
    select(_OWN_MEMORY.c.bank_id).where(_OWN_MEMORY.c.number == _MARK.number).correlate(line_marks).scalar_subquery()
)
_ADDED_BY = (
    select(case((_OTHER.c.is_added, _OTHER.c.number)))
    .join(_ITS_MEMORY, _ITS_MEMORY.c.number == _OTHER.c.number)
    .where(_OTHER.c.mark == _MARK.mark, _OTHER.c.at <= _MARK.at, _ITS_MEMORY.c.bank_id + 0 == _BANK)
    .where((_OTHER.c.at < _MARK.at) | (_OTHER.c.number < _MARK.number))
    .order_by(_OTHER.c.at.desc(), _OTHER.c.number.desc())
    .limit(1)
    .correlate(line_marks)
)
_THEIR_MARKS = select(_OTHER.c.mark).where(_OTHER.c.number.in_(_IDS))
_FOLLOW = line_marks.update().where(_MARK.mark.in_(_THEIR_MARKS), _MARK.at >= bindparam("since"), ~_MARK.is_added)
_FOLLOW = _FOLLOW.values(undoes=_ADDED_BY.scalar_subquery())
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


def follow_edits(db: Connection, numbers: Sequence[int], since: datetime) -> None:
    """Points each removal of these edits' lines, from that time on, to the edit that had added the line."""
    db.execute(_FOLLOW, {"ids": numbers, "since": since})


def follow_descent(db: Connection, conversation_ids: Sequence[int]) -> None:
    """Links a conversation's first exchange to the one of its parent from which it went on. Either may come first."""
    for child, parent, forked_after, planned_at in db.execute(_DESCENTS, {"ids": conversation_ids}).all():
        own = select(exchanges.c.id).where(exchanges.c.conversation_id == child)
        db.execute(exchange_links.delete().where(_LINK.later.in_(own)))
        copied = select(_ROW.exchange).where(_ROW.turn_key == (forked_after or ""), _ROW.document_id + 0 == parent)
        fits = exchanges.c.began <= microseconds(planned_at) if planned_at else exchanges.c.began.in_(copied)
        before = select(exchanges.c.id).where(exchanges.c.conversation_id == parent, fits)
        earlier, kind = db.scalar(before.order_by(exchanges.c.began.desc()).limit(1)), "plan" if planned_at else "fork"
        if earlier and (later := db.scalar(own.order_by(exchanges.c.began).limit(1))):
            db.execute(exchange_links.insert().values(earlier=earlier, later=later, kind=kind))
