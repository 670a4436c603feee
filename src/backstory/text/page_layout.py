"""Pages as people read them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backstory.core.guidance import Page
    from backstory.core.standings import StandingKind

_HANDBOOK: tuple[tuple[StandingKind, str, str], ...] = (
    ("decided", "Decisions", "What was decided in this project, and why?"),
    ("rejected", "Tried and dropped", "What was tried or proposed in this project, and then dropped?"),
    ("constraint", "Constraints", "Which rules and limits hold in this project?"),
    ("chore", "Chores", "How are this project's recurring jobs done?"),
    ("open", "Open", "What was put off in this project, and is still open?"),
)
STARTERS = {name: question for _, name, question in _HANDBOOK}
# A page with one of these questions belongs to the handbook, whatever its name.
HANDBOOK = {question: kind for kind, _, question in _HANDBOOK}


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
