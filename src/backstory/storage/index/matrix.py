"""One bank's vectors in memory. Their signs pick a shortlist, which is then compared in full."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backstory.models.embedder import Signs, Vector, signs_of
from backstory.storage.index.rows import Rows

Numbers = NDArray[np.int64]
SHORTLIST = 600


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
        self._numbers, self._vectors = Rows(np.dtype(np.int64)), Rows(np.dtype(np.int8))
        self._columns: list[Rows] = []

    def add(self, stored: Sequence[tuple[int, bytes]]) -> None:
        numbers = np.array([number for number, _ in stored])
        new = ~np.isin(numbers, self._numbers.filled)
        vectors = np.frombuffer(b"".join(vector for _, vector in stored), np.int8).reshape(len(stored), -1)[new]
        signs = signs_of(vectors).T
        self._columns = self._columns or [Rows(signs.dtype) for _ in signs]
        for column, added in zip(self._columns, signs, strict=True):
            column.add(added)
        self._vectors.add(vectors)
        self._numbers.add(numbers[new])  # This comes last, as it tells a search how many rows are whole.

    def nearest(self, query: Vector, limit: int, among: Numbers | None = None) -> list[int]:
        numbers = self._numbers.filled
        rows = np.arange(len(numbers)) if among is None else np.flatnonzero(np.isin(numbers, among))
        if not len(rows):
            return []
        if len(rows) > (shortlist := max(SHORTLIST, 2 * limit)):
            columns = [column.filled[: len(numbers)] for column in self._columns]
            distances = differing_bits(signs_of(query[None]), columns)[0]
            distances = distances if among is None else distances[rows]
            farthest = np.partition(distances, shortlist)[shortlist]
            nearer, tied = rows[distances < farthest], rows[distances == farthest]
            rows = np.concatenate([nearer, tied[len(nearer) - shortlist :]])
        cosines = unit_vectors(self._vectors.filled[rows]) @ query
        best: list[int] = numbers[rows[np.argsort(-cosines, kind="stable")[:limit]]].tolist()
        return best
