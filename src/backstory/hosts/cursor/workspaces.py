"""Finds the folder of a chat in Cursor's database. Each version has noted it in another place."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from backstory.hosts import json_text
from backstory.hosts.base import MALFORMED
from backstory.hosts.cursor.database import NAME, Chat, ask, parsed
from backstory.hosts.lines import Row, unreadable
from backstory.hosts.uris import file_of

_NO_FOLDER = "empty-window"
_HEADER = "SELECT workspaceId, value FROM composerHeaders WHERE composerId = :chat"
_LISTS = "SELECT value FROM ItemTable WHERE key IN ('composer.composerHeaders', 'composer.composerData')"


def folder_of(chat: Chat) -> str:
    for workspace in _workspaces(chat):
        with suppress(OSError, IndexError, *MALFORMED):
            if folder := _folder(workspace, _storage(chat)):
                return folder
    # A guess could put it into another project, or past an exclusion.
    raise unreadable("Cursor's database names no folder on this machine for this chat")


def _workspaces(chat: Chat) -> Iterator[Row]:
    """Yields what is noted of the chat's workspace, beginning with what is quickest to find."""
    database, name = chat.path.parent, chat.path.name
    yield parsed(chat.about().get("workspaceIdentifier"))
    with suppress(OSError):  # Only newer versions have this table.
        for workspace, header in ask(database, _HEADER, chat=name):
            yield {"id": workspace} | parsed(parsed(header).get("workspaceIdentifier"))
    yield _listed_in(database).get(name, {})
    for own in sorted(_storage(chat).glob(f"*/{NAME}")):
        if name in _listed_in(own):
            yield {"id": own.parent.name}
    for row in chat.converted():
        if isinstance(uris := row.get("workspaceUris"), list) and uris:
            yield {"uri": {"external": uris[0]}}


def _storage(chat: Chat) -> Path:
    return chat.path.parents[2] / "workspaceStorage"


def _folder(workspace: Row, storage: Path) -> str | None:
    if workspace.get("id") == _NO_FOLDER:
        return str(Path.home())  # As for a hook in such a window.
    if uri := parsed(workspace.get("uri")):
        if uri.get("scheme", "file") != "file":
            return None
        return uri.get("fsPath") or file_of(uri.get("external") or f"file://{uri['path']}")
    about = parsed((storage / workspace["id"] / "workspace.json").read_bytes())
    if "folder" in about:
        return file_of(about["folder"])
    if not (file := file_of(about["workspace"])):
        return None
    # Of several folders, a hook takes the first too.
    first: str = json_text.parse(Path(file).read_text(encoding="utf-8-sig"))["folders"][0]["path"]
    return os.path.normpath(Path(file).parent / first)


def _listed_in(database: Path) -> dict[str, Row]:
    """Maps each chat that a database lists to its workspace, if it says."""
    with suppress(OSError, *MALFORMED):
        files = (database, Path(f"{database}-wal"))
        return _listed_as_of(database, max(file.stat().st_mtime_ns for file in files if file.exists()))
    return {}


@lru_cache(maxsize=2000)
def _listed_as_of(database: Path, _modified: int) -> dict[str, Row]:
    """It is cached, since an import may look for every chat in every workspace."""
    found: dict[str, Row] = {}
    for lists in (parsed(value) for (value,) in ask(database, _LISTS)):
        found |= {name: {} for name in lists.get("selectedComposerIds") or ()}
        found |= {one["composerId"]: parsed(one.get("workspaceIdentifier")) for one in lists.get("allComposers") or ()}
    return found
