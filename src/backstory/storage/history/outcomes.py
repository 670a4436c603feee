"""Reads off an exchange's passages how it ended. It runs when they change, and never at a read."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from backstory.core.exchanges import Outcome
from backstory.core.records import ASSISTANT, USER, Step
from backstory.storage.exchanges import is_a_request
from backstory.text import cues
from backstory.text.routine import is_routine
from backstory.text.sentences import prose_sentences

REPLY_PASSAGES = 4
_ASKS_TO_UNDO = re.compile(
    r"""(?ix)(?:^|[.,!]\ )\W*(?:(?:no|ok|actually|please|just|let'?s|can\ you)\W+)*(?:undo|revert|roll\ back)\ ?
    (?:that|this|it|all|everything|(?:the|your|those|these)\ (?:\w+\ )?(?:change|commit|edit)s?|)
    (?:\ please)?\W*(?:$|[.,!\n])"""
)
_HAS_UNDONE = re.compile(
    r"(?i)\bI(?:'ve| have)? (?:reverted|undid|undone|rolled back|discarded) (?:your|that|those|it)\b"
)
_CLOSES_THE_MATTER = re.compile(r"(?i)\W*(?:(?:ok|okay|just|please)\W+)*(?:commit|push|merge|create|open|thank|bye)")
_ACTS = re.compile(
    r"\b(?:sed|perl) -\w*i|\bpatch -|(?:\bcat|\becho\b.*) ?>"
    r"|(?<![\w/-])(?:apply|mv|rm|push|merge|remove|delete|deploy|publish|install|create)(?![\w/.-])"
)


class Passage(NamedTuple):
    """The columns of a memory that bear on its exchange. They sort in the order of the conversation."""

    said_at: int
    number: int
    part: int
    kind: str
    speaker: str
    form: str | None
    text: str
    fingerprint: int
    step: Step | None
    unhelpful: int
    interrupted: bool
    undone: bool


def columns(own: Sequence[Passage], following: Sequence[Passage]) -> dict[str, Any]:
    """Returns the columns of the exchange with these passages. The next exchange may take it back or carry it on."""
    first, last_turn = own[0], _last_turn(own)
    is_answered = (last_turn[0].speaker, last_turn[0].kind) == (ASSISTANT, "message")
    reply = last_turn if is_answered and last_turn[0].form != "narration" else []
    closing = prose_sentences(reply[-1].text)[-3:] if reply else []
    question = next((one for one in reversed(closing) if one.endswith("?") and not cues.is_a_courtesy(one)), "")
    outcome = "interrupted" if own[-1].interrupted else _outcome(own, reply, question)
    if first.undone:
        outcome = "undone"
    elif following and following[0].speaker == USER:
        outcome = _in_hindsight(outcome, first, following[0], was_acted_on=len(following) > 1)
    request = first.text if is_a_request(first._asdict()) else ""
    return {
        "first": first.number,
        "reply": reply[0].number if reply else None,
        "outline": sorted({one.number for one in (first, *last_turn[:REPLY_PASSAGES], last_turn[-1], own[-1])}),
        "outcome": outcome,
        "question": question,
        "has_request": bool(request),
        "is_routine": is_routine(request, has_begun=False),
        "is_routine_later": is_routine(request, has_begun=True),
        "is_unhelpful": any(one.unhelpful for one in own),
    }


def _last_turn(own: Sequence[Passage]) -> Sequence[Passage]:
    # A to-do list is often closed after the last word.
    start = end = max((place for place, one in enumerate(own) if one.kind != "todo"), default=len(own) - 1)
    turn = own[end].said_at, own[end].speaker, own[end].kind
    while start and (before := own[start - 1]).part < own[start].part:
        if (before.said_at, before.speaker, before.kind) != turn:
            break
        start -= 1
    return own[start : end + 1]


def _outcome(own: Sequence[Passage], reply: Sequence[Passage], question: str) -> Outcome:
    steps = [one.step for one in own if one.step and not one.part]
    # The agent writes its plan to a file before it shows it.
    if any(step.subject or (step.kind == "edit" and "/.claude/" not in step.file) for step in steps):
        return "changed"
    if plans := [step for step in steps if step.kind == "plan"]:
        return "planned" if plans[-1].outcome == "passed" else "proposed"
    if not reply:
        return "unanswered"
    if not cues.offers(question):
        return "answered"
    has_acted = cues.reports_work_done(reply[0].text) or any(_ACTS.search(one.command) for one in steps)
    return "answered" if has_acted else "proposed"


def _in_hindsight(outcome: Outcome, first: Passage, request: Passage, *, was_acted_on: bool) -> Outcome:
    """Returns an exchange's outcome in the light of the next request."""
    text = request.text[:300]
    if outcome == "changed" and (_HAS_UNDONE.search(text) or (was_acted_on and _ASKS_TO_UNDO.search(text))):
        return "undone"
    goes_on = was_acted_on and not cues.hedges(text) and (cues.assents(text) or is_routine(text, has_begun=True))
    if outcome == "proposed" and goes_on and not _CLOSES_THE_MATTER.match(text):
        return "accepted"
    is_repeated = request.fingerprint == first.fingerprint
    return "continued" if outcome in ("unanswered", "interrupted") and (goes_on or is_repeated) else outcome
