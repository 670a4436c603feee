"""What an agent's own instruction files say already, and so need not be said again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

from backstory.hosts.base import InstructionFile
from backstory.text.lesson_meaning import Stance, stance
from backstory.text.lessons import refused, subject
from backstory.text.sentences import sentences

SAID_ALREADY, LARGEST = 0.85, 200_000
_ORDER = r"(?:never|always|do not|don['’]?t|avoid|use|prefer|only)\b"
_GIVES_ORDER = re.compile(rf"(?i)\b(?:{_ORDER}|must|should|from now on)")
_NEXT_ORDER = re.compile(rf"(?i); |(?:,| and| but| [-–—]|:) (?={_ORDER})")
_LIST_GOES_ON = re.compile(r",? (?:or|nor) .*")
_EXCEPTION_FOLLOWS = re.compile(r"(?i)[.!] +(?=(?:except|unless|but|only|other than)\b)")
_BULLET = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+(?:\*\*[^*]+(?::\*\*|\*\*:))?")
# A heading, or the line before a list, that says where the lines below it hold.
_LIMITING_TITLE = re.compile(r"(?i)[#*\s]*((?:in|on|for|when|while|if|during|before|after|only)\b.*?)[:*\s]*")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    about: frozenset[str]
    against: frozenset[str]

    def says(self, other: "Statement") -> bool:
        shared = other.about & self.about
        if len(shared) < SAID_ALREADY * len(other.about) or self.against & shared != other.against & shared:
            return False
        if other.against or _GIVES_ORDER.search(other.text):
            return self._orders(stance(other.text))
        return stance(self.text).reaches_as_far_as(stance(other.text))

    def _orders(self, order: Stance) -> bool:
        """Tells whether this text gives the order. Having all its words is not enough: one more may narrow it."""
        whole = stance(self.text)
        parts = [part for one in _NEXT_ORDER.split(self.text) for part in (one, _LIST_GOES_ON.sub("", one))]
        return whole.agrees_with(order) or (
            whole.reaches_as_far_as(order) and any(stance(part).agrees_with(order) for part in parts)
        )


class Instructions:
    def __init__(self, files: Sequence[InstructionFile]) -> None:
        self._statements = [statement for file in files for statement in _statements_in(file)]
        self._terms = frozenset[str]().union(*(one.about for one in self._statements))

    def say(self, text: str) -> bool:
        if not self._statements:
            return False
        # Most texts are told apart by their first sentence, so the others are read only as needed.
        stated = (found for sentence in sentences(text) if (found := _statement(sentence)).about)
        return (first := next(stated, None)) is not None and all(map(self._has, chain([first], stated)))

    def _has(self, statement: Statement) -> bool:
        return len(statement.about & self._terms) >= SAID_ALREADY * len(statement.about) and any(
            known.says(statement) for known in self._statements
        )


def _statement(sentence: str) -> Statement:
    return Statement(_BULLET.sub("", sentence), subject(sentence), refused(sentence.replace("*", "")))


def _statements_in(file: InstructionFile) -> list[Statement]:
    try:
        found = file.path.stat()
        return _read(file.path, file.lines_loaded, found.st_mtime_ns, found.st_size) if file.path.is_file() else []
    except OSError:
        return []


@lru_cache(maxsize=200)
def _read(path: Path, lines_loaded: int | None, _modified: int, _size: int) -> list[Statement]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LARGEST if lines_loaded is None else 25_000)
    if text.startswith("---") and "paths:" in text.partition("\n---")[0]:
        return []  # It is loaded only beside certain files.
    lines = _with_limits(_EXCEPTION_FOLLOWS.sub(", ", text).splitlines()[:lines_loaded])
    return [_statement(limit + part) for limit, line in lines for part in {line, *sentences(line)}]


def _with_limits(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each line together with the words of the title that limits it, if there is one."""
    limit = ""
    for line in lines:
        if line.startswith("#") or line.rstrip("* ").endswith(":"):
            title = _LIMITING_TITLE.fullmatch(line[:200])
            limit = f"{title[1]}, " if title else ""
        yield limit, _BULLET.sub("", line) if limit else line
