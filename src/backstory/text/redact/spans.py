"""What every finder of secrets uses."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

MARK = "[redacted]"

Span = tuple[int, int]
Match = re.Match[str]

QUOTED = r"""(?:\\"[^"\n]{1,2000}+"|"(?:[^"\\\n]|\\.){1,2000}+"|'[^'\n]{1,2000}+'|`[^`\n]{1,2000}+`"""
QUOTED += r"|[“„«「‘][^“”„«»「」‘’\n]{1,200}+[”“»」’])"


class Pattern:
    """A regular expression that is compiled on first use, since most texts need few of them.

    `hints` are lower-case strings, one of which is in every text that matches. They are far quicker to look for.
    """

    def __init__(self, source: str, hints: str = "") -> None:
        self._source = source
        self._hints = hints.split()

    @cached_property
    def re(self) -> re.Pattern[str]:
        return re.compile(self._source)

    def found_in(self, text: str, lowered: str) -> Iterator[Match]:
        for hint in self._hints:
            if hint in lowered:
                return self.re.finditer(text)
        return iter(())


def one_of(words: Iterable[str]) -> str:
    """The longest word that matches. Grouped by first letter, a hundred words are found as quickly as twenty."""
    rests: dict[str, list[str]] = {}
    for word in sorted(words, key=lambda word: (not word.isascii(), -len(word))):
        rests.setdefault(word[0], []).append(re.escape(word[1:]))
    return "|".join(f"{re.escape(first)}(?:{'|'.join(rest)})" for first, rest in rests.items())


def without_quotes(text: str, start: int, end: int) -> Span:
    if end - start > 4 and text.startswith('\\"', start) and text.endswith('\\"', start, end):
        return start + 2, end - 2
    if end - start > 2 and text[start] in "\"'`“„«「‘" and text[end - 1] in "\"'`”“»」’":
        return start + 1, end - 1
    return start, end
