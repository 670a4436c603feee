"""Sentences, and knowing a forgotten one again without keeping its text."""

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache

from backstory.text.terms import UNSPACED, telling_terms, terms

MARK = "[forgotten]"
_END = re.compile(r"\n\s*|(?<=[.!?])\s+|(?<=[。！？])")
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|^\|[^\n]*$", re.DOTALL | re.MULTILINE)
_BOLD = re.compile(r"(?<![\w*(/])\*\*(?![\s*/])([^*\n]{1,300})(?<![\s(/])\*\*(?![\w*/])")
_LIST_ITEM = re.compile(r"[ \t]*+\n\s*+(?:[-*]|\d+[.)]) +")
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
# A sentence is looked for by its first words.
_OPENING = 3
_EVERYDAY = """done finish finished complete ready test pass fail green build lint check work fix add update change
commit push merge run ran look good great fine continue proceed go ahead try next step error issue problem file code
success successfully everything anything know need want help make sure see start first still already right exactly
sound perfect welcome edited redacted forgotten"""


def sentences(text: str) -> list[str]:
    return [stripped for sentence in _END.split(text) if (stripped := sentence.strip())]


def runs_of_sentences(text: str, least: int) -> list[tuple[int, int]]:
    """Cuts a text into spans of whole sentences, each `least` long or more. A lead-in stays with what follows."""
    found, start = list[tuple[int, int]](), 0
    for gap in _END.finditer(text):
        is_open = text[: gap.start()].rstrip("* ").endswith(":") or text.count("```", 0, gap.start()) % 2
        if gap.start() - start >= least and len(text) - gap.end() >= least // 2 and not is_open:
            found.append((start, gap.start()))
            start = gap.end()
    return [*found, (start, len(text))]


def without_bold(markdown: str) -> str:
    """Removes only the stars that make words bold, and so not those of `**kwargs` or `***1234`."""
    return _BOLD.sub(r"\1", markdown)


def prose_sentences(markdown: str) -> list[str]:
    """Returns the sentences without code, tables and markup. A list is one sentence with the line before it."""
    prose = _LIST_ITEM.sub("\0", without_bold(_NOT_PROSE.sub("", markdown)))
    joined = re.sub(r"[.:]?\0", lambda gap: ": " if gap[0][0] == ":" else "; ", prose)
    return [stripped for sentence in sentences(joined) if (stripped := sentence.strip(" -*#;"))]


def word_count(text: str) -> int:
    return len(_WORD.findall(text))


def has_words(text: str, phrase: str) -> bool:
    """Tells whether the phrase is in the text word for word, whatever its case and punctuation."""
    return bool(wanted := " ".join(words_of(phrase))) and f" {wanted} " in " ".join(["", *words_of(text), ""])


def is_distinctive(text: str) -> bool:
    """Tells whether a text says more than any conversation might, such as "Done. The tests pass."."""
    particular = set(telling_terms(text)) - _everyday()
    return len(particular) > 1 or any(len(term) > 5 and not term.isalpha() for term in particular)


def distinctive_sentences(text: str) -> list[str]:
    return [one for one in sentences(text) if len(_WORD.findall(one)) >= _OPENING and is_distinctive(one)]


def marks_of(text: str, but_not_in: str = "") -> set[str]:
    """Returns a mark for each distinctive sentence of the text that is not also in `but_not_in`."""
    staying = " ".join(["", *words_of(but_not_in), ""])
    found = map(words_of, distinctive_sentences(text))
    return {f"{_opening(some)}:{len(some)}:{_digest(some)}" for some in found if f" {' '.join(some)} " not in staying}


class Forgotten:
    def __init__(self, marks: Iterable[tuple[str, datetime]]) -> None:
        """Each mark comes with the time when its sentence was forgotten."""
        self._by_opening: defaultdict[int, set[tuple[int, str, datetime]]] = defaultdict(set)
        for mark, at in marks:
            if parts := re.fullmatch(r"(\d{1,9}):(\d{1,9}):(\w+)", mark):
                self._by_opening[int(parts[1])].add((int(parts[2]), parts[3], at))

    def without(self, text: str, said_at: datetime | None = None) -> str:
        """Masks forgotten sentences in any case or punctuation, even inside others, unless `said_at` is earlier."""
        if not self._by_opening:
            return text
        spans = [found.span() for found in _WORD.finditer(text)]
        words, kept, start = words_of(text), [], 0
        for place in range(len(words) - _OPENING + 1):
            for count, digest, at in self._by_opening.get(_opening(words[place : place + _OPENING]), ()):
                some, is_later = words[place : place + count], said_at is None or said_at > at
                if is_later and len(some) == count and _digest(some) == digest:
                    kept += [text[start : spans[place][0]], MARK] if spans[place][0] >= start else []
                    start = max(start, spans[place + count - 1][1])
        return "".join(kept) + text[start:]


def words_of(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _opening(words: Sequence[str]) -> int:
    """Hashes a sentence's first words to 16 bits, too few to tell which words they were."""
    return zlib.crc32(" ".join(words[:_OPENING]).encode()) & 0xFFFF


def _digest(words: Sequence[str]) -> str:
    return hashlib.blake2b(" ".join(words).encode(), digest_size=6).hexdigest()


@cache
def _everyday() -> frozenset[str]:
    return frozenset(terms(_EVERYDAY))


def as_a_word(word: str) -> str:
    """Returns a whole-word pattern that both databases read alike. Scripts without spaces have no word edges."""
    letter = "[0-9a-zA-ZÀ-ӿ]"
    start, end = (bool(re.match(letter, edge)) for edge in (word[0], word[-1]))
    return "(?i)" + f"(?<!{letter})" * (start or word[0] == "-") + re.escape(word) + f"(?!{letter})" * end


def has_every_word(text: str, words: Iterable[str]) -> bool:
    return all(re.search(as_a_word(word), text) for word in words)
