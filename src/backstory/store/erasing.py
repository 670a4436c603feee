"""Removes memories, and everything that repeats or was drawn from their text."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, select

from backstory.store.memories import chunks
from backstory.store.tables import (
    documents,
    drafts,
    evidence,
    held,
    injections,
    memories,
    page_evidence,
    pages,
    rules,
    tombstones,
    vectors,
)

# Begins the key of a turn that a program sent.
RETURNABLE = "sent:"


def let_return(db: Connection, which: ColumnElement[bool]) -> None:
    """A program that deletes a document or a bank may well send it again, and means it."""
    db.execute(memories.update().where(which, memories.c.turn_key.startswith(RETURNABLE)).values(turn_key=None))


def bury(db: Connection, keys: Collection[str]) -> None:
    """A key may begin with a hash of its text and a slash, and then that text is kept out under any key."""
    for some in chunks({key.partition("/")[0] for key in keys}):
        db.execute(tombstones.delete().where(tombstones.c.turn_key.in_(some)))
        db.execute(tombstones.insert(), [{"turn_key": key} for key in some])


def free_keys(db: Connection, which: ColumnElement[bool]) -> ColumnElement[bool]:
    """So that other turns may take them. Returns what chooses them from then on."""
    freed = db.scalars(memories.update().where(which).values(turn_key=None).returning(memories.c.number))
    return memories.c.number.in_(freed.all())


def erase(db: Connection, which: ColumnElement[bool], *, for_good: bool = True) -> int:
    """How many went, besides what was derived. Unless it is `for_good`, their source may bring them back."""
    numbers = list(db.scalars(select(memories.c.number).where(which)))
    _delete(db, [*numbers, *derived_from(db, numbers)], for_good)
    return len(numbers)


def rewrite(db: Connection, which: ColumnElement[bool], **values: Any) -> list[int]:
    """The numbers of the memories changed, whose vectors are dropped."""
    numbers = list(db.scalars(select(memories.c.number).where(which)))
    _delete(db, derived_from(db, numbers), True)
    for some in chunks(numbers):
        _retire(db, some, True)
        db.execute(vectors.delete().where(vectors.c.number.in_(some)))
        db.execute(rules.delete().where(rules.c.source.in_(some)))
        db.execute(memories.update().where(memories.c.number.in_(some)).values(**values))
    return numbers


def clear_pages(db: Connection, numbers: Collection[int]) -> None:
    """Of the pages that were written from these memories."""
    written = select(page_evidence.c.page).where(page_evidence.c.source.in_(numbers))
    db.execute(pages.update().where(pages.c.number.in_(written)).values(answer="", basis=None))


def derived_from(db: Connection, numbers: Collection[int]) -> set[int]:
    found: set[int] = set()
    while numbers:
        queries = (select(evidence.c.derived).where(evidence.c.source.in_(some)) for some in chunks(numbers))
        numbers = {number for query in queries for number in db.scalars(query)} - found
        found |= numbers
    return found


def _delete(db: Connection, numbers: Collection[int], for_good: bool) -> None:
    empty = ~exists().where(memories.c.document_id == documents.c.id)
    for some in chunks(numbers):
        owners = _retire(db, some, for_good)
        if for_good:  # So that no older export brings them back.
            bury(db, db.scalars(select(memories.c.id).where(memories.c.number.in_(some))).all())
        # What these had superseded holds again.
        db.execute(
            memories.update()
            .where(memories.c.revised_by.in_(some), memories.c.reason.is_(None))
            .values(true_until=None)
        )
        db.execute(memories.delete().where(memories.c.number.in_(some)))
        db.execute(documents.delete().where(documents.c.id.in_(owners), empty))


def _retire(db: Connection, numbers: list[int], for_good: bool) -> set[int]:
    """Leave no copy or hash of their text. Returns their documents."""
    these = memories.c.number.in_(numbers)
    if for_good:
        bury(db, db.scalars(select(memories.c.turn_key).where(these, memories.c.turn_key.is_not(None))).all())
    fingerprints = select(memories.c.fingerprint).where(these)
    db.execute(held.delete().where(held.c.fingerprint.in_(fingerprints)))
    db.execute(injections.update().where(injections.c.prompt.in_(fingerprints)).values(prompt=None))
    db.execute(drafts.delete().where(drafts.c.number.in_(numbers)))
    clear_pages(db, numbers)
    owners = set(db.scalars(select(memories.c.document_id).where(these)))
    db.execute(documents.update().where(documents.c.id.in_(owners)).values(original=None, summary=None))
    return owners
