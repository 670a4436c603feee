"""Candidates and the turns around them, compared with the query word by word."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from backstory.memory.encoding import HASH, hashed, hashed_terms
from backstory.memory.search.corpus import Corpus
from backstory.memory.search.query import Query
from backstory.models.embedder import Signs, Vector
from backstory.storage import vectors
from backstory.storage.index.catalog import KINDS, Entries
from backstory.storage.index.matrix import differing_bits, unit_vectors
from backstory.storage.vectors import Comparable

Places = NDArray[np.intp]
# What share of a candidate's score goes to itself, and to each turn that it is linked to.
SPREAD = {"number": 1, "next": 0.4, "previous": 0.3, "answer": 0.25, "prompt": 0.1}
NAMED_SPEAKER, SELDOM_SHOWN = 3, 0.6
# A discussion is followed this many turns on from its best candidates, to where it ended.
FOLLOWED, FOLLOWED_TURNS = 4, 4


def pooled(query: Query, corpus: Corpus, candidates: Mapping[int, float], size: int) -> set[int]:
    """Returns the best memories, once each candidate has passed part of its score to the turns beside it."""
    found = corpus.entries(candidates)
    scores = np.array([candidates[number] for number in found["number"].tolist()])
    reached, places = np.unique(np.concatenate([found[link] for link in SPREAD]), return_inverse=True)
    totals = np.bincount(places, np.concatenate([scores * share for share in SPREAD.values()]))
    entries = corpus.entries(reached.tolist())
    totals = totals[np.searchsorted(reached, entries["number"])]
    totals *= np.where(np.isin(entries["speaker"], query.speakers), NAMED_SPEAKER, 1)
    totals *= np.where(entries["is_noise"] | (entries["kind"] >= KINDS.index("command")), SELDOM_SHOWN, 1)
    best = entries[np.argsort(-totals, kind="stable")[:size]]
    numbers = {*best["number"].tolist(), *best["prompt"][: size // 4].tolist()}
    return (numbers | _followed(corpus, list(candidates)[:FOLLOWED])) - {0}


def _followed(corpus: Corpus, reached: list[int]) -> set[int]:
    numbers = set(reached)
    for _ in range(FOLLOWED_TURNS):
        found = corpus.entries(reached)
        reached = found["next"].tolist()
        numbers.update(reached, found["answer"].tolist())
    return numbers


@dataclass(frozen=True)
class Pool:
    """The memories that are being ranked, with a row for each in the order of their numbers."""

    entries: Entries
    rows: list[Comparable]
    vectors: Vector  # Zero for a memory that has none, or none yet.
    replies: NDArray[np.int64]  # Where the closing reply of its exchange starts, or 0.

    @classmethod
    def load(cls, db: Connection, corpus: Corpus, numbers: Iterable[int], dimensions: int) -> Self:
        entries = corpus.entries(numbers)
        # For a moment after the model is changed, the vectors are another model's.
        rows = [
            row
            if row.vector and len(row.vector) == dimensions
            else row._replace(vector=bytes(dimensions), terms=row.terms or hashed_terms(row.text), signs=b"")
            for row in vectors.comparable(db, entries["number"].tolist())
        ]
        if len(rows) < len(entries):
            entries = corpus.entries(row.number for row in rows)
        matrix = np.frombuffer(b"".join(row.vector or b"" for row in rows), np.int8).reshape(len(rows), dimensions)
        heads = corpus.entries(entries["exchange"].tolist())
        replies = heads["reply"][np.searchsorted(heads["number"], entries["exchange"])]
        return cls(entries, rows, unit_vectors(matrix), replies)

    def lacking(self, db: Connection, corpus: Corpus, numbers: Iterable[int | None]) -> "Pool | None":
        wanted = {number for number in numbers if number and number not in self}
        return self.load(db, corpus, wanted, self.vectors.shape[1]) if wanted else None

    def joined(self, more: "Pool") -> "tuple[Pool, Places]":
        """Returns both pools as one, and the order in which it takes their rows."""
        entries, rows = np.concatenate([self.entries, more.entries]), self.rows + more.rows
        order = np.argsort(entries["number"])
        vectors, replies = np.concatenate([self.vectors, more.vectors]), np.concatenate([self.replies, more.replies])
        ordered = [rows[place] for place in order.tolist()]
        return Pool(entries.take(order), ordered, vectors[order], replies[order]), order

    def extended(self, db: Connection, corpus: Corpus, numbers: Iterable[int | None]) -> "Pool":
        return self.joined(more)[0] if (more := self.lacking(db, corpus, numbers)) else self

    @cached_property
    def texts(self) -> list[str]:
        return [row.text for row in self.rows]

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def _terms(self) -> tuple[Places, NDArray[np.uint32]]:
        return _owned([one.terms for one in self.rows])

    @cached_property
    def _places(self) -> dict[int, int]:
        return {number: place for place, number in enumerate(self.entries["number"].tolist())}

    @cached_property
    def embedded(self) -> NDArray[np.bool_]:
        return np.asarray(self.vectors.any(axis=1))

    @cached_property
    def is_worth_showing(self) -> NDArray[np.bool_]:
        return np.asarray(~self.entries["is_noise"] & (self.entries["kind"] < KINDS.index("command")))

    def __contains__(self, number: int) -> bool:
        return number in self._places

    def place(self, number: int) -> int:
        return self._places[number]

    def places(self, numbers: NDArray[np.int64]) -> Places:
        """Returns each memory's place in the pool, or -1 if it is not here."""
        known = self.entries["number"]
        places = np.searchsorted(known, numbers).clip(max=len(known) - 1)
        return np.where(known[places] == numbers, places, -1)

    def cosines(self, query: Query) -> Vector:
        return np.zeros(len(self), np.float32) if query.vector is None else self.vectors @ query.vector

    def having(self, wanted: Sequence[str]) -> Vector:
        """Returns a table of memories by terms, with 1 where the memory has the term."""
        owners, hashes = self._terms
        columns, found = np.divmod(np.flatnonzero(np.frombuffer(hashed(wanted), HASH)[:, None] == hashes), len(hashes))
        table = np.zeros((len(self), len(wanted)), np.float32)
        table[owners[found], columns] = 1
        return table

    def resembling(self, wanted: Signs, dimensions: int) -> Vector:
        """Scores, for each memory and word, the memory's nearest word: 0 is as alike as chance, and 1 the same."""
        table = np.zeros((len(self), len(wanted)), np.float32)
        if len(wanted) and (joined := b"".join(one.signs for one in self.rows)):
            counts = np.array([len(one.signs) for one in self.rows]) // wanted[0].nbytes
            columns = np.frombuffer(joined, np.uint64).reshape(-1, wanted.shape[1]).T.copy()
            starts = (np.cumsum(counts) - counts)[counts > 0]
            nearest = np.minimum.reduceat(differing_bits(wanted, columns), starts, axis=1)
            table[counts > 0] = 1 - nearest.T * np.float32(2 / dimensions)
        return table


def _owned(lists: Sequence[bytes]) -> tuple[Places, NDArray[np.uint32]]:
    """Returns the place of each hash's owner, and all the hashes in one array."""
    owners = np.repeat(np.arange(len(lists)), [len(some) // HASH.itemsize for some in lists])
    return owners, np.frombuffer(b"".join(lists), HASH)
