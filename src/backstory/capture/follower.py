"""Looks at transcripts in the background: at each event, and again later, because the files lag."""

import logging
import threading
import time
from collections.abc import Callable

from backstory.core.errors import BackstoryError
from backstory.core.scheduler import Scheduler

log = logging.getLogger(__name__)

EVERY_TRANSCRIPT = ""
LOOK_AFTER_SECONDS = (0, 0.3, 1, 3, 10)
# The last event of a conversation may never come.
SWEEP_SECONDS = 60
# Looks run one at a time, in the order of their events, but a slow one (as at a huge message) is not waited for.
SLOW_SECONDS, MOST_LOOKS = 1, 4


class Follower:
    def __init__(self, scheduler: Scheduler, look: Callable[[str], None]) -> None:
        self._look = look
        self.problems: dict[str, str] = {}  # By the look that failed.
        self._changed = threading.Condition()
        self._due = [(time.monotonic() + SWEEP_SECONDS, EVERY_TRANSCRIPT)]
        self._awaited: dict[str, float] = {}  # A transcript, and until when a recall will wait for it.
        self._begun: dict[str, float] = {}  # The looks that are under way.
        self._tasks = [
            scheduler.add("transcripts", self._round, is_urgent=True, keeps_awake=False) for _ in range(MOST_LOOKS)
        ]
        self._tasks[0].wake(SWEEP_SECONDS)

    def expect(self, path: str, *, awaited_for: float = 0) -> None:
        now = time.monotonic()
        with self._changed:
            delays = (0,) if path == EVERY_TRANSCRIPT else LOOK_AFTER_SECONDS
            self._due = [*(entry for entry in self._due if entry[1] != path), *((now + one, path) for one in delays)]
            if awaited_for:
                self._awaited[path] = now + awaited_for
        for task in self._tasks:
            task.wake()

    def settle(self) -> None:
        """Let a turn that ended a moment ago land. A longer job is not waited for."""
        with self._changed:
            patience = max(self._awaited.values(), default=0) - time.monotonic()
            self._changed.wait_for(lambda: not self._awaited, max(patience, 0))

    def _round(self) -> float:
        with self._changed:
            now = time.monotonic()
            due = (entry for entry in self._due if entry[1] not in self._begun)
            at, path = min(due, default=(now + SWEEP_SECONDS, EVERY_TRANSCRIPT))
            if (start := max([at, *(began + SLOW_SECONDS for began in self._begun.values())])) > now:
                return start - now
            self._due.remove((at, path))
            self._begun[path] = now
            if path == EVERY_TRANSCRIPT:
                self._due.append((now + SWEEP_SECONDS, path))
        problem = self._problem_in_looking(path)
        with self._changed:
            del self._begun[path]
            if problem:
                self.problems = self.problems | {path: problem}
            else:
                self.problems = {
                    one: text for one, text in self.problems.items() if path not in (one, EVERY_TRANSCRIPT)
                }
            if not any(due == path and at <= time.monotonic() for at, due in self._due):
                self._awaited.pop(path, None)
            self._changed.notify_all()
        return 0

    def _problem_in_looking(self, path: str) -> str | None:
        try:
            self._look(path)
        except BackstoryError as error:
            return f"Conversations are not being stored yet; nothing is lost. {error}"
        except Exception:
            log.exception("Could not read %s", path or "the transcripts")
            return "A conversation could not be stored. `backstory status` names the log."
        return None
