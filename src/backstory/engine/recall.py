"""Finds, orders and packs memories for a query."""

import math
from collections.abc import Collection, Sequence

from backstory.engine.indexes import BankIndex, Indexes
from backstory.models.embedder import Embedder
from backstory.records import Budget, Hit, MemoryType, Recall
from backstory.store import memories
from backstory.store.banks import Bank
from backstory.store.database import Database
from backstory.text.clean import clean, clip
from backstory.text.passages import count_tokens
from backstory.text.terms import telling_terms, terms

DEPTH: dict[Budget, int] = {"low": 20, "mid": 50, "high": 200}
QUERY_CHARACTERS = 800
# A score is the cosine plus this much of the share of the query's terms that the memory has.
KEYWORD_WEIGHT = 0.5
GATE, KEYWORD_GATE, NEAR_THE_BEST = 0.42, 0.15, 0.6


def recall(
    database: Database,
    indexes: Indexes,
    embedder: Embedder | None,
    banks: Sequence[Bank],
    query: str,
    *,
    max_tokens: int,
    budget: Budget,
    types: Sequence[MemoryType],
    gated: bool,
    held: Collection[int],
) -> Recall:
    query = clip(clean(clip(query, 20 * QUERY_CHARACTERS)), QUERY_CHARACTERS)
    wanted = telling_terms(query)
    if gated and len(wanted) < 2:
        return Recall(hits=(), why="The prompt says too little to search by.")
    wanted = wanted or terms(query)
    vector = embedder.embed(query) if embedder else None
    cosines: dict[int, float | None] = {}
    frequencies = dict.fromkeys(wanted, 0)

    def search(index: BankIndex) -> int:
        matches = list(index.keywords.search(wanted, DEPTH[budget]))
        cosines.update(dict.fromkeys(matches))
        if vector is not None:
            cosines.update(index.matrix.search(vector, DEPTH[budget], matches))
        for term in wanted:
            frequencies[term] += index.keywords.frequency(term)
        return len(index.keywords)

    size = sum(indexes.search(bank, search) or 0 for bank in banks)
    weights = {term: math.log(1 + (size + 10) / (count + 1)) for term, count in frequencies.items()}
    with database.reading() as db:
        found = memories.numbered(db, list(cosines))
    ranked = []
    for number, memory in found.items():
        if not types or memory.type in types:
            shared = set(terms(memory.text)).intersection(weights)
            keyword = sum(weights[term] for term in shared) / (sum(weights.values()) or 1)
            score = (cosines[number] or 0) + KEYWORD_WEIGHT * keyword
            ranked.append(Hit(memory=memory, score=score, semantic=cosines[number], keyword=keyword))
    ranked.sort(key=lambda hit: (hit.score, hit.memory.said_at), reverse=True)
    why = ""
    if gated:
        best = ranked[0].score if ranked else 0
        gate = GATE if ranked and ranked[0].semantic is not None else KEYWORD_GATE
        why = f"The best match scores {best:.2f}; the gate opens at {gate:.2f}."
        ranked = [hit for hit in ranked if best >= gate and hit.score >= best * NEAR_THE_BEST]
    return Recall(hits=tuple(_packed(ranked, max_tokens, set(held))), why=why)


def _packed(ranked: Sequence[Hit], room: int, seen: set[int]) -> list[Hit]:
    chosen: list[Hit] = []
    for hit in ranked:
        cost = count_tokens(hit.memory.text)
        if hit.memory.fingerprint not in seen and (cost <= room or (room > 0 and not chosen)):
            chosen.append(hit)
            seen.add(hit.memory.fingerprint)
            room -= cost
    return chosen
