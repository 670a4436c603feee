"""Takes out of a database what the record says must stay out: after a restore or an import, and in a backup."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, select

from backstory.core.records import NEVER, USER
from backstory.storage import banks, erasing, kept_out, rules, tables
from backstory.storage.tables import NOT_FROM_TEAM, memories
from backstory.storage.tombstones import (
    DismissedLesson,
    Edit,
    ErasedPassage,
    ForgottenSentence,
    RemovedRow,
    RemovedRule,
    ReportedEdit,
    Rewording,
    RuleWithdrawal,
    Untitled,
    Unwanted,
    Withdrawal,
    WithdrawnRule,
)
from backstory.storage.values import chunks
from backstory.text.sentences import Forgotten

_ROW, _RULE = memories.c, tables.rules.c
_NAMES = select(_ROW.number, _ROW.id, _ROW.turn_key, _ROW.part, _ROW.edited_at)
_EDITED_COLUMNS = (
    *("text", "fingerprint", "files", "entities", "occurred_start", "occurred_end", "lesson", "typed", "edited_at"),
)
_REMOVABLE = {table.name: table for table in (tables.banks, tables.directives, tables.pages, tables.tokens)}


@dataclass(frozen=True, slots=True)
class Barred:
    """The numbers of the memories that the record bars as they are."""

    erased: set[int]
    outdated: dict[int, dict[str, Any] | None]  # Each with its later version, if any source has that.


def purge(db: Connection, keys: Collection[str], sources: Sequence[Connection] = ()) -> int:
    """Removes what `keys` bar and counts the changes. An edited text is updated from `sources`, or else erased."""
    changed = _remove_rules(db, keys) + _reword_rules(db, keys, sources) + _dismiss_lessons(db, keys)
    found = barred(db, keys, sources)
    with _sparing_the_rules_of(db, sources):
        for number, version in found.outdated.items():
            if version:
                erasing.rewrite(db, [number], **version)
        erasing.expunge(db, found.erased | {number for number, version in found.outdated.items() if not version})
        changed += _remove_rows(db, keys) + _remove_repeats(db, keys) + _remove_titles(db, keys)
    return changed + len(found.erased) + len(found.outdated)


def barred(db: Connection, keys: Collection[str], sources: Sequence[Connection]) -> Barred:
    ids = [*(key for key in keys if ":" not in key), *(one.subject for one in Unwanted.among(keys))]
    erased = {number for some in chunks(ids) for number in db.scalars(select(_ROW.number).where(_ROW.id.in_(some)))}
    erased.update(row.number for _, row in _rows_of(db, {(one.turn, one.part) for one in ErasedPassage.among(keys)}))
    for one in Withdrawal.among(keys):
        erased.update(db.scalars(select(_ROW.number).where(_ROW.id == one.id, _written_by(one.author))))
    for edit in ReportedEdit.among(keys):
        is_older = _ROW.edited_at.is_(None) | (_ROW.edited_at < edit.at)
        erased.update(db.scalars(select(_ROW.number).where(_ROW.id == edit.id, _written_by(edit.author), is_older)))
    for bank in (one for one in RemovedRow.among(keys) if one.table == tables.banks.name):
        erased.update(db.scalars(select(_ROW.number).join(tables.banks).where(*_naming(bank))))
    edits = {(one.turn, one.part): one.at for one in sorted(Edit.among(keys), key=lambda one: one.at)}
    outdated = {}
    for (turn, part), row in _rows_of(db, edits):
        if not row.edited_at or row.edited_at < edits[turn, part]:
            later = select(*(_ROW[name] for name in _EDITED_COLUMNS)).where(
                (_ROW.turn_key == turn) | (_ROW.id == turn), _ROW.part == part, _ROW.edited_at >= edits[turn, part]
            )
            outdated[row.number] = next((dict(one) for db in sources for one in db.execute(later).mappings()), None)
    return Barred(erased, outdated)


def imported_id(exported_id: str, bank: str) -> str:
    """Returns a new id for an imported rule, or for an imported memory whose id another bank here has."""
    return str(uuid.uuid5(uuid.UUID(exported_id), bank))


def _written_by(author: str) -> ColumnElement[bool]:
    return (_ROW.author == author) & ~NOT_FROM_TEAM if author else NOT_FROM_TEAM


def _rows_of(db: Connection, passages: Collection[tuple[str, int]]) -> Iterator[tuple[tuple[str, int], Any]]:
    """Yields each passage with its row. A passage is named by its part and its turn's key, or else its id."""
    for some in chunks({turn for turn, _ in passages}):
        for column in (_ROW.turn_key, _ROW.id):
            rows = db.execute(_NAMES.where(column.in_(some))).all()
            yield from ((name, row) for row in rows if (name := (getattr(row, column.name), row.part)) in passages)


def _with_imported_ids(db: Connection, rule_id: str) -> list[str]:
    with suppress(ValueError):
        return [rule_id, *(imported_id(rule_id, bank.name) for bank in banks.every(db))]
    return []


