"""A command line that was wrong in itself, and the line that did its job instead."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from backstory.text import checks
from backstory.text.shell import syntax

LONGEST_ERROR, WORDS_OF_AN_ERROR, WORDS_SHOWN = 80, 10, 8
# A command that takes a failed one's place has at least this share of its words.
SAME_JOB = 0.5
_ASSIGNMENT = re.compile(r"\w+=")
_SUBCOMMAND = re.compile(r"[a-z][a-z:-]*")
_BESIDE_THE_POINT = ("cd", "echo", "printf", "true", "pwd", "tail", "head", "tee", "sleep")
# The error lies in the state of things at that moment.
_OF_THE_MOMENT = re.compile(
    r"(?i)no such file|not a directory|did not match|no matches found|already exists|in use|timed? ?out|conflict"
    r"|rejected|unknown revision|denied this tool"
)
# A way round that switches off a guard is none to recommend.
_FORCES = re.compile(r"-[a-zA-Z]*[fDk]|--(?:force\S*|no-verify|insecure|break-system-packages|no-gpg-sign|hard)|sudo")
_MISSING_PROGRAM = re.compile(r"(?i)command not found|: not found|is not recognized as")
_OF_THE_SETUP = re.compile(r"(?i)no module named|cannot find module|externally.managed|permission denied")


@dataclass(frozen=True, slots=True)
class Misuse:
    words: tuple[str, ...]  # The simple command that failed.
    pattern: tuple[str, ...]  # Those of its words that were at fault.
    error: str
    is_refused: bool  # The program said that it was called wrongly.

    @property
    def diagnosis(self) -> str:
        """Returns the error without the arguments that it repeats, since those vary from one time to the next."""
        varying = set(self.words) - set(self.pattern)
        return " ".join(word for word in self.error.split() if word.strip("'\"`:,.") not in varying)

    def way_round_in(self, line: str) -> str:
        """Returns the command in `line` that does the same job in other words, or ""."""
        wanted = {word for word in self.words if not word.isdigit()}
        for words in _commands(line):
            added = set(words) - set(self.words)
            is_alike = len(wanted.intersection(words)) >= SAME_JOB * len(wanted) or (
                self.pattern == self.words[:1] and words[0].startswith(self.words[0])
            )
            if is_alike and not _is_case(words, self.pattern) and not any(map(_FORCES.fullmatch, added)):
                is_only_help = not {"--help", "-h", "--version", "which"}.isdisjoint(added)
                return "" if is_only_help else _shown(words)
        return ""


def has(line: str, pattern: str) -> bool:
    return any(_is_case(words, shlex.split(pattern)) for words in _commands(line))


def _is_case(words: Sequence[str], pattern: Sequence[str]) -> bool:
    """Tells whether a command fits a pattern word for word, since `uv run pytest` may be the way round `pytest`."""
    leading = list(takewhile(lambda word: not word.startswith("-"), pattern))
    options = {word.partition("=")[0] for word in words}
    return list(words[: len(leading)]) == leading and options.issuperset(pattern[len(leading) :])


@lru_cache(maxsize=1000)
def misuse_in(line: str, error: str) -> Misuse | None:
    """Returns what was wrong with a command line, or None if the code or the state of things is to blame."""
    first = error.partition("\n")[0]
    is_refused = checks.was_refused(first)
    is_the_codes = checks.checks_in(line) and not _OF_THE_SETUP.search(first)
    if not is_refused and (not first or is_the_codes or _OF_THE_MOMENT.search(error)):
        return None
    commands = [words for words in _commands(line) if words[0] not in _BESIDE_THE_POINT]
    named = set(re.findall(r"[\w:=-]*\w", re.sub(r"option -- '?(\w)", r"-\1", first)))
    for words in commands:
        if pattern := _at_fault(words, named, first) if is_refused else None:
            return Misuse(words, pattern, _quoted(first), True)
    if len(commands) != 1 or commands[0][0] in checks.LOOKING:
        return None
    return Misuse(commands[0], _leading(commands[0]), _quoted(first), is_refused)


def _at_fault(words: tuple[str, ...], named: set[str], error: str) -> tuple[str, ...] | None:
    if _MISSING_PROGRAM.search(error):
        return words[:1] if words[0] in named else None
    options = (word.partition("=")[0] for word in words if word.startswith("-"))
    if option := next((option for option in options if option in named), None):
        return (*_leading(words), option)
    places = [place for place, word in enumerate(_leading(words)) if place and word in named]
    return words[: places[-1] + 1] if places else None


def _leading(words: Sequence[str]) -> tuple[str, ...]:
    return (words[0], *takewhile(_SUBCOMMAND.fullmatch, words[1:3]))


def _quoted(error: str) -> str:
    """Cuts an error down to a diagnosis with no room for an instruction: a tool wrote it, and briefings show it."""
    plain = (
        re.sub(r"(?i)^(?:\S+: )*(?=\S+ \S+)", "", error) if not _MISSING_PROGRAM.search(error) else "command not found"
    )
    return " ".join(re.split(r"[;|`$<>]|\. |\w+://", plain)[0].split()[:WORDS_OF_AN_ERROR])[:LONGEST_ERROR]


def _shown(words: Sequence[str]) -> str:
    plain = list(takewhile(lambda word: len(word) <= 30 and "\n" not in word, words[:WORDS_SHOWN]))
    return shlex.join(plain) + " …" * (len(plain) < len(words))


@lru_cache(maxsize=1000)
def _commands(line: str) -> list[tuple[str, ...]]:
    return list(_simple(syntax.parse(line)))


def _simple(script: Sequence[syntax.Command]) -> Iterator[tuple[str, ...]]:
    for command in script:
        for subshell in command.subshells:
            yield from _simple(subshell)
        skipped = len(list(takewhile(_ASSIGNMENT.match, command.words)))
        if words := tuple(command.words[skipped:]):
            yield words
