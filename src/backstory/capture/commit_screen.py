"""What of a repository's commits stays out, because of a pause, an exclusion or forgetting."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from backstory.capture import git
from backstory.capture.folders import Folders
from backstory.capture.git import Commit
from backstory.core.recording import Blackout
from backstory.memory.engine import Engine
from backstory.storage import kept_out, memories


class CommitScreen:
    def __init__(self, top: Path, whole: Sequence[Blackout] = (), partial: Sequence[Blackout] = ()) -> None:
        """`whole` cover the repository. `partial` are the other exclusions, whose folders may lie inside it."""
        self._whole, self._partial = whole, partial
        folders = {one.folder: Folders([one.folder]) for one in partial}
        self._is_in = cache(lambda excluded, file: folders[excluded].cover(top / file))

    @property
    def needs_files(self) -> bool:
        return bool(self._partial)

    def excludes(self, file: str) -> bool:
        return any(self._is_in(one.folder, file) for one in self._partial if not one.ended)

    def screened(self, commit: Commit) -> Commit | None:
        """Returns the commit without its excluded files, or None if all of it stays out."""
        if any(_falls_in(commit, one) for one in self._whole):
            return None
        # As with turns, a folder that is still excluded keeps its earlier history out too.
        excluded = [one.folder for one in self._partial if not one.ended or _falls_in(commit, one)]
        if not (excluded and commit.files):
            return commit
        files = tuple(file for file in commit.files if not any(self._is_in(one, file) for one in excluded))
        return replace(commit, files=files) if files else None

    def withheld(self, memory: Engine, banks: Sequence[str], commits: Sequence[Commit]) -> set[str]:
        """Returns the keys of those to keep out. One that is stored was only rebased while recording was off."""
        keys = {key_of(one) for one in commits if not self.screened(one)}
        for bank in banks if keys else ():
            keys -= memory.read(memories.spent_keys, bank, keys)
        return keys

    def to_show(self, memory: Engine, banks: Sequence[str], commits: Sequence[Commit]) -> list[Commit]:
        """Chooses among commits that come straight from git, which still has what memory keeps out."""
        hidden = memory.read(kept_out.turns_among, set(map(key_of, commits))) | self.withheld(memory, banks, commits)
        return [one for one in commits if key_of(one) not in hidden]


def key_of(commit: Commit) -> str:
    """Returns a key made of the parts of a commit that a rebase leaves unchanged."""
    parts = f"{commit.author}\n{commit.at}\n{commit.message}"
    return hashlib.blake2b(parts.encode(errors="replace"), digest_size=16).hexdigest()


def changes_only(folders: Folders, top: Path, commit: str) -> bool:
    """Tells whether all the files of the commit with this short hash are in these folders."""
    files = git.files_by_short_hash(top, [commit]).get(commit, ()) if folders and commit else ()
    return bool(files) and all(folders.cover(top / file) for file in files)


def _falls_in(commit: Commit, blackout: Blackout) -> bool:
    """An amended commit keeps its first time, though its message may be new."""
    return blackout.covers(commit.at) or blackout.covers(commit.redone_at)
