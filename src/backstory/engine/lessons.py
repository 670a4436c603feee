"""Merges the times a lesson was said, drops those that were taken back, and ranks the rest."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache

from backstory.records import Memory, Rule
from backstory.text import cues
from backstory.text.lessons import is_one_off, permitted, refused, subject
from backstory.text.rivals import rivals

# The share of their subject that two wordings of one lesson have in common.
SAME = 0.8
HALF_LIFE = timedelta(days=90)


@dataclass(frozen=True, slots=True)
class Stance:
    about: frozenset[str]
    against: frozenset[str]

    @property
    def wanted(self) -> frozenset[str]:
        return self.about - self.against

    def agrees_with(self, other: "Stance") -> bool:
        fewer, more = sorted((self.about, other.about), key=len)
        alike = (fewer <= more and 3 * len(fewer) >= len(more)) or len(fewer & more) >= SAME * len(more)
        return bool(fewer) and alike and self.against & fewer & more == other.against & fewer & more

    def ends(self, earlier: "Stance") -> bool:
        """It refuses what that wanted, wants just what that refused, or chooses a rival. An exception ends nothing."""
        refuses = bool(self.against) and self.against <= earlier.wanted
        wants = bool(self.wanted) and self.wanted == earlier.against
        rival = self.wanted & rivals(earlier.about) if earlier.wanted & rivals(self.wanted) else set()
        return refuses or wants or (bool(rival) and len(self.wanted - rival - earlier.about) <= 1)


@lru_cache(maxsize=5000)
def stance(lesson: str) -> Stance:
    """Of its first sentence that has a subject. The rest gives reasons, in words that mean nothing here."""
    sentences = [sentence for sentence in lesson.split(". ") if subject(sentence)] or [lesson]
    core = lesson if "do that" in lesson else sentences[0]
    return Stance(subject(core), refused(core))


def one_by_one(memory: Memory) -> list[Memory]:
    """A copy for each lesson in it, the later ones under ids of their own."""
    first, *more = (memory.lesson or "").split("\n")
    others = (replace(memory, lesson=one, id=str(uuid.uuid5(uuid.UUID(memory.id), one))) for one in more)
    return [replace(memory, lesson=first), *others] if more else [memory]


def merged(said: Sequence[Memory], now: datetime) -> list[Rule]:
    """The most often and most lately said first."""
    groups: list[list[Memory]] = []
    by_term: dict[str, list[int]] = {}
    for memory in sorted(said, key=lambda memory: (memory.said_at, memory.number), reverse=True):
        this = stance(memory.lesson or "")
        places = {place for term in (*this.about, *rivals(this.wanted)) for place in by_term.get(term, ())}
        near = [groups[place] for place in sorted(places)]
        if same := next((group for group in near if this.agrees_with(stance(group[0].lesson or ""))), None):
            same.append(memory)
        elif not any(
            _overrules(group[0].lesson or "", this)
            for group in near
            if group[0].number != memory.number and group[0].kind != "observation"
        ):
            for term in this.about:
                by_term.setdefault(term, []).append(len(groups))
            groups.append([memory])
    return sorted(map(_rule, groups), key=lambda rule: -weight(rule, now))


def weight(rule: Rule, now: datetime) -> float:
    return rule.conversations + math.pow(0.5, max(now - rule.created_at, timedelta()) / HALF_LIFE)


def takes_back(later: str, lesson: str) -> bool:
    """Whether something that the user said afterwards, which need not be a lesson itself, ends it."""
    this = stance(lesson)
    if len(later) > 400 or "?" in later or is_one_off(later):
        return False
    if allowed := permitted(later):
        return bool(this.against) and this.against <= allowed
    return cues.announces_change(later) and stance(later).ends(this)


def _overrules(later: str, earlier: Stance) -> bool:
    this = stance(later)
    # "Indent with tabs", then "indent with spaces": the same words but for one choice.
    other_choice = not (this.against or earlier.against) and len(this.about ^ earlier.about) == 2
    return this.ends(earlier) or (other_choice and cues.marks_a_turn(later))


def _rule(group: Sequence[Memory]) -> Rule:
    latest = group[0]
    return Rule(
        id=latest.id,
        bank=latest.bank,
        text=latest.lesson or "",
        created_at=latest.said_at,
        author=latest.author,
        conversations=max(
            len({memory.document for memory in group}),
            int(latest.metadata["conversations"]) if latest.kind == "observation" else 0,
        ),
        observed=latest.kind == "observation",
        sources=tuple(memory.number for memory in group),
    )
