"""How a matter stands, by a model's reading. It is stored as a fact, so it is searched, edited and erased as one."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

from backstory.core.records import Memory
from backstory.core.sharing import DISTILLED

StandingKind = Literal["decided", "rejected", "constraint", "cause", "chore", "open"]
LABELS: dict[str, StandingKind] = {f"{kind.capitalize()}: ": kind for kind in get_args(StandingKind)}
QUOTED = "quoted"  # In the metadata: who said each line of the fact's quote.
_BEARS_ON = "\nBears on: "


def as_text(kind: StandingKind, statement: str, bears_on: str) -> str:
    """The kind is in the text, so that it goes wherever the text does. What it bears on is only for search."""
    return f"{kind.capitalize()}: {statement}" + f"{_BEARS_ON}{bears_on}" * bool(bears_on)


def unlabelled(text: str) -> str:
    """Only code gives a label, so that a model cannot make a standing of what a tool printed."""
    while text.startswith(tuple(LABELS)):
        text = text.partition(": ")[2]
    return text


def without_search_words(text: str) -> str:
    return " ".join(text.partition(_BEARS_ON)[0].split())


@dataclass(frozen=True, slots=True)
class Standing:
    memory: Memory
    kind: StandingKind
    statement: str

    @classmethod
    def of(cls, memory: Memory) -> Self | None:
        """A teammate who shares only what is distilled sends a standing as a note."""
        label, _, statement = without_search_words(memory.text).partition(": ")
        is_drawn = (memory.kind == "fact" and memory.exchange) or (
            memory.kind == "note" and DISTILLED in memory.metadata
        )
        kind = LABELS.get(f"{label}: ")
        return cls(memory, kind, statement) if kind and is_drawn and not memory.form else None

    @property
    def quotations(self) -> list[tuple[str, str]]:
        """Returns each speaker with their words."""
        speakers = self.memory.metadata.get(QUOTED, "").splitlines()
        return list(zip(speakers, (self.memory.quote or "").splitlines(), strict=False))

    @property
    def whose(self) -> str:
        if self.memory.kind == "note":
            return f"a model's reading, shared by {self.memory.author or 'a teammate'}"
        return "a model's reading" + ", edited since" * bool(self.memory.edited_at)
