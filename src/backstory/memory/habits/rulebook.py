"""Rules, which the user has written down, and lessons, which they only said."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from operator import attrgetter

from sqlalchemy import Connection

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import LONGEST_RULE, Rule, Undo
from backstory.core.home import Home
from backstory.core.records import NEVER, NOTES, USER, Memory, next_version
from backstory.memory.embedding import Embedding
from backstory.memory.habits import lessons, quoting, stated
from backstory.memory.habits.learned import Learned
from backstory.storage import banks as bank_store
from backstory.storage import copies, habits, injections, kept_out, memories, news, rules
from backstory.storage.store import Store
from backstory.storage.tombstones import RemovedRule, RetiredLessonId, Rewording, Tombstone, WithdrawnRule
from backstory.text import shell
from backstory.text.clean import clean, label

EVIDENCE, MESSAGES_SEARCHED, FEWEST_QUOTED_WORDS = 5, 400, 3
_STORED = ("id", "text", "command", "path", "deny", "confirmed", "author", "created_at", "edited_at")
_effect = attrgetter("bank", "text", "command", "path", "deny", "confirmed")


class Rulebook:
    def __init__(self, store: Store, home: Home, embedding: Embedding) -> None:
        self._store, self._database = store, store.database
        self._home, self.learned = home, Learned(store, embedding)

    def rules(self, banks: Sequence[str]) -> list[Rule]:
        return self._database.read(rules.in_banks, banks)

    def lessons(self, banks: Sequence[str], *, is_urgent: bool = False) -> list[Rule]:
        """Returns the lessons, the best first, without those that have become rules or are marked as not helpful."""
        return [one for one in self._every_lesson(banks, is_urgent=is_urgent) if not one.unhelpful]

    def _every_lesson(self, banks: Sequence[str], *, is_urgent: bool = False) -> list[Rule]:
        if not (learned := self.learned.lessons(banks, is_urgent=is_urgent)):
            return []
        confirmed = [rule for rule in self.rules(banks) if rule.confirmed]
        if marked := self._database.read(habits.unhelpful_among, [one for lesson in learned for one in lesson.sources]):
            learned = [
                replace(lesson, unhelpful=ids)
                if (ids := tuple(filter(None, map(marked.get, lesson.sources))))
                else lesson
                for lesson in learned
            ]
        return [lesson for lesson in learned if not any(_settles(rule, lesson) for rule in confirmed)]

    def listed(self, banks: Sequence[str]) -> list[Rule]:
        """Returns rules, then lessons, each with its evidence and the other projects where it was said too."""
        with self._database.reading() as db:
            others = [bank.name for bank in bank_store.every(db) if bank.name not in (*banks, NOTES)]
        elsewhere = {(memory.bank, lessons.stance(memory.lesson or "")) for memory in self.learned.stated(others)}
        found = self.rules(banks)
        for lesson in self._every_lesson(banks):
            this = lessons.stance(lesson.text)
            found.append(
                replace(lesson, also_in=tuple(sorted({bank for bank, other in elsewhere if this.agrees_with(other)})))
            )
        with self._database.reading() as db:
            said = memories.numbered(db, [number for rule in found for number in rule.sources[:EVIDENCE]])
        return [
            replace(rule, evidence=tuple(said[one] for one in rule.sources[:EVIDENCE] if one in said)) for rule in found
        ]

    def teach(self, bank: str, quotes: Sequence[str]) -> Rule:
        """Saves what an agent judges to be a standing wish: a suggestion, or a sentence that the user typed."""
        suggested = [
            (number, one.wish if sentence == one.text else sentence)
            for one in self.lessons([bank])
            for number, _, sentence in one.said
            if any(_names(quote, one, sentence) for quote in quotes)
        ]
        with self._database.writing() as db:
            memory, lesson = self._taught(db, bank, quotes, suggested[:1])
            quoting.judge(db, memory, lesson)
        self.learned.outdate()
        saved = (one for one in self.learned.lessons([bank]) if one.is_saved and memory.number in one.sources)
        if not (rule := max(saved, key=lambda one: lesson in one.text, default=None)):
            raise BackstoryError("The user has since said otherwise, so that is no standing wish.")
        undo = f"`backstory rule remove {rule.short_id}` undoes that."
        self._database.write(news.add, [f"Your agent saved a standing wish of yours, [{rule.short_id}]. {undo}"])
        return rule

    def _taught(
        self, db: Connection, bank: str, quotes: Sequence[str], suggested: Sequence[tuple[int, str]]
    ) -> tuple[Memory, str]:
        for number, sentence in suggested:
            for memory in memories.numbered(db, [number]).values():
                if memory.speaker == USER and not memory.from_team and quoting.is_in(sentence, memory.text):
                    return memory, quoting.teach(db, memory, sentence, is_suggested=True)
        quotes = [one for one in quotes if len(one.split()) >= FEWEST_QUOTED_WORDS]
        for memory in habits.last_from_the_user(db, self._store.bank(bank).id, MESSAGES_SEARCHED):
            quote = next((one for one in quotes if quoting.is_in(one, memory.text)), None)
            if quote and (lesson := quoting.teach(db, memory, quote)):
                return memory, lesson
        raise NotFound(
            f"The user has not typed those words lately. Give a suggestion's id, or quote {FEWEST_QUOTED_WORDS} or "
            "more of their own words exactly. What they pasted does not count."
        )

    def get(self, banks: Sequence[str], rule_id: str) -> Rule:
        start = rule_id.strip("[] ").lower()
        every = (*self.rules(banks), *self._every_lesson(banks)) if len(start) > 3 else ()
        found = [rule for rule in every if rule.id.startswith(start)]
        # A lesson takes a new id when it is said again.
        found = found or [rule for rule in every if any(one.startswith(start) for one in rule.ids)]
        if len(found) != 1:
            raise NotFound(
                f"{len(found) or 'No'} rules or lessons here have the id {rule_id!r}. `backstory rule list` shows ids."
            )
        return found[0]

    def add(
        self, bank: str, text: str, command: str | None = None, path: str | None = None, deny: bool = False
    ) -> Rule:
        new = Rule(id=str(uuid.uuid4()), bank=bank, text=text, created_at=self._store.clock(), confirmed=True)
        known = (rule for rule in self.rules([bank]) if (rule.text, rule.command, rule.path) == (text, command, path))
        rule = next(known, new)
        return self.save(replace(rule, command=command, path=path, deny=deny or rule.deny))

    def confirm(
        self,
        banks: Sequence[str],
        rule_id: str,
        command: str | None = None,
        path: str | None = None,
        deny: bool = False,
        into: str | None = None,
    ) -> Rule:
        rule = self.get(banks, rule_id)
        if command or path:
            rule = replace(rule, command=command, path=path)
        elif deny:
            _check_that_it_can_deny(rule)
        return self.save(replace(_as_a_rule(rule, self._store.clock()), deny=deny or rule.deny, bank=into or rule.bank))

    def edit(
        self, banks: Sequence[str], rule_id: str, text: str, trigger: tuple[str | None, str | None, bool] | None = None
    ) -> Rule:
        """Changes a rule's wording and, with `trigger`, its command, its path and whether it denies.

        A lesson becomes a rule. If the user words it anew, it is dismissed in its old words.
        """
        rule, now = self.get(banks, rule_id), self._store.clock()
        command, path, deny = trigger or (rule.command, rule.path, rule.deny and rule.confirmed)
        if deny and command and command == rule.command:
            _check_that_it_can_deny(rule)
        edited = _tidied(replace(_as_a_rule(rule, now), text=text, command=command, path=path, deny=deny, author=None))
        if edited.text == rule.wording:
            return self.save(edited)
        dismissed = self._behind(banks, rule)
        with self._database.writing() as db:
            _dismiss(db, *dismissed)
            return self._save(db, replace(edited, edited_at=next_version(rule.edited_at, now)))

    def undo_for(self, banks: Sequence[str], rule_id: str) -> Undo:
        marks, dismissed = self._behind(banks, rule := self.get(banks, rule_id))
        with self._database.reading() as db:
            said = memories.numbered(db, [*rule.sources, *(one.number for one in dismissed)])
            keys = {RemovedRule(rule.id).key, *marks, *(RetiredLessonId(one.id).key for one in said.values())}
            for one in (one for one in dismissed if one.number in said):
                keys |= kept_out.lesson_keys(said[one.number], one.lesson or "")
            return Undo(
                rule=rule,
                is_stored=bool(rules.with_ids(db, [rule.id])),
                memories=tuple(said.values()),
                keys=tuple(keys - kept_out.among(db, keys)),
                indexes=_indexes(db, banks),
            )

    def put_back(self, saved: Undo, changed_to: Rule | None) -> None:
        """Undoes a change that gave `changed_to`, or a removal. It refuses if that could undo anything else too."""
        rule = saved.rule
        with self._database.writing() as db:
            now = memories.numbered(db, [one.number for one in saved.memories]).values()
            is_intact = {(one.id, one.text) for one in now} == {(one.id, one.text) for one in saved.memories}
            if not is_intact or _indexes(db, list(saved.indexes)) != saved.indexes:
                raise BackstoryError("That cannot be undone, since a memory has been edited or forgotten meanwhile.")
            if list(map(_effect, rules.with_ids(db, [rule.id]))) != ([_effect(changed_to)] if changed_to else []):
                raise BackstoryError("That cannot be undone, since the rule has been changed again or removed.")
            bank_id = self._store.bank(rule.bank).id
            kept_out.lift(db, saved.keys)
            stated.restore(db, saved.memories)
            rewordings = [one for one in kept_out.of_kind(db, Rewording) if one.rule == rule.id]
            if saved.is_stored:
                last = max((one.at for one in rewordings), default=NEVER)
                is_outdated = last > (rule.edited_at or NEVER)
                self._save(
                    db, replace(rule, edited_at=next_version(last, self._store.clock())) if is_outdated else rule
                )
            else:
                # No tombstone is left, since the user may confirm the lesson again under the same id.
                kept_out.lift(db, rewordings)
                copies.erase_rule(db, rule.id)
                rules.delete(db, rule.id)
                self._store.note_change(db, bank_id)
                self._database.request_scrub(with_the_log=False)
        self.learned.outdate()
        self.mark_whether_any_denies()
        self._database.scrub()

    def save(self, rule: Rule) -> Rule:
        return self._database.write(self._save, _tidied(rule))

    def _save(self, db: Connection, rule: Rule) -> Rule:
        is_reworded = any(one.text != rule.text for one in rules.with_ids(db, [rule.id]))
        if kept_out.bury(db, [Rewording(rule.edited_at, rule.id)] if rule.edited_at else []) or is_reworded:
            injections.drop_wording(db, citing=rule.short_id)
            self._database.request_scrub(with_the_log=False)
            self._database.after_commit(self._database.scrub)
        bank_id = bank_store.ensure(db, rule.bank, self._store.clock()).id
        values = {name: getattr(rule, name) for name in _STORED}
        rules.save(db, bank_id=bank_id, source=next(iter(rule.sources), None), **values)
        self._store.note_change(db, bank_id)
        if rule.deny:
            self._home.denying.touch(0o600)
        else:
            self._database.after_commit(self.mark_whether_any_denies)
        return rule

    def remove(self, banks: Sequence[str], rule_id: str) -> Rule:
        """Removes a rule or a lesson. A lesson's memories stay, but teach nothing any more."""
        rule = self.get(banks, rule_id)
        dismissed = self._behind(banks, rule)
        with self._store.erasing() as (db, _):
            _dismiss(db, *dismissed)
            self._delete(db, rule, RemovedRule(rule.id))
        self.mark_whether_any_denies()
        return rule

    def withdraw(self, rule: Rule, *, reworded_at: datetime | None = None) -> None:
        """Removes a rule that its author has taken out of the shared bank, or whose new wording has not come."""
        with self._store.erasing() as (db, _):
            self._delete(
                db, rule, Rewording(reworded_at, rule.id) if reworded_at else WithdrawnRule(rule.id, rule.bank)
            )
        self.mark_whether_any_denies()

    def _behind(self, banks: Sequence[str], rule: Rule) -> tuple[list[str], list[Memory]]:
        """Returns the keys of the habits, and the stated lessons, that a rule was made from or that it stands in for.

        Working out the lessons takes locks of its own, so call it before the transaction.
        """
        behind = [one for one in self.learned.lessons(banks) if rule.id in one.ids or _is_made_of(rule, one)]
        ids = {name for one in behind for name in one.ids}
        marks = [mark for one in behind for mark in self.learned.marks_of(one)]
        said = [] if (rule.command or rule.path) and not rule.sources else self.learned.stated(banks)
        return marks, [one for one in said if one.id in ids or lessons.is_the_same(rule.text, one.lesson or "")]

    def _delete(self, db: Connection, rule: Rule, tombstone: Tombstone) -> None:
        kept_out.bury(db, [tombstone])
        rules.delete(db, rule.id)
        for bank in bank_store.named(db, [rule.bank]):
            self._store.note_change(db, bank.id)

    def mark_whether_any_denies(self) -> None:
        """Keeps a file in place while any rule denies. It tells the hook that a call must wait for an answer."""
        with self._database.reading() as db, suppress(OSError):
            if not rules.any_denies(db):
                self._home.denying.unlink(missing_ok=True)
            elif not self._home.denying.exists():
                self._home.denying.touch(0o600)


