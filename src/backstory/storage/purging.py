"""Takes out of a database what the record says must stay out, after a restore, a rebuild or an import."""

import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, select

from backstory.core.records import USER
from backstory.storage import banks, erasing, kept_out, links, tables
from backstory.storage.tables import chunks, memories, moment, rules
from backstory.text.sentences import Forgotten

_ROW = memories.c
_PASSAGE = re.compile(r"(?:passage|edited:(\d{1,17})):(\d{1,9}):(.+)")
_RULE = re.compile(r"rule:([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_REMOVED_ROW = re.compile(r"row:(banks|directives|pages|tokens|links):(\d{1,17}):(.+)")
_EDITED_COLUMNS = ("text", "fingerprint", "files", "entities", "occurred_start", "occurred_end", "lesson", "edited_at")


def purge(db: Connection, keys: Collection[str], sources: Sequence[Connection] = ()) -> int:
    """How many things were changed. An outdated memory gets its later text from `sources`, or else is erased."""
    changed = _rules(db, keys) + _rows(db, keys) + _lessons(db, keys)
    gone = {number for some in chunks(keys) for number in db.scalars(select(_ROW.number).where(_ROW.id.in_(some)))}
    for edited_at, which in _passages(keys):
        if edited_at is None:
            gone.update(db.scalars(select(_ROW.number).where(which)))
            continue
        is_outdated = _ROW.edited_at.is_(None) | (_ROW.edited_at < edited_at)
        if numbers := db.scalars(select(_ROW.number).where(which, is_outdated)).all():
            later = select(*(_ROW[name] for name in _EDITED_COLUMNS)).where(which, ~is_outdated)
            if version := next((row for source in sources for row in source.execute(later).mappings()), None):
                erasing.rewrite(db, numbers, **version)
                changed += len(numbers)
            else:
                gone.update(numbers)
    erasing.expunge(db, gone)
    return changed + len(gone) + _repeats(db, keys)


def _passages(keys: Collection[str]) -> Iterator[tuple[Any, ColumnElement[bool]]]:
    """When each was last edited, or None if it was erased, and what chooses it."""
    times = defaultdict(list)
    for found in filter(None, map(_PASSAGE.fullmatch, keys)):
        times[found[3], int(found[2])].append(found[1])
    for (turn, part), some in times.items():
        which = ((_ROW.turn_key == turn) | (_ROW.id == turn)) & (_ROW.part == part)
        yield (moment(max(map(int, some))) if all(some) else None), which


def _rules(db: Connection, keys: Collection[str]) -> int:
    removed = {found[1] for found in map(_RULE.fullmatch, keys) if found}
    removed |= {imported_id(one, bank.name) for bank in banks.every(db) for one in removed}
    return sum(db.execute(rules.delete().where(rules.c.id.in_(some))).rowcount for some in chunks(removed))


def imported_id(exported_id: str, bank: str) -> str:
    """For an imported rule, or a memory whose id another bank here has."""
    return str(uuid.uuid5(uuid.UUID(exported_id), bank))


def _rows(db: Connection, keys: Collection[str]) -> int:
    count = 0
    for name, made_at, identity in (found.groups() for found in map(_REMOVED_ROW.fullmatch, keys) if found):
        table = tables.metadata.tables[name]
        time, key = ("since", "remote_bank") if name == "links" else ("created_at", "id")
        same_time = table.c[time] == moment(int(made_at))
        which = same_time & (cast(table.c[key], Text) == identity)
        removed = table.update().values(server=None) if name == "links" else table.delete()
        count += db.execute(removed.where(which)).rowcount
        if name == "links" and identity not in (known := links.every(db)):
            covering = links.of(known, identity, is_project=True)
            if covering and covering.since == moment(int(made_at)):
                links.save(db, replace(covering, server=None))
    return count


def _lessons(db: Connection, keys: Collection[str]) -> int:
    count, teaching = 0, select(_ROW.id, _ROW.lesson).where(_ROW.lesson.is_not(None))
    for memory_id, lesson in db.execute(teaching).all():
        kept = "\n".join(line for line in lesson.split("\n") if kept_out.lesson_key(memory_id, line) not in keys)
        if kept != lesson:
            count += db.execute(memories.update().where(_ROW.id == memory_id).values(lesson=kept or None)).rowcount
    return count


def _repeats(db: Connection, keys: Collection[str]) -> int:
    """What an agent repeated after it was forgotten, and was stored before this database knew."""
    marks = kept_out.sentences_among(keys)
    if not marks:
        return 0
    count, forgotten = 0, Forgotten(marks)
    captured = select(tables.documents.c.id).where(tables.documents.c.agent.is_not(None))
    since = select(memories).where(
        _ROW.said_at > min(at for _, at in marks), _ROW.speaker != USER, _ROW.document_id.in_(captured)
    )
    for row in db.execute(since.where(_ROW.edited_at.is_(None))).all():
        if (text := forgotten.without(row.text, row.said_at)) != row.text:
            erasing.rewrite(db, [row.number], **erasing.shortened(row, text))
            count += 1
    return count
