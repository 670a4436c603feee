"""`backstory setup` and `backstory uninstall`."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from backstory.cli import common, doctor, notes
from backstory.cli.common import Yes
from backstory.cli.demo import demo
from backstory.cli.importing import import_history
from backstory.cli.models import offer_a_model
from backstory.cli.welcome import welcome
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.home import Home, write_atomically
from backstory.daemon.client import Client, record_environment
from backstory.hosts import settings_file, watched, wiring
from backstory.hosts.base import Host, Target
from backstory.hosts.known import HOSTS, host_named
from backstory.hosts.settings_file import Change

app = typer.Typer()
Agents = Annotated[
    list[str] | None,
    typer.Option("--agent", help=f"Only this agent ({', '.join(HOSTS)}).", autocompletion=lambda: list(HOSTS)),
]
Diff = Annotated[bool, typer.Option("--diff", help="Show each change line by line.")]


@app.command()
def setup(
    agents: Agents = None,
    history: Annotated[bool, typer.Option("--import/--no-import", help="Read your past conversations.")] = True,
    diff: Diff = False,
    obsidian: Annotated[Path | None, typer.Option(help="A vault or Markdown folder to recall from.")] = None,
    yes: Yes = False,
) -> None:
    """Connect Backstory to your coding agents."""
    home = Home.find()
    settings.load(home.settings)
    vaults = [str(notes.checked(obsidian))] if obsidian else []
    hosts = [host_named(name) for name in agents or ()] or [host for host in HOSTS.values() if host.is_installed()]
    if not hosts:
        titles = ", ".join(host.title for host in HOSTS.values())
        print(f"No coding agent was found (looked for {titles}). Install one and run `backstory setup` again.")
        print(_for_other_clients(home))
        print("Meanwhile, this is `backstory demo`.\n")
        demo()
        for vault in vaults:
            notes.add(Path(vault))
        return
    changes, problems = dict[str, list[Change]](), []
    for host in hosts:
        try:
            changes[host.title] = list(map(settings_file.to_wire, _targets(host, home, vaults)))
        except BackstoryError as error:
            problems.append(f"{host.title} is not connected. {error}")
    if not (hosts := [host for host in hosts if host.title in changes]):
        raise BackstoryError(" ".join(problems))
    past = {host: len(host.history()) for host in hosts} if history else {}
    reading = [
        f"{host.title}: read {common.count(number, 'past conversation')}." for host, number in past.items() if number
    ]
    hookless, watching = [host for host in hosts if not host.has_hooks], watched.since(home)
    reading += [
        f"{host.title}: watch its conversations from now on. It gets the tools, and nothing is injected."
        for host in hookless
        if host.name not in watching
    ]
    _show_and_ask(changes, reading, yes, diff, "add {} to {}", "is connected already")
    record_environment(home)
    places = {*_places(home), *((host.name, os.environ.get(host.variable, "")) for host in hosts)}
    write_atomically(
        home.wired, json.dumps(sorted((name, value and _in_full(value)) for name, value in places)).encode()
    )
    _apply(changes)
    watched.add(home, [host.name for host in hookless])
    # Access that the user had given already is not ours to take away again.
    edits = [change for some in changes.values() for change in some]
    new = [
        vault
        for vault in vaults
        if not any(json.dumps(vault, ensure_ascii=False) in (edit.before or "") for edit in edits)
    ]
    write_atomically(home.granted, json.dumps([*_granted(home), *new]).encode())
    doctor.fetch_model(home)
    for vault in vaults:
        notes.add(Path(vault))
    if any(past.values()):
        import_history(past)
    offer_a_model(home, yes)
    print("\nChecking:")
    findings = doctor.examine(home, hosts, fetch=False)
    print("\n".join(map(str, findings)))
    if problems:
        raise BackstoryError(" ".join(problems))
    if not all(finding.ok or finding.check in (doctor.MODEL, "llm") for finding in findings):
        raise typer.Exit(1)
    print(f"\n{_for_other_clients(home)}")
    if own := welcome():
        print(f"\n{own}")
    print("\nDone. Conversations that you start from now on are remembered.")


@app.command()
def uninstall(agents: Agents = None, diff: Diff = False, yes: Yes = False) -> None:
    """Disconnect Backstory from your coding agents. Your memories stay."""
    hosts = [host_named(name) for name in agents or HOSTS]
    home, changes, problems = Home.find(), dict[str, list[Change]](), []
    for host in hosts:
        targets = {one.path: one for one in _targets(host, home)}
        for value in (value for name, value in _places(home) if name == host.name and host.variable):
            with _variable(host.variable, value):
                targets |= {one.path: one for one in _targets(host, home)}
        changes[host.title] = []
        for target in targets.values():
            try:
                changes[host.title].append(settings_file.to_unwire(target))
            except BackstoryError as error:
                problems.append(str(error))
    _show_and_ask(changes, [], yes, diff, "remove {} from {}", "is not connected")
    _apply(changes)
    if watched.since(home):
        with suppress(BackstoryError):  # No hook has named the conversations of the last minute.
            Client(home).read_transcripts()
        watched.remove(home, [host.name for host in hosts])
    if home.database.exists():
        with suppress(BackstoryError):  # A broken installation must still be removable.
            for host in hosts:
                Client(home).unfollow(host.name)
    if not Client(home).is_served():
        Client(home).stop()
    if problems:
        raise BackstoryError("\n".join(problems))
    print(f"Your memories are in {home.root}. Delete that folder to remove them.")


@app.command(hidden=True)
def adopt() -> None:
    """For the plugin: let its hooks find this installation, and take in what they noted meanwhile."""
    home = Home.find()
    record_environment(home)
    doctor.fetch_model(home)
    Client(home).catch_up()


def _for_other_clients(home: Home) -> str:
    program, *arguments = wiring.installation("", home).mcp_command[:-2]
    entry = {"mcpServers": {"backstory": {"command": program, "args": arguments}}}
    return f"Any other MCP client takes this, started in the project's folder:\n{json.dumps(entry, ensure_ascii=False)}"


def _places(home: Home) -> list[tuple[str, str]]:
    return [(name, value) for name, value in json.loads(home.wired.read_bytes())] if home.wired.exists() else []


def _in_full(folder: str) -> str:
    return os.path.abspath(os.path.expanduser(folder))


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name, ""), value
    try:
        yield
    finally:
        os.environ[name] = before


def _granted(home: Home) -> list[str]:
    return list(json.loads(home.granted.read_bytes())) if home.granted.exists() else []


def _targets(host: Host, home: Home, vaults: Sequence[str] = ()) -> list[Target]:
    return host.targets(wiring.installation(host.name, home, [*_granted(home), *vaults]))


def _show_and_ask(
    changes: dict[str, list[Change]], reading: Sequence[str], yes: bool, diff: bool, wording: str, unchanged: str
) -> None:
    needed = [change for some in changes.values() for change in some if change.needed]
    for title, some in changes.items():
        places = defaultdict(list)
        for change in (one for one in some if one.needed):
            places[change.what, change.path.parent].append(change.path)
        parts = (wording.format(what, _tilde(os.path.commonpath(paths))) for (what, _), paths in places.items())
        print("\n".join(f"{title}: {part}." for part in parts) or f"{title} {unchanged}.")
    print("\n".join([*reading, "Nothing leaves this machine."]) + "\n" if reading else "", end="")
    diffs = "\n".join(f"\nThis changes {change.path}\n{change.diff()}" for change in needed)
    if diff:
        print(diffs)
    sys.stdout.flush()
    if (needed or reading) and not yes and not diff and sys.stdin.isatty():
        answer = typer.prompt("Go ahead? (d shows the changes line by line) [Y/n/d]", "y", show_default=False, err=True)
        if answer.lower() in ("y", "yes"):
            return
        if answer.lower() not in ("d", "diff"):
            raise typer.Abort
        print(diffs, flush=True)
    if needed or (reading and sys.stdin.isatty()):
        common.confirm("Make this change?", yes, default=True)


def _tilde(path: str) -> str:
    return f"~/{Path(path).relative_to(Path.home())}" if Path(path).is_relative_to(Path.home()) else path


def _apply(changes: dict[str, list[Change]]) -> None:
    for change in (change for some in changes.values() for change in some if change.needed):
        change.apply()
        if change.backup.exists():
            print(f"Changed {change.path}. The original is in {change.backup}.")
