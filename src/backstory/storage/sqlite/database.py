"""One SQLite file: the database itself, or a copy of it."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

import sqlalchemy

from backstory.core import sqlite_files
from backstory.core.errors import BackstoryError, Damaged, Outage
from backstory.storage import injections
from backstory.storage.database import BUSY_SECONDS, Database

_SCRUB_DUE = "scrub_due"
_LOG_STAYS = "but not of the log"
_PRAGMAS = (
    *("foreign_keys=ON", "secure_delete=ON", "journal_size_limit=8000000"),
    # On macOS, only `fullfsync` gets a commit past the drive's cache.
    *("synchronous=FULL", "fullfsync=ON", "checkpoint_fullfsync=ON"),
)
# SQLite checks its own structures, but not the values in them. No text of ours has a NUL.
_SPOILED_VALUES = """
    SELECT 1 FROM memories WHERE instr(CAST(text AS BLOB), x'00') OR NOT (
        json_valid(files) AND json_valid(tags) AND json_valid(entities) AND json_valid(metadata))
    UNION ALL SELECT 1 FROM documents WHERE instr(CAST(original AS BLOB), x'00') LIMIT 1"""
_SIGNS_OF_DAMAGE = ("malformed", "not a database", "Could not decode to UTF-8", "unsupported file format")


class SqliteFile(Database):
    _BEGIN_SNAPSHOT = "BEGIN"

    def __init__(self, path: Path, options: str = "mode=rw") -> None:
        """Never creates the file, since a missing database is not a new one."""
        self.path, self._address = path, f"{path.absolute().as_uri()}?{options}"
        engine = sqlalchemy.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=sqlalchemy.QueuePool,
            hide_parameters=True,
            pool_use_lifo=True,
            max_overflow=-1,
        )
        self._writer = threading.RLock()
        super().__init__(engine, str(path))

    @classmethod
    def read_only(cls, path: Path) -> Self:
        """Opens a file without writing a byte, which works on a full disk and in a read-only folder."""
        has_log = os.path.exists(f"{path}-shm") and sqlite_files.log_of(path).exists()
        return cls(path, "mode=ro&readonly_shm=1" if has_log else "immutable=1")

    def verify(self, *, thoroughly: bool = True) -> None:
        with self.reading() as connection:
            verdict = connection.exec_driver_sql(f"PRAGMA {'integrity' if thoroughly else 'quick'}_check(1)").scalar()
            if verdict != "ok" or connection.exec_driver_sql(_SPOILED_VALUES).scalar():
                raise self._damaged()

    def request_scrub(self, *, with_the_log: bool = True) -> None:
        if with_the_log or self.state(_SCRUB_DUE) is None:
            self.set_state(_SCRUB_DUE, "yes" if with_the_log else _LOG_STAYS)

    def has_erased_since(self, scrubs: int) -> bool:
        return self.state(_SCRUB_DUE) is not None or super().has_erased_since(scrubs)

    def scrub(self) -> None:
        if self.state(_SCRUB_DUE) is None:
            return
        with self._writer:
            if self.state(_SCRUB_DUE) is not None:
                if self.state(_SCRUB_DUE) != _LOG_STAYS:
                    with self.writing() as db:
                        injections.drop_wording(db)
                self.scrubs += 1
                self._erase_traces()
                self.set_state(_SCRUB_DUE, None)

    def copy_to(self, path: Path, *, without: tuple[str, ...] = ()) -> None:
        """Copies the database as it is at one moment, with the tables or TABLE.COLUMNs in `without` left empty.

        A file that is already at `path` stays until the copy is verified."""
        with self.reading(), self._explaining(), tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            (draft := Path(folder, path.name)).touch(0o600)
            with closing(sqlite3.connect(draft.absolute().as_uri(), uri=True, isolation_level=None)) as copy:
                copy.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
                copy.execute("ATTACH ? AS source", (self._address,))
                _copy_tables(copy, without)
                copy.execute("DETACH source")
                if copy.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    raise Outage(f"{path} did not read back as it was written. Check its disk.")
            sqlite_files.put_in_place(draft, path)

    @contextmanager
    def _in_turn(self, only_in: str | None) -> Iterator[sqlalchemy.Connection]:
        with self._writer, self.reading() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _erase_traces(self) -> None:
        """Rewrites the file and empties its log, since deleted text lingers there and in the slack of pages."""
        self._rewrite()
        self._empty_log()

    def _rewrite(self) -> None:
        with self.reading() as connection:
            connection.exec_driver_sql("VACUUM")

    def _empty_log(self) -> None:
        with self.reading() as connection:
            blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if blocked:
            raise BackstoryError(
                f"The text is deleted, but another program is reading {self.path}, so traces remain "
                "in its log. Close that program; Backstory keeps trying."
            )

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._address, uri=True, isolation_level=None, timeout=BUSY_SECONDS, check_same_thread=False
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> BackstoryError:
        cause = getattr(error, "sqlite_errorname", None) or ""
        if cause.startswith("SQLITE_CORRUPT") or any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
            return self._damaged()
        if cause.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            remedy = "Close the other program that has it open."
        else:
            remedy = "Check that its disk has room and that you may write there."
        return Outage(f"Cannot use the database {self.path} ({getattr(error, 'strerror', None) or error}). {remedy}")

    def _damaged(self) -> Damaged:
        return Damaged(f"{self.path} is damaged.")


def _copy_tables(copy: sqlite3.Connection, without: tuple[str, ...]) -> None:
    copy.execute("BEGIN")
    schema = copy.execute(
        "SELECT type, name, sql FROM source.sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY type != 'table', rowid"
    ).fetchall()
    for kind, name, statement in schema:
        copy.execute(statement)
        if kind == "table" and name not in without:
            described = copy.execute(f'PRAGMA main.table_info("{name}")').fetchall()
            columns = ", ".join("NULL" if f"{name}.{row[1]}" in without else f'"{row[1]}"' for row in described)
            copy.execute(f'INSERT INTO main."{name}" SELECT {columns} FROM source."{name}"')
    # The counters are copied, so that the numbers of deleted memories are not given out again.
    copy.execute("DELETE FROM main.sqlite_sequence")
    copy.execute("INSERT INTO main.sqlite_sequence SELECT * FROM source.sqlite_sequence")
    copy.execute("COMMIT")
