"""Conversations and their forks, in the shapes that the real clients write, except Cursor's."""

import json
import re
import sqlite3
import time
import uuid
from contextlib import closing
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from itertools import count

# How far the clock of the machine that writes them is off.
skew = ContextVar("skew", default=timedelta())


def now():
    """No two calls return the same millisecond."""
    time.sleep(0.002)
    return (datetime.now(UTC) + skew.get()).isoformat(timespec="milliseconds")


def milliseconds():
    return round(datetime.fromisoformat(now()).timestamp() * 1000)


def new_id():
    return str(uuid.UUID(int=milliseconds() << 80 | uuid.uuid4().int >> 48 & ~(15 << 76 | 3 << 62) | 7 << 76 | 2 << 62))


class Talk:
    """A conversation in a file. A subclass says how its host writes the start, an exchange and a copy."""

    host = ""

    def __init__(self, home, folder, parent=None, upto=None):
        self.home, self.folder, self.id, self.parent, self.exchanges = home, folder, new_id(), parent, []
        self.path = home / self.name()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.write(self.start())
        if parent:
            self.exchanges = [self.copy(rows) for rows in parent.exchanges[:upto]]
            self.write([*(row for rows in self.exchanges for row in rows), *self.after_copy()])

    def say(self, request, answer):
        self.exchanges.append(self.exchange(request, answer))
        self.write(self.exchanges[-1])
        return self

    def fork(self, folder=None, upto=None):
        return type(self)(self.home, folder or self.folder, self, upto)

    def write(self, rows):
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)

    def delete(self):
        self.path.unlink()

    def start(self):
        return []

    def copy(self, rows):
        return rows

    def after_copy(self):
        return []


class Claude(Talk):
    host = "claude-code"

    def name(self):
        return f"projects/{self.folder.name}/{self.id}.jsonl"

    def exchange(self, *texts):
        about = {"sessionId": self.id, "cwd": str(self.folder)}
        return [
            about | {"type": kind, "uuid": new_id(), "timestamp": now(), "message": {"content": text}}
            for kind, text in zip(("user", "assistant"), texts, strict=True)
        ]

    def copy(self, rows):
        request, answer = (row | {"sessionId": self.id, "cwd": str(self.folder)} for row in rows)
        return [request, {"requestSessionId": self.parent.id} | answer]


class ClaudeBranch(Claude):
    def copy(self, rows):
        return [
            row | {"forkedFrom": {"sessionId": self.parent.id, "messageUuid": row["uuid"]}}
            for row in super().copy(rows)
        ]


class ClaudeWithNewIds(ClaudeBranch):
    """The client keeps the ids, but `messageUuid` allows a program that forks to change them."""

    def copy(self, rows):
        return [row | {"uuid": new_id()} for row in super().copy(rows)]


class Codex(Talk):
    """An older thread, forked by an older client."""

    host = "codex"

    def name(self):
        return f"sessions/2026/05/01/rollout-2026-05-01T00-00-00-{self.id}.jsonl"

    def start(self):
        at, own = now(), {"id": self.id, "cwd": str(self.folder), "source": "cli"}
        own |= {"timestamp": at} | ({"forked_from_id": self.parent.id} if self.parent else {})
        self.metas = [own, *(self.parent.metas if self.parent else ())]
        return [{"timestamp": at, "type": "session_meta", "payload": meta} for meta in self.metas]

    def event(self, kind, **payload):
        return {"timestamp": now(), "type": "event_msg", "payload": {"type": kind, **payload}}

    def exchange(self, request, answer):
        started = self.event("task_started", turn_id=new_id())
        return [started, self.event("user_message", message=request), self.event("agent_message", message=answer)]

    def copy(self, rows):
        return [row | {"timestamp": self.metas[0]["timestamp"]} for row in rows]


class CodexWithoutTurnIds(Codex):
    def exchange(self, request, answer):
        return super().exchange(request, answer)[1:]

    def after_copy(self):
        return [self.event("thread_settings_applied", thread_id=self.id)]


class CodexToday(Codex):
    def __init__(self, home, folder, parent=None, upto=None):
        self.ends, self.base = [], parent and {"thread_id": parent.id, "end_byte_offset": parent.ends[:upto][-1]}
        super().__init__(home, folder, parent, 0)

    def start(self):
        meta = super().start()[0]
        return [meta | {"payload": meta["payload"] | {"history_base": self.base}}]

    def say(self, request, answer):
        for kind, text in (("UserMessage", request), ("AgentMessage", answer)):
            self.write([self.event("item_completed", item={"type": kind, "id": new_id(), "content": [{"text": text}]})])
        self.ends.append(self.path.stat().st_size)
        return self


