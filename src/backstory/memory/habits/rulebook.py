"""Rules, which the user has written down, and lessons, which they only said."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.home import Home
from backstory.core.records import NOTES, USER, Memory, Rule
from backstory.memory.habits import lessons
from backstory.storage import banks as bank_store
from backstory.storage import kept_out, memories, passages, rules
from backstory.storage.erasing import LONGEST_RULE
from backstory.storage.index.banks import BankIndex
from backstory.storage.store import Store
from backstory.storage.tables import microseconds
from backstory.text import shell
from backstory.text.clean import clean, label
from backstory.text.rivals import rivals

# Of each bank's latest lessons.
CONSIDERED = 500


class Rulebook:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._database = store, store.database
        self._home = home

    def rules(self, banks: Sequence[str]) -> list[Rule]:
        with self._database.reading() as db:
            return rules.in_banks(db, banks)

    def lessons(self, banks: Sequence[str], limit: int = CONSIDERED) -> list[Rule]:
        """The best first, without those that have become rules."""
        confirmed = self.rules(banks)
        stances = [lessons.stance(rule.text) for rule in confirmed]
        standing = []
        for lesson in lessons.merged(self._said(banks), self._store.clock()):
            this = lessons.stance(lesson.text)
            settled = any(
                (this.agrees_with(stance) and _replaces(rule, lesson))
                or (rule.confirmed and stance.ends(this) and rule.created_at > lesson.created_at)
                for rule, stance in zip(confirmed, stances, strict=True)
            )
            if not settled and not self._was_taken_back(banks, lesson):
                standing.append(lesson)
            if len(standing) == limit:
                break
        return standing

    def listed(self, banks: Sequence[str]) -> list[Rule]:
        """Rules, then lessons, each with the other projects where it was said too."""
        with self._database.reading() as db:
            others = [bank.name for bank in bank_store.every(db) if bank.name not in (*banks, NOTES)]
        elsewhere = {(memory.bank, lessons.stance(memory.lesson or "")) for memory in self._said(others)}
        found = self.rules(banks)
        for lesson in self.lessons(banks):
            this = lessons.stance(lesson.text)
            found.append(
                replace(lesson, also_in=tuple(sorted({bank for bank, other in elsewhere if this.agrees_with(other)})))
            )
        return found

    def get(self, banks: Sequence[str], rule_id: str) -> Rule:
        start = rule_id.strip("[] ").lower()
        found = [
            rule for rule in (*self.rules(banks), *self.lessons(banks)) if len(start) > 3 and rule.id.startswith(start)
        ]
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
        trigger = (
            {"command": command, "path": path} if command or path else {"command": rule.command, "path": rule.path}
        )
        return self.save(
            replace(
                rule,
                command=trigger["command"],
                path=trigger["path"],
                deny=deny or rule.deny,
                confirmed=True,
                bank=into or rule.bank,
            )
        )

    def save(self, rule: Rule) -> Rule:
        rule = replace(rule, text=" ".join(clean(rule.text).split()))
        _check(rule)
        with self._database.writing() as db:
            bank_id = bank_store.ensure(db, rule.bank, self._store.clock()).id
            values = {
                name: getattr(rule, name)
                for name in ("id", "text", "command", "path", "deny", "confirmed", "author", "created_at")
            }
            rules.save(db, bank_id=bank_id, source=next(iter(rule.sources), None), **values)
            if rule.deny:
                self._home.denying.touch(0o600)
        return rule

    def remove(self, banks: Sequence[str], rule_id: str) -> Rule:
        """A lesson's memories stay, but teach nothing any more."""
        rule = self.get(banks, rule_id)
        this, has_trigger = lessons.stance(rule.text), bool(rule.command or rule.path)
        with self._store.erasing() as (db, _):
            rules.delete(db, rule.id)
            kept_out.bury(db, [f"rule:{rule.id}"])
            said = [] if has_trigger and not rule.sources else self._said(banks)
            numbers = [memory.number for memory in said if this.agrees_with(lessons.stance(memory.lesson or ""))]
            for memory in memories.numbered(db, numbers).values():
                lines = (memory.lesson or "").split("\n")
                dismissed = [line for line in lines if this.agrees_with(lessons.stance(line))]
                kept_out.bury(db, (kept_out.lesson_key(memory.id, line) for line in dismissed))
                memories.update(
                    db, [memory.number], lesson="\n".join(one for one in lines if one not in dismissed) or None
                )
        self.mark_whether_any_denies()
        return rule

    def mark_whether_any_denies(self) -> None:
        """The hook goes by this file, which tells it that a call must wait for an answer."""
        with self._database.reading() as db, suppress(OSError):
            if not rules.any_denies(db):
                self._home.denying.unlink(missing_ok=True)
            elif not self._home.denying.exists():
                self._home.denying.touch(0o600)

    def _said(self, banks: Sequence[str]) -> list[Memory]:
        with self._database.reading() as db:
            found = [passages.with_lessons(db, bank.id, CONSIDERED) for bank in self._store.banks(banks)]
        return [one for some in found for memory in some for one in lessons.one_by_one(memory)]

    def _was_taken_back(self, banks: Sequence[str], lesson: Rule) -> bool:
        about, since = lessons.stance(lesson.text).about, microseconds(lesson.created_at)
        wanted = [*about, *rivals(about)]

        def changes(indexes: list[BankIndex]) -> list[int]:
            return [
                number
                for index in indexes
                for number in index.keywords.matching("terms", wanted, 8, changes_since=since)
            ]

        numbers = set(self._store.search(banks, changes)).difference(lesson.sources)
        with self._database.reading() as db:
            later = memories.numbered(db, list(numbers)).values()
        return any(
            lessons.takes_back(memory.text, lesson.text)
            for memory in later
            if memory.speaker == USER
            and not memory.true_until
            and (memory.said_at, memory.number) > (lesson.created_at, lesson.sources[0])
        )


def _replaces(rule: Rule, lesson: Rule) -> bool:
    """A rule with a trigger is not in the briefing, so it stands in only for the lesson that it was made from."""
    return rule.confirmed and (not (rule.command or rule.path) or rule.text == lesson.text)


def _check(rule: Rule) -> None:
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
