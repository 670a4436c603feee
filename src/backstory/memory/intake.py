"""Stores drafted turns, and makes them recallable."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from backstory.core.access import Delivery
from backstory.core.errors import BackstoryError, Conflict
from backstory.core.recording import Details, LineMarks
from backstory.core.records import ASSISTANT, RULE_TAG, YEARS, Memory
from backstory.memory import authorship
from backstory.memory.drafts import Draft, checked_name
from backstory.memory.embedding import BATCH, Embedding
from backstory.memory.habits import stated
from backstory.memory.meter import Meter
from backstory.memory.profiles import Profiles
from backstory.memory.screening import Screened, Screening
from backstory.storage import banks as bank_store
from backstory.storage import copies, documents, erasing, exchanges, jobs, kept_out, learning, memories, tables
from backstory.storage.history import details
from backstory.storage.store import Store
from backstory.storage.tombstones import Untitled
from backstory.storage.values import microseconds
from backstory.text.clean import clean
from backstory.text.entities import entity_key, name_key

LEARNED_FROM = ("message", "note", "command", "failure")
# A caller waits while up to this many are embedded. Keywords find the rest meanwhile.
MOST_AWAITED = 1000


@dataclass(frozen=True, slots=True)
class Appended:
    bank_id: int
    numbers: list[int]
    ids: list[str]


class Intake:
    def __init__(
        self, store: Store, embedding: Embedding, meter: Meter, profiles: Profiles, screening: Screening
    ) -> None:
        self._store, self._database = store, store.database
        self._embedding, self._meter, self._profiles, self._screening = embedding, meter, profiles, screening

    def deliver(
        self,
        bank: str,
        deliveries: Sequence[Delivery],
        *,
        operation: str | None = None,
        history: bool = False,
        needs_text: bool = False,
    ) -> list[str]:
        """Stores all the deliveries or none, and only once for one `operation`. Returns the new memories' ids."""
        screened = [self._screened(checked_name(bank, "bank"), delivery, history) for delivery in deliveries]
        if needs_text and not any(draft.rows for one in screened for draft in one.drafts):
            raise BackstoryError(
                "There is no text to retain. Give some that is not blank, private, forgotten or injected memory."
            )
        with self._database.writing(bank) as db:
            bank_id = bank_store.ensure(db, bank, self._store.clock()).id
            if operation and (earlier := jobs.listed(db, 1, id=operation)):
                if earlier[0].bank != bank:
                    raise Conflict("That operation id belongs to another bank. Use a new one.")
                return []
            # A rule's earlier wording was erased by its author, and is not only outdated.
            rules = (one.document for one in deliveries if any(RULE_TAG in turn.tags for turn in one.turns))
            reworded = self._store.banks(bank) if any(documents.ids_named(db, [bank_id], one) for one in rules) else []
            self._store.note_erasure(db, reworded)
            stored = [self._take(bank, bank_id, *pair, history) for pair in zip(deliveries, screened, strict=True)]
            if operation:
                subject = deliveries[0].document if len(deliveries) == 1 else ""
                jobs.add(
                    db,
                    bank_id,
                    "retain",
                    subject,
                    self._store.clock(),
                    id=operation,
                    status="completed",
                    items=len(deliveries),
                )
        if reworded:
            self._store.finish_erasing(reworded)
        numbers = [number for some in stored if some for number in some.numbers]
        self.publish(bank_id, numbers, most=BATCH if operation or history else MOST_AWAITED)
        if any(delivery.replaces for delivery in deliveries):
            self._store.indexes.remove_outdated()
        return [one for some in stored if some for one in some.ids]

    def _screened(self, bank: str, delivery: Delivery, history: bool) -> Screened:
        checked_name(delivery.document, "document")
        turns, seen = [], Counter[str]()
        for turn in delivery.turns:
            if turn.at and turn.at.year not in YEARS:
                raise BackstoryError(
                    f"The year {turn.at.year} is out of range. Give one from {YEARS[0]} to {YEARS[-1]}."
                )
            if delivery.replaces and turn.key is None:
                # What a new version repeats keeps its id, its vector and the facts drawn from it.
                seen[turn.text] += 1
                text, version = (
                    (bank, delivery.document, turn.text),
                    (turn.speaker, turn.at, turn.tags, turn.entities, seen[turn.text]),
                )
                turn = replace(turn, key=f"{erasing.RETURNABLE}{_digest(text)}/{_digest(version)}")
            turns.append(turn)
        return self._screening.screen(
            bank,
            delivery.document,
            turns,
            are_history=history,
            from_an_agent=all((turn.speaker, turn.kind) == (ASSISTANT, "note") for turn in turns),
        )

    def _take(self, bank: str, bank_id: int, delivery: Delivery, screened: Screened, history: bool) -> Appended | None:
        with self._database.writing() as db:
            name, drafts = delivery.document, screened.drafts
            before = "" if delivery.replaces else documents.original(db, bank_id, name)
            if delivery.replaces:
                appended = self.mirror(bank, name, drafts, history=history)
                for row in (draft.rows[0] for draft in drafts if draft.rows):
                    memories.update_turn(db, bank_id, row["turn_key"], metadata=row["metadata"], context=row["context"])
            else:
                appended = self.append(bank, name, drafts, delivery.agent, history=history)
            # The original text is not kept if it would bring back a turn that was forgotten.
            whole = (
                delivery.original is not None
                and before is not None
                and not kept_out.turns_among(db, [one.key for one in drafts if one.key])
            )
            added = screened.secrets.masked(clean(delivery.original or ""))
            original = "\n".join(filter(None, [before, added])) if whole else None
            if appended or delivery.replaces:
                documents.update(db, bank_id, name, original=original)
            return appended

    def append(
        self,
        bank: str,
        document: str,
        drafts: Sequence[Draft],
        agent: str | None = None,
        *,
        history: bool = False,
        late: bool = False,
    ) -> Appended | None:
        """Store the turns that are new, in the caller's transaction if it has one. `publish` follows.

        `history`, and whatever is stored while no model is set, is not given to one without the user's word.
        """
        with self._database.writing() as db:
            spent = memories.spent_keys(db, bank, {draft.key for draft in drafts if draft.key})
            rows: list[dict[str, Any]] = []
            for draft in drafts:
                if draft.key not in spent:
                    rows += draft.rows
                if draft.key:
                    spent.add(draft.key)
            if not rows:
                return None
            bank_id, aliases = (
                bank_store.ensure(db, bank, self._store.clock()).id,
                self._profiles.get(bank).aliases,
            )
            document_id = documents.touch(
                db, bank_id, document, agent, self._store.clock(), max(row["said_at"] for row in rows)
            )
            state = "due" if self._meter.has_model and not history else "held"
            rows = [
                {
                    "bank_id": bank_id,
                    "document_id": document_id,
                    "learning": state if row["kind"] in LEARNED_FROM else None,
                }
                | row
                | (
                    {
                        "entities": [
                            aliases.get(entity_key(name)) or aliases.get(name_key(name), name)
                            for name in row["entities"]
                        ]
                    }
                    if aliases
                    else {}
                )
                for row in rows
            ]
            stated.without_the_dismissed(db, rows)
            exchanges.assign(db, document_id, rows, are_late=late)
            numbers = memories.add(db, rows)
            if copies.any_waits(db):
                copies.attach(db, memories.names(db, memories.with_numbers(numbers)))
            exchanges.undo_what_is_replaced(db, document_id, rows)
            if any(row["learning"] == "due" and row["kind"] != "fact" for row in rows):
                self._store.expect_job(db, bank_id, "extract", document)
            self._store.note_change(db, bank_id)
        return Appended(bank_id, sorted(numbers), [row["id"] for row in rows])

    def mark_interrupted(self, bank: str, document: str, at: datetime) -> None:
        """Records that the user stopped what the agent was doing at that time."""
        with self._database.writing() as db:
            for bank_id in self._store.bank_ids(bank):
                for document_id in documents.ids_named(db, [bank_id], document):
                    exchanges.mark_interrupted(db, document_id, at)

    def mark_undone(self, bank: str, document: str, since: datetime, until: datetime) -> None:
        with self._database.writing() as db:
            for document_id in documents.ids_named(db, self._store.bank_ids(bank), document):
                exchanges.mark_undone(db, document_id, microseconds(since), microseconds(until))

    def describe(
        self, bank: str | None, conversation: str, given: Details, marks: Mapping[str, LineMarks], *, has_gaps: bool
    ) -> bool:
        """Stores a conversation's details and its edits' marks. Returns False if it has no turn here yet.

        One that `has_gaps` gets no title, since its host made that from words which are not stored.
        """
        if given == Details() and not (marks or has_gaps):
            return False
        with self._database.writing() as db:
            found = details.conversations_named(db, conversation, bank)
            if has_gaps:
                kept_out.mark(db, Untitled, [conversation])
                details.drop_titles(db, tables.documents.c.id.in_(found))
            for document_id, owner in found.items():
                details.mark_lines(db, document_id, marks)
                details.describe(db, document_id, conversation, self._screening.details(owner, given))
        return bool(found)

    def missing_from(self, bank: str, drafts: Sequence[Draft]) -> list[Draft]:
        """Cuts each turn that damage left stored in part down to its missing passages, so `append` takes them."""
        with self._database.reading() as db:
            keys = {draft.key for draft in drafts if draft.key}
            keys -= kept_out.turns_among(db, keys)
            stored = {one for found in self._store.banks(bank) for one in memories.ids_by_passage(db, found.id, keys)}
        begun, missing = {key for key, _ in stored}, []
        for draft in drafts:
            if draft.key in begun:
                rows = tuple(row for row in draft.rows if (draft.key, row["part"]) not in stored)
                stored.update((draft.key, row["part"]) for row in rows)
                draft = Draft(key=None, rows=rows)
            missing.append(draft)
        return missing

    def derive(
        self, bank: str, document: str, draft: Draft, sources: Sequence[int], values: Mapping[str, Any]
    ) -> Memory | None:
        """Store what a model drew from other memories, in the caller's transaction."""
        with self._database.writing() as db:
            appended = self.append(
                bank, document, [replace(draft, rows=tuple({**row, **values} for row in draft.rows[:1]))]
            )
            if appended is None:
                return None
            learning.link(db, appended.numbers[0], sources)
            return memories.numbered(db, appended.numbers)[appended.numbers[0]]

    def mirror(self, bank: str, document: str, drafts: Sequence[Draft], *, history: bool = False) -> Appended | None:
        """Make a document hold these turns and no others, keeping those that it has by their keys."""
        with self._database.writing() as db:
            for found in self._store.banks(bank):
                outdated = memories.in_banks([found.id], document) & memories.without_keys(
                    [draft.key for draft in drafts if draft.key]
                )
                authorship.check(db, outdated)
                if count := erasing.drop(db, outdated):
                    bank_store.note_dropped(db, found.id, count)
            return self.append(bank, document, drafts, history=history)

    def drop_turn(self, bank: str, key: str) -> None:
        """Removes a turn that its source no longer has."""
        with self._database.writing() as db:
            for found in self._store.banks(bank):
                if count := erasing.drop(db, memories.with_keys(found.id, [key])):
                    bank_store.note_dropped(db, found.id, count)

    def refresh(self, bank: str, urgent: Sequence[int] = ()) -> None:
        """Publishes a bank that `mirror` has changed, and removes outdated indexes."""
        for found in self._store.banks(bank):
            self.publish(found.id, urgent)
        self._store.indexes.remove_outdated()

    def publish(self, bank_id: int, urgent: Sequence[int] = (), *, most: int = BATCH) -> None:
        """Make what was appended recallable: all of it by keyword, and the last of the `urgent` by meaning too."""
        with self._embedding.covering(urgent, most):
            self._store.indexes.catch_up(bank_id)


def _digest(parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()
