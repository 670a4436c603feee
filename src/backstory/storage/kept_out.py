"""The record of what must stay out. `tombstones` describes its entries.

Two copies of it merge by union. A key leaves it only through a `Reversal`, which is itself an entry.
"""

import zlib
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, bindparam, func, select

from backstory.core.recording import Blackout
from backstory.storage import state
from backstory.storage.caching import cached
from backstory.storage.tables import tombstones
from backstory.storage.tombstones import (
    DismissedLesson,
    Edit,
    ForgottenSentence,
    Mark,
    RecordingOff,
    RemovedRow,
    Reversal,
    Tombstone,
    WithheldLine,
    lasting_key,
)
from backstory.storage.values import chunks

_Kind = TypeVar("_Kind", bound=Tombstone)
# A key of the state. The first release did not note since when its folders were excluded.
EXCLUSIONS_INHERITED = "exclusions_inherited"
_BURIED = "buried"
_KEY = tombstones.c.turn_key
_AMONG = select(_KEY).where(_KEY.in_(bindparam("keys", expanding=True)))
_OF_A_KIND = select(_KEY).where(_KEY.between(bindparam("first"), bindparam("last")))


def bury(db: Connection, entries: Iterable[Tombstone | str]) -> set[str]:
    """Adds entries to the record, and returns the keys that are new."""
    keys = set(map(_key, entries))
    keys |= {Reversal(count + 1, key).key for key, count in reversals(db, keys).items() if count % 2}
    db.info.setdefault(_BURIED, []).extend(new := _insert(db, keys))
    return new


def lift(db: Connection, entries: Iterable[Tombstone | str]) -> None:
    keys = among(db, set(map(_key, entries)))
    counts = reversals(db, keys)
    bury(db, (Reversal(counts.get(key, 0) + 1, key) for key in keys))
    _delete(db, keys)


def reversals(db: Connection, keys: Collection[str]) -> dict[str, int]:
    """Returns how often each of these keys has been lifted or put back, if ever."""
    counts: dict[str, int] = {}
    while found := list(Reversal.among(among(db, [Reversal(counts.get(key, 0) + 1, key).key for key in keys]))):
        counts |= {one.subject: one.count for one in found}
        keys = [one.subject for one in found]
    return counts


def in_force(keys: set[str]) -> set[str]:
    """Returns the keys that hold in a union of several copies of the record, once reversals are applied."""
    last = {one.subject: one.count for one in sorted(Reversal.among(keys), key=lambda one: one.count)}
    return (keys | last.keys()) - {key for key, count in last.items() if count % 2}


def merge(db: Connection, keys: set[str]) -> set[str]:
    """Takes another copy of the record into this database alone. Returns the keys that are new to it."""
    known = every(db)
    wanted = in_force(keys | known)
    _delete(db, known - wanted)
    return _insert(db, wanted - known)


def mark(db: Connection, kind: type[Mark], subjects: Iterable[str]) -> None:
    bury(db, map(kind, subjects))


def marked(db: Connection, kind: type[Mark], subjects: Iterable[str]) -> set[str]:
    return {one.subject for one in kind.among(among(db, [kind(one).key for one in subjects]))}


def bury_turns(db: Connection, keys: Iterable[str]) -> None:
    """Keeps these turns out. If a key begins with a hash of its text and a slash, that text is out under any key."""
    bury(db, (key.partition("/")[0] for key in keys))


def bury_blackout(db: Connection, one: Blackout) -> None:
    bury(db, [RecordingOff(one.began, one.ended, one.folder)])


def bury_sentences(db: Connection, marks: Iterable[str], at: datetime) -> None:
    bury(db, (ForgottenSentence(at, one) for one in marks))


def bury_lines(db: Connection, digests: Iterable[str]) -> None:
    mark(db, WithheldLine, digests)


def lines_among(db: Connection, digests: Collection[str]) -> set[str]:
    return marked(db, WithheldLine, digests)


def has_absent_turns(db: Connection) -> bool:
    """Tells whether any turn is kept out, or may be only in a backup. Turn keys are 32 hexadecimal digits."""
    any_turn = select(_KEY).where(func.length(_KEY) == 32, ~_KEY.contains(":")).limit(1)
    return bool(state.get(db, state.WAS_PUT_BACK) or db.scalar(any_turn))


def bury_row(db: Connection, table: Table, made_at: datetime, name: object) -> None:
    bury(db, [RemovedRow(table.name, made_at, str(name))])


def buried_in_this_transaction(db: Connection) -> list[str]:
    return list(db.info.get(_BURIED, ()))


def among(db: Connection, keys: Collection[str]) -> set[str]:
    return {key for some in chunks(keys) for key in db.scalars(_AMONG, {"keys": some})}


def turns_among(db: Connection, keys: Collection[str]) -> set[str]:
    found = among(db, {key.partition("/")[0] for key in keys})
    return {key for key in keys if key.partition("/")[0] in found}


def every(db: Connection) -> set[str]:
    return set(db.scalars(select(_KEY)))


def of_kind(db: Connection, kind: type[_Kind]) -> list[_Kind]:
    return list(kind.among(db.scalars(_OF_A_KIND, dict(zip(("first", "last"), bounds(kind), strict=True)))))


def bounds(kind: type[Tombstone]) -> tuple[str, str]:
    return kind.KIND, f"{kind.KIND}z"


def lesson_keys(memory: Any, lesson: str) -> set[str]:
    """Returns the two keys of which either dismisses this lesson of a memory."""
    return {DismissedLesson(str(zlib.crc32(lesson.encode())), name).key for name in (memory.id, lasting_key(memory))}


def last_edits(db: Connection) -> dict[tuple[str, int], datetime]:
    """Maps the turn and part of each edited passage to the time of its last edit."""
    return {(one.turn, one.part): one.at for one in sorted(of_kind(db, Edit), key=lambda one: one.at)}


def sentences(db: Connection) -> list[tuple[str, datetime]]:
    """Returns the mark of each forgotten sentence, and when it was forgotten."""
    return [(one.mark, one.at) for one in of_kind(db, ForgottenSentence)]


@cached(tombstones)
def blackouts(db: Connection) -> list[Blackout]:
    ended_last = sorted(of_kind(db, RecordingOff), key=lambda one: one.ended is not None)
    return list({(one.began, one.folder): Blackout(one.began, one.ended, one.folder) for one in ended_last}.values())


def is_paused(db: Connection) -> bool:
    return any(not (one.ended or one.folder) for one in blackouts(db))


def _key(entry: Tombstone | str) -> str:
    return entry if isinstance(entry, str) else entry.key


def _insert(db: Connection, keys: set[str]) -> set[str]:
    if new := keys - among(db, keys):
        db.execute(tombstones.insert(), [{"turn_key": key} for key in new])
    return new


def _delete(db: Connection, keys: Collection[str]) -> None:
    for some in chunks(keys):
        db.execute(tombstones.delete().where(_KEY.in_(some)))
