"""`backstory doctor`."""

import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

import typer

from backstory import hook
from backstory.capture.checkout import inspect
from backstory.cli import common
from backstory.cli.common import AsJson
from backstory.cli.models import keep_login
from backstory.cli.simulated_agent import SimulatedAgent, scratch_home
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.daemon.client import START_SECONDS, Client
from backstory.hosts import checkup, wiring
from backstory.hosts.base import Host
from backstory.hosts.known import HOSTS
from backstory.models import files

app = typer.Typer()
MODEL, LATE_DAYS = "model", 2


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    ok: bool
    detail: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{'WARN' if self.warning else 'ok  ' if self.ok else 'FAIL'}  {self.check}: {self.detail}"


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check everything, with a real write and read through the wired hook."""
    hosts = [host for host in HOSTS.values() if host.is_installed()]
    # An agent that is left unwired on purpose is no fault, as long as one is wired.
    wired = [host for host in hosts if wiring.is_connected(host, Home.find())]
    findings = examine(Home.find(), wired or hosts)
    hint = "It is not connected. `backstory setup --agent {}` connects it."
    findings += [
        Finding(host.title, True, hint.format(host.name), warning=True) for host in hosts if wired and host not in wired
    ]
    healthy = all(finding.ok for finding in findings)
    report = {"ok": healthy, "checks": [asdict(finding) for finding in findings]}
    common.show(as_json, report, "\n".join(map(str, findings)))
    if not healthy:
        raise typer.Exit(1)


def examine(home: Home, hosts: list[Host], *, fetch: bool = True) -> list[Finding]:
    daemon = Client(home)
    findings = []
    # Without these two, every later check would only repeat their error.
    for name, check in (("settings", _settings), ("database", _database)):
        findings.append(_run(name, partial(check, daemon)))
        if not findings[-1].ok:
            return findings
    if damage := daemon.recent_damage():
        findings.append(Finding("recovery", not damage[1], damage[0], warning=not damage[1]))
    findings.append(_run(MODEL, partial(_model, daemon, fetch)))
    if settings.load(home.settings).llm.provider:
        keep_login(home)
        findings.append(_run("llm", daemon.check_llm))
    findings.append(_run("capture", partial(_capture, daemon)))
    findings += [Finding("sharing", True, text, warning=True) for text in daemon.sharing(()).hindrances]
    findings += [Finding("upgrade", True, text) for text in daemon.status().upgrade_copies]
    if late := sum(week.late for week in daemon.given_by_week(LATE_DAYS)):
        told = f"{common.count(late, 'answer')} came too late for a prompt lately, as happens on a busy machine."
        findings.append(Finding("speed", True, f"{told} `backstory log` shows which.", warning=True))
    daemon.read_notes()
    if unread := common.unread(daemon.status().unread):
        findings.append(Finding("files", True, unread, warning=True))
    trial = cache(_trial)  # Every host runs the same program.
    findings += [_run(host.title, partial(_hook, daemon, host, trial)) for host in hosts]
    unseen = ((host, checkup.unseen_conversations(home, host)) for host in hosts if wiring.is_connected(host, home))
    findings += [Finding(host.title, True, text, warning=True) for host, text in unseen if text]
    here = inspect(Path(common.folder())).path
    findings += [Finding(host.title, True, text, warning=True) for host in hosts for text in host.reminders(here)]
    if not hosts:
        findings.append(Finding("agents", False, "None was found. Install one, then run `backstory setup`."))
    return findings


def fetch_model(home: Home) -> None:
    """Fetches the embedding model if it is missing, with a progress bar. A failure is reported and is not fatal."""
    name = settings.load(home.settings).embedder
    if not files.installed(home, name):
        common.note(f"Fetching the embedding model {name}.")
        try:
            files.fetch(home, name)
        except BackstoryError as error:
            common.note(str(error))


def _run(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except BackstoryError as error:
        return Finding(name, False, str(error))


def _settings(daemon: Client) -> str:
    current = settings.load(daemon.home.settings, hook.forwarded())
    off = [key for key in ("auto_recall", "auto_retain") if not settings.value_of(current, key)]
    return f"{daemon.home.settings}{''.join(f'; `{key}` is off' for key in off)}"


def _database(daemon: Client) -> str:
    daemon.verify_database()
    return f"{common.count(daemon.status().memories, 'memory', 'memories')} in {daemon.home.database}"


def _model(daemon: Client, fetch: bool) -> str:
    name = daemon.status().model
    if fetch:
        files.fetch(daemon.home, name)
    elif not files.installed(daemon.home, name):
        raise BackstoryError("Not here yet, so recall uses keywords only. `backstory doctor` tries again.")
    daemon.load_embedder()
    status = daemon.status()
    if not status.model_ready:
        raise BackstoryError(" ".join(status.problems) or "It is still loading. Try again in a minute.")
    return name


def _capture(daemon: Client) -> str:
    daemon.read_transcripts()
    if not daemon.sync():
        raise BackstoryError(" ".join(daemon.sharing(()).problems))
    status = daemon.status()
    state = "paused; `backstory resume` records again" if status.paused else "on"
    read = common.count(status.transcripts, "transcript")
    return f"{state}; {common.count(status.bad_lines, 'bad line')} in {read}"


def _hook(daemon: Client, host: Host, trial: Callable[[tuple[str, ...], Home], str]) -> str:
    program = checkup.wired_program(daemon.home, host, inspect(Path(common.folder())).top)
    return "; ".join([checkup.as_seen(daemon.home, host), *([trial(program, daemon.home)] if program else ())])


def _trial(program: tuple[str, ...], real: Home) -> str:
    """Tries the wired program as a hook starts it, on a scratch data folder so that the real one gets no trace."""
    word = secrets.token_hex(4)
    with scratch_home(real) as home:
        writer, reader = (SimulatedAgent((*program, "claude-code", str(home.root)), home.root.parent) for _ in range(2))
        writer.say("user", f"The lighthouse keeper's cat is called {word}.", datetime.now(UTC))
        writer.stop()
        if hook.await_daemon(
            str(home.root), hook.recorded_environment(str(home.root)), time.monotonic() + START_SECONDS
        ):
            Client(home).read_transcripts()
        if word not in reader.prompt("What is the lighthouse keeper's cat called?"):
            logged = home.log.read_text(encoding="utf-8").splitlines()[-1:] if home.log.exists() else []
            cause = reader.complaints or "".join(logged) or "no error was logged"
            raise BackstoryError(f"What went in through the hook did not come back ({cause}). Run `backstory setup`.")
    return "a trial turn written through the hook came back through it"
