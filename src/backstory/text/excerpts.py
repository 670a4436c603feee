"""The sentences of a text that are worth quoting, word for word and on one line."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache

from backstory.text import cues, forms
from backstory.text.clean import shortened
from backstory.text.sentences import sentences, without_bold
from backstory.text.terms import telling_terms, terms

LONGEST_READ, LONGEST_HEADING = 2400, 36
# What a sentence gains for giving a cause or a decision, and loses for being a heading; and for each one before it.
REASONED, PER_PLACE = 0.12, 0.01
_MARKUP = re.compile(r"^\s*(?:```\w*\s*$|(?:#+|[-*+>]|\d+[.)])\s+)+|^[\s|:=─━═-]+$", re.MULTILINE)
_ONLY_MARKS = re.compile(r" ?(?:(?:[-*+>|]|\d\d?[.)]) ){0,2}")
_CHECKLIST_OR_TABLE_HEAD = re.compile(r"^\s*[-*+] \[[ xX]\] .*$|^\|.*\n\|[ |:-]+$", re.MULTILINE)
_PLEASANTRIES = """done finish complete ready test pass fail lint clean green typecheck type check build succeed
success successful successfully summary change made implement following plan context everything perfect great
excellent good right absolutely question catch point see insight error zero warning verify look work commit let know
create push need help full picture analysis finding solution issue fix problem applied result final"""


def excerpt(text: str, limit: int, wanted: Mapping[str, float] = {}, without: Collection[str] = ()) -> str:
    """Quotes around the sentence with the most `wanted` terms by weight, or else the first of substance."""
    if len(text) <= limit and "\n" not in text and not without:
        return text
    known = _quotable(text[: LONGEST_READ if wanted or without else 6 * limit])
    found = [one for one in known if not any(one in given for given in without)]
    if not found:
        return "" if without else shortened(text, limit)
    first = last = max(
        range(len(found)), key=lambda place: _worth(found[place], known[found[place]], wanted) - PER_PLACE * place
    )
    room = limit - len(found[first])
    while last + 1 < len(found) and len(found[last + 1]) < room:
        room -= len(found[last := last + 1]) + 2
    while first and len(found[first - 1]) < room:
        room -= len(found[first := first - 1]) + 2
    if room > limit // 2:
        last = min(last + 1, len(found) - 1)  # So little says nothing, and the start of the next sentence may.
    elif last > first and _leads_in(found[last]):
        last -= 1
    return shortened(_joined(found[first : last + 1], " ".join(without_bold(text[:LONGEST_READ]).split())), limit)


def _joined(found: Sequence[str], source: str) -> str:
    """Joins sentences with the marks of a list that stood between them, or with an ellipsis where words did."""
    text, end = found[0], source.find(found[0]) + len(found[0])
    for one in found[1:]:
        start = source.find(one, end)
        text += (gap if _ONLY_MARKS.fullmatch(gap := source[end : max(start, end)]) and start >= 0 else " … ") + one
        end = max(start + len(one), end)
    return text


def quotable(text: str) -> list[str]:
    """Returns a text's sentences, without markup, checklists, lines of a log, and what any reply might say."""
    return list(_quotable(text[:LONGEST_READ]))


@lru_cache(maxsize=64)
def _quotable(text: str) -> dict[str, set[str]]:
    """Maps each quotable sentence to its terms. It is cached, as a text is quoted at two lengths to see which fits."""
    plain = _MARKUP.sub("", _CHECKLIST_OR_TABLE_HEAD.sub("", without_bold(text)))
    said = (" ".join(one.split()).strip("|= ") for one in sentences(plain))
    found = {one: set(telling_terms(one)) for one in said if not forms.is_log_line(one)}
    return {one: some for one, some in found.items() if not all(map(str.isdigit, some - _pleasantries()))}


def _leads_in(sentence: str) -> bool:
    return sentence.endswith(":") or (len(sentence) < LONGEST_HEADING and sentence[-1] not in ".!?。")


def _worth(sentence: str, its_terms: set[str], wanted: Mapping[str, float]) -> float:
    if not wanted:
        return -REASONED * _leads_in(sentence)
    form = (cues.warns(sentence) or cues.gives_a_cause(sentence)) + ("`" in sentence) / 2 - _leads_in(sentence)
    return sum(wanted[term] for term in its_terms.intersection(wanted)) + REASONED * form


@cache
def _pleasantries() -> frozenset[str]:
    return frozenset(terms(_PLEASANTRIES))
