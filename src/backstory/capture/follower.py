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


class Follower:
    def __init__(self, scheduler: Scheduler, look: Callable[[str], None]) -> None:
        self._look = look
        self.problems: dict[str, str] = {}  # By the look that failed.
        self._changed = threading.Condition()
        self._due = [(time.monotonic() + SWEEP_SECONDS, EVERY_TRANSCRIPT)]
        self._awaited: dict[str, float] = {}  # A transcript, and until when a recall will wait for it.
        self._task = scheduler.add("transcripts", self._round, is_urgent=True, keeps_awake=False)
        self._task.wake(SWEEP_SECONDS)

    def expect(self, path: str, *, awaited_for: float = 0) -> None:
        now = time.monotonic()
        with self._changed:
            delays = (0,) if path == EVERY_TRANSCRIPT else LOOK_AFTER_SECONDS
            self._due = [*(entry for entry in self._due if entry[1] != path), *((now + one, path) for one in delays)]
            if awaited_for:
                self._awaited[path] = now + awaited_for
        self._task.wake()

    def settle(self) -> None:
        """Let a turn that ended a moment ago land. A longer job is not waited for."""
        with self._changed:
            patience = max(self._awaited.values(), default=0) - time.monotonic()
            self._changed.wait_for(lambda: not self._awaited, max(patience, 0))

    def _round(self) -> float:
        with self._changed:
            at, path = min(self._due)
            if at > (now := time.monotonic()):
                return at - now
            self._due.remove((at, path))
            if path == EVERY_TRANSCRIPT:
                self._due.append((now + SWEEP_SECONDS, path))
        try:
            self._look(path)
            settled = list(self.problems) if path == EVERY_TRANSCRIPT else [path]
            self.problems = {look: text for look, text in self.problems.items() if look not in settled}
        except BackstoryError as error:
            self.problems[path] = f"Conversations are not being stored yet; nothing is lost. {error}"
        except Exception:
            log.exception("Could not read %s", path or "the transcripts")
            self.problems[path] = "A conversation could not be stored. `backstory status` names the log."
        with self._changed:
            if not any(due == path and at <= time.monotonic() for at, due in self._due):
                self._awaited.pop(path, None)
            self._changed.notify_all()
        return 0
