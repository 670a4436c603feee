"""Checks what a model wrote against what it was shown."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from backstory.core.records import Memory
from backstory.text.passages import PASSAGE_CHARACTERS
from backstory.text.sentences import runs_of_sentences
from backstory.text.terms import telling_terms

SHORTEST_QUOTE = 12  # In bytes.
LONGEST_QUOTATION = 400
# This share of a text's terms must be in what it was drawn from.
GROUNDED = 0.4


def source_of(quote: str, passages: Sequence[Memory]) -> Memory | None:
    """Returns the passage in which a quote begins. Markup, punctuation and case do not count."""
    if not (wanted := _letters(quote)):
        return None
    for _, some in groupby(passages, lambda one: one.turn_key or one.number):
        turn = [(one, _letters(one.text)) for one in some]
        whole = "".join(letters for _, letters in turn)
        if (start := whole.find(wanted)) >= 0 and (len(wanted.encode()) >= SHORTEST_QUOTE or wanted == whole):
            for passage, letters in turn:
                if (start := start - len(letters)) < 0:
                    return passage
    return None


def as_written(quote: str, source: Memory) -> str:
    """Returns a quote as its source has it, since a model may drop signs. One that runs on gets the whole passage."""
    pattern = r"[\W_]*".join(map(re.escape, _letters(quote)[:PASSAGE_CHARACTERS]))
    found = re.search(rf"\S*?{pattern}\S*", source.text, re.IGNORECASE)
    return found[0] if found else source.text


def in_full(quote: str, source: Memory) -> str:
    """Returns the whole sentences of a quote on one line, since a part of one can say the opposite."""
    start = source.text.find(written := as_written(quote, source))
    end, spans = start + len(written), runs_of_sentences(source.text, 1)
    first, last = max(one for one, _ in spans if one <= start), min(one for _, one in spans if one >= end)
    if last - first > LONGEST_QUOTATION:
        written = "… " * (first < start) + written + " …" * (end < last)
    return " ".join((written if last - first > LONGEST_QUOTATION else source.text[first:last]).split())


def is_grounded(text: str, known: Iterable[str]) -> bool:
    terms = set(telling_terms(text))
    return bool(terms) and len(terms.intersection(telling_terms(" ".join(known)))) >= GROUNDED * len(terms)


def borrowed_from(text: str, own: Iterable[Memory], others: Iterable[Memory]) -> list[Memory]:
    """Returns the other passages that `text` took words from, so that forgetting one of them takes it along."""
    missing = set(telling_terms(text)).difference(*(telling_terms(one.text) for one in own))
    having = [(one, shared) for one in others if missing and (shared := missing.intersection(telling_terms(one.text)))]
    # A word that many passages have is nobody's secret.
    rare = {term for term in missing if sum(term in shared for _, shared in having) <= 3}
    return [one for one, shared in having if shared & rare]


def _letters(text: str) -> str:
    return "".join(re.findall(r"[^\W_]+", text.replace("\\n", " ").casefold()))
