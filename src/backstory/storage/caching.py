"""Keeps the answers to small queries until a commit changes their tables. Only a database's sole writer may."""

from collections import Counter
from collections.abc import Callable, Iterable
from copy import copy
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Table

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")
Query = Callable[Concatenate[Connection, _Given], _Result]

CACHE = "cache"  # An execution option of the engine.
WRITTEN, IN_A_SNAPSHOT = "tables written", "in a snapshot"  # Keys of a connection's `info`.
MOST_ANSWERS = 2000


class Cache:
    def __init__(self) -> None:
        self.commits = Counter[Table]()
        self.answers: dict[object, tuple[list[int], Any]] = {}

    def outdate(self, tables: Iterable[Table]) -> None:
        self.commits.update(tables)


def cached(*tables: Table) -> Callable[[Query[_Given, _Result]], Query[_Given, _Result]]:
    """`tables` are those that the query reads, and those from which a deletion cascades to them."""

    def decorate(query: Query[_Given, _Result]) -> Query[_Given, _Result]:
        @wraps(query)
        def run(db: Connection, /, *args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
            cache: Cache | None = db.get_execution_options().get(CACHE)
            if cache is None or IN_A_SNAPSHOT in db.info or not db.info.get(WRITTEN, set()).isdisjoint(tables):
                return query(db, *args, **kwargs)
            # The counts are taken first, so an answer that a commit overtakes is not given again.
            key, commits = (query, repr((args, kwargs))), [cache.commits[table] for table in tables]
            if (known := cache.answers.get(key)) is None or known[0] != commits:
                if len(cache.answers) > MOST_ANSWERS:
                    cache.answers = {}
                known = cache.answers[key] = commits, query(db, *args, **kwargs)
            answer: _Result = copy(known[1])
            return answer

        return run

    return decorate
