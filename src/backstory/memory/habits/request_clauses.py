"""Cuts a message into the things that it asks for, so that one which recurs can be counted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from backstory.text import cues
from backstory.text.software_words import is_about_making_software
from backstory.text.terms import telling_terms, terms
from backstory.text.typed import typed_lines

MOST_WORDS, LONGEST_SENTENCE = 25, 400
_JOINT = re.compile(r"(?i)(\.{2,} *|[,;] +(?:and |but |then |so )*| +(?:and|but|then|plus|&|[-–—]) +(?:then )?)")
_FILE = re.compile(r"@?(?:[\w.~-]*/)*([\w-]+)\.(?:mdx?|mdc|rst|txt|json|ya?ml|toml)\b")
_MENTION = re.compile(r'@"([^"(]+)[^"]*"')
_REFUSES = re.compile(r"(?i)\b(?:do ?n[o']?t|never|avoid|skip|stop|no(?![,.!])|not|without|instead of|rather than)\b")
_REMINDS = re.compile(
    r"""(?ix)\b(?: too\b(?!\ (?:much|many|\w+\ (?:to|for)\b)) | also | as\ well | again | ensure | make\ sure | remember
    | careful | forg[eo]t\w* | miss(?:ed|ing) | left\ .*out | avoid | (?:what|how)\ about | (?:did|have)\ you
    | you\ (?:have|did)\ ?n[o']?t | before\ (?:you|we|\w+ing) | as\ usual | outdated | out\ of\ date | stale )\b
    | ^(?:and|plus)\b"""
)
_REPORTS = re.compile(
    r"""(?ix)^\W*(?:(?:ok|okay|also|and|but|so|now|hmm+|yes|no)\W+)*
    (?: i(?:'m|'ve|\ am|\ have|\ was|\ \w+ed|\ see|\ get|\ got|\ did|\ like|\ can|\ will|'ll)\b
    | i\ (?:already|still|think) | it\b | th(?:is|at|ere|ese|ey)\b | here | because | since | \[
    | looks?\ (?:like|good|great) | seems | still | getting | seeing
    | \w+[^e]ed\b | (?:the|my|our)\b | \w+\ (?:is|are|was|were)\b | why | how\ (?!about) | what(?:'s)?\ (?!about)
    | (?:which|where|is|are|does|do\ (?:we|i|you)|should|would)\b )"""
)
# These ask for nothing: a command to the client, a courtesy, and the tail of a list.
_NO_REQUEST = re.compile(
    r"(?i)^/|\b(?:hesitate|feel free|let me know|reach out|thank)|^(?:as well as|such as|or|like)\b"
)
# These words get work handed in, or give assent. A request of nothing else is routine.
_ROUTINE = """commit push merge pr prs pull request create open branch raise submit git gh github publish release
implement implementation proceed plan fix address option approach approve try retry continue review run rerun test
start kick repo"""
# What any request might say.
_GENERAL = """update add change make use check ensure sure remember remind forget forgot miss missed need want think
include file thing stuff way help look see show tell give take put keep get go work new current recent old
first last next step item point one two code time issue problem error good right well much many possible everything
anything something accordingly small little bit proper properly actually really may maybe apart rest perform done
follow complete finish move set come back lot able instead rather avoid stop without pls plz didn haven still yet
usual already ask say said let detail agent mind few list read leave above below down explain describe
understand consider recommend mention share verify confirm purpose point part"""


@dataclass(frozen=True, slots=True)
class Request:
    text: str  # Word for word, as is the sentence that it is a part of.
    sentence: str
    about: frozenset[str]
    is_about_the_craft: bool
    reminds: bool  # It is worded as one more thing that should have been thought of.
    refuses: bool
    reports: bool


@lru_cache(maxsize=4000)
def requests_in(message: str) -> tuple[Request, ...]:
    return tuple(
        Request(
            clause,
            sentence,
            frozenset(_about(clause)),
            is_about_making_software(clause),
            is_added or bool(_REMINDS.search(clause)),
            _refuses(clause),
            bool(_REPORTS.match(clause)),
        )
        for line in typed_lines(message)
        for sentence in line
        for clause, is_added in _clauses(sentence)
        if 1 < len(clause.split()) <= MOST_WORDS and len(sentence) <= LONGEST_SENTENCE
        if _is_more_than_routine(clause) and not _NO_REQUEST.search(clause)
    )


def _is_more_than_routine(clause: str) -> bool:
    about = _about(clause)
    # "Does it need tests?" has no other word, and is no step of handing work in.
    return not _routine().issuperset(about) or ("test" in about and bool(re.search(r"(?i)\?|\b(?:add|write)", clause)))


def _clauses(sentence: str) -> Iterator[tuple[str, bool]]:
    """Yields each clause, and whether it follows a routine one. A refusal or a condition reaches over what follows."""
    pieces, start, follows_routine = _JOINT.split(sentence), 0, False
    for end in range(0, len(pieces), 2):
        clause, joint = "".join(pieces[start : end + 1]), "".join(pieces[end + 1 : end + 2]).strip()
        following = "".join(pieces[end + 2 : end + 3])
        is_a_list = joint in ("and", "&") and (len(following.split()) == 1 or following.startswith("@"))
        is_open = re.match(r"(?i)(?:if|when|unless|before|after|once|for|in)\b[^,]*$", clause) and joint[:1] == ","
        is_limited = re.match(r"(?i)(?:only|unless|except|if|when|not|until)\b", following)
        if following and (is_open or is_limited or (is_a_list and _is_more_than_routine(following))):
            continue
        if following and joint in ("and", "&") and _REFUSES.search(clause):
            continue
        yield clause.strip(" ."), follows_routine and start > 0
        follows_routine, start = bool(_about(clause)) and not _is_more_than_routine(clause), end + 2


def _refuses(clause: str) -> bool:
    """Tells whether a clause refuses something. A contrast at the end, as in "on a branch, not main", does not."""
    return _REFUSES.search(" ".join(re.sub(r"(?i)(?:don'?t|do not|never) forget", "", clause).split()[:6])) is not None


@lru_cache(maxsize=200)
def _about(clause: str) -> tuple[str, ...]:
    words = re.sub(r"[-_/.]", " ", _FILE.sub(r"\1", _MENTION.sub(r"\1", clause))).lower()
    return tuple(term for term in telling_terms(words) if term not in _general() and not term.isdigit())


@cache
def _routine() -> frozenset[str]:
    return frozenset(terms(_ROUTINE))


@cache
def _general() -> frozenset[str]:
    return frozenset(terms(_GENERAL)) | cues.SMALL_TALK
