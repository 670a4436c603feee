"""The pages that code writes, a line for each standing, rule or change that was taken back. No model is called."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from backstory.core.guidance import Page, Rule
from backstory.core.records import SHORT_ID, Memory
from backstory.core.standings import StandingKind
from backstory.memory.learning.learner import Learner
from backstory.memory.learning.pages import MOST_PAGES
from backstory.render import wording
from backstory.storage import learning, memories, pages
from backstory.storage.history import lines, queries
from backstory.text.page_layout import HANDBOOK, STARTERS
from backstory.text.passages import count_tokens
from backstory.text.software_words import is_about_making_software

MOST_TOKENS, FRAME_TOKENS, MOST_READ, LONGEST_REQUEST = 1500, 130, 500, 90
_OF_THE_USER = re.compile(r"(?i)\b(?:me|my|myself|i am|i'm|i have)\b")
_WOULD_ADD: dict[StandingKind, str] = {
    "decided": "what was decided, and why",
    "rejected": "the ideas that were turned down, and why",
    "constraint": "the limits and outside facts that came up in conversation",
    "chore": "how each recurring job is done",
    "open": "what was put off. `backstory recap --open` lists what was put off in so many words",
}


class Line(NamedTuple):
    at: datetime
    text: str
    proof: str  # An id.
    sources: tuple[Memory, ...]

    def __str__(self) -> str:
        return f"- {self.at.astimezone():%Y-%m-%d} {self.text} [{self.proof[:SHORT_ID]}]"


def keep_current(learner: Learner, db: Connection, bank: str, bank_id: int, *, is_new: bool) -> None:
    """Has the handbook written again. Only a bank's first standings add its pages, so a removed one stays away."""
    known = pages.pages_of(db, bank_id)
    for page in (one for one in known if one.question in HANDBOOK):
        learner.store.expect_job(db, bank_id, "page", page.id, at_once=True)
    taken = {words.casefold() for one in known for words in (one.name, one.question)}
    for name, question in STARTERS.items() if is_new and len(known) + len(STARTERS) <= MOST_PAGES else ():
        if taken.isdisjoint([name.casefold(), question.casefold()]):
            learner.pages.save(bank, Page(name=name, question=question))


def written(learner: Learner, bank: str, bank_id: int, page: Page) -> tuple[str, list[Memory]]:
    """Returns a page's text, and the memories that it rests on. It has only this bank's own."""
    kind, sure = HANDBOOK[page.question], list(_rules(learner, bank, HANDBOOK[page.question]))
    with learner.store.database.reading() as db:
        found = learning.standings(db, memories.in_banks([bank_id]), MOST_READ, kind)
        sure += _taken_back(db, bank_id) if kind == "rejected" and not found else []
    read = [Line(one.memory.said_at, one.statement, one.memory.id, (one.memory,)) for one in found]
    room, parts, seen = min(page.max_tokens, MOST_TOKENS) - FRAME_TOKENS, [], list[Memory]()
    sections = {"On record:": sure, "A model's reading, as of each date. An id opens the words behind it:": read}
    for heading, some in ((heading, some) for heading, some in sections.items() if some):
        spare, kept = room // 2 * (some is sure and bool(read)), list[str]()
        for line in sorted(some, key=lambda one: one.at, reverse=True):
            if room - (size := count_tokens(f"{line}\n")) < spare:
                break
            room, kept, seen = room - size, [*kept, str(line)], [*seen, *line.sources]
        more = f"\n\n{len(some) - len(kept)} earlier ones did not fit. `recall` finds them." * (len(kept) < len(some))
        parts.append(f"{heading}\n\n" + "\n".join(kept) + more)
    if not learner.meter.has_model:
        parts.append(f"A model would add {_WOULD_ADD[kind]}. `backstory setup` offers one.")
    return "\n\n".join(parts) or "Nothing yet. `backstory learn` has the model read earlier history.", seen


def _rules(learner: Learner, bank: str, kind: StandingKind) -> Iterator[Line]:
    if kind in ("constraint", "chore"):
        for rule in (*learner.rulebook.rules([bank]), *learner.rulebook.lessons([bank])):
            if rule.in_force and _is_the_projects(rule) and (rule.kind == "mistake") == (kind == "chore"):
                trigger = f" (at `{rule.command or rule.path}`)" * bool(rule.confirmed and (rule.command or rule.path))
                said = learner.store.database.read(memories.numbered, rule.sources)
                yield Line(rule.created_at, rule.wording + trigger, rule.id, tuple(said.values()))


def _is_the_projects(rule: Rule) -> bool:
    """A page may be committed, so of what the user merely said it has only how software is made."""
    is_impersonal = is_about_making_software(rule.wish) and not _OF_THE_USER.search(rule.wish)
    return rule.confirmed or rule.kind == "mistake" or is_impersonal


def _taken_back(db: Connection, bank_id: int) -> Iterator[Line]:
    exchanges, fates = queries.around_each(db, lines.with_lines_removed(db, bank_id, MOST_READ))
    by_id = {one.id: one for one in exchanges if one.request and not one.is_unhelpful}
    for key, fate in fates.items():
        made, undoing = by_id.get(key), by_id.get(fate.undone_by or 0)
        if made and undoing and not fate.restored_by and fate.undone > lines.HALF * len(fate.lines):
            asked, answered = (wording.title(one.first.text, LONGEST_REQUEST) for one in (made, undoing))
            some = f"{fate.undone} of the {len(fate.lines)} lines" if len(fate.lines) > 1 else "the one line"
            text = (
                f"“{answered}” removed {some} that [{made.first.short_id}] "
                f"“{asked}” had added ({wording.some_of(sorted({file for file, _ in fate.lines}), 1)})."
            )
            yield Line(undoing.first.said_at, text, undoing.first.id, (made.first, undoing.first))
