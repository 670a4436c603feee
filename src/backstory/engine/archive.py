"""Export, import, backup and reindexing. `docs/teams.md` describes the format."""

import json
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from backstory.engine.retain import Draft, checked_name
from backstory.errors import BackstoryError, NotFound
from backstory.home import replacing
from backstory.records import Directive, Kind, Page, Profile, Rule
from backstory.store import archive, banks, conversations, documents, erasing, memories, tables
from backstory.store.archive import Record
from backstory.store.conversations import Place
from backstory.text.clean import clean_values
from backstory.text.passages import fingerprint

if TYPE_CHECKING:
    from backstory.engine.engine import Engine

FORMAT, VERSION, AT_ONCE = "backstory-export", 1, 500
_UNREDACTED = ("id", "turn_key", "digests")


class Archive:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._database = engine, engine.database

    def export(self, path: str, names: Sequence[str] | None) -> int:
        """Every bank if none is named. Returns how many memories were written."""
        counts = Counter[str]()
        with self._database.snapshot() as db, replacing(Path(path)) as file:
            chosen = banks.every(db) if names is None else banks.named(db, names)
            if not chosen:
                raise NotFound("There is nothing to export here. `backstory bank list` shows the banks.")
            parts = [
                [{"record": FORMAT, "version": VERSION}],
                *(archive.records(db, bank.id) for bank in chosen),
                archive.forgotten(db),
                [{"record": "end"}],
            ]
            for record in (record for part in parts for record in part):
                file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
                counts[record["record"]] += 1
        return counts["memory"]

    def back_up(self, path: str) -> None:
        if self._database.is_shared:
            self.export(path, None)
        else:
            self._database.copy_to(Path(path))

    def rebuild_indexes(self) -> None:
        with self._database.writing() as db:
            for bank in (every := banks.every(db)):
                banks.outdate_index(db, bank.id)
        for bank in every:
            self._engine.intake.refresh(bank.name)

    def banks_in(self, path: str) -> list[Record]:
        """It reads the whole file, so that nothing is imported from one that is cut short."""
        return [record for record in _records(Path(path)) if record["record"] == "bank"]

    def restore(self, path: str, into: str | None) -> dict[str, int]:
        """How many memories are new, by bank. It can be repeated."""
        listed = self.banks_in(path)
        if into and len(listed) > 1:
            raise BackstoryError(f"{path} holds {len(listed)} banks, so they cannot all go into one. Leave out --bank.")
        reader = _Restorer(self._engine, into)
        try:
            for kind, records in groupby(_records(Path(path)), key=lambda record: record["record"]):
                while some := list(islice(records, AT_ONCE)):
                    reader.take(kind, some)
        except (KeyError, TypeError, ValueError, AttributeError, IntegrityError) as error:
            raise BackstoryError(
                f"A {kind} record in {path} is damaged ({type(error).__name__}). Export it again."
            ) from None
        finally:
            for bank in reader.new:
                self._engine.intake.refresh(bank)
            self._database.scrub()
        return dict(reader.new)


def _records(path: Path) -> Iterator[Record]:
    record: Record = {}
    with path.open("rb") as file:
        for number, line in enumerate(filter(bytes.strip, file), 1):
            try:
                record = json.loads(line)
                is_export = record["record"] == FORMAT
            except (ValueError, TypeError, KeyError, RecursionError):
                raise BackstoryError(
                    f"Line {number} of {path} is not a record of an export in UTF-8. Export it again."
                ) from None
            if number == 1 and not (is_export and record.get("version") == VERSION):
                raise BackstoryError(
                    f"{path} is " + ("from a newer Backstory. Upgrade this one." if is_export else "not an export.")
                )
            yield record
    if record.get("record") != "end":
        raise BackstoryError(f"{path} is cut short, so nothing was imported. Copy or export it again.")


