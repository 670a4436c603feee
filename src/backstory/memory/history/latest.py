"""Finds the piece of work that each of the latest conversations has come to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Connection

from backstory.core.history import Work
from backstory.core.records import Step
from backstory.memory.history import work
from backstory.memory.history.requests import telling
from backstory.storage.history import queries
from backstory.storage.history.queries import Listed
from backstory.text import cues
from backstory.text.terms import telling_terms

A_BREAK, FEWEST_TERMS = timedelta(hours=3), 2
SPARE = 10  # Some conversations tell of no work, such as a plan that another carried out.


def pieces(db: Connection, bank_ids: Sequence[int], count: int) -> list[Work]:
    """Each is dated by its last request, and the latest comes first."""
    listed = queries.listed(db, ids := queries.latest_conversations(db, bank_ids, count + SPARE))
    asked, changes = {key: [one for one in listed[key] if one.has_request] for key in ids}, queries.changes(db, ids)
    found = []
    for key, every in asked.items():
        *earlier, last = _split(every, changes)
        stretch = work.Stretch(key, last, every, [one for piece in earlier for one in telling(piece, False)])
        found += [replace(one, at=last[-1].at) for one, _ in work.works(db, [stretch], as_said=False)]
    return sorted(found, key=lambda one: one.at, reverse=True)[:count]


def _split(requests: Sequence[Listed], changes: Mapping[int, Sequence[Step]]) -> list[list[Listed]]:
    found: list[list[Listed]] = [[]]
    for one in requests:
        if _begins_another(one, found[-1], changes):
            found.append([])
        found[-1].append(one)
    return found


def _begins_another(request: Listed, piece: Sequence[Listed], changes: Mapping[int, Sequence[Step]]) -> bool:
    """A request of substance does so after a break or a commit, or if it shares no word or file with the piece."""
    if request.is_routine or request.is_routine_later or not telling(piece, False):
        return False
    # An answer or a bare picture goes on with what came before.
    named = {term for term in telling_terms(request.text) if not term.isdigit()}
    if len(named) < FEWEST_TERMS or cues.assents(request.text) or cues.objects(request.text):
        return False
    done = [step for one in piece for step in changes[one.id]]
    if request.at - piece[-1].at >= A_BREAK or (done and done[-1].subject):
        return True
    files = {step.file for step in done} & {step.file for step in changes[request.id]}
    words = named.intersection(term for one in piece for term in telling_terms(one.text))
    return not (files or words)
