"""Decides what becomes of the turns that a fork has copied. Hosts only say which those are, and where they came from.

A copy is left to the transcript that has the original, where every forget, pause and exclusion already applies. If
no transcript has it, the copy is stored, unless the original may have been stored or kept out.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from backstory.capture import formats, git
from backstory.capture.checkout import inspect
from backstory.capture.folders import Folders
from backstory.core.recording import Blackout, Transcript
from backstory.hosts.base import Fork, Host, Said
from backstory.memory.drafts import Draft
from backstory.memory.engine import Engine
from backstory.storage import kept_out, memories, transcripts

# Hosts note the times of a turn and of a fork a little before they write the rows.
SLACK = timedelta(seconds=2)
_FIRST, _LAST = datetime.fromtimestamp(0, UTC), datetime(9000, 1, 1, tzinfo=UTC)


class Originals:
    """Finds the turns of one transcript in those that it was copied from. It reads them once it meets a copy."""

    def __init__(self, memory: Engine, host: Host, path: Path, top: Path) -> None:
        self._memory, self._host, self._path, self._top = memory, host, path, top
        self._forks: set[Fork] = set()
        self._keys: set[str] = set()
        self._keys_by_text: defaultdict[str, set[str]] = defaultdict(set)

    def of(self, said: Said) -> set[str]:
        """Returns the keys that this turn has in those transcripts."""
        fork, key = said.copied_from, said.turn.key
        if fork and fork not in self._forks:
            self._read(fork)
        if key in self._keys:
            return {key}
        keys = self._keys_by_text.get(said.turn.text, set()) if fork and not fork.keeps_keys else set()
        if keys and fork and not fork.is_certain:
            # Either one may be the copy, so the turn stays with the one that was read first.
            return self._memory.read(kept_out.turns_among, keys) | self._memory.read(memories.stored_keys, keys)
        return keys

    def _read(self, fork: Fork) -> None:
        self._forks.add(fork)
        for source in fork.sources:
            with suppress(OSError):
                for said in formats.turns_in(self._host, source, self._top):
                    if said.turn.key is None or (source == self._path and said.copied_from):
                        continue
                    if fork.keeps_keys:
                        self._keys.add(said.turn.key)
                    else:
                        self._keys_by_text[said.turn.text].add(said.turn.key)


@dataclass(slots=True)
class Sorted:
    """The drafts to store for some turns, and what the conversation holds through those turns."""

    drafts: list[Draft] = field(default_factory=list)
    held_keys: set[str] = field(default_factory=set)
    held_fingerprints: set[int] = field(default_factory=set)  # Of turns that may be stored later, or under other keys.


class Copies:
    """Sorts out the copies for one look at a transcript."""

    def __init__(self, memory: Engine, host: Host, transcript: Transcript, path: Path, excluded: Sequence[str]) -> None:
        self._memory, self._host, self._transcript, self._excluded = memory, host, transcript, excluded
        self.originals = Originals(memory, host, path, Path(transcript.top))
        self._blackouts: dict[Fork, list[Blackout]] = {}

    def sort(self, turns: Sequence[Said], drafts: Sequence[Draft], held_from: int) -> Sorted:
        """Each turn comes with its draft. The conversation no longer holds those before `held_from`."""
        originals = list(map(self.originals.of, turns))
        buried = self._memory.read(kept_out.turns_among, {key for keys in originals for key in keys})
        # A bank refuses a key that it has, but a fork in another folder has another bank.
        elsewhere = self._memory.read(
            memories.stored_keys,
            {one.turn.key for one in turns if one.turn.key and one.copied_from},
            but_in=self._transcript.conversation,
        )
        result = Sorted()
        for place, (said, draft, keys) in enumerate(zip(turns, drafts, originals, strict=True)):
            fork = said.copied_from if said.copied_from and said.copied_from.is_certain else None
            holds_text = False
            if keys:
                # Not even a hash is kept of what must stay out.
                holds_text = not (keys & buried or (fork and self._was_unrecorded(said, fork)))
            elif fork and self._is_stored(said, draft, fork):
                holds_text = True
            elif draft.key not in elsewhere and (not fork or self._may_store(said, fork)):
                result.drafts.append(draft)
            if place >= held_from:
                result.held_keys.update(keys, filter(None, [draft.key]))
                result.held_fingerprints.update(row["fingerprint"] for row in draft.rows if holds_text)
        return result

    def _may_store(self, said: Said, fork: Fork) -> bool:
        """Tells whether a copy whose original is gone can safely take its place."""
        if self._was_unrecorded(said, fork):
            return False
        # Where the original's key cannot be known, any turn that is kept out or only in a backup may be this one.
        return fork.keeps_keys or not (
            self._has_absent_turns or any(fork.parent == one.conversation for one in self._known)
        )

    def _was_unrecorded(self, said: Said, fork: Fork) -> bool:
        """Tells whether the original may have been said in a pause or in an excluded folder."""
        since, until = _span(said, fork)
        if fork not in self._blackouts:
            self._blackouts[fork] = self._blackouts_of(fork)
        return any(one.began <= until and since <= (one.ended or _LAST) for one in self._blackouts[fork])

    def _is_stored(self, said: Said, draft: Draft, fork: Fork) -> bool:
        """Tells whether a copy with a new key was stored before, from its parent or from another fork."""
        if fork.keeps_keys or not draft.rows:
            return False
        since, until = _span(said, fork)
        return self._memory.read(memories.was_said, draft.rows[0]["fingerprint"], since - SLACK, until + SLACK)

    def _blackouts_of(self, fork: Fork) -> list[Blackout]:
        """Returns the times in which the parent was not recorded. If its folder is unknown, every exclusion counts."""
        records = [one for one in self._known if one.conversation == fork.parent]
        folders = [*map(Path, fork.folders), *(Path(one.folder) for one in records)]
        for source in fork.sources:
            with suppress(OSError):
                folders += filter(None, [formats.origin(self._host, source)[1]])
        with suppress(git.TooSlow):
            folders += [inspect(folder).path for folder in set(folders)]
        found = [*self._memory.read(kept_out.blackouts), *(Blackout(_FIRST, folder=one) for one in self._excluded)]
        found += [
            Blackout(_FIRST, one.muted_until) for one in (records if fork.parent else self._known) if one.muted_until
        ]
        return [one for one in found if not (one.folder and folders) or Folders([one.folder]).cover(*folders)]

    @cached_property
    def _has_absent_turns(self) -> bool:
        return self._memory.read(kept_out.has_absent_turns)

    @cached_property
    def _known(self) -> list[Transcript]:
        every = self._memory.read(transcripts.every)
        return [one for one in every if one.host == self._host.name and one.path != self._transcript.path]


def _span(said: Said, fork: Fork) -> tuple[datetime, datetime]:
    """Returns the times between which the original was said."""
    at = said.turn.at if fork.keeps_times else None
    if at and (fork.keeps_keys or (fork.at and at > fork.at)):  # The latter only if the clock was put back.
        return at, at
    return at or _FIRST, fork.at or _LAST
