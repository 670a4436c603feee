"""Finds the repository of a conversation whose folder is gone."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from backstory.capture import git, recognition, worktrees
from backstory.capture.checkout import Checkout, inspect, remote_at
from backstory.capture.folders import Folders
from backstory.core.recording import Place
from backstory.core.settings import Settings
from backstory.hosts.base import Clone
from backstory.memory.engine import Engine
from backstory.storage import kept_out, links, transcripts

# An excluded repository is on no record, so it is looked for this far below each excluded folder.
DEEPEST, MOST_FOLDERS = 3, 5000
_GONE = "gone:"


class Tracer:
    """It looks at the disk, so make one for each import."""

    def __init__(self, memory: Engine, settings: Settings) -> None:
        self._memory, self._settings = memory, settings

    def checkout(self, folder: Path, clone: Clone | None) -> Checkout | None:
        """Returns the checkout that a folder belonged to, or None if the folder is to speak for itself."""
        if os.path.lexists(folder) or (plain := inspect(folder)).stamp:
            return None
        folder, remote = plain.path, remote_at(clone.url) if clone else None
        for top in (one for one in (folder, *folder.parents) if one in self._on_record):
            if (main := inspect(self._on_record[top])).stamp and (not remote or main.remote in (remote, None)):
                return replace(main, top=top)
        return self._by_remote(plain, remote, clone.commit) if clone and remote else None

    def _by_remote(self, plain: Checkout, remote: str, commit: str) -> Checkout | None:
        folder, places = plain.path, self._memory.read(transcripts.known_places)
        if (own := recognition.itself(plain, places)) and own.stamp and not own.stamp.startswith(_GONE):
            return None  # It was a checkout of its own, and has its bank.
        # It may have been a worktree of any clone, so an exclusion of one of them counts.
        if excluded := next((one for one in self._kept_out if one.remote == remote), None):
            return None if _is_home(excluded) else replace(excluded, top=_top(folder, excluded.path))
        top = _top(folder, Path(remote.rpartition("/")[2]))
        # It joins a bank as a new clone would. Without a stamp, any later repository at its path would join too.
        alone = Checkout(path=top, top=top, remote=remote, stamp=f"{_GONE}{top}")
        twin = recognition.twin(alone, places) or recognition.gained_the_remote(alone, places)
        known = (inspect(Path(one.path)) for one in places if twin and one.bank == twin.bank)
        clones = sorted((one for one in known if one.remote == remote), key=lambda one: not _has(one, commit))
        found = replace(clones[0], top=_top(folder, clones[0].path)) if clones else alone
        # A remote alone is no proof, and a team would be sent what may be another project's.
        if _is_home(found) or (self._is_shared(folder, found, twin) and not (clones and _has(found, commit))):
            return None
        return found

    def _is_shared(self, folder: Path, checkout: Checkout, twin: Place | None) -> bool:
        name = recognition.named_in_settings(folder, checkout, self._settings) or (twin.bank if twin else checkout.name)
        scope = recognition.scope_of(self._memory.database, name, self._settings)
        return any(links.of(self._memory.read(links.every), bank, is_project=True) for bank in scope.own)

    @cached_property
    def _on_record(self) -> dict[Path, Path]:
        """Maps each worktree that git still lists to its main working tree."""
        known = [Path(one.path) for one in self._memory.read(transcripts.known_places) if one.stamp]
        mains = (*known, *(one.path for one in self._kept_out))
        return {top: main for main in mains for top in worktrees.registered(main)}

    @cached_property
    def _kept_out(self) -> list[Checkout]:
        """Returns the repositories that are excluded, and then those that once were."""
        ended = [one.folder for one in self._memory.read(kept_out.blackouts) if one.folder]
        places, found = self._memory.read(transcripts.known_places), list[Checkout]()
        for rules in (self._settings.retain.exclude, sorted(set(ended).difference(self._settings.retain.exclude))):
            folders = Folders(rules)
            known = [one for one in places if one.stamp and folders.cover(one.path)]
            found += map(inspect, [*(Path(one.path) for one in known), *_repositories_in(folders.on_disk())])
            found += (
                Checkout(path=Path(one.path), top=Path(one.path), remote=one.remote, stamp=one.stamp)
                for one in known
                if not os.path.lexists(one.path)
            )
        return found


def _repositories_in(folders: Sequence[Path]) -> Iterator[Path]:
    for _ in range(DEEPEST + 1):
        below: list[Path] = []
        for folder in folders[:MOST_FOLDERS]:
            _, names, files = next(os.walk(folder), ("", [], []))
            if ".git" in (*names, *files):
                yield folder
            else:
                below += (folder / name for name in names if not name.startswith("."))
        folders = below


def _is_home(checkout: Checkout) -> bool:
    """A home folder under git does not make one project of all below it."""
    return checkout.path == Path.home().resolve()


def _has(checkout: Checkout, commit: str) -> bool:
    return commit.isalnum() and git.run(checkout.path, "cat-file", "-t", commit, whoever_owns_it=True) == "commit"


def _top(folder: Path, main: Path) -> Path:
    """Guesses the root of a working tree that is gone, as a conversation may begin in a subfolder.

    `main` is the main working tree, or its bare name if that is all that is known.
    """
    gone = [above for above in (folder, *folder.parents) if not os.path.lexists(above)][::-1]
    fitting = [one for one in gone if main.is_absolute() and os.path.isdir(main / folder.relative_to(one))]
    named = (one for one in fitting or gone if one.name.lower() == main.name.lower())
    return next(named, fitting[0] if fitting else folder)
