"""Edits and erasures. Each changes only what it names, and afterwards no file holds the old text."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection

from backstory.core.errors import BackstoryError, Forbidden
from backstory.core.guidance import Rule, RuleChange
from backstory.core.listings import Doomed, Erased, Related
from backstory.core.records import Filter, Memory, MemoryType, next_version
from backstory.memory import authorship
from backstory.memory.drafts import text_columns
from backstory.memory.habits import stated
from backstory.memory.intake import Intake
from backstory.memory.sharing.lineage import note_emptied
from backstory.storage import banks as bank_store
from backstory.storage import (
    browsing,
    copies,
    erasing,
    feed,
    injections,
    kept_out,
    learning,
    links,
    memories,
    news,
    quoting_log,
    quoting_rules,
    rules,
    tables,
)
from backstory.storage.history import details
from backstory.storage.store import Store
from backstory.storage.tombstones import Left, RemovedRule, lasting_key
from backstory.text.clean import clean
from backstory.text.passages import PASSAGE_CHARACTERS
from backstory.text.sentences import distinctive_sentences, is_distinctive, marks_of
from backstory.text.terms import terms

LONGEST_EDIT = 4 * PASSAGE_CHARACTERS
SENTENCES_SOUGHT, MOST_COPIES = 6, 1000


class Forgetting:
    def __init__(self, store: Store, intake: Intake) -> None:
        self._store, self._database = store, store.database
        self._intake = intake

    def related(self, banks: Sequence[str], memory_id: str, *, whole: bool = False) -> Related:
        """Returns what an edit or an erasure of this memory leaves, or takes along. Ask before the change."""
        memory, bank_ids = self._store.memory(banks, memory_id), self._store.bank_ids(banks)
        with self._database.reading() as db:
            message = memories.matching(db, memories.message_of(db, bank_ids, memory))
            named = message if whole else memories.matching(db, memories.copies_of(db, bank_ids, memory))
            numbers = {one.number for one in named}
            texts = [one.text for one in named if is_distinctive(one.text)]
            sought = sorted({one for text in texts for one in distinctive_sentences(text)}, key=len, reverse=True)
            holding = memories.holding(
                bank_ids,
                texts,
                {one.rstrip(".!?"): self._having_its_words(banks, one) for one in sought[:SENTENCES_SOUGHT]},
            )
            apart = {*numbers, *(one.number for one in message), *erasing.derived_from(db, numbers)}
            return Related(
                same_text=tuple(one for one in memories.matching(db, holding) if one.number not in apart),
                rest_of_message=tuple(one for one in message if one.number not in numbers),
                rules=_rules_going_with(db, memories.with_numbers(numbers)),
            )

    def _having_its_words(self, banks: Sequence[str], sentence: str) -> list[int]:
        wanted = terms(sentence)
        return (
            self._store.search(
                banks,
                lambda indexes: [one for index in indexes for one in index.keywords.having_all(wanted, MOST_COPIES)],
            )
            if wanted
            else []
        )

    def was_erased(self, memory_id: str) -> bool:
        with self._database.reading() as db:
            return bool(kept_out.among(db, [memory_id]))

    def rules_after_an_edit(self, banks: Sequence[str], memory_id: str, text: str) -> list[RuleChange]:
        with self._database.reading() as db:
            return quoting_rules.affected(db, [self._store.memory(banks, memory_id).number], clean(text))

    def edit(self, banks: str | Sequence[str], memory_id: str, text: str) -> Erased:
        text = clean(text)
        if not 0 < len(text) <= LONGEST_EDIT:
            raise BackstoryError(
                f"A memory holds 1 to {LONGEST_EDIT:,} characters. Use `forget` to remove it, and `retain` "
                "for longer text."
            )
        if (memory := self._store.memory(banks, memory_id)).text == text:
            return Erased()
        if memory.from_team:
            raise Forbidden(f"{memory.author} wrote that, and only they can change it. Forgetting it hides it here.")
        with self._store.erasing() as (db, touched):
            memory, now = self._store.memory(banks, memory_id), self._store.clock()
            named = memories.matching(db, memories.copies_of(db, self._store.bank_ids(banks), memory))
            touched += self._store.banks([one.bank for one in named])
            numbers = [one.number for one in named]
            authorship.check(db, memories.with_numbers(numbers))
            at = max(next_version(one.edited_at, now) for one in named)
            erasing.edit(db, numbers, edited_at=at, **edited_columns(db, memory, text))
            kept_out.bury_sentences(db, marks_of(memory.text, text), now)
            learning.note_change(db, numbers, now, "Edited")
            erased = self._erased(db, len(numbers))
        for bank in touched:
            self._intake.publish(bank.id, numbers)
        return erased

    def forget(self, banks: str | Sequence[str], memory_ids: Sequence[str], *, whole: bool = False) -> Erased:
        """Erases these memories and, with `whole`, every other passage of their messages."""
        with self._store.erasing() as (db, touched):
            choose, bank_ids = memories.message_of if whole else memories.copies_of, self._store.bank_ids(banks)
            chosen = [choose(db, bank_ids, self._store.memory(banks, one)) for one in memory_ids]
            named = [memory for which in chosen for memory in memories.matching(db, which)]
            touched += self._store.banks([one.bank for one in named])
            authorship.check(db, which := memories.with_numbers([one.number for one in named]))
            self._keep_from_repeating(db, named)
            return self._erased(db, erasing.erase(db, which))

    def matching(self, banks: Sequence[str], words: str, before: datetime | None, limit: int) -> Doomed:
        """Returns what `forget_matching` would erase."""
        bank_ids = self._store.bank_ids(banks)
        with self._database.reading() as db:
            last = max((memories.last_number(db, one) for one in bank_ids), default=0)
            which = browsing.to_tidy(bank_ids, words.split(), before, last)
            titles = tuple(details.titled_with(db, bank_ids, words.split() * (before is None)).values())
            return Doomed(
                listing=memories.page(db, which, limit, 0),
                up_to=last,
                rules=_rules_going_with(db, which),
                titles=titles,
                log_entries=injections.count_with(db, banks, words.split()) if words and not before else 0,
            )

    def forget_matching(self, banks: Sequence[str], words: str, before: datetime | None, up_to: int) -> Erased:
        """Erases what has all the words and was said before then, unless it is pinned or came after `up_to`."""
        with self._store.erasing() as (db, touched):
            touched += self._store.banks(banks)
            which = browsing.to_tidy(self._store.bank_ids(banks), words.split(), before, up_to)
            if words:  # What is only old may well be said again.
                self._keep_from_repeating(db, memories.matching(db, which))
            quoting_log.before_erasing(db, (), words)
            titled = details.titled_with(db, self._store.bank_ids(banks), words.split() * (before is None))
            details.drop_titles(db, tables.documents.c.id.in_(titled))
            return self._erased(db, erasing.erase(db, which))

    def rules_going_with(self, banks: str | Sequence[str], document: str | None = None) -> tuple[Rule, ...]:
        """Returns the rules that would change if that document, or else all that these banks hold, were erased."""
        name = document and self._store.document_name(banks, document)
        with self._database.reading() as db:
            return _rules_going_with(db, memories.in_banks(self._store.bank_ids(banks), name))

    def forget_document(self, banks: str | Sequence[str], document: str) -> Erased:
        with self._store.erasing() as (db, touched):
            which = memories.in_banks(self._store.bank_ids(banks), self._store.document_name(banks, document))
            named = memories.matching(db, which)
            touched += self._store.banks(list({one.bank for one in named}))
            self._keep_from_repeating(db, [one for one in named if one.kind in ("message", "note")])
            return self._erased(db, _erase_returnably(db, which))

    def clear(self, name: str, types: Sequence[MemoryType] = ()) -> Erased:
        """Erase a bank's memories, and keep its profile, pages and rules."""
        with self._store.erasing() as (db, touched):
            touched.append(bank := self._store.bank(name))
            which = browsing.selected(db, [bank.id], Filter(types=tuple(types)))
            if set(types) != {"observation"}:  # Members hold no observations.
                note_emptied(db, name)
            return self._erased(db, _erase_here_alone(db, which))

    def erase_source(self, bank: str, start: str) -> int:
        """Erases the documents whose names have this start, in such a way that they can be read again."""
        with self._store.erasing() as (db, touched):
            touched += self._store.banks(bank)
            return sum(erasing.drop(db, memories.in_documents(found.id, start)) for found in touched)

    def delete_bank(self, name: str) -> Erased:
        with self._store.erasing() as (db, touched):
            touched.append(bank := self._store.bank(name))
            rule_ids = [rule.id for rule in rules.in_banks(db, [name])]
            copies.leave_rules(db, rule_ids)
            for rule_id in rule_ids:
                kept_out.bury(db, [removed := RemovedRule(rule_id), Left(removed.key)])
                rules.delete(db, rule_id)
            erasing.expunge(db, theirs := list(feed.of_the_team(db, bank.id).values()))
            count = len(theirs) + _erase_here_alone(db, memories.in_banks([bank.id]))
            _leave_what_would_return(db, name)
            kept_out.bury_row(db, tables.banks, bank_store.created_at(db, bank.id), bank.id)
            note_emptied(db, name)
            bank_store.delete(db, bank.id)
            return self._erased(db, count)

    def tell_at_a_prompt(self, erased: Erased) -> int:
        """Saves the changes to rules for the next prompt, for a caller that can return only the count."""
        if erased.rules:
            self._database.write(news.add, erased.rules)
        return erased.count

    def _erased(self, db: Connection, count: int) -> Erased:
        changed = quoting_rules.changed_in_this_transaction(db)
        return Erased(count=count, rules=tuple(changed), set_aside=tuple(map(str, self._database.set_aside())))

    def _keep_from_repeating(self, db: Connection, named: Sequence[Memory]) -> None:
        kept_out.bury_sentences(db, {mark for memory in named for mark in marks_of(memory.text)}, self._store.clock())


