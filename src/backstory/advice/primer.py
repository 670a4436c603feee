"""Where a conversation's work stood. It says only what its exchanges show."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from backstory.core.exchanges import Conversation, Exchange, Failure
from backstory.render import wording
from backstory.render.open_work import open_failures, open_items, settled
from backstory.text import checks, cues
from backstory.text.clean import shortened
from backstory.text.sentences import prose_sentences

LOOKED_AT, MOST_COMPARED = 30, 6
# A conversation that ended this shortly before the latest was probably running beside it.
ALONGSIDE = timedelta(hours=3)
MOST_ITEMS, LONGEST = 5, 240
_REPLY_LABELS = {"changed": "Last done", "planned": "Approved plan, not carried out", "proposed": "Proposed"}
_SUMMARY = "A model's summary"
_ENDINGS = {"interrupted": " (interrupted)", "undone": " (undone)", "unanswered": " (no final answer)"}


def chosen(latest: Iterable[Conversation], branch: str | None) -> list[Conversation]:
    """Picks the branch's latest conversation, and an unfinished one beside it that a side question would hide."""
    found, elsewhere = list[Conversation](), list[Conversation]()
    for past in latest:
        if len(found) == MOST_COMPARED or (found and found[0].ended_at - past.ended_at > ALONGSIDE):
            break
        if not all(map(wording.is_pasted, _asking(past))):
            alike = found if branch is None or _branch(past) in (None, branch) else elsewhere
            alike.append(_as_it_stands(past, [one for one in found if alike is found]))
    unfinished = [past for past in found[1:] if _unfinished(past) or _last(past).outcome == "planned"]
    # A new branch has no past of its own.
    return [*found[:1], *unfinished[:1]] or elsewhere[:1]


def in_full(past: Conversation, now: datetime) -> list[str]:
    """Returns a conversation's full primer. The most needed lines come first, as the last may be dropped."""
    asking, last, holding = _asking(past), _last(past), _holding(past)
    said, unfinished = _said(last), _unfinished(past)
    account = " ".join(one for one in said if one not in (*_next_steps(last), last.question))
    is_done = (last.outcome != "changed" or bool(last.commits)) and not (
        open_failures(past.closing) or cues.gives_up(" ".join(said))
    )
    ending = _ENDINGS.get("unanswered" if last.outcome == "changed" and not last.reply else last.outcome, "")
    label = _REPLY_LABELS.get(last.outcome if is_done else "", "Last said")
    edited = dict.fromkeys(file for one in holding[::-1] for file in one.files[::-1])
    parts = {
        "Task": wording.opening(asking[0], LONGEST),
        "Last asked": wording.opening(asking[-1], LONGEST) + ending if asking[-1] != asking[0] or ending else "",
        **unfinished,
        "Left open": _question(past),
        label: shortened(account, LONGEST),
        _SUMMARY: shortened(past.summary, 400),
        "Committed": "; ".join([shortened(step.subject, 80) for one in holding for step in one.commits][-2:]),
        "Edited": ", ".join(list(edited)[:MOST_ITEMS]),
    }
    branch = f" on {_branch(past)}" if _branch(past) else ""
    heading = f"Conversation {past.name[:8]}{branch}, {age(now - past.ended_at)}:"
    return [heading, *(f"- {name}: {text}" for name, text in parts.items() if text)]


def age(elapsed: timedelta) -> str:
    for unit, seconds in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if (count := int(elapsed.total_seconds() // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def _as_it_stands(past: Conversation, beside: list[Conversation]) -> Conversation:
    """Returns the conversation without the failures that a conversation beside it has resolved since."""
    failed_at = max((one.ended_at for one in past.closing if open_failures([one])), default=past.ended_at)
    since = [
        replace(one, steps=tuple(step for step in one.steps if step.command and not step.subject))
        for other in beside[::-1]
        for one in other.closing
        if one.first.said_at >= failed_at
    ]
    still_open = open_failures([*past.closing, *since])
    return replace(past, exchanges=settled(past.exchanges, still_open))


def _asking(past: Conversation) -> list[Exchange]:
    """Returns the exchanges that ask for something, or else the routine ones that led to edits or a to-do list."""
    worked = (one for one in past.exchanges if one.request and any(step.kind in ("edit", "todo") for step in one.steps))
    return [one for one in past.exchanges if one.asks_something()] or list(worked)


def _last(past: Conversation) -> Exchange:
    """Returns the last exchange of substance. What "go on" or "thanks" led to belongs to the request before."""
    asked = _asking(past)[-1]
    since = past.closing[past.closing.index(asked) :] if asked in past.closing else past.closing
    acted = (one for one in reversed(since) if one.steps or (one.reply and not cues.is_small_talk(one.reply.text)))
    return next(acted, since[-1])


def _unfinished(past: Conversation) -> dict[str, str]:
    failures = open_failures(past.closing)
    parts = {
        "Still failing": _failures(one for one in failures if one.is_confirmed),
        "Failed when last run, before further edits": _failures(one for one in failures if not one.is_confirmed),
        "Next": shortened(re.sub(r"^Next(?: steps?)?: ", "", " ".join(_next_steps(_last(past)))), LONGEST),
        "To do": "; ".join(shortened(item, 100) for item in open_items(_holding(past))[:MOST_ITEMS]),
    }
    return {name: text for name, text in parts.items() if text}


def _question(past: Conversation) -> str:
    last = _last(past)
    asked = shortened(last.question, LONGEST) if last is past.closing[-1] and _said(last) else ""
    return asked or next((one.digest.left_open for one in _holding(past)[::-1] if one.digest), "")


def _said(exchange: Exchange) -> list[str]:
    return prose_sentences(exchange.reply.text) if exchange.reply and exchange.outcome != "undone" else []


def _next_steps(exchange: Exchange) -> list[str]:
    return [one for one in _said(exchange) if cues.names_a_next_step(one) and one[-1] not in ":?"]


def _holding(past: Conversation) -> list[Exchange]:
    return [one for one in past.closing if one.outcome != "undone"]


def _failures(failures: Iterable[Failure]) -> str:
    last = [one.step for one in failures][-2:]
    return "; ".join(f"`{shortened(checks.without_cd(one.command), 80)}` ({shortened(one.error, 120)})" for one in last)


def _branch(past: Conversation) -> str | None:
    return past.closing[-1].messages[-1].first.branch
