"""Rules, lessons, pages and all else by which a bank is steered, and what its model does."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from backstory.core.records import SHORT_ID, Memory

LONGEST_RULE = 500

LONGEST = 10_000  # Characters in a mission or a directive.
TRAITS = ("skepticism", "literalism", "empathy")


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A standing instruction. A lesson was learned and is not confirmed. Unless it is in force, it is a suggestion."""

    id: str
    bank: str
    text: str
    created_at: datetime
    edited_at: datetime | None = None  # When it was last reworded.
    command: str | None = None
    path: str | None = None
    deny: bool = False
    confirmed: bool = False
    is_plain: bool = False  # The user typed it as a plain standing order.
    is_saved: bool = False  # An agent judged it to be a standing wish.
    author: str | None = None
    observed: bool = False  # A model saw it as a habit; the user did not say it.
    is_a_guess: bool = False  # Only a model took it for a preference, and only once.
    conversations: int = 0  # How many it was said in.
    sources: tuple[int, ...] = ()  # The numbers of the memories that say it, the latest first.
    also_in: tuple[str, ...] = ()  # Other projects' banks.
    kind: Literal["stated", "repeated", "mistake"] = "stated"  # A mistake is the agent's, and so are its words.
    said: tuple[tuple[int, datetime, str], ...] = ()  # Its sentences, each with its memory's number and its time.
    gist: str = ""  # The part of a repeated request's sentence that recurs.
    is_mixed: bool = False  # That sentence asks for something else too.
    can_deny: bool = False  # It is a mistake, and a rule against its command would let the way round pass.
    ids: tuple[str, ...] = ()  # Every id that it has had.
    replaces: tuple[tuple[int, str], ...] = ()  # Earlier lessons, each with its memory's number.
    amended_by: str = ""  # The id of a later lesson that replaces a part of it.
    unhelpful: tuple[str, ...] = ()  # The ids of its memories that are marked so. Any keeps a lesson from agents.
    evidence: tuple[Memory, ...] = field(default=(), compare=False)  # In a list, the latest of its sources.

    @property
    def in_force(self) -> bool:
        """Tells whether agents are told to follow it."""
        return self.confirmed or (not self.unhelpful and (self.is_plain or self.is_saved or self.kind == "mistake"))

    @property
    def is_a_suggestion(self) -> bool:
        """A teammate's rule is not in force either, but was not learned here."""
        return not (self.in_force or self.unhelpful) and self.conversations > 0

    @property
    def other_sentences(self) -> list[str]:
        return [text for text in dict.fromkeys(text for *_, text in self.said) if text != self.text]

    @property
    def wish(self) -> str:
        """Returns the words that would be kept."""
        return self.gist if self.is_mixed else self.text

    @property
    def wording(self) -> str:
        """Returns the text to show. A request that was made for some task never reads as an order to act now."""
        return f"Where it applies: “{self.wish}”" if self.kind == "repeated" else self.text

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID]


@dataclass(frozen=True, slots=True, kw_only=True)
class Undo:
    """What it takes to put a rule or a lesson back as it is now, once it has been changed or removed."""

    rule: Rule
    is_stored: bool  # If not, it is a lesson.
    memories: tuple[Memory, ...]  # Those that say it.
    keys: tuple[str, ...]  # What removing it would add to the record of what stays out.
    indexes: dict[str, str]  # The name of each bank's index, which changes at every erasure.


@dataclass(frozen=True, slots=True)
class RuleChange:
    """What an erasure or an edit did to a rule that quoted the erased words."""

    id: str
    text: str | None  # None: it is removed.

    def __str__(self) -> str:
        """Leaves out the rule's wording, since this message may wait in the database after that is erased too."""
        outcome = "is removed too" if self.text is None else "no longer has them"
        return f"The rule {self.id[:SHORT_ID]} quoted words that were erased, and {outcome}."


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """What a bank is for. It steers the model, if there is one."""

    title: str = ""
    retain_mission: str = ""  # What is worth a fact. Empty: what helps with a software project.
    retain_instructions: str = ""
    observations_mission: str = ""
    reflect_mission: str = ""
    skepticism: int = 3  # Each from 1 to 5.
    literalism: int = 3
    empathy: int = 3
    extract: bool = True
    consolidate: bool = True
    aliases: dict[str, str] = field(default_factory=dict)  # From an entity's key to the name it goes by.
    foreign: dict[str, Any] = field(default_factory=dict)  # What a client set, to be given back to it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Directive:
    """An instruction that every reflection follows."""

    id: str = ""
    name: str
    content: str
    priority: int = 0
    active: bool = True
    tags: tuple[str, ...] = ()
    created_at: datetime | None = None
    updated_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    """A standing question and its answer, or a folder of them. A `model` is a page outside the folders."""

    id: str = ""
    kind: Literal["page", "model", "folder"] = "page"
    parent: str | None = None
    name: str
    question: str = ""
    answer: str = ""
    tags: tuple[str, ...] = ()
    max_tokens: int = 2048
    options: dict[str, Any] = field(default_factory=dict)  # What a client set, to be given back to it.
    created_at: datetime | None = None
    refreshed_at: datetime | None = None
    is_stale: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Reflection:
    text: str
    by_model: bool  # If not, the text is the evidence itself.
    found: bool  # Whether memory holds an answer.
    cited: tuple[Memory, ...] = ()
    rules: tuple[Rule, ...] = ()  # Those that the text lists or cites.
    passed_over: tuple[Memory, ...] = ()  # Among the best evidence, and not cited.
    seen: tuple[int, ...] = ()  # The numbers of all the memories that were read.
    pages: tuple[Page, ...] = ()
    directives: tuple[Directive, ...] = ()
    searches: dict[str, float] = field(default_factory=dict)  # Each further one, and its milliseconds.
    structured: Any = None
    problem: str | None = None  # Why there is no answer by the model, or none in the schema.
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    id: str
    bank: str
    kind: Literal["retain", "extract", "consolidate", "page"]
    subject: str  # A document's name or a page's id.
    status: Literal["pending", "processing", "completed", "failed", "cancelled"]
    items: int
    attempts: int
    error: str | None
    due_at: datetime
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    day: str
    bank: str
    purpose: str
    calls: int
    input_tokens: int
    output_tokens: int
