"""Finds the conversations of hosts that have no hook to name them, and has them followed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backstory.capture import formats, git
from backstory.capture.blackouts import Blackouts
from backstory.capture.registration import Registration
from backstory.capture.source_updates import SourceUpdates
from backstory.capture.transcripts import Transcripts
from backstory.core.settings import Settings
from backstory.hosts import watched
from backstory.hosts.base import Event, Host
from backstory.hosts.known import HOSTS
from backstory.memory.engine import LocalEngine
from backstory.storage import transcripts as transcript_store

# A host may note a conversation's folder a little after its last turn.
TRIED_FOR = timedelta(minutes=5)
# It is `_STILL_OFF` while `auto_retain` is off, and afterwards the time at which that ended.
_MUTED_UNTIL, _STILL_OFF = "watching-muted-until", "off"


class Watcher:
    def __init__(
        self,
        memory: LocalEngine,
        registration: Registration,
        transcripts: Transcripts,
        blackouts: Blackouts,
        sources: SourceUpdates,
    ) -> None:
        self._memory, self._registration, self._transcripts = memory, registration, transcripts
        self._blackouts, self._sources = blackouts, sources
        self._seen: dict[Path, int] = {}  # The time of each transcript's last change that was acted on.

    def sweep(self, settings: Settings) -> None:
        """Treats each transcript that has grown as a hook's event would. One that has not is left to `import`."""
        hosts = watched.since(self._memory.home)
        muted_until = self._muted_until(hosts, settings) if hosts else None
        for host in (HOSTS[name] for name in hosts if name in HOSTS):
            since = max(hosts[host.name], muted_until) if muted_until else hosts[host.name]
            for path in host.history() if settings.auto_retain else ():
                with suppress(OSError, git.TooSlow):
                    if self._seen.get(path) != (modified := host.lines(path).modified()):
                        self._after_a_change(host, path, modified, since, muted_until, settings)

    def _after_a_change(
        self, host: Host, path: Path, modified: int, since: datetime, muted_until: datetime | None, settings: Settings
    ) -> None:
        changed_at = datetime.fromtimestamp(modified / 1e9, UTC)
        try:
            if changed_at >= since:
                self._follow(host, path, since, muted_until, settings)
        except OSError as error:
            self._transcripts.pass_over(path, str(error.strerror), [])
            if changed_at > self._memory.clock() - TRIED_FOR:
                return
        self._seen[path] = modified

    def _follow(
        self, host: Host, path: Path, since: datetime, muted_until: datetime | None, settings: Settings
    ) -> None:
        known = self._memory.read(transcript_store.transcript, str(path))
        if not (known and known.followed) and _has_ended_before(host, path, since):
            return
        conversation, folder = (known.conversation, Path(known.folder)) if known else formats.origin(host, path)
        if folder is None:
            return
        event = Event(kind="other", name="", conversation=conversation, transcript=path, folder=folder)
        if (transcript := self._registration.after(host, event, settings)) is None:
            self._blackouts.withhold(host, path, folder)
            return
        if (transcript := replace(transcript, muted_until=muted_until or transcript.muted_until)) != known:
            self._memory.write(transcript_store.save, transcript)
        self._sources.expect(transcript)

    def _muted_until(self, hosts: Iterable[str], settings: Settings) -> datetime | None:
        """Returns when `auto_retain` was last off. No event marks the turns of that time, so all before it count."""
        database, until = self._memory.database, self._memory.clock()
        noted = database.state(_MUTED_UNTIL)
        if not settings.auto_retain:
            if noted != _STILL_OFF:
                for host in hosts:
                    self._memory.write(transcript_store.unfollow, host, until)
                database.set_state(_MUTED_UNTIL, _STILL_OFF)
            return until
        if noted != _STILL_OFF:
            return datetime.fromisoformat(noted) if noted else None
        with suppress(FileNotFoundError):
            until = min(until, datetime.fromtimestamp(self._memory.home.settings.stat().st_mtime, UTC))
        database.set_state(_MUTED_UNTIL, until.isoformat())
        return until


def _has_ended_before(host: Host, path: Path, moment: datetime) -> bool:
    """Goes by the turns, since a copy or a restore gives an old file a new time."""
    times = [said.turn.at for said in formats.turns_in(host, path, Path("/")) if said.turn.at]
    return bool(times) and max(times) < moment
