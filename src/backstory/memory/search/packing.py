"""Chooses what fits in the token budget: each memory with its follow-ups, and nothing twice."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from backstory.memory.encoding import HASH
from backstory.memory.search.follow_ups import FollowUps
from backstory.memory.search.ranking import Ranked
from backstory.storage.index.catalog import KINDS
from backstory.text.passages import count_tokens

# A memory twice as long must be this much better, as it takes the room of two.
LENGTH_COST = 0.5
# A memory loses this for each better one of its conversation. A summary of a time above all should draw on several.
SAME_CONVERSATION_COST, WHEN_LOOKING_BACK = 0.15, 1.0
# A repeat has no term of its own, and at least this share of the other's.
REPEAT = 0.8
# Only this many get follow-ups. The rest of a long list come as they are.
WITH_FOLLOW_UPS = 8
# What may or may not reverse a memory has this share of its chance.
DOUBTFUL = 0.2
# Once this many in a row have not fitted, the room is as good as full.
MOST_MISSES = 8


class Pick(NamedTuple):
    number: int
    score: float  # A follow-up has that of the memory which brought it.
    revised_by: int | None = None
    answers: int | None = None
    chance: float = 0


def by_worth(ranked: Ranked, places: Sequence[int]) -> list[Pick]:
    """Turns places, given best first, into picks in the order of their worth for the room that they take."""
    entries, scores, taken = ranked.pool.entries, ranked.scores.tolist(), Counter[int]()
    numbers, documents = entries["number"].tolist(), entries["document"].tolist()
    worth = {}
    for place in places:
        score = scores[place] - WHEN_LOOKING_BACK * taken[documents[place]] * ranked.query.looks_back
        cost = SAME_CONVERSATION_COST * taken[documents[place]] + LENGTH_COST * math.log(
            len(ranked.pool.texts[place]) + 1
        )
        taken[documents[place]] += 1
        worth[Pick(numbers[place], score)] = score - cost
    # The very best is never crowded out.
    first, *others = worth
    return [first, *sorted(others, key=lambda pick: -worth[pick])]


class Packer:
    def __init__(self, follow_ups: FollowUps, held: frozenset[int]) -> None:
        self._follow_ups, self._pool = follow_ups, follow_ups.pool
        self._latest = _latest_repeats(follow_ups)
        fingerprints = zip(self._latest, self._pool.entries["fingerprint"].tolist(), strict=True)
        self._held = {self._latest[number] for number, fingerprint in fingerprints if fingerprint in held}
        self._chosen: dict[int, Pick] = {}
        self._open: set[int] = set()  # Standing in for one another, two memories can seem to revise each other.

    def pack(self, picks: Sequence[Pick], room: int, *, all_with_follow_ups: bool) -> list[Pick]:
        """Returns the picks that fit in `room`, best first, but with a revision before what it revises."""
        misses = 0
        for rank, pick in enumerate(picks):
            group: dict[int, Pick] = {}
            self._gather(pick, group, with_follow_ups=rank < WITH_FOLLOW_UPS or all_with_follow_ups)
            # The first is cut down to fit, though never to nothing.
            while not self._chosen and len(group) > (room > 0) and self._cost(group) > room:
                group.popitem()
            if (cost := self._cost(group)) <= room or not self._chosen:
                self._chosen.update(group)
                room -= cost
            else:
                misses += 1
            if misses == MOST_MISSES:
                break
        return sorted(self._chosen.values(), key=lambda pick: -pick.score)

    def _gather(self, pick: Pick, group: dict[int, Pick], *, with_follow_ups: bool) -> None:
        """Adds to `group` what it takes to show this memory."""
        number = self._latest[pick.number]
        if not (number in self._held or number in self._chosen or number in group):
            revision = self._follow_ups.revision(number) if with_follow_ups and number not in self._open else None
            if revision and self._latest[revision.number] == number:
                revision = None
            if revision:
                self._open.add(number)
                chance = pick.chance if revision.is_sure else pick.chance * DOUBTFUL
                score = pick.score if revision.is_sure or not chance else pick.score + math.log(DOUBTFUL)
                self._gather(Pick(revision.number, score, chance=chance), group, with_follow_ups=True)
                self._open.remove(number)
            revised_by = self._latest[revision.number] if revision and revision.is_sure else None
            if revised_by and revised_by not in group and revised_by not in self._chosen:
                return  # The asker has the later word, and the earlier could only mislead.
            group[number] = pick._replace(number=number, revised_by=revised_by)
        # Whoever met the same failure again still wants the fix.
        if with_follow_ups and not pick.answers and (answer := self._follow_ups.answer(pick.number)):
            self._gather(Pick(answer, pick.score, answers=number, chance=pick.chance), group, with_follow_ups=True)

    def _cost(self, group: Iterable[int]) -> int:
        return sum(count_tokens(self._pool.texts[self._pool.place(number)]) for number in group)


def _latest_repeats(follow_ups: FollowUps) -> dict[int, int]:
    """Maps each memory, in order, to the one to show in its place: its last repeat or itself."""
    pool, age = follow_ups.pool, follow_ups.age
    entries, numbers = pool.entries, pool.entries["number"].tolist()
    alike = (pool.vectors @ pool.vectors.T > REPEAT) | (entries["fingerprint"][:, None] == entries["fingerprint"])
    is_drawn = np.isin(entries["kind"], [KINDS.index("fact"), KINDS.index("observation")])
    alike &= is_drawn[:, None] == is_drawn  # A model's words never stand in for what was said.
    earlier, later = np.divmod(np.flatnonzero(alike & follow_ups.passing & (age[:, None] < age)), len(pool))
    terms = {
        place: set(np.frombuffer(pool.rows[place].terms, HASH).tolist())
        for place in {*earlier.tolist(), *later.tolist()}
    }
    latest = dict(zip(numbers, numbers, strict=True))
    for pair in np.lexsort((-age[later], -age[earlier])).tolist():
        old, new = earlier[pair], later[pair]
        fewer, more = sorted((terms[old], terms[new]), key=len)
        if latest[numbers[old]] == numbers[old] and fewer <= more and len(fewer) >= REPEAT * len(more):
            latest[numbers[old]] = latest[numbers[new]]
    return latest
