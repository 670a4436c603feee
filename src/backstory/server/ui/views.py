"""The pages that show memory."""

from collections import Counter
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import accumulate, groupby
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from backstory.core.errors import BackstoryError
from backstory.core.records import YEARS, Filter, Hit
from backstory.server.ui import drawing
from backstory.server.ui.view import Viewer
from backstory.text.pages import path_of

router = APIRouter()
PER_PAGE, DAYS, GRAPH_MEMORIES, GRAPH_SIZE = 30, 90, 3000, 30
Offset = Annotated[int, Query(ge=0, le=10**9)]


def _midnight(day: str, days_on: int = 0) -> datetime | None:
    try:
        if day and date.fromisoformat(day).year not in YEARS:
            return None  # The year is still being typed.
        return datetime.combine(date.fromisoformat(day) + timedelta(days_on), time()).astimezone() if day else None
    except ValueError:
        raise BackstoryError(f"{day!r} is not a date. Write it like 2026-04-01.") from None


@router.get("/")
def overview(view: Viewer) -> Response:
    parts, today = view.parts, datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    stats, start = next((one for one in view.banks if one.name == view.bank), None), today - timedelta(days=DAYS - 1)
    by_day = parts.browsing.by_day([view.bank], start, DAYS)
    earlier = (stats.memories if stats else 0) - sum(by_day)
    totals = list(accumulate(by_day, initial=earlier))
    used = [row for row in parts.meter.usage(1) if not view.access.banks or view.access.reaches(row.bank)]
    return view.show(
        "overview",
        stats=stats,
        growth=drawing.growth(totals),
        totals=totals,
        start=start,
        jobs=Counter(parts.worker.counts(bank=view.bank)),
        failed=parts.worker.listed(5, bank=view.bank, status="failed"),
        health=parts.memories.health(),
        tokens=sum(row.input_tokens + row.output_tokens for row in used),
    )


@router.get("/search")
def search(
    view: Viewer,
    q: str = "",
    type: Literal["", "world", "experience", "observation"] = "",
    agent: str = "",
    author: str = "",
    tag: str = "",
    since: str = "",
    until: str = "",
    retracted: bool = False,
    offset: Offset = 0,
) -> Response:
    where = Filter(
        types=(type,) if type else (),
        agent=agent or None,
        author=author or None,
        tags=(tag,) if tag else (),
        since=_midnight(since),
        until=_midnight(until, 1),
    )
    given = {
        "q": q,
        "type": type,
        "agent": agent,
        "author": author,
        "tag": tag,
        "since": since,
        "until": until,
        "retracted": retracted,
    }
    if q.strip() and not retracted:
        found = view.parts.memories.recall(view.bank, q, max_tokens=2500, where=where, explain=True)
        hits, total, taken = list(found.hits[:PER_PAGE]), None, sum(found.milliseconds.values())
    else:
        listed = view.parts.browsing.memories(
            [view.bank], where, PER_PAGE, offset, holding=False if retracted else None, containing=q.strip()
        )
        hits, total, taken = (
            [Hit(memory=one, score=0, semantic=None, keyword=0) for one in listed.items],
            listed.total,
            None,
        )
    return view.show("search", hits=hits, total=total, taken=taken, given=given, offset=offset, per_page=PER_PAGE)


@router.get("/memory")
def memory(view: Viewer, id: str) -> Response:
    found = view.parts.browsing.provenance([view.bank], id)
    check = view.request.app.state.against_the_code
    code, related = check(found.memory) if check else None, view.parts.forgetting.related([view.bank], id)
    return view.show("memory", found=found, memory=found.memory, code=code, related=related)


@router.get("/conversation")
def conversation(view: Viewer, name: str, offset: Offset = 0) -> Response:
    found = view.parts.browsing.memories([view.bank], Filter(), 200, offset, document=name)
    return view.show("conversation", name=name, found=found, per_page=200)


@router.get("/told")
def log(view: Viewer, conversation: str = "") -> Response:
    entries = view.parts.browsing.log([view.bank], conversation, 60)
    # The personal bank, say, may be beyond this visitor's token.
    entries = [
        replace(one, memories=tuple(memory for memory in one.memories if view.access.reaches(memory.bank)))
        for one in entries
    ]
    groups = [(name, list(some)) for name, some in groupby(entries, key=lambda one: one.conversation)]
    return view.show("told", groups=groups, conversation=conversation)


@router.get("/timeline")
def timeline(view: Viewer, offset: Offset = 0) -> Response:
    found, total = view.parts.browsing.documents([view.bank], Filter(), PER_PAGE, offset)
    days = [list(some) for _, some in groupby(found, key=lambda one: one.ended_at.astimezone().date())]
    return view.show("timeline", days=days, total=total, offset=offset, per_page=PER_PAGE)


@router.get("/graph")
def graph(view: Viewer, entity: str = "") -> Response:
    nodes, edges = view.parts.browsing.graph([view.bank], entity or None, GRAPH_MEMORIES, GRAPH_SIZE)
    naming = view.parts.browsing.memories([view.bank], Filter(), 10, 0, entity=entity).items if entity else ()
    return view.show("graph", ring=drawing.ring(nodes, edges), entity=entity, naming=naming)


@router.get("/rules")
def rules(view: Viewer) -> Response:
    listed = view.parts.rulebook.listed([view.bank])
    return view.show(
        "rules", rules=[replace(rule, also_in=tuple(filter(view.access.reaches, rule.also_in))) for rule in listed]
    )


@router.get("/pages")
def pages(view: Viewer, id: str = "") -> Response:
    every = view.parts.pages.listed(view.bank)
    listed = sorted(((path_of(page, every), page) for page in every if page.kind != "folder"), key=lambda pair: pair[0])
    return view.show(
        "pages", listed=listed, page=view.parts.pages.get(view.bank, id) if id else listed[0][1] if listed else None
    )


@router.get("/reflect")
def reflect(view: Viewer, q: str = "") -> Response:
    """A link only fills in the question, since an answer may cost tokens."""
    return view.show("reflect", question=q, answer=None)


@router.get("/settings")
def settings(view: Viewer) -> Response:
    return view.show(
        "settings", profile=view.parts.profiles.get(view.bank), directives=view.parts.profiles.directives(view.bank)
    )
