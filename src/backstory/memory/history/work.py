"""Tells each piece of work as a colleague would: its title, what was committed, and how it ended."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection

from backstory.core.exchanges import CLOSING, Exchange, files_edited
from backstory.core.history import Work
from backstory.core.records import Step
from backstory.core.standings import Standing
from backstory.memory.history.loose_ends import Later, left_open
from backstory.memory.history.requests import telling
from backstory.render import standings, wording
from backstory.storage import learning
from backstory.storage.history import queries
from backstory.storage.history.queries import Listed
from backstory.storage.values import microseconds
from backstory.text.clean import shortened
from backstory.text.routine import subject
from backstory.text.terms import telling_terms

LONGEST_TITLE, MOST_STANDINGS = 150, 2000
_BY_WEIGHT = ("rejected", "decided", "cause", "constraint")
_A_CHORE = re.compile(r"(?i)chore|merge|bump|release|wip\b|revert|v?\d")


class Stretch(NamedTuple):
    """Some of a conversation's exchanges, and all of them."""

    conversation_id: int
    own: Sequence[Listed]
    every: Sequence[Listed]
    earlier: Sequence[Listed] = ()  # The requests that began other pieces of work, to which the host's title belongs.


def works(db: Connection, stretches: Sequence[Stretch], *, as_said: bool) -> Iterator[tuple[Work, list[Exchange]]]:
    """Yields each with its first and last request of substance. A plan and its implementation are one.

    With `as_said`, a model's titles and summaries are not used: an agent acts better on the very words.
    """
    if not (stretches := [one for one in stretches if one.own]):
        return
    ids = {one.conversation_id for one in stretches}
    about, changes = queries.described(db, ids), queries.changes(db, ids)
    about |= (
        queries.described(db, plans) if (plans := {one.planned_in for one in about.values()} - {None, *ids}) else {}
    )
    wanted = (row.id for one in stretches for row in (*telling(one.own, True), one.own[0], *one.own[-CLOSING:]))
    found = queries.by_id(db, list(dict.fromkeys(wanted)))
    shown = {key: replace(one, digest=None) for key, one in found.items()} if as_said else found
    since = min(one.own[0].at for one in stretches)
    later = {bank: Later(db, [bank], since) for bank in {one.bank_id for one in about.values()}}
    settled = learning.standings_in(db, ids, MOST_STANDINGS)
    for stretch in stretches:
        row, done = about[stretch.conversation_id], [step for one in stretch.own for step in changes[one.id]]
        made = [step for step in done if step.subject]
        told = [shown[one.id] for one in telling(stretch.own, True) or stretch.own[:1] if one.id in found]
        closing = [found[one.id] for one in stretch.own[-CLOSING:] if one.id in found]
        is_the_end, has_changed = stretch.own[-1] is stretch.every[-1], made or files_edited(done)
        is_handed_over = is_the_end and row.planned_for is not None
        if told and closing and (has_changed or not (is_handed_over or wording.is_pasted(told[0]))):
            title = _title(stretch, told[0], done, row, about)
            loose = (
                left_open(closing, f"{title} {wording.titled(told[0], LONGEST_TITLE)}", later[row.bank_id])
                if is_the_end and not is_handed_over
                else ()
            )
            last = [shown[one.id] for one in closing[: -1 if is_handed_over and closing[1:] else None]]
            ending = wording.how_it_ended(last, told[0], done)
            began = {microseconds(one.at) for one in stretch.own}
            own = [one for one in settled if one.memory.exchange in began and one.memory.bank == told[0].first.bank]
            more = {"ending": ending, "left_open": loose, "standings": _weightiest(own)}
            yield _work(stretch, told, made, title=title, row=row, **more), told


def _weightiest(own: Sequence[Standing]) -> tuple[str, ...]:
    kept = sorted((one for one in own if one.kind in _BY_WEIGHT), key=lambda one: _BY_WEIGHT.index(one.kind))
    return tuple(map(standings.in_a_line, kept))


def _title(stretch: Stretch, first: Exchange, done: Sequence[Step], row: Any, about: Mapping[int, Any]) -> str:
    """Prefers what was written as a title: the host's, a plan's or a commit's. The host's is of the first day."""
    opening = next(iter(telling(stretch.every, False)), stretch.own[0])
    given = row.title or (about[row.planned_in].title if row.planned_in in about else "")
    given = given or wording.heading(opening.text, LONGEST_TITLE)
    committed = _main_commit(first, done)
    if opening in stretch.own:
        return given or (not first.digest and shortened(committed, LONGEST_TITLE)) or _named(first)
    asked = _named(first) * first.asks_something(has_begun=True)
    return (
        (first.digest and asked)
        or shortened(committed, LONGEST_TITLE)
        or given * (not stretch.earlier)
        or asked
        or wording.title(opening.text, LONGEST_TITLE)
    )


def _named(exchange: Exchange) -> str:
    return exchange.digest.title if exchange.digest else wording.titled(exchange, LONGEST_TITLE)


def _main_commit(first: Exchange, done: Sequence[Step]) -> str:
    """Returns the subject of the commit that took in the most work and is most like the request."""
    asked, worth, start = set(telling_terms(subject(wording.titled(first, LONGEST_TITLE)))), dict[str, float](), 0
    for place, step in enumerate(done):
        if step.subject and not _A_CHORE.match(step.subject):
            shared = asked.intersection(telling_terms(step.subject))
            worth[step.subject] = math.log1p(len(set(files_edited(done[start:place])))) + math.log1p(len(shared))
        start = place if step.subject else start
    return max(worth, key=worth.__getitem__, default="")


def _work(stretch: Stretch, told: Sequence[Exchange], commits: Sequence[Step], *, row: Any, **more: Any) -> Work:
    first = told[0].first
    after = (
        one for one in stretch.own if one.at >= first.said_at and one.id != told[0].id and not one.is_routine_later
    )
    return Work(
        id=first.id,
        conversation=first.document,
        bank=first.bank,
        at=first.said_at,
        author=first.author,
        branch=told[-1].messages[-1].first.branch,
        pull_request=row.pull_request or "",
        request=_named(told[0]),
        outcome=wording.in_a_line(told[0]),
        later=tuple(wording.title(text, LONGEST_TITLE) for text in dict.fromkeys(one.text for one in after)),
        last_outcome=wording.in_a_line(told[-1]) if told[1:] else "",
        commits=tuple(commits),
        earlier=tuple(wording.title(one.text, LONGEST_TITLE) for one in stretch.earlier),
        **more,
    )
