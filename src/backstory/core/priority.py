"""Lets a recall run ahead of background work, which would otherwise take turns with it at the interpreter."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A recall may be waiting for the very work that gives way, so the work is slowed and never stopped.
_LONGEST_WAIT = 0.05


class RightOfWay:
    def __init__(self) -> None:
        self._urgent: list[int] = []
        self._changed = threading.Condition()
        self._stuck = False

    @contextmanager
    def taken(self) -> Iterator[None]:
        self._urgent.append(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._urgent.remove(threading.get_ident())
                self._stuck = self._stuck and bool(self._urgent)
                self._changed.notify_all()

    def give_way(self) -> None:
        if self._urgent and not self._stuck and threading.get_ident() not in self._urgent:
            with self._changed:
                self._stuck = not self._changed.wait_for(lambda: not self._urgent, _LONGEST_WAIT)
