"""Pages as people read them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backstory.core.guidance import Page

STARTERS = {
    "Architecture": "How is this project structured: its main parts, its stack, and why they were chosen?",
    "Conventions": "Which conventions and rules must always be followed in this project, and what must never be done?",
    "Work in flight": "What did we do in the past 7 days, and what is still open?",
}


def lineage(page: Page, every: Sequence[Page]) -> list[str]:
    """Returns the names of a page's folders, followed by its own."""
    parent = next((other for other in every if other.id == page.parent), None)
    return [*(lineage(parent, every) if parent else ()), page.name]


def path_of(page: Page, every: Sequence[Page]) -> str:
    return "/".join(lineage(page, every))


def as_markdown(page: Page) -> str:
    refreshed = page.refreshed_at and page.refreshed_at.isoformat(timespec="seconds")
    fields = {"title": page.name, "description": page.question, "tags": page.tags, "timestamp": refreshed}
    front = "".join(f"{name}: {json.dumps(value, ensure_ascii=False)}\n" for name, value in fields.items())
    return f"---\n{front}---\n\n{page.answer or 'This page has not been written yet.'}\n"
