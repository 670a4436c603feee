"""Merges the times a lesson was said, drops those that were taken back, and ranks the rest."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from backstory.core.guidance import Rule
from backstory.core.records import GUESSED, USER, Memory
from backstory.memory.habits import quoting
from backstory.memory.habits.single_values import slots
from backstory.text import cues
from backstory.text.lesson_meaning import Stance, essence
from backstory.text.lesson_meaning import stance as stance
from backstory.text.lessons import is_one_off, literals, permitted, subject
from backstory.text.orders import is_a_plain_order, is_the_users_own
from backstory.text.rivals import rivals
from backstory.text.software_words import is_about_making_software

HALF_LIFE = timedelta(days=90)
_CLAUSE_END = re.compile(r"[,;.] (?:but )?| but ")
_SETS_CONDITION = re.compile(r"(?i)(?:just )?(?:only|in|on|for|when|if|unless|except|during|as long as)\b")
_WORDS_OF_PERMISSION = "fine allowed may go ahead totally"
# Orders with these verbs add up: told to run the linter, one still runs the tests.
_ADDS_UP = re.compile(
    r"\b(?:also|import|run|write|update|check|test|include|ask|commit|document|validate|pin|sign|review)\b"
)
_CORRECTS = re.compile(r"(?i)^(?:no|nope|actually)\b|\binstead\b")
# Choosing one of these rules out the others, whatever the verb.
_ONE_OF = (
    "English French German Spanish Italian Portuguese Dutch Russian Polish Chinese Japanese Korean",
    "Python TypeScript JavaScript Rust Go Java Kotlin Bash",
    "single double",
    "British American",
    "lowercase uppercase",
    "past present imperative",
)


def merged(said: Sequence[Memory]) -> list[Rule]:
    groups: list[list[Memory]] = []
    replaced: defaultdict[int, list[Memory]] = defaultdict(list)
    by_term: dict[str, list[int]] = {}
    for memory in sorted(said, key=lambda memory: (memory.said_at, memory.number), reverse=True):
        text = memory.lesson or ""
        this = stance(text)
        near = sorted({place for term in (*this.about, *rivals(this.wanted)) for place in by_term.get(term, ())})
        later = {place: groups[place][0] for place in near}
        if same := [place for place, one in later.items() if is_the_same(text, one.lesson or "")]:
            groups[same[0]].append(memory)
            continue
        later = {
            place: one
            for place, one in later.items()
            if one.number != memory.number and one.kind != "observation" and GUESSED not in one.metadata
        }
        ending = [place for place, one in later.items() if overrules(one.lesson or "", text)]
        if ending and (_is_plain(memory) or quoting.is_judged(memory, text)):
            ending = [place for place in ending if _may_end_an_order(later[place])]
        for place in ending:
            replaced[place].append(memory)
        # Where only some of a lesson's orders were replaced, it stays for the others.
        set_since = {one[:2] for place in ending for one in slots(later[place].lesson or "") if one.value}
        is_left = [not one.value or one[:2] not in set_since for one in slots(text)]
        if not ending or (any(is_left) and not all(is_left)):
            for term in this.about:
                by_term.setdefault(term, []).append(len(groups))
            groups.append([memory])
    successors = {one.id: groups[place][0].id for place, some in replaced.items() for one in some}
    rules = (_rule(group, replaced[place]) for place, group in enumerate(groups))
    return [replace(rule, amended_by=successors.get(rule.id, "")) for rule in rules]


def weight(rule: Rule, now: datetime) -> float:
    """Scores a lesson by how often and how lately it was said. What is not about making software scores lower."""
    recency = math.pow(0.5, max(now - rule.created_at, timedelta()) / HALF_LIFE)
    return (
        math.log2(1 + rule.conversations)
        + recency
        + 2 * (rule.kind == "mistake" or is_about_making_software(rule.text))
        - 10 * rule.is_a_guess
        + 20 * rule.in_force
    )


def takes_back(later: str, lesson: str) -> bool:
    """Tells whether something that the user said later, which need not be a lesson itself, ends this lesson."""
    this = stance(lesson)
    if len(later) > 400 or "?" in later or is_one_off(later):
        return False
    if permitted(later):
        return _permits(later, this)
    return cues.announces_change(later) and stance(later).ends(this)


def _permits(later: str, lesson: Stance) -> bool:
    """Tells whether `later` allows all that the lesson refused. A part, or a condition, is only an exception."""
    clauses = [clause for clause in _CLAUSE_END.split(later) if permitted(clause) or _SETS_CONDITION.match(clause)]
    allowed = stance(", ".join(clauses))
    return (
        bool(lesson.against)
        and lesson.against <= allowed.about <= lesson.about | subject(_WORDS_OF_PERMISSION)
        and allowed.reaches_as_far_as(lesson)
    )


def overrules(later: str, earlier: str) -> bool:
    if _fills_again(later, earlier):
        return True
    before, names = stance(earlier), (set(literals(later)), set(literals(earlier)))
    if all(names) and set.isdisjoint(*names) and _ADDS_UP.search(essence(later)) and not _CORRECTS.search(later):
        return False
    return stance(later).ends(before) or (cues.marks_a_turn(later) and _chooses_otherwise(later, before))


def is_the_same(one: str, other: str) -> bool:
    """Tells whether two lessons agree, literals too: search skips `_a`, and cannot tell `x_` from `_x`."""
    return stance(one).agrees_with(stance(other)) and (
        set(literals(one)) == set(literals(other)) or not (literals(one) and literals(other))
    )


def _fills_again(later: str, earlier: str) -> bool:
    """Tells whether the two give different values for a thing that can have only one."""
    values = {one[:2]: one.value for one in slots(later) if one.value and one.about}
    return any(one.value and values.get(one[:2], one.value) != one.value for one in slots(earlier))


def _chooses_otherwise(later: str, earlier: Stance) -> bool:
    """Tells whether the two differ in one word and cannot both hold, as "indent with spaces" and "with tabs"."""
    this = stance(later)
    new, old = this.about - earlier.about, earlier.about - this.about
    if this.against or earlier.against or len(new) != 1 or len(old) != 1 or this.qualifiers != earlier.qualifiers:
        return False
    if any(new | old <= subject(values) for values in _ONE_OF):
        return True
    adds_to_it = _ADDS_UP.search(essence(later)) and not _CORRECTS.search(later)
    return not (adds_to_it or new <= this.conditions)


def _is_plain(memory: Memory) -> bool:
    is_own = memory.speaker == USER and not (memory.from_team or memory.part or GUESSED in memory.metadata)
    return is_own and is_a_plain_order(memory.lesson or "", memory.text)


def _may_end_an_order(memory: Memory) -> bool:
    return is_the_users_own(memory.lesson or "", memory.text) or quoting.is_judged(memory, memory.lesson or "")


def _rule(group: Sequence[Memory], replaced: Sequence[Memory]) -> Rule:
    latest = group[0]
    return Rule(
        is_plain=any(map(_is_plain, group)),
        is_saved=any(quoting.is_judged(one, one.lesson or "") for one in group),
        said=tuple((one.number, one.said_at, one.lesson or "") for one in group),
        id=latest.id,
        bank=latest.bank,
        text=latest.lesson or "",
        created_at=latest.said_at,
        author=latest.author,
        conversations=max(
            len({memory.document for memory in group}),
            int(latest.metadata["conversations"]) if latest.kind == "observation" else 0,
        ),
        is_a_guess=len(group) == 1 and GUESSED in latest.metadata,
        observed=latest.kind == "observation",
        sources=tuple(memory.number for memory in group),
        ids=tuple(memory.id for memory in group),
        replaces=tuple((memory.number, memory.lesson or "") for memory in replaced),
    )
