"""Queries on stored vectors, which all come from one model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Integer, bindparam, cast, exists, select

from backstory.storage.tables import memories, vectors, words

MADE_WITH = "vectors_made_with"  # A key of the state.
_LACKING = ~exists().where(vectors.c.number == memories.c.number)
# These are seldom shown and keywords find them, but they would take a third of the model's time.
_TELLS_LITTLE = memories.c.kind.in_(("command", "edit", "failure", "todo")) | (
    (memories.c.form == "log") & (memories.c.part > 0)
)
_PENDING = select(memories.c.number, memories.c.bank_id, memories.c.text, memories.c.entities, _TELLS_LITTLE).where(
    memories.c.number.in_(bindparam("numbers", expanding=True)), _LACKING
)
# Added to a memory's score, which is the log of its odds.
_STANDING = 2 * cast(memories.c.pinned, Integer) - 2 * memories.c.unhelpful - 3 * cast(memories.c.orphaned, Integer)
_COMPARABLE = (
    select(memories.c.number, memories.c.text, _STANDING, memories.c.revised_by)
    .add_columns(memories.c.unhelpful > 0, memories.c.branch, vectors.c.vector, words.c.terms, words.c.signs)
    .select_from(memories.outerjoin(vectors).outerjoin(words))
    .where(memories.c.number.in_(bindparam("numbers", expanding=True)), memories.c.true_until.is_(None))
    .order_by(memories.c.number)
)


class Comparable(NamedTuple):
    number: int
    text: str
    standing: int
    revised_by: int | None
    is_unhelpful: bool
    branch: str | None
    vector: bytes | None  # This and the rest are None until it is embedded.
    terms: bytes
    signs: bytes


class Encoded(NamedTuple):
    vector: bytes  # This and the signs are empty for a memory that tells little.
    terms: bytes
    entities: bytes
    signs: bytes


@dataclass(frozen=True, slots=True)
class Pending:
    number: int
    bank_id: int
    text: str
    entities: tuple[str, ...]
    tells_little: bool


def lacking_after(db: Connection, number: int) -> Sequence[Any]:
    """Returns the numbers after this one that lack a vector, in order, each with whether it tells little."""
    query = select(memories.c.number, _TELLS_LITTLE).where(memories.c.number > number, _LACKING)
    return db.execute(query.order_by(memories.c.number)).all()


def pending(db: Connection, numbers: Sequence[int]) -> list[Pending]:
    return [Pending(*row[:3], tuple(row[3]), bool(row[4])) for row in db.execute(_PENDING, {"numbers": list(numbers)})]


def add(db: Connection, made: Mapping[Pending, Encoded]) -> list[Pending]:
    """Stores vectors and returns their memories, skipping any that was erased, edited or embedded meanwhile."""
    current = [item for item in pending(db, [item.number for item in made]) if item in made]
    insert(db, {item.number: made[item] for item in current})
    return current


def insert(db: Connection, made: Mapping[int, Encoded]) -> None:
    if rows := [{"number": number, **encoded._asdict()} for number, encoded in made.items()]:
        db.execute(vectors.insert(), rows)
        db.execute(words.insert(), rows)


def comparable(db: Connection, numbers: Sequence[int]) -> list[Comparable]:
    """Returns what ranking needs of these memories, in order, without those that are gone or no longer hold."""
    return list(map(Comparable._make, db.execute(_COMPARABLE, {"numbers": list(numbers)}).all()))


def of_bank(db: Connection, bank_id: int, after: int) -> Iterator[Sequence[tuple[int, bytes]]]:
    query = select(vectors.c.number, vectors.c.vector).join(memories).where(vectors.c.vector != b"")
    query = query.where(memories.c.bank_id == bank_id, memories.c.number > after).order_by(memories.c.number)
    for rows in db.execute(query).partitions(2000):
        yield [(number, vector) for number, vector in rows]


def whole_to(db: Connection, bank_id: int, known: int) -> int:
    """Returns the number up to which no memory of the bank awaits its vector. It is at least `known`."""
    later = select(memories.c.number).where(memories.c.bank_id == bank_id, memories.c.number > known).limit(1)
    last = db.scalar(later.order_by(memories.c.number.desc())) or known
    return min(last, (db.scalar(later.where(_LACKING).order_by(memories.c.number)) or last + 1) - 1)


def clear(db: Connection) -> None:
    db.execute(vectors.delete())
