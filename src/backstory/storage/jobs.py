"""The queue of background work, and the count of tokens used."""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from backstory.core.guidance import Job, Usage
from backstory.storage.tables import banks, documents, jobs, usage

KEPT_FOR = timedelta(days=30)
_JOB = select(*(column for column in jobs.c if column.name != "bank_id"), banks.c.name.label("bank")).join(banks)
_OPEN = jobs.c.status.in_(("pending", "processing"))


def add(db: Connection, bank_id: int, kind: str, subject: str, now: datetime, **values: Any) -> str:
    usual = {"id": str(uuid.uuid4()), "status": "pending", "items": 1, "attempts": 0, "due_at": now}
    row = usual | values | {"bank_id": bank_id, "kind": kind, "subject": subject, "created_at": now, "updated_at": now}
    db.execute(jobs.insert().values(row))
    return str(row["id"])


def expect(db: Connection, bank_id: int, kind: str, subject: str, now: datetime, delay: timedelta) -> str:
    """Queues a job, or moves the one that waits for the same work unless it is backing off. Returns its id."""
    waiting = (
        (jobs.c.status == "pending") & (jobs.c.bank_id == bank_id) & (jobs.c.kind == kind) & (jobs.c.subject == subject)
    )
    db.execute(jobs.update().where(waiting, jobs.c.error.is_(None)).values(due_at=now + delay))
    known: str | None = db.scalar(select(jobs.c.id).where(waiting))
    return known or add(db, bank_id, kind, subject, now, due_at=now + delay)


def claim(db: Connection, kinds: Sequence[str], now: datetime, lease: timedelta) -> Job | None:
    """Takes a lease on a job that is due, or on one whose worker has died. Conversations come last, newest first."""
    twin = jobs.alias()
    same_work = (twin.c.bank_id == jobs.c.bank_id) & (twin.c.kind == jobs.c.kind) & (twin.c.subject == jobs.c.subject)
    in_hand = select(twin.c.id).where(same_work, twin.c.status == "processing", twin.c.due_at > now).exists()
    due = _JOB.where(_OPEN, jobs.c.due_at <= now, jobs.c.kind.in_(kinds), ~in_hand)
    same_document = (documents.c.bank_id == jobs.c.bank_id) & (documents.c.name == jobs.c.subject)
    ended_at = select(documents.c.ended_at).where(same_document, documents.c.agent.is_not(None)).scalar_subquery()
    due = due.order_by(ended_at.desc().nulls_first(), jobs.c.due_at).limit(1)
    row = db.execute(due.with_for_update(skip_locked=True, of=jobs)).mappings().first()
    if row:
        update(db, row["id"], now, status="processing", due_at=now + lease)
    return Job(**row) if row else None


def update(db: Connection, /, job_id: str, now: datetime, *only_if: str, **values: Any) -> bool:
    """Updates a job, provided that it is in one of the states `only_if`, if any. Tells whether it did."""
    which = (jobs.c.id == job_id) & (jobs.c.status.in_(only_if) if only_if else True)
    return bool(db.execute(jobs.update().where(which).values(updated_at=now, **values)).rowcount)


def hasten(db: Connection, now: datetime, *, subject: str | None = None, after_errors: bool = False) -> None:
    which = jobs.c.status == "pending"
    which &= jobs.c.error.is_not(None) if after_errors else jobs.c.error.is_(None)
    db.execute(jobs.update().where(which & (True if subject is None else jobs.c.subject == subject)).values(due_at=now))


def release_all(db: Connection, now: datetime) -> None:
    db.execute(jobs.update().where(jobs.c.status == "processing").values(status="pending", due_at=now))


def next_due(db: Connection, kinds: Sequence[str]) -> datetime | None:
    due: datetime | None = db.scalar(select(func.min(jobs.c.due_at)).where(_OPEN, jobs.c.kind.in_(kinds)))
    return due


def delete(db: Connection, job_id: str) -> None:
    db.execute(jobs.delete().where(jobs.c.id == job_id))


def tidy(db: Connection, now: datetime) -> None:
    db.execute(jobs.delete().where(jobs.c.status.in_(("completed", "cancelled")), jobs.c.updated_at < now - KEPT_FOR))


def listed(db: Connection, /, limit: int, offset: int = 0, **equal: str | None) -> list[Job]:
    """Returns the jobs whose columns have these values, the latest first."""
    query = _JOB.where(*_conditions(equal)).order_by(jobs.c.created_at.desc()).limit(limit).offset(offset)
    return [Job(**row) for row in db.execute(query).mappings()]


def counts(db: Connection, /, **equal: str | None) -> dict[str, int]:
    query = select(jobs.c.status, func.count()).join(banks).where(*_conditions(equal)).group_by(jobs.c.status)
    return {row[0]: row[1] for row in db.execute(query)}


def _conditions(equal: dict[str, str | None]) -> list[ColumnElement[bool]]:
    return [
        (banks.c.name if name == "bank" else jobs.c[name]) == value
        for name, value in equal.items()
        if value is not None
    ]


def spend(db: Connection, day: str, bank: str, purpose: str, calls: int, read: int, written: int) -> None:
    row, where = usage.c, {"day": day, "bank": bank, "purpose": purpose}
    more = {"calls": calls, "input_tokens": read, "output_tokens": written}
    this = usage.update().where(*(row[name] == value for name, value in where.items()))
    if not db.execute(this.values({name: row[name] + count for name, count in more.items()})).rowcount:
        db.execute(usage.insert().values(where | more))


def spent_since(db: Connection, day: str) -> list[Usage]:
    query = select(usage).where(usage.c.day >= day, usage.c.calls > 0).order_by(usage.c.day, usage.c.bank)
    return [Usage(**row) for row in db.execute(query).mappings()]
