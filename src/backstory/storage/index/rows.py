"""An array that grows at its end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Rows:
    """One thread adds at a time; any number may read `filled` meanwhile."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.filled = self._room = np.empty(0, dtype)

    def add(self, rows: NDArray[Any]) -> None:
        count, size = len(self.filled), len(self.filled) + len(rows)
        if size > len(self._room):
            self._room = np.empty((size * 3 // 2, *rows.shape[1:]), self._room.dtype)
            self._room[:count] = self.filled.reshape(count, *rows.shape[1:])
        self._room[count:size] = rows
        self.filled = self._room[:size]

    def __getstate__(self) -> dict[str, NDArray[Any]]:
        return {"filled": self.filled, "_room": self.filled}
