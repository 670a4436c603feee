"""What happened while the user was not looking. Each sentence waits here until they have been told at a prompt."""

import json
from collections.abc import Collection, Iterable

from sqlalchemy import Connection

from backstory.storage import state

_KEY = "news"


def untold(db: Connection) -> list[str]:
    return list(json.loads(state.get(db, _KEY) or "[]"))


def add(db: Connection, news: Iterable[object]) -> None:
    if sentences := list(map(str, news)):
        state.put(db, _KEY, json.dumps(list(dict.fromkeys([*untold(db), *sentences]))))


def mark_as_told(db: Connection, told: Collection[str]) -> None:
    state.put(db, _KEY, json.dumps([one for one in untold(db) if one not in told]))
