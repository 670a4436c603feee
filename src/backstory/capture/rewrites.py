"""Compares what an agent wrote with what was then committed, for a model to learn the user's habits from."""

import difflib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from backstory.capture import git
from backstory.core.records import Turn
from backstory.memory.engine import Engine
from backstory.storage import learning
from backstory.text.clean import plain
from backstory.text.known_secrets import SecretFinder

LARGEST_FILE, LONGEST_DIFFERENCE = 50_000, 1500
# Git keeps whole seconds.
_ROUNDING = timedelta(seconds=1)


def keep(memory: Engine, top: Path, file: str, number: int, secrets: SecretFinder) -> None:
    """Keeps a redacted copy of the file, unless it is hidden: that is where secrets without a label live."""
    path = top / file
    with suppress(OSError, UnicodeDecodeError):
        if not (path.name.startswith(".") or path.is_symlink()) and path.stat().st_size <= LARGEST_FILE:
            memory.write(
                learning.keep_draft, plain(str(path)), number, secrets.cleaned(path.read_text(encoding="utf-8"))
            )


def drafts_for(memory: Engine, top: Path, commit: git.Commit) -> dict[str, str]:
    files = (commit.files or ())[:50]
    taken = ((file, memory.write(learning.take_draft, plain(str(top / file)), commit.at + _ROUNDING)) for file in files)
    return {file: text for file, text in taken if text}


def turn_about(top: Path, commit: git.Commit, file: str, draft: str, secrets: SecretFinder) -> Turn | None:
    try:
        is_there = git.read(top, "--literal-pathspecs", "ls-tree", commit.hash, "--", file)
        committed = secrets.cleaned(git.read(top, "cat-file", "blob", f"{commit.hash}:{file}")) if is_there else ""
    except git.Failed:
        return None  # A file that cannot be read is not one that the user emptied.
    lines = list(difflib.unified_diff(draft.splitlines(), committed.splitlines(), lineterm="", n=0))[2:]
    difference = "\n".join(line for line in lines if not line.startswith("@@"))
    if not difference or len(difference) > LONGEST_DIFFERENCE:
        return None
    text = f"Before committing {file}, the user changed what the agent had written:\n{difference}"
    return Turn(speaker="git", text=text, kind="note", at=commit.at, author=commit.author, commit=commit.hash)
