"""Queries on what a model has yet to read, and on what it drew from that."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, case, func, or_, select

from backstory.core.records import Memory
from backstory.core.standings import LABELS, Standing, StandingKind
from backstory.storage import memories as store
from backstory.storage.history import queries
from backstory.storage.tables import changes, documents, drafts, evidence, exchanges, memories

LONGEST_COURSE = 8
_ROW = memories.c
_HOLDING_FACT = (_ROW.kind == "fact") & _ROW.form.is_(None) & _ROW.true_until.is_(None)


def due_passages(db: Connection, bank_id: int, document: str, limit: int) -> list[Memory]:
    return store.matching(
        db, store.in_banks([bank_id], document), _ROW.learning == "due", _ROW.kind != "fact", limit=limit
    )


def due_facts(db: Connection, bank_id: int, limit: int) -> list[Memory]:
    return store.matching(db, _ROW.bank_id == bank_id, _ROW.learning == "due", _ROW.kind == "fact", limit=limit)


def same_facts(db: Connection, fact: Memory) -> list[Memory]:
    same = store.matching(
        db, _ROW.fingerprint == fact.fingerprint, _ROW.kind == "fact", _ROW.true_until.is_(None), limit=10
    )
    return [one for one in same if one.bank == fact.bank]


def of_the_same_work(db: Connection, numbers: Sequence[int]) -> list[Memory]:
    """Returns the facts that hold about these requests' conversation, and about those that it continues or undoes."""
    own = select(exchanges.c.id).where(exchanges.c.first.in_(numbers))
    linked = {link.to for some in queries.links_of(db, db.scalars(own).all()).values() for link in some}
    conversations = select(_ROW.document_id).where(_ROW.number.in_(numbers[:1]) | _ROW.id.in_(linked))
    return store.matching(db, _ROW.document_id.in_(db.scalars(conversations).all()), _HOLDING_FACT)


def standings(db: Connection, which: ColumnElement[bool], limit: int, *kinds: StandingKind) -> list[Standing]:
    """Returns those that hold, the latest first."""
    labelled = or_(*(_ROW.text.startswith(label) for label, kind in LABELS.items() if kind in kinds or not kinds))
    query = select(_ROW.number).where(which, labelled, _ROW.kind.in_(("fact", "note")), _ROW.true_until.is_(None))
    query = query.where(_ROW.unhelpful == 0)
    numbers = db.scalars(query.order_by(_ROW.said_at.desc(), _ROW.number.desc()).limit(limit)).all()
    found = store.numbered(db, numbers)
    return [one for number in numbers if number in found and (one := Standing.of(found[number]))]


def has_standings(db: Connection, which: ColumnElement[bool]) -> bool:
    """Counts only this machine's own, and those that have been replaced too."""
    own = select(_ROW.number).where(which, _ROW.kind == "fact", _ROW.exchange.is_not(None), _ROW.form.is_(None))
    return bool(db.scalar(own.where(or_(*map(_ROW.text.startswith, LABELS))).limit(1)))


def standings_in(db: Connection, document_ids: Collection[int], limit: int) -> list[Standing]:
    return standings(db, _ROW.document_id.in_(document_ids), limit)


def course_of_standings(db: Connection, document_id: int) -> list[list[Standing]]:
    """Returns each standing of a conversation, followed by those that replaced it in turn."""
    courses = []
    for fact in store.matching(db, _ROW.document_id == document_id, _ROW.kind == "fact", _ROW.reason.is_(None)):
        course = [fact]
        while course[-1].true_until and len(course) < LONGEST_COURSE and (later := _replacing(db, course[-1])):
            course += later
        courses += [list(filter(None, map(Standing.of, course)))] * bool(Standing.of(fact))
    return courses


def _replacing(db: Connection, fact: Memory) -> list[Memory]:
    number = db.scalar(select(_ROW.revised_by).where(_ROW.number == fact.number))
    return store.matching(db, _ROW.number == number, _ROW.reason.is_(None))


