"""Cuts long text into passages, and measures them."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

# About 150 tokens: enough for one thought, and six of them fit in an injection.
PASSAGE_CHARACTERS = 600

# Where to cut, best first: between paragraphs, lines, sentences, words.
_BOUNDARIES = [
    re.compile(pattern)
    for pattern in (r"\n[ \t]*\n(?!```)", r"\n", r"(?<=[.!?;])\s|(?<=[。！？；])", r"\s|(?<=[，、])")
]
# Roughly what a model's tokenizer counts as one.
_PIECE = re.compile(r"[A-Za-z]{1,10}|\d{1,3}|[\u00c0-\u058f]{1,2}|[!-/:-@\[-`{-~]{1,2}|\S")
_PATH = re.compile(
    r"(?<![\w/.:@-])(?:[\w.@-]{1,80}+/){0,12}+[\w-]{1,80}+(?:\.[\w-]{1,30})*?\.(?:py|pyi|[cm]?[jt]sx?|go|rs|rb"
    r"|java|kt|swift|[ch]|[ch]pp|cc|cs|php|sh|sql|md|json|ya?ml|toml|ini|cfg|lock|html|s?css|vue|tf|proto)\b"
    r"|(?<![\w/.-])(?:[\w.-]{1,80}+/){0,12}+(?:Docker|Make|Jenkins|Proc|Gem)file\b"
)


def passages(text: str, limit: int = PASSAGE_CHARACTERS) -> list[str]:
    """Cuts a text into verbatim pieces that together hold all of it but the space between them."""
    return [text[start:end] for start, end in spans(text, limit)]


def spans(text: str, limit: int = PASSAGE_CHARACTERS) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for start, end in _pieces(text, 0, len(text), limit, 0):
        if found and end - found[-1][0] <= limit:
            start = found.pop()[0]
        found.append((start, end))
    trimmed = ((end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())) for start, end in found)
    return [(start, end) for start, end in trimmed if start < end]


def _pieces(text: str, start: int, end: int, limit: int, level: int) -> Iterator[tuple[int, int]]:
    if end - start <= limit:
        yield start, end
    elif level == len(_BOUNDARIES):
        yield from ((at, min(at + limit, end)) for at in range(start, end, limit))
    else:
        for cut in [*(found.end() for found in _BOUNDARIES[level].finditer(text, start, end)), end]:
            yield from _pieces(text, start, cut, limit, level + 1)
            start = cut


def count_pieces(text: str) -> int:
    return len(_PIECE.findall(text))


def count_tokens(text: str, pieces_in: Callable[[str], int] = count_pieces) -> int:
    """Estimates a text's tokens, as hosts do not share their tokenizers. Code and Chinese cost more than prose."""
    return max(-(-len(text) // 4), pieces_in(text))


def fingerprint(text: str) -> int:
    digest = hashlib.blake2b(" ".join(text.casefold().split()).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def glimpse(of_fingerprint: int) -> int:
    """Returns the fingerprint that a conversation holds when it was given only one line about a text."""
    return ~of_fingerprint


def files_named(text: str) -> list[str]:
    return [path for word in text.split() if "." in word[:-1] or "file" in word for path in _paths_in(word)]


@lru_cache(maxsize=2000)
def _paths_in(word: str) -> list[str]:
    return _PATH.findall(word)
