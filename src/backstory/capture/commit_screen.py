"""What of a repository's commits stays out, because of a pause or an exclusion."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from backstory.capture.folders import Folders
from backstory.capture.git import Commit
from backstory.core.recording import Blackout


class CommitScreen:
    def __init__(self, top: Path, whole: Sequence[Blackout] = (), partial: Sequence[Blackout] = ()) -> None:
        """`whole` cover the repository. `partial` are the other exclusions, whose folders may lie inside it."""
        self._whole, self._partial = whole, partial
        folders = {one.folder: Folders([one.folder]) for one in partial}
        self._is_in = cache(lambda excluded, file: folders[excluded].cover(top / file))

    @property
    def needs_files(self) -> bool:
        return bool(self._partial)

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


def _falls_in(commit: Commit, blackout: Blackout) -> bool:
    """An amended commit keeps its first time, though its message may be new."""
    return blackout.covers(commit.at) or blackout.covers(commit.redone_at)
