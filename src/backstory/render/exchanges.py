"""An exchange as one line, or whole. Every quotation is word for word."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from backstory.core.exchanges import Exchange, ExchangeLink, Message
from backstory.core.history import Chapter, Told
from backstory.core.records import Memory
from backstory.render import wording
from backstory.render.wording import opening, summary
from backstory.text.clean import shortened
from backstory.text.excerpts import excerpt

REQUEST, QUOTE, STEP_CHARACTERS, MOST_REMOVALS = 70, 130, 160, 3
# How a link reads from its later exchange, and from its earlier one.
_LINKS = {
    "fork": ("Forked from", "Forked into"),
    "plan": ("Implements the plan of", "Its plan went on in"),
    "removal": ("Removed {} added by", "Lost {} to an edit in"),
}


def line(exchange: Exchange, matched: Memory | None = None, wanted: Mapping[str, float] = {}) -> str:
    """Returns one line with an exchange's request and its outcome."""
    reply, outcome = exchange.reply, wording.outcome(exchange)
    is_in_the_request = matched is not None and exchange.request is not None and exchange.request.has(matched)
    if matched and is_in_the_request:
        asked = excerpt(matched.text, QUOTE, wanted if matched.part else {})
        said = excerpt(reply.text, QUOTE - 40, wanted) if reply else ""
    else:
        asked = opening(exchange, REQUEST + QUOTE * (not (reply or matched or exchange.files)))
        said = excerpt(matched.text, QUOTE, wanted) if matched else summary(exchange)
        if matched and not (reply and reply.has(matched)):
            outcome = f"{outcome}; midway, {matched.origin}"
    return f"{exchange.first.origin}: {asked} → {outcome}{': ' * bool(said)}{said}"


def whole(exchange: Exchange, links: Sequence[ExchangeLink]) -> Chapter:
    shown = [one for one in links if one.kind != "removal"]
    for is_to_a_later in (False, True):
        shown += [one for one in links if (one.kind, one.is_to_a_later) == ("removal", is_to_a_later)][:MOST_REMOVALS]
    return Chapter(
        id=exchange.first.id,
        at=exchange.first.said_at,
        branch=exchange.first.branch,
        outcome=wording.outcome(exchange),
        told=tuple(_told(exchange)),
        files=tuple(exchange.files),
        commits=tuple(exchange.commits),
        related={
            one.to: _LINKS[one.kind][one.is_to_a_later].format(f"{one.lines} line{'s' * (one.lines > 1)}")
            for one in shown
        },
    )


def _told(exchange: Exchange) -> Iterator[Told]:
    """Yields each message by itself, and each run of steps and narration as one."""
    for message, group in groupby(
        exchange.messages, lambda one: one.first.kind == "message" and one.first.form != "narration" and one
    ):
        yield _said(message) if message else _run(list(group))


def _said(message: Message) -> Told:
    first, numbers = message.first, tuple(passage.number for passage in message.passages)
    return Told(id=first.id, speaker=first.origin, text=message.text, numbers=numbers, is_typed=message.is_by_a_person)


def _run(steps: Sequence[Message]) -> Told:
    unfolded, firsts = tuple(map(_said, steps)), (one.first for one in steps if one.first.kind != "todo")
    return Told(
        id=unfolded[0].id,
        speaker=steps[0].first.speaker,
        steps=tuple(dict.fromkeys(one.text if one.form else shortened(one.text, STEP_CHARACTERS) for one in firsts)),
        unfolded=unfolded,
        numbers=tuple(number for one in unfolded for number in one.numbers),
    )
