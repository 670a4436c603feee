"""Opens the database, keeps its schema current, and hands out transactions."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from backstory.errors import BackstoryError
from backstory.store import tables

MIGRATIONS = Path(__file__).with_name("migrations")
# Known here so that an ordinary start need not import Alembic.
REVISION = "0001"
BUSY_SECONDS = 5
_SCRUB_DUE = "scrub_due"
_AFTER_DAMAGE = (
    "It was left as it is. Run `backstory stop`, move it away, and restore a backup or run "
    "`backstory import claude-code`. An import into a new database brings back turns that were paused or forgotten."
)


class Database:
    def __init__(self, path: Path) -> None:
        self._path, self.is_shared = path, False
        path.touch(mode=0o600)
        self._engine = sqlalchemy.create_engine(
            sqlalchemy.URL.create("sqlite", database=str(path)),
            connect_args={"isolation_level": None, "timeout": BUSY_SECONDS, "check_same_thread": False},
            hide_parameters=True,
            pool_use_lifo=True,
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)
        self._writer = threading.RLock()
        self._thread = threading.local()
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if (joined := getattr(self._thread, "transaction", None)) is not None:
            yield joined
            return
        try:
            with self._engine.connect() as connection:
                yield connection
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise self._explained(error) from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which whatever this thread reads or writes inside the block joins."""
        if (joined := getattr(self._thread, "transaction", None)) is not None:
            yield joined
            return
        with self._writer, self.reading() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._thread.transaction, self._thread.afterwards = connection, []
            try:
                yield connection
                connection.commit()
            finally:
                self._thread.transaction = None
        for action in self._thread.afterwards:
            action()

    def after_commit(self, action: Callable[[], None]) -> None:
        """Call inside `writing`."""
        self._thread.afterwards.append(action)

    def state(self, key: str) -> str | None:
        with self.reading() as connection:
            query = sqlalchemy.select(tables.state.c.value).where(tables.state.c.key == key)
            return connection.execute(query).scalar()

    def set_state(self, key: str, value: str | None) -> None:
        with self.writing() as connection:
            connection.execute(tables.state.delete().where(tables.state.c.key == key))
            if value is not None:
                connection.execute(tables.state.insert().values(key=key, value=value))

    def verify(self) -> None:
        with self.reading() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if verdict != "ok":
            raise BackstoryError(f"The database {self._path} is damaged. {_AFTER_DAMAGE}")

    def request_scrub(self) -> None:
        """Call in the transaction that erases text, so that a crash cannot skip the scrub."""
        self.set_state(_SCRUB_DUE, "yes")

    def scrub(self) -> None:
        """Rewrite the files, since deleted text lingers in the log and in the slack of pages."""
        if self.state(_SCRUB_DUE) is None:
            return
        with self._writer:
            with self.reading() as connection:
                connection.exec_driver_sql("VACUUM")
                blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if blocked:
                raise BackstoryError(
                    f"The text is deleted, but another program is reading {self._path}, so traces remain "
                    "in its log. Close that program; Backstory erases them when it next starts."
                )
            self.set_state(_SCRUB_DUE, None)

    def _migrate(self) -> None:
        with self.reading() as connection:
            found = None
            if sqlalchemy.inspect(connection).has_table("alembic_version"):
                found = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
            if found == REVISION:
                return
            if found is not None and found > REVISION:
                raise BackstoryError(f"{self._path} was written by a newer Backstory. Upgrade this one.")
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, REVISION)

    def _explained(self, error: DatabaseError) -> BackstoryError:
        cause = getattr(error.orig, "sqlite_errorname", "")
        if cause.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            remedy = "Close the other program that has it open."
        elif cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            remedy = _AFTER_DAMAGE
        else:
            remedy = "Check that its disk has room and that you may write there."
        return BackstoryError(f"Cannot use the database {self._path}: {error.orig}. {remedy}")


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    for pragma in ("foreign_keys=ON", "synchronous=FULL", "secure_delete=ON", "journal_size_limit=8000000"):
        connection.execute(f"PRAGMA {pragma}")
