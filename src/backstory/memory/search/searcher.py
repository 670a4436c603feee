"""The way into search."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from backstory.core.errors import BackstoryError
from backstory.core.records import Budget, Filter, Kind, Memory, MemoryType, Recall, Reranker, Situation
from backstory.memory.embedding import Embedding
from backstory.memory.search.pipeline import Request, recall
from backstory.models.cross_encoder import CrossEncoder
from backstory.storage import memories
from backstory.storage.index.banks import BankIndex
from backstory.storage.index.catalog import KINDS
from backstory.storage.index.keywords import Field
from backstory.storage.store import BankNames, Store

# More would only fight over the interpreter, and all be slower.
RECALLS_AT_ONCE = 2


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
        explain: bool = False,
    ) -> Recall:
        where, situation = where or Filter(), situation or Situation()
        check_choice("budget", [budget], get_args(Budget))
        check_choice("reranker", [reranker], get_args(Reranker))
        check_choice("type", where.types, get_args(MemoryType))
        situation = replace(situation, now=situation.now or self._store.clock())
        request = Request(query, max_tokens, budget, reranker, where, situation, gated, explain)
        with self._store.right_of_way.taken():
            embedder = self._embedding.current()

            def run(indexes: list[BankIndex]) -> Recall:
                with self._recalling:
                    return recall(request, self._store.database, embedder, self._cross_encoder, indexes)

            return self._store.search(banks, run)

    def exactly(
        self, banks: BankNames, field: Field, wanted: Sequence[str], kinds: Sequence[Kind], depth: int, limit: int
    ) -> list[Memory]:
        """By keywords alone: the latest of the best `depth`, without those that are retracted or unhelpful."""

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
