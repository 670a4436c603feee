"""Why the last daemon could not start. Its log cannot say so on a full disk."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from backstory import hook
from backstory.core.home import Home

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def note(home: Home, error: Exception) -> None:
    if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
        reason = home.cannot_write(str(error.strerror))
    else:
        reason = f"The daemon did not start ({type(error).__name__}). The end of {home.log} says why."
    clear(home)
    hook.leave(str(home.root), hook.FAILURES, hook.START, os.fsencode(reason))


def clear(home: Home) -> None:
    for path in _places(home):
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()


def reason(home: Home) -> str | None:
    """Says why no daemon has answered. Returns None if nothing is known to be wrong, as the start may be slow."""
    if problem := home.write_problem(after_a_failure=True):
        return problem
    for path in _places(home):
        with suppress(OSError):
            return os.readlink(path) if path.is_symlink() else os.fsdecode(path.read_bytes())
    return None


def _places(home: Home) -> list[Path]:
    return [Path(folder, hook.START) for folder in hook.left_in(str(home.root), hook.FAILURES)]
