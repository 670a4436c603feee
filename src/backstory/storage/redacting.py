"""Takes secrets out of what is stored already: when the rules have improved, or a value turns out to be one."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, select

from backstory.storage import banks, erasing, secret_marks, state, tables
from backstory.storage.database import Database
from backstory.storage.tables import conversations, documents, memories
from backstory.text.clean import mapped
from backstory.text.known_secrets import SecretFinder, masked, rules_version
from backstory.text.redact import redact, secrets_in

# Keys of the state.
_REDACTED_BY, COPIES_DUE = "redacted_by", "copies_to_redact"
_ROW = memories.c
_BESIDE_THE_TEXT = ("lesson", "quote", "context", "reason", "branch", "tags", "files", "entities", "metadata")
_ELSEWHERE = {
    tables.rules: ("text",),
    tables.directives: ("name", "content"),
    tables.pages: ("name", "question", "answer"),
    tables.drafts: ("text",),
    tables.banks: ("profile",),
}


def is_current(database: Database) -> bool:
    return database.state(_REDACTED_BY) == rules_version()


def apply_current_rules(database: Database, carry_on: Callable[[], bool] = lambda: True) -> bool:
    """Redacts a document at a time, so that other writes never wait long. Returns whether it got to the end."""
    if is_current(database):
        return True
    with database.reading() as db:
        document_ids = db.scalars(select(documents.c.id)).all()
    for document_id in document_ids:
        if not carry_on():
            return False
        with database.reading() as db:
            # The passages are joined, since a label may be in one and its value in the next.
            said = select(_ROW.text).where(_ROW.document_id == document_id).order_by(_ROW.number)
            change = partial(_redacted, values=secrets_in("\n".join(db.scalars(said))))
            is_due = _in_document(db, document_id, change, write=False)
        if is_due:
            database.set_state(COPIES_DUE, "yes")
            in_document(database, document_id, change)
    with database.writing() as db:
        if sum(_in_table(db, table, columns, redact) for table, columns in _ELSEWHERE.items()):
            database.request_scrub()
            state.put(db, COPIES_DUE, "yes")
        state.put(db, _REDACTED_BY, rules_version())
    return True


def in_document(database: Database, document_id: int, change: Callable[[str], str]) -> bool:
    """Applies `change` to a document and tells whether it changed. If so, its index is outdated and a scrub due."""
    with database.writing() as db:
        if not _in_document(db, document_id, change):
            return False
        for bank_id in db.scalars(select(documents.c.bank_id).where(documents.c.id == document_id)).all():
            banks.outdate_index(db, bank_id)
        database.request_scrub()
    return True


def mask_known_secrets(db: Connection, later: Connection) -> int:
    """Takes out the values that a later database has learned to be secret. Returns how many things changed."""
    if not (learned := secret_marks.take_from(db, later)):
        return 0
    mask, every = SecretFinder(learned).masked, [bank.id for bank in banks.every(db)]
    named = db.scalars(select(documents.c.id).where(documents.c.name.in_([one.salt for one in learned]))).all()
    # One search for all the new marks shows which documents are worth a look with just the marks that reach them.
    holding = secret_marks.repeating(db, every, mask, named)
    found = ((one, secrets) for one, secrets in (secret_marks.by_document(db) if holding else ()) if one in holding)
    return sum(_in_document(db, one, secrets.masked) for one, secrets in found) + secret_marks.mask_drafts(
        db, every, mask
    )


def _redacted(text: str, values: Collection[str]) -> str:
    return masked(redact(text), values)


def _in_document(db: Connection, document_id: int, change: Callable[[str], str], *, write: bool = True) -> int:
    this = documents.c.id == document_id
    count = _in_table(db, documents, ("original", "summary"), change, this, write=write)
    count += _in_table(
        db, conversations, ("title", "pull_request"), change, conversations.c.id == document_id, write=write
    )
    cleaned = db.execute(select(documents.c.original, documents.c.summary).where(this)).mappings().first()
    rows = db.execute(select(memories).where(_ROW.document_id == document_id)).all()
    # Rules are changed before their memories, or they would be taken to quote erased words.
    made_of_it = tables.rules.c.source.in_(select(_ROW.number).where(_ROW.document_id == document_id))
    count += _in_table(db, tables.rules, ("text",), change, made_of_it, write=write)
    for row in rows:
        values = _changed(row, _BESIDE_THE_TEXT, change)
        if (text := change(row.text)) != row.text:
            values = erasing.shortened(row, text) | {name: values[name] for name in values if name != "entities"}
        if values and write:
            unchanged = {"text": row.text, "quote": row.quote, "lesson": row.lesson}
            erasing.rewrite(db, [row.number], **unchanged | values)
            db.execute(documents.update().where(this).values(dict(cleaned or {})))
        count += bool(values)
    count += sum(bool(_changed(row, ["step"], change)) for row in rows)
    for row in rows if count and write else ():
        if row.step:  # A rewrite drops the step, so it is put back.
            db.execute(memories.update().where(_ROW.number == row.number).values(step=mapped(row.step, change)))
    return count


def _in_table(
    db: Connection,
    table: Table,
    columns: Collection[str],
    change: Callable[[str], str],
    *which: ColumnElement[bool],
    write: bool = True,
) -> int:
    count = 0
    for row in db.execute(select(table).where(*which)).all():
        if (values := _changed(row, columns, change)) and write:
            this = (column == getattr(row, column.name) for column in table.primary_key)
            db.execute(table.update().where(*this).values(values))
        count += bool(values)
    return count


def _changed(row: Any, columns: Collection[str], change: Callable[[str], str]) -> dict[str, Any]:
    return {name: new for name in columns if (new := mapped(old := getattr(row, name), change)) != old}
