"""One bank's vectors in memory, at two bits a dimension. Their signs pick a shortlist, and both bits order it.

That is enough to find candidates. Ranking reads their whole vectors from the database.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backstory.models.embedder import Signs, Vector, signs_of
from backstory.storage.index.rows import Rows

Numbers = NDArray[np.int64]
SHORTLIST = 600
# These lose the least of normally distributed values. The first is a multiple of their mean size.
_LARGE, _SMALL_LEVEL, _LARGE_LEVEL = 1.23, 3, 10


def stored_form(vector: Vector) -> bytes:
    """Packs a vector into a byte for each dimension. Its length is not kept, as only direction matters."""
    return bytes(np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes())


def unit_vectors(stored: NDArray[np.int8]) -> Vector:
    vectors = stored.astype(np.float32)
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1)[:, None]
    return vectors


def differing_bits(wanted: Signs, by_column: Sequence[Signs] | Signs) -> NDArray[np.uint16]:
    """Returns each wanted row's distance to every item. Items come by column, as that is far faster."""
    distances = np.zeros((len(wanted), len(by_column[0])), np.uint16)
    for place, column in enumerate(by_column):
        distances += np.bitwise_count(wanted[:, place, None] ^ column)
    return distances


class Matrix:
    """One bank's vectors. One thread adds at a time; any number may search meanwhile."""

    def __init__(self) -> None:
        self._numbers, self._highest = Rows(np.dtype(np.int64)), 0
        self._signs: list[Rows] = []  # By column.
        self._large = Rows(np.dtype(np.uint64))  # A bit for each dimension that is far from zero.
        self.whole_to = 0  # No vector of a memory up to this number is still to come.

    def add(self, stored: Sequence[tuple[int, bytes]]) -> None:
        numbers = np.array([number for number, _ in stored])
        vectors = np.frombuffer(b"".join(vector for _, vector in stored), np.int8).reshape(len(stored), -1)
        if numbers.min() <= self._highest:
            known = self._numbers.filled
            is_new = ~np.isin(numbers, known[(known >= numbers.min()) & (known <= numbers.max())])
            numbers, vectors = numbers[is_new], vectors[is_new]
        signs, sizes = signs_of(vectors).T, np.abs(vectors)
        self._signs = self._signs or [Rows(signs.dtype) for _ in signs]
        for column, added in zip(self._signs, signs, strict=True):
            column.add(added)
        self._large.add(signs_of(sizes - _LARGE * sizes.mean(axis=1, keepdims=True, dtype=np.float32)))
        self._highest = int(numbers.max(initial=self._highest))
        self._numbers.add(numbers)  # This comes last, as it tells a search how many rows are whole.

    def nearest(self, query: Vector, limit: int, among: Numbers | None = None) -> list[int]:
        numbers = self._numbers.filled
        rows = np.arange(len(numbers)) if among is None else np.flatnonzero(np.isin(numbers, among))
        if not len(rows):
            return []
        columns = [column.filled[: len(numbers)] for column in self._signs]
        if len(rows) > (shortlist := max(SHORTLIST, 2 * limit)):
            distances = differing_bits(signs_of(query[None]), columns)[0]
            distances = distances if among is None else distances[rows]
            farthest = np.partition(distances, shortlist)[shortlist]
            nearer, tied = rows[distances < farthest], rows[distances == farthest]
            rows = np.concatenate([nearer, tied[len(nearer) - shortlist :]])
        signs, large = (
            np.unpackbits(bits.view(np.uint8), axis=1, count=len(query)).view(np.int8)
            for bits in (np.stack([column[rows] for column in columns], axis=1), self._large.filled[rows])
        )
        cosines = unit_vectors((2 * signs - 1) * (_SMALL_LEVEL + (_LARGE_LEVEL - _SMALL_LEVEL) * large)) @ query
        best: list[int] = numbers[rows[np.argsort(-cosines, kind="stable")[:limit]]].tolist()
        return best
