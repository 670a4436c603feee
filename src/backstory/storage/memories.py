"""Queries on memories."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Text,
    and_,
    bindparam,
    cast,
    false,
    func,
    or_,
    select,
    type_coerce,
)

from backstory.core.records import USER, Listing, Memory
from backstory.storage import kept_out
from backstory.storage.caching import cached
from backstory.storage.tables import banks, documents, memories
from backstory.storage.values import chunks
from backstory.text.passages import fingerprint
from backstory.text.sentences import is_distinctive

_FIELDS = [field.name for field in fields(Memory)]
_COLUMNS = {
    **memories.c,
    "bank": banks.c.name,
    "document": documents.c.name,
    "agent": documents.c.agent,
    "from_team": documents.c.from_team,
}
_MEMORY = (
    select(*(_COLUMNS[name].label(name) for name in _FIELDS))
    .select_from(memories)
    .join(banks, banks.c.id == memories.c.bank_id)
    .join(documents, documents.c.id == memories.c.document_id)
)
_NUMBERED = _MEMORY.where(memories.c.number.in_(bindparam("numbers", expanding=True)))
_ENTITIES = select(memories.c.entities).where(memories.c.number.in_(bindparam("numbers", expanding=True)))
_SUBSTANCE = 20  # Characters. "ok, go on" has fewer.
_LAST_SAID = (
    select(memories.c.text)
    .where(
        memories.c.document_id.in_(
            select(documents.c.id)
            .join(banks)
            .where(
                banks.c.name.in_(bindparam("banks", expanding=True)),
                documents.c.name == bindparam("document"),
            )
        ),
        memories.c.speaker == USER,
        memories.c.part == 0,
    )
    .order_by(memories.c.number.desc())
    .limit(4)
)


def _memory(row: Sequence[Any]) -> Memory:
    # Columns are read by position, which takes half as long as by name.
    values = dict(zip(_FIELDS, row, strict=False))
    values.update(files=tuple(values["files"]), tags=tuple(values["tags"]), entities=tuple(values["entities"]))
    return Memory(**values)


def spent_keys(db: Connection, bank: str, keys: Collection[str]) -> set[str]:
    """Returns the keys of the turns among these that the bank has, or that must not come back."""
    spent: set[str] = set()
    for some in chunks(keys):
        stored = select(memories.c.turn_key, banks.c.name).join(banks).where(memories.c.turn_key.in_(some))
        spent.update(key for key, owner in db.execute(stored) if owner == bank)
    return spent | kept_out.turns_among(db, keys)


def stored_keys(db: Connection, keys: Collection[str], but_in: str = "") -> set[str]:
    """Returns the turns among these that any bank has, outside the document of that name."""
    query = select(memories.c.turn_key, documents.c.name).join(documents, documents.c.id == memories.c.document_id)
    rows = (row for some in chunks(keys) for row in db.execute(query.where(memories.c.turn_key.in_(some))))
    return {key for key, document in rows if document != but_in}


def was_said(db: Connection, fingerprint: int, since: datetime, until: datetime) -> bool:
    same = select(memories.c.said_at).where(memories.c.fingerprint == fingerprint)
    return any(since <= at <= until for at in db.scalars(same))


def passages_of(db: Connection, keys: Collection[str]) -> list[Sequence[Any]]:
    """Returns the number, turn key and part of each passage of these turns, in any bank."""
    query = select(memories.c.number, memories.c.turn_key, memories.c.part)
    return [row for some in chunks(keys) for row in db.execute(query.where(memories.c.turn_key.in_(some)))]


def ids_by_passage(db: Connection, bank_id: int, keys: Collection[str]) -> dict[tuple[str, int], str]:
    query = select(memories.c.turn_key, memories.c.part, memories.c.id, memories.c.bank_id)
    rows = (row for some in chunks(keys) for row in db.execute(query.where(memories.c.turn_key.in_(some))))
    return {(row.turn_key, row.part): row.id for row in rows if row.bank_id == bank_id}


def update_turn(db: Connection, bank_id: int, key: str, **values: Any) -> None:
    db.execute(memories.update().where(memories.c.turn_key == key, memories.c.bank_id == bank_id).values(**values))


def add(db: Connection, rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """Inserts memories and returns their numbers."""
    return list(db.scalars(memories.insert().returning(memories.c.number), rows))


def numbered(db: Connection, numbers: Sequence[int]) -> dict[int, Memory]:
    rows = (row for some in chunks(numbers) for row in db.execute(_NUMBERED, {"numbers": some}))
    return {memory.number: memory for memory in map(_memory, rows)}


def matching(
    db: Connection, *conditions: ColumnElement[bool], limit: int | None = None, latest: bool = False
) -> list[Memory]:
    """Returns the memories that meet the conditions in the order of storing, or with `latest` in reverse."""
    order = memories.c.number.desc() if latest else memories.c.number
    return list(map(_memory, db.execute(_MEMORY.where(*conditions).order_by(order).limit(limit))))


def update(db: Connection, /, numbers: Collection[int], **values: Any) -> None:
    for some in chunks(numbers):
        db.execute(memories.update().where(memories.c.number.in_(some)).values(**values))


def by_others_than(name: str) -> ColumnElement[bool]:
    return (memories.c.author != name) & memories.c.kind.not_in(("fact", "observation"))


def update_each(db: Connection, values: Mapping[int, Mapping[str, Any]]) -> None:
    """Updates memories, given by number, each with its own values. All must name the same columns."""
    statement = memories.update().where(memories.c.number == bindparam("which"))
    db.execute(statement, [{"which": number, **some} for number, some in values.items()])


def entities_of(db: Connection, numbers: Sequence[int]) -> list[str]:
    return [name for names in db.scalars(_ENTITIES, {"numbers": list(numbers)}) for name in names]


@cached(memories, documents, banks)
def last_request(db: Connection, bank_names: Sequence[str], document: str) -> str:
    """Returns the last words of substance that the user said in a conversation."""
    said = db.scalars(_LAST_SAID, {"banks": list(bank_names), "document": document}).all()
    return next((text for text in said if len(text) >= _SUBSTANCE), "")


def with_id_starting(db: Connection, bank_names: Sequence[str], start: str) -> list[Memory]:
    rows = db.execute(_MEMORY.where(memories.c.id.between(start, start + "z")))
    return [_memory(row) for row in rows if row.bank in bank_names]


def with_any_start(db: Connection, bank_ids: Sequence[int], starts: Sequence[str]) -> list[Memory]:
    any_of = or_(false(), *(memories.c.id.between(start, start + "z") for start in starts))
    rows = db.execute(select(memories.c.number, memories.c.bank_id).where(any_of))
    return list(numbered(db, [number for number, bank_id in rows if bank_id in bank_ids]).values())


def fingerprints(db: Connection, turn_keys: Collection[str], id_starts: Collection[str]) -> set[int]:
    conditions = [memories.c.id.between(start, start + "z") for start in set(id_starts)]
    conditions += [memories.c.turn_key.in_(some) for some in chunks(turn_keys)]
    return {found for which in conditions for found in db.scalars(select(memories.c.fingerprint).where(which))}


def names(db: Connection, which: ColumnElement[bool]) -> Sequence[Any]:
    """Returns the number, id, turn key and part of each chosen memory."""
    return db.execute(select(memories.c.number, memories.c.id, memories.c.turn_key, memories.c.part).where(which)).all()


def named(turn: str, part: int | None) -> ColumnElement[bool]:
    """Chooses a passage of the turn with this key or, with no part, the memory with this id."""
    return memories.c.id == turn if part is None else (memories.c.turn_key == turn) & (memories.c.part == part)


def any_has(db: Connection, bank_names: Sequence[str], words: Sequence[str]) -> bool:
    """Tells whether an unpinned memory has all these words. It reads only columns that every format has."""
    having = (memories.c.text.icontains(word, autoescape=True) for word in words)
    query = select(memories.c.number).join(banks).where(banks.c.name.in_(bank_names), ~memories.c.pinned, *having)
    return db.scalar(query.limit(1)) is not None


def with_numbers(numbers: Collection[int]) -> ColumnElement[bool]:
    return memories.c.number.in_(numbers)


def owners(db: Connection, numbers: Collection[int]) -> dict[int, int]:
    """Maps each memory's number to the id of its bank."""
    query = select(memories.c.number, memories.c.bank_id)
    return {row[0]: row[1] for some in chunks(numbers) for row in db.execute(query.where(with_numbers(some)))}


