"""Where Antigravity keeps a conversation, and what it notes of one outside its transcript."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from backstory.hosts.base import MALFORMED
from backstory.hosts.lines import Lines
from backstory.hosts.uris import file_of

WHOLE, SHORTENED = "transcript_full.jsonl", "transcript.jsonl"
# Fields of the protocol buffer `CortexTrajectoryMetadata`, and of a workspace in it.
_WORKSPACE, _PARENT, _WORKSPACE_URI, _FOLDER_URI = 1, 5, 7, 1
_NUMBER, _BYTES, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


@dataclass(frozen=True, slots=True)
class Conversation:
    root: Path
    id: str

    @property
    def generated(self) -> Path:
        return self.root / "brain" / self.id / ".system_generated"

    def transcript(self) -> Path | None:
        return next(filter(os.path.isfile, (self.generated / "logs" / name for name in (WHOLE, SHORTENED))), None)

    def is_a_subagents(self) -> bool:
        return bool(self._metadata().get(_PARENT))

    def subagents(self) -> list["Conversation"]:
        """Returns those that it started, and those that they started in turn."""
        family = [self]
        for parent in family:
            children = (Conversation(self.root, path.stem) for path in parent.generated.glob("subagents/*.json"))
            family += [child for child in children if child not in family]
        return family[1:]

    def workspace(self) -> str | None:
        return next(filter(os.path.isabs, self._workspaces()), None)

    def _workspaces(self) -> Iterator[str]:
        """Yields what is said of the folder, best first. A run with `-p` has only the last, until the next run."""
        metadata = self._metadata()
        with suppress(*MALFORMED):
            uri = _fields(metadata.get(_WORKSPACE, b"")).get(_FOLDER_URI) or metadata[_WORKSPACE_URI]
            yield file_of(uri.decode()) or ""
        with suppress(OSError):
            prompts = Lines(self.root / "history.jsonl").before()
            yield from (str(row.get("workspace")) for row in prompts if row.get("conversationId") == self.id)
        with suppress(OSError, *MALFORMED):
            latest = json.loads((self.root / "cache" / "last_conversations.json").read_bytes())
            yield from (folder for folder, conversation in latest.items() if conversation == self.id)

    def _metadata(self) -> dict[int, bytes]:
        database = self.root / "conversations" / f"{self.id}.db"
        with suppress(OSError, sqlite3.Error, *MALFORMED):
            return _metadata_in(database, database.stat().st_mtime_ns)
        return {}


def of(transcript: Path) -> Conversation:
    folder = transcript.parent.parent.parent
    return Conversation(folder.parent.parent, folder.name)


def every(root: Path) -> list[Conversation]:
    return [Conversation(root, folder.name) for folder in sorted(root.glob("brain/*"))]


@lru_cache(maxsize=10_000)
def _metadata_in(database: Path, _modified: int) -> dict[int, bytes]:
    """It is cached, since every sweep lists all conversations. A row that is not written yet raises, and is not."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
        return _fields(db.execute("SELECT data FROM trajectory_metadata_blob WHERE length(data)").fetchone()[0])


def _fields(message: bytes) -> dict[int, bytes]:
    """Returns the first value of each field of a protocol buffer that holds text or a message."""
    found, at = dict[int, bytes](), 0
    while at < len(message):
        key, at = _number(message, at)
        if (kind := key & 7) == _NUMBER:
            _, at = _number(message, at)
        elif kind == _BYTES:
            size, at = _number(message, at)
            found.setdefault(key >> 3, message[at : at + size])
            at += size
        else:
            at += _FIXED_SIZES[kind]
    return found


def _number(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError("a number has no end")
