"""Picks what was said and done out of a chat in Cursor's database, where each message or call is a bubble."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backstory.core.records import ASSISTANT, USER
from backstory.hosts import actions, edits
from backstory.hosts.base import LEFT_OUT, Entry, Fork
from backstory.hosts.cursor.database import EDITORS, SHELLS, parsed
from backstory.hosts.lines import Row

_SPEAKERS = {1: USER, 2: ASSISTANT}
_NAMES_A_FILE = ("relativeWorkspacePath", "target_file", "file_path", "path")
_NEVER_RAN = ("rejected", "skipped", "cancelled")
# A chat may be dated a moment after its own first request.
_SLACK = timedelta(seconds=10)


class BubbleReader:
    def __init__(self, folder: Path) -> None:
        self._folder, self._is_a_subagents = folder, False
        self._at: datetime | None = None  # Old bubbles have no time, and get the last one that is known.
        self._fork: Fork | None = None

    def unfinished_since(self) -> int:
        return 0  # The first row says what kind of chat this is.

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        if "began" in row:
            self._is_a_subagents, self._at = row["is_a_subagents"], _moment(row["began"])
            if self._at:  # Only a duplicate has bubbles that are older than itself.
                self._fork = Fork(parent=None, sources=(), at=self._at - _SLACK, keeps_keys=False)
            return []
        sent = parsed(row.get("timingInfo")).get("clientRpcSendTime")
        own_time = _moment(row.get("createdAt")) or _moment(sent)
        self._at = own_time or self._at
        entries = self._entries(row, self._at.isoformat() if self._at else None)
        # Only its time shows that a turn here was said in a pause of an earlier release.
        entries = entries if own_time else actions.overlooked(actions.undated(entries))
        return actions.copied_if_older(actions.by_a_subagent(entries) if self._is_a_subagents else entries, self._fork)

    def _entries(self, row: Row, at: str | None) -> Sequence[Entry]:
        speaker, call, identity = _SPEAKERS[row["type"]], row.get("call") or {}, row["bubbleId"]
        is_brief_or_commentary = self._is_a_subagents and (speaker == USER or call.get("name"))
        is_wanted = row.get("text") and not (
            row.get("isSimulatedMsg") or row.get("isThought") or is_brief_or_commentary
        )
        said = actions.said(speaker, row["text"], identity, at) if is_wanted else LEFT_OUT
        return [said, *self._done(call, f"{identity}\ncall", at)]

    def _done(self, call: Row, identity: str, at: str | None) -> Sequence[Entry]:
        """A call that was refused or that failed may be "completed" all the same."""
        given, result = parsed(call.get("rawArgs")) | parsed(call.get("params")), parsed(call.get("result"))
        ending = parsed(call.get("additionalData")).get("status")
        if call.get("status") != "completed" or result.get("rejected") or ending in _NEVER_RAN:
            return []
        if call["name"] in SHELLS:
            command, output = given.get("command", ""), result.get("output")
            if code := result.get("exitCodeV2") or result.get("exitCode"):
                return actions.exited(command, output or "", code, identity, at)
            return actions.shell_call(command, output, identity, at, failed=ending == "error")
        if call["name"] in EDITORS and (file := next(filter(None, map(given.get, _NAMES_A_FILE)), None)):
            return actions.edited(self._folder, {file: edits.in_a_call(given)}, identity, at)
        return []


def _moment(at: object) -> datetime | None:
    """Cursor writes a time in ISO form, or in milliseconds."""
    if not at:
        return None
    return datetime.fromtimestamp(at / 1000, UTC) if isinstance(at, int | float) else actions.moment(str(at))
