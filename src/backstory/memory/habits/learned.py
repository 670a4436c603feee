"""All that a bank's history teaches. It is worked out from the memories, and kept only until they change."""

import shlex
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from backstory.core.guidance import Rule
from backstory.core.records import USER, Memory
from backstory.memory.embedding import Embedding
from backstory.memory.habits import lessons, stated, unquoted
from backstory.memory.habits.mistakes import mistakes
from backstory.memory.habits.repeats import Said, meanings, repeats
from backstory.memory.habits.request_clauses import Request, requests_in
from backstory.models.embedder import Embedder
from backstory.storage import habits, kept_out, memories, passages
from backstory.storage.banks import Bank
from backstory.storage.index.banks import BankIndex
from backstory.storage.store import Store
from backstory.storage.tombstones import DismissedLesson
from backstory.storage.values import microseconds
from backstory.text import shell
from backstory.text.lessons import lessons_in, literals
from backstory.text.orders import is_the_users_own
from backstory.text.rivals import rivals
from backstory.text.typed import within

LESSONS_READ, MESSAGES_READ, SMALL_BANK = 500, 1500, 400
FAILURES_READ, AFTER_THE_PROMPT_SECONDS = 600, 2
LONGEST_PROMPT, MOST_REQUESTS, REPEATS = 700, 8, 0.7  # The last is a cosine.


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
    def __init__(self, store: Store, embedding: Embedding) -> None:
        self._store, self._database, self._embedding = store, store.database, embedding
        self._lock, self._known = threading.RLock(), dict[int, _OfABank]()
        self._merged: dict[tuple[str, ...], tuple[list[_OfABank], list[Rule]]] = {}
        self._due, self._judged = set[str](), 0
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

    def outdate(self) -> None:
        self._judged += 1

    def repeated_by(self, prompt: str, suggestions: Sequence[Rule]) -> Rule | None:
        """Returns the suggestion that the prompt asks for once more, if any."""
        asked = requests_in(prompt[:LONGEST_PROMPT])[:MOST_REQUESTS] if suggestions else ()
        if not (asked and (embedder := self._embedding.embedder)):
            return None
        said = [(one, request) for one in suggestions for request in _requests_of(one)]
        cosines = meanings(embedder, [one.text for one in asked]) @ meanings(embedder, [one.text for _, one in said]).T
        cosines *= np.array([one.refuses for one in asked])[:, None] == [one.refuses for _, one in said]
        return said[cosines.max(axis=0).argmax()][0] if cosines.max(initial=0) >= REPEATS else None

    def _prepare(self) -> None:
        while self._due:
            self._store.right_of_way.give_way()
            self.lessons([self._due.pop()])

    def _of(self, bank: Bank, is_urgent: bool) -> _OfABank:
        with self._database.reading() as db:
            last_number, changes = habits.changes(db, bank.id, LESSONS_READ)
            embedder = self._embedding.embedder
            is_urgent &= (last_number or 0) > SMALL_BANK
            state = (bank.name, bank.index_name, bank.dropped, changes, self._judged, embedder is None)

            def current() -> _OfABank | None:
                known = self._known.get(bank.id)
                return (
                    known
                    if known and known.state == state and (is_urgent or known.last_number == last_number)
                    else None
                )

            if known := current():
                return known
            if is_urgent:
                # Finding repeated requests takes seconds, which no prompt should wait for.
                self._due.add(bank.name)
                self._task.wake(AFTER_THE_PROMPT_SECONDS)
                known = self._known[bank.id] = _learned(db, bank, -1, state, [*_mistaken(db, bank)])
                return known
            with self._lock:
                if not (known := current()):
                    found = [*(_repeated(db, bank, embedder) if embedder else ()), *_mistaken(db, bank)]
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


def _requests_of(suggestion: Rule) -> list[Request]:
    found = requests_in(suggestion.text)
    return [one for one in found if one.text == suggestion.gist] or list(found)


def _changes_to(lesson: Rule, indexes: Sequence[BankIndex]) -> set[int]:
    if lesson.kind == "mistake":
        return set()
    about, since = lessons.stance(lesson.gist or lesson.text).about, microseconds(lesson.created_at)
    found = (index.keywords.matching("terms", [*about, *rivals(about)], 8, changes_since=since) for index in indexes)
    return set[int]().union(*found).difference(lesson.sources)


