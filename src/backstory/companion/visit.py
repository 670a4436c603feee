"""Who is asking, and from where."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from backstory.hosts.base import Host, InstructionFile
from backstory.records import Scope
from backstory.settings import Settings


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    host: Host
    settings: Settings
    scope: Scope
    top: Path | None  # The root of the working tree. None: the folder is never recorded.
    checkout: Path | None = None  # The main working tree.
    conversation: str = ""  # Empty: one that has not begun.
    transcript: Path | None = None
    zone: str | None = None
    now: datetime | None = None

    def instruction_files(self) -> list[InstructionFile]:
        return self.host.instruction_files(self.top, self.checkout or self.top, self.transcript) if self.top else []
