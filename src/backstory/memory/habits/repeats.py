"""Finds what the user asks for again and again, by its meaning. Each is only a suggestion, for a judge to settle.

The subject of some work comes up all through its conversation. A habit comes up in passing, in conversations that
are about other things, and is about how work is done.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from backstory.memory.habits.request_clauses import Request, requests_in
from backstory.models.embedder import Embedder, Vector

# Cosines: requests this alike count as one if they share a word, and those more alike still in any case.
ALIKE, SAME, SUBSUMED = 0.5, 0.75, 0.45
LEAST_CHANCE, LEAST_PRACTICE, ENOUGH, BEST_FEW, MOST, MOST_COMPARED = 0.02, 0.3, 0.08, 4, 25, 1500
# Nobody types a text this long twice. It was pasted or sent again, and counts once.
LONG = 120
# Each adds to the log of the odds that a request states a preference. They were fitted on real histories.
_ODDS = {"constant": -3.5, "practice": 3.5, "craft": 1, "reminds": 1, "refuses": 1.2, "reports": -1.1}
_ON_TOPIC, _FIRST = -2.4, -0.9
_PRACTICES = """run the tests|write unit tests for it|test it yourself end to end|update the documentation
|update the changelog|bump the version|work on a separate branch|pull the latest main first|keep it simple
|open a pull request with a description|have the code reviewed|do not over-engineer|follow the existing conventions
|do not use mocks|ask me before you do that|do not write code, only explain|check the official docs
|be critical and honest|keep the answer short|never expose secrets|run the linter and type check|remove dead code
|no backwards compatibility|find the root cause, not a workaround|keep the plan up to date|use subagents
|follow best practices|clean up afterwards|use this tool instead of that one|verify that it works"""


class Said(NamedTuple):
    number: int
    text: str


class Asked(NamedTuple):
    conversation: int
    number: int
    request: Request
    is_first: bool  # It is in the message that opened its conversation.


Repeat = tuple[Asked, ...]  # The clearest first, and then the latest.


@lru_cache(maxsize=6000)
def meaning(embedder: Embedder, clause: str) -> Vector:
    return embedder.encode(clause.lower()).vector.astype(np.float16)


def meanings(embedder: Embedder, clauses: Sequence[str]) -> Vector:
    return np.array([meaning(embedder, one) for one in clauses], np.float32).reshape(len(clauses), embedder.dimensions)


def repeats(embedder: Embedder, conversations: Sequence[Sequence[Said]]) -> list[Repeat]:
    """Returns the requests that recur, the surest first. It takes each conversation's user messages, in order."""
    asked = list(_asked(conversations))
    vectors = meanings(embedder, [one.request.text for one in asked])
    chances = _chances(embedder, asked, vectors)
    rows = [row for row in np.argsort(-chances, kind="stable")[:MOST_COMPARED].tolist() if chances[row] >= LEAST_CHANCE]
    asked, chances, cosines = [asked[row] for row in rows], chances[rows], vectors[rows] @ vectors[rows].T
    places, sides = np.array([one.conversation for one in asked]), np.array([one.request.refuses for one in asked])
    free, found = np.ones(len(asked), np.bool_), list[Repeat]()

    def group_of(row: int) -> list[int]:
        # "Commit to master" is close to "never commit to master", and is not the same.
        alike = free & (cosines[row] >= ALIKE) & (places != places[row]) & (sides == sides[row])
        # "Update the README" is close to "update the changelog", and names another thing.
        about = asked[row].request.about
        same = (
            one
            for one in np.flatnonzero(alike).tolist()
            if cosines[row, one] >= SAME or about & asked[one].request.about
        )
        return [row, *same]

    def evidence(row: int) -> float:
        best = {places[one]: chances[one] for one in reversed(group_of(row)[1:])}
        return float((chances[row] + sum(sorted(best.values())[-BEST_FEW:])) * chances[row] ** 0.5) if best else 0

    for row in sorted(range(len(asked)), key=evidence, reverse=True):
        if free[row] and len(found) < MOST and evidence(row) >= ENOUGH:
            group = group_of(row)
            clearest = max(group, key=lambda one: _clarity(asked[one].request, chances[one] / chances[row]))
            others = sorted((asked[one] for one in group if one != clearest), key=lambda one: -one.number)
            if all(asked[clearest].request.sentence != known[0].request.sentence for known in found):
                found.append((asked[clearest], *others))
            is_near = np.array([not one.request.about.isdisjoint(asked[row].request.about) for one in asked])
            free &= (cosines[row] < np.where(is_near, SUBSUMED, SAME)) | (sides != sides[row])
    return found


def _asked(conversations: Sequence[Sequence[Said]]) -> Iterator[Asked]:
    seen = set[object]()
    for place, messages in enumerate(conversations):
        for said in messages:
            for request in requests_in(said.text):
                where = (
                    request.sentence
                    if len(request.sentence) > LONG
                    else said.text
                    if len(said.text) > 2 * LONG
                    else place
                )
                if (key := (where, request.text.lower())) not in seen:
                    seen.add(key)
                    yield Asked(place, said.number, request, said is messages[0])


def _chances(embedder: Embedder, asked: Sequence[Asked], vectors: Vector) -> Vector:
    practice = (vectors @ meanings(embedder, _PRACTICES.replace("\n", "").split("|")).T).max(axis=1)
    craft, reminds, refuses, reports = (
        np.array([getattr(one.request, name) for one in asked])
        for name in ("is_about_the_craft", "reminds", "refuses", "reports")
    )
    known = {"practice": practice, "craft": craft, "reminds": reminds, "refuses": refuses, "reports": reports}
    odds = _ODDS["constant"] + np.sum([_ODDS[name] * values for name, values in known.items()], axis=0)
    places, numbers = np.array([one.conversation for one in asked]), np.array([one.number for one in asked])
    for row, one in enumerate(asked):
        beside = vectors[(places == one.conversation) & (numbers != one.number)]
        odds[row] += _ON_TOPIC * (beside @ vectors[row]).max(initial=0) + _FIRST * one.is_first
    is_a_practice = practice + 0.1 * craft + 0.1 * refuses + 0.05 * reminds >= LEAST_PRACTICE
    chances: Vector = is_a_practice / (1 + np.exp(-odds))
    return chances


def _clarity(request: Request, chance: float) -> float:
    """The best sentence to show is one that says little else."""
    return len(request.text) / len(request.sentence) / 2 + min(chance, 1) + min(len(request.text), 40) / 80
