"""Stores memories that come from another database, and their later versions."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from backstory.core.records import NEVER, Memory
from backstory.core.sharing import RULE, Passage
from backstory.memory.habits import stated
from backstory.storage import archive, erasing, feed, kept_out, learning, memories
from backstory.storage.purging import imported_id
from backstory.storage.tombstones import Left, Withdrawal, lasting_key
from backstory.text.clean import clean, clean_values, label, plain
from backstory.text.passages import fingerprint
from backstory.text.redact import MARK, redact

_NOT_COLUMNS = {"document", "agent", "vector"}
_OF_ITS_TEXT = ("text", "fingerprint", "files", "entities", "occurred_start", "occurred_end", "lesson", "typed", "step")
_OF_ITS_STATE = ("true_until", "reason", "interrupted", "undone")


def found_here(db: Connection, bank: str, bank_ids: Sequence[int], ids: Sequence[str]) -> dict[str, int]:
    """Maps each id that is in these banks to its number. If another bank had the id, it has one made from that."""
    ids = [one for one in ids if not one.startswith(RULE)]
    located = archive.located(db, ids)
    others = archive.located(db, [imported_id(one, bank) for one in ids])
    rows = ((one, others.get(imported_id(one, bank)) or located.get(one)) for one in ids) if others else located.items()
    return {one: row.number for one, row in rows if row and row.bank_id in bank_ids}


def matched(db: Connection, bank: str, bank_ids: Sequence[int], passages: Sequence[Passage]) -> dict[str, int]:
    """Finds passages by id, or by turn since rereading gives new ids. The first release sent ids as keys."""
    found = found_here(db, bank, bank_ids, [one.id for one in passages])
    left = [one for one in passages if one.id not in found]
    by_key = feed.by_key(db, bank_ids, {key for one in left for key in (one.turn_key, one.id) if key})
    as_ids = found_here(db, bank, bank_ids, [one.turn_key for one in left if one.turn_key and "-" in one.turn_key])
    for one in left:
        if (
            number := by_key.get((one.turn_key or "", one.part))
            or by_key.get((one.id, 0))
            or as_ids.get(one.turn_key or "")
        ):
            found[one.id] = number
    return found


def names_of(passage: Passage, bank: str) -> list[str]:
    """Returns all the keys under which a passage may be on record as erased."""
    return [passage.id, imported_id(passage.id, bank), lasting_key(passage)]


def kept_out_among(db: Connection, bank: str, passages: Sequence[Passage]) -> set[str]:
    """Returns the ids of the passages that were forgotten here, or edited since that version."""
    names = {one.id: [*names_of(one, bank), Withdrawal(one.id, one.author or "").key] for one in passages}
    buried, edits = kept_out.among(db, [name for some in names.values() for name in some]), kept_out.last_edits(db)
    return {
        one.id
        for one in passages
        if not buried.isdisjoint(names[one.id])
        or (one.edited_at or NEVER) < edits.get((one.turn_key or one.id, one.part), NEVER)
    }


def left_among(db: Connection, passages: Sequence[Passage]) -> list[Passage]:
    """Returns the passages that were erased only with their whole bank."""
    left = kept_out.marked(db, Left, [name for one in passages for name in (one.id, lasting_key(one))])
    return [one for one in passages if not left.isdisjoint((one.id, lasting_key(one)))]


def add(
    db: Connection,
    bank: str,
    bank_id: int,
    passages: Sequence[Passage],
    now: datetime,
    is_from_team: Callable[[Passage], bool],
    learning_state: Callable[[Passage], str | None],
) -> list[int]:
    """Stores passages and returns their numbers in order. Teammates' words and one's own never share a document."""
    if not passages:
        return []
    taken = archive.located(db, [one.id for one in passages])
    names = {key: label(key[0]) for key in dict.fromkeys((one.document, is_from_team(one)) for one in passages)}
    sides = {name: row.from_team for name, row in feed.documents_named(db, bank_id, set(names.values())).items()}
    for (given, theirs), name in names.items():
        if sides.setdefault(name, theirs) != theirs:
            names[given, theirs] = f"{name}:{'team' if theirs else 'own'}"
    wanted: dict[str, dict[str, Any]] = {}
    for one in passages:
        about = {"agent": one.agent and label(one.agent), "from_team": is_from_team(one), "ended_at": one.said_at}
        known = wanted.setdefault(names[one.document, is_from_team(one)], about)
        known["ended_at"] = max(known["ended_at"], one.said_at)
    documents = feed.touch_documents(db, bank_id, wanted, now)
    rows = [
        _row(one)
        | {"bank_id": bank_id, "document_id": documents[names[one.document, is_from_team(one)]], "learned_at": now}
        | {"id": imported_id(one.id, bank) if one.id in taken else one.id, "learning": learning_state(one)}
        for one in passages
    ]
    stated.without_the_dismissed(db, rows)
    return sorted(memories.add(db, rows))


def take_text(db: Connection, here: Memory, passage: Passage, now: datetime) -> bool:
    """Takes the passage's text unless ours is the later edit. Returns whether text was erased."""
    theirs, ours = passage.edited_at or NEVER, here.edited_at or NEVER
    if theirs < ours or (theirs == ours and passage.text == here.text):
        return False
    if (row := _row(passage))["text"] == here.text and theirs == ours:
        return False
    stated.without_the_dismissed(db, [row := row | {"id": here.id}])
    values = {name: row[name] for name in _OF_ITS_TEXT}
    if theirs == ours:
        erasing.rewrite(db, [here.number], **values)
    else:
        erasing.edit(db, [here.number], edited_at=theirs, **values)
        learning.note_change(db, [here.number], now, "Edited")
    return True


def take_state(db: Connection, here: Memory, passage: Passage) -> None:
    """Takes over whether a passage is retracted, undone or interrupted. What was undone or interrupted stays so."""
    row = {"true_until": passage.true_until, "reason": passage.reason and label(passage.reason)}
    row |= {name: getattr(here, name) or getattr(passage, name) for name in ("interrupted", "undone")}
    if any(row[name] != getattr(here, name) for name in _OF_ITS_STATE):
        lesson = {"lesson": None} if row["undone"] else {}
        memories.update(db, [here.number], **{name: row[name] for name in _OF_ITS_STATE}, **lesson)


def _row(passage: Passage) -> dict[str, Any]:
    """Returns a passage's columns, redacted again since another machine may have older rules."""
    row = {name: value for name, value in vars(passage).items() if name not in _NOT_COLUMNS}
    row |= {
        name: label(value)
        for name in ("speaker", "author", "branch", "commit", "context", "reason")
        if (value := row[name])
    }
    row |= {name: clean_values(value) for name in ("step", "metadata", "lesson") if (value := row[name])}
    text, gap = clean(passage.text) or MARK, redact(plain(passage.gap)) if passage.gap.strip() else passage.gap
    names = {
        name: list(map(plain if text == passage.text else label, row[name])) for name in ("files", "tags", "entities")
    }
    return row | names | {"text": text, "fingerprint": fingerprint(text), "gap": gap}