def in_banks(bank_ids: Sequence[int], document: str | None = None) -> ColumnElement[bool]:
    if document is None:
        return memories.c.bank_id.in_(bank_ids)
    named = select(documents.c.id).where(documents.c.bank_id.in_(bank_ids), documents.c.name == document)
    return memories.c.document_id.in_(named)


def without_keys(keys: Sequence[str]) -> ColumnElement[bool]:
    """Chooses memories that have none of these keys. What a model drew is spared: it goes only with its source."""
    return memories.c.kind.not_in(("fact", "observation")) & (
        memories.c.turn_key.is_(None) | memories.c.turn_key.not_in(keys)
    )


def in_documents(bank_id: int, start: str) -> ColumnElement[bool]:
    named = (documents.c.bank_id == bank_id) & documents.c.name.startswith(start, autoescape=True)
    return memories.c.document_id.in_(select(documents.c.id).where(named))


def up_to(bank_id: int, number: int) -> ColumnElement[bool]:
    return (memories.c.bank_id == bank_id) & (memories.c.number <= number)


def saying(bank_id: int, fingerprints: Collection[int]) -> ColumnElement[bool]:
    return (memories.c.bank_id == bank_id) & memories.c.fingerprint.in_(fingerprints)


def copies_of(db: Connection, bank_ids: Sequence[int], memory: Memory) -> ColumnElement[bool]:
    """Chooses a memory, and the same passage of the same turn where a fork took it to another of these banks."""
    part = db.scalar(select(memories.c.part).where(memories.c.number == memory.number))
    same_passage = and_(memories.c.part == part, memories.c.fingerprint == memory.fingerprint)
    return and_(message_of(db, bank_ids, memory), same_passage)


