"""Queries behind lists: of memories, documents, tags and entities."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, and_, case, cast, func, or_, select

from backstory.core.listings import Document
from backstory.core.records import Filter
from backstory.storage import memories as store
from backstory.storage.tables import documents, memories, steps
from backstory.text.sentences import as_a_word

_ROW = memories.c
_TAGS = cast(_ROW.tags, Text)
_PASSAGE = _ROW.kind.not_in(("fact", "observation"))


def selected(
    db: Connection,
    bank_ids: Sequence[int],
    where: Filter,
    *,
    document: str | None = None,
    containing: str | None = None,
    holding: bool | None = None,
    numbers: Sequence[int] | None = None,
) -> ColumnElement[bool]:
    here = store.in_banks(bank_ids, document)
    conditions = [here]
    if where.tags or where.tag_rule:
        # A bank has few distinct sets of tags, so each is tested in Python and SQL needs no copy of that test.
        conditions.append(
            _TAGS.in_(
                [
                    tags
                    for tags in db.scalars(select(_TAGS).where(here).distinct())
                    if where.admits_tags(json.loads(tags))
                ]
            )
        )
    by_agent = select(documents.c.id).where(documents.c.agent == where.agent)
    optional: list[tuple[object, Callable[[], ColumnElement[bool]]]] = [
        (where.types, lambda: _ROW.type.in_(where.types)),
        (where.kinds, lambda: _ROW.kind.in_(where.kinds)),
        (where.agent, lambda: _ROW.document_id.in_(by_agent)),
        (where.author, lambda: _ROW.author == where.author),
        (where.since, lambda: _ROW.said_at >= where.since),
        (where.until, lambda: _ROW.said_at < where.until),
        (containing, lambda: _ROW.text.icontains(containing, autoescape=True)),
        (holding is not None, lambda: _ROW.true_until.is_(None) if holding else _ROW.true_until.is_not(None)),
        (numbers is not None, lambda: _ROW.number.in_(numbers or ())),
    ]
    return and_(*conditions, *(condition() for given, condition in optional if given))


def with_fragments(
    db: Connection, bank_ids: Sequence[int], fragments: Sequence[str], limit: int
) -> list[tuple[int, str]]:
    """Returns the latest memories that have all of these, each with its text and the hash of its own commit."""
    own_commit = case((_ROW.kind == "commit", _ROW.commit), else_=steps.c.commit)
    text = _ROW.text + " " + func.coalesce(own_commit, "")
    query = select(_ROW.number, text).outerjoin(steps, steps.c.number == _ROW.number).where(store.in_banks(bank_ids))
    query = query.where(*(text.icontains(one, autoescape=True) for one in fragments))
    return [(number, said) for number, said in db.execute(query.order_by(_ROW.number.desc()).limit(limit))]


def to_tidy(bank_ids: Sequence[int], words: Sequence[str], before: datetime | None, up_to: int) -> ColumnElement[bool]:
    assert words or before, "That would be all of it."
    # SQLite folds the case of ASCII letters alone.
    having = (
        or_(*(_ROW.text.icontains(one, autoescape=True) for one in {word, word.lower(), word.upper(), word.title()}))
        for word in words
    )
    whole = (_ROW.text.regexp_match(as_a_word(word)) for word in words)
    older = [_ROW.said_at < before] if before else []
    return and_(store.in_banks(bank_ids), _ROW.number <= up_to, ~_ROW.pinned, *older, *having, *whole)


def documents_in(
    db: Connection,
    bank_ids: Sequence[int],
    limit: int,
    offset: int,
    *,
    name: str | None = None,
    containing: str | None = None,
    having: ColumnElement[bool] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> tuple[list[Document], int]:
    """Returns a page of documents, the latest first, and how many match in all."""
    row = documents.c
    which = [row.bank_id.in_(bank_ids), row.name != "observations" if name is None else row.name == name]
    which += [row.name.icontains(containing, autoescape=True)] if containing else []
    which += [row.id.in_(select(_ROW.document_id).where(having))] if having is not None else []
    which += [row.ended_at >= since] if since else []
    which += [row.ended_at < until] if until else []
    columns = (row.id, row.name, row.agent, row.created_at, row.updated_at, row.ended_at)
    found = db.execute(
        select(*columns).where(*which).order_by(row.ended_at.desc(), row.id.desc()).limit(limit).offset(offset)
    ).all()
    sums = select(_ROW.document_id, func.min(_ROW.number), func.count(), func.sum(func.length(_ROW.text)))
    sizes = {
        one[0]: one[1:]
        for one in db.execute(sums.where(_ROW.document_id.in_([one.id for one in found])).group_by(_ROW.document_id))
    }
    firsts = store.numbered(db, [first for first, *_ in sizes.values()])
    tags = defaultdict[int, dict[str, None]](dict)
    for document, some in db.execute(select(_ROW.document_id, _TAGS).where(_ROW.document_id.in_(sizes)).distinct()):
        tags[document].update(dict.fromkeys(json.loads(some)))
    listed = [
        Document(
            tags=tuple(tags[one.id]),
            **{column.name: getattr(one, column.name) for column in columns[1:]},
            bank=firsts[sizes[one.id][0]].bank,
            first=firsts[sizes[one.id][0]],
            memories=sizes[one.id][1],
            characters=sizes[one.id][2],
        )
        for one in found
        if one.id in sizes and sizes[one.id][0] in firsts
    ]
    return listed, db.execute(select(func.count()).select_from(documents).where(*which)).scalar_one()


def text_of(db: Connection, bank_id: int, name: str) -> str:
    """Returns a document's text as it was given or, once a part has been erased, the passages that are left."""
    original = db.scalar(select(documents.c.original).where(documents.c.bank_id == bank_id, documents.c.name == name))
    passages = select(_ROW.text).where(store.in_banks([bank_id], name), _PASSAGE).order_by(_ROW.number)
    return original or "\n".join(db.scalars(passages))


def tag_counts(db: Connection, bank_ids: Sequence[int]) -> Counter[str]:
    counts = Counter[str]()
    for tags, count in db.execute(select(_TAGS, func.count()).where(_ROW.bank_id.in_(bank_ids)).group_by(_TAGS)):
        counts.update(dict.fromkeys(json.loads(tags), count))
    return counts


def entities_named(db: Connection, which: ColumnElement[bool], latest: int | None) -> Iterable[Sequence[Any]]:
    query = select(_ROW.number, _ROW.entities, _ROW.said_at).where(which, _ROW.true_until.is_(None))
    return db.execute(query.order_by(_ROW.number.desc()).limit(latest))


def numbers_in(db: Connection, bank_ids: Sequence[int], document: str) -> list[int]:
    return list(db.scalars(select(_ROW.number).where(store.in_banks(bank_ids, document)).order_by(_ROW.number)))
