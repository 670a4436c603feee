"""The hosts without hooks whose transcripts the user has agreed to have read, and since when."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from backstory.core.home import Home, write_atomically
from backstory.hosts.base import MALFORMED


def since(home: Home) -> dict[str, datetime]:
    with suppress(FileNotFoundError, *MALFORMED):
        return {name: datetime.fromtimestamp(at, UTC) for name, at in json.loads(home.watched.read_bytes()).items()}
    return {}


def add(home: Home, hosts: Collection[str]) -> None:
    _save(home, dict.fromkeys(hosts, datetime.now(UTC)) | since(home))


def remove(home: Home, hosts: Collection[str]) -> None:
    _save(home, {name: at for name, at in since(home).items() if name not in hosts})


def _save(home: Home, watched: dict[str, datetime]) -> None:
    if watched != since(home):
        # Transcripts give times in whole seconds.
        write_atomically(home.watched, json.dumps({name: int(at.timestamp()) for name, at in watched.items()}).encode())
