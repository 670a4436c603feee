"""Merges the times a lesson was said, drops those that were taken back, and ranks the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from backstory.records import Memory, Rule
from backstory.text import cues
from backstory.text.lessons import permits, refused, subject

# The share of the shorter one's subject that two wordings of one lesson have in common.
SAME = 0.66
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
        one_choice_apart = len(fewer) == len(more) == len(fewer & more) + 1 and len(fewer) < 5
        alike = len(fewer & more) >= max(SAME * len(fewer), len(more) / 5, 1) and not one_choice_apart
        return alike and not self.opposes(other)

    def opposes(self, other: "Stance") -> bool:
        """One wants most of what the other refuses."""
        return any(
            (len(one.wanted & two.against) > len(two.against) / 2 and not one.against >= two.against)
            or (bool(one.wanted) and one.wanted <= two.against)
            for one, two in ((self, other), (other, self))
        )


@lru_cache(maxsize=5000)
def stance(lesson: str) -> Stance:
    """Of its first sentence that has a subject. The rest gives reasons, in words that mean nothing here."""
    sentences = [sentence for sentence in lesson.split(". ") if subject(sentence)] or [lesson]
    core = lesson if "do that" in lesson else sentences[0]
    return Stance(subject(core), refused(core))


def merged(said: Sequence[Memory], now: datetime) -> list[Rule]:
    """The most often and most lately said first."""
    groups: list[list[Memory]] = []
    latest_first = sorted(said, key=lambda memory: (memory.said_at, memory.number), reverse=True)
    by_term: dict[str, list[int]] = {}
    for memory in latest_first:
        this = stance(memory.lesson or "")
        near = [groups[place] for place in sorted({place for term in this.about for place in by_term.get(term, ())})]
        if same := next((group for group in near if this.agrees_with(stance(group[0].lesson or ""))), None):
            same.append(memory)
        elif not any(_overrules(group[0].lesson or "", this) for group in near):
            for term in this.about:
                by_term.setdefault(term, []).append(len(groups))
            groups.append([memory])
    return sorted(map(_rule, groups), key=lambda rule: -weight(rule, now))


def weight(rule: Rule, now: datetime) -> float:
    return rule.conversations + math.pow(0.5, max(now - rule.created_at, timedelta()) / HALF_LIFE)


def takes_back(later: str, lesson: str) -> bool:
    """Whether something that the user said afterwards, which need not be a lesson itself, ends it."""
    this, mentioned = stance(lesson), subject(later)
    if len(later) > 400 or "?" in later:
        return False
    if permits(later):
        return bool(this.against) and len(this.against & mentioned) > len(this.against) / 2
    return (
        cues.announces_change(later) and bool(this.wanted) and len(this.wanted & refused(later)) >= len(this.wanted) / 2
    )


def _overrules(later: str, earlier: Stance) -> bool:
    this = stance(later)
    # "Indent with tabs", then "indent with spaces": the same words but for one choice.
    other_choice = not (this.against or earlier.against) and len(this.about ^ earlier.about) == 2
    return this.opposes(earlier) or (other_choice and cues.marks_a_turn(later))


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
