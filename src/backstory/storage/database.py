"""Transactions, and a schema that is kept current. `postgres` and `sqlite` have what differs between databases."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import sqlalchemy
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, IntegrityError

from backstory.core.errors import BackstoryError
from backstory.storage import state, tables
from backstory.storage.caching import IN_A_SNAPSHOT, WRITTEN, Query
from backstory.storage.history import upkeep

MIGRATIONS = Path(__file__).with_name("migrations")
# Known here so that an ordinary start need not import Alembic.
REVISION = "0006"
BUSY_SECONDS = 5
_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")
# Deleting a bank or a document deletes its memories too.
_CHANGING_EXCHANGES = (tables.memories, tables.stale_exchanges, tables.documents, tables.banks)


class Database(ABC):
    _BEGIN_SNAPSHOT: str

    def __init__(self, engine: sqlalchemy.Engine, name: str) -> None:
        self._engine, self._name = engine, name
        self._thread, self.scrubs = threading.local(), 0
        self.on_replaced: Callable[[], None] = lambda: None
        sqlalchemy.event.listen(engine, "after_execute", _note_writing)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if (joined := getattr(self._thread, "transaction", None)) is not None:
            yield joined
            return
        try:
            held = getattr(self._thread, "connection", None)
            with nullcontext(held) if held else self._engine.connect() as connection:
                yield connection
        except IntegrityError:
            raise
        except (DBAPIError, sqlalchemy.exc.TimeoutError) as error:
            raise self._explained(getattr(error, "orig", None) or error) from error

    @contextmanager
    def on_one_connection(self) -> Iterator[None]:
        """Lets all that this thread reads and writes in the block share a connection, each as its own transaction."""
        with self.reading() as self._thread.connection:
            try:
                yield
            finally:
                self._thread.connection = None

    @contextmanager
    def writing(self, only_in: str | None = None) -> Iterator[Connection]:
        """Opens one transaction, which whatever this thread reads or writes inside the block joins.

        One that is `only_in` a bank need not wait for those in other banks.
        """
        if (joined := getattr(self._thread, "transaction", None)) is not None:
            yield joined
            return
        with self._in_turn(only_in) as connection:
            self._thread.transaction, self._thread.afterwards = connection, []
            try:
                yield connection
                if not connection.info.get(WRITTEN, set()).isdisjoint(_CHANGING_EXCHANGES):
                    upkeep.work_out(connection)
                self._commit(connection)
            finally:
                self._thread.transaction = None
                connection.info.clear()
                connection.rollback()
        for action in list(self._thread.afterwards):
            action()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Yields a connection whose reads all see one moment, while writes go on."""
        with self.reading() as connection:
            connection.exec_driver_sql(self._BEGIN_SNAPSHOT)
            (info := connection.info)[IN_A_SNAPSHOT] = True
            try:
                yield connection
            finally:
                info.clear()

    def read(self, query: Query[_Given, _Result], /, *args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
        with self.reading() as connection:
            return query(connection, *args, **kwargs)

    def write(self, change: Query[_Given, _Result], /, *args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
        with self.writing() as connection:
            return change(connection, *args, **kwargs)

    def after_commit(self, action: Callable[[], None]) -> None:
        """Runs `action` once the current transaction has committed. Call it inside `writing`."""
        self._thread.afterwards.append(action)

    def state(self, key: str) -> str | None:
        with self.reading() as connection:
            return state.get(connection, key)

    def set_state(self, key: str, value: str | None) -> None:
        with self.writing() as connection:
            state.put(connection, key, value)

    @abstractmethod
    def _in_turn(self, only_in: str | None) -> AbstractContextManager[Connection]:
        """Waits for this writer's turn, and yields a connection whose transaction has begun."""

    @abstractmethod
    def request_scrub(self, *, with_the_log: bool = True) -> None:
        """Notes that a scrub is due. Call it in the transaction that erases text, so no crash can skip it.

        The whole log loses its wording, unless the caller has dealt with the entries that quote that text.
        """

    @abstractmethod
    def scrub(self) -> None:
        """Removes every trace of erased text from our files, if a scrub was requested."""

    def has_erased_since(self, scrubs: int) -> bool:
        """Tells whether text that was read when `scrubs` had that value may have been erased."""
        return scrubs != self.scrubs

    def set_aside(self) -> list[Path]:
        """Returns the damaged files that are kept, from which no text can be taken out."""
        return []

    @abstractmethod
    def _explained(self, error: Exception) -> BackstoryError: ...

    def _is_held(self) -> bool:
        return bool(getattr(self._thread, "transaction", None) or getattr(self._thread, "connection", None))

    def _commit(self, connection: Connection) -> None:
        connection.commit()

    def revision(self) -> str | None:
        """Returns the schema's revision, or None if the database is empty."""
        with self.reading() as connection:
            if not sqlalchemy.inspect(connection).has_table("alembic_version"):
                return None
            found: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        if found and found.isdigit() and found > REVISION:
            raise BackstoryError(f"{self._name} was written by a newer Backstory. Upgrade this one.")
        return found

    def migrate(self, to: str = REVISION) -> None:
        if self.revision() == to:
            return
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, to)
            if to == REVISION:
                upkeep.start_over(connection)


def _note_writing(connection: Connection, statement: Any, *_: object) -> None:
    if getattr(statement, "is_dml", False):
        connection.info.setdefault(WRITTEN, set()).add(statement.table)
