"""The record of what must stay out. It only grows, so two copies of it merge by union.

A key is one of these. Times are microseconds, and TURN is a turn's key or, if it has none, a memory's id.

    a turn's key                    no source stores the turn again
    a memory's id, rule:ID          it was erased
    passage:PART:TURN               that passage was erased, whatever its id in another database
    edited:TIME:PART:TURN           any version of it from before then is outdated
    lesson:HASH:ID                  that lesson or habit of that memory was dismissed
    sentence:TIME:MARK              an agent's repeat of a forgotten sentence is left out
    left:ID                         it was erased with its bank, and its copy on a server is to stay
    line:HASH                       an agent wrote that line of its notes while recording was off
    row:TABLE:TIME:NAME             a bank, page, directive, token or link that was made at that time was removed
    session:ID                      that session of the web page was ended
    blackout:BEGAN:ENDED:FOLDER     recording was off, everywhere if no folder is named
"""

import re
import zlib
from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import Connection, Table, bindparam, func, select

from backstory.core.recording import Blackout
from backstory.storage.tables import chunks, microseconds, moment, tombstones

# These say nothing of another machine's memories.
NOT_EXPORTED = ("blackout:", "row:", "line:", "session:")
# A key of the state. The first release did not note since when its folders were excluded.
EXCLUSIONS_INHERITED = "exclusions_inherited"
_BURIED = "buried"
_KEY = tombstones.c.turn_key
_AMONG = select(_KEY).where(_KEY.in_(bindparam("keys", expanding=True)))
_OF_A_KIND = select(_KEY).where(_KEY.between(bindparam("first"), bindparam("last")))
_EDITED = re.compile(r"edited:(\d{1,17}):(\d{1,9}):(.+)")
_SENTENCE = re.compile(r"sentence:(\d{1,17}):(.+)")
_BLACKOUT = re.compile(r"blackout:(\d{1,17}):(\d{0,17}):(.*)", re.DOTALL)


def bury(db: Connection, keys: Iterable[str]) -> None:
    db.info.setdefault(_BURIED, []).extend(insert(db, set(keys)))


def bury_turns(db: Connection, keys: Iterable[str]) -> None:
    """A key may begin with a hash of its text and a slash, and then that text is kept out under any key."""
    bury(db, (key.partition("/")[0] for key in keys))


def bury_blackout(db: Connection, one: Blackout) -> None:
    bury(db, [f"blackout:{microseconds(one.began)}:{microseconds(one.ended) if one.ended else ''}:{one.folder}"])


def bury_sentences(db: Connection, marks: Iterable[str], at: datetime) -> None:
    bury(db, (f"sentence:{microseconds(at)}:{mark}" for mark in marks))


def bury_lines(db: Connection, digests: Iterable[str]) -> None:
    bury(db, (f"line:{digest}" for digest in digests))


def lines_among(db: Connection, digests: Collection[str]) -> set[str]:
    return {key.removeprefix("line:") for key in among(db, [f"line:{digest}" for digest in digests])}


def bury_left(db: Connection, ids: Iterable[str]) -> None:
    bury(db, (f"left:{one}" for one in ids))


def left_among(db: Connection, ids: Collection[str]) -> set[str]:
    return {key.removeprefix("left:") for key in among(db, [f"left:{one}" for one in ids])}


def has_any(db: Connection) -> bool:
    return db.scalar(select(_KEY).limit(1)) is not None


def has_turns(db: Connection) -> bool:
    """Tells whether any turn of a transcript is kept out. Their keys are 32 hexadecimal digits."""
    return db.scalar(select(_KEY).where(func.length(_KEY) == 32, ~_KEY.contains(":")).limit(1)) is not None


def bury_row(db: Connection, table: Table, made_at: datetime, name: object) -> None:
    bury(db, [f"row:{table.name}:{microseconds(made_at)}:{name}"])


def insert(db: Connection, keys: Collection[str]) -> set[str]:
    """Into this database alone. Returns those that are new to it."""
    if new := set(keys) - among(db, keys):
        db.execute(tombstones.insert(), [{"turn_key": key} for key in new])
    return new


def buried_in_this_transaction(db: Connection) -> list[str]:
    return list(db.info.get(_BURIED, ()))


def among(db: Connection, keys: Collection[str]) -> set[str]:
    return {key for some in chunks(keys) for key in db.scalars(_AMONG, {"keys": some})}


def turns_among(db: Connection, keys: Collection[str]) -> set[str]:
    found = among(db, {key.partition("/")[0] for key in keys})
    return {key for key in keys if key.partition("/")[0] in found}


def every(db: Connection) -> set[str]:
    return set(db.scalars(select(_KEY)))


def of_kind(db: Connection, kind: str) -> list[str]:
    return list(db.scalars(_OF_A_KIND, dict(zip(("first", "last"), bounds(kind), strict=True))))


def bounds(kind: str) -> tuple[str, str]:
    return kind, f"{kind}z"


def passage_key(turn: str, part: int) -> str:
    return f"passage:{part}:{turn}"


def edit_key(turn: str, part: int, at: datetime) -> str:
    return f"edited:{microseconds(at)}:{part}:{turn}"


def lesson_key(memory_id: str, lesson: str) -> str:
    return f"lesson:{zlib.crc32(lesson.encode())}:{memory_id}"


def last_edits(db: Connection) -> dict[tuple[str, int], datetime]:
    """By turn and part."""
    edits = [found for found in map(_EDITED.fullmatch, of_kind(db, "edited")) if found]
    return {(found[3], int(found[2])): moment(int(found[1])) for found in sorted(edits, key=lambda one: int(one[1]))}


def sentences(db: Connection) -> list[tuple[str, datetime]]:
    return sentences_among(of_kind(db, "sentence"))


def sentences_among(keys: Iterable[str]) -> list[tuple[str, datetime]]:
    """The mark of each, and when it was forgotten."""
    return [(found[2], moment(int(found[1]))) for found in map(_SENTENCE.fullmatch, keys) if found]


def blackouts(db: Connection) -> list[Blackout]:
    """Each has a key for its beginning, and later another with its end."""
    found: dict[tuple[str, str], Blackout] = {}
    for key in filter(None, map(_BLACKOUT.fullmatch, of_kind(db, "blackout"))):
        began, ended, folder = key.groups()
        if ended or (began, folder) not in found:
            found[began, folder] = Blackout(moment(int(began)), moment(int(ended)) if ended else None, folder)
    return list(found.values())


def is_paused(db: Connection) -> bool:
    return any(not (one.ended or one.folder) for one in blackouts(db))
