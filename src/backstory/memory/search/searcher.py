"""The way into search."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from backstory.core.errors import BackstoryError
from backstory.core.listings import Found
from backstory.core.records import Budget, Filter, Hit, Kind, Memory, MemoryType, Recall, Reranker, Situation
from backstory.memory.embedding import Embedding
from backstory.memory.search.corpus import Corpus
from backstory.memory.search.pipeline import Request, recall
from backstory.models.cross_encoder import CrossEncoder
from backstory.storage import browsing, memories
from backstory.storage.index.banks import BankIndex
from backstory.storage.index.catalog import KINDS
from backstory.storage.index.keywords import Field
from backstory.storage.store import BankNames, Store
from backstory.text.terms import Sought

# More would only fight over the interpreter, and all be slower.
RECALLS_AT_ONCE = 2
MOST_FOUND, RANKED_TOKENS, FEW = 10_000, 2500, 10
# A hit is close if it has this share of the query's weight, or this cosine.
CLOSE = 0.5


class Searcher:
    def __init__(self, store: Store, embedding: Embedding) -> None:
        self._store, self._embedding = store, embedding
        self._recalling, self._cross_encoder = threading.Semaphore(RECALLS_AT_ONCE), CrossEncoder()

    def warm(self, banks: BankNames) -> None:
        self._store.search(banks, len)

    def recall(
        self,
        banks: BankNames,
        query: str,
        *,
        max_tokens: int = 4096,
        budget: Budget = "mid",
        reranker: Reranker = "late",
        where: Filter | None = None,
        situation: Situation | None = None,
        gated: bool = False,
        is_asked: bool = False,
        explain: bool = False,
    ) -> Recall:
        where, situation = where or Filter(), situation or Situation()
        check_choice("budget", [budget], get_args(Budget))
        check_choice("reranker", [reranker], get_args(Reranker))
        check_choice("type", where.types, get_args(MemoryType))
        situation = replace(situation, now=situation.now or self._store.clock())
        request = Request(query, max_tokens, budget, reranker, where, situation, gated, is_asked, explain)
        with self._store.right_of_way.taken():
            embedder = self._embedding.current()

            def run(indexes: list[BankIndex]) -> Recall:
                with self._recalling:
                    return recall(request, self._store.database, embedder, self._cross_encoder, indexes)

            return self._store.search(banks, run)

    def find(self, banks: BankNames, query: str, where: Filter, limit: int, offset: int) -> Found:
        """Finds all that has every word, for a person: best first, then latest. If little does, adds what is close."""
        sought, literal = Sought(query), list[int]()
        if sought.fragments:
            rows = self._store.database.read(
                browsing.with_fragments, self._store.bank_ids(banks), sought.fragments, MOST_FOUND
            )
            literal = [number for number, text in rows if sought.is_in(text)]

        def search(indexes: list[BankIndex]) -> list[int]:
            corpus = Corpus(indexes, where, Situation())
            by_terms = (one for index in indexes for one in index.keywords.having_all(sought.terms, MOST_FOUND))
            entries = corpus.entries([*literal, *by_terms])
            entries = entries[corpus.passing(entries)]
            return list(entries["number"][np.argsort(entries["said_at"], kind="stable")[::-1]].tolist())

        numbers = self._store.search(banks, search) if sought.terms else []
        recalled, having = self.recall(banks, query, max_tokens=RANKED_TOKENS, where=where, explain=True), set(numbers)
        ranked = {hit.memory.number: hit for hit in recalled.hits if hit.memory.number in having}
        shown = list(dict.fromkeys([*ranked, *numbers]))[offset : offset + limit]
        with self._store.database.reading() as db:
            stored = memories.numbered(db, shown)
        hits = (
            ranked.get(one) or Hit(memory=stored[one], score=0, semantic=None, keyword=1)
            for one in shown
            if one in stored
        )
        close = (
            hit
            for hit in recalled.hits
            if hit.memory.number not in having and len(numbers) < FEW
            if hit.keyword >= CLOSE or (hit.semantic or 0) >= CLOSE
        )
        return Found(
            hits=tuple(hits),
            total=len(numbers) - len(shown) + len(stored),  # An index may still have what was just erased.
            is_cut_off=len(numbers) >= MOST_FOUND,
            close=tuple(close)[:FEW],
        )

    def exactly(
        self, banks: BankNames, field: Field, wanted: Sequence[str], kinds: Sequence[Kind], depth: int, limit: int
    ) -> list[Memory]:
        """Finds by keywords alone the latest of the best `depth`, without those that are retracted or unhelpful."""

        def search(indexes: list[BankIndex]) -> list[int]:
            found = (one.catalog.of(np.array(one.keywords.matching(field, wanted, depth), np.int64)) for one in indexes)
            fitting = (some["number"][np.isin(some["kind"], list(map(KINDS.index, kinds)))] for some in found)
            return [number for some in fitting for number in sorted(some.tolist())[-limit:]]

        numbers = self._store.search(banks, search)
        with self._store.database.reading() as db:
            holding = [one for one in memories.numbered(db, numbers).values() if not (one.true_until or one.unhelpful)]
        return sorted(holding, key=lambda memory: (memory.said_at, memory.number), reverse=True)


def check_choice(what: str, given: Sequence[str], choices: Sequence[str]) -> None:
    for value in given:
        if value not in choices:
            raise BackstoryError(f"{value!r} is not a {what}. Choose from {', '.join(choices)}.")
