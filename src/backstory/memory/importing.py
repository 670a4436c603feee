"""Takes an export's records into the database. Exports and transcripts may come in any order, any number of times."""

import re
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, get_args

from sqlalchemy import Connection

from backstory.core.guidance import Directive, Page, Profile, Rule
from backstory.core.recording import Details, Place
from backstory.core.records import NEVER, Kind
from backstory.memory.drafts import Draft, checked_name
from backstory.memory.forgetting import edited_columns
from backstory.memory.habits.rulebook import Rulebook
from backstory.memory.intake import Intake
from backstory.memory.learning.pages import Pages
from backstory.memory.profiles import Profiles
from backstory.storage import (
    archive,
    banks,
    documents,
    erasing,
    kept_out,
    memories,
    news,
    purging,
    quoting_rules,
    rules,
    tables,
    transcripts,
)
from backstory.storage.archive import Record
from backstory.storage.purging import imported_id
from backstory.storage.store import Store
from backstory.storage.tables import step_from_json
from backstory.storage.tombstones import Edit, ErasedPassage, RemovedRule, Rewording
from backstory.text import forms, steps
from backstory.text.clean import clean, clean_values
from backstory.text.passages import fingerprint

_UNREDACTED = ("id", "turn_key", "digests")


@dataclass(frozen=True, slots=True)
class Destination:
    store: Store
    intake: Intake
    profiles: Profiles
    pages: Pages
    rulebook: Rulebook


