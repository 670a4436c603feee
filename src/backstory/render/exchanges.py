"""An exchange as one line, as a card or whole. Every quotation is word for word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby
from typing import Literal

from backstory.core.exchanges import Exchange, ExchangeLink
from backstory.core.history import Chapter, Told
from backstory.core.records import SHORT_ID, Hit, Memory
from backstory.render import wording
from backstory.render.wording import ENDING, ending, opening, summary
from backstory.text.clean import shortened
from backstory.text.excerpts import excerpt
from backstory.text.forms import is_a_report
from backstory.text.passages import PASSAGE_CHARACTERS, glimpse

Size = Literal["line", "long line", "card"]
# The limits in characters, first for a line and then for a card.
REQUEST, QUOTE = (70, 120), (130, PASSAGE_CHARACTERS)
LONG_LINE, STEP_CHARACTERS, MOST_REMOVALS = 420, 160, 3
SURE = 0.4  # Below this chance, a card may quote half as much.
# How a link reads from its later exchange, and from its earlier one.
_LINKS = {
    "fork": ("Forked from", "Forked into"),
    "plan": ("Implements the plan of", "Its plan went on in"),
    "removal": ("Removed {} added by", "Lost {} to an edit in"),
}


@dataclass(frozen=True, slots=True)
class Card:
    hits: Sequence[Hit]  # The passages that matched, best first.
    exchange: Exchange | None  # None: a note, a commit or the like.

    @property
    def first(self) -> Memory:
        """Returns the memory whose id opens the card."""
        return self.exchange.first if self.exchange else self.hits[0].memory

    @property
    def is_reasoned(self) -> bool:
        """Tells whether the text to quote is prose, unlike a list of changes, which can be cut anywhere."""
        said, reply = self.hits[0].memory, self.exchange and self.exchange.reply
        return not is_a_report((reply.first if reply and said == self.first else said).text)

    @property
    def memories(self) -> list[Memory]:
        """Returns the memories that need not be given again to anyone who has seen this card."""
        reply = self.exchange.reply if self.exchange else None
        found = [self.first, *(hit.memory for hit in self.hits), *([reply.first] if reply else [])]
        return list({memory.id: memory for memory in found}.values())


@dataclass(frozen=True, slots=True)
class Renderer:
    wanted: Mapping[str, float]  # The prompt's terms, by weight.
    zone: tzinfo | None
    held: frozenset[int]
    looks_back: bool
    opened_by: Mapping[str, str]  # Maps the id of each passage to the id of its card.

    def rendered(self, card: Card, size: Size) -> str:
        """Returns the card's text at this size, or an empty string if it has nothing to add."""
        first, exchange, matched = card.first, card.exchange, [hit.memory for hit in card.hits]
        in_full = size != "line"
        start = f"- [{first.short_id}] {first.said_at.astimezone(self.zone):%Y-%m-%d}"
        if exchange is None or (all(one.has(first) for one in exchange.messages) and not first.interrupted):
            if exchange and first.text.endswith("?"):
                return ""  # A question without its answer.
            limit = 4 * PASSAGE_CHARACTERS if in_full else REQUEST[0] + QUOTE[0]
            quotes = (excerpt(memory.text, limit, self.wanted) for memory in matched[: 1 + in_full])
            lines = [f"{start} {first.origin}: {' … '.join(quotes)}"]
        elif glimpse(first.fingerprint) in self.held:
            matched = [*matched, *([exchange.reply.first] if exchange.reply and matched == [first] else [])]
            briefed = [line(exchange)]
            quotes = (excerpt(one.text, QUOTE[1], self.wanted, briefed) for one in matched)
            said = [f"{one.origin}: {quote}" for one, quote in zip(matched, quotes, strict=True) if quote]
            lines = [f"{start} {said[0]}", *said[1:]] if said else []
        elif size == "card":
            lines = self._card(start, exchange, card)
        else:
            longest = QUOTE[0] if not in_full else QUOTE[1] if self.looks_back else LONG_LINE
            lines = [f"{start} {line(exchange, matched[0], self.wanted, longest)}"]
        return "\n  ".join([*lines, *self._remarks(card, in_full)]) if lines else ""

    def _card(self, start: str, exchange: Exchange, card: Card) -> list[str]:
        first, matched = exchange.first, [hit.memory for hit in card.hits]
        longest = QUOTE[1] if self.looks_back or card.is_reasoned or card.hits[0].chance >= SURE else QUOTE[1] // 2
        quoted = sorted((one for one in matched if one != first or not exchange.request), key=lambda one: one.number)
        is_the_match = exchange.request and first in matched
        request = excerpt(first.text, 2 * REQUEST[1], self.wanted) if is_the_match else opening(exchange, REQUEST[1])
        lines = [f"{start} {first.origin}: {request}" if exchange.request else f"{start} {request}"]
        lines += [f"{one.origin}: {excerpt(one.text, longest, self.wanted)}" for one in quoted]
        reply = exchange.reply
        if reply and not any(map(reply.has, quoted)):
            limit = ENDING if any(one.speaker == reply.first.speaker for one in quoted) else longest
            lines.append(f"{reply.first.origin}, at the end: {excerpt(reply.text, limit, self.wanted)}")
        if exchange.digest and self.looks_back:
            lines.append(f"In short, by a model: {exchange.digest.outcome}")
        return [*lines, f"Outcome: {ending(exchange)}"] if exchange.outcome != "answered" else lines

    def _remarks(self, card: Card, in_full: bool) -> list[str]:
        later = (self.opened_by[hit.revised_by][:SHORT_ID] for hit in card.hits if hit.revised_by)
        caveat = " ".join(card.hits[0].caveat.split()) if in_full else ""
        return [
            f"({remark})" for remark in dict.fromkeys([caveat, *(f"See the later [{one}]." for one in later)]) if remark
        ]


def line(
    exchange: Exchange, matched: Memory | None = None, wanted: Mapping[str, float] = {}, limit: int = QUOTE[0]
) -> str:
    """Returns one line with an exchange's request and its outcome."""
    reply, outcome = exchange.reply, wording.outcome(exchange)
    is_in_the_request = matched is not None and exchange.request is not None and exchange.request.has(matched)
    if matched and is_in_the_request:
        asked = excerpt(matched.text, limit, wanted if matched.part else {})
        said = excerpt(reply.text, limit - 40, wanted) if reply else ""
    else:
        asked = opening(exchange, REQUEST[0] + QUOTE[0] * (not (reply or matched or exchange.files)))
        said = excerpt(matched.text, limit, wanted) if matched else summary(exchange)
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
    telling = (one for one in exchange.messages if one.first.kind != "todo")
    for message, group in groupby(
        telling, lambda one: one.first.kind == "message" and one.first.form != "narration" and one
    ):
        some = list(group)
        first, numbers = some[0].first, tuple(passage.number for one in some for passage in one.passages)
        if message:
            yield Told(
                id=first.id, speaker=first.origin, text=message.text, numbers=numbers, is_typed=message.is_by_a_person
            )
        else:
            steps = (one.first.text if one.first.form else shortened(one.first.text, STEP_CHARACTERS) for one in some)
            yield Told(id=first.id, speaker=first.speaker, steps=tuple(dict.fromkeys(steps)), numbers=numbers)
