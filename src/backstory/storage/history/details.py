"""Stores what a transcript tells beside its turns: a title, a pull request, a parent, and the lines of each edit.

All of it hangs on a stored turn or conversation, so what is forgotten, paused or excluded has none.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict

from sqlalchemy import Connection, select

from backstory.core.recording import Details, LineMarks
from backstory.storage import kept_out
from backstory.storage.history import links, upkeep
from backstory.storage.tables import banks, conversations, documents, line_marks, memories
from backstory.storage.tombstones import Untitled
from backstory.storage.values import chunks

_ROW = memories.c
_IS_CAPTURED = documents.c.agent.is_not(None) & ~documents.c.from_team


def conversations_named(db: Connection, name: str) -> dict[int, str]:
    """Maps the id of each of the user's own conversations with this name to the name of its bank."""
    query = select(documents.c.id, banks.c.name).join(banks).where(documents.c.name == name, _IS_CAPTURED)
    return {
        row.id: row.name for row in db.execute(query.where(documents.c.bank_id.in_(select(banks.c.id).correlate(None))))
    }


def describe(db: Connection, document_id: int, name: str, details: Details) -> None:
    values = {column: value for column, value in asdict(details).items() if value}
    upkeep.work_out(db)  # This makes the conversation's row.
    this = conversations.c.id == document_id
    if not details.is_named_by_the_user and db.scalar(select(conversations.c.is_named_by_the_user).where(this)):
        values.pop("title", None)
    if kept_out.marked(db, Untitled, [name]):
        values |= {"title": None, "pull_request": None}
    if values:
        db.execute(conversations.update().where(this).values(values))
    if details.parent:
        links.follow_descent(db, [document_id])


def drop_titles(db: Connection, document_ids: Collection[int]) -> None:
    """Takes titles and pull requests off conversations that have lost words, which those may repeat. None returns."""
    kept_out.mark(
        db, Untitled, db.scalars(select(documents.c.name).where(documents.c.id.in_(document_ids), _IS_CAPTURED)).all()
    )
    db.execute(conversations.update().where(conversations.c.id.in_(document_ids)).values(title=None, pull_request=None))


def mark_lines(db: Connection, document_id: int, marks: Mapping[str, LineMarks]) -> None:
    """Gives marks to the edits with these turn keys. One whose text the user has changed gets none."""
    for keys in chunks(marks):
        edits = select(_ROW.number, _ROW.turn_key, _ROW.document_id).where(_ROW.turn_key.in_(keys), _ROW.part == 0)
        found = [row for row in db.execute(edits.where(_ROW.edited_at.is_(None))) if row.document_id == document_id]
        drop_marks(db, numbers := [row.number for row in found])
        rows = [
            {"number": row.number, "mark": mark, "is_added": is_added}
            for row in found
            for is_added, some in ((True, marks[row.turn_key].added), (False, marks[row.turn_key].removed))
            for mark in some
        ]
        if rows:
            db.execute(line_marks.insert(), rows)
            upkeep.outdate(db, _ROW.number.in_(numbers))


def drop_marks(db: Connection, numbers: Collection[int]) -> None:
    db.execute(line_marks.delete().where(line_marks.c.number.in_(numbers)))
