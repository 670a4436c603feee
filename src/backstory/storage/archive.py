"""Turns a bank's rows into plain records, and back. Links go by id, since numbers are one database's own."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from backstory.storage import kept_out
from backstory.storage.tables import (
    banks,
    changes,
    conversations,
    directives,
    documents,
    evidence,
    memories,
    pages,
    places,
    rules,
    step_as_json,
)
from backstory.storage.tombstones import is_exported
from backstory.storage.values import Moment, chunks

Record = dict[str, Any]
_OWN = ("number", "bank_id", "document_id", "fingerprint", "basis", "answer", "refreshed_at", "learning")
LINKS = ("revised_by", "covered_by")
TABLES = {"rule": rules, "directive": directives, "page": pages}


def _plain(kind: str, row: Mapping[Any, Any], *but: str) -> Record:
    values = {name: value for name, value in row.items() if name not in (*_OWN, *but)}
    values |= {"step": step_as_json(values["step"])} if values.get("step") else {}
    return {"record": kind} | {
        name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items()
    }


def records(db: Connection, bank_id: int) -> Iterator[Record]:
    bank = db.execute(select(banks.c.name, banks.c.profile).where(banks.c.id == bank_id)).one()
    projects = select(places.c.remote, places.c.root_commit).where(places.c.bank == bank.name).distinct()
    yield {
        "record": "bank",
        "name": bank.name,
        "profile": bank.profile,
        "projects": [dict(row) for row in db.execute(projects).mappings()],
    }
    here, other = memories.c.bank_id == bank_id, memories.alias()

    def id_of(column: Any) -> Any:
        return select(other.c.id).where(other.c.number == column).scalar_subquery()

    plain = [column for column in memories.c if column.name not in LINKS]
    query = (
        select(*plain, documents.c.name.label("document"), documents.c.agent, documents.c.from_team)
        .join(documents)
        .where(here)
    )
    for row in db.execute(query.order_by(memories.c.number).execution_options(yield_per=1000)).mappings():
        yield _plain("memory", row) | {"learned_from": row["learning"] is None}
    for link in LINKS:
        for source, target in db.execute(
            select(memories.c.id, id_of(memories.c[link])).where(here, memories.c[link].is_not(None))
        ):
            yield {"record": "link", "memory": source, "how": link, "to": target}
    for derived, source in db.execute(
        select(memories.c.id, id_of(evidence.c.source))
        .join(evidence, evidence.c.derived == memories.c.number)
        .where(here)
    ):
        yield {"record": "link", "memory": derived, "how": "evidence", "to": source}
    for row in db.execute(
        select(memories.c.id.label("memory"), changes.c.at, changes.c.what)
        .join(changes)
        .where(here)
        .order_by(changes.c.id)
    ).mappings():
        yield _plain("change", row)
    for row in db.execute(
        select(documents.c.name, documents.c.original).where(
            documents.c.bank_id == bank_id, documents.c.original.is_not(None)
        )
    ).mappings():
        yield _plain("document", row)
    described = (
        select(documents.c.name, *list(conversations.c)[1:]).join(documents).where(documents.c.bank_id == bank_id)
    )
    for row in db.execute(described.order_by(documents.c.name)).mappings():
        if row["title"] or row["pull_request"] or row["parent"]:
            yield _plain("conversation", row)
    for row in db.execute(
        select(rules, id_of(rules.c.source).label("memory")).where(rules.c.bank_id == bank_id)
    ).mappings():
        yield _plain("rule", row, "source")
    for row in db.execute(select(directives).where(directives.c.bank_id == bank_id)).mappings():
        yield _plain("directive", row)
    every, parents = db.execute(select(pages).where(pages.c.bank_id == bank_id)).mappings().all(), [None]
    for parent in parents:  # A folder comes before what is in it.
        inside = [row for row in every if row["parent"] == parent]
        parents.extend(row["id"] for row in inside)
        yield from (_plain("page", row) for row in inside)


def forgotten(db: Connection) -> Iterator[Record]:
    keys = sorted(key for key in kept_out.every(db) if is_exported(key))
    return ({"record": "forgotten", "key": key} for key in keys)


def values_for(table: Table, record: Record) -> Record:
    """Returns a record's values for the table's columns. Raises ValueError or TypeError if one has a wrong type."""
    values = {}
    for column in table.c:
        if column.name in record and column.name not in (*_OWN, *LINKS, "step"):
            value, is_moment = record[column.name], isinstance(column.type, Moment)
            expected = str if is_moment else _JSON_SHAPES.get(column.name) or column.type.python_type
            if not (isinstance(value, expected) or (value is None and column.nullable)):
                raise TypeError(f"`{column.name}` has the wrong type")
            values[column.name] = datetime.fromisoformat(str(value)).astimezone() if is_moment and value else value
    return values


_JSON_SHAPES: dict[str, type] = {
    **dict.fromkeys(("files", "tags", "entities"), list),
    **dict.fromkeys(("metadata", "digests", "options"), dict),
}


def located(db: Connection, ids: Sequence[str]) -> dict[str, Any]:
    """Maps each of these ids that exists to its memory's number, bank and time of editing."""
    row = memories.c
    query = select(row.id, row.number, row.bank_id, row.edited_at)
    return {found.id: found for some in chunks(ids) for found in db.execute(query.where(row.id.in_(some)))}


def insert_unless_there(db: Connection, table: Table, **values: Any) -> None:
    if db.execute(select(table).filter_by(**values).limit(1)).first() is None:
        db.execute(table.insert().values(values))
