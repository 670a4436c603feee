"""Keeps exchanges, steps and links in step with the passages.

Triggers note each exchange whose passages change, and `work_out` runs before that transaction commits. So an erased
word is gone from here in the same moment, and all of this can be made again after damage.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from sqlalchemy import BigInteger, ColumnElement, Connection, Integer, bindparam, select, true, type_coerce

from backstory.storage import state
from backstory.storage.history import links, outcomes
from backstory.storage.history.outcomes import Passage
from backstory.storage.tables import conversations, documents, exchanges, memories, stale_exchanges, steps
from backstory.storage.values import chunks
from backstory.text import cues, routine, sentences

DOCUMENTS_AT_ONCE = 100
_READ_BY = "exchanges_read_by"  # A key of the state.
_ROW, _EXCHANGE = memories.c, exchanges.c
_DOCUMENTS = bindparam("documents", type_=Integer, expanding=True)
_KNOWN = (
    select(documents.c.id, conversations.c.id, _EXCHANGE.began, _EXCHANGE.id)
    .select_from(documents.outerjoin(conversations).outerjoin(exchanges))
    .where(documents.c.id.in_(_DOCUMENTS))
)
_PASSAGES = select(
    *(_ROW.document_id, _ROW.exchange, type_coerce(_ROW.said_at, BigInteger)),
    *(_ROW[name] for name in Passage._fields[1:]),
).where(
    _ROW.document_id.in_(_DOCUMENTS),
    _ROW.exchange.between(bindparam("first"), bindparam("last")),
    _ROW.true_until.is_(None),
    (_ROW.kind != "fact") | (_ROW.form == "digest"),
)
_TAKE_STALE = stale_exchanges.delete().returning(*stale_exchanges.c)
_CHANGE = exchanges.update().where(_EXCHANGE.id == bindparam("which"))
_ADD = exchanges.insert().returning(_EXCHANGE.conversation_id, _EXCHANGE.began, _EXCHANGE.id)

Key = tuple[int, int]  # A document, and the time at which an exchange of it began, as its passages name it.


def work_out(db: Connection) -> None:
    stale = defaultdict[int, set[int]](set)
    for document_id, began in db.execute(_TAKE_STALE).all():
        stale[document_id].add(began)
    listed = sorted(stale)
    for at in range(0, len(listed), DOCUMENTS_AT_ONCE):
        _update(db, {one: stale[one] for one in listed[at : at + DOCUMENTS_AT_ONCE]})


def outdate(db: Connection, which: ColumnElement[bool]) -> None:
    """Has the exchanges of these memories worked out again when the transaction commits."""
    chosen = select(_ROW.document_id, _ROW.exchange).where(which, _ROW.exchange.is_not(None)).distinct()
    db.execute(stale_exchanges.insert().from_select(list(stale_exchanges.c), chosen))


def start_over(db: Connection) -> None:
    db.execute(exchanges.delete())
    outdate(db, true())
    state.put(db, _READ_BY, _rules_version())


def follow_the_rules(db: Connection) -> bool:
    """Outdates some of the exchanges that other rules worked out. Returns whether there may be more."""
    version, _, reached = (state.get(db, _READ_BY) or "").partition(":")
    if version == _rules_version() and not reached:
        return False
    later = select(conversations.c.id).where(conversations.c.id > (int(reached) if version == _rules_version() else 0))
    some = db.scalars(later.order_by(conversations.c.id).limit(DOCUMENTS_AT_ONCE // 10)).all()
    outdate(db, _ROW.document_id.in_(some))
    state.put(db, _READ_BY, f"{_rules_version()}:{some[-1]}" if some else _rules_version())
    return bool(some)


def are_current(db: Connection) -> bool:
    return state.get(db, _READ_BY) == _rules_version()


@cache
def _rules_version() -> str:
    """Returns a hash of the rules' source, so that nobody has to remember to raise a version."""
    sources = (Path(str(module.__file__)).read_bytes() for module in (outcomes, links, cues, routine, sentences))
    return hashlib.blake2b(b"".join(sources), digest_size=8).hexdigest()


def _update(db: Connection, stale: Mapping[int, set[int]]) -> None:
    rows = db.execute(_KNOWN, {"documents": list(stale)}).all()
    ids = {(document_id, began): exchange_id for document_id, _, began, exchange_id in rows if exchange_id}
    if new := {document_id for document_id, conversation_id, *_ in rows if not conversation_id}:
        db.execute(conversations.insert(), [{"id": one} for one in new])
    # A document that has gone took its exchanges along.
    changed = {(document_id, began) for document_id in {row[0] for row in rows} for began in stale[document_id]}
    order = sorted(changed | ids.keys())
    # An outcome depends on the next request, so the exchange before a changed one is due too.
    due = {key for key, later in zip(order, [*order[1:], None], strict=False) if key in changed or later in changed}
    read = due | {later for key, later in pairwise(order) if key in due}
    said, digests = _passages(db, read)
    for some in chunks([ids[key] for key in due & ids.keys() if key not in said]):
        db.execute(exchanges.delete().where(_EXCHANGE.id.in_(some)))
    left = sorted(said)
    values = {
        key: outcomes.columns(said[key], said[later] if later and later[0] == key[0] else ())
        | {"conversation_id": key[0], "began": key[1], "digest": digests.get(key)}
        for key, later in zip(left, [*left[1:], None], strict=False)
        if key in due
    }
    if known := [one | {"which": ids[key]} for key, one in values.items() if key in ids]:
        db.execute(_CHANGE, known)
    if added := [one for key, one in values.items() if key not in ids]:
        ids |= {(document_id, began): one for document_id, began, one in db.execute(_ADD, added)}
    renewed = {ids[key]: said[key] for key in changed if key in said}
    _replace_steps(db, renewed)
    links.follow_descent(db, list(stale))


def _passages(db: Connection, keys: Collection[Key]) -> tuple[dict[Key, list[Passage]], dict[Key, int]]:
    """Returns what was said and done in each of these exchanges, in order, and the number of each one's digest."""
    said, digests, times = defaultdict[Key, list[Passage]](list), dict[Key, int](), [began for _, began in keys] or [0]
    wanted = {"documents": list({one for one, _ in keys}), "first": min(times), "last": max(times)}
    for document_id, began, *values in db.execute(_PASSAGES, wanted).all():
        if (passage := Passage._make(values)).kind == "fact":
            digests[document_id, began] = max(passage.number, digests.get((document_id, began), 0))
        elif (document_id, began) in keys:
            said[document_id, began].append(passage)
    return {key: sorted(some) for key, some in said.items()}, digests


def _replace_steps(db: Connection, said: Mapping[int, Sequence[Passage]]) -> None:
    wanted = {
        (one.number, exchange_id, step.kind, step.file or None, step.commit or None, step.subject or None)
        for exchange_id, some in said.items()
        for one in some
        if (step := one.step) and not one.part
    }
    known = {
        tuple(row) for some in chunks(said) for row in db.execute(select(steps).where(steps.c.exchange_id.in_(some)))
    }
    for some in chunks([number for number, *_ in known - wanted]):
        db.execute(steps.delete().where(steps.c.number.in_(some)))
    if new := wanted - known:
        db.execute(steps.insert(), [dict(zip(steps.c.keys(), row, strict=True)) for row in sorted(new)])
