"""The live state of one conversation: where it is, and what it has been given."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from backstory.core.records import Scope
from backstory.core.settings import Settings
from backstory.hosts.base import Host, InstructionFile
from backstory.text.passages import fingerprint


def mark_of(name: str) -> int:
    """Returns the fingerprint that a conversation holds once it has been told of `name`."""
    return fingerprint(f"\0{name}")


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveConversation:
    host: Host
    settings: Settings
    scope: Scope
    top: Path | None  # The root of the working tree. None: the folder is never recorded.
    checkout: Path | None = None  # The main working tree.
    id: str = ""  # Empty: one that has not begun.
    transcript: Path | None = None
    zone: str | None = None
    now: datetime | None = None
    held: frozenset[int] = frozenset()  # The fingerprints of what it has said or been given.
    has_begun: bool = False  # It has had a prompt since it started or was compacted.

    def instruction_files(self) -> list[InstructionFile]:
        return self.host.instruction_files(self.top, self.checkout or self.top, self.transcript) if self.top else []
