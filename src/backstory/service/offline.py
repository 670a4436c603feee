"""What must work when the service cannot be opened. It reads a database's file, and writes no byte there."""

from contextlib import closing, suppress
from pathlib import Path

from backstory.advice.triggers import triggered
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.hosts.base import Event, Host
from backstory.storage.sqlite.database import SqliteFile


def denial(home: Home, host: Host, event: Event) -> str:
    for path in (home.database, *sorted(home.backups.glob("memory-*.db"), reverse=True)):
        with suppress(BackstoryError), closing(SqliteFile.read_only(path)) as file:
            return triggered(file, event, settings.load_banks(home.settings), host.name).denial
    return ""


def copy_database(path: Path, to: Path) -> None:
    with closing(SqliteFile.read_only(path)) as file:
        file.verify(thoroughly=False)
        file.copy_to(to)
