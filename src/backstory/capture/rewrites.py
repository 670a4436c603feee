"""Compares what an agent wrote with what was then committed, for a model to learn the user's habits from."""

import difflib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from backstory.capture import git
from backstory.core.records import Turn
from backstory.memory.bookkeeping import SourceRecords
from backstory.text.clean import clean, plain

LARGEST_FILE, LONGEST_DIFFERENCE = 50_000, 1500
# Git keeps whole seconds.
_ROUNDING = timedelta(seconds=1)


def keep(records: SourceRecords, top: Path, file: str, number: int) -> None:
    """Hidden files are where secrets without a label live."""
    path = top / file
    with suppress(OSError, UnicodeDecodeError):
        if not (path.name.startswith(".") or path.is_symlink()) and path.stat().st_size <= LARGEST_FILE:
            records.keep_draft(plain(str(path)), number, clean(path.read_text(encoding="utf-8")))


def drafts_for(records: SourceRecords, top: Path, commit: git.Commit) -> dict[str, str]:
    taken = ((file, records.take_draft(plain(str(top / file)), commit.at + _ROUNDING)) for file in commit.files[:50])
    return {file: text for file, text in taken if text}


def turn_about(top: Path, commit: git.Commit, file: str, draft: str) -> Turn | None:
    committed = clean(git.run(top, "cat-file", "blob", f"{commit.hash}:{file}"))
    lines = list(difflib.unified_diff(draft.splitlines(), committed.splitlines(), lineterm="", n=0))[2:]
    difference = "\n".join(line for line in lines if not line.startswith("@@"))
    if not difference or len(difference) > LONGEST_DIFFERENCE:
        return None
    text = f"Before committing {file}, the user changed what the agent had written:\n{difference}"
    return Turn(speaker="git", text=text, kind="note", at=commit.at, author=commit.author, commit=commit.hash)
