"""Background work. Each task has a thread, so that a slow server or model holds up nothing else."""

import logging
import math
import threading
import time
from collections.abc import Callable

from backstory.core import system
from backstory.core.errors import BackstoryError

log = logging.getLogger(__name__)

# One round of work. It returns the seconds until it wants to run again, or None to sleep until it is woken.
Work = Callable[[], float | None]
RETRY_SECONDS = 15
# All work is safe to cut off, so this is only a courtesy.
CLOSING_SECONDS = 1
ALERT_SECONDS, LONGEST_PAUSE = 3, 30


def pause_after(idle_seconds: float) -> float:
    """Returns how much longer than usual a periodic check may wait, so that an idle process hardly ever wakes."""
    return min(max(idle_seconds - ALERT_SECONDS, 0), LONGEST_PAUSE)


class Task:
    def __init__(self, name: str, work: Work, *, is_urgent: bool, keeps_awake: bool) -> None:
        self.name, self._work, self._is_urgent, self.keeps_awake = name, work, is_urgent, keeps_awake
        self.running = threading.Lock()  # Hold it to do the same work in the foreground.
        self.is_closed = False
        self._changed, self._due_at = threading.Condition(), math.inf
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def wake(self, after: float = 0) -> None:
        """Has the task run within `after` seconds."""
        with self._changed:
            self._due_at = min(self._due_at, time.monotonic() + after)
            self._changed.notify()

    def close(self) -> None:
        self.is_closed = True
        self.wake()

    def join(self, seconds: float | None) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        if not self._is_urgent:
            system.run_this_thread_in_background()
        while self._await_turn():
            try:
                with self.running:
                    again = self._work()
            except Exception as error:
                # Work that outlasts its closing finds the database gone, which is no fault.
                if not self.is_closed:
                    log.warning("%s: %s", self.name, error, exc_info=not isinstance(error, BackstoryError))
                again = RETRY_SECONDS
            if again is not None:
                self.wake(again)

    def _await_turn(self) -> bool:
        with self._changed:
            while not self.is_closed and (left := self._due_at - time.monotonic()) > 0:
                self._changed.wait(None if math.isinf(left) else left)
            self._due_at = math.inf
        return not self.is_closed


class Scheduler:
    def __init__(self) -> None:
        self._tasks: list[Task] = []

    def add(self, name: str, work: Work, *, is_urgent: bool = False, keeps_awake: bool = True) -> Task:
        """Adds a task that sleeps until woken. Unless it `keeps_awake`, an idle daemon may end in the middle of it."""
        task = Task(name, work, is_urgent=is_urgent, keeps_awake=keeps_awake)
        self._tasks = [*(one for one in self._tasks if not one.is_closed), task]
        return task

    def is_busy(self) -> bool:
        return any(task.keeps_awake and task.running.locked() for task in self._tasks)

    def close(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        for task in self._tasks:
            task.close()
        for task in self._tasks:
            task.join(max(deadline - time.monotonic(), 0))
