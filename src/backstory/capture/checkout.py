"""What identifies the repository that a folder belongs to."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from backstory.capture import git

_LOCAL = "file:"
_URL = re.compile(r"(?:[a-z+]+://(?:[^/]*@)?([^/:]+)(?::\d*)?|(?:[^/]*@)?([^/:]{2,}):)/*([^?#]*)", re.IGNORECASE)
_LONGEST_CHAIN = 3
_git = partial(git.run, whoever_owns_it=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkout:
    path: Path  # The main working tree, which its worktrees and subfolders share; without git, the folder.
    top: Path  # The root of this working tree.
    remote: str | None = None  # The same for every spelling of a URL, and free of credentials.
    stamp: str | None = None  # Survives a rename, but not deleting and making anew. None: not a repository.
    root_commit: str | None = None  # Only without a remote, as it takes a walk through the whole history.

    @property
    def name(self) -> str:
        named = self.remote.rpartition("/")[2] if self.remote and not is_local(self.remote) else ""
        return named or self.path.name.removesuffix(".git") or "root"


_known: dict[Path, tuple[list[object], Checkout]] = {}


def address_of(path: Path | str) -> str:
    """Returns the remote that clones of this folder have."""
    return f"{_LOCAL}{path}"


def remote_at(url: str) -> str | None:
    """Returns the remote that a URL names, or None if it is a folder on this machine."""
    if url.startswith("file://") or not (parts := _URL.match(url)):
        return None
    host = (parts[1] or parts[2]).lower().removeprefix("ssh.")
    return f"{host}/{parts[3].lower().rstrip('/').removesuffix('.git')}"


def is_local(remote: str) -> bool:
    return remote.startswith(_LOCAL)


def inspect(folder: Path) -> Checkout:
    """Returns a folder's checkout. Git is asked again only when a file behind the last answer has changed."""
    folder = Path(os.path.realpath(folder))
    marks = [mark for above in (folder, *folder.parents) for name in (".git", "HEAD") if (mark := _mark(above / name))]
    if not marks:
        return Checkout(path=folder, top=folder)
    known = _known.get(folder)
    if known is None or known[0] != [*marks, *_marks_of(known[1])]:
        found = _inspected(folder, 0)
        known = _known[folder] = [*marks, *_marks_of(found)], found
    return known[1]


def history(folder: Path, *options: str) -> list[str]:
    """Returns the commits that lead to HEAD, the latest first."""
    return _git(folder, "rev-list", *options, "HEAD", "--").split()


def _marks_of(checkout: Checkout) -> list[object]:
    """Returns marks that show a change. A checkout with a local remote, or no remote or commit, never matches."""
    settled = not is_local(checkout.remote) if checkout.remote else checkout.root_commit
    return [_mark(checkout.path / name / "config") for name in (".git", ".bare", "")] if settled else [object()]


def _mark(path: Path) -> object:
    try:
        found = path.stat()
    except OSError:
        return None
    return (path, found.st_ino, None if stat.S_ISDIR(found.st_mode) else found.st_mtime_ns)


def _inspected(folder: Path, depth: int) -> Checkout:
    # A deleted worktree or subfolder still belongs to the repository around it.
    nearest = next(path for path in (folder, *folder.parents) if os.path.isdir(path))
    found = _git(nearest, "rev-parse", "--git-common-dir")
    git_folder = (nearest / found).resolve()
    path = git_folder.parent if git_folder.name in (".git", ".bare") else git_folder
    # A home folder under git holds dotfiles, and does not make one project of all below it.
    if not found or (path == Path.home().resolve() and folder != path):
        return Checkout(path=folder, top=folder)
    remote = _remote(nearest, path, depth)
    roots = ""
    with suppress(git.TooSlow):
        roots = "" if remote else _git(nearest, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")
    # Inode numbers are reused at once; the age of a file that git writes only at `init` is not.
    made = git_folder / "description"
    stamp = f"{git_folder.stat().st_ino}:{made.stat().st_mtime_ns if made.exists() else git_folder}"
    top = next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), folder)
    return Checkout(path=path, top=top, remote=remote, stamp=stamp, root_commit=roots or None)


def _remote(folder: Path, path: Path, depth: int) -> str | None:
    urls = dict(re.findall(r"^(\S+)\t(.+) \(fetch\)", _git(folder, "remote", "-v"), re.MULTILINE))
    url: str | None = urls.get("origin") or next(iter(urls.values()), None)
    if url is None:
        return None
    if remote := remote_at(url):
        return remote
    source = path / url.removeprefix("file://")
    if depth == _LONGEST_CHAIN or not os.path.isdir(source):
        return address_of(os.path.realpath(source))
    origin = _inspected(source.resolve(), depth + 1)
    return origin.remote or address_of(origin.path)
