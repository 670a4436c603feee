"""What Backstory needs from a host, in its own words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from backstory.records import Turn


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    kind: Literal["start", "compacted", "prompt", "other"]
    name: str  # The host's own word for it.
    conversation: str
    transcript: Path | None
    folder: Path
    prompt: str = ""  # The person's own words; empty if a machine wrote it.


@dataclass(frozen=True, slots=True)
class Said:
    turn: Turn
    folder: str | None  # Where the agent was at the time.


@dataclass(frozen=True, slots=True)
class Injected:
    text: str


@dataclass(frozen=True, slots=True)
class Compacted:
    """The conversation no longer holds what came before."""


Entry = Said | Injected | Compacted


class Reader(Protocol):
    """Reads the rows of one transcript, in order."""

    def read(self, row: dict[str, Any], offset: int) -> Sequence[Entry]: ...

    def unfinished_since(self) -> int | None:
        """The offset from which a new reader must go over the rows again to know what this one does."""


class Host(Protocol):
    name: str
    title: str

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event: ...

    def reply(self, event: Event, context: str, notice: str) -> dict[str, Any]:
        """The hook's output: `context` for the model, `notice` for the user."""

    def reader(self, folder: Path) -> Reader: ...

    def origin(self, row: dict[str, Any]) -> tuple[str | None, str] | None:
        """The conversation and folder, if this row names them."""

    def companions(self, transcript: Path) -> Iterator[Path]:
        """Other files of the same conversation."""

    def history(self) -> list[Path]:
        """Every transcript on this machine."""

    def is_installed(self) -> bool: ...

    def settings_file(self) -> Path: ...

    def wired(self, settings: str, command: str | None) -> str:
        """The settings with this as our only hook command. None removes ours."""

    def wired_command(self, settings: str) -> str | None:
        """Our hook command, if it is in place for every event."""
