"""Turns text into search terms, with an eye for code."""

import re
import sys
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain

import tantivy

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Python's \w leaves out the vowel signs of Indic, Hebrew and Arabic script.
_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff])"
_WORD = re.compile(rf"([{UNSPACED}]++)|({_LETTER}++(?:[./:'-]{_LETTER}++)*+(?:\+\+|#(?!\w))?)")
_PART = re.compile(r"[./:_-]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CONTRACTION = re.compile(r"'(?:s|re|ve|ll|d|m)$", re.IGNORECASE)
_LONGEST_TERM = 80
_HASH = re.compile(r"(?=\D*\d)[0-9a-f]{7,40}")
_SHORT_HASH = 7

_LANGUAGES = ("danish", "dutch", "french", "german", "italian", "portuguese", "russian", "spanish", "swedish")
_LEFT_OF_CONTRACTIONS = ("s", "t", "m", "d", "re", "ve", "ll", "don", "didn", "doesn", "isn", "wasn")
_FILLER = """
a about after again all also am an and any are as at be because been before being both but by can could did
do does doing done each else for from get got had has have having he her here hers him his how i if in into
is it its just let lets like me might more most much must my now of off on once only or other our ours out
over own please same shall she should so some such than that the their them then there these they this those
through to too u until up us very was we were what whats when where which while who whom why will with would
you your yours im ive id ok okay yes yeah yep sure thanks thank hi hey hello
no not never dont doesnt didnt cant cannot wont isnt arent wasnt
"""


def terms(text: str) -> list[str]:
    """Splits a text into terms: words by stem, compounds whole and in parts, unspaced scripts by ones and twos."""
    return list(chain.from_iterable(map(_run_terms, unicodedata.normalize("NFKC", text).replace("’", "'").split())))


@lru_cache(maxsize=15_000)
def _run_terms(run: str) -> tuple[str, ...]:
    found: list[str] = []
    for unspaced, word in _WORD.findall(run):
        if word:
            found += _word_terms(word)
        else:
            found += [*unspaced, *(unspaced[at : at + 2] for at in range(len(unspaced) - 1))]
    return tuple(map(sys.intern, found))


def telling_terms(text: str) -> list[str]:
    """Returns the distinct terms that are not filler, in order."""
    return [term for term in dict.fromkeys(terms(text)) if term not in _filler()]


class Sought:
    """The words of a person's search. A name or a hash is also found as part of a longer one, which terms miss."""

    def __init__(self, query: str) -> None:
        words = [found[0] for found in _WORD.finditer(query)]
        self.hashes = [word.lower() for word in words if _HASH.fullmatch(word.lower())]
        names = [word for word in words if _PART.search(word) or _HUMP.search(word)]
        self.names = [word.lower() for word in names if word.lower() not in self.hashes]
        self.terms = telling_terms(query) or terms(query)
        plain = " ".join(word for word in words if word.lower() not in (*self.names, *self.hashes))
        self.plain_terms = set(self.terms).intersection(terms(plain))
        self.fragments = [*self.names, *(one[:_SHORT_HASH] for one in self.hashes)]
        # The parts of a name are common words, so only the whole of it is pointed out.
        self._whole_terms = self.plain_terms.union(*(terms(_PART.sub("", name)) for name in self.names))

    def is_in(self, text: str) -> bool:
        lowered = text.lower()
        has_hashes = all(_has_hash(lowered, one) for one in self.hashes)
        has_names = has_hashes and all(name in lowered for name in self.names)
        return has_names and (not self.plain_terms or self.plain_terms.issubset(terms(text)))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields the spans of the words in a text that were sought."""
        for found in _WORD.finditer(text if self.terms else ""):
            if found[1]:
                yield from ((at, at + 1) for at in range(*found.span()) if text[at] in self.terms)
            elif any(one in found[2].lower() for one in self.fragments) or self._whole_terms.intersection(
                _run_terms(found[2])
            ):
                yield found.span()


def _has_hash(text: str, wanted: str) -> bool:
    """Git prints a hash at any length, so either may be the start of the other. A number is never cut short."""
    return wanted in text or (not wanted.isdigit() and any(map(wanted.startswith, re.findall(r"[0-9a-f]{7,}", text))))


def foreign_filler(text: str) -> set[str]:
    """Returns the terms that are filler in the text's language, if that is plainly not English."""
    words = [word for word in re.findall(r"\w+", text.lower()) if len(word) > 1]
    filler = max((set(words) - set(analyzer.analyze(" ".join(words))) for analyzer in _without_filler()), key=len)
    english = {word for word in words if not is_telling(word)}
    return set(terms(" ".join(filler))) if len(filler - english) > max(1, len(english - filler)) else set()


@lru_cache(maxsize=20_000)
def is_telling(word: str) -> bool:
    return word.lower() not in _LEFT_OF_CONTRACTIONS and bool(telling_terms(word))


@lru_cache(maxsize=5000)
def _word_terms(word: str) -> tuple[str, ...]:
    word = _CONTRACTION.sub("", word).replace("'", "")
    parts = [part for part in _PART.split(word) if part]
    humps = [_HUMP.split(part) for part in parts]
    wholes = [part for part, pieces in zip(parts, humps, strict=True) if len(pieces) > 1]
    if len(parts) > 1:
        # Spelled without its joints, so that `user_id` meets `userId`.
        wholes.append("".join(parts))
        if "/" in word:
            wholes.append(_PART.sub("", word.rpartition("/")[2]))
    words = [*dict.fromkeys(wholes), *(piece for pieces in humps for piece in pieces)]
    return tuple(term[:_LONGEST_TERM] for term in _stemmer().analyze(" ".join(words).casefold()))


@cache
def _filler() -> frozenset[str]:
    return frozenset(terms(_FILLER))


@cache
def _stemmer() -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
    return builder.filter(tantivy.Filter.ascii_fold()).filter(tantivy.Filter.stemmer("english")).build()


@cache
def _without_filler() -> list[tantivy.TextAnalyzer]:
    filters = map(tantivy.Filter.stopword, _LANGUAGES)
    return [tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace()).filter(one).build() for one in filters]
