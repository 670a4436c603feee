"""What Backstory needs from a host, in its own words."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from backstory.core.recording import Details
from backstory.core.records import Turn
from backstory.hosts import commands
from backstory.hosts.edits import Change
from backstory.hosts.lines import Lines

# What a row of an unexpected shape raises.
MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError)
_NO_CHANGE = Change()
EventKind = Literal[
    "start", "resumed", "cleared", "compacted", "prompt", "subagent", "call", "failure", "stop", "end", "other"
]


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    command: str = ""
    files: tuple[str, ...] = ()  # In full.
    writes: bool = False
    changes: tuple[Change, ...] = ()  # One for each file, if the host says what it writes.
    error: str = ""
    folder: str = ""  # Where it runs, if the host says.
    # Some hosts take a refusal only before the call, and advice only after it.
    takes_denial: bool = True
    takes_advice: bool = True


@dataclass(frozen=True, slots=True)
class InstructionFile:
    """A file that the host puts in front of its model."""

    path: Path
    lines_loaded: int | None = None  # None: all.


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    kind: EventKind
    name: str  # The host's own word for it.
    conversation: str
    transcript: Path | None
    folder: Path
    prompt: str = ""  # The person's own words; empty if a machine wrote it.
    brief: str = ""  # What a subagent is asked by its parent.
    role: str = ""  # That subagent's kind, if the brief and the start are different events.
    call: ToolCall | None = None
    subagent: str = ""
    with_briefing: bool = False  # A prompt that should bring the briefing, if none was given yet.


@dataclass(frozen=True, slots=True, kw_only=True)
class Fork:
    """What a host knows of where some copied turns came from."""

    parent: str | None  # The conversation's id. None: it is not known.
    sources: tuple[Path, ...]  # The transcripts that may still have the originals.
    folders: tuple[str, ...] = ()  # Where the originals were said, if the copy tells.
    at: datetime | None = None  # When they were copied.
    keeps_keys: bool = True  # Whether a copy has the key of its original.
    keeps_times: bool = True  # Whether a copy is dated no later than its original.
    is_certain: bool = True  # False: these may be the originals, and the sources may have the copies.


@dataclass(frozen=True, slots=True)
class Clone:
    """What a host noted of the repository in which a conversation began."""

    url: str  # Of its remote. It may hold credentials.
    commit: str


@dataclass(frozen=True, slots=True)
class Said:
    turn: Turn
    folder: str | None  # Where the agent was at the time.
    # A tool call's command and output, whole and not redacted. They are never stored.
    command: str = ""
    output: str = ""
    change: Change = _NO_CHANGE  # What an edit did to its file. It is never stored either.
    was_expanded: bool = False  # It is a command, and the host recorded its template.
    copied_from: Fork | None = None
    was_overlooked: bool = False  # An earlier release did not read such turns, so it kept none of them out.
    has_own_time: bool = True  # If not, it has the time of its file or of an earlier turn.


@dataclass(frozen=True, slots=True)
class Injected:
    text: str


@dataclass(frozen=True, slots=True)
class Compacted:
    """The conversation no longer holds what came before."""


@dataclass(frozen=True, slots=True)
class Interrupted:
    """The user stopped the agent."""

    at: datetime


@dataclass(frozen=True, slots=True)
class Undone:
    """The user went back. The exchanges that began between these times no longer count."""

    since: datetime
    until: datetime


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A turn that is understood, and is not worth keeping."""


LEFT_OUT = LeftOut()
Entry = Said | Injected | Compacted | Interrupted | Undone | Details | LeftOut


@dataclass(frozen=True, slots=True, kw_only=True)
class Installation:
    hook_words: tuple[str, ...]
    mcp_command: tuple[str, ...]
    vaults: tuple[str, ...] = ()  # Folders of notes that the agent may open.

    @property
    def hook_command(self) -> str:
        return commands.line_of(self.hook_words)


