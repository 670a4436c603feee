"""All that a bank's history teaches. It is worked out from the memories, and kept only until they change."""

import shlex
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from backstory.core.guidance import Rule
from backstory.core.records import USER, Memory
from backstory.memory.habits import lessons, stated
from backstory.memory.habits.mistakes import mistakes
from backstory.memory.habits.repeats import Said, repeats
from backstory.storage import habits, kept_out, memories, passages
from backstory.storage.banks import Bank
from backstory.storage.index.banks import BankIndex
from backstory.storage.store import Store
from backstory.storage.tombstones import DismissedLesson
from backstory.storage.values import microseconds
from backstory.text import shell
from backstory.text.lessons import holds_for_good, literals
from backstory.text.rivals import rivals
from backstory.text.typed import within

LESSONS_READ, MESSAGES_READ, SMALL_BANK = 500, 2000, 3000
AFTER_THE_PROMPT_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Habit:
    rule: Rule
    marks: frozenset[str]  # The keys that dismiss it.
    edited: frozenset[str]  # The ids of those of its memories that were edited.


@dataclass(frozen=True, slots=True)
class _OfABank:
    last_number: int
    state: object
    stated: list[Memory]  # One for each lesson.
    habits: list[Habit]


class Learned:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._lock, self._known = threading.RLock(), dict[int, _OfABank]()
        self._merged: dict[tuple[str, ...], tuple[list[_OfABank], list[Rule]]] = {}
        self._due: set[str] = set()
        self._task = store.scheduler.add("habits", self._prepare, keeps_awake=False)

    def lessons(self, banks: Sequence[str], *, is_urgent: bool = False) -> list[Rule]:
        """Returns the lessons, best first. If `is_urgent`, the latest turns may be left out, but no erasure is."""
        parts = [self._of(bank, is_urgent) for bank in self._store.banks(banks)]
        known, found = self._merged.get(tuple(banks), ([], []))
        if list(map(id, known)) != list(map(id, parts)):
            found = self._merge(banks, parts)
            self._merged[tuple(banks)] = parts, found
        return found

    def stated(self, banks: Sequence[str]) -> list[Memory]:
        with self._database.reading() as db:
            return [one for bank in self._store.banks(banks) for one in _stated(db, bank.id)]

    def marks_of(self, rule: Rule) -> frozenset[str]:
        found = (one for bank in self._store.banks(rule.bank) for one in self._of(bank, False).habits)
        return frozenset(mark for one in found if set(rule.ids) & set(one.rule.ids) for mark in one.marks)

    def _prepare(self) -> None:
        while self._due:
            self._store.right_of_way.give_way()
            self.lessons([self._due.pop()])

    def _of(self, bank: Bank, is_urgent: bool) -> _OfABank:
        with self._database.reading() as db:
            last_number, changes = habits.changes(db, bank.id, LESSONS_READ)
            state = (bank.name, bank.index_name, bank.dropped, changes)

            def current() -> _OfABank | None:
                known = self._known.get(bank.id)
                return (
                    known
                    if known and known.state == state and (is_urgent or known.last_number == last_number)
                    else None
                )

            if known := current():
                return known
            if is_urgent and (last_number or 0) > SMALL_BANK:
                # Finding repeated requests takes half a second, which no prompt should wait for.
                self._due.add(bank.name)
                self._task.wake(AFTER_THE_PROMPT_SECONDS)
                known = self._known[bank.id] = _learned(db, bank, -1, state, [*_mistaken(db, bank)])
                return known
            with self._lock:
                if not (known := current()):
                    found = [*_repeated(db, bank), *_mistaken(db, bank)]
                    known = self._known[bank.id] = _learned(db, bank, last_number, state, found)
                return known

    def _merge(self, banks: Sequence[str], parts: Sequence[_OfABank]) -> list[Rule]:
        found = lessons.merged([memory for part in parts for memory in part.stated])
        for habit in (one.rule for part in parts for one in part.habits):
            found = _with(found, habit)
        now = self._store.clock()
        return sorted(self._not_taken_back(banks, found), key=lambda rule: -lessons.weight(rule, now))

    def _not_taken_back(self, banks: Sequence[str], found: Sequence[Rule]) -> list[Rule]:
        """Drops the lessons that the user has taken back. A prompt may be waiting, so all are looked up at once."""
        suspects = (
            self._store.search(banks, lambda indexes: [_changes_to(one, indexes) for one in found]) if found else []
        )
        with self._database.reading() as db:
            later = memories.numbered(db, list(set[int]().union(*suspects)))
        return [
            lesson
            for lesson, numbers in zip(found, suspects, strict=True)
            if not any(_takes_back(later[number], lesson) for number in numbers if number in later)
        ]


def _changes_to(lesson: Rule, indexes: Sequence[BankIndex]) -> set[int]:
    if lesson.kind == "mistake":
        return set()
    about, since = lessons.stance(lesson.text).about, microseconds(lesson.created_at)
    found = (index.keywords.matching("terms", [*about, *rivals(about)], 8, changes_since=since) for index in indexes)
    return set[int]().union(*found).difference(lesson.sources)


