"""`backstory config`."""

import json
import sys
from contextlib import suppress
from typing import Annotated, get_origin

import typer

from backstory import hook
from backstory.cli import common
from backstory.cli.common import AsJson
from backstory.cli.models import choose_provider
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.daemon.client import Client
from backstory.hosts import watched

app = typer.Typer(help="Show and change the settings. A running daemon follows changes.")
Key = Annotated[str, typer.Argument(autocompletion=lambda: list(settings.KEYS))]


@app.callback(invoke_without_command=True)
def default(invocation: typer.Context, as_json: AsJson = False) -> None:
    if invocation.invoked_subcommand is None:
        list_settings(as_json)


@app.command("list")
def list_settings(as_json: AsJson = False) -> None:
    """Show every setting as it is in effect."""
    current = settings.load(Home.find().settings, hook.forwarded())
    if as_json:
        common.show(as_json, current.model_dump(mode="json"), "")
        return
    rows = [
        [key, json.dumps(settings.value_of(current, key), ensure_ascii=False), info.description or ""]
        for key, info in settings.KEYS.items()
    ]
    common.print_table(["Setting", "Value", "Meaning"], rows)


@app.command()
def get(key: Key, as_json: AsJson = False) -> None:
    """Show one setting."""
    value = settings.value_of(settings.load(Home.find().settings, hook.forwarded()), key)
    common.show(as_json, value, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


@app.command("set")
def set_value(key: Key, value: Annotated[str, typer.Argument(help="A list is a,b or TOML; a table is TOML.")]) -> None:
    """Change a setting. With - for the value, it is asked for or read from stdin."""
    if value == "-":
        value = typer.prompt(key, hide_input=True) if sys.stdin.isatty() else sys.stdin.read().strip()
    _change(key, value)


@app.command()
def unset(key: Key) -> None:
    """Return a setting to its default."""
    _change(key, None)


@app.command()
def path(as_json: AsJson = False) -> None:
    """Show where the settings file is."""
    common.show(as_json, {"path": str(Home.find().settings)}, str(Home.find().settings))


def _change(key: str, value: str | None) -> None:
    home = Home.find()
    home.prepare()
    if key == "llm.provider":
        choose_provider(home, value)
    elif get_origin(settings.KEYS[key].annotation if key in settings.KEYS else None) in (tuple, dict):
        _change_list(home, key, value)
    elif key == "auto_retain" and watched.since(home):
        _sweep(home)
        settings.change(home.settings, key, value)
        _sweep(home)
    else:
        settings.change(home.settings, key, value)


def _sweep(home: Home) -> None:
    """A host without hooks sends no event, so the daemon might never see that recording was off."""
    with suppress(BackstoryError):  # This may be the command that corrects the settings.
        Client(home).read_transcripts()


def _change_list(home: Home, key: str, value: str | None) -> None:
    """Replaces a list setting and says what it lost, since replacing is easily taken for adding."""

    def in_effect() -> list[str]:
        with suppress(BackstoryError):  # This may be the command that corrects the settings.
            if key == "retain.exclude":
                Client(home).status()  # The daemon notes when an exclusion begins or ends.
        with suppress(BackstoryError):
            return list(settings.value_of(settings.load(home.settings), key))
        return []

    before = in_effect()
    settings.change(home.settings, key, value)
    after = in_effect()
    if key == "retain.exclude":
        common.outlast_this_second()
    if dropped := [item for item in before if item not in after]:
        print(f"`{key}` no longer has {', '.join(dropped)}. It is now {', '.join(after) or 'empty'}.")
        if key == "retain.exclude":
            print("What was said there while it was excluded stays out. New turns there are recorded.")
