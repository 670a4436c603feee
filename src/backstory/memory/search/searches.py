"""The four searches, and their fusion into one list of candidates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from sqlalchemy import Connection

from backstory.memory.search.corpus import Corpus
from backstory.memory.search.query import Query
from backstory.storage import memories
from backstory.storage.index.catalog import KINDS, Entries
from backstory.text.entities import entities, name_key

RRF_K = 30
GRAPH_SEEDS, MOST_CONVERSATIONS = 3, 12
# An entity in more memories than this links nothing in particular.
MOST_MENTIONS = 50
_WHOLE_BY_THEMSELVES = [KINDS.index(kind) for kind in ("note", "commit", "fact")]


def semantic(query: Query, corpus: Corpus, limit: int) -> list[int]:
    return [] if query.vector is None else corpus.nearest(query.vector, limit)


def keyword(query: Query, corpus: Corpus, limit: int) -> list[int]:
    return corpus.matching("terms", query.terms, limit)


def graph(db: Connection, query: Query, corpus: Corpus, limit: int, seeds: Sequence[int]) -> list[int]:
    """Finds what the query names, however it is spelled, and what the best hits lead to.

    A hit leads to how its exchange ended, to other work on that exchange's files, and to what else names its entities,
    commits among them.
    """
    words = query.text.split()
    spelled_apart = [name_key(word) for word in (*words, *map("".join, pairwise(words)))]
    named = _specific(corpus, [*map(name_key, entities(query.text).values()), *spelled_apart])
    linked = _specific(corpus, list(map(name_key, memories.entities_of(db, seeds[:GRAPH_SEEDS]))))
    spread = corpus.matching("entities", [key for key in linked if key not in named], limit // 2 + GRAPH_SEEDS)
    exchanges = corpus.exchanges_with(seeds[: 4 * limit])[:limit]
    reached = {
        "named": corpus.matching("entities", named, limit // 2),
        "spread": [number for number in spread if number not in seeds[:GRAPH_SEEDS]],
        "endings": corpus.replies(exchanges),
        "files": corpus.replies(list(corpus.sharing_files(exchanges[:GRAPH_SEEDS]))[: limit // 2]),
    }
    return list(fused(reached))


def time(query: Query, corpus: Corpus, limit: int) -> list[int]:
    if query.period is None or not len(within := corpus.during(*query.period)):
        return []
    reached = {"nearest": [] if query.vector is None else corpus.nearest(query.vector, limit, within)}
    if query.looks_back or not reached["nearest"]:
        reached["outcomes"] = _outcomes(within)[:limit]
    return list(fused(reached))


def fused(rankings: Mapping[str, Sequence[int]], weights: Mapping[str, float] = {}) -> dict[int, float]:
    """Merges rankings by reciprocal rank fusion, best first."""
    scores: defaultdict[int, float] = defaultdict(float)
    for name, numbers in rankings.items():
        for rank, number in enumerate(numbers, 1):
            scores[number] += weights.get(name, 1) / (RRF_K + rank)
    return dict(sorted(scores.items(), key=lambda pair: -pair[1]))


def _specific(corpus: Corpus, keys: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, keys)))
    counts = corpus.frequencies("entities", distinct)
    return [key for key, count in zip(distinct, counts, strict=True) if 0 < count <= MOST_MENTIONS]


def _outcomes(within: Entries) -> list[int]:
    """Returns the replies that closed exchanges: from the longest conversations by turns, the last first."""
    closing = np.isin(within["number"], within["answer"]) | np.isin(within["kind"], _WHOLE_BY_THEMSELVES)
    closed = (within[closing] if closing.any() else within)[::-1]
    documents, counts = np.unique(closed["document"], return_counts=True)
    longest = documents[np.argsort(counts, kind="stable")[::-1][:MOST_CONVERSATIONS]]
    return list(fused({str(one): closed["number"][closed["document"] == one][:50].tolist() for one in longest}))
