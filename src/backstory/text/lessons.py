"""Finds a standing preference in what a user typed. A wrong lesson opens every conversation, so doubt means no."""

import re

from backstory.text.cues import is_question
from backstory.text.terms import telling_terms, terms

SHORTEST, LONGEST = 8, 260
# Of a longer message, all but the first paragraph is likely to be pasted.
TYPED_CHARACTERS = 700

_QUOTED = re.compile(
    r"```.*?(?:```|\Z)|^(?:>| {4}|\t|\$ ).*?$|:[ ]*\n.*|(?<!\b[iI] )\b(?:says|said|wrote|prints)\b.*",
    re.DOTALL | re.MULTILINE,
)
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=[^\s.!?]))++[.!?]*+")
_VERB = """use|run|add|write|put|keep|call|commit|push|merge|mock|log|touch|edit|change|install|import|make|create|ask
|check|test|deploy|delete|remove|store|send|go|do|let|leave|name|format|return|read|print|include|open|squash|rebase
|force|hard-?code|skip|disable|modify|rename|bump|pin|wrap|prefix|start|tell|show|explain|reply|answer|prefer|block
|cast|catch|throw|swallow|update|upgrade|generate|apply|pass|set|sign|avoid|rely|assume|bypass|expose|share|drop"""
_START = r"(?:^|[,;:] |\b(?:and|but|so|also|please|pls|just|no|nope|ok|remember) )"
_WE = r"(?:(?:we|you|u|i) (?:should |must |need to |have to )?)?"


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source.replace("VERB", f"(?:{_VERB})".replace("\n", "")))


_STANDING = _pattern(
    rf"{_START}{_WE}(?:never(?: ever)?|always|(?:do not|don'?t) ever) VERB\b"
    rf"|^(?:please )?never (?!mind|seen|heard|had|knew|thought|got|been|saw|\w+ed\b|\w+s\b)"
    r"|\b(?:from now on|from here on|going forward|in (?:the )?future|as a rule)\b|\b(?:rule|in general):"
    r"|\b(?:must|should) (?:never|always) |\b(?:i|we) (?:always |much |strongly )?prefer\b"
    rf"|{_START}we (?:do not|don'?t|only) VERB\b|{_START}stop (?:using|adding|writing|putting|mocking|committing)\b"
    r"|^no \w.*, ever\b|\bnever go(?:es)? in\b"
)
# These hold only with a word that widens them, or as the correction of a choice.
_ORDER = _pattern(rf"{_START}{_WE}(?:(?:do not|don'?t|only) VERB|use|avoid|no \w+)\b")
_WIDE = re.compile(
    r"\b(?:in this (?:repo|project|codebase)|anywhere|everywhere|ever|any ?more|always|never)\b"
    r"|^we use.* here\b"
)
_CORRECTION = re.compile(
    r"^(?:no|nope|wrong)\b[,.!]* (?:please |we )?use (?!the|that|this|it\b|an? |those|my )"
    r"|^(?:we )?use \S+,? (?:not|instead of|rather than) \S+"
    r"|^(?:actually,? |let'?s |we )?switch(?:ed)? (?:back )?from \S+ to \S+"
)
_ONE_OFF = re.compile(
    r"\b(?:yet|for now|right now|today|tonight|this time|this once|for the moment|just now|for this (?!repo|project)"
    r"|in this (?:pr|case|test|file|function|one|commit|change)|this one|until (?:i|we|then))\b"
)
_POINTS_BACK = re.compile(r"\b(?:do (?:that|this|it)|like that)\b")
_REFUSAL = re.compile(
    r"\b(?:never|not|don'?t|no|stop|avoid|instead of|rather than|over|from(?! now))\b((?: [^\s,;]+){1,4})"
)
_PERMISSION = re.compile(
    r"\b(?:(?:it'?s|is|are) (?:now )?(?:ok|okay|fine|allowed)|you (?:can|may)|feel free|forget (?:the|that|what))\b"
)
_EMPTY = frozenset(
    terms(
        "use always prefer ever repo project codebase future forward "
        "going actually instead rather stop avoid switch move back rule"
    )
)


def lesson_in(text: str) -> str | None:
    typed = _QUOTED.sub("", text if len(text) <= TYPED_CHARACTERS else text[:TYPED_CHARACTERS].partition("\n")[0])
    for line in typed.splitlines():
        sentences = list(_SENTENCE.finditer(line))
        for place, sentence in enumerate(sentences):
            before = sentences[place - 1][0].strip().lower() if place else ""
            words = sentence[0].strip().lower().replace("’", "'")
            if _teaches(f"{before} {words}" if before in ("no.", "no!", "nope.") else words, words):
                # What follows tends to say what to do instead, and "never do that" needs what came before.
                first = sentences[max(place - 2, 0) if _POINTS_BACK.search(words) else place].start()
                ends = [sentence.end()]
                for later in sentences[place + 1 : place + 3]:
                    if later[0].endswith("?") or _ONE_OFF.search(later[0].lower()) or _is_another_matter(later[0]):
                        break
                    ends.append(later.end())
                fitting = [line[first:end].strip() for end in ends if end - first <= LONGEST]
                if fitting and len(fitting[-1]) >= SHORTEST and subject(fitting[-1]):
                    return fitting[-1]
    return None


def _is_another_matter(sentence: str) -> bool:
    return (
        sentence.strip().lower().startswith(("now ", "then ", "next", "also", "anyway", "fix ", "can you", "please "))
    )


def _teaches(with_lead: str, words: str) -> bool:
    words = re.sub(r'"[^"]*"|“[^”]*”', '""', words)
    if words.endswith("?") or is_question(words) or _ONE_OFF.search(words):
        return False
    return bool(
        _STANDING.search(words) or _CORRECTION.search(with_lead) or (_ORDER.search(words) and _WIDE.search(words))
    )


def subject(lesson: str) -> frozenset[str]:
    return frozenset(telling_terms(lesson)) - _EMPTY


def refused(lesson: str) -> frozenset[str]:
    """The part of its subject that it says no to."""
    return subject(" ".join(_REFUSAL.findall(lesson.lower().replace("’", "'"))))


def permits(text: str) -> bool:
    return _PERMISSION.search(text.lower()) is not None and not _ONE_OFF.search(text.lower()) and "?" not in text
