"""What a Codex thread has from the thread that it was forked from."""

import glob
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from backstory.hosts import actions
from backstory.hosts.base import Fork
from backstory.hosts.lines import Row

FOLDERS = ("sessions", "archived_sessions")
# A copy is written in one go. Where turns have no dated ids, only a longer silence shows its end.
LONGEST_GAP = timedelta(seconds=1)


def rollouts_of(thread: str, beside: Path) -> list[Path]:
    """Finds a thread's files, whether or not they have been archived or compressed."""
    home = next((folder.parent for folder in beside.parents if folder.name in FOLDERS), None)
    name = f"rollout-*{glob.escape(Path(thread).name)}.jsonl*"
    found = [path for one in FOLDERS for path in (home / one).rglob(name)] if home else beside.parent.glob(name)
    return sorted(path for path in found if path != beside)


class CopiedRows:
    """Follows the start of a rollout, where a fork of an older thread repeats all of its parent's rows.

    Those begin with the `session_meta` of each ancestor, and they all bear the time of the fork.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._metas: list[Row] = []  # The thread's own comes first.
        self.may_go_on = False
        self._has_dated_turns = False
        self._written_at = self._said_at = datetime.fromtimestamp(0, UTC)

    @cached_property
    def fork(self) -> Fork:
        own, *ancestors = self._metas
        threads = list(dict.fromkeys(filter(None, [own.get("forked_from_id"), *(one["id"] for one in ancestors)])))
        return Fork(
            parent=threads[0],
            sources=tuple(path for thread in threads for path in rollouts_of(thread, self._path)),
            folders=tuple(one["cwd"] for one in ancestors if one.get("cwd")),
            at=actions.moment(own["timestamp"]),
            keeps_keys=False,
        )

    def original(self, row: Row, offset: int) -> Row | None:
        """Returns a copied row with about the time that it had at first, and None for any other row."""
        about, at = row.get("payload") or {}, row.get("timestamp")
        if offset == 0 and row.get("type") == "session_meta" and at:
            self._metas, self.may_go_on = [{"timestamp": at} | about], True
            return None
        could_go_on, self.may_go_on = self.may_go_on, False
        if not (could_go_on and at and self._is_copied(row.get("type"), about, actions.moment(at))):
            return None
        # Each row has a time of its own, since its key is made from that.
        self.may_go_on, self._written_at = True, actions.moment(at)
        self._said_at += timedelta(microseconds=1)
        return row | {"timestamp": self._said_at.isoformat()}

    def _is_copied(self, kind: object, about: Row, written_at: datetime) -> bool:
        own = self._metas[0]
        if kind == "session_meta" and about["id"] != own["id"]:
            self._metas.append(about)
            self._said_at = actions.moment(about.get("timestamp") or own["timestamp"])
            return True
        if len(self._metas) == 1 and not own.get("forked_from_id"):
            return False
        if about.get("thread_id") == own["id"]:
            return False
        if about.get("type") == "task_started" and (began := _time_in(about.get("turn_id"))):
            self._has_dated_turns, self._said_at = True, began
            forked_at = actions.moment(own["timestamp"])
            # The clock may have been put back since the copy was written, or before.
            is_after_the_copy = written_at + LONGEST_GAP < forked_at <= self._written_at + LONGEST_GAP
            return (began < forked_at and not is_after_the_copy) or began > written_at + LONGEST_GAP
        return self._has_dated_turns or (len(self._metas) > 1 and written_at - self._written_at <= LONGEST_GAP)


def _time_in(turn_id: object) -> datetime | None:
    """Returns the time in a version 7 UUID, which begins with the millisecond in which it was made."""
    with suppress(ValueError):
        if (parsed := uuid.UUID(str(turn_id))).version == 7:
            return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=parsed.int >> 80)
    return None
