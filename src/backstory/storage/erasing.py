"""Removes or rewrites memories, and everything that repeats or was drawn from their text."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, select

from backstory.storage import copies, kept_out, quoting_log, quoting_rules, superseding
from backstory.storage.history import details
from backstory.storage.tables import (
    documents,
    drafts,
    evidence,
    held,
    injections,
    memories,
    page_evidence,
    pages,
    rules,
    vectors,
)
from backstory.storage.tombstones import Edit, ErasedPassage, Final
from backstory.storage.values import chunks
from backstory.text.passages import fingerprint

# The key of a turn that a program sent begins with this.
RETURNABLE = "sent:"
_ROW = memories.c


def let_return(db: Connection, which: ColumnElement[bool]) -> None:
    """Clears the keys of turns that a program sent, since it may well send them again after deleting, and mean it."""
    db.execute(memories.update().where(which, _ROW.turn_key.startswith(RETURNABLE)).values(turn_key=None))


def erase(db: Connection, which: ColumnElement[bool]) -> int:
    """Erases these memories for good. Returns how many went, not counting what was derived from them."""
    numbers = list(db.scalars(select(_ROW.number).where(which)))
    for some in chunks(numbers):
        found = db.execute(select(_ROW.turn_key, _ROW.part).where(_ROW.number.in_(some), _ROW.turn_key.is_not(None)))
        passages = found.all()
        kept_out.bury_turns(db, (key for key, _ in passages))
        kept_out.bury(db, (ErasedPassage(part, key) for key, part in passages))
    _bury_ids(db, [*numbers, *derived_from(db, numbers)])
    expunge(db, numbers)
    return len(numbers)


def drop(db: Connection, which: ColumnElement[bool]) -> int:
    """Removes memories whose source has changed and may bring them back. A rule that the user made of one stays."""
    numbers = list(db.scalars(select(_ROW.number).where(which)))
    for some in chunks([*numbers, *derived_from(db, numbers)]):
        db.execute(rules.update().where(rules.c.source.in_(some)).values(source=None))
        _bury_ids(db, some, is_final=True)  # What returns has a new id.
    expunge(db, numbers)
    return len(numbers)


def expunge(db: Connection, numbers: Collection[int]) -> None:
    """Deletes these memories and what was derived from them, without recording them as kept out."""
    empty = ~exists().where(_ROW.document_id == documents.c.id)
    going = [*numbers, *derived_from(db, numbers)]
    quoting_rules.before_erasing(db, going)
    superseding.before_erasing(db, going)
    for some in chunks(going):
        owners = _retire(db, some)
        _untitle(db, some)
        db.execute(memories.delete().where(_ROW.number.in_(some)))
        db.execute(documents.delete().where(documents.c.id.in_(owners), empty))


def edit(db: Connection, numbers: Collection[int], **values: Any) -> None:
    """Rewrites memories and records the edit, so that no source, backup or export brings the old text back."""
    _bury_earlier_wordings(db, numbers, values["edited_at"])
    rewrite(db, numbers, **values)


def erase_if_older(db: Connection, numbers: Collection[int], edited_at: datetime) -> int:
    """Erases the memories that lack an edit made elsewhere, and counts them. Their new wording may still arrive."""
    is_older = _ROW.edited_at.is_(None) | (_ROW.edited_at < edited_at)
    older = db.scalars(select(_ROW.number).where(_ROW.number.in_(numbers), is_older)).all()
    _bury_earlier_wordings(db, older, edited_at)
    expunge(db, older)
    return len(older)


def _bury_earlier_wordings(db: Connection, numbers: Collection[int], edited_at: datetime) -> None:
    for row in db.execute(select(_ROW.id, _ROW.turn_key, _ROW.part).where(_ROW.number.in_(numbers))).all():
        kept_out.bury_turns(db, filter(None, [row.turn_key]))
        kept_out.bury(db, [Edit(edited_at, row.part, row.turn_key or row.id)])


def rewrite(db: Connection, numbers: Collection[int], **values: Any) -> None:
    """Gives memories new values, and removes their vectors and what was derived from them."""
    drop(db, _ROW.number.in_(derived_from(db, numbers)))
    _retire(db, list(numbers))
    db.execute(vectors.delete().where(vectors.c.number.in_(numbers)))
    if values.get("edited_at"):  # A redaction masks the title too, and changes no edit.
        _untitle(db, numbers)
        details.drop_marks(db, numbers)
    copies.outdate(db, _ROW.number.in_(numbers))
    quoting_rules.before_rewriting(db, numbers, values["text"], values.get("edited_at"))
    db.execute(memories.update().where(_ROW.number.in_(numbers)).values({"quote": None} | values))


def shortened(row: Any, text: str) -> dict[str, Any]:
    """Returns the new columns of a memory from whose text something was taken out."""
    left = text.casefold()
    entities = [name for name in row.entities if name.casefold() in left or name.casefold() not in row.text.casefold()]
    return {"text": text, "fingerprint": fingerprint(text), "entities": entities}


def clear_pages(db: Connection, numbers: Collection[int]) -> None:
    """Empties the answers of the pages that were written from these memories."""
    written = select(page_evidence.c.page).where(page_evidence.c.source.in_(numbers))
    db.execute(pages.update().where(pages.c.number.in_(written)).values(answer="", basis=None))


def derived_from(db: Connection, numbers: Collection[int]) -> set[int]:
    found: set[int] = set()
    while numbers:
        queries = (select(evidence.c.derived).where(evidence.c.source.in_(some)) for some in chunks(numbers))
        numbers = {number for query in queries for number in db.scalars(query)} - found
        found |= numbers
    return found


def _bury_ids(db: Connection, numbers: Collection[int], *, is_final: bool = False) -> None:
    for some in chunks(numbers):
        kept_out.bury(db, ids := db.scalars(select(_ROW.id).where(_ROW.number.in_(some))).all())
        kept_out.mark(db, Final, ids if is_final else ())


def _untitle(db: Connection, numbers: Collection[int]) -> None:
    said = select(_ROW.document_id).where(_ROW.number.in_(numbers), _ROW.kind.not_in(("fact", "observation")))
    details.drop_titles(db, documents.c.id.in_(said))


def _retire(db: Connection, numbers: list[int]) -> set[int]:
    """Removes every copy and hash of these memories' text. Returns the ids of their documents."""
    quoting_log.before_erasing(db, numbers)
    these = _ROW.number.in_(numbers)
    elsewhere = memories.alias()
    is_shared = exists().where(elsewhere.c.fingerprint == _ROW.fingerprint, elsewhere.c.number.not_in(numbers))
    fingerprints = select(_ROW.fingerprint).where(these, ~is_shared)
    db.execute(held.delete().where(held.c.fingerprint.in_(fingerprints)))
    db.execute(injections.update().where(injections.c.prompt.in_(fingerprints)).values(prompt=None))
    db.execute(drafts.delete().where(drafts.c.number.in_(numbers)))
    clear_pages(db, numbers)
    # A step quotes its turn, whichever passage holds the step.
    same_turn = [elsewhere.c[name] == _ROW[name] for name in ("document_id", "exchange", "learned_at", "kind")]
    quoting = select(elsewhere.c.number).where(these, _ROW.kind != "message", _ROW.part > 0, *same_turn)
    quoting = quoting.where(elsewhere.c.turn_key.is_not_distinct_from(_ROW.turn_key))
    for some in chunks({*numbers, *db.scalars(quoting)}):
        db.execute(memories.update().where(_ROW.number.in_(some), _ROW.kind != "message").values(step=None))
    owners = set(db.scalars(select(_ROW.document_id).where(these)))
    db.execute(documents.update().where(documents.c.id.in_(owners)).values(original=None, summary=None))
    return owners
