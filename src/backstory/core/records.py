"""Memories, and what is asked and answered about them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Literal, NamedTuple

Budget = Literal["low", "mid", "high"]
Kind = Literal["message", "note", "commit", "section", "fact", "observation", "command", "edit", "failure", "todo"]
Reranker = Literal["late", "rrf", "cross-encoder"]
MemoryType = Literal["world", "experience", "observation"]
Marking = Literal["retract", "restore", "pin", "unpin", "unhelpful", "helpful"]
JobChange = Literal["retry", "cancel", "delete"]
Form = Literal["narration", "log", "digest"]  # Text that is on record, and seldom worth showing.

USER = "user"
ASSISTANT = "assistant"
SUBAGENT = "subagent"
PERSONAL = "personal"
NOTES = "@notes"
EVERY_PROJECT = "*"
GUESSED = "lesson_guessed"  # In the metadata of a memory whose lesson only a model saw.
JUDGED = "lesson_judged"  # In the metadata: a checksum of each of its lessons that an agent has saved.
RULE_TAG = "backstory:rule"  # It tags the documents that carry shared rules.
SPLIT = "::"  # Between a project's name and that of the user or agent that its bank is split by.
TRUNKS = (None, "HEAD", "main", "master")  # Branches that tell nothing of the work.
SHORT_ID = 8
NEVER = datetime.fromtimestamp(0, UTC)  # The version of what has not been edited.
YEARS = range(1900, 3000)  # A time outside them is a mistake, and may not even print.


def next_version(edited_at: datetime | None, now: datetime) -> datetime:
    """Returns a time after the last edit even if the clock went back, since the latest version wins."""
    return max(now, edited_at + timedelta(microseconds=1)) if edited_at else now


def is_lasting(turn_key: str | None) -> bool:
    """Tells whether a turn has this key in every database. A turn that a program sent has a key for one bank only."""
    return turn_key is not None and len(turn_key) in (32, 36) and not turn_key.strip("0123456789abcdef-")


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One action in an exchange. A `remark` is typed while the agent works, and `call` is any other tool's failure."""

    TEXTS: ClassVar = ("command", "error", "file", "subject", "items")

    kind: Literal["command", "edit", "call", "todo", "plan", "answer", "refusal", "remark"]
    outcome: Literal["passed", "failed", "unknown"] = "passed"  # A plan passes when the user approves it.
    tool: str = ""
    command: str = ""
    error: str = ""  # The lines that say what went wrong.
    file: str = ""
    commit: str = ""  # Its hash, if git printed that.
    subject: str = ""  # Of the commit that it made.
    item: str = ""  # The one item of a to-do list that it adds or, with no `items`, closes.
    items: tuple[str, ...] = ()  # Without `item`, all that are open.


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One thing said or done. The engine redacts it and cuts it into passages."""

    speaker: str
    text: str
    kind: Kind = "message"
    at: datetime | None = None  # None: now.
    key: str | None = None  # A turn with a key is stored once, and not again after it is forgotten.
    branch: str | None = None
    files: tuple[str, ...] = ()
    own_words: str | None = None  # The text without what was pasted into it. None: all of it.
    author: str | None = None
    commit: str | None = None
    context: str | None = None
    tags: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()  # Besides those that are found in the text.
    metadata: dict[str, str] = field(default_factory=dict)
    step: Step | None = None
    follows: str | None = None  # Names the turn before a request. Two that follow one turn show a rewind.


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    id: str
    bank: str
    document: str  # For a captured conversation, the host's session id.
    text: str
    type: MemoryType
    kind: Kind
    speaker: str
    said_at: datetime
    occurred_start: datetime | None = None  # When the text says that it happened.
    occurred_end: datetime | None = None
    agent: str | None = None  # The host that it was captured from.
    branch: str | None = None
    files: tuple[str, ...] = ()
    context: str | None = None
    tags: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)
    author: str | None = None
    commit: str | None = None  # What was checked out when it was said; for a commit message, that commit.
    digests: dict[str, int] = field(default_factory=dict)  # Of the files that it names, at that time.
    learned_at: datetime
    edited_at: datetime | None = None
    true_until: datetime | None = None  # Set once it is retracted or superseded.
    reason: str | None = None
    pinned: bool = False
    unhelpful: int = 0
    lesson: str | None = None  # A standing preference in it.
    typed: str | None = None  # Where the user's own words are in it, if they pasted the rest.
    quote: str | None = None  # For a fact, the words that it rests on.
    number: int = 0  # Its place in the order of storing.
    turn_key: str | None = None
    part: int = 0  # Its place among the passages of its turn.
    gap: str = "\n"  # What stood between it and the passage before.
    exchange: int | None = None  # When its exchange began, in microseconds. None: it is in no conversation.
    form: Form | None = None
    step: Step | None = None  # On the first passage of a turn.
    interrupted: bool = False  # The user stopped the agent after it.
    from_team: bool = False  # Someone else wrote it, and it came through a server.
    undone: bool = False  # The user went back to before its exchange.
    fingerprint: int  # Equal for texts that differ only in case and spacing.

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID]

    @property
    def origin(self) -> str:
        """Returns one line that says who or what the memory is from."""
        if self.kind == "commit":
            return f"commit {(self.commit or '')[:7]} by {self.author}"
        if self.kind == "section":
            return f"note {' '.join(self.metadata.get('path', '').split())}"
        who = self.kind if self.kind in ("fact", "observation") else self.speaker
        if self.step and self.step.kind == "plan":
            who += ", an approved plan" if self.step.outcome == "passed" else ", a proposed plan"
        who += ", later undone" * self.undone
        return f"{who} ({self.author})" if self.author else who


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    memory: Memory
    score: float
    semantic: float | None  # None: the model or this memory's vector is not there yet.
    keyword: float  # The share of the query's terms that it has, rare ones counting more.
    chance: float = 0  # In a gated recall, that its exchange is the one that helps.
    found_by: dict[str, int] = field(default_factory=dict)  # Its rank in each search that found it.
    signals: dict[str, float] = field(default_factory=dict)  # What each adds to the score.
    revised_by: str | None = None  # The id of a later memory that seems to change it, which comes first.
    caveat: str = ""  # How the code has moved on since.
    answers: str | None = None  # The id of the question or failure that brought it along.


@dataclass(frozen=True, slots=True, kw_only=True)
class TagRule:
    """`any`, `all` and `exact` are about `tags`; `and`, `or` and `not` are about `parts`."""

    test: Literal["any", "all", "exact", "and", "or", "not"]
    tags: tuple[str, ...] = ()
    parts: tuple["TagRule", ...] = ()
    or_untagged: bool = False

    def admits(self, tags: Collection[str]) -> bool:
        if self.or_untagged and not tags:
            return True
        if self.test == "exact":
            return set(tags) == set(self.tags)
        results = [*(tag in tags for tag in self.tags), *(part.admits(tags) for part in self.parts)]
        return all(results) if self.test in ("all", "and") else any(results) != (self.test == "not")


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Each part that is given must hold."""

    types: tuple[MemoryType, ...] = ()  # Any of these.
    kinds: tuple[Kind, ...] = ()  # Any of these.
    tags: tuple[str, ...] = ()  # All of these.
    tag_rule: TagRule | None = None
    agent: str | None = None
    author: str | None = None
    since: datetime | None = None  # Said at or after.
    until: datetime | None = None  # Said before.

    def admits_tags(self, tags: Collection[str]) -> bool:
        return all(tag in tags for tag in self.tags) and (self.tag_rule is None or self.tag_rule.admits(tags))

    def admits(self, type_: str, tags: Collection[str], agent: str | None, author: str | None) -> bool:
        by_whom = self.agent in (None, agent) and self.author in (None, author)
        return (not self.types or type_ in self.types) and by_whom and self.admits_tags(tags)


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """What is known about whoever is asking."""

    now: datetime | None = None
    zone: str | None = None  # A name such as Europe/Oslo. None: this machine's.
    period: tuple[datetime, ...] = ()  # A start and an end to favour, in place of any in the query.
    previous: str = ""  # What they said last, which a follow-up leans on.
    held: tuple[int, ...] = ()  # The fingerprints of memories that they know already.
    conversation: str = ""  # The document in which they speak.
    has_begun: bool = False  # They have sent a prompt in it before.
    branch: str | None = None


