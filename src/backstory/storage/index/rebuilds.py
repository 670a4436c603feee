"""Makes outdated indexes again in the background, and breaks off for an erasure or for the end."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from backstory.core.scheduler import Scheduler


class _BrokenOff(Exception):
    pass


class Rebuilds:
    def __init__(
        self, scheduler: Scheduler, renew: Callable[[Sequence[int]], None], give_way: Callable[[], None]
    ) -> None:
        self._renew, self._give_way = renew, give_way
        self.due: set[int] = set()  # Ids of the banks to rebuild. Add to it while `held_up`.
        self._waiting: list[None] = []
        self._worker = 0
        self._task = scheduler.add("indexing", self._work)

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """Stops rebuilding for the block: it would keep the database's log full, and its result may be outdated."""
        self._waiting.append(None)
        try:
            with self._task.running:
                yield
        finally:
            self._waiting.pop()
            if self.due:
                self._task.wake()

    def give_way(self) -> None:
        """Breaks off a background rebuild that is held up or closed. Index builders call it between rows."""
        if (self._waiting or self._task.is_closed) and threading.get_ident() == self._worker:
            raise _BrokenOff
        self._give_way()

    def _work(self) -> None:
        self._worker = threading.get_ident()
        with suppress(_BrokenOff):
            self._renew(list(self.due))
            self.due.clear()
