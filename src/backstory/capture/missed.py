"""Notices turns that a reader passes over, as when an agent changes its format in the middle of a transcript."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from backstory.capture.formats import DEEPEST, HOLDS_WORDS, NAMES_A_ROLE, ROLE
from backstory.core.records import ASSISTANT, USER
from backstory.hosts.base import LEFT_OUT, Entry, Said
from backstory.hosts.lines import Row

_NO_TURN = re.compile(
    r"(?i)system|developer|attachment|meta|summary|queue|session|context|progress|hook|compact|tool|call|result|output$"
    r"|reason|think|thought|error|warn|info|abort|custom|command|exec|permission|skill|subagent|prompt$|title|task|delta"
)
_is_no_turn = lru_cache(maxsize=500)(lambda name: bool(_NO_TURN.search(name)))
_A_PERSON = re.compile(r"(?i)user|human")
_BOTH = "both"  # Such a row repeats the conversation so far.
# So many rows of prose that name no speaker, with no turn between them, are more than a notice.
NAMELESS_ROWS = 2


class MissedTurns:
    """Follows one transcript's rows.

    Hosts write some turns twice, and a reader takes one of the two. So a row that gives nothing counts only if
    nothing at all was understood of that speaker before the other spoke.
    """

    def __init__(self) -> None:
        self.are_certain = False
        # None: anyone's, as the row before may have been read earlier, or was too long to read.
        self._speaker: str | None = None
        self._is_understood, self._nameless = True, 0

    @property
    def are_likely(self) -> bool:
        """Tells whether turns were missed, unless the last is about to be written again in a known form."""
        return self.are_certain or not self._is_understood

    def pass_over(self) -> None:
        self._speaker, self._is_understood, self._nameless = None, True, 0

    def see(self, row: Row, entries: Sequence[Entry]) -> None:
        spoken = [one.turn for one in entries if isinstance(one, Said) and one.turn.kind == "message"]
        if any(one is LEFT_OUT or isinstance(one, Said) for one in entries):
            self._nameless = 0
        for turn in spoken:
            self._spoke(USER if turn.speaker == USER else ASSISTANT, is_understood=True)
        if spoken or (entries and LEFT_OUT not in entries):
            return
        speaker = _speaker_of_prose(row)
        if speaker in (USER, ASSISTANT):
            self._spoke(speaker, is_understood=bool(entries))
        elif speaker == "" and not entries:
            self._nameless += 1
            self.are_certain |= self._nameless >= NAMELESS_ROWS

    def _spoke(self, speaker: str, *, is_understood: bool) -> None:
        if self._speaker not in (None, speaker):
            self.are_certain |= not self._is_understood
            self._is_understood = False
        self._speaker, self._is_understood = speaker, self._is_understood or is_understood


def _speaker_of_prose(value: Any, speaker: str = "", depth: int = 0) -> str | None:
    """Returns who speaks in a row: "" if it does not say, and None if it has no prose."""
    if depth > DEEPEST or not isinstance(value, dict | list):
        return None
    if isinstance(value, dict):
        roles = [role for key in NAMES_A_ROLE if isinstance(role := value.get(key), str)]
        if any(map(_is_no_turn, roles)):
            return None
        if named := next(filter(ROLE.search, roles), None):
            speaker = USER if _A_PERSON.search(named) else ASSISTANT
        texts = (text for key, text in value.items() if isinstance(text, str) and (speaker or key in HOLDS_WORDS))
        own = (value.get(key) for key in HOLDS_WORDS)
        if any(_is_prose(text, 0) for text in own if speaker) or any(_is_prose(text, 3) for text in texts):
            return speaker
    inner = value[:20] if isinstance(value, list) else [one for key, one in value.items() if not _is_no_turn(key)]
    found = {one for item in inner if (one := _speaker_of_prose(item, speaker, depth + 1)) is not None}
    return _BOTH if found >= {USER, ASSISTANT} or _BOTH in found else max(found, default=None)


def _is_prose(text: object, spaces: int) -> bool:
    """What a host adds to a conversation by itself begins with a tag or a heading."""
    return isinstance(text, str) and text[:200].lstrip()[:1] not in "<[{#" and text.count(" ", 0, 200) >= spaces
