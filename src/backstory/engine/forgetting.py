"""Edits and erasures. Each changes only what it names, and afterwards no file holds the old text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, Connection

from backstory.engine.retain import text_columns
from backstory.errors import BackstoryError
from backstory.records import Filter, Memory, MemoryType, Related
from backstory.store import banks as bank_store
from backstory.store import browsing, copies, erasing, kept_out, learning, memories, rules, tables
from backstory.store.banks import Bank
from backstory.text.clean import clean
from backstory.text.lessons import lessons_in
from backstory.text.passages import PASSAGE_CHARACTERS
from backstory.text.sentences import distinctive_sentences, is_distinctive, marks_of

if TYPE_CHECKING:
    from backstory.engine.engine import Engine

LONGEST_EDIT = 4 * PASSAGE_CHARACTERS
# Each is a pass over the bank.
SENTENCES_SOUGHT = 6


class Forgetting:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._database = engine, engine.database

    def related(self, banks: Sequence[str], memory_id: str, *, whole: bool = False) -> Related:
        """What an edit or an erasure of this memory leaves, or takes along. Ask before the change."""
        memory, bank_ids = self._engine.get(banks, memory_id), self._ids(banks)
        with self._database.reading() as db:
            message = memories.matching(db, memories.message_of(db, bank_ids, memory))
            named = message if whole else memories.matching(db, memories.copies_of(db, bank_ids, memory))
            numbers = {one.number for one in named}
            texts = [one.text for one in named if is_distinctive(one.text)]
            sought = sorted({one for text in texts for one in distinctive_sentences(text)}, key=len, reverse=True)
            holding = memories.holding(bank_ids, texts, [one.rstrip(".!?") for one in sought[:SENTENCES_SOUGHT]])
            apart = {*numbers, *(one.number for one in message), *erasing.derived_from(db, numbers)}
            return Related(
                same_text=tuple(one for one in memories.matching(db, holding) if one.number not in apart),
                rest_of_message=tuple(one for one in message if one.number not in numbers),
                rules=tuple(rules.made_from(db, numbers)),
            )

    def edit(self, banks: str | Sequence[str], memory_id: str, text: str) -> Memory:
        text = clean(text)
        if not 0 < len(text) <= LONGEST_EDIT:
            raise BackstoryError(
                f"A memory holds 1 to {LONGEST_EDIT:,} characters. Use `forget` to remove it, and `retain` "
                "for longer text."
            )
        if (memory := self._engine.get(banks, memory_id)).text == text:
            return memory
        with self.erasing() as (db, touched):
            memory, now = self._engine.get(banks, memory_id), self._engine.clock()
            named = memories.matching(db, memories.copies_of(db, self._ids(banks), memory))
            touched += self._engine.existing([one.bank for one in named])
            numbers = [one.number for one in named]
            # Later than the last edit even if the clock went back, since the latest version wins.
            at = max([now, *(one.edited_at + timedelta(microseconds=1) for one in named if one.edited_at)])
            erasing.edit(db, numbers, edited_at=at, **edited_columns(memory, text))
            kept_out.bury(db, (kept_out.sentence_key(mark, now) for mark in marks_of(memory.text, text)))
            learning.note_change(db, numbers, now, "Edited")
        for bank in touched:
            self._engine.intake.publish(bank.id, numbers)
        return self._engine.get(memory.bank, memory.id)

    def forget(self, banks: str | Sequence[str], memory_ids: Sequence[str], *, whole: bool = False) -> int:
        """With `whole`, every passage of their messages."""
        with self.erasing() as (db, touched):
            choose, bank_ids = memories.message_of if whole else memories.copies_of, self._ids(banks)
            chosen = [choose(db, bank_ids, self._engine.get(banks, one)) for one in memory_ids]
            named = [memory for which in chosen for memory in memories.matching(db, which)]
            touched += self._engine.existing([one.bank for one in named])
            self._keep_from_repeating(db, named)
            return sum(erasing.erase(db, which) for which in chosen)

    def forget_document(self, banks: Sequence[Bank], name: str) -> int:
        with self.erasing() as (db, touched):
            which = memories.in_banks([bank.id for bank in banks], name)
            named = memories.matching(db, which)
            touched += self._engine.existing(list({one.bank for one in named}))
            self._keep_from_repeating(db, [one for one in named if one.kind in ("message", "note")])
            erasing.let_return(db, which)
            return erasing.erase(db, which)

    def withdraw(self, bank: Bank, keys: Sequence[str]) -> int:
        """Erase the turns with these keys, under which their sender may send new versions."""
        with self._database.reading() as db:
            if not memories.count(db, which := memories.with_keys(bank.id, keys)):
                return 0
        with self.erasing() as (db, touched):
            touched.append(bank)
            return erasing.erase(db, erasing.free_keys(db, which))

    def clear(self, bank: Bank, types: Sequence[MemoryType] = ()) -> int:
        """Erase a bank's memories, and keep its profile, pages and rules."""
        with self.erasing() as (db, touched):
            touched.append(bank)
            return _erase_returnably(db, browsing.selected(db, [bank.id], Filter(types=tuple(types))))

    def erase_source(self, bank: str, start: str) -> int:
        """The documents whose names have this start, in such a way that they can be read again."""
        with self.erasing() as (db, touched):
            touched += self._engine.existing(bank)
            sources = (memories.in_documents(found.id, start) for found in touched)
            return sum(erasing.erase(db, erasing.free_keys(db, which)) for which in sources)

    def delete_bank(self, bank: Bank) -> int:
        with self.erasing() as (db, touched):
            touched.append(bank)
            copies.leave(db, bank.id)
            erased = _erase_returnably(db, memories.in_banks([bank.id]))
            kept_out.bury_row(db, tables.banks, bank_store.created_at(db, bank.id), bank.id)
            bank_store.delete(db, bank.id)
            return erased

    @contextmanager
    def erasing(self) -> Iterator[tuple[Connection, list[Bank]]]:
        """A transaction after which no file holds what it removed. The caller lists the banks whose memories change."""
        touched: list[Bank] = []
        with self._database.writing() as db:
            yield db, touched
            for bank in touched:
                bank_store.outdate_index(db, bank.id)
                self._engine.worker.note_change(db, bank.id)
            self._database.request_scrub()
        self.finish(touched)

    def finish(self, touched: Sequence[Bank]) -> None:
        """After a transaction that erased text."""
        try:
            self._engine.indexes.renew([bank.id for bank in touched])
        finally:
            self._database.scrub()

    def _keep_from_repeating(self, db: Connection, named: Sequence[Memory]) -> None:
        marks = {mark for memory in named for mark in marks_of(memory.text)}
        now = self._engine.clock()
        kept_out.bury(db, (kept_out.sentence_key(mark, now) for mark in marks))

    def _ids(self, banks: str | Sequence[str]) -> list[int]:
        return [bank.id for bank in self._engine.existing(banks)]


def edited_columns(memory: Memory, text: str) -> dict[str, object]:
    touched_files = [file for file in memory.files if file not in memory.text]
    lesson = "\n".join(lessons_in(text) if memory.lesson else ()) or None
    return text_columns(text, memory.said_at, touched_files) | {"lesson": lesson}


def _erase_returnably(db: Connection, which: ColumnElement[bool]) -> int:
    erasing.let_return(db, which)
    return erasing.erase(db, which)