class _Restorer:
    def __init__(self, engine: "Engine", into: str | None) -> None:
        self._engine, self._into = engine, into
        self._bank, self._bank_id = "", 0
        self.new = Counter[str]()
        self._open_keys: set[str] = set()  # Of turns that this import stored, whose later passages may follow.
        self._whole: dict[str, bool] = {}  # Whether all of a document came in now.

    def take(self, kind: str, records: Sequence[Record]) -> None:
        edits, gone = list[tuple[str, str]](), list[str]()
        with self._engine.database.writing() as db:
            if kind == "memory":
                edits = self._memories(db, records)
            elif kind == "forgotten":
                erasing.bury(db, keys := [str(record["key"]) for record in records])
                gone = list(archive.located(db, keys))
            else:
                for record in records:
                    self._other(db, kind, record)
        # What was edited or forgotten there since the last import.
        for memory_id, text in edits:
            self._engine.edit(self._bank, memory_id, text)
        for memory_id in gone:
            with suppress(NotFound):
                self._engine.forget(list(self.new), memory_id)

    def _local_ids(self, db: Connection, ids: Sequence[str]) -> dict[str, str]:
        """An id that another bank here has is exchanged for one that follows from it."""
        taken = {one for one, found in archive.located(db, ids).items() if found.bank_id != self._bank_id}
        return {one: str(uuid.uuid5(uuid.UUID(one), self._bank) if one in taken else uuid.UUID(one)) for one in ids}

    def _number(self, db: Connection, memory_id: str | None) -> int | None:
        found = archive.located(db, list(self._local_ids(db, [memory_id]).values())) if memory_id else {}
        return next((row.number for row in found.values()), None)

    def _memories(self, db: Connection, records: Sequence[Record]) -> list[tuple[str, str]]:
        ids = self._local_ids(db, [record["id"] for record in records])
        known, buried = archive.located(db, list(ids.values())), memories.buried(db, [*ids, *ids.values()])
        keys = {record["turn_key"] for record in records if record["turn_key"]}
        spent, edits = memories.spent_keys(db, self._bank, keys) - self._open_keys, []
        for (name, agent), some in groupby(records, key=lambda record: (record["document"], record["agent"])):
            rows, given = [], list(some)
            for record in given:
                values = archive.values_for(tables.memories, record)
                row = {
                    column: value if column in _UNREDACTED else clean_values(value) for column, value in values.items()
                }
                if (
                    (here := known.get(ids[record["id"]]))
                    and row["edited_at"]
                    and (here.edited_at is None or here.edited_at < row["edited_at"])
                ):
                    edits.append((here.id, row["text"]))
                is_gone = buried & {record["id"], ids[record["id"]]} or row["turn_key"] in spent
                if not (here or is_gone) and row["kind"] in get_args(Kind):
                    row |= {"learning": None} if record["learned_from"] else {}
                    rows.append(row | {"id": ids[record["id"]], "fingerprint": fingerprint(row["text"])})
            self._engine.intake.append(
                self._bank, checked_name(name, "document"), [Draft(key=None, rows=tuple(rows))], agent, history=True
            )
            self._open_keys |= {str(row["turn_key"]) for row in rows}
            self._whole[name] = self._whole.get(name, True) and len(rows) == len(given)
            self.new[self._bank] += len(rows)
        return edits

    def _other(self, db: Connection, kind: str, record: Record) -> None:
        engine, now = self._engine, self._engine.clock()
        if kind == "bank":
            self._bank = checked_name(self._into or record["name"], "bank")
            self._bank_id, self._open_keys, self._whole = banks.ensure(db, self._bank, now).id, set(), {}
            self.new[self._bank] += 0
            if engine.profiles.get(self._bank) == Profile():
                engine.profiles.change(self._bank, **record["profile"])
            for place, project in enumerate([] if self._into else record["projects"]):
                # So that a checkout of that project, wherever it is, finds this bank.
                conversations.save(
                    db, Place(path=f"imported:{self._bank}:{place}", bank=self._bank, stamp=None, **project)
                )
        elif kind == "link" and (number := self._number(db, record["memory"])):
            target = self._number(db, record["to"])
            if target and record["how"] == "evidence":
                archive.insert_unless_there(db, tables.evidence, derived=number, source=target)
            elif target and record["how"] in archive.LINKS:
                memories.update(db, [number], **{record["how"]: target})
            elif record["how"] == "evidence":
                # Its source was forgotten here.
                erasing.erase(db, tables.memories.c.number == number)
                banks.outdate_index(db, self._bank_id)
                engine.database.request_scrub()
        elif kind == "change" and (number := self._number(db, record["memory"])):
            archive.insert_unless_there(
                db, tables.changes, number=number, **clean_values(archive.values_for(tables.changes, record))
            )
        elif kind == "document" and self._whole.get(record["name"]):
            documents.update(db, self._bank_id, record["name"], original=clean_values(record["original"]))
        elif kind in archive.TABLES:
            self._steering(db, kind, record)

    def _steering(self, db: Connection, kind: str, record: Record) -> None:
        engine, values = self._engine, archive.values_for(archive.TABLES[kind], record)
        if kind == "page":
            if all(page.id != values["id"] for page in engine.pages.listed(self._bank)):
                engine.pages.save(self._bank, Page(**values))
        elif kind == "directive":
            if all(one.name != values["name"] for one in engine.profiles.directives(self._bank)):
                engine.profiles.save_directive(self._bank, replace(Directive(**values), id=""))
        elif all(rule.text != values["text"] for rule in engine.rulebook.rules([self._bank])):
            source, own_id = self._number(db, record["memory"]), str(uuid.uuid5(uuid.UUID(values["id"]), self._bank))
            if (source or not record["memory"]) and not memories.buried(db, [f"rule:{values['id']}", f"rule:{own_id}"]):
                rule = Rule(**values, bank=self._bank, sources=(source,) if source else ())
                # The file may be someone else's, and only this user's word lets a rule deny.
                engine.rulebook.save(replace(rule, id=own_id, confirmed=rule.confirmed and not rule.deny))
