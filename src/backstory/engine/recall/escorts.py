"""What a memory needs beside it: the answer to a question, the fix for a failure, or a later change of mind."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from backstory.engine.recall.ranking import Ranked
from backstory.engine.recall.shelf import Shelf
from backstory.index.catalog import KINDS, speaker_code
from backstory.records import USER
from backstory.text import cues
from backstory.text.terms import telling_terms

SUBJECT_TERMS, CHANGES_EACH = 6, 3
# A later memory revises an earlier one if it announces a change and they are this alike: their cosine, plus some
# for each rare term in both. More is asked if it only hints at a change.
REVISES_AT, PER_TERM, HINTED = 0.62, 0.1, 0.25
# For one of the query's own best, less is enough to bring it along, though not to say that it revises anything.
AMONG_THE_BEST, BENEFIT_OF_THE_DOUBT = 8, 0.2


class Revision(NamedTuple):
    number: int
    is_sure: bool


class Escorts:
    """Memories go by their numbers. Only the `leaders` have the whole bank searched on their behalf."""

    def __init__(self, db: Connection, shelf: Shelf, ranked: Ranked, leaders: Sequence[int]) -> None:
        self._shelf, self.pool = shelf, ranked.pool
        self._subjects: dict[int, dict[str, float]] = {}
        wanted = [self._answer(number) for number in leaders]
        for number in leaders:
            said_at = int(self.pool.entries["said_at"][self.pool.place(number)])
            wanted += shelf.changes_to(list(self._subject(number)), CHANGES_EACH, said_at)
        self.pool = self.pool.extended(db, shelf, wanted)
        entries = self.pool.entries
        self.passing = shelf.passing(entries)
        self._said = self.passing & (entries["kind"] < KINDS.index("command"))
        best = np.argsort(-ranked.scores)[:AMONG_THE_BEST]
        self._benefit = BENEFIT_OF_THE_DOUBT * np.isin(entries["number"], ranked.pool.entries["number"][best])

    def answer(self, number: int) -> int | None:
        found = self._answer(number)
        return found if found in self.pool and self.passing[self.pool.place(found)] else None

    def revision(self, number: int) -> Revision | None:
        pool, place, subject = self.pool, self.pool.place(number), self._subject(number)
        entries, old = pool.entries, pool.entries[place]
        at_once = (entries["said_at"] == old["said_at"]) & (entries["number"] > number)
        later = ((entries["said_at"] > old["said_at"]) | at_once) & (entries["fingerprint"] != old["fingerprint"])
        # A reply is no change of mind, and neither is the rest of the same reply.
        apart = (entries["prompt"] != number) & ((entries["prompt"] != old["prompt"]) | (old["prompt"] == 0))
        shared = PER_TERM * pool.having(list(subject)) @ np.array(list(subject.values()), np.float32)
        cosines = pool.vectors @ pool.vectors[place]
        likeness = (np.where(cosines == 0, 3 * shared, cosines) + shared) * (self._said & later & apart)
        close = np.flatnonzero(likeness + self._benefit >= REVISES_AT)
        for found in close[np.argsort(-likeness[close])]:
            text, margin = pool.texts[found], likeness[found] - REVISES_AT
            margin -= 0 if cues.announces_change(text) else HINTED if cues.hints_at_change(text) else math.inf
            if margin + self._benefit[found] >= 0:
                return Revision(int(entries["number"][found]), bool(margin >= 0))
        return None

    def _answer(self, number: int) -> int:
        place = self.pool.place(number)
        entry = self.pool.entries[place]
        if entry["kind"] == KINDS.index("failure"):
            # The reply that closed the exchange says what came of it.
            replies = self._shelf.entries([entry["prompt"]])["answer"].tolist()
            return next((reply for reply in replies if reply > number), 0)
        asked = entry["speaker"] == speaker_code(USER) and cues.wants_an_answer(self.pool.texts[place])
        return int(entry["answer"]) if asked else 0

    def _subject(self, number: int) -> dict[str, float]:
        """Its rarest terms that some other memory has too, each weighed from 0 to 1."""
        if number not in self._subjects:
            wanted, size = telling_terms(self.pool.texts[self.pool.place(number)]), self._shelf.size + 30
            counts = zip(self._shelf.frequencies("terms", wanted).tolist(), wanted, strict=True)
            rarest = sorted(pair for pair in counts if pair[0] > 1)[:SUBJECT_TERMS]
            self._subjects[number] = {term: math.log(size / count, size / 2) for count, term in rarest}
        return self._subjects[number]