def _remove_rules(db: Connection, keys: Collection[str]) -> int:
    removed = [name for one in RemovedRule.among(keys) for name in _with_imported_ids(db, one.subject)]
    removed += [one.subject for one in RemovedRule.among(one.subject for one in Unwanted.among(keys))]
    for one in WithdrawnRule.among(keys):
        removed += [rule.id for rule in rules.in_banks(db, [one.bank]) if rule.id == one.rule]
    withdrawn = {(one.id, one.author) for one in RuleWithdrawal.among(keys)}
    edits = {(one.id, one.author): one.at for one in sorted(ReportedEdit.among(keys), key=lambda one: one.at)}
    removed += [
        row.id
        for row in db.execute(select(tables.rules).where(~_RULE.confirmed))
        if (row.id, row.author) in withdrawn or (row.edited_at or NEVER) < edits.get((row.id, row.author), NEVER)
    ]
    return sum(db.execute(tables.rules.delete().where(_RULE.id.in_(some))).rowcount for some in chunks(removed))


def _reword_rules(db: Connection, keys: Collection[str], sources: Sequence[Connection]) -> int:
    count = 0
    # An earlier release kept no versions, so there the latest database is right.
    for row in sources[0].execute(select(tables.rules).where(_RULE.edited_at.is_(None))).all() if sources else ():
        older = _RULE.id == row.id, _RULE.edited_at.is_(None), _RULE.text != row.text
        count += db.execute(tables.rules.update().where(*older).values(text=row.text)).rowcount
    for rule_id, at in {one.rule: one.at for one in sorted(Rewording.among(keys), key=lambda one: one.at)}.items():
        query = select(tables.rules).where(_RULE.id == rule_id, _RULE.edited_at >= at)
        source, later = next(((one, row) for one in sources for row in one.execute(query).mappings()), (db, None))
        outdated = _RULE.id.in_(_with_imported_ids(db, rule_id)), _RULE.edited_at.is_(None) | (_RULE.edited_at < at)
        if later is None:
            count += db.execute(tables.rules.delete().where(*outdated)).rowcount
        elif db.scalar(select(_RULE.id).where(_RULE.id == rule_id)):
            wording = {name: later[name] for name in ("text", "edited_at")}
            count += db.execute(tables.rules.update().where(*outdated).values(wording)).rowcount
        else:
            count += _take_reworded_lesson(db, source, later)
    return count


def _take_reworded_lesson(db: Connection, source: Connection, rule: Any) -> bool:
    """Copies in a reworded rule that this database has only as a lesson, which the rewording dismissed."""
    memory_id = source.scalar(select(_ROW.id).where(_ROW.number == rule["source"]))
    bank = banks.by_id(source, rule["bank_id"])
    if not (bank and (number := db.scalar(select(_ROW.number).where(_ROW.id == memory_id)))):
        return False
    rules.save(db, **{**rule, "source": number, "bank_id": banks.ensure(db, bank.name, rule["created_at"]).id})
    return True


@contextmanager
def _sparing_the_rules_of(db: Connection, sources: Sequence[Connection]) -> Iterator[None]:
    """Shields rules that a later database has in the same words: they have outlived their memory's erasure."""
    later = {tuple(row) for source in sources for row in source.execute(select(_RULE.id, _RULE.text))}
    spared = {row.id: row.source for row in db.execute(select(tables.rules)) if (row.id, row.text) in later}
    db.execute(tables.rules.update().where(_RULE.id.in_(spared)).values(source=None))
    yield
    for rule_id, number in spared.items():
        still_there = select(_ROW.number).where(_ROW.number == number).scalar_subquery()
        db.execute(tables.rules.update().where(_RULE.id == rule_id).values(source=still_there))


def _naming(removed: RemovedRow) -> tuple[Any, ...]:
    columns = _REMOVABLE[removed.table].c
    return columns.created_at == removed.made_at, cast(columns.id, Text) == removed.id


def _remove_rows(db: Connection, keys: Collection[str]) -> int:
    removed = (one for one in RemovedRow.among(keys) if one.table in _REMOVABLE)
    return sum(db.execute(_REMOVABLE[one.table].delete().where(*_naming(one))).rowcount for one in removed)


def _remove_titles(db: Connection, keys: Collection[str]) -> int:
    count, titled = 0, tables.conversations.c.title.is_not(None) | tables.conversations.c.pull_request.is_not(None)
    for some in chunks([one.subject for one in Untitled.among(keys)]):
        these = tables.conversations.c.id.in_(select(tables.documents.c.id).where(tables.documents.c.name.in_(some)))
        count += db.execute(
            tables.conversations.update().where(these, titled).values(title=None, pull_request=None)
        ).rowcount
    return count


def _dismiss_lessons(db: Connection, keys: Collection[str]) -> int:
    count, dismissed = 0, {one.key for one in DismissedLesson.among(keys)}
    for row in db.execute(_NAMES.add_columns(_ROW.lesson).where(_ROW.lesson.is_not(None))).all() if dismissed else ():
        kept = "\n".join(one for one in row.lesson.split("\n") if dismissed.isdisjoint(kept_out.lesson_keys(row, one)))
        if kept != row.lesson:
            count += db.execute(memories.update().where(_ROW.id == row.id).values(lesson=kept or None)).rowcount
    return count


def _remove_repeats(db: Connection, keys: Collection[str]) -> int:
    """Takes out what an agent repeated after it was forgotten, if that was stored before this database knew."""
    marks = [(one.mark, one.at) for one in ForgottenSentence.among(keys)]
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
