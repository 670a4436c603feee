"""Queries on what is known of conversations: where they are, how far they are read, what they hold."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, func, select

from backstory.core.recording import Cursor, Place, Transcript
from backstory.storage.caching import cached
from backstory.storage.tables import cursors, held, places, transcripts
from backstory.storage.values import chunks

_ENROLLED = "enrolled"


_TRANSCRIPT = select(transcripts).where(transcripts.c.path == bindparam("path"))
_CURSOR = select(cursors).where(cursors.c.path == bindparam("path"))
_HELD = select(held.c.fingerprint).where(held.c.conversation == bindparam("conversation"))
_TABLES: dict[type, Table] = {Transcript: transcripts, Cursor: cursors, Place: places}


def save(db: Connection, record: Transcript | Cursor | Place) -> None:
    _store(db, record)
    if not isinstance(record, Cursor):
        db.info.setdefault(_ENROLLED, []).append(record)


def _store(db: Connection, record: Transcript | Cursor | Place) -> None:
    table = _TABLES[type(record)]
    db.execute(table.delete().where(table.c.path == record.path))
    db.execute(table.insert(), asdict(record))


@cached(transcripts)
def transcript(db: Connection, path: str) -> Transcript | None:
    row = db.execute(_TRANSCRIPT, {"path": path}).mappings().first()
    return None if row is None else Transcript(**row)


def followed(db: Connection) -> list[Transcript]:
    return _transcripts(db, transcripts.c.followed)


def of(db: Connection, conversation: str) -> list[Transcript]:
    return _transcripts(db, transcripts.c.conversation == conversation)


def first_after(db: Connection, path: str) -> Transcript | None:
    row = (
        db.execute(select(transcripts).where(transcripts.c.path > path).order_by(transcripts.c.path).limit(1))
        .mappings()
        .first()
    )
    return None if row is None else Transcript(**row)


def every(db: Connection) -> list[Transcript]:
    return _transcripts(db)


def _transcripts(db: Connection, *which: ColumnElement[bool]) -> list[Transcript]:
    rows = db.execute(select(transcripts).where(*which).order_by(transcripts.c.active_at)).mappings()
    return [Transcript(**row) for row in rows]


def tops_of(db: Connection, checkout: str) -> list[str]:
    """Returns the working trees of a checkout in which conversations began."""
    return list(db.scalars(select(transcripts.c.top).where(transcripts.c.checkout == checkout).distinct()))


def set_head(db: Connection, path: str, head: str | None, now: datetime) -> None:
    db.execute(transcripts.update().where(transcripts.c.path == path).values(head=head, active_at=now))


def last_head(db: Connection, top: str, but: str) -> str | None:
    """Returns the commit that was checked out at the end of the last other conversation in this working tree."""
    row = transcripts.c
    query = select(row.head).where(row.top == top, row.conversation != but, row.head.is_not(None))
    head: str | None = db.scalar(query.order_by(row.active_at.desc()).limit(1))
    return head


def unfollow(db: Connection, host: str, now: datetime) -> None:
    for record in _transcripts(db, transcripts.c.followed, transcripts.c.host == host):
        save(db, replace(record, followed=False, active_at=now))


def drop_transcript(db: Connection, path: str) -> None:
    for table in (transcripts, cursors):
        db.execute(table.delete().where(table.c.path == path))


def cursor(db: Connection, path: str) -> Cursor:
    row = db.execute(_CURSOR, {"path": path}).mappings().first()
    return Cursor(path=path) if row is None else Cursor(**row)


def totals(db: Connection) -> tuple[int, int]:
    """Returns how many files have been read, and how many bad lines they had."""
    files, bad_lines = db.execute(select(func.count(), func.sum(cursors.c.bad_lines))).one()
    return files, bad_lines or 0


def unread(db: Connection) -> dict[str, str]:
    """Maps the path of each transcript that was not read in full to the reason."""
    return {row.path: row.problem for row in db.execute(select(cursors).where(cursors.c.problem != ""))}


@cached(places)
def known_places(db: Connection) -> list[Place]:
    return [Place(**row) for row in db.execute(select(places).order_by(places.c.path)).mappings()]


@cached(held)
def holdings(db: Connection, conversation: str) -> set[int]:
    return set(db.scalars(_HELD, {"conversation": conversation}))


def hold(db: Connection, conversation: str, fingerprints: Collection[int], *, injected: bool) -> None:
    for some in chunks(set(fingerprints)):
        known = set(db.scalars(_HELD.where(held.c.fingerprint.in_(some)), {"conversation": conversation}))
        if new := [{"fingerprint": one} for one in some if one not in known]:
            db.execute(held.insert().values(conversation=conversation, injected=injected), new)


def release(db: Connection, conversation: str, *, injected_too: bool) -> None:
    released = held.delete().where(held.c.conversation == conversation)
    db.execute(released if injected_too else released.where(~held.c.injected))


def enrolled_in_this_transaction(db: Connection) -> list[dict[str, Any]]:
    """Returns the projects and transcripts just saved, as JSON for the file that a restored database reads."""
    return [
        {name: value.isoformat() if isinstance(value, datetime) else value for name, value in asdict(record).items()}
        for record in db.info.get(_ENROLLED, ())
    ]


def enrol_again(db: Connection, entries: Iterable[Any]) -> None:
    """Stores the projects and transcripts of those JSON entries. Each that is known keeps the bank it has here."""
    known = {place.path for place in known_places(db)}
    for entry in entries:
        with suppress(TypeError, ValueError, KeyError):
            if "host" not in entry:
                if entry["path"] not in known:
                    _store(db, Place(**entry))
                continue
            times = {name: entry[name] and datetime.fromisoformat(entry[name]) for name in ("muted_until", "active_at")}
            record = Transcript(**entry | times)
            _store(db, replace(record, bank=(transcript(db, record.path) or record).bank))
