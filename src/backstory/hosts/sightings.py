"""When each host last ran our hook, and for which conversations. Wiring alone does not show that it works."""

import hashlib
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from backstory.core.home import Home, write_atomically
from backstory.hosts.base import Event, Host

KEPT = 1000


def note(home: Home, host: Host, event: Event) -> None:
    """Only hashes are kept, since this also sees the folders that are never recorded."""
    path, names = _file(home, host), filter(None, (event.conversation, event.transcript))
    with suppress(OSError):
        known = _known(path)
        if new := [mark for name in names if (mark := _mark(name)) not in known]:
            write_atomically(path, " ".join([*known, *new][-KEPT:]).encode())
        else:
            os.utime(path)


def last(home: Home, host: Host) -> datetime | None:
    with suppress(OSError):
        return datetime.fromtimestamp(_file(home, host).stat().st_mtime).astimezone()
    return None


def missed(home: Home, host: Host, since: datetime) -> int:
    """Counts the conversations that the host has written to since then, and for which the hook has never run."""
    known, count = set(_known(_file(home, host))), 0
    for path in host.history():
        with suppress(OSError):
            is_known = not known.isdisjoint(map(_mark, (path, path.stem, path.parent.name)))
            count += not is_known and host.lines(path).modified() / 1e9 > since.timestamp()
    return count


def _file(home: Home, host: Host) -> Path:
    return home.run / "seen" / host.name


def _known(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(encoding="ascii", errors="replace").split()
    return []


def _mark(name: object) -> str:
    return hashlib.blake2b(str(name).encode(errors="replace"), digest_size=5).hexdigest()
