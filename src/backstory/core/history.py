"""History as it is told to a reader: something opened whole, a recap of some days, and why a file is as it is."""

from dataclasses import dataclass, field
from datetime import datetime

from backstory.core.records import Memory, Step


@dataclass(frozen=True, slots=True, kw_only=True)
class Told:
    """One message, or a run of steps."""

    id: str
    speaker: str
    text: str = ""
    steps: tuple[str, ...] = ()  # The start of each, without the to-dos.
    unfolded: tuple["Told", ...] = ()  # Every step, whole.
    numbers: tuple[int, ...] = ()  # Of its memories.
    is_typed: bool = False  # By a person.


@dataclass(frozen=True, slots=True, kw_only=True)
class Chapter:
    """One exchange, whole."""

    id: str
    at: datetime
    branch: str | None
    outcome: str
    told: tuple[Told, ...]
    files: tuple[str, ...]
    commits: tuple[Step, ...]
    related: dict[str, str]  # Maps the id of each linked exchange to the words that lead up to it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Opened:
    """What an id names."""

    memory: Memory | None  # None: the id is a conversation's.
    bank: str
    conversation: str = ""  # Empty: the memory is in none.
    title: str = ""
    pull_request: str = ""
    parent: str = ""  # The conversation that this one went on from.
    agent: str | None = None
    folder: str = ""  # Where its agent can resume it. Empty: it cannot.
    gone_folder: str = ""  # Where it began, if that has since been moved or deleted.
    exchanges: int = 0  # In all of the conversation.
    skipped: int = 0  # How many come before the chapters, when it is read in parts.
    chapters: tuple[Chapter, ...] = ()
    standings: tuple[str, ...] = ()  # How each matter that it settled stands now, by a model's reading.


@dataclass(frozen=True, slots=True, kw_only=True)
class Commit:
    """A commit, as git's log and the conversation that made it know it. Either may know nothing."""

    hash: str  # Empty: git did not print it.
    subject: str
    message: Memory | None
    step: Memory | None
    files: tuple[str, ...]  # Without a message, those that its conversation had edited since the commit before.


@dataclass(frozen=True, slots=True, kw_only=True)
class Work:
    """A piece of work: one conversation, or in a recap one day of it."""

    id: str  # It opens the first request of that day.
    conversation: str
    bank: str
    at: datetime
    author: str | None
    branch: str | None
    title: str
    ending: str  # Its last request of substance, and what came of that.
    pull_request: str
    request: str
    outcome: str  # Of that request.
    later: tuple[str, ...]  # Its other requests of substance.
    last_outcome: str  # Of the last of those.
    commits: tuple[Step, ...]
    left_open: tuple[str, ...]  # What no later exchange has taken up.
    standings: tuple[str, ...] = ()  # What it settled, by a model's reading, if that still holds.
    earlier: tuple[str, ...] = ()  # If it is only a conversation's latest piece, the requests that began the others.


@dataclass(frozen=True, slots=True, kw_only=True)
class Recap:
    since: datetime
    until: datetime
    works: tuple[Work, ...]  # The latest first.
    others: tuple[Memory, ...]  # Commits that no conversation made, and notes.
    more: int  # How many earlier works were left out.
    nearest: datetime | None  # If there is nothing: the nearest day that has work.


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """What git knows of one change to a file."""

    path: str  # As it was called then.
    commit: str = ""  # Empty: it is not committed.
    message: str = ""
    author: str = ""
    at: datetime | None = None
    after: datetime | None = None  # The time of the file's commit before it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Reason:
    """An exchange that changed a file."""

    id: str
    conversation: str
    at: datetime
    author: str | None
    request: str
    reason: str
    is_sure: bool  # If not, only the times and the file link it to the change.


@dataclass(frozen=True, slots=True, kw_only=True)
class Explained:
    change: Change
    reasons: tuple[Reason, ...]
    more: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Why:
    file: str
    line: int | None = None
    text: str = ""  # Of that line.
    changes: tuple[Explained, ...] = ()  # The latest first.
    has_more: bool = False
    missing: str = ""  # Says what git could not tell, if some history is not on this machine.


@dataclass(frozen=True, slots=True, kw_only=True)
class Given:
    """What agents were given in a week or on a day."""

    first_day: str
    tokens: int = 0
    prompts: int = 0
    left_alone: int = 0
    late: int = 0  # Prompts whose answer missed the hook's deadline.
    opened: int = 0  # Ids that an agent opened.
    stopped: dict[str, int] = field(default_factory=dict)  # Calls, by the short id of the rule.
