"""What happened in a conversation. Hosts make the steps, and nothing reads them back out of prose."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from backstory.core.records import ASSISTANT, SUBAGENT, Memory, Step

# What an exchange came to. `planned`: the user approved a plan. `proposed`: a plan or an offer awaits their word.
# `accepted`: their next request was to go ahead with it. `continued`: it broke off, and the next one went on.
Outcome = Literal[
    "undone", "interrupted", "changed", "planned", "proposed", "accepted", "continued", "answered", "unanswered"
]
IN_THE_CODE = "its lines are in the code now"
OPENING, CLOSING = 3, 8  # How many exchanges at each end show where a conversation stood.


@dataclass(frozen=True, slots=True)
class Message:
    """One turn, with the passages of it that remain."""

    passages: tuple[Memory, ...]

    @property
    def first(self) -> Memory:
        return self.passages[0]

    @property
    def step(self) -> Step | None:
        return self.first.step

    @property
    def text(self) -> str:
        """Joins the passages as they were written, and marks where some are missing."""
        pieces, expected = [], 0
        for passage in self.passages:
            pieces += [passage.gap if passage.part == expected or passage.gap.strip() else "\n[…]\n", passage.text]
            expected = passage.part + 1
        return "".join(pieces).strip()

    def has(self, memory: Memory) -> bool:
        """Tells whether the memory is a passage of this turn, even one that an outline leaves out."""
        turn = ("document", "said_at", "speaker", "kind", "turn_key")
        return all(getattr(memory, name) == getattr(self.first, name) for name in turn)

    @property
    def is_by_a_person(self) -> bool:
        return self.first.kind == "message" and self.first.speaker not in (ASSISTANT, SUBAGENT)


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """A check that failed, and has not passed since."""

    step: Step
    is_confirmed: bool  # If not, files were edited afterwards and it was not run again.


@dataclass(frozen=True, slots=True, kw_only=True)
class Digest:
    """A model's account of an exchange. It is stored as a fact, so that it is searched, edited and erased as one."""

    title: str
    outcome: str
    left_open: str

    @property
    def text(self) -> str:
        return "\n".join([self.title, self.outcome, *[f"Open: {self.left_open}"] * bool(self.left_open)])

    @classmethod
    def of(cls, text: str) -> Self:
        said, _, left_open = text.partition("\nOpen: ")
        title, _, outcome = said.partition("\n")
        return cls(title=title, outcome=" ".join(outcome.split()), left_open=" ".join(left_open.split()))


@dataclass(frozen=True, slots=True, kw_only=True)
class Exchange:
    """One request and all that the agent did about it."""

    id: int
    place: int  # How many exchanges of its conversation came before it,
    later: int  # and how many after.
    messages: tuple[Message, ...]  # In an outline, only the start of the first and all of the last.
    steps: tuple[Step, ...]
    request: Message | None  # None: it was forgotten, or made while recording was off.
    reply: Message | None  # The one that closed it.
    outcome: Outcome
    question: str  # What the reply left open.
    is_routine: bool  # Its request would only move the work along, even as a conversation's first.
    is_routine_later: bool  # It would once the conversation has begun.
    is_unhelpful: bool
    digest: Digest | None = None

    @property
    def first(self) -> Memory:
        """Returns the memory whose id opens the exchange."""
        return self.messages[0].first

    @property
    def ended_at(self) -> datetime:
        return self.messages[-1].first.said_at

    def asks_something(self, *, has_begun: bool = False) -> bool:
        is_a_bare_command = self.first.text.startswith("/") and not (self.reply or self.steps)
        return not ((self.is_routine_later if has_begun else self.is_routine) or is_a_bare_command)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(files_edited(self.steps)))

    @property
    def commits(self) -> list[Step]:
        return [step for step in self.steps if step.subject]


@dataclass(frozen=True, slots=True, kw_only=True)
class Fate:
    """The lines that an exchange added, and the exchange that took its work back."""

    lines: frozenset[tuple[str, int]]  # Each as its file and its mark.
    undone_by: int | None = None  # It removed many of these lines, or did little else than remove some.
    undone: int = 0  # How many it removed.
    is_mostly_kept: bool = True
    restored_by: int | None = None  # It put lines back afterwards.


@dataclass(frozen=True, slots=True, kw_only=True)
class ExchangeLink:
    """A plain fact that joins an exchange to another."""

    kind: Literal["fork", "plan", "removal"]
    to: str  # The id that opens the other exchange.
    is_to_a_later: bool
    lines: int  # For a removal, how many of the earlier one's lines the later one took out.


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    name: str
    summary: str  # A model's, if there is one.
    ended_at: datetime
    exchanges: tuple[Exchange, ...]  # Those that were asked for, in order.

    @property
    def closing(self) -> tuple[Exchange, ...]:
        return self.exchanges[-CLOSING:]


def files_edited(steps: Iterable[Step]) -> list[str]:
    """Returns each edit's file, without the agent's own plans and notes."""
    edited = (step.file for step in steps if step.kind == "edit")
    return [one for one in edited if not ("/.claude/plans/" in one or "/.claude/projects/" in one)]
