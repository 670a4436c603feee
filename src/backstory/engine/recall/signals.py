"""What is known of how well each memory in the pool fits the query. `ranking.py` weighs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.engine.recall.pool import Pool
from backstory.engine.recall.query import HOUR, Query
from backstory.index.catalog import KINDS, happened_during, speaker_code
from backstory.models.embedder import Vector
from backstory.records import USER
from backstory.text import cues

Signals = dict[str, NDArray[Any]]
_STANDS_ALONE = np.isin(KINDS, ("note", "section", "fact", "observation"))
DAY = 24 * HOUR
# Between these, two words go from unrelated to the same.
UNLIKE, ALIKE = 0.1, 0.7
FADE_PER_TURN = 0.7
HALF_LIFE = 60 * DAY


@dataclass(frozen=True, slots=True)
class Match:
    """A row for each memory."""

    cosines: Vector
    terms: Vector  # A column for each term of the query: whether it is there.
    words: Vector  # A column for each word: how well it is matched, from 0 to 1.


def with_what_led_to_it(pool: Pool, table: Vector) -> Vector:
    """Each row raised to the best of its prompt's, the previous turn's and those of the actions just before."""
    padded, entries = _padded(table), pool.entries
    best: Vector = np.maximum.reduce(
        [padded[np.append(pool.places(entries[link]), -1)] for link in ("number", "previous", "prompt")]
    )
    actions = entries["kind"] >= KINDS.index("command")
    np.maximum.at(best, pool.places(entries["next"][actions]), table[actions])
    return best[:-1]


def compare(query: Query, pool: Pool) -> Match:
    """Keywords stand in where the model cannot tell, so that one set of weights serves."""
    terms, cosines = pool.having(query.terms), pool.cosines(query)
    stand_in = (ALIKE * terms @ shares(query.term_weights) + cosines / 4).astype(np.float32)
    if not query.legible:
        return Match(stand_in, terms, terms)
    words = ((pool.resembling(query.signs, pool.vectors.shape[1]) - UNLIKE) / (ALIKE - UNLIKE)).clip(0, 1)
    if (unembedded := ~pool.embedded).any():
        cosines[unembedded], words[unembedded] = stand_in[unembedded], pool.having(query.words)[unembedded]
    return Match(cosines, terms, words)


def signals(query: Query, pool: Pool, match: Match) -> Signals:
    own = _of_the_match(query, match)
    return own | _of_context(query, pool, match, own) | _of_form(query, pool) | _of_time(query, pool)


def of_the_leaders(pool: Pool, chances: Vector) -> Signals:
    """What each memory has in common with the best so far, in meaning and in the things that they name."""
    leaders = np.argsort(-chances)[:10]
    centred = pool.vectors - pool.vectors.mean(axis=0)
    elsewhere = pool.entries["document"][:, None] != pool.entries["document"][leaders]
    return {
        "kindred": (centred @ centred[leaders].T * elsewhere) @ chances[leaders],
        "graph": pool.spread(chances),
    }


def shares(weights: Vector) -> Vector:
    return weights / (weights.sum() or np.float32(1))


def _of_the_match(query: Query, match: Match) -> Signals:
    return {
        "semantic": match.cosines,
        "keyword": match.terms @ shares(query.term_weights),
        "rare terms": np.sort(match.terms * query.term_weights)[:, -2:].sum(axis=1) / query.rarest,
        "late": match.words @ shares(query.word_weights),
        # An answer tends to have words of the same field as the question's, more than the very same ones.
        "related words": (match.words * (1 - match.words)) @ shares(query.word_weights),
    }


def _of_context(query: Query, pool: Pool, match: Match, own: Signals) -> Signals:
    entries, word_shares = pool.entries, shares(query.word_weights)
    prompt = pool.places(entries["prompt"])
    fit = (own["late"] + own["keyword"] + 2 * match.cosines) / 3
    together = entries["document"][:, None] == entries["document"]
    turns = np.abs(entries["position"][:, None] - entries["position"]).astype(np.float32)
    nearby = together * fit * np.exp(np.float32(np.log(FADE_PER_TURN)) * turns.clip(max=50))
    _, document = np.unique(entries["document"], return_inverse=True)
    best_of_each = np.zeros((len(pool), len(query.words) + 1), np.float32)
    np.maximum.at(best_of_each, document, np.column_stack([match.words, match.cosines]))
    # The cosine to the sum of a reply's vector and its prompt's.
    agreement = np.einsum("ij,ij->i", pool.vectors, pool.vectors[prompt])
    exchange = (match.cosines + match.cosines[prompt]) / np.sqrt(2 + 2 * agreement.clip(min=0))
    return {
        "exchange meaning": np.where(prompt < 0, match.cosines, exchange),
        "preceding words": with_what_led_to_it(pool, match.words) @ word_shares,
        "was asked": _padded(fit * ["?" in text for text in pool.texts])[prompt],
        "earlier turns": np.tril(nearby, -1).max(axis=1),
        "later turns": np.triu(nearby, 1).max(axis=1),
        "conversation words": best_of_each[document, :-1] @ word_shares,
        "conversation meaning": best_of_each[document, -1],
    }


def _of_form(query: Query, pool: Pool) -> Signals:
    entries, texts = pool.entries, pool.texts
    by_user, note = entries["speaker"] == speaker_code(USER), _STANDS_ALONE[entries["kind"]]
    return {
        "speaker": np.isin(entries["speaker"], query.speakers),
        "substance": np.log(np.minimum([len(text) + 20 for text in texts], 170) / 170),
        "question": np.array([text.endswith("?") for text in texts]),
        "rule": np.array(
            [theirs and cues.sounds_like_a_rule(text) for theirs, text in zip(by_user, texts, strict=True)]
        ),
        "names code": np.array(["`" in text for text in texts]),
        "action": entries["kind"] >= KINDS.index("command"),
        "note": note,
        "standing": np.array([row.standing for row in pool.rows]),
        "opening": ~note * 3 / (3 + entries["position"]),
    }


def _of_time(query: Query, pool: Pool) -> Signals:
    said_at, dated = pool.entries["said_at"], pool.entries["occurred_start"] != 0
    within = near = outcomes = np.zeros(len(pool))
    if query.period:
        outside = np.maximum(query.period[0] - said_at, said_at - query.period[1] + 1).clip(min=0)
        within = (outside == 0) | happened_during(pool.entries, *query.period)
        near = 0.5 ** (outside / (4 * DAY))
    if query.looks_back:
        outcomes = within * np.log1p([cues.outcome_words(text) for text in pool.texts])
    return {
        "recency": 0.5 ** ((said_at.max() - said_at) / HALF_LIFE),
        "says when": dated * cues.asks_when(query.text),
        "in period": within,
        "near period": near,
        "looked back on": within * query.looks_back,
        "outcome": outcomes,
    }


def _padded(table: Vector) -> Vector:
    """With a last row of zeros, which the place -1 picks."""
    return np.concatenate([table, np.zeros((1, *table.shape[1:]), table.dtype)])
