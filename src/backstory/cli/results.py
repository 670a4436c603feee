"""How `backstory recall --explain` prints what it found."""

from backstory.cli import common
from backstory.core.records import SHORT_ID, Hit, Recall
from backstory.text.entries import where

SIGNALS_SHOWN = 5


def explained(found: Recall, *, with_banks: bool) -> str:
    stages = ", ".join(f"{stage} {taken:.1f}" for stage, taken in found.milliseconds.items())
    summary = {
        **{name: " ".join(text.split()) for name, text in found.reading.items()},
        "candidates": ", ".join(f"{search} {count}" for search, count in found.candidates.items()),
        "milliseconds": f"{sum(found.milliseconds.values()):.1f}: {stages}",
    }
    entries = [f"{_entry(hit)}\n    {f'In {hit.memory.bank}. ' * with_banks}{_reasons(hit)}" for hit in found.hits]
    return "\n".join([common.fields(summary), "", *(entries or ["Nothing found."])])


def _entry(hit: Hit) -> str:
    later = f"\n    (See the later {hit.revised_by[:SHORT_ID]}.)" if hit.revised_by else ""
    return common.line(hit.memory) + f"\n    ({where(hit.memory)})" * bool(where(hit.memory)) + later


def _reasons(hit: Hit) -> str:
    searches = ", ".join(f"{search} #{rank}" for search, rank in hit.found_by.items())
    origin = f"the answer to {hit.answers[:SHORT_ID]}" if hit.answers else searches or "beside another result"
    largest = sorted(hit.signals.items(), key=lambda pair: -abs(pair[1]))[:SIGNALS_SHOWN]
    parts = ", ".join(f"{name} {part:+.1f}" for name, part in largest)
    return f"[score {hit.score:.1f}; {origin}; {parts}]".replace("; ]", "]")
