"""The screens that tell of work: the timeline, a conversation, a commit and a file."""

import calendar
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import accumulate
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Rule
from backstory.core.history import Opened, Why, Work
from backstory.core.listings import Erased
from backstory.core.records import YEARS, Filter, Kind, Memory
from backstory.render import markdown
from backstory.server.ui.view import Offset, Text, View, Viewer, Writer
from backstory.text import cues
from backstory.text.terms import Sought

router = APIRouter()
ENTRIES, MOST_ENTRIES, MOST_DAYS, EXCHANGES, PASSAGES = 15, 300, 31, 10, 50
FILES, COMMITS, MOST_COMMITS, MENTIONS, MENTIONS_COMPARED = 60, 25, 2000, 10, 60
_SAID: tuple[Kind, ...] = ("message", "note", "section", "fact", "observation")
_AT_A_LINE = re.compile(r":\d+\s*$")


def midnight(day: date) -> datetime:
    return datetime.combine(day, time()).astimezone()


def _midnights(first: date, last: date) -> list[datetime]:
    """The days are this process's, since the daemon may have been started in another time zone."""
    return [midnight(first + timedelta(days=later)) for later in range((last - first).days + 1)]


def day_named(text: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text.strip())).year in YEARS:
            return day
    raise BackstoryError("Write a date like 2026-04-01, between the years 1900 and 2999.")


@router.get("/timeline")
def timeline(view: Viewer, day: str = "") -> Response:
    """The chosen day, and as many whole days before it as fill a page."""
    own = view.scope.own
    now = datetime.now().astimezone()
    last = (view.service.last_before(own, now + timedelta(days=1)) or now).astimezone().date()
    try:
        chosen = day_named(day) if day else last
    except BackstoryError as error:
        view, chosen = view.refusing("day", error), last
    first = chosen.replace(day=1)
    following = (first + timedelta(days=31)).replace(day=1)
    earliest = chosen - timedelta(days=MOST_DAYS - 1)
    shown = _midnights(earliest, following)
    counts = {at.date(): count for at, count in zip(shown, view.service.calendar(own, shown), strict=False) if count}
    days = sorted((one for one in counts if one <= chosen), reverse=True)
    totals = accumulate(counts[one] for one in days)
    start = next((one for one, total in zip(days, totals, strict=True) if total >= ENTRIES), earliest)
    found = view.service.timeline(own, _midnights(start, chosen + timedelta(days=1)), MOST_ENTRIES)
    by_day: dict[date, list[tuple[datetime, Work | Memory]]] = {}
    entries: list[tuple[datetime, Work | Memory]] = [(one.at, one) for one in found.works]
    entries += [(one.said_at, one) for one in found.others]
    for at, entry in sorted(entries, key=lambda pair: pair[0], reverse=True):
        by_day.setdefault(at.astimezone().date(), []).append((at, entry))
    return view.show(
        "timeline",
        typed=day if view.problems else chosen,
        chosen=chosen,
        weeks=calendar.Calendar().monthdatescalendar(chosen.year, chosen.month),
        months=(
            first - timedelta(days=1),
            following.replace(day=calendar.monthrange(following.year, following.month)[1]),
        ),
        counts=counts,
        by_day=by_day,
        is_cut_off=bool(found.more) or len(found.others) >= MOST_ENTRIES,
        earlier=view.service.last_before(own, midnight(start)),
    )


@router.get("/conversation")
def conversation(view: Viewer, name: str, at: str = "", q: str = "", offset: Offset = 0) -> Response:
    """With `at`, the page that has that memory. The words of the search `q` are highlighted."""
    marked = None
    with suppress(NotFound):
        marked = view.service.get(view.scope.banks, at) if at else None
    bank, number = (marked.bank, marked.number) if marked else (view.bank, None)
    rules: Sequence[Rule] = ()
    with suppress(NotFound):
        rules = view.service.rules_going_with(bank, name)
    about: dict[str, Any] = {"name": name, "owner": bank, "marked": marked, "rules": rules, "q": q}
    if opened := view.service.open_part(bank, name, EXCHANGES, offset, number):
        paging = (opened.skipped, EXCHANGES, opened.exchanges)
        resume = markdown.resume_command(opened) if view.site.machine else ""
        parents = view.service.documents(view.banks, name=opened.parent)[0] if opened.parent else []
        titles = view.service.titles([one.bank for one in parents], [opened.parent]) if parents else {}
        about |= {"resume": resume, "parents": parents, "titles": titles, "earlier": _marks_before(marked, opened, q)}
        return view.show("conversation", paging=paging, opened=opened, **about)
    listed = view.service.in_order(bank, name, PASSAGES, offset, number)
    paging, status = (listed.offset, PASSAGES, listed.total), 200 if listed.total else 404
    return view.show("document", status, paging=paging, listed=listed, **about)


