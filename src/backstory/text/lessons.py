"""Finds standing preferences in what a user typed. A wrong lesson opens every conversation, so doubt means no."""

import re
from collections.abc import Iterator

from backstory.text.cues import is_question
from backstory.text.sentences import sentences
from backstory.text.terms import telling_terms, terms

SHORTEST, LONGEST, MOST = 8, 260, 8
# Of a longer message, all but the first line is likely to be pasted.
TYPED_CHARACTERS = 700

_QUOTED = re.compile(
    r"""```.*?(?:```|\Z) | ^(?:>|[ ]{4}|\t|\$[ ]|\[?[A-Z]{4,}\b[:\]]|\#|//)[^\n]*
    | (?<!\b[iI][ ])\b(?:says|said|wrote)\b.*
    # What follows "here is the log" is that log, and so is what follows a colon, unless it is a list of rules.
    | ^[^\n]{0,40}\b(?i:here'?s|here[ ]is|this[ ]is|look[ ]at|see)\b[^\n.]{0,60}\n.*
    | ^(?![^\n]*(?i:rule|convention|preference|remember))[^\n]*:[ ]*\n.*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_MARKUP = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+|\*\*")
_VERBS = """use run add write put keep call commit push merge mock log touch edit change install import make create ask
check test deploy delete remove store send go do let leave name format return read print include open squash rebase
force hardcode hard-code skip disable modify rename bump pin wrap prefix start tell show explain reply answer prefer
block cast catch throw swallow update upgrade generate apply pass set sign avoid rely assume bypass expose share drop
lint access process indent validate sort document handle branch follow work build quote escape split annotate"""
_VERB = f"(?:{'|'.join(_VERBS.split())})"
_START = r"(?:^|[,;:] |\b(?:and|but|so|also|please|pls|just|no|nope|ok|remember|remember to|make sure|be sure to) )"
_WE = r"(?:(?:we|you|u) (?:should |must |need to |have to )?)?"
_STANDING = re.compile(
    rf"{_START}{_WE}(?:never(?: ever)?|always|(?:do not|don'?t) ever) {_VERB}\b(?! out| into)"
    r"|^(?:please )?never (?!mind|seen|heard|had|knew|thought|got|been|saw|\w+ed\b|\w+[^s]s\b)"
    r"|\b(?:from now on|from here on|going forward|as a rule)\b|\b(?:rule|in general):"
    rf"|^in (?:the )?future,? (?:please |always |never |don'?t )?{_VERB}\b"
    r"|\bi (?:always |much |strongly )?prefer (?!the\b|th[aieo]\w+|it\b|option|your|yours|a\b)"
    rf"|{_START}we (?:do not|don'?t|only) {_VERB}\b(?! th(?:is|at|ese|ose)\b| it\b)"
    rf"|{_START}stop (?:using|adding|writing|putting|mocking|committing)\b"
    r"|^no \w.*\bever\W*$|^no \w+ \w+.* anywhere\b|\bnever go(?:es)? in\b"
)
# An order holds only with a word that widens it, or as the correction of a choice.
_ORDER = re.compile(rf"{_START}{_WE}(?:(?:do not|don'?t|only) {_VERB}|use|avoid)\b")
_WIDE = re.compile(r"\b(?:in this (?:repo|project|codebase)|anywhere|everywhere|ever|always)\b|^we use.* here\b")
_CHOICE = r"(?!the\b|that|this|it\b|an? |those|my )[^\s\d,]\S*"
_CORRECTION = re.compile(
    rf"^(?:no|nope|wrong)\b[,.!]* (?:please |we )?use {_CHOICE}(?! \S*\d)(?: |$)"
    rf"|^(?:no,? )?(?:please |we )?use (?:the )?{_CHOICE},? (?:not|instead of|rather than) {_CHOICE}\W*$"
    rf"|^(?:no,? )?(?:do not|don'?t) use {_CHOICE},? use {_CHOICE}"
    r"|^(?:actually,? |let'?s |we )?switch(?:ed)? (?:back )?from \S+ to \S+"
)
_ONE_OFF = re.compile(
    r"\b(?:yet|for now|right now|today|tonight|this time|this once|for the moment|just now|for this (?!repo|project)"
    r"|in this (?:pr|case|test|file|function|one|commit|change)|this one|until then|might|maybe|perhaps)\b"
)
_POINTS_BACK = re.compile(r"\b(?:do (?:that|this|it)|like that)\b")
_ANOTHER_MATTER = ("now ", "then ", "next", "also", "anyway", "fix ", "add ", "can you", "please ", "thanks")
_REFUSAL = re.compile(
    r"\b(?:never|not|don'?t|no|stop|avoid|instead of|rather than|over|from(?! now))\b((?: [^\s,;]+){1,9})"
)
_PERMISSION = re.compile(r"\b(?:(?:it'?s|is|are) (?:now )?(?:ok|okay|fine|allowed)|you (?:can|may)|feel free)\b")
_CLAUSE_END = re.compile(r"[,;.] | but ")
_EMPTY = frozenset(
    terms("use always prefer ever repo project codebase future forward actually instead rather stop avoid switch rule")
)


def lessons_in(text: str) -> list[str]:
    typed = _QUOTED.sub("", text if len(text) <= TYPED_CHARACTERS else text[:TYPED_CHARACTERS].partition("\n")[0])
    return [lesson for line in typed.splitlines() for lesson in _in_line(line)][:MOST]


def _in_line(line: str) -> Iterator[str]:
    said = sentences(_MARKUP.sub("", line))
    lowered = [sentence.lower().replace("’", "'") for sentence in said]
    leads = ["no, " if before in ("no.", "no!", "nope.") else "" for before in ["", *lowered]]
    teaching = [_teaches(lead, words) for lead, words in zip(leads, lowered, strict=False)]
    for place in (place for place, teaches in enumerate(teaching) if teaches):
        # What follows tends to say what to do instead, and "never do that" needs what came before.
        lesson = " ".join(said[max(place - 2, 0) if _POINTS_BACK.search(lowered[place]) else place : place + 1])
        for later in range(place + 1, min(place + 3, len(said))):
            apart = teaching[later] or lowered[later].startswith(_ANOTHER_MATTER) or is_one_off(lowered[later])
            if apart or lowered[later].endswith("?") or len(lesson) + len(said[later]) >= LONGEST:
                break
            lesson += f" {said[later]}"
        if SHORTEST <= len(lesson) <= LONGEST and subject(lesson):
            yield lesson


def _teaches(lead: str, words: str) -> bool:
    words = re.sub(r'"[^"]*"|“[^”]*”', '""', words)
    if words.endswith("?") or (is_question(words) and not words.startswith("when ")) or is_one_off(words):
        return False
    corrects = _CORRECTION.search(lead + words)
    return bool(_STANDING.search(words) or corrects or (_ORDER.search(words) and _WIDE.search(words)))


def is_one_off(text: str) -> bool:
    return _ONE_OFF.search(text.lower()) is not None


def subject(lesson: str) -> frozenset[str]:
    return frozenset(telling_terms(lesson)) - _EMPTY


def refused(lesson: str) -> frozenset[str]:
    """The part of its subject that it says no to."""
    clauses = re.sub(r"(\bfrom \S+) to ", r"\1, ", lesson)
    return subject(" ".join(_REFUSAL.findall(clauses.lower().replace("’", "'"))))


def permitted(text: str) -> frozenset[str]:
    """The subject of a clause that allows something for good."""
    lowered = "" if "?" in text or not _PERMISSION.search(text.lower()) or is_one_off(text) else text.lower()
    return subject(" ".join(clause for clause in _CLAUSE_END.split(lowered) if _PERMISSION.search(clause)))
