"""Writes docs/commands.md, the table of settings and the list of MCP tools. A test checks that they are current."""

import json
import re
from pathlib import Path

import typer.main

from backstory.cli.app import app
from backstory.core import settings
from backstory.daemon import relay, tools

DOCS = Path(__file__).resolve().parent.parent / "docs"
HEADING = """# Commands

`backstory --help-all` lists these, and `backstory COMMAND --help` explains each option. `-o json` before a command is
the same as its `--json`. `backstory --install-completion` adds completion to your shell.
Commands on memories use the current folder's bank, or `--bank NAME`. A failure prints its cause and remedy, and exits
with 1; a mistyped command or option exits with 2.

| Command | What it does | Options |
|---|---|---|
"""


def rows(command, path):
    inner = getattr(command, "commands", {})
    if path and not command.hidden and (not inner or command.invoke_without_command):
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        words = [*path, *(one.name.upper() if one.required else f"[{one.name.upper()}]" for one in arguments)]
        options = [
            "/".join([max(one.opts, key=len), *one.secondary_opts]) for one in command.params if one not in arguments
        ]
        yield f"| `{' '.join(words)}` | {command.help} | {' '.join(f'`{option}`' for option in options)} |\n"
    for name, child in inner.items():
        yield from rows(child, [*path, name])


def settings_table():
    defaults = settings.Settings()
    variables = {key: f"`{name}`" for name, key in settings.VARIABLES.items()}
    lines = [
        f"| `{key}` | `{json.dumps(settings.value_of(defaults, key))}` | {info.description} "
        f"| {variables.get(key, '')} |\n"
        for key, info in settings.KEYS.items()
    ]
    return "| Setting | Default | Meaning | Variable |\n|---|---|---|---|\n" + "".join(lines).replace("`null`", "none")


def pages():
    written = (DOCS / "settings.md").read_text(encoding="utf-8")
    return {
        relay.TOOLS: json.dumps(tools.described(), indent=1) + "\n",
        DOCS / "commands.md": HEADING + "".join(rows(typer.main.get_command(app), [])),
        DOCS / "settings.md": re.sub(r"\| Setting \|.*\n(?:\|.*\n)+", lambda _: settings_table(), written),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
