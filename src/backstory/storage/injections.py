"""Queries on the log of what agents were given."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from backstory.core.listings import LogEntry
from backstory.storage import memories
from backstory.storage.tables import banks, injections
from backstory.storage.tables import memories as stored
from backstory.storage.values import chunks
from backstory.text.sentences import has_every_word

KEPT = 5000
_AS_STORED = ("id", "bank", "conversation", "at", "occasion", "why", "tokens", "milliseconds", "text", "call")


def add(db: Connection, /, **values: Any) -> None:
    number = db.execute(injections.insert().returning(injections.c.id), values).scalar_one()
    if number % 100 == 0:
        db.execute(injections.delete().where(injections.c.id <= number - KEPT))


def drop_wording(db: Connection, citing: str = "") -> int:
    """Removes the wording of every log entry, or of those that cite this id. Returns how many had any."""
    row = injections.c
    which = row.text.contains(f"[{citing}]") if citing else row.text.is_not(None) | row.call.is_not(None)
    return db.execute(injections.update().where(which).values(text=None, call=row.call if citing else None)).rowcount


def count_with(db: Connection, bank_names: Sequence[str], words: Sequence[str]) -> int:
    """Counts the entries whose wording has all of these words."""
    row = injections.c
    entries = db.execute(select(row.text, row.call).where(row.bank.in_(bank_names)))
    return sum(has_every_word(text or "", words) or has_every_word(call or "", words) for text, call in entries)


def latest(db: Connection, bank_names: Sequence[str], conversation: str, limit: int, offset: int) -> list[LogEntry]:
    row = injections.c
    query = select(injections).where(
        row.bank.in_(bank_names), row.conversation.startswith(conversation, autoescape=True)
    )
    rows = db.execute(query.order_by(row.id.desc()).limit(limit).offset(offset)).all()
    ids = {one for entry in rows for one in entry.memory_ids}
    shown = {memory.id: memory for some in chunks(ids) for memory in memories.matching(db, stored.c.id.in_(some))}
    said = select(stored.c.fingerprint, stored.c.text, banks.c.name).join(banks)
    prompts = {
        mark: text
        for mark, text, bank in db.execute(
            said.where(stored.c.fingerprint.in_({entry.prompt for entry in rows if entry.prompt}))
        )
        if bank in bank_names
    }
    return [
        LogEntry(
            **{name: getattr(entry, name) for name in _AS_STORED},
            prompt=prompts.get(entry.prompt),
            memories=tuple(shown[one] for one in dict.fromkeys(entry.memory_ids) if one in shown),
            rule_ids=tuple(entry.rule_ids),
        )
        for entry in rows
    ]
