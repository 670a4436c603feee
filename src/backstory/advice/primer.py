"""Where a conversation's work stood. It says only what its exchanges show."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from backstory.advice import cards
from backstory.core.exchanges import Exchange, Failure, PastConversation
from backstory.memory.history import asks_something, open_failures, open_items
from backstory.text import cues
from backstory.text.clean import shortened
from backstory.text.sentences import prose_sentences

LOOKED_AT, MOST_COMPARED = 30, 6
# A conversation that ended this shortly before the latest was probably running beside it.
ALONGSIDE = timedelta(hours=3)
MOST_ITEMS, LONGEST = 5, 240
_REPLY_LABELS = {"changed": "Last done", "planned": "Approved plan, not carried out", "proposed": "Proposed"}
_ENDINGS = {"interrupted": " (interrupted)", "undone": " (undone)", "unanswered": " (no reply on record)"}


def chosen(latest: Iterable[PastConversation], branch: str | None) -> list[PastConversation]:
    """The latest on this branch, and one beside it that is unfinished, which a side question must not push out."""
    found, elsewhere = list[PastConversation](), list[PastConversation]()
    for past in latest:
        if len(found) == MOST_COMPARED or (found and _ended_at(found[0]) - _ended_at(past) > ALONGSIDE):
            break
        if _asking(past):
            (found if branch is None or _branch(past) in (None, branch) else elsewhere).append(past)
    unfinished = [past for past in found[1:] if _unfinished(past) or _last(past).outcome == "planned"]
    # A new branch has no past of its own.
    return [*found[:1], *unfinished[:1]] or elsewhere[:1]


def line(exchange: Exchange, branch: str | None, elapsed: timedelta) -> str:
    where = f" on {exchange.first.branch}" if exchange.first.branch not in (None, branch) else ""
    return f"- [{exchange.first.short_id}] {age(elapsed)}{where}, {cards.line(exchange)}"


def entry(past: PastConversation, branch: str | None, now: datetime) -> tuple[str, list[Exchange]]:
    """Its line in a briefing, with its last request and what it left open; and the exchanges shown."""
    first, last = _asking(past)[0], _asking(past)[-1]
    shown = [one for one in ([first] if first == last else [first, last]) if not one.is_unhelpful]
    if not shown:
        return "", []
    later = {f"Last [{one.first.short_id}]": cards.line(one) for one in shown[1:]}
    since = [one for one in _holding(past) if one.first.said_at > last.first.said_at and one.outcome == "changed"]
    later["Then"] = cards.ending(since[-1]) if since else ""
    parts = later | {"Summary": shortened(past.summary, 400)} | _unfinished(past) | {"Left open": _question(past)}
    lines = [
        line(shown[0], branch, now - _ended_at(past)),
        *(f"{name}: {text}" for name, text in parts.items() if text),
    ]
    return "\n  ".join(lines), shown


def in_full(past: PastConversation, now: datetime) -> list[str]:
    """The most needed lines come first, as the last may have to go."""
    asking, last, holding = _asking(past), _last(past), _holding(past)
    said, unfinished = _said(last), _unfinished(past)
    account = past.summary or " ".join(one for one in said if one not in (*_next_steps(last), last.question))
    is_done = (last.outcome != "changed" or bool(last.commits)) and not (
        open_failures(past.closing) or cues.gives_up(" ".join(said))
    )
    ending = _ENDINGS.get("unanswered" if last.outcome == "changed" and not last.reply else last.outcome, "")
    label = "Summary" if past.summary else _REPLY_LABELS.get(last.outcome if is_done else "", "Last said")
    edited = dict.fromkeys(file for one in holding[::-1] for file in one.files[::-1])
    parts = {
        "Task": cards.opening(asking[0], LONGEST),
        "Last asked": cards.opening(asking[-1], LONGEST) + ending if asking[-1] != asking[0] or ending else "",
        **unfinished,
        "Left open": _question(past),
        label: shortened(account, 400 if past.summary else LONGEST),
        "Committed": "; ".join([shortened(step.subject, 80) for one in holding for step in one.commits][-2:]),
        "Edited": ", ".join(list(edited)[:MOST_ITEMS]),
    }
    branch = f" on {_branch(past)}" if _branch(past) else ""
    heading = f"Conversation {past.name[:8]}{branch}, {age(now - _ended_at(past))}:"
    return [heading, *(f"- {name}: {text}" for name, text in parts.items() if text)]


def age(elapsed: timedelta) -> str:
    for unit, seconds in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if (count := int(elapsed.total_seconds() // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def _asking(past: PastConversation) -> list[Exchange]:
    """Failing that, the routine requests that led to edits or a to-do list."""
    every = (*past.opening, *past.closing)
    worked = (one for one in every if one.request and any(step.kind in ("edit", "todo") for step in one.steps))
    return list(filter(asks_something, every)) or list(worked)


def _last(past: PastConversation) -> Exchange:
    """What "go on" or "thanks" led to belongs to the request before it."""
    asked = _asking(past)[-1]
    since = past.closing[past.closing.index(asked) :] if asked in past.closing else past.closing
    acted = (one for one in reversed(since) if one.steps or (one.reply and not cues.is_small_talk(one.reply.text)))
    return next(acted, since[-1])


def _unfinished(past: PastConversation) -> dict[str, str]:
    failures = open_failures(past.closing)
    parts = {
        "Still failing": _failures(one for one in failures if one.is_confirmed),
        "Failed when last run, before further edits": _failures(one for one in failures if not one.is_confirmed),
        "Next": shortened(" ".join(_next_steps(_last(past))).removeprefix("Next: "), LONGEST),
        "To do": "; ".join(shortened(item, 100) for item in open_items(_holding(past))[:MOST_ITEMS]),
    }
    return {name: text for name, text in parts.items() if text}


def _question(past: PastConversation) -> str:
    last = _last(past)
    return shortened(last.question, LONGEST) if last is past.closing[-1] and _said(last) else ""


def _said(exchange: Exchange) -> list[str]:
    return prose_sentences(exchange.reply.text) if exchange.reply and exchange.outcome != "undone" else []


def _next_steps(exchange: Exchange) -> list[str]:
    return [one for one in _said(exchange) if cues.names_a_next_step(one) and one[-1] not in ":?"]


def _holding(past: PastConversation) -> list[Exchange]:
    return [one for one in past.closing if one.outcome != "undone"]


def _failures(failures: Iterable[Failure]) -> str:
    return "; ".join(
        [f"`{shortened(one.step.command, 80)}` ({shortened(one.step.error, 120)})" for one in failures][-2:]
    )


def _ended_at(past: PastConversation) -> datetime:
    return past.closing[-1].ended_at


def _branch(past: PastConversation) -> str | None:
    return past.closing[-1].messages[-1].first.branch
