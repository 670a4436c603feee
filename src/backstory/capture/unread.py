"""Finds turns that have been said and are not stored, so that connecting to a server can hold them back too."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from backstory.capture import formats
from backstory.hosts.known import HOSTS
from backstory.memory.engine import Engine
from backstory.storage import transcripts


def unread_turns(memory: Engine, since: datetime, until: datetime | None) -> Iterator[str]:
    for host in HOSTS.values():
        for path in (one for main in host.history() for one in (main, *host.companions(main))):
            cursor = memory.read(transcripts.cursor, str(path))
            with suppress(OSError):
                if not host.lines(path).is_as_it_was(cursor.read_to, cursor.modified):
                    for said in formats.turns_in(host, path, Path("/")):
                        at = said.turn.at if host.dates_turns else None
                        if said.turn.key and (at is None or (since <= at and (until is None or at < until))):
                            yield said.turn.key
