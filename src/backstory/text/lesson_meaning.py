"""What a lesson asks for and where it applies, in terms that two lessons can be compared by.

One more word can narrow a lesson: "never force push" says less than "never push". So two are the same only if all
their words are, but for those known to change nothing. A lesson shown twice costs a line; a lost one costs more.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from backstory.text.lessons import refused, subject
from backstory.text.rivals import rivals
from backstory.text.sentences import sentences
from backstory.text.terms import terms

_REASON = re.compile(
    r"(?:\b(?:because|since|otherwise|so that|now that|as it|or else)\b"
    r"|(?:[,;:(]| [-–—]|—) ?(?:it|they|that|this|which)\b(?! (?:repo|project|codebase|is (?:ok|fine))|'s (?:ok|fine)))"
    # A reason ends where the lesson goes on.
    r".*?(?=[,;] (?:but|except|unless|only|always|never|use|don't)\b|$)"
)
_CHANGES_NOTHING = re.compile(
    r"""\b(?: from\ (?:now|here)\ on | going\ forward | (?:make|be)\ sure(?:\ to|\ that)? | remember(?:\ to)? | pls
    | (?:don'?t|do\ not|never)\ forget\ to | (?:need|have|want\ you)\ to | in\ general | anymore | any\ more | nope
    | anywhere | everywhere | anything | everything | every(?:\ time)? | at\ all(?:\ times)? | no\ exceptions? | period
    | under\ any\ circumstances | no\ matter\ what | seriously | really | absolutely | strongly | reminder | important
    | directly | straight | by\ hand | manually | (?:like\ |as\ )?i\ said | i(?:'ve)?\ (?:already\ )?told\ you(?:\ to)?
    | (?:whenever|if|when)\ you\ (?:like|want|need) | feel\ free | (?:last|this)\ (?:night|week|month) | yesterday
    | for\ (?:good|speed|performance|consistency|safety|readability)
    | (?:in|for|on)\ (?:this|the|our)\ (?:repo\w*|project)
    )\b | (?:(?<=main)|(?<=master)|(?<=develop))\ branch\b | ^wrong\b""",
    re.VERBOSE,
)
_SYNONYMS = {
    "database": "db|dbs",
    "folder": "director(?:y|ies)|dir",
    "edit": "modify(?:ing)?|touch(?:ing)?",
    "write": "add(?:ing)?",
    "delete": "remov(?:e|ing)",
    "production": "prod",
    "dependencies": "deps",
    "lint": "linter",
    "use": "using",
    "never": "no longer",
}
_GOES_ON = re.compile(r"(?:but|except|unless|only|that is|that goes|this applies)\b")
_CONDITION = re.compile(
    r"\b(?:in|inside|within|outside|on|for|at|under|during|against|when|whenever|while|if|unless|except|until|before"
    r"|after|without)\b((?:(?![,;:]|\b(?:never|always|don'?t|do not|you can|you may)\b).)*)"
)
# Words that search passes over, though they turn a lesson into another.
_QUALIFIER = re.compile(r"\b(?:before|after|without|until|unless|except|outside|only)\b")
_DESTINATION = re.compile(r"\b(?:to|into|onto) (?:the |a |an |your |our )?(\S+)")
_SOURCE = re.compile(r"\bfrom (?:the |a |an |your |our )?(\S+)")
# "Branch from develop" does not refuse develop, as "switch from npm to pnpm" does npm.
_FROM_A_PLACE = re.compile(r"(?<!away )\bfrom (?!\S+ to )")
_CONTRAST = re.compile(
    r"\binstead\b|\brather than\b|\bnot\b(?<!do not)|\bprefer\b.* over |\bswitch|[,;] (?:just )?use\b"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Stance:
    about: frozenset[str]
    against: frozenset[str]
    conditions: frozenset[str]  # The part of `about` that says where or when it holds.
    qualifiers: frozenset[str]
    sources: frozenset[str]
    destinations: frozenset[str]
    is_contrast: bool  # It refuses one thing only to choose another: "use uv, not pip".

    @property
    def wanted(self) -> frozenset[str]:
        return self.about - self.against

    def agrees_with(self, other: "Stance") -> bool:
        """Tells whether the two are one lesson in two wordings, so that either can stand for the other."""
        if not self.about or self.qualifiers != other.qualifiers or self._goes_another_way(other):
            return False
        if self.about == other.about:
            # A condition counts as refused or not by where in the sentence it stands.
            refuses_the_same = self.against ^ other.against <= self.conditions | other.conditions
            return refuses_the_same and bool(self.against) == bool(other.against)
        return self.only_adds_a_contrast_to(other) or other.only_adds_a_contrast_to(self)

    def ends(self, earlier: "Stance") -> bool:
        """Tells whether this refuses what `earlier` wanted, wants what it refused, or picks a rival."""
        if not self.reaches_as_far_as(earlier):
            return False
        # "Never push" does not reverse "always test before you push".
        refuses = self.against <= earlier.wanted and bool(self.against - earlier.conditions)
        wants = bool(self.wanted) and self.wanted == earlier.against | earlier.conditions
        rival = self.wanted & rivals(earlier.about) if earlier.wanted & rivals(self.wanted) else set()
        chooses = bool(rival) and len(self.wanted - rival - earlier.about) <= 1
        return refuses or (wants and bool(earlier.against)) or chooses

    def reaches_as_far_as(self, other: "Stance") -> bool:
        """Tells whether this sets no condition of its own. One that does is an exception, which ends nothing."""
        same_way = not self._goes_another_way(other) or self.is_contrast
        return self.conditions <= other.about and self.qualifiers <= other.qualifiers and same_way

    def _goes_another_way(self, other: "Stance") -> bool:
        """Tells whether the directions differ, as in "merge main into dev" and "merge dev into main"."""
        swapped = self.destinations & other.sources or self.sources & other.destinations
        both_lead_somewhere = self.destinations and other.destinations and self.about == other.about
        return bool(swapped or (both_lead_somewhere and self.destinations.isdisjoint(other.destinations)))

    def only_adds_a_contrast_to(self, plain: "Stance") -> bool:
        is_choice = self.is_contrast or self.against <= rivals(self.wanted)
        same_choice = self.wanted | self.conditions == plain.about and self.conditions == plain.conditions
        return is_choice and same_choice and not plain.against


@lru_cache(maxsize=5000)
def stance(lesson: str) -> Stance:
    text = essence(lesson)
    return Stance(
        about=subject(text),
        against=refused(_FROM_A_PLACE.sub("", text)),
        conditions=subject(" ".join(_CONDITION.findall(text))),
        qualifiers=frozenset(terms(" ".join(_QUALIFIER.findall(text)))),
        sources=subject(" ".join(_SOURCE.findall(text))),
        destinations=subject(" ".join(_DESTINATION.findall(text))),
        is_contrast=_CONTRAST.search(text) is not None,
    )


def essence(lesson: str) -> str:
    """Returns a lesson's first sentence with a subject, and any that limit it, in plain words and without reasons."""
    said = [plain for sentence in sentences(lesson) if subject(plain := _plain(sentence))]
    limits = (sentence for sentence in said[1:] if "do that" in lesson or _GOES_ON.match(sentence))
    return ", ".join([*said[:1], *limits])


def _plain(sentence: str) -> str:
    text = re.sub(r"[`*]", "", sentence.lower().replace("’", "'"))
    if subject(without_reason := _REASON.sub("", text)):
        text = without_reason
    text = _CHANGES_NOTHING.sub("", text)
    for word, others in _SYNONYMS.items():
        text = re.sub(rf"(?<![\w./-])(?:{others})(?![\w/-])", word, text)
    return " ".join(text.split())
