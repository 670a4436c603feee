"""Queries on what happened in a span of time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, func, literal_column, select, type_coerce

from backstory.core.records import Memory
from backstory.storage.memories import matching
from backstory.storage.tables import NOT_FROM_TEAM, memories

_ROW = memories.c
_HOLDS = _ROW.true_until.is_(None)
# Spelled out, since a partial index does not serve a parameter.
_BY_THE_USER = _ROW.speaker == literal_column("'user'")
_STANDS_ALONE = _ROW.kind.in_([literal_column("'commit'"), literal_column("'note'")])


def _within(bank_ids: Sequence[int], since: datetime, until: datetime) -> ColumnElement[bool]:
    return _ROW.bank_id.in_(bank_ids) & (_ROW.said_at >= since) & (_ROW.said_at < until)


def activity(
    db: Connection, bank_ids: Sequence[int], since: datetime, until: datetime, with_team: bool
) -> Sequence[Any]:
    """Returns the user's last time (microseconds) in each document and quarter of an hour, the latest first."""
    quarter = type_coerce(_ROW.said_at, BigInteger) // literal_column("900000000", BigInteger)
    query = select(_ROW.document_id, func.max(type_coerce(_ROW.said_at, BigInteger)).label("at"))
    query = query.where(_within(bank_ids, since, until), _BY_THE_USER, *[NOT_FROM_TEAM] * (not with_team)).group_by(
        _ROW.document_id, quarter
    )
    return db.execute(query.order_by(literal_column("at").desc())).all()


def commits_and_notes(
    db: Connection, bank_ids: Sequence[int], since: datetime, until: datetime, limit: int, with_team: bool
) -> list[Memory]:
    query = select(_ROW.number).where(_within(bank_ids, since, until), _STANDS_ALONE, _ROW.part == 0, _HOLDS)
    query = query if with_team else query.where(NOT_FROM_TEAM)
    numbers = db.scalars(query.order_by(_ROW.said_at.desc()).limit(limit)).all()
    return sorted(matching(db, _ROW.number.in_(numbers)), key=lambda memory: memory.said_at, reverse=True)


def times_of_commits_and_notes(
    db: Connection, bank_ids: Sequence[int], since: datetime, until: datetime
) -> Sequence[datetime]:
    return db.scalars(select(_ROW.said_at).where(_within(bank_ids, since, until), _STANDS_ALONE, _ROW.part == 0)).all()


def last_before(db: Connection, bank_ids: Sequence[int], at: datetime) -> datetime | None:
    """Returns the time of the last request, commit or note before `at`."""
    latest = (
        db.scalar(select(func.max(_ROW.said_at)).where(_ROW.bank_id == bank_id, kind, _ROW.said_at < at))
        for bank_id in bank_ids
        for kind in (_BY_THE_USER, _STANDS_ALONE)
    )
    return max(filter(None, latest), default=None)


def nearest(db: Connection, bank_ids: Sequence[int], at: datetime, with_team: bool) -> datetime | None:
    mine = (_ROW.bank_id.in_(bank_ids), _BY_THE_USER, *[NOT_FROM_TEAM] * (not with_team))
    before = db.scalar(select(func.max(_ROW.said_at)).where(*mine, _ROW.said_at < at))
    after = db.scalar(select(func.min(_ROW.said_at)).where(*mine, _ROW.said_at >= at))
    return min(filter(None, (before, after)), key=lambda time: abs(time - at), default=None)
