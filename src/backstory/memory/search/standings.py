"""Chooses the standings that bear on a query, by their own words and by the chances of their exchanges."""

from collections.abc import Mapping

import numpy as np
from sqlalchemy import Connection

from backstory.core.standings import LABELS
from backstory.memory.search import ranking
from backstory.memory.search.corpus import Corpus, Mask
from backstory.memory.search.packing import Pick
from backstory.memory.search.pool import Pool
from backstory.memory.search.ranking import Ranked
from backstory.storage.index.catalog import KINDS

NEAREST, OF_LIKELY_EXCHANGES, MOST, FLOOR = 16, 40, 6, 0.02
MEANING, WORDS, ITS_EXCHANGE, ITS_CONVERSATION = 8, 6, 0.2, 0.3
# A standing is shown if it is this like the query, and has this share of the best one's odds.
RELATED, LEAST_SHARE = 0.3, 0.15


def are_in(pool: Pool) -> Mask:
    has_a_label = np.array([text.startswith(tuple(LABELS)) for text in pool.texts])
    is_drawn = (pool.entries["kind"] == KINDS.index("fact")) & (pool.entries["exchange"] != pool.entries["number"])
    return np.asarray(is_drawn & has_a_label)


def chosen(db: Connection, corpus: Corpus, ranked: Ranked, chances: Mapping[int, float]) -> tuple[Ranked, list[Pick]]:
    if not len(facts := corpus.facts()):
        return ranked, []
    near = [] if ranked.query.vector is None else corpus.nearest(ranked.query.vector, NEAREST, facts)
    own = [one for exchange in chances for one in facts["number"][facts["exchange"] == exchange].tolist()]
    ranked = ranking.extended(db, corpus, ranked, [*near, *own[:OF_LIKELY_EXCHANGES]])
    pool, known = ranked.pool, ranked.signals
    is_related = np.maximum(known["semantic"], known["keyword"]) >= RELATED
    is_helpful = np.array([not one.is_unhelpful for one in pool.rows])
    if not len(places := np.flatnonzero(are_in(pool) & ranked.showable & is_related & is_helpful)):
        return ranked, []
    entries, total = pool.entries[places], sum(chances.values())
    documents = dict(corpus.entries(chances)[["number", "document"]].tolist())
    of_exchange = np.array([chances.get(one, 0) / total for one in entries["exchange"].tolist()])
    of_conversation = [sum(chances[one] for one in chances if documents[one] == own) for own in entries["document"]]
    odds = MEANING * known["semantic"][places] + WORDS * known["keyword"][places]
    odds += ITS_EXCHANGE * np.log(of_exchange + FLOOR) + ITS_CONVERSATION * np.log(
        np.array(of_conversation) / total + FLOOR
    )
    odds -= odds.max()
    rows = [row for row in np.argsort(-odds, kind="stable")[:MOST].tolist() if odds[row] >= np.log(LEAST_SHARE)]
    return ranked, [Pick(int(entries["number"][row]), float(odds[row])) for row in rows]
