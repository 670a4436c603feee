"""`backstory config`."""

import json
import sys
from typing import Annotated

import typer

from backstory import hook, settings
from backstory.cli import common
from backstory.cli.common import AsJson
from backstory.cli.learning import choose_provider
from backstory.home import Home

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
    else:
        settings.change(home.settings, key, value)