def _takes_back(memory: Memory, lesson: Rule) -> bool:
    is_later = (memory.said_at, memory.number) > (lesson.created_at, lesson.sources[0])
    counts = memory.speaker == USER and not (memory.from_team or memory.true_until)
    counts = counts and not (lesson.in_force and not is_the_users_own(memory.text, memory.text))
    return is_later and counts and lessons.takes_back(within(memory.text, memory.typed), lesson.gist or lesson.text)


def _learned(db: Connection, bank: Bank, last_number: int, state: object, found: Sequence[Habit]) -> _OfABank:
    dismissed = kept_out.among(db, [mark for one in found for mark in one.marks])
    # An edit changes the words that a dismissal names. A habit of several such messages is the same one.
    named = {one.memory for one in kept_out.of_kind(db, DismissedLesson)} if any(one.edited for one in found) else set()
    kept = [one for one in found if dismissed.isdisjoint(one.marks) and len(one.edited & named) < 2]
    return _OfABank(last_number, state, _stated(db, bank.id), kept)


def _with(found: Sequence[Rule], habit: Rule) -> list[Rule]:
    """Adds a habit to the lessons. A lesson that was stated in one of its sentences is the same, and stands for it."""
    if any(
        one.created_at > habit.created_at and lessons.overrules(one.text, habit.gist) for one in found if habit.gist
    ):
        return list(found)
    same = [
        one
        for one in found
        if one.kind == "stated"
        and any(number in one.sources and (text in one.text or one.text in text) for number, _, text in habit.said)
    ]
    if not same:
        return [*found, habit]
    # Where they name values, such as a prefix, the wording that recurs may give a different one each time.
    if any(literals(one.text) for one in same):
        return list(found)
    best = max(same, key=lambda one: one.in_force)
    if best.is_plain and not best.is_saved:
        return list(found)  # Its count is of the times that it was ordered.
    merging = [best, habit, *(one for one in same if not one.in_force)]
    joined = replace(
        best,
        kind=best.kind if lessons_in(best.text) else "repeated",
        sources=tuple(dict.fromkeys(number for one in merging for number in one.sources)),
        ids=tuple(dict.fromkeys(name for one in merging for name in one.ids)),
        said=tuple(dict.fromkeys(said for one in merging for said in one.said)),
        conversations=max(one.conversations for one in merging),
    )
    return [*(one for one in found if one not in merging), joined]


def _stated(db: Connection, bank_id: int) -> list[Memory]:
    return stated.one_by_one(db, passages.with_lessons(db, bank_id, LESSONS_READ))


def _repeated(db: Connection, bank: Bank, embedder: Embedder) -> Iterator[Habit]:
    conversations = defaultdict[int, list[Said]](list)
    for number, document_id, text, typed in habits.said_by_the_user(db, bank.id, MESSAGES_READ):
        conversations[document_id].append(Said(number, within(text, typed)))
    found = repeats(embedder, list(conversations.values())) if len(conversations) > 1 else []
    stored = memories.numbered(db, [one.number for repeat in found for one in repeat])
    for repeat in found:
        # The memory with its very words comes first, as a rule that is made from it follows that one.
        if asked := [(stored[one.number], one.request) for one in repeat if one.number in stored]:
            yield _habit(
                [(memory, request.text) for memory, request in asked],
                kind="repeated",
                text=asked[0][1].sentence,
                gist=asked[0][1].text,
                is_mixed=len(requests_in(asked[0][1].sentence)) > 1,
                said=tuple((memory.number, memory.said_at, request.sentence) for memory, request in asked),
            )


def _mistaken(db: Connection, bank: Bank) -> Iterator[Habit]:
    failed = habits.failures(db, bank.id, FAILURES_READ)
    for slip in unquoted.slips(db, failed):
        if sources := [(one, unquoted.NAME) for one in memories.numbered(db, slip.failures).values()]:
            yield _habit(sources, kind="mistake", text=slip.text)
    for mistake in mistakes(db, bank.id, failed):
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
