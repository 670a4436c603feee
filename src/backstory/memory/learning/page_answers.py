"""Writes a page's answer again, if its evidence has changed."""

import hashlib
import re

from backstory.core.guidance import Job, Page, Reflection
from backstory.core.records import Filter, TagRule
from backstory.memory.learning import handbook, reflect
from backstory.memory.learning.learner import Learner
from backstory.storage import learning, pages
from backstory.text.page_layout import HANDBOOK

# Markdown would show __init__.py as init.py. The group is what is code already.
_LIKE_EMPHASIS = re.compile(r"(```.*?```|`[^`\n]*`)|(?<![\w./-])[\w./-]{0,200}?__\w+?__(?:[\w./-]*\w)?", re.DOTALL)


def write(learner: Learner, bank_id: int, job: Job) -> bool:
    """Writes the answer of the job's page. Returns whether it must be done again."""
    page = next((page for page in learner.pages.listed(job.bank) if page.id == job.subject), None)
    if page is None:
        return False
    if page.question in HANDBOOK:
        return not _from_the_handbook(learner, job.bank, bank_id, page)
    where = Filter(tag_rule=TagRule(test="all", tags=page.tags) if page.tags else None)
    question = reflect.Question(
        banks=[job.bank],
        text=page.question,
        budget="low",
        max_tokens=page.max_tokens,
        where=where,
        use_pages=False,
        purpose="pages",
    )
    found, has_model = reflect.evidence(learner, question, page.question), learner.meter.has_model
    rules = reflect.rules_for(learner, question)
    given = page.question, has_model, sorted(memory.id for memory in found), [rule.wording for rule in rules]
    basis = hashlib.sha256(repr(given).encode()).hexdigest()
    with learner.store.database.reading() as db:
        if basis == pages.basis(db, bank_id, page.id):
            return False

    def save(answer: Reflection, basis: str | None) -> bool:
        values = {"answer": _as_markdown(answer.text), "basis": basis, "refreshed_at": learner.store.clock()}
        with learner.store.database.writing() as db:
            return learning.unchanged(db, found) and pages.set_answer(db, bank_id, page.id, answer.seen, **values)

    evidence = reflect.as_recorded(found, rules, page.max_tokens)
    if not (has_model and (found or rules)):
        return not save(evidence, basis)
    if not page.answer:
        save(evidence, None)  # The evidence is saved first, in case the model fails.
    return not save(reflect.by_model(learner, question, found), basis)


def _from_the_handbook(learner: Learner, bank: str, bank_id: int, page: Page) -> bool:
    """Returns False if something was erased or edited while the page was being written."""
    rules = learner.rulebook.rules([bank])
    text, seen = handbook.written(learner, bank, bank_id, page)
    at = page.refreshed_at if _as_markdown(text) == page.answer else learner.store.clock()
    with learner.store.database.writing() as db:
        values = {"answer": _as_markdown(text), "basis": None, "refreshed_at": at}
        is_current = learning.unchanged(db, seen) and rules == learner.rulebook.rules([bank])
        return is_current and pages.set_answer(db, bank_id, page.id, [one.number for one in seen], **values)


def _as_markdown(text: str) -> str:
    return _LIKE_EMPHASIS.sub(lambda name: name[1] or f"`{name[0]}`", text)
