"""What is known of how well each memory in the pool fits the query. `ranking.py` weighs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.core.records import USER
from backstory.memory.search.pool import Places, Pool
from backstory.memory.search.query import HOUR, Query
from backstory.models.embedder import Vector
from backstory.storage.index.catalog import KINDS, happened_during, speaker_code
from backstory.text import cues

Signals = dict[str, NDArray[Any]]
_STANDS_ALONE = np.isin(KINDS, ("note", "section", "fact", "observation"))
# Between these, two words go from unrelated to the same.
UNLIKE, ALIKE = 0.1, 0.7
EXPLANATION = 120  # Characters, at the least.
HALF_LIFE = 60 * 24 * HOUR


@dataclass(frozen=True, slots=True)
class Match:
    """How well memories match a query, with a row for each memory."""

    cosines: Vector
    terms: Vector  # A column for each term of the query: whether it is there.
    words: Vector  # A column for each word: how well it is matched, from 0 to 1.

    def joined(self, more: "Match", order: Places) -> "Match":
        pairs = (self.cosines, more.cosines), (self.terms, more.terms), (self.words, more.words)
        return Match(*(np.concatenate(pair)[order] for pair in pairs))


def with_what_led_to_it(pool: Pool, table: Vector) -> Vector:
    """Raises each row to the best of its prompt's, the previous turn's and those of the actions just before."""
    padded, entries = _padded(table), pool.entries
    best: Vector = np.maximum.reduce(
        [padded[np.append(pool.places(entries[link]), -1)] for link in ("number", "previous", "prompt")]
    )
    actions = entries["kind"] >= KINDS.index("command")
    np.maximum.at(best, pool.places(entries["next"][actions]), table[actions])
    return best[:-1]


def compare(query: Query, pool: Pool) -> Match:
    """Matches the pool to the query. Keywords stand in where the model cannot tell, so one set of weights serves."""
    terms, cosines = pool.having(query.terms), pool.cosines(query)
    estimate = (ALIKE * terms @ shares(query.term_weights) + cosines / 4).astype(np.float32)
    if not query.legible:
        return Match(estimate, terms, terms)
    words = ((pool.resembling(query.signs, pool.vectors.shape[1]) - UNLIKE) / (ALIKE - UNLIKE)).clip(0, 1)
    if (unembedded := ~pool.embedded).any():
        cosines[unembedded], words[unembedded] = estimate[unembedded], pool.having(query.words)[unembedded]
    return Match(cosines, terms, words)


def signals(query: Query, pool: Pool, match: Match) -> Signals:
    return _of_the_match(query, pool, match) | _of_form(query, pool) | _of_time(query, pool)


def shares(weights: Vector) -> Vector:
    return weights / (weights.sum() or np.float32(1))


def best_of_each(groups: NDArray[Any], table: Vector) -> Vector:
    """Raises each row to the best of all in its group."""
    order = np.argsort(groups, kind="stable")
    distinct, starts = np.unique(groups[order], return_index=True)
    best: Vector = np.maximum.reduceat(table[order], starts)[np.searchsorted(distinct, groups)]
    return best


def rare_terms(query: Query, terms: Vector, count: int) -> Vector:
    """Sums the rarest few query terms that each row has. Unlike a share, that tells a sure match from a guess."""
    rarity: Vector = np.sort(terms * query.term_weights)[:, -count:].sum(axis=1) / query.rarest
    return rarity


def _of_the_match(query: Query, pool: Pool, match: Match) -> Signals:
    entries, word_shares = pool.entries, shares(query.word_weights)
    return {
        "semantic": match.cosines,
        "keyword": match.terms @ shares(query.term_weights),
        "rare terms": rare_terms(query, match.terms, 2),
        # An answer tends to have words of the same field as the question's, more than the very same ones.
        "related words": (match.words * (1 - match.words)) @ word_shares,
        "preceding words": with_what_led_to_it(pool, match.words) @ word_shares,
        "conversation words": best_of_each(entries["document"], match.words) @ word_shares,
        "conversation meaning": best_of_each(entries["document"], match.cosines),
        "exchange meaning": best_of_each(entries["exchange"], match.cosines),
    }


def _of_form(query: Query, pool: Pool) -> Signals:
    entries, texts = pool.entries, pool.texts
    by_user, is_first = entries["speaker"] == speaker_code(USER), entries["number"] == entries["exchange"]
    is_a_statement = np.array([len(text) > EXPLANATION and not text.endswith("?") for text in texts])
    return {
        "speaker": np.isin(entries["speaker"], query.speakers),
        "substance": np.log(np.minimum([len(text) + 20 for text in texts], 170) / 170),
        "question": np.array([text.endswith("?") for text in texts]),
        "rule": np.array(
            [theirs and cues.sounds_like_a_rule(text) for theirs, text in zip(by_user, texts, strict=True)]
        ),
        "names code": np.array(["`" in text for text in texts]),
        "action": entries["kind"] >= KINDS.index("command"),
        "noise": entries["is_noise"],
        "closing": entries["number"] == pool.replies,
        # Where the user says why the agent's way will not do, in words that a later symptom seldom has.
        "user explains": by_user & is_first & (entries["previous"] > 0) & is_a_statement,
        "deep in a request": by_user & ~is_first,
        "note": _STANDS_ALONE[entries["kind"]],
        "standing": np.array([row.standing for row in pool.rows]),
    }


def _of_time(query: Query, pool: Pool) -> Signals:
    said_at = pool.entries["said_at"]
    within, outcomes = np.zeros(len(pool), np.bool_), np.zeros(len(pool))
    if query.period:
        within = (said_at >= query.period[0]) & (said_at < query.period[1])
        within |= happened_during(pool.entries, *query.period)
    if query.looks_back:
        outcomes = within * (1 + np.log1p([cues.outcome_words(text) for text in pool.texts]))
    return {"recency": 0.5 ** ((said_at.max() - said_at) / HALF_LIFE), "in period": within, "outcome": outcomes}


def _padded(table: Vector) -> Vector:
    """Adds a last row of zeros, which the place -1 picks."""
    return np.concatenate([table, np.zeros((1, *table.shape[1:]), table.dtype)])
