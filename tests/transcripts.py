"""Writes transcripts in the shapes that Claude Code does."""

import json
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path


class Transcript:
    def __init__(self, home, folder, conversation=None):
        self.id = conversation or str(uuid.uuid4())
        self.folder = Path(folder)
        self.path = Path(home, ".claude/projects", re.sub(r"[^A-Za-z0-9]", "-", str(folder))[:200], f"{self.id}.jsonl")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.at = None  # None: now.
        self.branch = "main"

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def line(self, kind, **fields):
        row = {
            "type": kind,
            "uuid": str(uuid.uuid4()),
            "timestamp": (self.at or datetime.now(UTC)).isoformat().replace("+00:00", "Z"),
            "sessionId": self.id,
            "cwd": str(self.folder),
            "gitBranch": self.branch,
            "isSidechain": False,
        }
        return json.dumps(row | fields).encode() + b"\n"

    def row(self, kind, **fields):
        self.append(self.line(kind, **fields))
        return self

    def user(self, content, **fields):
        return self.row("user", message={"role": "user", "content": content}, **fields)

    def blocks(self, *blocks, stop_reason="tool_use", **fields):
        message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "stop_reason": stop_reason}
        return self.row("assistant", message=message | {"content": blocks}, **fields)

    def assistant(self, text, **fields):
        return self.blocks({"type": "text", "text": text}, stop_reason="end_turn", **fields)

    def call(self, name, /, **given):
        self.last_call = f"toolu_{uuid.uuid4().hex}"
        return self.blocks({"type": "tool_use", "id": self.last_call, "name": name, "input": given})

    def result(self, output="", error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": self.last_call, "content": output, "is_error": error}
        return self.user([block], **fields)

    def typed_mid_turn(self, text, **fields):
        queued = {
            "type": "queued_command",
            "prompt": text,
            "commandMode": "prompt",
            "origin": {"kind": "human"},
        }
        self.row("queue-operation", operation="enqueue", content=text)
        return self.row("attachment", attachment=queued | fields)

    def injected(self, text):
        return self.row("attachment", attachment={"type": "hook_additional_context", "content": [text]})

    def compacted(self, summary):
        self.row("system", subtype="compact_boundary")
        return self.user(f"This session is being continued.\n{summary}", isCompactSummary=True)
