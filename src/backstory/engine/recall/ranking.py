"""Finds candidates and gives each a score: the log of its odds of being the memory that is wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from backstory.engine.recall import searches, weights
from backstory.engine.recall.pool import Pool, pooled
from backstory.engine.recall.query import Query
from backstory.engine.recall.shelf import Mask, Shelf
from backstory.engine.recall.signals import Match, Signals, compare, of_the_leaders, shares, signals
from backstory.engine.recall.stopwatch import Stopwatch
from backstory.models.cross_encoder import CrossEncoder
from backstory.models.embedder import Vector
from backstory.records import Budget
from backstory.text import cues

# How far each search goes, and how many memories are then compared word by word.
DEPTHS: dict[Budget, tuple[int, int]] = {"low": (30, 40), "mid": (100, 130), "high": (300, 400)}
# The graph search guesses, and a question about a time has little else to go by.
GRAPH_SHARE, LOOKING_BACK_SHARE = 0.5, 2
CROSS_ENCODED, CROSS_ENCODER_WEIGHT = 30, 0.3
# Puts fused ranks on about the scale of the other scores.
FUSION_WEIGHT = 4


@dataclass(frozen=True)
class Ranked:
    """The arrays have a row for each memory in the pool."""

    query: Query
    found: Mapping[str, Sequence[int]]  # By search.
    pool: Pool
    match: Match
    signals: Signals
    parts: Signals  # What each signal adds to the score.
    passing: Mask  # The filter. The others are here as context.
    held: Mask

    @cached_property
    def scores(self) -> Vector:
        total: Vector = np.sum(list(self.parts.values()), axis=0)
        return total

    def order(self) -> list[int]:
        """The places of those that may be shown, best first; of equals, the latest."""
        places = np.lexsort((self.pool.entries["said_at"], self.scores))[::-1]
        return [int(place) for place in places[(self.passing & ~self.held)[places]]]


def rank(
    db: Connection, shelf: Shelf, query: Query, budget: Budget, watch: Stopwatch, *, by_fusion: bool = False
) -> Ranked | None:
    depth, size = DEPTHS[budget]
    found = _searched(db, shelf, query, depth, watch)
    fused = searches.fused(found, {"graph": GRAPH_SHARE, "time": LOOKING_BACK_SHARE if query.looks_back else 1})
    numbers = list(fused)[:size] if by_fusion or not fused else pooled(query, shelf, fused, size)
    pool = Pool.load(db, shelf, numbers, 0 if query.vector is None else len(query.vector))
    watch.lap("fusion")
    if not len(pool):
        return None
    match = compare(query, pool)
    known = signals(query, pool, match)
    if by_fusion:
        parts = {"fusion": FUSION_WEIGHT * np.log([fused[number] for number in pool.entries["number"].tolist()])}
    else:
        parts = _weighed(query, known)
        leaders = of_the_leaders(pool, chances(np.sum(list(parts.values()), axis=0)))
        known, parts = known | leaders, parts | _weighed(query, leaders)
    held = np.array([fingerprint in shelf.held for fingerprint in pool.entries["fingerprint"].tolist()])
    ranked = Ranked(query, found, pool, match, known, parts, shelf.passing(pool.entries), held)
    watch.lap("rerank")
    return ranked


def cross_encoded(ranked: Ranked, model: CrossEncoder) -> Ranked:
    best = ranked.order()[:CROSS_ENCODED]
    if not best:
        return ranked
    scores = model.scores(ranked.query.text, [ranked.pool.texts[place] for place in best])
    part = np.full(len(ranked.pool), min(scores))
    part[best] = scores
    return replace(ranked, parts=ranked.parts | {"cross-encoder": CROSS_ENCODER_WEIGHT * part})


def chances(scores: Vector) -> Vector:
    odds: Vector = np.exp(scores - scores.max())
    return shares(odds)


def _searched(db: Connection, shelf: Shelf, query: Query, depth: int, watch: Stopwatch) -> dict[str, list[int]]:
    found = {"semantic": searches.semantic(query, shelf, depth)}
    watch.lap("semantic")
    found["keyword"] = searches.keyword(query, shelf, depth)
    watch.lap("keyword")
    found["graph"] = searches.graph(db, query, shelf, depth // 8, list(searches.fused(found)))
    watch.lap("graph")
    found["time"] = searches.time(query, shelf, depth // 3)
    watch.lap("time")
    return found


def _weighed(query: Query, known: Signals) -> Signals:
    """A question wants its answer; a task wants whatever bears on it."""
    column = 0 if cues.is_question(query.text) else 1
    return {
        name: values * np.float32(weights.RANKING[name][column])
        for name, values in known.items()
        if name in weights.RANKING
    }
