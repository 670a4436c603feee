"""An exchange or a conversation as it was written, in pages."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from backstory.core.errors import BackstoryError
from backstory.core.exchanges import Exchange, Message
from backstory.text.clean import shortened
from backstory.text.passages import passages

PAGE_CHARACTERS, STEP_CHARACTERS, MOST_STEPS = 24_000, 160, 12


def page_of(exchanges: Sequence[Exchange], page: int) -> str:
    pages = passages("\n\n".join(part for exchange in exchanges for part in _parts(exchange)), PAGE_CHARACTERS)
    if not 1 <= page <= len(pages):
        raise BackstoryError(f"There is no page {page}. Ask for one from 1 to {len(pages)}.")
    left = f"\n\n(Page {page} of {len(pages)}. Ask for page {page + 1} to read on.)" * (page < len(pages))
    return pages[page - 1] + left


def _parts(exchange: Exchange) -> Iterator[str]:
    first = exchange.first
    where = f"conversation {first.document[:8]}" + (f", on {first.branch}" if first.branch else "")
    yield f"## {first.said_at.astimezone():%Y-%m-%d %H:%M}, {where}: {exchange.outcome}"
    telling = (one for one in exchange.messages if one.first.form != "narration" and one.first.kind != "todo")
    for is_said, group in groupby(telling, lambda message: message.first.kind == "message"):
        some = list(group)
        yield from map(_said, some) if is_said else [_done(some)]


def _said(message: Message) -> str:
    # Indented, so that stored text cannot pose as another message.
    return f"[{message.first.short_id}] {message.first.origin}:\n  " + message.text.replace("\n", "\n  ")


def _done(steps: Sequence[Message]) -> str:
    lines = list(dict.fromkeys(f"- {shortened(step.first.text, STEP_CHARACTERS)}" for step in steps))
    earlier = [f"- ({len(lines) - MOST_STEPS} earlier steps)"] * (len(lines) > MOST_STEPS)
    return "\n".join([*earlier, *lines[-MOST_STEPS:]])
