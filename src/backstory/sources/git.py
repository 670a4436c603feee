"""Runs git, with a time limit, on a repository that is not trusted."""

import os
import subprocess
from pathlib import Path

from backstory.errors import BackstoryError

SECONDS = 2


class TooSlow(BackstoryError):
    """No answer is not the same as "no": a caller must not store what it concludes."""


def run(folder: Path, *arguments: str, seconds: float = SECONDS) -> str:
    """Empty if git is missing or refuses."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-c", "safe.directory=*", "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            env=environment,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise TooSlow(f"git is not answering in {folder}. Backstory will try again.") from None
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout).strip()
