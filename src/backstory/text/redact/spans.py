"""What every finder of secrets uses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar

MARK = "[redacted]"

Span = tuple[int, int]
Match = re.Match[str]

QUOTED = r"""(?:\\"[^"\n]{1,2000}+"|"(?:[^"\\\n]|\\.){1,2000}+"|'[^'\n]{1,2000}+'|`[^`\n]{1,2000}+`"""
QUOTED += r"|[“„«「‘][^“”„«»「」‘’\n]{1,200}+[”“»」’])"


class Pattern:
    """A regular expression that is compiled on first use, since most texts need few of them.

    `hints` are lower-case strings, one of which is in every text that matches. A `+` stands for a space.
    One scan finds the hints of all patterns.
    """

    all_hints: ClassVar[set[str]] = set()

    def __init__(self, source: str, hints: str = "") -> None:
        self._source = source
        self.hints = frozenset(hint.replace("+", " ") for hint in hints.split())
        self.all_hints.update(self.hints)

    @cached_property
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source)


@dataclass(frozen=True, slots=True)
class Scan:
    """A text, with what several finders need to know about it."""

    text: str
    lowered: str  # Of the same length, so that a span means the same in both.
    hints: set[str]

    def matches(self, *patterns: Pattern) -> Iterator[Match]:
        for pattern in patterns:
            if not pattern.hints.isdisjoint(self.hints):
                yield from pattern.re.finditer(self.text)


def lowered_in_place(text: str) -> str:
    """Lowers the case and keeps the length. İ is the one letter whose lower case is longer."""
    return text.replace("İ", "i").lower()


def scanned(text: str) -> Scan:
    lowered = lowered_in_place(text)
    finder, inside = _hint_finder(len(Pattern.all_hints))
    return Scan(text, lowered, {hint for longest in set(finder.findall(lowered)) for hint in inside[longest]})


@cache
def _hint_finder(_count: int) -> tuple[re.Pattern[str], dict[str, list[str]]]:
    """Finds the longest hint at each place, and knows the hints that it begins with. Made anew if hints are added."""
    hints = Pattern.all_hints
    return re.compile(f"(?=({one_of(hints)}))"), {hint: list(filter(hint.startswith, hints)) for hint in hints}


def replaced(text: str, spans: Iterable[Span]) -> str:
    """Replaces each span with the mark. Spans that overlap become one mark."""
    kept, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            kept += [text[done:start], MARK]
        done = max(done, end)
    return "".join(kept) + text[done:]


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def one_of(words: Iterable[str]) -> str:
    """Returns a pattern for the longest matching word. As a tree of letters, it finds 100 about as quickly as 10."""
    rests: dict[str, list[str]] = {}
    for word in sorted(words):
        rests.setdefault(word[:1], []).append(word[1:])
    may_end = rests.pop("", None) is not None
    branches = [re.escape(first) + one_of(rest) for first, rest in rests.items()]
    if not branches or (len(branches) == 1 and not may_end):
        return "".join(branches)
    return f"(?:{'|'.join(branches)}){'?' if may_end else ''}"


def without_quotes(text: str, start: int, end: int) -> Span:
    if end - start > 4 and text.startswith('\\"', start) and text.endswith('\\"', start, end):
        return start + 2, end - 2
    if end - start > 2 and text[start] in "\"'`“„«「‘" and text[end - 1] in "\"'`”“»」’":
        return start + 1, end - 1
    return start, end
