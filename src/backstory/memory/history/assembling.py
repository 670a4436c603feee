"""Puts passages together as exchanges. How each ended is read off its steps, so it is never out of date."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from sqlalchemy import Connection

from backstory.core.exchanges import Digest, Exchange, Message, Outcome
from backstory.core.records import ASSISTANT, USER, Memory, Step
from backstory.storage import exchanges, memories
from backstory.storage.exchanges import Key, Listed, Row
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


def loaded(db: Connection, document_id: int, which: slice, *, whole: bool) -> list[Exchange]:
    listed = exchanges.listed(db, [document_id])
    keys = [(document_id, time) for time in listed[document_id][which]]
    return list(chosen(db, listed, keys, whole=whole).values())


def chosen(
    db: Connection,
    listed: Mapping[int, Listed],
    keys: Collection[Key],
    *,
    whole: bool = False,
    only_words: bool = False,
) -> dict[Key, Exchange]:
    """Returns exchanges in order: as outlines, unless `whole`, or `only_words` for all their messages.

    The next request is read too, since it may take an exchange back or carry it on.
    """
    following = {(name, one): (name, later) for name, some in listed.items() for one, later in pairwise(some)}
    rows = exchanges.outlines(db, {*keys, *(following[key] for key in keys if key in following)})
    digests = {key: row.number for key in keys for row in rows.get(key, ()) if row.kind == "fact"}
    rows = {key: acts for key, some in rows.items() if (acts := [row for row in some if row.kind != "fact"])}
    kept = list if whole else _words if only_words else _ends
    wanted = {key: kept(rows[key]) for key in sorted(set(keys)) if key in rows}
    numbers = {row.number for some in (*wanted.values(), *(one[:1] for one in rows.values())) for row in some}
    said, found = memories.numbered(db, [*numbers, *digests.values()]), {}
    for key, some in wanted.items():
        # What is missing was forgotten between the two queries.
        if own := [said[row.number] for row in some if row.number in said]:
            exchange, later = _exchange(own, exchanges.steps_in(rows[key])), rows.get(following.get(key, (0, 0)), [])
            request = said.get(later[0].number) if later else None
            if own[0].undone:
                exchange = replace(exchange, outcome="undone")
            elif request and request.speaker == USER:
                exchange = replace(exchange, outcome=_in_hindsight(exchange, request, was_acted_on=len(later) > 1))
            digest = said.get(digests.get(key, 0))
            found[key] = replace(exchange, digest=Digest.of(digest.text)) if digest else exchange
    return found


def _ends(rows: Sequence[Row]) -> list[Row]:
    """Picks an exchange's first passage, the start and end of its last turn, and what was marked unhelpful."""
    last = max((place for place, row in enumerate(rows) if row.kind != "todo" and not row.part), default=0)
    kept = {0, *range(last, last + REPLY_PASSAGES), len(rows) - 1}
    return [row for place, row in enumerate(rows) if place in kept or row.unhelpful]


def _words(rows: Sequence[Row]) -> list[Row]:
    return sorted({*_ends(rows), *(row for row in rows if row.kind == "message")})


def _in_hindsight(exchange: Exchange, request: Memory, *, was_acted_on: bool) -> Outcome:
    """Returns an exchange's outcome in the light of the next request."""
    text = request.text[:300]
    if exchange.outcome == "changed" and (_HAS_UNDONE.search(text) or (was_acted_on and _ASKS_TO_UNDO.search(text))):
        return "undone"
    goes_on = was_acted_on and not cues.hedges(text) and (cues.assents(text) or is_routine(text, has_begun=True))
    if exchange.outcome == "proposed" and goes_on and not _CLOSES_THE_MATTER.match(text):
        return "accepted"
    is_repeated = request.fingerprint == exchange.first.fingerprint
    return (
        "continued"
        if exchange.outcome in ("unanswered", "interrupted") and (goes_on or is_repeated)
        else exchange.outcome
    )


def _exchange(said: Sequence[Memory], steps: tuple[Step, ...]) -> Exchange:
    messages = _messages(said)
    request = messages[0] if messages[0].is_by_a_person and not messages[0].step else None
    # A to-do list is often closed after the last word.
    last = next((one for one in reversed(messages) if one.first.kind != "todo"), messages[-1])
    is_reply = (last.first.speaker, last.first.kind) == (ASSISTANT, "message") and last.first.form != "narration"
    reply = last if is_reply else None
    closing = prose_sentences(reply.passages[-1].text)[-3:] if reply else []
    question = next((one for one in reversed(closing) if one.endswith("?") and not cues.is_a_courtesy(one)), "")
    outcome = "interrupted" if messages[-1].passages[-1].interrupted else _outcome(steps, reply, question)
    return Exchange(
        messages=tuple(messages), steps=steps, request=request, reply=reply, outcome=outcome, question=question
    )


def _outcome(steps: Sequence[Step], reply: Message | None, question: str) -> Outcome:
    plans = [place for place, step in enumerate(steps) if step.kind == "plan"]
    # The agent writes its plan to a file before it shows it.
    if any(step.subject or (step.kind == "edit" and "/.claude/" not in step.file) for step in steps):
        return "changed"
    if plans:
        return "planned" if steps[plans[-1]].outcome == "passed" else "proposed"
    if reply is None:
        return "unanswered"
    has_acted = cues.reports_work_done(reply.first.text) or any(_ACTS.search(one.command) for one in steps)
    return "proposed" if cues.offers(question) and not has_acted else "answered"


def _messages(said: Sequence[Memory]) -> list[Message]:
    turns: dict[object, list[Memory]] = {}
    for before, memory in zip([None, *said], said, strict=False):
        goes_on = before and not before.turn_key and memory.part > before.part and memory.speaker == before.speaker
        key = memory.turn_key or (next(reversed(turns)) if goes_on else memory.number)
        turns.setdefault(key, []).append(memory)
    messages = [Message(tuple(sorted(some, key=lambda memory: memory.part))) for some in turns.values()]
    return sorted(messages, key=lambda message: message.first.said_at)