def _indexes(db: Connection, banks: Sequence[str]) -> dict[str, str]:
    return {bank.name: bank.index_name for bank in bank_store.named(db, banks)}


def _dismiss(db: Connection, marks: Sequence[str], said: Sequence[Memory]) -> None:
    kept_out.bury(db, marks)
    stated.dismiss(db, said)


def _check_that_it_can_deny(rule: Rule) -> None:
    if rule.kind == "mistake" and not rule.can_deny:
        raise BackstoryError("That would deny the command that works, too. Name a narrower one, as with --command.")


def _names(quote: str, suggestion: Rule, sentence: str) -> bool:
    if quote.strip("[] ").lower() in (suggestion.short_id, suggestion.id):
        return sentence == suggestion.text
    return quoting.is_in(quote, sentence) and (
        len(quote.split()) >= FEWEST_QUOTED_WORDS or quoting.is_in(sentence, quote)
    )


def _settles(rule: Rule, lesson: Rule) -> bool:
    """Tells whether a rule makes a lesson needless. One with a trigger is not briefed, so it covers only its own."""
    if _is_made_of(rule, lesson):
        return True
    if rule.id in lesson.ids or lesson.kind == "mistake":
        return rule.id in lesson.ids or rule.command == lesson.command
    stands_in = not (rule.command or rule.path) or rule.text == lesson.text
    ends_it = rule.created_at > lesson.created_at and lessons.stance(rule.text).ends(lessons.stance(lesson.text))
    return ends_it or (stands_in and lessons.is_the_same(rule.text, lesson.text))


