"""A server's database, which its replicas share. Its operator backs it up."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy

from backstory.core.errors import BackstoryError, Outage
from backstory.storage.database import BUSY_SECONDS, Database

_WRITE_LOCK = 0x6261636B
_GET_PGVECTOR = "Install pgvector on its server, and have a superuser run `CREATE EXTENSION vector` in it."


class Postgres(Database):
    _BEGIN_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"

    def __init__(self, url: str) -> None:
        engine, self._waiting = _engine(url), defaultdict[str | None, threading.Lock](threading.Lock)
        super().__init__(engine, engine.url.set(query={}).render_as_string())
        try:
            self.migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _in_turn(self, only_in: str | None) -> Iterator[sqlalchemy.Connection]:
        """A bank's writes take turns, so that they commit in the order of their numbers and a feed skips none."""
        locks = f"pg_advisory_xact_lock({_WRITE_LOCK})"
        if only_in is not None:
            own = zlib.crc32(only_in.encode()) >> 1
            locks = f"pg_advisory_xact_lock_shared({_WRITE_LOCK}), pg_advisory_xact_lock({_WRITE_LOCK}, {own})"
        # Threads that want the same lock wait here, and leave the pool's connections to others.
        with self._waiting[only_in], self.reading() as connection:
            connection.exec_driver_sql(f"SELECT {locks}")
            yield connection

    def request_scrub(self, *, with_the_log: bool = True) -> None:
        """Does nothing, since PostgreSQL vacuums by itself."""

    def scrub(self) -> None:
        """Does nothing, since PostgreSQL vacuums by itself."""

    def _explained(self, error: Exception) -> BackstoryError:
        reason = str(error).splitlines()[0]
        remedy = _GET_PGVECTOR if '"vector"' in reason else "Check that it is up."
        return Outage(f"Cannot use the database {self._name}: {reason}. {remedy}")


def _engine(url: str) -> sqlalchemy.Engine:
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
