"""What a memory needs beside it: the answer to a question, the fix for a failure, or a later change of mind."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from backstory.core.records import USER
from backstory.memory.search.corpus import Corpus
from backstory.memory.search.ranking import Ranked
from backstory.storage.index.catalog import KINDS, speaker_code
from backstory.text import cues
from backstory.text.forms import is_a_report
from backstory.text.rivals import rivals
from backstory.text.terms import telling_terms

# The whole bank is searched for changes to this many. For the others, what the query found must do.
SEARCHED_FOR, SUBJECT_TERMS, CHANGES_EACH = 3, 6, 3
# Below this cosine, shared terms are a coincidence.
UNRELATED = 0.33
# Naming a rival of the tool in a statement this short counts as this much more cosine.
SHORT, RIVAL = 200, 0.45
# A later memory revises an earlier one if it announces a change and they are this alike: their cosine, plus some
# for each rare term in both. More is asked if it only hints at a change.
REVISES_AT, PER_TERM, HINTED = 0.62, 0.1, 0.25
# For one of the query's own best, less is enough to bring it along, though not to say that it revises anything.
AMONG_THE_BEST, BENEFIT_OF_THE_DOUBT = 20, 0.2
# What is said this soon after a commit reports it. In microseconds.
REPORTED_WITHIN = 300_000_000


class Revision(NamedTuple):
    number: int
    is_sure: bool


class FollowUps:
    """Finds the answers to ranked memories and their revisions. It names memories by their numbers."""

    def __init__(self, db: Connection, corpus: Corpus, ranked: Ranked, leaders: Sequence[int]) -> None:
        self._corpus, self.pool = corpus, ranked.pool
        self._subjects: dict[int, dict[str, float]] = {}
        wanted = [self._answer(number) for number in leaders]
        for number in leaders[:SEARCHED_FOR]:
            if is_a_report(self.pool.texts[self.pool.place(number)]):
                continue
            said_at = int(self.pool.entries["said_at"][self.pool.place(number)])
            wanted += corpus.changes_to(
                [*self._subject(number), *self._rivals(self.pool.place(number))], CHANGES_EACH, said_at
            )
        self.pool = self.pool.extended(db, corpus, wanted)
        # What a model has linked: a fact may have been superseded, or gathered into an observation, in its turn.
        for _ in range(2):
            links = [row.revised_by for row in self.pool.rows]
            self.pool = self.pool.extended(db, corpus, links)
        entries = self.pool.entries
        self.passing = corpus.passing(entries)
        self.age = np.argsort(np.argsort(entries["said_at"], kind="stable"))  # Higher is later.
        self._links = entries[["number", "fingerprint", "prompt"]].tolist()
        self._doubts: dict[int, float] = {}
        self._said = self.passing & self.pool.is_worth_showing
        best = np.argsort(-ranked.scores)[:AMONG_THE_BEST]
        self._benefit = np.zeros(len(entries))
        self._benefit[self.pool.places(ranked.pool.entries["number"][best])] = BENEFIT_OF_THE_DOUBT

    def answer(self, number: int) -> int | None:
        found = self._answer(number)
        return found if found in self.pool and self.passing[self.pool.place(found)] else None

    def revision(self, number: int) -> Revision | None:
        pool, place = self.pool, self.pool.place(number)
        if (known := pool.rows[place].revised_by) and known in pool and self.passing[pool.place(known)]:
            return Revision(known, True)
        if is_a_report(pool.texts[place]):
            return None  # Any list of changes has words such as "replaced", and some terms of any other.
        cosines = pool.vectors @ pool.vectors[place]
        if opposed := self._rivals(place):
            cosines = np.where(pool.having(opposed).any(axis=1), cosines + RIVAL, cosines)
        related = np.flatnonzero(((cosines >= UNRELATED) | (cosines == 0)) & self._said & (self.age > self.age[place]))
        doubts = {found: self._doubt(found) for found in related.tolist() if self._stands_apart(found, place)}
        if not (changes := [found for found, doubt in doubts.items() if doubt < math.inf]):
            return None
        subject = self._subject(number)
        shared = PER_TERM * pool.having(list(subject)) @ np.array(list(subject.values()), np.float32)
        likeness = np.where(cosines == 0, 3 * shared, cosines) + shared
        margins = {found: likeness[found] - REVISES_AT - doubts[found] for found in changes}
        best = max(changes, key=lambda found: (margins[found] >= 0, margins[found] + self._benefit[found]))
        if margins[best] + self._benefit[best] < 0:
            return None
        return Revision(int(pool.entries["number"][best]), bool(margins[best] >= 0))

    def _rivals(self, place: int) -> list[str]:
        """Returns the rivals of the tools that a memory names, if it is so short that the tool is the point."""
        text = self.pool.texts[place]
        return list(rivals(telling_terms(text))) if len(text) < SHORT else []

    def _stands_apart(self, new: int, old: int) -> bool:
        """Tells whether `new` could revise `old`. A repeat, a reply to it or the rest of the same reply cannot."""
        (_, fingerprint, prompt), (number, old_fingerprint, old_prompt) = self._links[new], self._links[old]
        entries = self.pool.entries
        if (
            entries["kind"][old] == KINDS.index("commit")
            and entries["kind"][new] == KINDS.index("message")
            and entries["said_at"][new] - entries["said_at"][old] < REPORTED_WITHIN
        ):
            return False
        if entries["exchange"][new] == entries["exchange"][old] or is_a_report(self.pool.texts[new]):
            return False
        return bool(fingerprint != old_fingerprint and (prompt == 0 or prompt not in (number, old_prompt)))

    def _doubt(self, place: int) -> float:
        if place not in self._doubts:
            text = self.pool.texts[place]
            self._doubts[place] = (
                0 if cues.announces_change(text) else HINTED if cues.hints_at_change(text) else math.inf
            )
        return self._doubts[place]

    def _answer(self, number: int) -> int:
        place = self.pool.place(number)
        entry = self.pool.entries[place]
        if entry["kind"] == KINDS.index("failure"):
            # The reply that closed the exchange says what came of it.
            replies = self._corpus.entries([entry["prompt"]])["answer"].tolist()
            return next((reply for reply in replies if reply > number), 0)
        asked = entry["speaker"] == speaker_code(USER) and cues.wants_an_answer(self.pool.texts[place])
        return int(entry["answer"]) if asked else 0

    def _subject(self, number: int) -> dict[str, float]:
        """Returns a memory's rarest terms that some other memory has too, each weighed from 0 to 1."""
        if number not in self._subjects:
            wanted, size = telling_terms(self.pool.texts[self.pool.place(number)]), self._corpus.size + 30
            counts = zip(self._corpus.frequencies("terms", wanted).tolist(), wanted, strict=True)
            rarest = sorted(pair for pair in counts if pair[0] > 1)[:SUBJECT_TERMS]
            self._subjects[number] = {term: math.log(size / count, size / 2) for count, term in rarest}
        return self._subjects[number]
