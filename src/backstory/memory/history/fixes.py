"""Tells when two errors are the same, and what put one right."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backstory.core.exchanges import Exchange, Message
from backstory.core.records import Memory, Step
from backstory.text import checks, cues, forms
from backstory.text.terms import telling_terms

# Two errors are the same if they share this much of their terms, and have at least this many.
SAME_ERROR, FEWEST_TERMS = 0.75, 3
SAME_COMMAND = 0.6  # Two commands are the same if they share this much of their words.
EXCHANGES_FOLLOWED, STEPS_SHOWN = 2, 4
# Places, times and addresses differ from run to run.
_VOLATILE = re.compile(
    r"\bline \d+|\S{0,200}\.[a-z]{1,4}[:(]\d[\d:,]*|(?<!\S)/\S*/|\d[\d.]*+ ?m?s\b"
    r"|\d{4}-\d\d-\d\d\S*|\d\d:\d\d:\d\d\S*|0x\w+|\b\d\d?\b"
)
_PARTICULAR = re.compile(r"""['"`][^\s'"`]{1,80}['"`]|\b\d{3,5}\b|\btest_\w+""")


@dataclass(frozen=True, slots=True)
class Fix:
    report: Message
    error: str  # The gist of the error.
    steps: tuple[Memory, ...]  # What was run and edited until it passed.
    conclusion: Memory | None  # What the agent made of it.

    @property
    def shown(self) -> list[Memory]:
        return [*self.steps, *filter(None, [self.conclusion])]


def fix_in(exchanges: Sequence[Exchange], report: Memory) -> Fix | None:
    """Returns what put right the error in `report`, or None if it never went away."""
    later = list(_from(exchanges, report))
    if not later or not (error := error_of(reported := later[0][0])):
        return None
    if reported.step and checks.was_refused(error) and "not found" not in error:  # A missing program needs installing.
        return _respelled(reported, error, [message for message, _ in later[1:] if message.step])
    steps, reply, passed, since = list[Memory](), None, False, 0
    for message, exchange in later[1:]:
        if message is exchange.request and (passed or (reply and not cues.is_small_talk(message.text))):
            break
        if (step := message.step) and step.outcome == "failed":
            if is_the_same_error(step.error, error):
                steps, reply, passed, since = [], None, False, 0  # What came before did not help.
        elif message is exchange.reply:
            reply = message
        elif step and reported.step and not passed and step.outcome == "passed" and _runs_again(step, reported.step):
            # If it took another spelling, that is the fix.
            steps, passed = [*steps, *[message.first] * (step.command != reported.step.command)], True
        elif step and step.kind in ("command", "edit") and not checks.only_looks(step.command):
            steps, since = [*steps, *[message.first] * (not passed)], since + 1
    # Among many steps, there is no telling which one helped.
    distinct = tuple({step.text: step for step in steps}.values())
    distinct = distinct if len(distinct) <= STEPS_SHOWN else ()
    conclusion = _conclusion(reply, error, is_near=since <= STEPS_SHOWN) if reply else None
    if not passed and not (
        conclusion and (steps or cues.outcome_words(conclusion.text) or cues.warns(conclusion.text))
    ):
        return None
    return Fix(reported, error, distinct, conclusion) if distinct or conclusion else None


def _respelled(report: Message, error: str, later: Sequence[Message]) -> Fix | None:
    """Returns the fix for a command line that was itself wrong: the next one like it that ran."""
    wrong = set(report.step.command.split()) if report.step else set()
    for message in later[: 2 * STEPS_SHOWN]:
        words = set(message.step.command.split()) if message.step and message.step.outcome != "failed" else set()
        if words and words != wrong and len(words & wrong) >= SAME_COMMAND * min(len(words), len(wrong)):
            return Fix(report, error, (message.first,), None)
    return None


def _conclusion(reply: Message, error: str, *, is_near: bool) -> Memory | None:
    """Picks the reply's passage on the error. After much other work, only one that speaks of the error counts."""
    if cues.is_small_talk(reply.text) or cues.gives_up(reply.text):
        return None
    wanted = signature(error)
    best = max(reply.passages, key=lambda passage: len(wanted.intersection(telling_terms(passage.text))))
    if len(wanted.intersection(telling_terms(best.text))) >= max(FEWEST_TERMS, len(wanted) / 3):
        return best
    return reply.first if is_near and not forms.is_a_report(reply.first.text) else None


def error_of(message: Message) -> str:
    if message.step:
        return message.step.error
    return checks.gist_of(message.text) if message.is_by_a_person and cues.reports_trouble(message.text) else ""


def signature(gist: str) -> frozenset[str]:
    return frozenset(telling_terms(_VOLATILE.sub(" ", gist)))


def is_the_same_error(one: str, other: str) -> bool:
    theirs, ours = signature(one), signature(other)
    # What is quoted or numbered is what one error of a kind has and the next has not.
    particular = {term for text in (one, other) for term in telling_terms(" ".join(_PARTICULAR.findall(text)))}
    return len(theirs & ours) >= SAME_ERROR * max(len(theirs), len(ours)) and not (theirs ^ ours) & particular


def _from(exchanges: Sequence[Exchange], report: Memory) -> Iterator[tuple[Message, Exchange]]:
    has_begun = False
    for exchange in exchanges:
        for message in exchange.messages if exchange.outcome != "undone" else ():
            if has_begun := has_begun or any(passage.number == report.number for passage in message.passages):
                yield message, exchange


def _runs_again(step: Step, failed: Step) -> bool:
    if not (step.command and failed.command):
        return False
    later, earlier = checks.checks_in(step.command), checks.checks_in(failed.command)
    if earlier:
        return checks.may_include(later, earlier)
    ours, theirs = set(step.command.split()), set(failed.command.split())
    return len(ours & theirs) >= SAME_COMMAND * max(len(ours), len(theirs))
