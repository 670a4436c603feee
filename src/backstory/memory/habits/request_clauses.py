"""Cuts a follow-up into the things that it asks for, so that one which recurs can be counted."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

from backstory.text import cues
from backstory.text.lessons import is_one_off
from backstory.text.terms import telling_terms, terms
from backstory.text.typed import typed_lines

LONGEST, MOST_TERMS, FEW_WORDS = 160, 7, 6
_JOINT = re.compile(r"(?i)(\.{2,} *|[,;] +(?:and |but |then |so )*| +(?:and|but|then|plus|&|[-–—]) +(?:then )?)")
_PHRASE = re.compile(r" (?:by|and|so|because) ")
_FILE = re.compile(r"@?(?:[\w.~-]*/)*([\w-]+)\.(?:mdx?|mdc|rst|txt|json|ya?ml|toml)\b")
_MENTION = re.compile(r'@"([^"(]+)[^"]*"')
_REFUSES = re.compile(r"(?i)\b(?:do ?n[o']?t|never|avoid|stop|no(?![,.!])|not|without|instead of|rather than)\b")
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
_SAYS_WHAT_IS_OWED = re.compile(
    r"(?i)\b(?:(?:we|you|it) (?:should|must|have to)|needs?|missing|stale|outdated|out of date"
    r"|you (?:have|did) ?n[o']?t)\b"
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
OCCASIONS = {
    "committing": r"commit",
    "releasing": r"release|publish|\btag\b",
    "opening a pull request": r"\bprs?\b|pull request",
    "pushing": r"\bpush",
    "deploying": r"deploy",
}


@dataclass(frozen=True, slots=True)
class Request:
    text: str  # Word for word.
    about: frozenset[str]
    subjects: frozenset[str]  # Each of its terms that is more than routine, alone and with its neighbours.
    refuses: bool
    reminds: bool  # It is worded as one more thing that should have been thought of.


@dataclass(frozen=True, slots=True)
class Reading:
    requests: tuple[Request, ...]
    subjects: frozenset[str]  # The subjects of the whole message.


@lru_cache(maxsize=4000)
def read(message: str) -> Reading:
    requests, subjects = [], set[str]()
    for sentence in (sentence for line in typed_lines(message) for sentence in line):
        for clause, is_added in _clauses(sentence):
            about = _about(clause)
            subjects |= (own := _subjects(about))
            asks = not _REPORTS.match(clause) or _SAYS_WHAT_IS_OWED.search(clause)
            is_whole = len(clause.split()) > 1 or len(message.split()) <= FEW_WORDS
            if own and asks and is_whole and len(about) <= MOST_TERMS and len(clause) <= LONGEST:
                reminds = is_added or bool(_REMINDS.search(clause))
                request = Request(clause, frozenset(about), own, _refuses(clause), reminds)
                requests += [request] * (not is_one_off(sentence) and not _NO_REQUEST.search(clause))
    return Reading(tuple(requests), frozenset(subjects))


def beyond_routine(about: frozenset[str]) -> frozenset[str]:
    return about - _routine()


def up_to(request: str, usual: Collection[str]) -> str:
    """Drops last phrases that were said only that once, as "by one" in "bump the version by one"."""
    for found in () if _refuses(request) else reversed(list(_PHRASE.finditer(request))):
        if not (rest := _about(request[found.start() :])) or set(rest).intersection(usual):
            break
        request = request[: found.start()]
    return request


def _subjects(about: Sequence[str]) -> frozenset[str]:
    pairs = (sorted(pair) for pair in (*pairwise(about), *zip(about, about[2:], strict=False)))
    found = (*([term] for term in about), *pairs)
    return frozenset(" ".join(some) for some in found if not _routine().issuperset(some))


def _clauses(sentence: str) -> Iterator[tuple[str, bool]]:
    """Yields each clause, and whether it follows a routine one. A refusal or a condition reaches over what follows."""
    pieces, start, follows_routine = _JOINT.split(sentence), 0, False
    for end in range(0, len(pieces), 2):
        clause, joint = "".join(pieces[start : end + 1]), "".join(pieces[end + 1 : end + 2]).strip()
        following = "".join(pieces[end + 2 : end + 3])
        is_a_list = joint in ("and", "&") and (len(following.split()) == 1 or following.startswith("@"))
        is_open = re.match(r"(?i)(?:if|when|unless|before|after|once|for|in)\b[^,]*$", clause) and joint[:1] == ","
        is_limited = re.match(r"(?i)(?:only|unless|except|if|when|not|until)\b", following)
        if following and (is_open or is_limited or (is_a_list and _subjects(_about(following)))):
            continue
        if following and joint in ("and", "&") and _REFUSES.search(clause):
            continue
        yield clause.strip(" ."), follows_routine and start > 0
        follows_routine, start = bool(_about(clause)) and not _subjects(_about(clause)), end + 2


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
