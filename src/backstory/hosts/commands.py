"""The hook's command, as words and as a line for the host's shell."""

import ctypes
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from backstory import hook
from backstory.core.home import Home

SHELL = "powershell" if sys.platform == "win32" else "bash"
_BARE = re.compile(r"[\w:/.~-]+")
_QUOTES = "'‘’‚‛"  # PowerShell takes each of them for the first.
_POWERSHELL_WORD = re.compile(rf"'((?:[^{_QUOTES}]|[{_QUOTES}]{{2}})*)'|([^\s&]\S*)")
# Python exits with 2 when a script is gone, which would block every prompt. PowerShell 5.1 has no `||`.
_ENDINGS = {"bash": " || exit 0", "powershell": "; exit 0"}


def hook_words(host: str, home: Home) -> tuple[str, ...]:
    script = Path(hook.__file__).with_name("run_hook.py").as_posix()
    return Path(_without_spaces(sys.executable)).as_posix(), "-I", "-S", script, host, str(home.root)


def line_of(words: Sequence[str], shell: str = SHELL) -> str:
    if shell == "bash":
        return shlex.join(words) + _ENDINGS[shell]
    # Git Bash reads this the same way, unless the program's own path needs quotes.
    quoted = [word if _BARE.fullmatch(word) else f"'{re.sub(f'([{_QUOTES}])', _doubled, word)}'" for word in words]
    return "& " * (quoted[0] != words[0]) + " ".join(quoted) + _ENDINGS[shell]


def words_of(line: str, shell: str = SHELL) -> tuple[str, ...]:
    """Splits a command line into words, and returns none if it cannot be read."""
    line = line.removesuffix(_ENDINGS[shell])
    if shell == "powershell":
        return tuple(bare or re.sub(f"([{_QUOTES}]).", r"\1", text) for text, bare in _POWERSHELL_WORD.findall(line))
    try:
        return tuple(shlex.split(line))
    except ValueError:
        return ()


def _doubled(quote: re.Match[str]) -> str:
    return quote[0] * 2


def _without_spaces(program: str) -> str:
    """Returns the program's short name on Windows, which has one without spaces for most folders."""
    if sys.platform == "win32" and not _BARE.fullmatch(Path(program).as_posix()):
        short = ctypes.create_unicode_buffer(1024)
        if 0 < ctypes.windll.kernel32.GetShortPathNameW(program, short, len(short)) < len(short):
            return short.value
    return program
