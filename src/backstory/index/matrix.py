"""One bank's vectors in memory, searched exactly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

STORED_AS = np.dtype("<f2")


class Matrix:
    """One thread adds at a time; any number may search meanwhile."""

    def __init__(self) -> None:
        self._known: set[int] = set()
        self._room = np.empty((0, 0), np.float32)
        self._view = (np.empty(0, np.int64), self._room)

    def add(self, stored: Sequence[tuple[int, bytes]]) -> None:
        new = {number: vector for number, vector in stored if number not in self._known}
        if not new:
            return
        self._known.update(new)
        numbers, rows = self._view
        added = np.frombuffer(b"".join(new.values()), STORED_AS).reshape(len(new), -1)
        size = len(rows) + len(added)
        if size > len(self._room):
            self._room = np.empty((2 * size, added.shape[1]), np.float32)
            self._room[: len(rows)] = rows.reshape(-1, added.shape[1])
        self._room[len(rows) : size] = added
        self._view = (np.append(numbers, list(new)), self._room[:size])

    def search(self, query: NDArray[np.float32], limit: int, also: Sequence[int]) -> dict[int, float]:
        """Cosines of the nearest memories, and of those in `also`."""
        numbers, rows = self._view
        if not len(rows):
            return {}
        cosines = rows @ query
        chosen = np.isin(numbers, also)
        chosen[np.argpartition(-cosines, min(limit, len(rows)) - 1)[:limit]] = True
        return dict(zip(numbers[chosen].tolist(), cosines[chosen].tolist(), strict=True))