def _takes_back(memory: Memory, lesson: Rule) -> bool:
    is_later = (memory.said_at, memory.number) > (lesson.created_at, lesson.sources[0])
    counts = memory.speaker == USER and not (memory.from_team or memory.true_until)
    return is_later and counts and lessons.takes_back(within(memory.text, memory.typed), lesson.text)


def _learned(db: Connection, bank: Bank, last_number: int, state: object, found: Sequence[Habit]) -> _OfABank:
    dismissed = kept_out.among(db, [mark for one in found for mark in one.marks])
    # An edit changes the words that a dismissal names. A habit of several such messages is the same one.
    named = {one.memory for one in kept_out.of_kind(db, DismissedLesson)} if any(one.edited for one in found) else set()
    kept = [one for one in found if dismissed.isdisjoint(one.marks) and len(one.edited & named) < 2]
    return _OfABank(last_number, state, _stated(db, bank.id), kept)


def _with(found: Sequence[Rule], habit: Rule) -> list[Rule]:
    """Adds a habit to the lessons. One stated in the same messages is the same, and the plainer wording stands."""
    about = lessons.stance(habit.text).about
    guesses = [one for one in found if one.is_a_guess and set(one.sources).isdisjoint(habit.sources)]
    return [*_with_stated([one for one in found if not one.is_a_guess], habit, about), *guesses]


def _with_stated(found: Sequence[Rule], habit: Rule, about: frozenset[str]) -> list[Rule]:
    same = [
        one
        for one in found
        if habit.kind == "repeated" and one.kind == "stated" and set(one.sources) & set(habit.sources)
        if len(about & lessons.stance(one.text).about) >= min(2, len(about))
    ]
    # Where they name values, such as a prefix, the wording that recurs may give a different one each time.
    if any(literals(one.text) for one in same):
        return list(found)
    if any(one.created_at > habit.created_at and lessons.overrules(one.text, habit.text) for one in found):
        return list(found)
    best = next((one for one in same if holds_for_good(one.text)), habit)
    same = [one for one in same if one is best or not holds_for_good(one.text)]
    sources = tuple(sorted({number for one in (habit, *same) for number in one.sources}, reverse=True))
    ids = tuple(dict.fromkeys(name for one in (habit, *same) for name in one.ids))
    best = replace(best, sources=sources, ids=ids, conversations=max(one.conversations for one in (habit, *same)))
    return [*(one for one in found if one not in same), best]


def _stated(db: Connection, bank_id: int) -> list[Memory]:
    return stated.one_by_one(db, passages.with_lessons(db, bank_id, LESSONS_READ))


def _repeated(db: Connection, bank: Bank) -> Iterator[Habit]:
    conversations = defaultdict[int, list[Said]](list)
    for number, document_id, text, typed in habits.said_by_the_user(db, bank.id, MESSAGES_READ):
        conversations[document_id].append(Said(number, within(text, typed)))
    found = repeats(list(conversations.values()))
    said = memories.numbered(db, [one.number for repeat in found for one in repeat.said])
    uses = Counter(one for repeat in found for one in repeat.said)
    for repeat in found:
        if sources := [(said[one.number], one.text) for one in repeat.said if one.number in said]:
            # The memory that has its very words comes first, as a rule that is made from it follows that one.
            sources.sort(key=lambda pair: repeat.text not in pair[1])
            # One clause can ask for several things, and must not stand for any of them alone.
            sources = [(one, words + repeat.text * (uses[Said(one.number, words)] > 1)) for one, words in sources]
            yield _habit(sources, kind="repeated", text=repeat.text, when=repeat.when)


def _mistaken(db: Connection, bank: Bank) -> Iterator[Habit]:
    for mistake in mistakes(db, bank.id):
        command, failures = shlex.join(mistake.misuse.pattern), memories.numbered(db, mistake.failures)
        text = f"`{command}` fails here with “{mistake.misuse.error}”. What works: `{mistake.way_round}`."
        can_deny = not shell.runs(mistake.way_round, command)
        if sources := [(failures[number], command) for number in mistake.failures if number in failures]:
            yield _habit(sources, kind="mistake", text=text, command=command, can_deny=can_deny)


def _habit(sources: Sequence[tuple[Memory, str]], **values: Any) -> Habit:
    """Builds a habit from its sources. Its id comes from the first of them, and so stays as it recurs."""
    ids = {memory.number: str(uuid.uuid5(uuid.UUID(memory.id), f"habit:{words}")) for memory, words in sources}
    rule = Rule(
        id=ids[min(ids)],
        ids=tuple(ids.values()),
        bank=sources[0][0].bank,
        created_at=max(memory.said_at for memory, _ in sources),
        conversations=len({memory.document for memory, _ in sources}),
        sources=tuple(ids),
        **values,
    )
    marks = frozenset(key for one, words in sources for key in kept_out.lesson_keys(one, f"habit:{words}"))
    return Habit(rule, marks, frozenset(one.id for one, _ in sources if one.edited_at))
