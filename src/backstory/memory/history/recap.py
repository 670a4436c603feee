"""What was done in some days: each conversation on each of its days, with what came of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, tzinfo

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange
from backstory.core.history import Recap, Work
from backstory.core.records import Step
from backstory.memory.history.requests import telling
from backstory.render import wording
from backstory.storage import periods
from backstory.storage.history import queries
from backstory.storage.history.queries import Listed
from backstory.storage.values import moment

OTHERS, LONGEST_REQUEST = 60, 110
LOOKED_AT = 1000  # This many conversation days are searched for what was left open.


def recap(
    db: Connection,
    bank_ids: Sequence[int],
    since: datetime,
    until: datetime,
    zone: tzinfo | None,
    limit: int,
    only_open: bool,
    with_team: bool,
) -> Recap:
    active = periods.activity(db, bank_ids, since, until, with_team)
    days = list(dict.fromkeys((document_id, moment(at).astimezone(zone).date()) for document_id, at in active))
    if only_open:
        return _open(db, days, since, until, zone, limit)
    works = tuple(_works(db, days[:limit], zone))
    made = {step.subject for work in works for step in work.commits}
    start = works[-1].at if works and days[limit:] else since
    others = periods.commits_and_notes(db, bank_ids, start, until, max(OTHERS, limit), with_team)
    others = [one for one in others if one.text.partition("\n")[0] not in made]
    nearest = None if works or others else periods.nearest(db, bank_ids, since, with_team)
    return Recap(since=since, until=until, works=works, others=tuple(others), more=len(days[limit:]), nearest=nearest)


def _open(
    db: Connection, days: Sequence[tuple[int, date]], since: datetime, until: datetime, zone: tzinfo | None, limit: int
) -> Recap:
    works, seen = list[Work](), 0
    while seen < min(len(days), max(limit, LOOKED_AT)) and len(works) < limit:
        works += (one for one in _works(db, days[seen : seen + limit], zone) if one.left_open)
        seen += limit
    return Recap(since=since, until=until, works=tuple(works), others=(), more=len(days[seen:]), nearest=None)


def _works(db: Connection, days: Sequence[tuple[int, date]], zone: tzinfo | None) -> Iterator[Work]:
    ids = {document_id for document_id, _ in days}
    listed, commits = queries.listed(db, ids), queries.commits(db, ids)
    by_day = {
        (document_id, day): [
            one for one in listed[document_id] if one.has_request and one.at.astimezone(zone).date() == day
        ]
        for document_id, day in days
    }
    ends = {key: telling(some, True) or some[:1] for key, some in by_day.items() if some}
    finals = (some[-1:] for some in listed.values())
    found = queries.by_id(db, list({one.id for some in (*ends.values(), *finals) for one in some}))
    for (document_id, day), told in ends.items():
        asked, every = by_day[document_id, day], listed[document_id]
        if shown := [found[one.id] for one in told if one.id in found]:
            final = found.get(every[-1].id) if every[-1] in asked else None
            made = [step for one in asked for step in commits[one.id]]
            work = _work(shown, asked[asked.index(told[0]) + 1 :], made, final)
            # A day of "commit" alone goes by what the conversation was about.
            subject = [] if telling(asked, False) else telling(every, False)
            about = [wording.title(one.text, LONGEST_REQUEST) for one in subject]
            yield replace(work, request=" … ".join([*about, work.request]))


def _work(shown: Sequence[Exchange], after: Sequence[Listed], commits: Sequence[Step], final: Exchange | None) -> Work:
    first, later = shown[0].first, dict.fromkeys(one.text for one in after if not one.is_routine_later)
    return Work(
        id=first.id,
        conversation=first.document,
        bank=first.bank,
        at=first.said_at,
        author=first.author,
        branch=shown[-1].messages[-1].first.branch,
        request=wording.titled(shown[0], LONGEST_REQUEST),
        outcome=wording.in_a_line(shown[0]),
        later=tuple(wording.title(text, LONGEST_REQUEST) for text in later) if shown[1:] else (),
        last_outcome=wording.in_a_line(shown[-1]) if shown[1:] else "",
        commits=tuple(commits),
        left_open=tuple(wording.left_open(final)) if final and final.outcome != "undone" else (),
    )
