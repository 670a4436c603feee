"""Decides whether a prompt is given any memories, and which.

Ranking only says which memory is best. The gate asks whether that one is any good, from measures that mean
the same in every bank.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from backstory.engine.recall import weights
from backstory.engine.recall.ranking import Ranked
from backstory.engine.recall.signals import shares, with_what_led_to_it
from backstory.text import cues

JUDGED = 2
FEWEST_AVERAGED = 5
# Below a half, since a memory that is missed costs more than one that is skimmed.
OPENS_AT = 0.38
# An exact match needs no model, and so holds in any language.
EXACT_SHARE, EXACT_RARITY = 0.75, 0.6
# Once the gate is open, a memory this far below the best is still shown.
MARGIN, RELATED = 4.5, 0.15
MOST_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Verdict:
    admitted: list[int]  # Places in the pool, best first.
    why: str


def judge(ranked: Ranked, size: int) -> Verdict:
    order = candidates(ranked)
    if not order:
        return Verdict([], "Nothing was found that this conversation does not hold.")
    if ranked.query.looks_back and (within := [place for place in order if ranked.signals["in period"][place]]):
        return Verdict(_near_the_best(ranked, within), "The prompt asks about a time of which there is a record.")
    best = order[:JUDGED]
    measured = measures(ranked, size, best)
    if measured["share of terms"] >= EXACT_SHARE and measured["rarest term"] >= EXACT_RARITY:
        return Verdict(
            _near_the_best(ranked, order),
            "A memory has nearly all of the prompt's words, a rare one among them.",
        )
    by_meaning = ranked.query.legible and ranked.pool.embedded[best].any()
    chance = _chance(measured, weights.GATE if by_meaning else weights.KEYWORD_GATE)
    why = (
        f"By {'meaning and ' if by_meaning else ''}keywords, the chance that a memory bears on this prompt is "
        f"{chance:.2f}; the gate opens at {OPENS_AT:.2f}."
    )
    return Verdict(_near_the_best(ranked, order) if chance >= OPENS_AT else [], why)


def candidates(ranked: Ranked) -> list[int]:
    return [place for place in ranked.order()[: 4 * MOST_SHOWN] if not cues.is_small_talk(ranked.pool.texts[place])]


def measures(ranked: Ranked, size: int, best: Sequence[int]) -> dict[str, float]:
    """Of the prompt, the bank, and the best memories taken together."""
    query, match = ranked.query, ranked.match
    words = with_what_led_to_it(ranked.pool, match.words)[best] * query.word_weights / query.rarest
    terms = with_what_led_to_it(ranked.pool, match.terms)[best]
    rare_terms = np.sort(terms * query.term_weights / query.rarest)
    return {
        "meaning": float(ranked.signals["exchange meaning"][best].max()),
        "best word": float(words.max(initial=0)),
        "rarest term": float(rare_terms.max(initial=0)),
        "three rarest terms": float(rare_terms[:, -3:].sum(axis=1).max()),
        "share of terms": float((terms @ shares(query.term_weights)).max()),
        "about us": float(cues.speaks_of_us(query.text)),
        "on topic": float(match.cosines.sum() / max(len(match.cosines), FEWEST_AVERAGED)),
        "memories": math.log10(size),  # The more there are, the better the best match is by chance.
        "textbook question": float(cues.asks_in_general(query.text)),
        "constant": 1,
    }


def _chance(measured: Mapping[str, float], weighting: Mapping[str, float]) -> float:
    return 1 / (1 + math.exp(-sum(weight * measured[name] for name, weight in weighting.items())))


def _near_the_best(ranked: Ranked, order: list[int]) -> list[int]:
    scores = ranked.scores
    known = ranked.signals
    # In a small bank the second best may have nothing to do with the prompt.
    related = np.maximum(known["exchange meaning"], known["conversation meaning"]) >= RELATED
    related |= (known["keyword"] > 0) | (known["in period"] > 0)
    return [order[0], *(place for place in order[1:] if related[place] and scores[place] >= scores[order[0]] - MARGIN)]
