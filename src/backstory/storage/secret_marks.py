"""The marks of each conversation's secrets, and the documents that they apply to.

A conversation's marks apply to its own document. They also apply to what an agent may write outside it: commits,
rewrites, auto memory and retained notes, in the banks of its project and in the personal bank.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache

from sqlalchemy import Connection, func, select

from backstory.core.records import ASSISTANT, NOTES, PERSONAL, SPLIT
from backstory.storage import banks, state, tables
from backstory.storage.tables import documents, drafts, memories, transcripts
from backstory.storage.values import chunks
from backstory.text.clean import mapped
from backstory.text.known_secrets import KnownSecrets, SecretFinder

_KEY = "secrets:"
_ROW = memories.c
# The sections of the user's own notes are in a bank of their own, which no marks reach.
_MAY_REPEAT = _ROW.kind.in_(("commit", "section")) | ((_ROW.kind == "note") & _ROW.speaker.in_(("git", ASSISTANT)))
_TEXTS = ("text", "context", "branch", "tags", "files", "entities", "metadata", "step", "quote", "reason")


def keep(db: Connection, secrets: KnownSecrets) -> None:
    state.put(db, _KEY + secrets.salt, json.dumps(sorted(secrets.marks)))


def take_from(db: Connection, other: Connection) -> list[KnownSecrets]:
    """Returns the marks that only the other database had."""
    learned = []
    for key in other.scalars(select(tables.state.c.key).where(tables.state.c.key.startswith(_KEY))).all():
        own, theirs = (of_conversation(one, key.removeprefix(_KEY)) for one in (db, other))
        if new := theirs.marks - own.marks:
            keep(db, KnownSecrets(own.salt, own.marks | new))
            learned.append(KnownSecrets(own.salt, new))
    return learned


def of_conversation(db: Connection, name: str) -> KnownSecrets:
    return _parsed(name, state.get(db, _KEY + name) or "[]")


def of_banks(db: Connection, names: Collection[str]) -> SecretFinder:
    """Returns the marks that reach these banks. It is the same object for as long as they stay the same."""
    keys = select(tables.state.c.key, tables.state.c.value).where(tables.state.c.key.startswith(_KEY))
    kept = {key.removeprefix(_KEY): marks for key, marks in db.execute(keys)}
    reaching = {one for one, _ in _reach(db, kept, names)}
    return _finder(tuple((name, kept[name]) for name in sorted(reaching)))


def by_document(db: Connection) -> Iterator[tuple[int, SecretFinder]]:
    """Yields the id of each document that any marks apply to, with all of those marks."""
    with_marks = select(func.substr(tables.state.c.key, len(_KEY) + 1)).where(tables.state.c.key.startswith(_KEY))
    for bank in banks.every(db):
        named = select(documents.c.id, documents.c.name).where(
            documents.c.bank_id == bank.id, documents.c.name.in_(with_marks)
        )
        own = {row.id: of_conversation(db, row.name) for row in db.execute(named).all()}
        wider = of_banks(db, [bank.name])
        repeaters = select(_ROW.document_id).where(_ROW.bank_id == bank.id, _MAY_REPEAT).distinct()
        for one in db.scalars(repeaters).all() if wider.has_any else ():
            yield one, SecretFinder([own.pop(one), *wider.known]) if one in own else wider
        yield from ((one, secrets.finder) for one, secrets in own.items())


def banks_reached(db: Connection, bank: str, conversation: str) -> list[int]:
    """Returns the ids of the banks that a conversation's marks reach, given that it is being stored in `bank`."""
    ids = {one.name: one.id for one in banks.every(db)}
    reached = {bank, *(name for _, name in _reach(db, [conversation], ids))}
    return [ids[name] for name in reached - {NOTES} if name in ids]


def last_number(db: Connection) -> int:
    return db.scalar(select(func.max(_ROW.number))) or 0


def repeating(
    db: Connection, bank_ids: Sequence[int], mask: Callable[[str], str], also: Sequence[int] = (), *, after: int = 0
) -> dict[int, int]:
    """Finds the documents that `mask` would change, each with its bank.

    They are among those of the banks that may repeat a secret, and those in `also`.
    """
    found: dict[int, int] = {}
    texts = select(_ROW.document_id, _ROW.bank_id, *(_ROW[name] for name in _TEXTS)).where(_ROW.number > after)
    for which in (_ROW.bank_id.in_(bank_ids) & _MAY_REPEAT, _ROW.document_id.in_(also)):
        for document_id, bank_id, *values in db.execute(texts.where(which)).all():
            if document_id not in found and mapped(values, mask) != values:
                found[document_id] = bank_id
    # A value that spans two passages is whole only here.
    whole = select(documents.c.id, documents.c.bank_id, documents.c.original, documents.c.summary)
    whole = whole.add_columns(tables.conversations.c.title).outerjoin(tables.conversations)
    for document_id, bank_id, *values in db.execute(whole.where(documents.c.id.in_(also))).all():
        if mapped(values, mask) != values:
            found[document_id] = bank_id
    return found


def mask_drafts(db: Connection, bank_ids: Sequence[int], mask: Callable[[str], str]) -> bool:
    """Masks the copies of files that agents wrote. Returns whether any changed."""
    kept = db.execute(select(drafts).join(memories).where(_ROW.bank_id.in_(bank_ids))).all()
    changed = {row.path: text for row in kept if (text := mask(row.text)) != row.text}
    for path, text in changed.items():
        db.execute(drafts.update().where(drafts.c.path == path).values(text=text))
    return bool(changed)


def _reach(db: Connection, conversations: Collection[str], names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each conversation with those of the named banks that its marks reach."""
    renamed = banks.renamed(db)
    names, personal = set(names) - {NOTES}, renamed.get(PERSONAL, PERSONAL)
    for some in chunks(conversations):
        stored = select(documents.c.name, tables.banks.c.name).join(tables.banks).where(documents.c.name.in_(some))
        yield from ((one, bank) for one, bank in db.execute(stored).all() if bank in names)
        # Only a conversation on this machine reaches further. If it was paused or forgotten, it has no document.
        held = select(transcripts.c.conversation, transcripts.c.bank).where(transcripts.c.conversation.in_(some))
        for one, project in db.execute(held).all():
            own = (renamed.get(project, project), personal)
            yield from ((one, name) for name in names if name in own or name.startswith(project + SPLIT))


@lru_cache(maxsize=16)
def _parsed(name: str, marks: str) -> KnownSecrets:
    return KnownSecrets(name, json.loads(marks))


@lru_cache(maxsize=16)
def _finder(kept: tuple[tuple[str, str], ...]) -> SecretFinder:
    return SecretFinder(KnownSecrets(name, json.loads(marks)) for name, marks in kept)
