"""Antigravity CLI, from public samples. It gets no hook, since a reply that it does not expect denies a tool call."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstory.hosts import wiring
from backstory.hosts.antigravity import conversations
from backstory.hosts.antigravity.transcript import TranscriptReader
from backstory.hosts.base import Hookless, Installation, Target
from backstory.hosts.lines import unreadable


class Antigravity(Hookless):
    name = "antigravity"
    title = "Antigravity CLI"
    programs = ("agy",)

    def folder(self) -> Path:
        return Path.home() / ".gemini" / "antigravity-cli"

    def own_instructions(self) -> Path:
        return self.folder().parent / "GEMINI.md"

    def reader(self, folder: Path, transcript: Path) -> TranscriptReader:
        return TranscriptReader(folder, transcript)

    def origin(self, row: dict[str, Any], transcript: Path) -> tuple[str | None, str] | None:
        conversation = conversations.of(transcript)
        if not (workspace := conversation.workspace()):
            raise unreadable("Antigravity noted no folder for it, so its project is not known")
        return conversation.id, workspace

    def companions(self, transcript: Path) -> Iterator[Path]:
        return filter(None, (one.transcript() for one in conversations.of(transcript).subagents()))

    def history(self) -> list[Path]:
        every = conversations.every(self.folder())
        return [path for one in every if (path := one.transcript()) and not one.is_a_subagents()]

    def targets(self, installation: Installation) -> list[Target]:
        return [wiring.mcp_target(self.folder().parent / "config" / "mcp_config.json", installation, "--no-hooks")]
