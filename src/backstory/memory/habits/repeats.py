"""Finds what the user asks for again and again, after the agent has left it out.

The subject of some work comes up in a conversation's first request, and often after that. A habit comes up once, in
passing, in conversations that are about other things.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backstory.memory.habits import request_clauses
from backstory.memory.habits.request_clauses import OCCASIONS, Request
from backstory.text.software_words import is_about_making_software
from backstory.text.terms import terms

# What a conversation counts for if the request is not worded as a reminder: in a short message, and in a longer one.
SHORT, IN_PASSING, IN_A_DISCUSSION = 140, 0.6, 0.24
# What recurs only in conversations this close together is more likely the subject of that day's work.
CLOSE, OF_ONE_DAY = 2, 0.6
DIMINISHING, OF_THE_CRAFT, WIDER, ENOUGH = 0.7, 1.4, 2.1, 2.6
# These words stand for something that was said before them.
_DANGLES = re.compile(r"(?i)\b(?:ensure|sure|check) (?:that|it|this) is\b|\bthe same\b")
_NAME = re.compile(r"(?<= )[A-Z]\w+")


class Said(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True, slots=True)
class Repeat:
    text: str
    when: str
    said: tuple[Said, ...]  # The latest first, each with only these words.


class _Asked(NamedTuple):
    conversation: int
    number: int
    request: Request
    message: str
    before: str  # The user's previous message.


def repeats(conversations: Sequence[Sequence[Said]]) -> list[Repeat]:
    """Returns the requests that recur, the surest first. It takes each conversation's user messages, in order."""
    mentions, asked = Counter[str](), defaultdict[str, list[_Asked]](list)
    for place, messages in enumerate(conversations):
        before = ""
        for text, number in {one.text: one.number for one in messages}.items():
            reading = request_clauses.read(text)
            mentions.update(reading.subjects)
            for request in reading.requests if before else ():
                for subject in request.subjects:
                    asked[subject].append(_Asked(place, number, request, text, before))
            before = text
    groups = {
        subject: _agreeing(some) for subject, some in asked.items() if some[0].conversation != some[-1].conversation
    }
    scores = {subject: _evidence(group, mentions[subject]) for subject, group in groups.items()}
    found, taken = list[Repeat](), set[str]()
    for subject in sorted((one for one in groups if scores[one] >= ENOUGH), key=lambda one: (-scores[one], one)):
        core = _core(groups[subject])
        # "Feature" alone also finds requests for a feature, among those for a feature branch.
        group = [one for one in groups[subject] if len(one.request.about & core) >= min(2, len(core))]
        repeat = _repeat(group)
        if (
            taken.isdisjoint(request_clauses.beyond_routine(core))
            and _conversations(group) > 1
            and not _DANGLES.search(repeat.text)
        ):
            found.append(repeat)
            taken |= core | {term for one in group if repeat.text in one.request.text for term in one.request.about}
    return found


def _agreeing(group: Sequence[_Asked]) -> list[_Asked]:
    """Returns the requests that ask for the thing or those that refuse it, whichever are more."""
    return max(([one for one in group if one.request.refuses == side] for side in (False, True)), key=len)


def _evidence(group: Sequence[_Asked], mentions: int) -> float:
    votes: dict[int, float] = {}
    for one in group:
        is_a_reminder = one.request.reminds or one.request.refuses
        vote = 1 if is_a_reminder else IN_PASSING if len(one.message) <= SHORT else IN_A_DISCUSSION
        votes[one.conversation] = max(vote, votes.get(one.conversation, 0))
    if len(votes) < 2 or sum(vote == 1 for vote in votes.values()) < min(len(votes) / 4, 3):
        return 0
    core = _core(group)
    # Likeness is how much of its requests the subject is, and purity how many of its mentions are requests.
    likeness = sum(len(core) / len(one.request.about | core) for one in group) / len(group)
    purity = len(votes) / mentions
    evidence = math.pow(sum(votes.values()) * purity, DIMINISHING) * (1 + likeness)
    evidence *= OF_THE_CRAFT if is_about_making_software(" ".join(core)) else 1
    return evidence if max(votes) - min(votes) > CLOSE else evidence * OF_ONE_DAY


def _core(group: Sequence[_Asked]) -> frozenset[str]:
    """Returns the terms that more than half of the requests have."""
    counts = Counter(term for one in group for term in one.request.about)
    return frozenset(term for term, count in counts.items() if count > len(group) / 2)


def _conversations(group: Iterable[_Asked]) -> int:
    return len({one.conversation for one in group})


def _repeat(group: Sequence[_Asked]) -> Repeat:
    core = _core(group)
    usual = Counter(term for one in group for term in one.request.about)

    def clarity(one: _Asked) -> tuple[float, int]:
        text, about = one.request.text, one.request.about
        is_an_order = re.match(r"[A-Za-z]", text) and not re.search(r"(?i)\?|^(?:you|what|did|let|the)\b", text)
        is_of_one_time = re.search(r"(?i)\d|\b(?:th(?:is|ese|em)|it|now|both)\b", text)
        form = bool(is_an_order) - bool(is_of_one_time) / 2 + one.request.reminds * 0.7
        fit = len(about & core) / len(core) - sum(1 - usual[term] / len(group) for term in about - core) / 4
        # The count that it is shown with would not hold for a name that few of the others have.
        names = about.intersection(terms(" ".join(_NAME.findall(text))))
        fit -= any(usual[name] < len(group) / 4 for name in names)
        return fit + form + min(len(text.split()), 7) / 50, one.number

    text = request_clauses.up_to(
        max(group, key=clarity).request.text, {term for term, count in usual.items() if count > 1}
    )
    said = {one.number: one.request.text for one in reversed(group)}
    return Repeat(text, _occasion(group, text), tuple(map(Said._make, said.items())))


def _occasion(group: Sequence[_Asked], text: str) -> str:
    """Names what was being done at least half the times that this was asked, unless `text` says so itself."""
    counts = {
        name: _conversations(one for one in group if re.search(words, f"{one.message} {one.before[:SHORT]}".lower()))
        for name, words in OCCASIONS.items()
    }
    # A release has a commit in it, and what goes with releases does not go with every commit.
    best = max(counts, key=lambda name: counts[name] * (WIDER if name in ("releasing", "deploying") else 1))
    is_usual = counts[best] >= max(2, _conversations(group) / 2)
    return best if is_usual and not re.search(OCCASIONS[best], text.lower()) else ""
