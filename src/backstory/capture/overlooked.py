"""Keeps out old turns of the kinds that an earlier release did not read.

That release put no key of theirs on record when it forgot or withheld their conversation's other turns. A report or a
summary may repeat any of those in other words, so a conversation that has lost some gains none of its past.
"""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from backstory.capture import formats
from backstory.capture.blackouts import Blackouts
from backstory.core.recording import Transcript
from backstory.core.records import USER
from backstory.hosts.base import Said
from backstory.hosts.known import host_named
from backstory.memory.engine import Engine
from backstory.storage import kept_out
from backstory.storage.tombstones import Untitled

# A key of the state: when this release first read a transcript. A database that lacks it counts every turn as old.
_READ_SINCE = "overlooked_until"
_HAD_UNREAD_COMPANIONS = ("cursor", "opencode")


class Overlooked:
    """Judges one conversation, for one look at it."""

    def __init__(self, memory: Engine, blackouts: Blackouts, transcript: Transcript) -> None:
        self._memory, self._blackouts, self._transcript = memory, blackouts, transcript
        self._host, self._main = host_named(transcript.host), Path(transcript.path)
        if (since := memory.database.state(_READ_SINCE)) is None:
            memory.database.set_state(_READ_SINCE, since := memory.clock().isoformat())
        self._since = datetime.fromisoformat(since)

    def stays_out(self, path: Path, said: Said) -> bool:
        if not (said.was_overlooked or (path != self._main and self._host.name in _HAD_UNREAD_COMPANIONS)):
            return False
        if said.turn.at is None or said.turn.at <= self._since:
            return self._has_lost_words or (not said.has_own_time and self._ran_in_a_blackout(path))
        # A file that was copied has a new time, so only a request that is left shows that the conversation went on.
        return not said.has_own_time and self._has_lost_words and not self._has_a_request_left

    @cached_property
    def _turns(self) -> list[Said]:
        with suppress(OSError):
            return list(formats.turns_in(self._host, self._main, Path(self._transcript.top)))
        return []

    @cached_property
    def _buried(self) -> set[str]:
        return self._memory.read(kept_out.turns_among, {one.turn.key for one in self._turns if one.turn.key})

    @cached_property
    def _has_lost_words(self) -> bool:
        if self._turns:
            return bool(self._buried)
        return bool(self._memory.read(kept_out.marked, Untitled, [self._transcript.conversation]))

    @cached_property
    def _has_a_request_left(self) -> bool:
        return any(one.turn.speaker == USER and one.turn.key not in self._buried for one in self._turns)

    def _ran_in_a_blackout(self, path: Path) -> bool:
        """A turn with no time of its own may have been said at any time between the first request and now."""
        first = next((one.turn.at for one in self._turns[:1] if one.has_own_time), None)
        last = min(self._since, datetime.fromtimestamp(self._host.lines(path).modified() / 1e9, UTC))
        return any(
            one.began <= last and not (first and one.ended and one.ended < first)
            for one in self._blackouts.of(self._transcript.folder, self._transcript.checkout)
        )
