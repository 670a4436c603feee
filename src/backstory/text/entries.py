"""A memory as one entry of a list: for an agent's context, a tool's result, a reflection and the command line."""

import re
from datetime import tzinfo

from backstory.core.records import SHORT_ID, Hit, Memory


def entry(memory: Memory, zone: tzinfo | None = None, *, layout: str = "- [{id}] {day} {origin}: {text}") -> str:
    # Later lines are indented, so that stored text cannot pose as another memory.
    text = "\n  ".join(line for line in memory.text.splitlines() if line.strip())
    day = f"{memory.said_at.astimezone(zone):%Y-%m-%d}"
    return layout.format(id=memory.short_id, day=day, origin=memory.origin, text=text)


def hit_entry(hit: Hit, zone: tzinfo | None = None) -> str:
    remarks = [
        where(hit.memory),
        " ".join(hit.caveat.split()),
        hit.revised_by and f"See the later [{hit.revised_by[:SHORT_ID]}].",
    ]
    return "\n  ".join([entry(hit.memory, zone), *(f"({remark})" for remark in remarks if remark)])


def where(memory: Memory) -> str:
    return f"in conversation {short_name(memory.document)}" if memory.exchange else ""


def short_name(conversation: str) -> str:
    """Shortens a random UUID. An id that begins with a time or a word stays whole, to be told from the next."""
    return conversation[:SHORT_ID] if re.match(r"[0-9a-f]{8}-[0-9a-f]{4}-[45]", conversation) else conversation
