"""The entries in the record of what stays out. Each is stored as one key: its kind and its fields, joined by colons.

Two entries are bare strings. A memory's id says that it was erased, and a turn's key that no source may store it again.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, ClassVar, Self

from backstory.core.records import is_lasting
from backstory.storage.values import microseconds, moment

_READERS: dict[object, Callable[[str], Any]] = {
    str: str,
    int: lambda text: range(2**31)[int(text)],
    datetime: lambda text: moment(int(text)),
    datetime | None: lambda text: moment(int(text)) if text else None,
}


@dataclass(frozen=True)
class Tombstone:
    """An entry in the record of what stays out. Only its last field may hold a colon."""

    KIND: ClassVar[str]
    # A kind that says nothing of another machine's memories is not exported.
    IS_EXPORTED: ClassVar[bool] = False

    @property
    def key(self) -> str:
        values = (microseconds(one) if isinstance(one, datetime) else one for one in vars(self).values())
        return ":".join([self.KIND, *("" if one is None else str(one) for one in values)])

    @classmethod
    def among(cls, keys: Iterable[str]) -> Iterator[Self]:
        """Reads the keys of this kind. One that is spoiled is passed over."""
        readers, start = [_READERS[field.type] for field in fields(cls)], f"{cls.KIND}:"
        for key in (key for key in keys if key.startswith(start)):
            with suppress(ValueError, OverflowError, IndexError):
                parts = key.split(":", len(readers))[1:]
                yield cls(*(read(part) for read, part in zip(readers, parts, strict=True)))


@dataclass(frozen=True)
class Mark(Tombstone):
    """Says one thing of a memory, a rule or the like, which it names by an id or a lasting key."""

    subject: str


@dataclass(frozen=True)
class ErasedPassage(Tombstone):
    """This passage was erased, whatever its id is in another database."""

    KIND, IS_EXPORTED = "passage", True
    part: int
    turn: str


@dataclass(frozen=True)
class Edit(Tombstone):
    """Any version of this passage from before that time is outdated."""

    KIND, IS_EXPORTED = "edited", True
    at: datetime
    part: int
    turn: str  # The memory's id, if its turn has no key.


@dataclass(frozen=True)
class ForgottenSentence(Tombstone):
    """An agent's later repeat of this sentence is left out."""

    KIND, IS_EXPORTED = "sentence", True
    at: datetime
    mark: str


@dataclass(frozen=True)
class DismissedLesson(Tombstone):
    KIND, IS_EXPORTED = "lesson", True
    checksum: str
    memory: str  # Its id or its lasting key.


@dataclass(frozen=True)
class Rewording(Tombstone):
    """Any wording of this rule from before that time is outdated."""

    KIND, IS_EXPORTED = "reworded", True
    at: datetime
    rule: str


@dataclass(frozen=True)
class Withdrawal(Tombstone):
    """This person erased a memory that the server lacked. It counts only if they wrote that."""

    KIND = "withdrawal"
    id: str
    author: str  # Empty: the user, on another machine.


@dataclass(frozen=True)
class RuleWithdrawal(Tombstone):
    """This person removed a rule. It counts only if they wrote that, and the user has not confirmed it."""

    KIND = "dropped"
    id: str
    author: str


@dataclass(frozen=True)
class ReportedEdit(Tombstone):
    """This person edited a memory or rule that was not here. It counts only if they wrote that."""

    KIND = "reported"
    at: datetime
    id: str
    author: str  # Empty: the user, on another machine.


@dataclass(frozen=True)
class WithdrawnRule(Tombstone):
    """Its author took this rule out of that shared bank."""

    KIND = "withdrawn"
    rule: str
    bank: str


@dataclass(frozen=True)
class RemovedRow(Tombstone):
    """A bank, page, directive or token that was made at that time was removed."""

    KIND = "row"
    table: str
    made_at: datetime
    id: str


@dataclass(frozen=True)
class RecordingOff(Tombstone):
    """Recording was off. One entry is written when a pause or an exclusion begins, and another when it ends."""

    KIND = "blackout"
    began: datetime
    ended: datetime | None
    folder: str


@dataclass(frozen=True)
class EmptiedBank(Tombstone):
    """Members that have not seen this entry stop sending to the bank."""

    KIND = "emptied"
    token: str
    bank: str


@dataclass(frozen=True)
class Reversal(Tombstone):
    """An odd count lifts that key, and the next count puts it back. The highest wins, so no clock is needed."""

    KIND = "reversal"
    count: int
    subject: str


class RemovedRule(Mark):
    KIND, IS_EXPORTED = "rule", True


class RetiredLessonId(Mark):
    """This memory's first lesson is gone, and no other may take the memory's id."""

    KIND, IS_EXPORTED = "retired", True


class Left(Mark):
    """The subject went with its whole bank, which erases no copy of it on another machine."""

    KIND, IS_EXPORTED = "left", True


class Final(Mark):
    """The subject was replaced or erased from elsewhere, not forgotten here, so no restore brings it back."""

    KIND, IS_EXPORTED = "final", True


class QuotingRule(Mark):
    """This rule was removed only because it quoted erased words."""

    KIND = "quoting"


class Unwanted(Mark):
    """The subject is a teammate's, and was removed here until the bank is shared again."""

    KIND = "unwanted"


class Unshared(Mark):
    """Only `push` sends the subject, whatever time it bears."""

    KIND = "unshared"


class ReceivedRule(Mark):
    """Another machine made this rule, and only that one changes it on a server."""

    KIND = "received"


class WithheldLine(Mark):
    """An agent wrote this line of its notes while recording was off."""

    KIND = "line"


class Untitled(Mark):
    """This conversation has lost words, or left some out, so its host's title for it is not stored."""

    KIND, IS_EXPORTED = "untitled", True


class EndedSession(Mark):
    KIND = "session"


class ServerId(Mark):
    """Members know a server by this. It is kept in the record since no restore takes it from there."""

    KIND = "server"


_NOT_EXPORTED = tuple(
    f"{kind.KIND}:"
    for kind in (*Tombstone.__subclasses__(), *Mark.__subclasses__())
    if kind is not Mark and not kind.IS_EXPORTED
)


def is_exported(key: str) -> bool:
    return not key.startswith(_NOT_EXPORTED)


def lasting_key(memory: Any) -> str:
    """Names a memory or its row in every database. A turn gets a new id each time that its transcript is read."""
    return ErasedPassage(memory.part, memory.turn_key).key if is_lasting(memory.turn_key) else str(memory.id)
