"""A session as a transcript, from the tables of either version or of both.

Version 2 copies the older sessions once, and leaves their tables. Each version may then add turns to its own.
"""

import errno
import heapq
from collections.abc import Iterator
from pathlib import Path

from backstory.hosts.base import Fork
from backstory.hosts.lines import Converted, Row, unreadable
from backstory.hosts.opencode import version1, version2
from backstory.hosts.opencode.database import Database, opened

BYTES_PER_SESSION = 200_000
_CHANGED = {version1.SESSIONS: version1.CHANGED, version2.SESSIONS: version2.CHANGED}


def conversations(database: Path) -> list[Path]:
    with opened(database) as db:
        return [database / name for name in db.column(_ids(db, "parent_id IS NULL"))]


class Session(Converted):
    def modified(self) -> int:
        with opened(self.path.parent) as db:
            changes = [db.rows(_CHANGED[table], self.path.name)[0] for table in self._records(db)]
        return int(max(milliseconds for milliseconds, _ in changes) * 1_000_000 + sum(count for _, count in changes))

    def weight(self) -> int:
        return BYTES_PER_SESSION

    def converted(self) -> Iterator[Row]:
        """Yields a row with the session's folder, and then one for each part that is finished."""
        yield {"directory": self.record()["directory"]}
        with opened(self.path.parent) as db:
            records = self._records(db)
            old, new = records.get(version1.SESSIONS), records.get(version2.SESSIONS)
            migrated = version1.message_ids(db, self.path.name) if old and new else ()
            both = (version1.parts(db, old) if old else (), version2.parts(db, new, migrated) if new else ())
            rows = list(heapq.merge(*both, key=lambda row: row["at"]))
        yield from rows

    def record(self) -> Row:
        with opened(self.path.parent) as db:
            return next(iter(self._records(db).values()))

    def descendants(self) -> list[Path]:
        """Returns the sessions of its subagents, and of theirs."""
        family = [self.path.name]
        with opened(self.path.parent) as db:
            for name in family:
                family += [one for one in db.column(_ids(db, "parent_id = :session"), name) if one not in family]
        return [self.path.parent / name for name in family[1:]]

    def fork(self, copied_by: str) -> Fork:
        with opened(self.path.parent) as db:
            table = version2.SESSIONS if copied_by == version2.MIGRATION else copied_by
            tell = {version1.SESSIONS: version1.fork, version2.SESSIONS: version2.fork}
            return tell.get(copied_by, version2.migration)(db, self._records(db)[table])

    def _records(self, db: Database) -> dict[str, Row]:
        """Returns its row from each table of sessions that has one."""
        if found := {table: row for table in _tables(db) if (row := db.session(table, self.path.name))}:
            return found
        raise FileNotFoundError(errno.ENOENT, "there is no such session")


def _tables(db: Database) -> list[str]:
    if found := [table for table in _CHANGED if table in db.tables]:
        return found
    raise unreadable("OpenCode's database has no table of sessions that this version of Backstory knows")


def _ids(db: Database, condition: str) -> str:
    return " UNION ".join(f"SELECT id FROM {table} WHERE {condition}" for table in _tables(db))
