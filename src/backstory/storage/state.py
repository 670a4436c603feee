"""Single values that the database keeps by name."""

from sqlalchemy import Connection, bindparam, select

from backstory.storage import tables
from backstory.storage.caching import cached
from backstory.storage.tables import state

# Set once this database has taken the place of another.
WAS_PUT_BACK = "was_put_back"
_VALUE = select(state.c.value).where(state.c.key == bindparam("key"))


@cached(tables.state)
def get(db: Connection, key: str) -> str | None:
    value: str | None = db.scalar(_VALUE, {"key": key})
    return value


def put(db: Connection, key: str, value: str | None) -> None:
    db.execute(state.delete().where(state.c.key == key))
    if value is not None:
        db.execute(state.insert().values(key=key, value=value))
