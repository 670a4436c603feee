"""The first screen, and the log of what agents were told."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import groupby

from fastapi import APIRouter, Response

from backstory.core.errors import Conflict, NotFound
from backstory.core.findings import PAUSED, warning
from backstory.core.history import Given
from backstory.daemon import findings
from backstory.hosts import checkup
from backstory.server.ui.rules import listed_rules
from backstory.server.ui.view import Offset, Text, View, Viewer, Writer
from backstory.text.page_layout import HANDBOOK

router = APIRouter()
RECENT, OTHERS_FOR, HABITS, DAYS, FAILED_JOBS, PER_PAGE = 5, timedelta(days=30), 3, 7, 5, 30


@router.get("/")
def overview(view: Viewer) -> Response:
    service, own, now = view.service, view.scope.own, datetime.now().astimezone()
    machine = view.site.machine
    works = service.latest_work(own, RECENT)
    last = now if works else service.last_before(own, now + timedelta(days=1)) or now
    counted = {one.first_day: one for one in service.given_by_day(DAYS, own)}
    days = [str(now.date() - timedelta(days=back)) for back in reversed(range(DAYS))]
    failed, health = service.jobs(FAILED_JOBS, bank=view.bank, status="failed"), service.health()
    used = (row for row in service.usage(1) if view.access.reaches(row.bank))
    if machine:
        hosts = findings.connected(machine.home)
        troubles = findings.troubles(machine, machine.status(), _folder(view), hosts)
    else:
        said = [*[PAUSED] * health["paused"], *health["problems"], *["A job has failed."] * bool(failed)]
        hosts, troubles = [], [warning("server", text) for text in said]
    return view.show(
        "overview",
        troubles=troubles,
        agents={host.title: checkup.as_seen(machine.home, host) for host in hosts} if machine else {},
        stats=next(iter(service.banks(view.bank)), None),
        works=works,
        others=()
        if works
        else service.recap(own, last - OTHERS_FOR, last + timedelta(seconds=1), None, RECENT, with_team=True).others[
            :RECENT
        ],
        waiting=[one for one in listed_rules(view) if one.is_a_suggestion],
        habits=HABITS,
        handbook=[one for one in service.pages(view.bank) if one.question in HANDBOOK],
        week={date.fromisoformat(day): counted.get(day, Given(first_day=day)) for day in days},
        failed=failed,
        model=health | {"used": sum(row.input_tokens + row.output_tokens for row in used)},
    )


def _folder(view: View) -> str:
    """A folder that is excluded has no bank, so the page opens on another. It is still the one to tell of at first."""
    site = view.site
    is_the_start = view.bank == site.project or not (site.project or view.request.query_params.get("bank"))
    return site.folder if is_the_start or not site.machine else site.machine.checkout_of(view.bank)


@router.post("/jobs")
def retry_job(view: Writer, id: Text) -> Response:
    if not view.service.jobs(1, bank=view.bank, id=id):
        raise NotFound("That job is gone.")
    with suppress(Conflict):  # It is queued already.
        view.service.change_job(id, "retry")
    return view.done("The job is queued again.", view.link(""))


@router.get("/told")
def log(view: Viewer, conversation: str = "", offset: Offset = 0) -> Response:
    entries = view.service.log(view.scope.own, conversation, PER_PAGE + 1, offset)
    if view.access.banks:
        # The wording may quote the personal bank, which is beyond this visitor's token.
        entries = [
            replace(one, text=None, memories=tuple(said for said in one.memories if view.access.reaches(said.bank)))
            for one in entries
        ]
    rules = {name: rule for rule in listed_rules(view) for name in (rule.id, *rule.ids)}
    groups = [(name, list(some)) for name, some in groupby(entries[:PER_PAGE], key=lambda one: one.conversation)]
    return view.show(
        "told",
        groups=groups,
        titles=view.service.titles(view.scope.own, [name for name, _ in groups]),
        used_by=lambda entry: [rules[one] for one in entry.rule_ids if one in rules],
        marked=view.site.machine.marked_unhelpful(view.scope.banks) if view.site.machine else [],
        conversation=conversation,
        paging=(offset, PER_PAGE, offset + len(entries)),
    )
