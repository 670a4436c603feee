"""What was done in some days: each conversation on each of its days, with what came of it."""

from collections.abc import Callable, Sequence
from datetime import datetime

from sqlalchemy import Connection

from backstory.core.history import Recap, Work
from backstory.memory.history import work
from backstory.storage import periods
from backstory.storage.history import queries
from backstory.storage.values import moment

OTHERS = 60
LOOKED_AT = 1000  # This many conversation days are searched for what was left open.
DayOf = Callable[[datetime], int]  # It numbers the days, which begin at the reader's midnights.


def recap(
    db: Connection,
    bank_ids: Sequence[int],
    since: datetime,
    until: datetime,
    day_of: DayOf,
    limit: int,
    only_open: bool,
    with_team: bool,
) -> Recap:
    active = periods.activity(db, bank_ids, since, until, with_team)
    days = list(dict.fromkeys((document_id, day_of(moment(at))) for document_id, at in active))
    if only_open:
        return _open(db, days, since, until, day_of, limit)
    works = tuple(_works(db, days[:limit], day_of))
    made = {step.subject for one in works for step in one.commits}
    start = works[-1].at if works and days[limit:] else since
    others = periods.commits_and_notes(db, bank_ids, start, until, max(OTHERS, limit), with_team)
    others = [one for one in others if one.text.partition("\n")[0] not in made]
    nearest = None if works or others else periods.nearest(db, bank_ids, since, with_team)
    return Recap(since=since, until=until, works=works, others=tuple(others), more=len(days[limit:]), nearest=nearest)


def _open(
    db: Connection, days: Sequence[tuple[int, int]], since: datetime, until: datetime, day_of: DayOf, limit: int
) -> Recap:
    works, seen = list[Work](), 0
    while seen < min(len(days), max(limit, LOOKED_AT)) and len(works) < limit:
        works += (one for one in _works(db, days[seen : seen + limit], day_of) if one.left_open)
        seen += limit
    return Recap(since=since, until=until, works=tuple(works), others=(), more=len(days[seen:]), nearest=None)


def _works(db: Connection, days: Sequence[tuple[int, int]], day_of: DayOf) -> list[Work]:
    listed = queries.listed(db, {document_id for document_id, _ in days})
    asked = {key: [one for one in some if one.has_request] for key, some in listed.items()}
    stretches = [
        work.Stretch(key, [one for one in asked[key] if day_of(one.at) == day], asked[key])
        for key, day in days
        if key in asked
    ]
    return [one for one, _ in work.works(db, stretches, as_said=False)]
