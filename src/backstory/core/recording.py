"""What is on record of projects and transcripts, and of times when recording was off."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Transcript:
    path: str
    host: str
    conversation: str
    folder: str  # Where the conversation began. It keeps that folder's bank.
    top: str  # The root of that working tree.
    checkout: str  # The main working tree.
    bank: str
    head: str | None = None  # The commit that was checked out when it was last read.
    muted_until: datetime | None = None  # When `auto_retain` was last seen off.
    followed: bool  # Whether it is read without being asked for.
    tool_calls: bool
    active_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Cursor:
    path: str
    read_to: int = 0
    resume_at: int = 0  # The start of unfinished business, such as a tool call that awaits its result.
    checksum: int = 0  # Of bytes before `read_to`, to notice a rewritten file.
    modified: int = 0
    bad_lines: int = 0
    has_turns: bool = False
    problem: str = ""  # Why it could not be read, or gave no turn.


@dataclass(frozen=True, slots=True, kw_only=True)
class Details:
    """What a host says of a conversation, beside its turns."""

    title: str = ""
    is_named_by_the_user: bool = False  # If so, no title that the host makes up replaces it.
    pull_request: str = ""  # Its address.
    parent: str = ""  # The conversation that this one went on from.
    forked_after: str = ""  # For a fork, the turn key of the last request that it copied.
    planned_at: datetime | None = None  # For a fresh start with its parent's plan, the time of that.


@dataclass(frozen=True, slots=True)
class LineMarks:
    """The keyed hashes of the lines that one edit added and removed."""

    added: frozenset[int]
    removed: frozenset[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    path: str
    bank: str
    remote: str | None
    stamp: str | None
    root_commit: str | None


@dataclass(frozen=True, slots=True)
class Blackout:
    """A time in which nothing is recorded: a pause, or the exclusion of a folder."""

    began: datetime
    ended: datetime | None = None
    folder: str = ""  # As `retain.exclude` has it. Empty: a pause.

    def covers(self, at: datetime) -> bool:
        return self.began <= at and (self.ended is None or at <= self.ended)


@dataclass(frozen=True, slots=True, kw_only=True)
class Imported:
    memories: int = 0
    bad_lines: int = 0
    skipped: tuple[str, ...] = ()  # Files that could not be read, each with the reason.


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    pid: int
    paused: bool
    model: str
    model_ready: bool
    banks: int
    memories: int
    without_vector: int
    transcripts: int
    bad_lines: int
    llm: str | None
    jobs: dict[str, int]  # By state.
    problems: tuple[str, ...]
    news: tuple[str, ...] = ()  # Those of them that only wait to be told, and need no remedy.
    backed_up_at: str | None = None
    upgrade_copies: tuple[str, ...] = ()  # A sentence about each copy that an upgrade made.
    set_aside: tuple[str, ...] = ()  # Damaged files.
    recovery: str = ""  # What became of recent damage to the database.
    unread: tuple[str, ...] = ()  # Transcripts that gave nothing, each with the reason.
