"""What is shown of a bank beside its memories: figures, entities, documents, and the log of injections."""

from dataclasses import dataclass, field
from datetime import datetime

from backstory.core.guidance import Rule, RuleChange
from backstory.core.records import Hit, Listing, Memory


@dataclass(frozen=True, slots=True, kw_only=True)
class BankStats:
    name: str
    created_at: datetime
    last_write_at: datetime | None
    documents: int
    memories: int
    without_vector: int
    by_type: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Injection:
    text: str  # Empty: stay silent.
    why: str
    hits: tuple[Hit, ...] = ()  # One for each entry.
    memories: tuple[Memory, ...] = ()  # All that it draws on.
    lessons: tuple["Rule", ...] = ()

    @property
    def gist(self) -> str:
        counts = {("memory", "memories"): len(self.hits), ("lesson", "lessons"): len(self.lessons)}
        named = [f"{count} {words[count > 1]}" for words, count in counts.items() if count]
        return " and ".join(named) or "a recap" * bool(self.text)


@dataclass(frozen=True, slots=True, kw_only=True)
class LogEntry:
    """One entry in the log of what agents were given."""

    id: int
    bank: str
    conversation: str
    at: datetime
    occasion: str
    prompt: str | None  # None: it is not stored.
    why: str
    memories: tuple[Memory, ...]
    tokens: int
    milliseconds: int
    rule_ids: tuple[str, ...]
    text: str | None  # Word for word. None: something was erased since, which it may have quoted.
    call: str | None  # The command or the files.


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    """One page of a search."""

    hits: tuple[Hit, ...]
    total: int
    is_cut_off: bool = False  # There may be more than `total`.
    close: tuple[Hit, ...] = ()  # Near misses, which lack a word of the query.


@dataclass(frozen=True, slots=True, kw_only=True)
class Entity:
    key: str
    name: str
    mentions: int
    first_seen: datetime
    last_seen: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    name: str
    bank: str
    agent: str | None
    created_at: datetime
    updated_at: datetime
    ended_at: datetime
    memories: int
    characters: int
    tags: tuple[str, ...]  # Of all its memories.
    first: Memory


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    """Where a memory came from, and what has become of it."""

    memory: Memory
    around: tuple[Memory, ...]  # Its neighbours in its document, and the memory itself.
    evidence: tuple[Memory, ...]
    derived: tuple[Memory, ...]
    history: tuple[tuple[datetime, str], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Related:
    """What stands beside a memory that is to be edited or forgotten."""

    same_text: tuple[Memory, ...]  # Other turns that hold its distinctive text. They stay.
    rest_of_message: tuple[Memory, ...]  # These stay too.
    rules: tuple[Rule, ...]  # They quote it, and would go with it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Doomed:
    """What a tidying would erase."""

    listing: Listing
    up_to: int  # The last memory that was stored when it was listed.
    rules: tuple[Rule, ...]  # They quote them, and would go with them.
    titles: tuple[str, ...] = ()  # Of conversations.
    log_entries: int = 0  # How many have the words.


@dataclass(frozen=True, slots=True, kw_only=True)
class Erased:
    """What an erasure or an edit did."""

    count: int = 0
    rules: tuple[RuleChange, ...] = ()
    set_aside: tuple[str, ...] = ()  # Damaged files that may still hold the text.

    def __add__(self, other: "Erased") -> "Erased":
        return Erased(count=self.count + other.count, rules=self.rules + other.rules, set_aside=other.set_aside)

    @property
    def remarks(self) -> list[str]:
        kept = (f"The damaged file {path} may still hold the text, and is kept for a week." for path in self.set_aside)
        return [*(f"{one} It now says: {one.text}" if one.text else str(one) for one in self.rules), *kept]


@dataclass(frozen=True, slots=True, kw_only=True)
class Withheld:
    """How many of a backup's memories and rules a restore leaves out."""

    forgotten: int  # By the user, on this machine. These can be brought back.
    replaced: int  # By an edit or a later version, or erased from another machine.
    teammates: int
    rules: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Restored:
    backup: str
    replaced: str  # The file that holds the database as it was.
    withheld: Withheld
    shared: tuple[str, ...]
    unshared: tuple[str, ...]  # Banks that were shared before the restore or in the backup, and are not now.