class Importer:
    def __init__(self, to: Destination, into: str | None, forgotten: set[str]) -> None:
        self._to, self._database, self._into, self._forgotten = to, to.store.database, into, forgotten
        self._bank, self._bank_id = "", 0
        self.new = Counter[str]()
        self._ids: dict[str, str] = {}  # From the export's id of a memory to ours.
        self._open_keys: set[str] = set()  # Keys of turns that this import stored, whose later passages may follow.
        self._whole: dict[str, bool] = {}  # Whether all of a document came in now.
        self._survivors: set[tuple[str, int]] = set()  # Passages of turns that were partly forgotten or edited.

    def take(self, kind: str, records: Sequence[Record]) -> None:
        with self._database.writing() as db:
            if kind == "memory":
                self._memories(db, records)
            else:
                for record in records:
                    self._other(db, kind, record)
            news.add(db, quoting_rules.changed_in_this_transaction(db))

    def forget_what_it_forgot(self) -> None:
        with self._database.writing() as db:
            # What the user has brought back since is not forgotten again.
            keys = (
                self._forgotten - kept_out.among(db, self._forgotten) - kept_out.reversals(db, self._forgotten).keys()
            )
            renamed = {imported_id(key, bank) for key in keys if _is_id(key) for bank in self.new}
            keys |= archive.located(db, list(renamed)).keys()
            kept_out.bury(db, keys)
            # The first format names only the turn, and so does a pause.
            by_passage = {one.turn for kind in (ErasedPassage, Edit) for one in kind.among(self._forgotten)}
            unlisted = [
                number
                for number, *passage in memories.passages_of(db, keys - by_passage)
                if tuple(passage) not in self._survivors
            ]
            erasing.expunge(db, unlisted)
            if purging.purge(db, keys) or unlisted:
                banks.outdate_every_index(db)
                self._database.request_scrub()
            news.add(db, quoting_rules.changed_in_this_transaction(db))

    def _number(self, db: Connection, memory_id: str | None) -> int | None:
        found = archive.located(db, [self._ids.get(memory_id, memory_id)]) if memory_id else {}
        return next((row.number for row in found.values()), None)

    def _memories(self, db: Connection, records: Sequence[Record]) -> None:
        self._match(db, records)
        known = archive.located(db, [self._ids[record["id"]] for record in records])
        keys = {record["turn_key"] for record in records if record["turn_key"]}
        # A turn that the export forgot too is there in what was left of it.
        survived = {key for key in keys if key.partition("/")[0] in self._forgotten}
        spent = memories.spent_keys(db, self._bank, keys - survived) - self._open_keys
        edited_here = kept_out.last_edits(db)
        buried = kept_out.among(db, [key for record in records for key in self._keys_of(record)])
        for (name, agent), some in groupby(records, key=lambda record: (record["document"], record["agent"])):
            rows, given = [], list(some)
            for record in given:
                row, passage = _row_of(record), (record["turn_key"] or record["id"], record["part"])
                if record["turn_key"] in survived:
                    self._survivors.add(passage)
                is_outdated = passage in edited_here and not (
                    row["edited_at"] and row["edited_at"] >= edited_here[passage]
                )
                is_gone = buried.intersection(self._keys_of(record)) or record["turn_key"] in spent
                if here := known.get(self._ids[record["id"]]):
                    if row["edited_at"] and (here.edited_at is None or here.edited_at < row["edited_at"]):
                        self._edit(db, here.number, row)
                elif not (is_gone or is_outdated) and row["kind"] in get_args(Kind):
                    rows.append(row | {"id": self._ids[record["id"]], "fingerprint": fingerprint(row["text"])})
            self._to.intake.append(
                self._bank, checked_name(name, "document"), [Draft(key=None, rows=tuple(rows))], agent, history=True
            )
            if rows and given[0].get("from_team"):
                documents.update(db, self._bank_id, name, from_team=True)
            self._open_keys |= {str(row["turn_key"]) for row in rows}
            self._whole[name] = self._whole.get(name, True) and len(rows) == len(given)
            self.new[self._bank] += len(rows)

    def _match(self, db: Connection, records: Sequence[Record]) -> None:
        """Chooses each record's id here: a new one if another bank has it, or ours if we read its transcript."""
        located = archive.located(db, [record["id"] for record in records])
        ours = memories.ids_by_passage(db, self._bank_id, {record["turn_key"] for record in records} - {None})
        for record in records:
            given = str(uuid.UUID(record["id"]))
            if given in located and located[given].bank_id == self._bank_id:
                self._ids[record["id"]] = given
            else:
                free = imported_id(given, self._bank) if given in located else given
                self._ids[record["id"]] = ours.get((record["turn_key"], record["part"]), free)

    def _keys_of(self, record: Record) -> list[str]:
        return [record["id"], self._ids[record["id"]], ErasedPassage(record["part"], record["turn_key"]).key]

    def _edit(self, db: Connection, number: int, row: dict[str, Any]) -> None:
        memory = memories.numbered(db, [number])[number]
        erasing.edit(db, [number], edited_at=row["edited_at"], **edited_columns(db, memory, row["text"]))
        banks.outdate_index(db, self._bank_id)
        self._database.request_scrub()

    def _other(self, db: Connection, kind: str, record: Record) -> None:
        now = self._to.store.clock()
        if kind == "bank":
            self._bank = checked_name(self._into or record["name"], "bank")
            self._bank_id, self._open_keys, self._whole = banks.ensure(db, self._bank, now).id, set(), {}
            self.new[self._bank] += 0
            if self._to.profiles.get(self._bank) == Profile():
                self._to.profiles.change(self._bank, **record["profile"])
            for place, project in enumerate([] if self._into else record["projects"]):
                # A place is saved so that a checkout of that project, wherever it is, finds this bank.
                transcripts.save(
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
                self._database.request_scrub()
        elif kind == "change" and (number := self._number(db, record["memory"])):
            archive.insert_unless_there(
                db, tables.changes, number=number, **clean_values(archive.values_for(tables.changes, record))
            )
        elif kind == "document" and self._whole.get(record["name"]):
            documents.update(db, self._bank_id, record["name"], original=clean_values(record["original"]))
        elif kind == "conversation" and self._whole.get(record["name"]):
            values = {name: value for name, value in archive.values_for(tables.conversations, record).items() if value}
            self._to.intake.describe(self._bank, record["name"], Details(**values), {}, has_gaps=False)
        elif kind in archive.TABLES:
            self._rule_page_or_directive(db, kind, record)

    def _rule_page_or_directive(self, db: Connection, kind: str, record: Record) -> None:
        values = archive.values_for(archive.TABLES[kind], record)
        if kind == "page":
            if all(page.id != values["id"] for page in self._to.pages.listed(self._bank)):
                self._to.pages.save(self._bank, Page(**values))
        elif kind == "directive":
            if all(one.name != values["name"] for one in self._to.profiles.directives(self._bank)):
                self._to.profiles.save_directive(self._bank, replace(Directive(**values), id=""))
        else:
            self._rule(db, record, values)

    def _rule(self, db: Connection, record: Record, values: Record) -> None:
        book, ids = self._to.rulebook, (values["id"], imported_id(values["id"], self._bank))
        source, memory_id = self._number(db, record["memory"]), record["memory"] or ""
        rule = Rule(**values, bank=self._bank, sources=(source,) if source else ())
        if any(one.rule in ids and (rule.edited_at or NEVER) < one.at for one in kept_out.of_kind(db, Rewording)):
            return
        for here in (one for one in book.rules([self._bank]) if one.id in ids or one.text == rule.text):
            if rule.edited_at and rule.edited_at > (here.edited_at or NEVER):
                rules.reword(db, here.id, " ".join(clean(rule.text).split()), rule.edited_at)
                self._database.request_scrub()
            return
        if kept_out.marked(db, RemovedRule, ids):
            return
        # Its memory may be in a bank that was not exported. If that was erased here, the rule may quote it.
        is_erased = kept_out.among(db, [memory_id, self._ids.get(memory_id, "")]) or memory_id in self._ids
        if source or not is_erased or rule.edited_at:
            # The file may be someone else's, and only this user's word lets a rule deny.
            book.save(replace(rule, id=ids[1], confirmed=rule.confirmed and not rule.deny))


def _row_of(record: Record) -> dict[str, Any]:
    values = archive.values_for(tables.memories, record)
    row = {column: value if column in _UNREDACTED else clean_values(value) for column, value in values.items()}
    if "step" in record:
        row["step"] = clean_values(step_from_json(record["step"]))
    else:  # The first release wrote neither steps nor forms.
        row["step"] = None if row["part"] else steps.from_words(row["kind"], row["text"], row["files"])
        row["form"] = (
            forms.form_of(row["speaker"], row["text"], is_whole_message=not row["part"])
            if row["kind"] == "message"
            else None
        )
    return row | ({"learning": None} if record["learned_from"] else {})


def _is_id(key: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", key) is not None
