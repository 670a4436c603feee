"""Finds candidates and gives each a score: the log of its odds of being the memory that is wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from backstory.core.records import Budget
from backstory.memory.search import searches, weights
from backstory.memory.search.corpus import Corpus, Mask
from backstory.memory.search.pool import Pool, pooled
from backstory.memory.search.query import Query
from backstory.memory.search.signals import Match, Signals, compare, signals
from backstory.memory.search.stopwatch import Stopwatch
from backstory.models.cross_encoder import CrossEncoder
from backstory.models.embedder import Vector

# How far each search goes, and how many memories are then compared word by word.
DEPTHS: dict[Budget, tuple[int, int]] = {"low": (30, 40), "mid": (100, 130), "high": (300, 400)}
# The graph search guesses, and a question about a time has little else to go by.
GRAPH_SHARE, LOOKING_BACK_SHARE = 0.7, 2
CROSS_ENCODED, CROSS_ENCODER_WEIGHT = 30, 0.3
# Puts fused ranks on about the scale of the other scores.
FUSION_WEIGHT = 4


@dataclass(frozen=True)
class Ranked:
    """A pool with its scores. The arrays have a row for each memory in it."""

    query: Query
    found: Mapping[str, Sequence[int]]  # What each search found.
    pool: Pool
    match: Match
    signals: Signals
    parts: Signals  # What each signal adds to the score.
    passing: Mask  # Those that pass the filter. The others are here as context.
    held: Mask

    @cached_property
    def scores(self) -> Vector:
        total: Vector = np.sum(list(self.parts.values()), axis=0)
        return total

    @cached_property
    def showable(self) -> Mask:
        return self.passing & ~self.held

    def order(self) -> list[int]:
        """Returns the places of the memories that may be shown, best first and, of equals, the latest first."""
        places = np.lexsort((self.pool.entries["said_at"], self.scores))[::-1]
        return [int(place) for place in places[self.showable[places]]]


def rank(
    db: Connection, corpus: Corpus, query: Query, budget: Budget, watch: Stopwatch, *, by_fusion: bool = False
) -> Ranked | None:
    depth, size = DEPTHS[budget]
    found = _searched(db, corpus, query, depth, watch)
    fused = searches.fused(found, {"graph": GRAPH_SHARE, "time": LOOKING_BACK_SHARE if query.looks_back else 1})
    numbers = list(fused)[:size] if by_fusion or not fused else pooled(query, corpus, fused, size)
    pool = Pool.load(db, corpus, numbers, 0 if query.vector is None else len(query.vector))
    watch.lap("fusion")
    if not len(pool):
        return None
    ranked = _scored(corpus, query, found, pool, compare(query, pool))
    if by_fusion:
        ranks = [fused[number] for number in pool.entries["number"].tolist()]
        ranked = replace(ranked, parts={"fusion": FUSION_WEIGHT * np.log(ranks)})
    watch.lap("rerank")
    return ranked


def extended(db: Connection, corpus: Corpus, ranked: Ranked, numbers: Sequence[int]) -> Ranked:
    """Adds memories to a ranking. Only they are compared with the query, but all are rescored, being context."""
    if not (more := ranked.pool.lacking(db, corpus, numbers)):
        return ranked
    pool, order = ranked.pool.joined(more)
    return _scored(corpus, ranked.query, ranked.found, pool, ranked.match.joined(compare(ranked.query, more), order))


def _scored(corpus: Corpus, query: Query, found: Mapping[str, Sequence[int]], pool: Pool, match: Match) -> Ranked:
    known = signals(query, pool, match)
    parts = {name: known[name] * np.float32(weight) for name, weight in weights.PASSAGE.items()}
    held = np.array([fingerprint in corpus.held for fingerprint in pool.entries["fingerprint"].tolist()])
    return Ranked(query, found, pool, match, known, parts, corpus.passing(pool.entries), held)


def cross_encoded(ranked: Ranked, model: CrossEncoder) -> Ranked:
    best = ranked.order()[:CROSS_ENCODED]
    if not best:
        return ranked
    scores = model.scores(ranked.query.text, [ranked.pool.texts[place] for place in best])
    part = np.full(len(ranked.pool), min(scores))
    part[best] = scores
    return replace(ranked, parts=ranked.parts | {"cross-encoder": CROSS_ENCODER_WEIGHT * part})


def _searched(db: Connection, corpus: Corpus, query: Query, depth: int, watch: Stopwatch) -> dict[str, list[int]]:
    found = {"semantic": searches.semantic(query, corpus, depth)}
    watch.lap("semantic")
    found["keyword"] = searches.keyword(query, corpus, depth)
    watch.lap("keyword")
    found["graph"] = searches.graph(db, query, corpus, depth // 5, list(searches.fused(found)))
    watch.lap("graph")
    found["time"] = searches.time(query, corpus, depth // 3)
    watch.lap("time")
    return found
