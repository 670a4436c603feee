"""The first screen, and the log of what agents were told."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import groupby
from pathlib import Path

from fastapi import APIRouter, Response

from backstory.core import settings
from backstory.core.errors import BackstoryError, Conflict, NotFound
from backstory.core.history import Given
from backstory.daemon.client import Client
from backstory.hosts import checkup, wiring
from backstory.hosts.base import Host
from backstory.hosts.known import HOSTS
from backstory.server.ui.rules import listed_rules
from backstory.server.ui.view import Offset, Text, View, Viewer, Writer

router = APIRouter()
RECENT, RECENT_FOR, HABITS, DAYS, FAILED_JOBS, PER_PAGE = 5, timedelta(days=30), 3, 7, 5, 30


@dataclass(frozen=True, slots=True)
class Trouble:
    name: str
    remedy: str


@router.get("/")
def overview(view: Viewer) -> Response:
    service, own, now = view.service, view.scope.own, datetime.now().astimezone()
    machine = view.site.machine
    last = service.last_before(own, now + timedelta(days=1)) or now
    counted = {one.first_day: one for one in service.given_by_day(DAYS, own)}
    days = [str(now.date() - timedelta(days=back)) for back in reversed(range(DAYS))]
    failed, health = service.jobs(FAILED_JOBS, bank=view.bank, status="failed"), service.health()
    used = (row for row in service.usage(1) if view.access.reaches(row.bank))
    return view.show(
        "overview",
        troubles=_troubles(view, health["problems"], is_paused=health["paused"], has_failed=bool(failed)),
        agents={host.title: checkup.as_seen(machine.home, host) for host in _connected(view)} if machine else {},
        stats=next(iter(service.banks(view.bank)), None),
        recent=service.recap(own, last - RECENT_FOR, last + timedelta(seconds=1), None, RECENT, with_team=True),
        waiting=[one for one in listed_rules(view) if not one.in_force],
        habits=HABITS,
        week={date.fromisoformat(day): counted.get(day, Given(first_day=day)) for day in days},
        failed=failed,
        model=health | {"used": sum(row.input_tokens + row.output_tokens for row in used)},
    )


def _troubles(view: View, problems: list[str], *, is_paused: bool, has_failed: bool) -> list[Trouble]:
    found = [Trouble("Paused", "Nothing is being recorded. `backstory resume` records again.")] * is_paused
    if machine := view.site.machine:
        status = machine.status()
        problems = [*status.problems, *(f"A file was not read: {one}" for one in status.unread[:3])]
        found += [one for host in _connected(view) for one in _troubles_of(host, machine, view.bank)]
        if not _connected(view):
            found.append(Trouble("No agent is connected", "`backstory setup` connects the agents on this machine."))
        chosen = settings.load(machine.home.settings)
        for key, name in (("auto_retain", "Not recording"), ("auto_recall", "Agents are told nothing")):
            if not settings.value_of(chosen, key):
                found.append(Trouble(name, f"`backstory config set {key} true` turns that on again."))
    problems += ["A job has failed. It is listed below."] * has_failed
    return [*found, *(Trouble("Needs attention", problem) for problem in problems)]


def _connected(view: View) -> list[Host]:
    return [host for host in HOSTS.values() if view.site.machine and wiring.is_connected(host, view.site.machine.home)]


def _troubles_of(host: Host, machine: Client, bank: str) -> list[Trouble]:
    try:
        checkup.wired_program(
            machine.home, host, Path(folder) if bank and (folder := machine.checkout_of(bank)) else None
        )
    except BackstoryError as error:
        return [Trouble(f"{host.title} is not connected", str(error))]
    unseen = checkup.unseen_conversations(machine.home, host)
    return [Trouble(f"{host.title} goes unrecorded", unseen)] * bool(unseen)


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
    groups = [(name, list(some)) for name, some in groupby(entries[:PER_PAGE], key=lambda one: one.conversation)]
    return view.show(
        "told",
        groups=groups,
        titles=view.service.titles(view.scope.own, [name for name, _ in groups]),
        rules={name: rule for rule in listed_rules(view) for name in (rule.id, *rule.ids)},
        conversation=conversation,
        paging=(offset, PER_PAGE, offset + len(entries)),
    )
