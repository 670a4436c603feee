"""Opens the database, keeps its schema current, and hands out transactions."""

import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, event
from sqlalchemy.exc import DBAPIError, IntegrityError

from backstory.errors import BackstoryError, Outage
from backstory.store import tables

MIGRATIONS = Path(__file__).with_name("migrations")
# Known here so that an ordinary start need not import Alembic.
REVISION = "0001"
BUSY_SECONDS = 5
_WRITE_LOCK = 0x6261636B
_SCRUB_DUE = "scrub_due"
_AFTER_DAMAGE = (
    "It was left as it is. Run `backstory stop`, move it away, and restore a backup or run "
    "`backstory import claude-code`. An import into a new database brings back turns that were paused or forgotten."
)


class Database:
    def __init__(self, path: Path, url: str | None = None) -> None:
        """With a URL it is PostgreSQL, which other processes share. Otherwise it is the SQLite file."""
        self.is_shared = url is not None
        self._engine = _postgres(url) if url else _sqlite(path)
        self._path = self._engine.url.set(query={}).render_as_string() if url else str(path)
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
        except (DBAPIError, sqlalchemy.exc.TimeoutError) as error:
            raise self._explained(error) from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which whatever this thread reads or writes inside the block joins."""
        if (joined := getattr(self._thread, "transaction", None)) is not None:
            yield joined
            return
        with self._writer, self.reading() as connection:
            # Writes take turns on PostgreSQL too, so that memories become visible in the order of their numbers.
            connection.exec_driver_sql(
                f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})" if self.is_shared else "BEGIN IMMEDIATE"
            )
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
        if not self.is_shared:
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

    def copy_to(self, path: Path) -> None:
        """A consistent copy of the SQLite file, which replaces any that is there only once it is whole."""
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, self.reading() as connection:
            (draft := Path(folder, path.name)).touch(0o600)
            connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
            draft.replace(path)

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that see one moment, while writes go on."""
        with self.reading() as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if self.is_shared else "BEGIN")
            yield connection

    def _migrate(self) -> None:
        with self.reading() as connection:
            found = None
            if sqlalchemy.inspect(connection).has_table("alembic_version"):
                found = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
            if found == REVISION:
                return
            if found is not None and found > REVISION:
                raise BackstoryError(f"{self._path} was written by a newer Backstory. Upgrade this one.")
            if not self.is_shared:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        if found is not None and not self.is_shared:
            self.copy_to(Path(f"{self._path}.before-{REVISION}"))
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, REVISION)

    def _explained(self, error: Exception) -> BackstoryError:
        original = getattr(error, "orig", None) or error
        if self.is_shared:
            return Outage(
                f"Cannot use the database {self._path}: {str(original).splitlines()[0]}. Check that it is up."
            )
        cause = getattr(original, "sqlite_errorname", "")
        if cause.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            remedy = "Close the other program that has it open."
        elif cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            remedy = _AFTER_DAMAGE
        else:
            remedy = "Check that its disk has room and that you may write there."
        return Outage(f"Cannot use the database {self._path}: {original}. {remedy}")


def _sqlite(path: Path) -> sqlalchemy.Engine:
    path.touch(mode=0o600)
    engine = sqlalchemy.create_engine(
        sqlalchemy.URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": BUSY_SECONDS, "check_same_thread": False},
        hide_parameters=True,
        pool_use_lifo=True,
        max_overflow=-1,
    )
    event.listen(engine, "connect", _configure)
    return engine


def _postgres(url: str) -> sqlalchemy.Engine:
    try:
        if not url.startswith("postgres"):
            raise ValueError
        return sqlalchemy.create_engine(
            sqlalchemy.make_url(url).set(drivername="postgresql+psycopg"),
            # Plans are made for each query's own values: a word may be in one memory or in most.
            connect_args={"connect_timeout": BUSY_SECONDS, "prepare_threshold": None},
            hide_parameters=True,
            pool_pre_ping=True,
            pool_use_lifo=True,
            pool_size=8,
            max_overflow=16,
        )
    except (ValueError, sqlalchemy.exc.ArgumentError):
        raise BackstoryError("BACKSTORY_DATABASE_URL must look like postgresql://user:password@host/name.") from None
    except ImportError:
        raise BackstoryError("PostgreSQL needs an extra. In a clone, run `pip install '.[postgres]'`.") from None


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    for pragma in ("foreign_keys=ON", "synchronous=FULL", "secure_delete=ON", "journal_size_limit=8000000"):
        connection.execute(f"PRAGMA {pragma}")
