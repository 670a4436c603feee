"""The tables of OpenCode 1, which has a row for each part of a message."""

import json
from collections.abc import Iterator

from backstory.core.records import ASSISTANT
from backstory.hosts.base import Fork
from backstory.hosts.lines import Row
from backstory.hosts.opencode.database import Database, moment

SESSIONS = "session"
CHANGED = """SELECT max(session.time_updated, coalesce(max(part.time_updated), 0),
        coalesce((SELECT max(time_updated) FROM message WHERE session_id = :session), 0)), count(part.id)
    FROM session LEFT JOIN part ON part.session_id = session.id WHERE session.id = :session GROUP BY session.id"""
_PARTS = """SELECT part.id, part.time_created, part.data, message.id, message.time_created,
        json_remove(message.data, '$.summary.diffs')
    FROM message JOIN part ON part.message_id = message.id WHERE message.session_id = :session
    AND (json_extract(part.data, '$.type') IN ('text', 'compaction')
        OR json_extract(part.data, '$.tool') NOT IN ('read', 'grep', 'glob', 'webfetch'))
    ORDER BY message.time_created, message.id, part.id"""
# A copied message keeps its time, and nothing else ties it to the original.
_RELATIVES = """SELECT other.id FROM session own JOIN session other ON other.rowid < own.rowid
    CROSS JOIN message copy ON copy.session_id = own.id
    CROSS JOIN message twin ON twin.session_id = other.id AND twin.time_created = copy.time_created
    WHERE own.id = :session AND other.parent_id IS NULL
    GROUP BY other.id ORDER BY count(*) DESC, other.rowid"""
_FIRST_FOLDERS = """SELECT DISTINCT json_extract(message.data, '$.path.cwd') FROM session
    JOIN message ON message.session_id = session.id AND message.time_created < session.time_created
    WHERE session.id = :session"""
COPYING_MILLISECONDS = 60_000


def parts(db: Database, session: Row) -> Iterator[Row]:
    """Yields a row for each part that is finished."""
    before = current = session["id"]
    for name, at, data, message, begun_at, about in db.rows(_PARTS, session["id"]):
        before, current = (before, current) if message == current else (current, message)
        row = {"id": name, "at": at, "follows": before, "part": json.loads(data), "message": json.loads(about)}
        if _is_copied(begun_at, at, session.get("time_created", 0)):
            row |= {"at": begun_at, "copied_by": SESSIONS}
        is_commentary = session["parent_id"] and row["part"]["type"] == "text" and not is_last(row["message"])
        if not is_commentary and _is_finished(row["part"], row["message"]):
            yield row | {"message": {key: row["message"].get(key) for key in ("role", "summary", "error")}}


def is_last(message: Row) -> bool:
    """Tells whether the model ended its turn with this message. Of a child's words, only that report is kept."""
    return message.get("finish") not in (None, "tool-calls")


def message_ids(db: Database, name: str) -> set[str]:
    return set(db.column("SELECT id FROM message WHERE session_id = :session", name))


def fork(db: Database, session: Row) -> Fork:
    """The parent is taken to be the oldest session that has the most of the copied messages."""
    relatives = db.column(_RELATIVES, session["id"])
    return Fork(
        parent=next(iter(relatives), None),
        sources=tuple(db.path / one for one in relatives),
        folders=tuple(filter(None, db.column(_FIRST_FOLDERS, session["id"]))),
        at=moment(session["time_created"]),
        keeps_keys=False,
    )


def _is_copied(begun_at: int, written_at: int, session_at: int) -> bool:
    """Tells a fork's copy: a message older than its session or, if the clock was put back, newer than its parts."""
    is_from_the_future = written_at + 1000 < begun_at and written_at < session_at + COPYING_MILLISECONDS
    return session_at <= written_at and (begun_at < session_at or is_from_the_future)


def _is_finished(part: Row, message: Row) -> bool:
    if part["type"] == "tool":
        return part.get("state", {}).get("status") not in ("pending", "running")
    return message.get("role") != ASSISTANT or "end" in part.get("time", {}) or "completed" in message.get("time", {})
