"""What is wrong or switched off on this machine. `doctor`, `status` and the web page all show this one list."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from backstory import hook
from backstory.capture.checkout import inspect
from backstory.core.errors import BackstoryError
from backstory.core.findings import Finding, warning
from backstory.core.home import Home
from backstory.core.recording import Status
from backstory.daemon.client import Client
from backstory.hosts import checkup, wiring
from backstory.hosts.base import Host
from backstory.hosts.known import HOSTS

LATE_DAYS, KINDS_OF_TROUBLE = 2, 3


def connected(home: Home) -> list[Host]:
    return [host for host in HOSTS.values() if wiring.is_connected(host, home)]


def troubles(daemon: Client, status: Status, folder: str, hosts: Sequence[Host]) -> list[Finding]:
    """Looks, and tries nothing out. `folder` is empty for a bank that has no checkout."""
    found = daemon.switched_off(folder, hook.forwarded())
    found += [one for host in hosts for one in _of_a_host(daemon.home, host, folder)]
    if not hosts:
        remedy = "Nothing is recorded or recalled. Install an agent if there is none, and run `backstory setup`."
        found.append(Finding("agents", False, remedy, title="No agent is connected"))
    late, failed = sum(week.late for week in daemon.given_by_week(LATE_DAYS)), status.jobs.get("failed")
    said = {
        "recovery": [status.recovery],
        "sharing": daemon.sharing(()).hindrances,
        "files": [unread(status.unread)],
        "speed": [
            f"{late:,} answer{'s' * (late > 1)} came too late for a prompt lately, as happens on a busy machine. "
            "`backstory log` shows which." * bool(late)
        ],
        "jobs": [f"{failed:,} failed. `backstory jobs` says why." if failed else ""],
        "daemon": status.problems,
    }
    checks = {text: check for check, texts in reversed(said.items()) for text in texts if text}
    found += [warning(check, text) for text, check in checks.items() if text not in status.news]
    return [*found, *(Finding("news", True, text, title="News") for text in status.news)]


def unread(reasons: Sequence[str]) -> str:
    """Returns a message about the transcripts that were not read in full, or "" if there are none."""
    if not reasons:
        return ""
    examples = list({one.rpartition(": ")[2]: one for one in reversed(reasons)}.values())[::-1][:KINDS_OF_TROUBLE]
    more = f" `backstory status --json` lists all {len(reasons):,}." * (len(reasons) > len(examples))
    skipped = " ".join(f"Skipped {one}." for one in examples)
    return f"{skipped}{more} After a repair or an upgrade, `backstory import` tries again."


def _of_a_host(home: Home, host: Host, folder: str) -> Iterator[Finding]:
    checkout = inspect(Path(folder)) if folder else None
    try:
        checkup.wired_program(home, host, checkout.top if checkout else None)
    except BackstoryError as error:
        yield Finding(host.title, False, str(error), title=f"{host.title} is not connected")
    else:
        if unseen := checkup.unseen_conversations(home, host):
            yield warning(host.title, unseen, f"{host.title} goes unrecorded")
    for text in host.reminders(checkout.path if checkout else home.root):
        yield warning(host.title, text, host.title)