def message_of(db: Connection, bank_ids: Sequence[int], memory: Memory) -> ColumnElement[bool]:
    """Chooses all the passages of a memory's turn."""
    row = memories.c
    own = db.execute(select(row.turn_key, row.document_id, row.part).where(row.number == memory.number)).one()
    if own.turn_key:
        found = db.execute(select(row.number, row.bank_id).where(row.turn_key == own.turn_key))
        return row.number.in_([number for number, bank_id in found if bank_id in bank_ids])
    # Without a key, a turn is a run of rising parts that were stored at one moment.
    together = select(row.number, row.part).where(
        row.document_id == own.document_id, row.learned_at == memory.learned_at, row.speaker == memory.speaker
    )
    run: list[int] = []
    last_part = -1
    for number, part in db.execute(together.order_by(row.number)).all():
        if part <= last_part and memory.number in run:
            break
        run, last_part = [*run, number] if part > last_part else [number], part
    return row.number.in_(run)


def holding(bank_ids: Sequence[int], texts: Sequence[str], phrases: Mapping[str, Sequence[int]]) -> ColumnElement[bool]:
    """Chooses memories that equal a text or contain a phrase. Each phrase comes with the numbers to look in."""
    row = memories.c
    inside = (row.number.in_(some) & row.text.icontains(one, autoescape=True) for one, some in phrases.items())
    # Adding 0 keeps the planner from walking the whole bank.
    return (row.bank_id + 0).in_(bank_ids) & or_(row.fingerprint.in_(list(map(fingerprint, texts))), *inside)


def repeats_of(db: Connection, bank_id: int, memory: Memory) -> ColumnElement[bool]:
    """Chooses a memory and its repeats. Everyday words, or the same words under other tags, are no repeat."""
    if not is_distinctive(memory.text):
        return memories.c.number == memory.number
    same = saying(bank_id, [memory.fingerprint])
    found = db.execute(select(memories.c.number, memories.c.tags).where(same))
    return same & memories.c.number.not_in([number for number, tags in found if set(tags) != set(memory.tags)])


def with_keys(bank_id: int, keys: Collection[str]) -> ColumnElement[bool]:
    return (memories.c.bank_id == bank_id) & memories.c.turn_key.in_(keys)


def last_number(db: Connection, bank_id: int) -> int:
    return db.scalar(select(func.max(memories.c.number)).where(memories.c.bank_id == bank_id)) or 0


def count(db: Connection, which: ColumnElement[bool]) -> int:
    return db.execute(select(func.count()).select_from(memories).where(which)).scalar_one()


def page(db: Connection, which: ColumnElement[bool], limit: int, offset: int) -> Listing:
    latest_first = _MEMORY.where(which).order_by(memories.c.said_at.desc(), memories.c.number.desc())
    items = tuple(map(_memory, db.execute(latest_first.limit(limit).offset(offset))))
    return Listing(items=items, total=count(db, which), limit=limit, offset=offset)


def texts_after(db: Connection, bank_id: int, number: int, limit: int) -> list[Sequence[Any]]:
    row = memories.c
    query = select(row.number, row.text, type_coerce(row.said_at, BigInteger), row.entities)
    return list(db.execute(query.where(row.bank_id == bank_id, row.number > number).order_by(row.number).limit(limit)))


def listed_after(db: Connection, bank_id: int, number: int) -> Iterator[Sequence[Sequence[Any]]]:
    """Yields rows for the catalog in batches. Times stay numbers and tags JSON, as decoding would dominate."""
    row = memories.c
    query = select(row.number, row.document_id, row.fingerprint, row.part, row.kind, row.speaker)
    query = query.add_columns(row.exchange, row.form)
    times = (type_coerce(time, BigInteger) for time in (row.said_at, row.occurred_start, row.occurred_end))
    query = query.add_columns(*times, row.type, cast(row.tags, Text), documents.c.agent, row.author).join(documents)
    query = query.where(row.bank_id == bank_id, row.number > number)
    return db.execute(query.order_by(row.number)).partitions(2000)
