"""OpenCode's database, which is only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from backstory.hosts.lines import Row, unreadable


class Database:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection
        self.tables = set(self.column("SELECT name FROM sqlite_master WHERE type = 'table'"))

    def rows(self, query: str, session: str = "") -> list[sqlite3.Row]:
        return self._connection.execute(query, {"session": session}).fetchall()

    def column(self, query: str, session: str = "") -> list[Any]:
        return [row[0] for row in self.rows(query, session)]

    def session(self, table: str, name: str) -> Row | None:
        found = self.rows(f"SELECT * FROM {table} WHERE id = :session", name) if table in self.tables else []
        return dict(found[0]) if found else None


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    """All queries in the block see the same state. What cannot be read raises OSError."""
    path.stat()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN")
            yield Database(path, connection)
    except (sqlite3.Error, ValueError) as error:
        raise unreadable(f"OpenCode's database cannot be read ({error})") from error


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
