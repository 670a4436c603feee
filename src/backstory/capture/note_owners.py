"""Whose an agent's notes are. Claude Code gives one folder to all projects whose paths differ only in odd letters."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from backstory.capture import formats
from backstory.capture.checkout import inspect
from backstory.capture.folders import Folders
from backstory.hosts import lines
from backstory.hosts.base import MALFORMED, Host, Said
from backstory.hosts.known import host_named


def belonging_to(checkout: Path, host: Host, folder: Path, known: Sequence[Path]) -> Callable[[Path], bool]:
    """Returns a test for the project's notes. In a shared folder, only its conversations may have written them."""
    if folder.is_relative_to(checkout):  # A link in a repository could lead to anyone's notes.
        return lambda note: note.resolve().is_relative_to(checkout)
    owners = {}
    for transcript in folder.parent.glob("*.jsonl") if folder.is_dir() else ():
        with suppress(OSError):
            if began_in := _origin(host.name, transcript, transcript.stat().st_size > 0):
                owners[transcript] = began_in
    sharing = {one for one in (*owners.values(), *known) if _name(host, one) == folder.parent.name}
    if not any(inspect(one).path != checkout for one in sharing - {checkout}):
        return lambda _: True

    def is_its_own(note: Path) -> bool:
        writers = {began_in for transcript, began_in in owners.items() if _wrote(host, transcript, note)}
        return {inspect(one).path for one in writers} == {checkout}

    return is_its_own


def not_written_in(excluded: Folders, host: Host) -> Callable[[Path], bool]:
    """Returns a test for notes that no excluded conversation wrote. A subfolder shares its project's notes."""
    transcripts = cache(lambda: list(_begun_in(excluded, host)))
    return lambda note: not any(_wrote(host, transcript, note) for transcript in transcripts())


def _begun_in(folders: Folders, host: Host) -> Iterator[Path]:
    for transcript in host.history() if folders else ():
        with suppress(OSError):
            if (began_in := _origin(host.name, transcript, transcript.stat().st_size > 0)) and folders.cover(began_in):
                yield transcript


def _name(host: Host, checkout: Path) -> str | None:
    return folder.parent.name if (folder := host.memory_folder(checkout, None)) else None


@lru_cache(maxsize=10_000)
def _origin(host: str, transcript: Path, _has_begun: bool) -> Path | None:
    return formats.origin(host_named(host), transcript)[1]


def _wrote(host: Host, transcript: Path, note: Path) -> bool:
    with suppress(OSError):
        return os.path.realpath(note) in _files_edited(host.name, transcript, transcript.stat().st_size)
    return False


@lru_cache(maxsize=2000)
def _files_edited(host: str, transcript: Path, _size: int) -> frozenset[str]:
    reader, edited = host_named(host).reader(Path("/"), transcript), set[str]()
    with transcript.open("rb") as file:
        for start, _, row in lines.rows(file, 0):
            with suppress(*MALFORMED):
                turns = [entry.turn for entry in reader.read(row or {}, start) if isinstance(entry, Said)]
                edited.update(
                    os.path.realpath(Path("/", name)) for one in turns if one.kind == "edit" for name in one.files
                )
    return frozenset(edited)
