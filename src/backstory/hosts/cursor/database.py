"""The chats in the Cursor editor's own database. A chat's transcript goes by the path DATABASE/CHAT.

The database also holds the user's credentials, so only the keys of chats are ever asked for.
"""

import errno
import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from backstory.hosts.base import MALFORMED
from backstory.hosts.lines import Converted, Row, unreadable

NAME = "state.vscdb"
BYTES_PER_CHAT = 200_000
_CHAT = "composerData:"
_LISTED = """SELECT substr(key, length(:prefix) + 1), json_extract(data, '$.subagentInfo.parentComposerId',
        '$.subagentComposerIds', '$.fullConversationHeadersOnly[0].type', '$.conversation[0].type')
    FROM (SELECT key, CAST(value AS TEXT) AS data FROM cursorDiskKV WHERE key > :prefix AND key < :prefix || '~')
    WHERE json_valid(data)"""
_ONE = "SELECT value FROM cursorDiskKV WHERE key = :key"
_BUBBLES = "SELECT key, value FROM cursorDiskKV WHERE key > :prefix AND key < :prefix || '~'"
# A bubble has scores of other fields, some with whole files in them.
_USED = ("bubbleId", "type", "text", "createdAt", "timingInfo", "isSimulatedMsg", "isThought", "workspaceUris")
SHELLS = ("run_terminal_cmd", "run_terminal_command_v2")
EDITORS = ("edit_file", "edit_file_v2", "search_replace", "MultiEdit", "write", "apply_patch", "delete_file")


def path() -> Path:
    if sys.platform == "win32":
        settings = os.environ.get("APPDATA") or "~/AppData/Roaming"
    elif sys.platform == "darwin":
        settings = "~/Library/Application Support"
    else:
        settings = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return Path(settings, "Cursor/User/globalStorage", NAME).expanduser().absolute()


def holds(transcript: Path) -> bool:
    return transcript.parent.name == NAME


def chats() -> list[Path]:
    """Lists the chats in which something was said, apart from those of subagents."""
    try:
        listed = {name: json.loads(about) for name, about in ask(path(), _LISTED, prefix=_CHAT)}
    except FileNotFoundError:
        return []
    except OSError:
        return [path() / "chats"]  # Reading it says what is wrong.
    subagents = {str(one) for _, some, *_ in listed.values() if isinstance(some, list) for one in some}
    return [
        path() / name
        for name, (parent, _, *opening) in listed.items()
        if any(opening) and not (parent or name in subagents or name.startswith("task-")) and Path(name).name == name
    ]


class Chat(Converted):
    def about(self) -> Row:
        for (value,) in ask(self.path.parent, _ONE, key=_CHAT + self.path.name):
            if found := parsed(value):
                return found
        raise FileNotFoundError(errno.ENOENT, "there is no such chat")

    def modified(self) -> int:
        about = self.about()
        times = (at for name in ("createdAt", "lastUpdatedAt") if isinstance(at := about.get(name), int))
        # Its time is that of the last request, so what has come in since counts too.
        return max(times, default=0) * 1_000_000 + len(_finished(about))

    def weight(self) -> int:
        return BYTES_PER_CHAT

    def subagents(self) -> list[Path]:
        found = [self.path]
        for chat in found:
            with suppress(OSError, *MALFORMED):
                children = (chat.with_name(name) for name in Chat(chat).about().get("subagentComposerIds") or ())
                found += [child for child in children if child not in found]
        return found[1:]

    def converted(self) -> Iterator[Row]:
        """Yields a row about the chat, and then its bubbles in order. Those that were undone are no longer listed."""
        about, prefix = self.about(), f"bubbleId:{self.path.name}:"
        is_a_subagents = bool(about.get("subagentInfo")) or self.path.name.startswith("task-")
        yield {"began": about.get("createdAt"), "is_a_subagents": is_a_subagents}
        stored = dict(ask(self.path.parent, _BUBBLES, prefix=prefix))
        for place, listed in enumerate(_finished(about)):
            # An old chat has its bubbles in the list itself.
            bubble = listed | parsed(stored.get(f"{prefix}{listed.get('bubbleId')}"))
            row = {"bubbleId": f"{self.path.name}:{place}"} | {name: bubble[name] for name in _USED if name in bubble}
            if call := parsed(bubble.get("toolFormerData")):
                row["call"] = call if call.get("name") in (*SHELLS, *EDITORS) else {"name": call.get("name")}
            yield row


def _finished(about: Row) -> list[Row]:
    listed, unfinished = about.get("fullConversationHeadersOnly") or about.get("conversation"), []
    if isinstance(about.get("generatingBubbleIds"), list):
        unfinished = about["generatingBubbleIds"]
    bubbles = listed if isinstance(listed, list) else []
    return [one for one in bubbles if isinstance(one, dict) and one.get("bubbleId") not in unfinished]


def parsed(value: Any) -> Row:
    """Returns an object that may be stored as JSON, or an empty one."""
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str | bytes) else value
    return value if isinstance(value, dict) else {}


def ask(database: Path, query: str, **given: str) -> list[Any]:
    database.stat()
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            return db.execute(query, given).fetchall()
    except sqlite3.Error as error:
        raise unreadable(f"Cursor's database cannot be read ({error})") from error