def _marks_before(passage: Memory | None, opened: Opened, query: str) -> int | None:
    """Counts the highlighted words of a message that come before one of its passages. None: no message has it."""
    for told in (one for chapter in opened.chapters for run in chapter.told for one in run.unfolded or [run]):
        if passage and passage.number in told.numbers:
            return len(list(Sought(query).spans(told.text.partition(passage.text)[0])))
    return None


@router.post("/conversation")
def forget_conversation(view: Writer, name: Text) -> Response:
    erased = Erased()
    with suppress(NotFound):
        erased = view.service.erase_document([view.bank], name)
    return view.done(" ".join(["All of it is forgotten.", *remarks(view, erased)]), view.link("timeline"))


def remarks(view: View, erased: Erased) -> list[str]:
    """Returns the remarks on an erasure. A server's files are not its members' business, so they are left out."""
    return erased.remarks if view.site.machine else list(map(str, erased.rules))


@router.get("/commit")
def commit(view: Viewer, hash: str = "", subject: str = "", conversation: str = "", q: str = "") -> Response:
    found = view.service.commit(view.scope.banks, hash, subject, conversation)
    titles = view.service.titles(view.scope.banks, [found.step.document] if found.step else [])
    return view.show("commit", commit=found, titles=titles, q=q)


@router.get("/file")
def file(
    view: Viewer,
    path: Annotated[str, Query(max_length=1000)] = "",
    line: str = "",
    offset: Offset = 0,
    commits: Annotated[int, Query(ge=1, le=MOST_COMMITS)] = COMMITS,
) -> Response:
    found, naming, own = None, view.service.browse, view.scope.own
    try:
        found = _why_of_a_line(view, path, line.strip(), commits) if line.strip() else None
    except BackstoryError as error:
        view = view.refusing("line", error)
    try:
        found = found or (view.service.why_in(own, path, commits) if path.strip() else None)
    except BackstoryError as error:
        # A file that is not in the checkout may still have been talked about, or edited and put back.
        is_named = naming(view.scope.banks, Filter(), 1, entity=path.strip()).total and not _AT_A_LINE.search(path)
        is_known = is_named or path in view.service.files_edited(own)
        found = Why(file=path.strip(), missing=str(error) * bool(view.site.machine)) if is_known else None
        view = view if found else view.refusing("path", error)
    if found is None:
        return view.show("files", path=path, files=view.service.files_edited(own)[:FILES])
    said = naming(own, Filter(kinds=_SAID), max(MENTIONS_COMPARED, offset + MENTIONS), entity=found.file, holding=True)
    offset = min(offset, max(said.total - 1, 0) // MENTIONS * MENTIONS)
    best = sorted(said.items[:MENTIONS_COMPARED], key=_explains, reverse=True)
    shown = [*best, *said.items[MENTIONS_COMPARED:]][offset : offset + MENTIONS]
    has_git = any(one.change.commit for one in found.changes)
    return view.show(
        "file",
        why=found,
        line=line or found.line or "",
        said=shown,
        titles=view.service.titles(own, [one.document for one in shown]),
        paging=(offset, MENTIONS, said.total),
        stored=None if has_git else naming(own, Filter(kinds=("commit",)), commits, entity=found.file, holding=True),
        more=min(4 * commits, MOST_COMMITS),
    )


def _why_of_a_line(view: View, path: str, line: str, commits: int) -> Why:
    if not re.fullmatch(r"[0-9]{1,9}", line):
        raise BackstoryError("Write a line's number, such as 12.")
    found = view.service.why_in(view.scope.own, f"{path}:{line}", commits)
    if found.line is None:
        raise BackstoryError("No checkout here has this file, so these are the changes to all of it.")
    return found


def _explains(memory: Memory) -> int:
    return -1 if memory.form else cues.gives_a_cause(memory.text) + cues.warns(memory.text)
