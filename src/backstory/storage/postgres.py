"""A server's database, which its replicas share. Its operator backs it up."""

import sqlalchemy

from backstory.core.errors import BackstoryError, Outage
from backstory.storage.database import BUSY_SECONDS, Database

_WRITE_LOCK = 0x6261636B


class Postgres(Database):
    # Writes take turns here too, so that memories become visible in the order of their numbers.
    _BEGIN_WRITING = f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
    _BEGIN_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"

    def __init__(self, url: str) -> None:
        engine = _engine(url)
        super().__init__(engine, engine.url.set(query={}).render_as_string())
        try:
            self.migrate()
        except BaseException:
            self.close()
            raise

    def request_scrub(self) -> None:
        """PostgreSQL vacuums by itself."""

    def scrub(self) -> None:
        """PostgreSQL vacuums by itself."""

    def _explained(self, error: Exception) -> BackstoryError:
        return Outage(f"Cannot use the database {self._name}: {str(error).splitlines()[0]}. Check that it is up.")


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
