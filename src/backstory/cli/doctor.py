"""`backstory doctor`."""

import secrets
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache, partial

import typer

from backstory import hook
from backstory.cli import common
from backstory.cli.common import AsJson
from backstory.cli.models import keep_login
from backstory.cli.simulated_agent import SimulatedAgent, scratch_home
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.findings import Finding, warning
from backstory.core.home import Home
from backstory.daemon.client import START_SECONDS, Client
from backstory.daemon.findings import connected, troubles
from backstory.hosts import checkup
from backstory.hosts.base import Host
from backstory.hosts.known import HOSTS
from backstory.models import files

app = typer.Typer()
MODEL = "model"


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check everything, with a real write and read through the wired hook."""
    installed, wired = [host for host in HOSTS.values() if host.is_installed()], connected(Home.find())
    findings = examine(Home.find(), wired or installed)
    # An agent that is left unwired on purpose is no fault, as long as one is wired.
    hint = "It is not connected. `backstory setup --agent {}` connects it."
    findings += [warning(host.title, hint.format(host.name)) for host in installed if wired and host not in wired]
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
    daemon.read_notes()
    status = daemon.status()
    findings += [Finding("upgrade", True, text) for text in status.upgrade_copies]
    said = " ".join(one.detail for one in findings)
    found = [one for one in troubles(daemon, status, common.folder(), hosts) if one.detail not in said]
    trial = cache(_trial)  # Every host runs the same program.
    working = (host for host in hosts if all(one.ok for one in found if one.check == host.title))
    return [*findings, *(_run(host.title, partial(_hook, daemon, host, trial)) for host in working), *found]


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
    settings.load(daemon.home.settings, hook.forwarded())
    return str(daemon.home.settings)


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
    read = common.count(status.transcripts, "transcript")
    return f"{common.count(status.bad_lines, 'bad line')} in {read}"


def _hook(daemon: Client, host: Host, trial: Callable[[tuple[str, ...], Home], str]) -> str:
    program = checkup.wired_program(daemon.home, host, None)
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