@dataclass(frozen=True, slots=True)
class Target:
    """A settings file, and how to put our entries into its text or take them out. Both raise ValueError."""

    path: Path
    wired: Callable[[str], str]
    unwired: Callable[[str], str]
    what: str  # Describes our entries to the user.
    is_ours: bool = False  # The whole file is ours, and so are the folders that were made for it.


class Reader(Protocol):
    """Reads the rows of one transcript, in order."""

    def read(self, row: dict[str, Any], offset: int) -> Sequence[Entry]: ...

    def unfinished_since(self) -> int | None:
        """Returns the offset from which a new reader must reread the rows to know what this one does."""


class Host(Protocol):
    name: str
    title: str
    programs: tuple[str, ...]
    variable: str = ""  # The environment variable that moves its folder.
    dates_turns: bool = True  # If not, a turn may get the time at which it is read.
    has_stand_ins: bool = False  # A conversation may outlast its transcript, in a second record.
    has_hooks: bool = True  # If not, its transcripts are watched, and it reaches memory only through MCP.

    def folder(self) -> Path:
        """Returns the folder of the host's settings."""

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> Event | None:
        """Parses a hook's payload, or returns None if it is another host's."""

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        """Returns the hook's output: `context` for the model, `notice` for the user, `denial` to refuse the call."""

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]: ...

    def own_instructions(self) -> Path:
        """Returns the user's instruction file for every project."""
        return self.folder() / "AGENTS.md"

    def memory_folder(self, checkout: Path, transcript: Path | None) -> Path | None:
        """Returns the folder where the host keeps its own notes on this project."""
        return None

    def memory_folders(self) -> list[Path]:
        """Returns the host's folders of notes for every project."""
        return []

    def common_memory_folder(self, transcript: Path | None) -> Path | None:
        """Returns the folder of notes that all projects share, if the user has chosen one."""
        return None

    def lines(self, transcript: Path) -> Lines:
        return Lines(transcript)

    def reader(self, folder: Path, transcript: Path) -> Reader: ...

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        """Returns the conversation and the folder, if this row names them."""

    def clone(self, transcript: Path) -> Clone | None:
        return None

    def companions(self, transcript: Path) -> Iterator[Path]:
        """Yields the other files of the same conversation."""
        return iter(())

    def stands_in_for(self, transcript: Path) -> str | None:
        """Returns the conversation of which this is a second record, whose turns have other keys than the first's."""
        return None

    def stand_in_of(self, transcript: Path) -> Path | None:
        """Returns where the second record of this transcript's conversation would be."""
        return None

    def history(self) -> list[Path]:
        """Returns every transcript of this host on this machine."""

    def is_installed(self) -> bool:
        return any(map(shutil.which, self.programs)) or self.folder().is_dir()

    def targets(self, installation: Installation) -> list[Target]:
        """Returns the files that `setup` changes, the one with the hooks first."""

    def wired_command(self, settings: str) -> str | None:
        """Returns our hook command from the text of the hooks file, if it is in place for every event."""

    def off_switches(self, project: Path) -> list[tuple[Path, tuple[str, ...], bool]]:
        """Returns the settings that turn all hooks off, each as a file, a route of keys in it and a value."""
        return []

    def reminders(self, folder: Path) -> list[str]:
        """Returns what the user should know or do about this host, for a project in this folder."""
        return []


class Hookless(Host):
    """A host that sends no event, so nothing is injected into it and none of its calls is denied."""

    has_hooks = False

    def event(self, payload: Mapping[str, Any], variables: Mapping[str, str]) -> None:
        return None

    def reply(self, event: Event, context: str, notice: str, denial: str) -> dict[str, Any]:
        return {}

    def instruction_files(self, top: Path, checkout: Path | None, transcript: Path | None) -> list[InstructionFile]:
        return []

    def wired_command(self, settings: str) -> None:
        return None
