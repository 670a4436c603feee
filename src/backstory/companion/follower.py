"""Looks at transcripts in the background: at each event, and again later, because the files lag."""

import heapq
import logging
import threading
import time
from collections.abc import Callable

from backstory.errors import BackstoryError

log = logging.getLogger(__name__)
EVERY_TRANSCRIPT = ""
LOOK_AFTER_SECONDS = (0, 0.3, 1, 3, 10)
SWEEP_SECONDS = 60


class Follower:
    def __init__(self, look: Callable[[str], None]) -> None:
        self._look = look
        self.problems: dict[str, str] = {}  # By the look that failed.
        self._changed = threading.Condition()
        self._due: list[tuple[float, str]] = []
        self._awaited: dict[str, float] = {}  # A transcript, and until when a recall will wait for it.
        self._sweep_at = time.monotonic() + SWEEP_SECONDS
        threading.Thread(target=self._run, daemon=True).start()

    def expect(self, path: str, *, awaited_for: float = 0) -> None:
        now = time.monotonic()
        with self._changed:
            delays = (0,) if path == EVERY_TRANSCRIPT else LOOK_AFTER_SECONDS
            self._due = [entry for entry in self._due if entry[1] != path]
            self._due += [(now + delay, path) for delay in delays]
            heapq.heapify(self._due)
            if awaited_for:
                self._awaited[path] = now + awaited_for
            self._changed.notify_all()

    def settle(self) -> None:
        """Let a turn that ended a moment ago land. A longer job is not waited for."""
        with self._changed:
            patience = max(self._awaited.values(), default=0) - time.monotonic()
            self._changed.wait_for(lambda: not self._awaited, max(patience, 0))

    def _run(self) -> None:
        while True:
            path = self._next()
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

    def _next(self) -> str:
        with self._changed:
            while (now := time.monotonic()) < self._sweep_at:
                if self._due and self._due[0][0] <= now:
                    return heapq.heappop(self._due)[1]
                self._changed.wait((self._due[0][0] if self._due else self._sweep_at) - now)
            # The last event of a conversation may never come.
            self._sweep_at = now + SWEEP_SECONDS
            return EVERY_TRANSCRIPT
