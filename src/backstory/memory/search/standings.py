"""Chooses the standings that bear on a query, by their own words and by the chances of their exchanges.

They are ranked apart from what was said, so that a model's words never push that out of the search.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from backstory.core.standings import LABELS
from backstory.memory.search.corpus import Corpus
from backstory.memory.search.gate import Verdict
from backstory.memory.search.packing import Pick
from backstory.memory.search.pool import Pool
from backstory.memory.search.query import Query
from backstory.memory.search.signals import compare, shares

NEAREST, OF_LIKELY_EXCHANGES, MOST, FLOOR = 60, 40, 4, 0.02
# Each adds to the log of the odds.
WORDS, MEANING, ITS_EXCHANGE, ITS_CONVERSATION = 15, 2, 0.6, 0.6
# How well a standing must match the query's words, if the gate is open and if it is not.
RELATED, SURE = 0.2, 0.55
LEAST_SHARE = 0.1  # Of the best one's odds.


def added_to(verdict: Verdict, db: Connection, corpus: Corpus, query: Query, *, may_open: bool) -> Verdict:
    """With `may_open`, a standing that fits closely is given though the gate is shut."""
    picks = tuple(_chosen(db, corpus, query, verdict.chances, may_open))
    why = "A standing fits the prompt closely." if picks and not verdict.chances else verdict.why
    return replace(verdict, why=why, standings=picks)


def _chosen(db: Connection, corpus: Corpus, query: Query, chances: Mapping[int, float], may_open: bool) -> list[Pick]:
    if not ((chances or may_open) and len(facts := corpus.drawn_from_exchanges())):
        return []
    near = facts["number"][-NEAREST:].tolist() if query.vector is None else corpus.nearest(query.vector, NEAREST, facts)
    own = [one for exchange in chances for one in facts["number"][facts["exchange"] == exchange].tolist()]
    pool = Pool.load(db, corpus, [*near, *own[:OF_LIKELY_EXCHANGES]], 0 if query.vector is None else len(query.vector))
    is_wanted = [row.text.startswith(tuple(LABELS)) and not row.is_unhelpful for row in pool.rows]
    if not any(is_wanted):
        return []
    match, entries = compare(query, pool), pool.entries
    words = match.words @ shares(query.word_weights)
    is_new = [one not in corpus.held for one in entries["fingerprint"].tolist()]
    places = np.flatnonzero(corpus.passing(entries) & is_wanted & is_new & (words >= (RELATED if chances else SURE)))
    total, documents = sum(chances.values()) or 1, dict(corpus.entries(chances)[["number", "document"]].tolist())
    of_exchange = np.array([chances.get(one, 0) for one in entries["exchange"].tolist()]) / total
    together = [sum(chances[one] for one in documents if documents[one] == own) for own in entries["document"].tolist()]
    odds = WORDS * words + MEANING * match.cosines + ITS_EXCHANGE * np.log(of_exchange + FLOOR)
    odds += ITS_CONVERSATION * np.log(np.array(together) / total + FLOOR)
    best = sorted(places.tolist(), key=lambda place: -odds[place])[:MOST]
    picks = (Pick(int(entries["number"][place]), float(odds[place] - odds[best[0]])) for place in best)
    return [pick for pick in picks if pick.score >= np.log(LEAST_SHARE)]