def edited_columns(db: Connection, memory: Memory, text: str) -> dict[str, object]:
    touched_files = [file for file in memory.files if file not in memory.text]
    lesson = "\n".join(stated.after_an_edit(db, memory, text)) or None
    return text_columns(text, memory.said_at, touched_files) | {"lesson": lesson, "typed": memory.typed and ""}


def _rules_going_with(db: Connection, which: ColumnElement[bool]) -> tuple[Rule, ...]:
    numbers = [row.number for row in memories.names(db, which)]
    changes = quoting_rules.affected(db, [*numbers, *erasing.derived_from(db, numbers)])
    return tuple(rules.with_ids(db, [one.id for one in changes]))


def _erase_here_alone(db: Connection, which: ColumnElement[bool]) -> int:
    """Erases memories but not their copies: emptying a bank at one end must not erase what the other end holds."""
    copies.leave(db, which)
    kept_out.mark(db, Left, {name for row in memories.names(db, which) for name in (row.id, lasting_key(row))})
    return _erase_returnably(db, which)


def _leave_what_would_return(db: Connection, bank: str) -> None:
    known = links.every(db)
    if link := links.of(known, bank, is_project=False):
        # A copy does not say which bank it came from, so it is left only if no other bank can have sent it.
        sharing = [one for one in known.values() if (one.server, one.remote_bank) == (link.server, link.remote_bank)]
        if len(sharing) == 1:
            copies.leave_waiting(db, link)


def _erase_returnably(db: Connection, which: ColumnElement[bool]) -> int:
    authorship.check(db, which)
    erasing.let_return(db, which)
    return erasing.erase(db, which)
