"""What was done in some days: each conversation on each of its days, with what came of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, tzinfo

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange
from backstory.core.records import Step
from backstory.core.stories import Recap, Work
from backstory.memory.history import state, wording
from backstory.memory.history.assembling import chosen
from backstory.storage import exchanges, periods
from backstory.storage.tables import moment
from backstory.text import checks
from backstory.text.clean import shortened
from backstory.text.routine import is_routine

OTHERS, LONGEST_REQUEST, LONGEST_QUESTION = 60, 110, 200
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
    asked, listed, commits = exchanges.requests(db, ids), exchanges.listed(db, ids), exchanges.commits(db, ids)
    by_day = {
        (document_id, day): {
            time: text for time, text in asked[document_id].items() if moment(time).astimezone(zone).date() == day
        }
        for document_id, day in days
    }
    ends = {key: state.telling(some, True) or list(some)[:1] for key, some in by_day.items() if some}
    finals = {document_id: some[-1] for document_id, some in listed.items() if some}
    wanted = {(document_id, time) for (document_id, _), some in ends.items() for time in some} | set(finals.items())
    found = chosen(db, listed, wanted)
    for (document_id, day), times in ends.items():
        some = by_day[document_id, day]
        if shown := [found[key] for time in times if (key := (document_id, time)) in found]:
            final = found.get((document_id, finals[document_id])) if finals[document_id] in some else None
            work = _work(shown, some, [step for time, step in commits[document_id] if time in some], final)
            # A day of "commit" alone goes by what the conversation was about.
            subject = [] if state.telling(some, False) else state.telling(asked[document_id], False)
            about = [wording.title(asked[document_id][time], LONGEST_REQUEST) for time in subject]
            yield replace(work, request=" … ".join([*about, work.request]))


def _work(shown: Sequence[Exchange], asked: Mapping[int, str], commits: Sequence[Step], final: Exchange | None) -> Work:
    first, since = shown[0].first, shown[0].first.exchange or 0
    later = (text for time, text in asked.items() if time > since and not is_routine(text, has_begun=True))
    return Work(
        id=first.id,
        conversation=first.document,
        bank=first.bank,
        at=first.said_at,
        author=first.author,
        branch=shown[-1].messages[-1].first.branch,
        request=wording.titled(shown[0], LONGEST_REQUEST),
        outcome=wording.in_a_line(shown[0]),
        later=tuple(wording.title(text, LONGEST_REQUEST) for text in dict.fromkeys(later)) if shown[1:] else (),
        last_outcome=wording.in_a_line(shown[-1]) if shown[1:] else "",
        commits=tuple(Step(kind="command", commit=step.commit, subject=step.subject) for step in commits),
        left_open=tuple(_left_open(final)) if final and final.outcome != "undone" else (),
    )


def _left_open(final: Exchange) -> Iterator[str]:
    if final.digest and final.digest.left_open:
        yield final.digest.left_open
    elif final.question:
        yield shortened(final.question, LONGEST_QUESTION)
    elif final.outcome in ("interrupted", "planned", "proposed"):
        yield {"interrupted": "It was interrupted.", "planned": "A plan was approved, and not carried out."}.get(
            final.outcome, "A plan awaits an answer."
        )
    for failure in state.open_failures([final]):
        if failure.is_confirmed:
            yield f"`{shortened(checks.without_cd(failure.step.command), 60)}` was still failing."
    if items := state.open_items([final]):
        yield f"To do: {shortened('; '.join(items), LONGEST_QUESTION)}"
