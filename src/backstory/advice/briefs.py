"""Keeps what an agent asked of a subagent until that starts, for hosts that say the two in different events."""

import threading
import time
from typing import NamedTuple

from backstory.hosts.base import Event

# A call that was refused starts no subagent.
WAITS_SECONDS = 60


class _Waiting(NamedTuple):
    since: float
    call: Event


class Briefs:
    def __init__(self) -> None:
        self._lock, self._waiting = threading.Lock(), list[_Waiting]()

    def of(self, event: Event) -> str:
        """Notes a parent's call, or returns a starting subagent's brief. Those of one role start in order."""
        with self._lock:
            self._waiting = [one for one in self._waiting if time.monotonic() - one.since < WAITS_SECONDS]
            if event.kind != "subagent":
                self._waiting += [_Waiting(time.monotonic(), event)] * bool(event.brief)
                return ""
            for one in self._waiting:
                if (one.call.conversation, one.call.role) == (event.conversation, event.role):
                    self._waiting.remove(one)
                    return event.brief or one.call.brief
            return event.brief
