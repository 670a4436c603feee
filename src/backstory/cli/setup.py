"""`backstory setup` and `backstory uninstall`."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from backstory import settings
from backstory.cli import common, doctor
from backstory.cli.common import Yes
from backstory.cli.demo import demo
from backstory.cli.recording import import_history
from backstory.daemon.client import Client, record_environment
from backstory.errors import BackstoryError
from backstory.home import Home
from backstory.hosts import HOSTS, host_named, settings_file, wiring
from backstory.hosts.base import Host
from backstory.hosts.settings_file import Change

app = typer.Typer()
Agents = Annotated[
    list[str] | None,
    typer.Option("--agent", help=f"Only this agent ({', '.join(HOSTS)}).", autocompletion=lambda: list(HOSTS)),
]


@app.command()
def setup(
    agents: Agents = None,
    history: Annotated[
        bool | None, typer.Option("--import/--no-import", help="Read past conversations, or do not offer to.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Connect Backstory to your coding agents."""
    home = Home.find()
    settings.load(home.settings)
    hosts = [host_named(name) for name in agents or ()] or [host for host in HOSTS.values() if host.is_installed()]
    if not hosts:
        titles = ", ".join(host.title for host in HOSTS.values())
        print(f"No coding agent was found (looked for {titles}). Install one and run `backstory setup` again.")
        print("Meanwhile, this is `backstory demo`.\n")
        demo()
        return
    changes = {host.title: settings_file.plan(host, wiring.command_for(host.name, home)) for host in hosts}
    _show_and_ask(changes, yes, "is connected already")
    record_environment(home)
    _apply(changes)
    doctor.fetch_model(home)
    for host in hosts:
        _offer_import(host, history, yes)
    print("\nChecking:")
    findings = doctor.examine(home, hosts, fetch=False)
    print("\n".join(map(str, findings)))
    if not all(finding.ok or finding.check == doctor.MODEL for finding in findings):
        raise typer.Exit(1)
    print("\nDone. Conversations that you start from now on are remembered.")


@app.command()
def uninstall(agents: Agents = None, yes: Yes = False) -> None:
    """Disconnect Backstory from your coding agents. Your memories stay."""
    hosts = [host_named(name) for name in agents or HOSTS]
    changes = {host.title: settings_file.plan(host, None) for host in hosts}
    _show_and_ask(changes, yes, "is not connected")
    _apply(changes)
    home = Home.find()
    if home.database.exists():
        with suppress(BackstoryError):  # A broken installation must still be removable.
            for host in hosts:
                Client(home).companion.unfollow(host.name)
    Client(home).stop()
    print(f"Your memories are in {home.root}. Delete that folder to remove them.")


def _show_and_ask(changes: dict[str, Change], yes: bool, unchanged: str) -> None:
    for title, change in changes.items():
        print(f"{title}: this changes {change.path}\n{change.diff()}" if change.needed else f"{title} {unchanged}.")
    if any(change.needed for change in changes.values()):
        sys.stdout.flush()
        common.confirm("Make this change?", yes, default=True)


def _apply(changes: dict[str, Change]) -> None:
    for change in changes.values():
        if change.needed:
            change.apply()
            print(f"Changed.{f' The original is in {change.backup}.' if change.backup.exists() else ''}")


def _offer_import(host: Host, wanted: bool | None, yes: bool) -> None:
    past = common.count(len(found := host.history()), f"past {host.title} conversation")
    if not found or wanted is False:
        return
    if wanted or (not yes and sys.stdin.isatty() and typer.confirm(f"Read your {past} now?", default=True)):
        import_history(host.name)
    else:
        print(f"`backstory import {host.name}` reads your {past}.")
