"""What was done in some days: each conversation on each of its days, with what came of it."""

from collections.abc import Sequence
from datetime import date, datetime, tzinfo

from sqlalchemy import Connection

from backstory.core.history import Recap, Work
from backstory.memory.history import work
from backstory.storage import periods
from backstory.storage.history import queries
from backstory.storage.values import moment

OTHERS = 60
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
    made = {step.subject for one in works for step in one.commits}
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


def _works(db: Connection, days: Sequence[tuple[int, date]], zone: tzinfo | None) -> list[Work]:
    listed = queries.listed(db, {document_id for document_id, _ in days})
    asked = {key: [one for one in some if one.has_request] for key, some in listed.items()}
    stretches = [
        work.Stretch(key, [one for one in asked[key] if one.at.astimezone(zone).date() == day], asked[key])
        for key, day in days
        if key in asked
    ]
    return [one for one, _ in work.works(db, stretches, as_said=False)]
