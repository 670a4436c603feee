"""What a backup holds that was erased since, and how the user's own part of that is brought back."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from backstory.core.listings import Withheld
from backstory.storage import banks, copies, kept_out, purging, tables
from backstory.storage.tables import documents, memories
from backstory.storage.tombstones import (
    ErasedPassage,
    Final,
    ForgottenSentence,
    Left,
    QuotingRule,
    RemovedRow,
    RemovedRule,
    Tombstone,
    Unshared,
    Unwanted,
    lasting_key,
)
from backstory.storage.values import chunks
from backstory.text.sentences import marks_of

_ROW = memories.c
_ROWS = select(
    *(_ROW.number, _ROW.id, _ROW.turn_key, _ROW.part, _ROW.text, _ROW.kind, _ROW.bank_id), documents.c.from_team
).join(documents)


def reckon(backup: Connection, current: Connection, *, with_forgotten: bool) -> Withheld:
    """Counts what a restore leaves out. `with_forgotten` alters the backup's record to spare what was forgotten."""
    keys = kept_out.every(current)
    found = purging.barred(backup, keys, [current])
    rows = [row for some in chunks(found.erased) for row in backup.execute(_ROWS.where(_ROW.number.in_(some)))]
    final = {one.subject for one in Final.among(keys)}
    edited = {number for number, later in found.outdated.items() if not later}
    own = [row for row in rows if not row.from_team and row.number not in edited]
    forgotten = [row for row in own if final.isdisjoint((row.id, lasting_key(row)))]
    removed = [one for one in backup.scalars(select(tables.rules.c.id)) if RemovedRule(one).key in keys]
    along = [one for one in removed if QuotingRule(one).key in keys or Left(RemovedRule(one).key).key in keys]
    if with_forgotten:
        kept_out.merge(backup, keys)
        _admit_again(backup, [row for row in rows if row.from_team and final.isdisjoint((row.id, lasting_key(row)))])
        copies.hold_back(current, _bring_back(backup, forgotten, along))
    return Withheld(
        forgotten=len(forgotten),
        replaced=len(own) - len(forgotten) + len(edited),
        teammates=sum(row.from_team and row.number not in edited for row in rows),
        rules=len(removed) - len(along) * with_forgotten,
    )


def _admit_again(db: Connection, hidden: Sequence[Any]) -> None:
    """Lets hidden memories return from the server, not the backup: a teammate may have erased theirs since."""
    kept_out.lift(db, (key for row in hidden for key in (row.id, lasting_key(row))))
    kept_out.mark(db, Unwanted, (row.id for row in hidden))


def _bring_back(db: Connection, rows: Sequence[Any], rule_ids: Sequence[str]) -> list[str]:
    """Lets these back in and returns their lasting keys. Turn keys stay buried, so no transcript adds to them."""
    marks = {mark for row in rows for mark in marks_of(row.text)}
    lifted: list[Tombstone | str] = [one for one in kept_out.of_kind(db, ForgottenSentence) if one.mark in marks]
    for row in rows:
        lifted += [row.id, Left(row.id), Left(lasting_key(row)), ErasedPassage(row.part, row.turn_key or "")]
    lifted += [entry for one in rule_ids for entry in (RemovedRule(one), QuotingRule(one), Left(RemovedRule(one).key))]
    lifted += [RemovedRow(tables.banks.name, banks.created_at(db, one.id), str(one.id)) for one in banks.every(db)]
    kept_out.lift(db, lifted)
    kept_out.mark(db, Unshared, keys := [*map(lasting_key, rows), *(RemovedRule(one).key for one in rule_ids)])
    return keys