def held_back(db: Connection, bank_ids: Sequence[int]) -> list[tuple[int, str, int, int, bool]]:
    """Returns each document's bank, name, held-back passages and characters, and whether it is an agent's."""
    said = func.sum(case((_ROW.kind.in_(("message", "note")), func.length(_ROW.text)), else_=0))
    query = select(_ROW.bank_id, documents.c.name, func.count(), said, func.count(documents.c.agent)).join(documents)
    query = query.where(_ROW.learning == "held", _ROW.bank_id.in_(bank_ids)).group_by(_ROW.bank_id, documents.c.name)
    return [(row[0], row[1], row[2], row[3], bool(row[4])) for row in db.execute(query)]


def said_since(db: Connection, since: datetime) -> list[tuple[datetime, int]]:
    """Returns each conversation's end, and the characters in its messages since that time."""
    query = select(func.max(_ROW.said_at), func.sum(func.length(_ROW.text)))
    query = query.where(_ROW.said_at >= since, _ROW.kind == "message").group_by(_ROW.document_id)
    return [(row[0], row[1]) for row in db.execute(query)]


def release(db: Connection, bank_ids: Sequence[int]) -> None:
    db.execute(memories.update().where(_ROW.learning == "held", _ROW.bank_id.in_(bank_ids)).values(learning="due"))


def unchanged(db: Connection, read: Sequence[Memory], *, due: bool = False) -> bool:
    """Tells whether no memory read has since been forgotten, edited, retracted or (with `due`) read by another."""
    query = select(_ROW.number, _ROW.fingerprint, _ROW.true_until).where(_ROW.number.in_([one.number for one in read]))
    found = db.execute((query.where(_ROW.learning == "due") if due else query).with_for_update())
    return set(map(tuple, found)) == {(one.number, one.fingerprint, one.true_until) for one in read}


def link(db: Connection, derived: int, sources: Collection[int]) -> None:
    db.execute(evidence.insert(), [{"derived": derived, "source": source} for source in set(sources)])


def sources_of(db: Connection, number: int) -> list[Memory]:
    return store.matching(db, _ROW.number.in_(select(evidence.c.source).where(evidence.c.derived == number)))


def quoted_by(db: Connection, fact: Memory) -> list[Memory]:
    """Returns the one source that a fact rests on, as a list. The others only lent it a word."""
    words = set((fact.quote or "").casefold().split())
    return sorted(sources_of(db, fact.number), key=lambda one: -len(words & set(one.text.casefold().split())))[:1]


def drawn_from(db: Connection, number: int) -> list[Memory]:
    return store.matching(db, _ROW.number.in_(select(evidence.c.derived).where(evidence.c.source == number)))


def supersede(db: Connection, old: Memory, new: int, new_id: str, since: datetime, now: datetime) -> None:
    """Takes `old` out of recall, with what was drawn from it. Its source stays, and points to the new memory."""
    ended = [old.number, *(one.number for one in drawn_from(db, old.number) if not one.true_until)]
    store.update(db, ended, true_until=since, revised_by=new)
    db.execute(memories.update().where(_ROW.revised_by == old.number, _ROW.true_until.is_(None)).values(revised_by=new))
    if old.kind == "fact":
        shared = {source.number for source in sources_of(db, new)}
        store.update(db, {source.number for source in quoted_by(db, old)} - shared, revised_by=new)
    note_change(db, ended, now, f"Superseded by {new_id}")


def note_change(db: Connection, numbers: Collection[int], now: datetime, what: str) -> None:
    for number in numbers:
        db.execute(changes.insert().values(number=number, at=now, what=what))


def history(db: Connection, number: int) -> list[tuple[datetime, str]]:
    query = select(changes.c.at, changes.c.what).where(changes.c.number == number).order_by(changes.c.id)
    return [(at, what) for at, what in db.execute(query)]


def keep_draft(db: Connection, path: str, number: int, text: str) -> None:
    db.execute(drafts.delete().where(drafts.c.path == path))
    db.execute(drafts.insert().values(path=path, number=number, text=text))


def drop_drafts(db: Connection) -> None:
    db.execute(drafts.delete())


def take_draft(db: Connection, path: str, before: datetime) -> str | None:
    earlier = select(_ROW.number).where(_ROW.number == drafts.c.number, _ROW.said_at <= before).exists()
    text: str | None = db.scalar(drafts.delete().where(drafts.c.path == path, earlier).returning(drafts.c.text))
    return text