class Pi(Talk):
    host = "pi"

    def name(self):
        return f"sessions/{self.folder.name}/2026-05-01T00-00-00-000Z_{self.id}.jsonl"

    def start(self):
        header = {"type": "session", "id": self.id, "timestamp": now(), "cwd": str(self.folder)}
        return [header | ({"parentSession": str(self.parent.path)} if self.parent else {})]

    def exchange(self, *texts):
        return [
            {"type": "message", "id": new_id(), "timestamp": now(), "message": {"role": role, "content": text}}
            for role, text in zip(("user", "assistant"), texts, strict=True)
        ]


class Copilot(Talk):
    host = "copilot"

    def name(self):
        return f"session-state/{self.id}/events.jsonl"

    def row(self, kind, **data):
        return {"type": kind, "id": new_id(), "timestamp": now(), "data": data}

    def start(self):
        return [self.row("session.start", sessionId=self.id, context={"cwd": str(self.folder)})]

    def exchange(self, request, answer):
        return [self.row("user.message", content=request), self.row("assistant.message", content=answer)]

    def after_copy(self):
        notice = f'Forked from "A" ({self.parent.id}) as "A (fork)" ({self.id}).'
        return [self.row("session.info", infoType="fork", message=notice)]


class Gemini(Talk):
    host = "gemini"

    def name(self):
        return f".gemini/tmp/{self.folder.name}/chats/session-{self.id}.jsonl"

    def start(self):
        (self.path.parents[1] / ".project_root").write_text(str(self.folder), encoding="utf-8")
        return [{"sessionId": self.id, "startTime": now()}, *(self.notice() if self.parent else ())]

    def notice(self):
        return [{"id": "i", "type": "info", "content": f"Imported session from {self.parent.path}", "timestamp": now()}]

    def exchange(self, request, answer):
        return [
            {"id": new_id(), "timestamp": now(), "type": "user", "content": [{"text": request}]},
            {"id": new_id(), "timestamp": now(), "type": "gemini", "content": answer, "tokens": {}, "model": "m"},
        ]


class GeminiSavedChat(Gemini):
    def notice(self):
        return []

    def copy(self, rows):
        at, answer = now(), rows[1]["content"]
        content = answer if isinstance(answer, list) else [{"text": answer}]
        return [
            rows[0] | {"id": new_id(), "timestamp": at},
            {"id": new_id(), "timestamp": at, "type": "gemini", "content": content, "tokens": None},
        ]


class OpenCode(Talk):
    host = "opencode"

    def __init__(self, home, folder, parent=None, upto=None):
        self.home, self.folder, self.id = home, folder, new_id()
        self.path = home / "opencode.db" / self.id
        self.run("CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, time_created, time_updated)")
        self.run("CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data)")
        self.run("CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, time_created, time_updated, data)")
        self.run("INSERT INTO session VALUES (?, NULL, ?, ?, 0)", self.id, str(folder), milliseconds())
        self.exchanges = parent.exchanges[:upto] if parent else []
        self.write([row for rows in self.exchanges for row in rows])

    def run(self, query, *values):
        with closing(sqlite3.connect(self.path.parent)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute(query, values)

    def exchange(self, request, answer):
        answered = {"role": "assistant", "path": {"cwd": str(self.folder)}, "time": {"completed": 1}}
        return [(milliseconds(), {"role": "user"}, request), (milliseconds(), answered, answer)]

    def write(self, rows):
        for begun_at, message, text in rows:
            name, at, part = new_id(), milliseconds(), json.dumps({"type": "text", "text": text})
            self.run("INSERT INTO message VALUES (?, ?, ?, ?, ?)", name, self.id, begun_at, at, json.dumps(message))
            self.run("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", new_id(), name, self.id, at, at, part)

    def delete(self):
        self.run("DELETE FROM session WHERE id = ?", self.id)


class Cursor(Talk):
    host = "cursor"
    minutes = count()

    def name(self):
        return f"projects/{re.sub('[^A-Za-z0-9]+', '-', str(self.folder))}/agent-transcripts/{self.id}/{self.id}.jsonl"

    def exchange(self, request, answer):
        at = f"<timestamp>Saturday, May 23, 2026, 10:{next(self.minutes) % 60:02} AM (UTC+2)</timestamp>"
        rows = ("user", f"{at}\n<user_query>{request}</user_query>"), ("assistant", answer)
        return [{"role": role, "message": {"content": [{"type": "text", "text": text}]}} for role, text in rows]
