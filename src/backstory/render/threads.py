"""Tells one piece of work from its request to how it stands. Every quotation is word for word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import groupby
from typing import NamedTuple

from backstory.core.exchanges import Exchange
from backstory.core.records import Memory
from backstory.render import wording
from backstory.text import checks, cues
from backstory.text.clean import shortened
from backstory.text.excerpts import excerpt
from backstory.text.sentences import sentences

# Limits in characters. A request this short is given whole, since it may be the verdict.
SHORT_REQUEST, REQUEST, ANSWER, REPLY, COMMAND = 220, 110, 150, 160, 110
MOST_COMMANDS = 10


class Quote(NamedTuple):
    memory: Memory
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Entry:
    """One exchange of a thread, or a note, a commit or the like."""

    exchange: Exchange | None
    quotes: tuple[Quote, ...] = ()  # With none, it is told in a line.
    standing: str = ""  # What has become of its work.
    answer: Exchange | None = None  # The next exchange, whose request is given unless it has its own entry.
    with_commands: bool = False

    @property
    def first(self) -> Memory:
        """Returns the memory whose id opens the entry."""
        return self.exchange.first if self.exchange else self.quotes[0].memory


def told(entries: Sequence[Entry], zone: tzinfo | None, wanted: Mapping[str, float]) -> str:
    """Returns a thread, the earliest entry first. It says what was left out between them, and after the last."""
    lines, day = list[str](), ""
    for entry, later in zip(entries, [*entries[1:], None], strict=True):
        before, day = day, f"{entry.first.said_at.astimezone(zone):%Y-%m-%d} "
        start = f"{'  Then' if lines else '-'} [{entry.first.short_id}] {day * (day != before)}"
        first, *rest = _lines(entry, wanted, is_last=later is None)
        lines += [start + first, *(f"  {one}" for one in rest)]
        lines += [f"  {one}" for one in _what_followed(entry, later.exchange if later else None)]
    return "\n".join(lines)


def _lines(entry: Entry, wanted: Mapping[str, float], *, is_last: bool) -> Iterator[str]:
    exchange, quotes = entry.exchange, list(entry.quotes)
    if exchange and exchange.first.form == "log":
        quotes = [one for one in quotes if not (one.memory.form == "log" and exchange.messages[0].has(one.memory))]
    if exchange and exchange.request and len(exchange.first.text) <= SHORT_REQUEST:
        whole = Quote(exchange.first, 0, len(exchange.first.text))
        quotes = [whole, *(one for one in quotes if one.memory != exchange.first)]
    elif exchange and not any(one.memory == exchange.first and not one.start for one in quotes):
        opening = wording.titled(exchange, REQUEST)
        yield f"{exchange.first.origin}: {opening}" if exchange.request else opening
    quotes.sort(key=lambda one: (one.memory.said_at, one.memory.number, one.start))
    for (_, origin), turn in groupby(quotes, lambda one: (one.memory.said_at, one.memory.origin)):
        yield f"{origin}: {_quoted(_joined(list(turn)))}"
    if exchange:
        reply = exchange.reply
        # Narration and a request say what was meant to happen, and only the reply what did.
        if reply and (is_last or not entry.quotes) and not any(reply.has(one.memory) for one in quotes):
            yield f"{reply.first.origin}, at the end: {excerpt(reply.text, REPLY, wanted)}"
        if exchange.question and not any(exchange.question in one.memory.text[one.start : one.end] for one in quotes):
            yield f"It ended by asking: {shortened(exchange.question, ANSWER)}"
        if entry.with_commands and (commands := _commands(exchange)):
            yield f"Ran: {commands}"
        if facts := [
            *wording.facts(exchange, most_files=0 if exchange.commits else 1),
            *filter(None, [entry.standing]),
        ]:
            yield f"({'; '.join(facts)})"
    elif entry.standing:
        yield f"({entry.standing})"


def _joined(quotes: Sequence[Quote]) -> str:
    """Joins quotations from one turn, with an ellipsis wherever something before or between them is left out."""
    text = ""
    for before, (memory, start, end) in zip([None, *quotes], quotes, strict=False):
        if before and before.memory == memory:
            gap = memory.text[before.end : start]
            text += " … " if gap.strip() else gap
        else:
            ended = before.memory.part + (before.end == len(before.memory.text)) if before else 0
            text += " … " if start or memory.part > ended else "\n"
        text += memory.text[start:end]
    return text + " …" * (end < len(memory.text))


def _what_followed(entry: Entry, next_shown: Exchange | None) -> Iterator[str]:
    if not (own := entry.exchange):
        return
    is_here = next_shown is not None and next_shown.first.document == own.first.document
    left_out = next_shown.place - own.place - 1 if next_shown and is_here else own.later
    if left_out and (answer := entry.answer) and answer.request:
        left_out -= 1
        text = answer.first.text
        yield f"Next [{answer.first.short_id}] {answer.first.origin}: " + (
            _quoted(text) if len(text) <= SHORT_REQUEST else verdict(text, ANSWER)
        )
    if left_out:
        where = "" if is_here else f" in conversation {own.first.document[:8]}"
        yield f"({left_out} {'more' if is_here else 'later'} exchange{'s' * (left_out > 1)}{where} not shown.)"


def verdict(answer: str, limit: int) -> str:
    """Shortens an answer. One that begins with a yes may end with a but, so its last reservation is kept."""
    start = wording.title(answer, limit)
    reserved = [one for one in sentences(answer)[1:] if cues.calls_it_off(one) or one.lower().startswith("but ")]
    return " … ".join([start, *(shortened(one, limit) for one in reserved[-1:] if one not in start)])


def _commands(exchange: Exchange) -> str:
    ran = (one.command for one in exchange.steps if one.command and one.outcome != "failed")
    acting = dict.fromkeys(shortened(checks.without_cd(one), COMMAND) for one in ran if not checks.only_looks(one))
    every, half = [f"`{one}`" for one in acting], MOST_COMMANDS // 2
    is_cut = len(every) > MOST_COMMANDS
    return ", ".join([*every[:half], f"({len(every) - MOST_COMMANDS} more)", *every[-half:]] if is_cut else every)


def _quoted(text: str) -> str:
    """Indents further lines, so that stored text cannot pose as another entry."""
    return "\n    ".join(one.rstrip() for one in text.strip().splitlines() if one.strip())