def _is_made_of(rule: Rule, lesson: Rule) -> bool:
    """Compares words, since a lesson's id changes when the memory that gave it is forgotten."""
    return rule.text == lesson.wording


def _as_a_rule(lesson: Rule, now: datetime) -> Rule:
    lesson = lesson if lesson.confirmed else replace(lesson, created_at=now)
    return replace(
        lesson,
        text=lesson.wording,
        kind="stated",
        is_plain=False,
        is_saved=False,
        is_a_guess=False,
        can_deny=False,
        unhelpful=(),
        confirmed=True,
    )


def _tidied(rule: Rule) -> Rule:
    """Returns the rule redacted and on one line, and refuses one that could not work."""
    rule = replace(rule, text=" ".join(clean(rule.text).split()))
    if not 0 < len(rule.text) <= LONGEST_RULE:
        raise BackstoryError(f"A rule holds 1 to {LONGEST_RULE} characters. Say it in a sentence or two.")
    if rule.deny and not (rule.command or rule.path):
        raise BackstoryError("A rule can deny only what it names. Add --command or --path.")
    for trigger in (rule.command, rule.path):
        if trigger is not None and (not trigger.strip() or label(trigger) != " ".join(trigger.split())):
            raise BackstoryError(
                "A rule's command or path needs 1 to 200 characters, and nothing that looks like a secret."
            )
    if rule.command and (re.search(r"[;&|]", rule.command) or not list(shell.commands(rule.command))):
        raise BackstoryError("A rule names one command, such as 'git push -f'. Add a rule for each.")
    return rule
