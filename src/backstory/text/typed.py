"""The part of a message that its sender typed, as far as its shape shows. What they pasted teaches nothing."""

import re
from collections.abc import Iterable, Sequence

from backstory.text import forms
from backstory.text.sentences import sentences, without_bold

# In a message longer than ALL_TYPED, all but the first paragraph is likely to be pasted.
ALL_TYPED, LONGEST_PARAGRAPH = 700, 1500
# To search more than this for each passage would take quadratic time.
_SEARCHED_WHOLE = 20_000
_QUOTED = re.compile(
    r"""```.*?(?:```|\Z) | ^(?:>|[ ]{4}|\t|\$[ ]|\[?(?!NEVER|ALWAYS|IMPORTANT|NOTE|RULE)[A-Z]{4,}\b[:\]]|//)[^\n]*
    | ^(?:\#|---).*
    | (?<!\b[iI][ ])(?<!\b[iI][ ]already[ ])(?<!\b[iI]'ve[ ])(?<!\bwe[ ])\b(?:says|said|wrote)\b.*
    # What follows "here is the log" is that log, and so is what follows a colon, unless it is a list of rules.
    | (?i:here'?s|here[ ]is|this[ ]is|look[ ]at|\bsee|below|following|pasted|attached)\b[^\n.]{0,60}[.:]?[ ]*\n.*
    | ^(?i:(?:please[ ]|can[ ]you[ ])?(?:summari[sz]e|translate|proofread|rewrite)[ ]th)[^\n]*\n.*
    | ^(?![^\n]*(?i:rule|convention|preference|remember))[^\n]*:[ ]*\n.*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_MARKUP = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def typed_lines(text: str) -> list[list[str]]:
    """Returns the lines that the user typed, each as its sentences, word for word but for bullets and bold type."""
    is_long = len(text) > ALL_TYPED
    kept = _QUOTED.sub(_lead_in, text[:LONGEST_PARAGRAPH].partition("\n")[0] if is_long else text)
    if is_long and text[len(kept) :].startswith("\n") and kept.rstrip().endswith(":"):
        kept = " ".join(sentences(kept)[:-1])
    return [
        _sentences(_MARKUP.sub("", without_bold(line)))
        for line in kept.splitlines()
        if line and not forms.is_log_line(line)
    ]


def _lead_in(quoted: re.Match[str]) -> str:
    """Returns the sentences before the one that announces a paste, since those are still the user's."""
    first = quoted[0].partition("\n")[0]
    return " ".join(sentences(first)[:-1]) if first.rstrip().endswith(":") and first[0].isalpha() else ""


def _sentences(line: str) -> list[str]:
    """Splits a line into sentences, none of which ends at an abbreviation."""
    found: list[str] = []
    for sentence in sentences(re.sub(r"(?<=[a-z]{2}\.)(?=I )", "\n", " ".join(line.split()))):
        if found and re.search(r"(?i)\b(?:e\.g|i\.e|vs|etc)\.$", found[-1]):
            found[-1] += f" {sentence}"
        else:
            found.append(sentence)
    return found


def places_of(own_words: str, passages: Sequence[str]) -> list[str | None]:
    """Returns where the sender's own words are in each passage, such as "0-12 40-55", or None if it is all theirs."""
    own, read = sentences(own_words), 0
    distinct, places = set(own), list[str | None]()
    for passage in passages:
        if len(own_words) <= _SEARCHED_WHOLE:
            places.append(None if passage in own_words else _places(own, passage))
        elif (at := own_words.find(passage, read, read + _SEARCHED_WHOLE)) >= 0:
            places.append(None)
            read = at
        else:
            places.append(_places(filter(distinct.__contains__, sentences(passage)), passage))
    return places


def _places(own: Iterable[str], passage: str) -> str:
    found = ((passage.find(one), len(one)) for one in own)
    return " ".join(f"{start}-{start + length}" for start, length in sorted(found) if start >= 0)


def within(passage: str, places: str | None) -> str:
    if places is None:
        return passage
    return "\n".join(passage[int(start) : int(end)] for start, end in re.findall(r"(\d{1,6})-(\d{1,6})", places))


def quotations(text: str) -> list[str]:
    return [found.strip() for found in re.findall(r"""(?<!\w)["“'‘](\S.{5,500}?)["”'’](?!\w)""", text)]
