"""What a model is shown beside a record: the facts that it may change, and the suggestions that it repeats."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backstory.core.records import Filter, Memory
from backstory.core.standings import without_search_words
from backstory.memory.learning.learner import Learner
from backstory.memory.learning.record import ENTRY_TOKENS, Record
from backstory.memory.meter import quoted
from backstory.storage import learning
from backstory.text import cues
from backstory.text.passages import count_tokens

# Known facts take this share of the record's tokens, within these limits.
KNOWN_SHARE, FEWEST_TOKENS, MOST_TOKENS = 0.15, 160, 900
SEARCHES, FOUND_TOKENS, LONGEST_QUERY, RELATED = 16, 700, 500, 0.45
MOST_SUGGESTIONS = 6
# A model that takes one of these for a standing wish cannot be trusted with the others.
_NO_WISHES = ("Fix the typo on line 12.", "Try that again.")


class Suggested(NamedTuple):
    source: int  # The number of the memory that says it, or 0 for the test of the model.
    sentence: str
    conversations: int


@dataclass(frozen=True, slots=True)
class Context:
    known: Sequence[Memory] = ()
    suggestions: Sequence[Suggested] = ()

    @property
    def lines(self) -> list[str]:
        known = [f"{one.short_id} {one.said_at.astimezone():%Y-%m-%d} {_shown(one)}" for one in self.known]
        asked = [
            f"{place}. {quoted(one.sentence)} ({one.conversations})" for place, one in enumerate(self.suggestions, 1)
        ]
        parts = {"Known facts:": known, "Suggestions (and in how many conversations the like was said):": asked}
        return [line for heading, lines in parts.items() if lines for line in (heading, *lines)]

    def wishes(self, places: Sequence[int]) -> list[Suggested]:
        chosen = [one for place, one in enumerate(self.suggestions, 1) if place in places]
        return chosen if all(one.source for one in chosen) else []


def of_record(learner: Learner, bank: str, record: Record) -> Context:
    """All of it comes from this record or from earlier replies, so no history is sent that the user has held back."""
    return Context(_known_facts(learner, bank, record), _suggestions(learner, bank, record) if record.exchanges else ())


def _shown(fact: Memory) -> str:
    return quoted(without_search_words(fact.text))


def _known_facts(learner: Learner, bank: str, record: Record) -> list[Memory]:
    """Returns the facts most like any part of the record. Those of the work that it continues count as more alike."""
    found, likeness = dict[str, Memory](), dict[str, float]()
    for query in _queries(record):
        where = Filter(kinds=("fact",))
        for hit in learner.searcher.recall(bank, query, max_tokens=FOUND_TOKENS, budget="low", where=where).hits:
            found[hit.memory.id] = hit.memory
            likeness[hit.memory.id] = max(likeness.get(hit.memory.id, 0), (hit.semantic or 0) + hit.keyword)
    if record.exchanges:
        numbers = [some[0].number for some in record.exchanges]
        for fact in learner.store.database.read(learning.of_the_same_work, numbers):
            found[fact.id], likeness[fact.id] = fact, likeness.get(fact.id, RELATED) + RELATED
    room, known = min(max(KNOWN_SHARE * count_tokens(record.text), FEWEST_TOKENS), MOST_TOKENS), []
    for fact in sorted(found.values(), key=lambda one: (-likeness[one.id], one.number)):
        is_related = likeness[fact.id] >= RELATED or not record.exchanges
        if is_related and not fact.form and (room := room - count_tokens(_shown(fact)) - ENTRY_TOKENS) >= 0:
            known.append(fact)
    return sorted(known, key=lambda one: one.said_at)


def _queries(record: Record) -> list[str]:
    said = [[one.text for one in some if one.kind == "message" and not one.form] for some in record.exchanges]
    texts = [" ".join(dict.fromkeys(one[:LONGEST_QUERY] for one in (some[0], *some[-2:]))) for some in said if some]
    texts = sorted(texts, key=lambda text: -len(text)) or [one.text for one in record.passages if not one.true_until]
    return sorted(texts, key=lambda text: not cues.marks_a_turn(text))[:SEARCHES]


def _suggestions(learner: Learner, bank: str, record: Record) -> list[Suggested]:
    here, found = {one.number for one in record.passages}, []
    for lesson in (one for one in learner.rulebook.lessons([bank]) if not (one.in_force or one.observed)):
        said = [(number, lesson.wish if text == lesson.text else text) for number, _, text in lesson.said]
        found += [Suggested(*one, lesson.conversations) for one in said if one[0] in here][:1]
    if found := list({one.sentence: one for one in found}.values())[:MOST_SUGGESTIONS]:
        for sentence in _NO_WISHES:
            place = zlib.crc32((sentence + record.text).encode()) % (len(found) + 1)
            found.insert(place, Suggested(0, sentence, found[0].conversations))
    return found
