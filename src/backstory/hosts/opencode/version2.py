"""The tables of OpenCode 2, which has a row for each message. Its parts are given the shape that version 1 has."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from backstory.core.records import ASSISTANT, USER
from backstory.hosts.base import MALFORMED, Fork
from backstory.hosts.lines import Row
from backstory.hosts.opencode.database import Database, moment
from backstory.hosts.opencode.version1 import is_last

SESSIONS, MIGRATION = "session_v2", "migration"
CHANGED = """SELECT max(own.time_updated, coalesce(max(message.time_updated), 0)), count(message.id)
    FROM session_v2 own LEFT JOIN session_message message ON message.session_id = own.id
    WHERE own.id = :session GROUP BY own.id"""
_MESSAGES = """SELECT id, type, time_created, json_remove(data, '$.files', '$.skills') FROM session_message
    WHERE session_id = :session ORDER BY seq"""
_LOOSE_PARTS = "SELECT message_id, data FROM session_part WHERE session_id = :session ORDER BY message_id, ordinal"
_MIGRATED_AT = "SELECT time_created FROM kv WHERE key = 'migration.v1-v2'"
_ID_OF_A_COPY = re.compile(r"msg_[^_]+_\d+")
_FORMER_NAMES = {"shell": "bash", "patch": "apply_patch"}
_LOOKING = ("read", "grep", "glob", "webfetch")
_NO_TURNS = ("synthetic", "system", "skill", "shell", "agent-switched", "model-switched", "location-switched")


def parts(db: Database, session: Row, in_version_1: Collection[str]) -> Iterator[Row]:
    """Yields a row for each finished part. A migrated message keeps its id, and is left to version 1's tables."""
    messages, loose = db.rows(_MESSAGES, session["id"]), defaultdict(list)
    for name, data in db.rows(_LOOSE_PARTS, session["id"]) if "session_part" in db.tables else ():
        loose[name].append(json.loads(data))
    before, migrated_at = session["id"], _migrated_at(db, session)
    for name, kind, at, data in messages:
        if name not in in_version_1:
            message = json.loads(data) | ({"content": loose[name]} if name in loose else {})
            row = {"at": at, "follows": before, "message": {"role": kind, "summary": None, "error": None}}
            if session["fork_session_id"] and (at < session["time_created"] or _ID_OF_A_COPY.fullmatch(name)):
                row["copied_by"] = SESSIONS
            elif at < migrated_at:
                row["copied_by"] = MIGRATION
            try:
                found = list(_parts_of(kind, message, is_a_childs=bool(session["parent_id"])))
            except MALFORMED:
                found = [(0, {})]  # The reader counts it as a bad row, and reads on.
            yield from (row | {"id": f"{name}/{place}", "part": part} for place, part in found)
        before = name if kind in (USER, ASSISTANT) else before


def fork(db: Database, session: Row) -> Fork:
    parent, ancestors = session["fork_session_id"], dict[str, Row]()
    while (name := parent) not in ancestors and (ancestor := db.session(SESSIONS, name)):
        ancestors[name], parent = ancestor, ancestor["fork_session_id"]
    return Fork(
        parent=session["fork_session_id"],
        sources=tuple(db.path / one for one in ancestors),
        at=moment(session["time_created"]),
        keeps_keys=False,
    )


def migration(db: Database, session: Row) -> Fork:
    """A migrated message whose original has been deleted has a new key, as a fork's copy does."""
    at = moment(_migrated_at(db, session))
    return Fork(parent=None, sources=(), folders=(session["directory"],), at=at, keeps_keys=False)


def _migrated_at(db: Database, session: Row) -> int:
    is_older = session["version"].startswith(("0.", "1.")) and "kv" in db.tables
    return max(db.column(_MIGRATED_AT), default=0) if is_older else 0


def _parts_of(kind: str, message: Row, *, is_a_childs: bool) -> Iterator[tuple[int, Row]]:
    if kind == USER:
        noted = message.get("metadata") or {}
        # A schedule or a goal speaks in the user's place.
        is_the_clients = "schedule" in noted or "source" in noted
        typed = {"backstoryTyped": noted.get("backstoryTyped")}
        yield 0, {"type": "text", "text": message["text"], "ignored": is_the_clients, "metadata": typed}
        if context := noted.get("backstoryContext"):
            yield 1, {"type": "text", "text": context, "synthetic": True}
    elif kind == ASSISTANT:
        is_wanted = "completed" in message["time"] and (not is_a_childs or is_last(message))
        for place, part in enumerate(message["content"]):
            if part["type"] == "text" and is_wanted:
                yield place, {"type": "text", "text": part["text"]}
            elif part["type"] == "tool" and part["name"] not in _LOOKING and part["state"]["status"] == "completed":
                yield place, _tool(part)
    elif kind == "compaction":
        yield from [(0, {"type": "compaction"})] * (message["status"] == "completed")
    elif kind == "idle":
        yield from [(0, {"type": "interruption"})] * (message["outcome"] == "interrupted")
    elif kind not in _NO_TURNS:
        yield 0, {"type": "unknown", "text": message.get("text")}


def _tool(part: Row) -> Row:
    # What follows the first text is the client's note of the exit code, and our advice.
    state = dict(part["state"])
    output = next((one["text"] for one in state.pop("content") if one["type"] == "text"), "")
    return {"type": "tool", "tool": _FORMER_NAMES.get(part["name"], part["name"]), "state": state | {"output": output}}
