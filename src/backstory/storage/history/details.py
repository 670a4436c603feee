"""Stores what a transcript tells beside its turns: a title, a pull request, a parent, and the lines of each edit.

All of it hangs on a stored turn or conversation, so what is forgotten, paused or excluded has none.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, Connection, select, true

from backstory.core.recording import Details, LineMarks
from backstory.storage import kept_out
from backstory.storage.history import links, upkeep
from backstory.storage.tables import banks, conversations, documents, line_marks, memories
from backstory.storage.tombstones import Untitled
from backstory.storage.values import chunks

_ROW = memories.c
_IS_CAPTURED = documents.c.agent.is_not(None) & ~documents.c.from_team


def conversations_named(db: Connection, name: str, bank: str | None) -> dict[int, str]:
    """Maps the id of each of the user's own conversations with this name to the name of its bank. None: in any."""
    chosen = select(banks.c.id).where(true() if bank is None else banks.c.name == bank).correlate(None)
    query = select(documents.c.id, banks.c.name).join(banks).where(documents.c.name == name, _IS_CAPTURED)
    return {row.id: row.name for row in db.execute(query.where(documents.c.bank_id.in_(chosen)))}


def describe(db: Connection, document_id: int, name: str, details: Details) -> None:
    values = {column: value for column, value in asdict(details).items() if value}
    if not values:
        return
    upkeep.work_out(db)  # This makes the conversation's row.
    this = conversations.c.id == document_id
    if not details.is_named_by_the_user and db.scalar(select(conversations.c.is_named_by_the_user).where(this)):
        values.pop("title", None)
    if kept_out.marked(db, Untitled, [name, details.parent]):
        kept_out.mark(db, Untitled, [name])
        values |= {"title": None, "pull_request": None}
    if values:
        db.execute(conversations.update().where(this).values(values))
    if details.parent:
        links.follow_descent(db, [document_id])


def drop_titles(db: Connection, which: ColumnElement[bool]) -> None:
    """Takes titles and pull requests off the chosen documents for good, and off all that went on from them.

    Call it when they lose words, which a title may repeat.
    """
    names, found = set[str](), set(db.scalars(select(documents.c.name).where(which, _IS_CAPTURED)))
    children = select(documents.c.name).join(conversations)
    while new := found - names:
        names |= new
        found = {one for some in chunks(new) for one in db.scalars(children.where(conversations.c.parent.in_(some)))}
    kept_out.mark(db, Untitled, names)
    for some in chunks(names):
        these = select(documents.c.id).where(documents.c.name.in_(some), documents.c.bank_id.in_(select(banks.c.id)))
        db.execute(conversations.update().where(conversations.c.id.in_(these)).values(title=None, pull_request=None))


def titled_with(db: Connection, bank_ids: Sequence[int], words: Sequence[str]) -> dict[int, str]:
    """Maps the id of each conversation whose title has all these words to that title."""
    having = (conversations.c.title.icontains(word, autoescape=True) for word in words)
    query = (
        select(conversations.c.id, conversations.c.title)
        .join(documents)
        .where(documents.c.bank_id.in_(bank_ids), *having)
    )
    return {row.id: row.title for row in db.execute(query)} if words else {}


def mark_lines(db: Connection, document_id: int, marks: Mapping[str, LineMarks]) -> None:
    """Gives marks to the edits with these turn keys. One whose text the user has changed gets none."""
    for keys in chunks(marks):
        edits = select(_ROW.number, _ROW.turn_key, _ROW.document_id, _ROW.said_at).where(
            _ROW.turn_key.in_(keys), _ROW.part == 0
        )
        found = [row for row in db.execute(edits.where(_ROW.edited_at.is_(None))) if row.document_id == document_id]
        drop_marks(db, numbers := [row.number for row in found])
        rows = [
            {"number": row.number, "mark": mark, "at": row.said_at, "is_added": is_added}
            for row in found
            for is_added, some in ((True, marks[row.turn_key].added), (False, marks[row.turn_key].removed))
            for mark in some
        ]
        if rows:
            db.execute(line_marks.insert(), rows)
            links.follow_edits(db, numbers, min(row.said_at for row in found))


def drop_marks(db: Connection, numbers: Collection[int]) -> None:
    if numbers:
        db.execute(line_marks.delete().where(line_marks.c.number.in_(numbers)))
        db.execute(line_marks.update().where(line_marks.c.undoes.in_(numbers)).values(undoes=None))