class Quotation(NamedTuple):
    """Some whole sentences of a memory, as places in its text."""

    number: int
    start: int
    end: int
    odds: float = 0  # The log of its chance of being what decides.


@dataclass(frozen=True, slots=True, kw_only=True)
class Recall:
    hits: tuple[Hit, ...]
    why: str = ""  # For a gated recall, what the gate decided.
    chance: float = 1  # For a gated recall, that any of it helps.
    quotations: tuple[Quotation, ...] = ()  # For a gated recall, the parts of its hits.
    looks_back: bool = False  # For a gated recall, whether the query asks about the past.
    reading: dict[str, str] = field(default_factory=dict)  # How the query was understood.
    terms: dict[str, float] = field(default_factory=dict)  # Each with its share of the query.
    candidates: dict[str, int] = field(default_factory=dict)  # By search.
    milliseconds: dict[str, float] = field(default_factory=dict)  # By stage.


@dataclass(frozen=True, slots=True, kw_only=True)
class Retained:
    bank: str
    document: str
    memory_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    items: tuple[Memory, ...]
    total: int
    limit: int
    offset: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """The banks that serve one folder."""

    bank: str | None  # Written to. None: the folder is never recorded.
    own: tuple[str, ...]  # The project's banks, more than one when they are split.
    shared: tuple[str, ...]  # The personal bank, the notes and the extra ones, if this project may read them.
    personal: str = PERSONAL
    is_private: bool = True  # If not, what an agent says here goes to a team.

    @property
    def banks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.own + self.shared))
