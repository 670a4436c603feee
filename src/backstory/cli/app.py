"""Puts the commands together. Only the one that is run is imported."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from backstory import __version__
from backstory.core.errors import BackstoryError

# Each command with its module, or with the group in that module, and what it is for. `--help` shows the first section.
SECTIONS = {
    "Everyday commands": {
        "setup": ("setup", "Connect your coding agents, and read their history."),
        "recall": ("memories", "Search memory."),
        "recap": ("history", "Sum up a day, a week or any period."),
        "show": ("history", "Open a memory or a conversation whole."),
        "why": ("history", "Explain a file or a line."),
        "retain": ("memories", "Remember something."),
        "forget": ("forgetting", "Erase something for good."),
        "rule": ("rules:app", "See and change rules and learned habits."),
        "ui": ("serving", "Open the web page."),
        "status": ("recording", "See what is stored, and what is wrong."),
        "doctor": ("doctor", "Check that everything works."),
    },
    "What agents are given": {
        "briefing": ("log", "What a new conversation opens with."),
        "primer": ("log", "Where work stood on this branch."),
        "context": ("memories", "What a prompt would get, and why."),
        "log": ("log", "What was given lately."),
        "usage": ("learning", "Tokens injected, and tokens spent on a model."),
    },
    "What is stored": {
        "list": ("memories", "List memories."),
        "edit": ("forgetting", "Correct a memory."),
        "pause": ("recording", "Stop recording."),
        "resume": ("recording", "Record again."),
        "import": ("importing", "Read past conversations, Hindsight's banks or an export."),
        "export": ("archive", "Write a bank to a file."),
        "backup": ("archive", "Copy the database."),
        "restore": ("archive", "Put a backup back."),
        "notes": ("notes:app", "Recall from a folder of Markdown."),
        "bank": ("banks:app", "List, rename and delete banks."),
        "entity": ("directives:entities", "Files and names that memories mention."),
    },
    "Questions, best with a model": {
        "reflect": ("learning", "Answer a question from memory."),
        "page": ("pages:app", "Questions whose answers are kept current."),
        "learn": ("learning", "Let the model read earlier history."),
        "directive": ("directives:directives", "Instructions that every answer follows."),
        "jobs": ("learning:jobs_app", "Background jobs."),
    },
    "Teams and servers": {
        "connect": ("team", "Share this project's memory."),
        "push": ("team", "Share its earlier history too."),
        "disconnect": ("team", "Stop sharing."),
        "serve": ("serving", "Serve REST, MCP and the web page."),
        "token": ("serving:tokens", "Make and revoke a server's tokens."),
        "mcp": ("mcp", "Serve MCP on stdin and stdout."),
    },
    "Upkeep": {
        "config": ("config:app", "See and change settings."),
        "wait": ("recording", "Wait until background work is done."),
        "stop": ("recording", "End the background process."),
        "reindex": ("archive", "Rebuild the indexes."),
        "demo": ("demo", "Watch it work on an example."),
        "uninstall": ("setup", "Disconnect your agents."),
    },
    "Hindsight-compatible commands": {
        "memory": ("hindsight_verbs:memory", "Retain, recall and reflect."),
        "health": ("hindsight_verbs", "Check that a server answers."),
        "version": ("hindsight_verbs", "Show a server's version."),
    },
}
_PLACES = {name: place for section in SECTIONS.values() for name, (place, _) in section.items()} | {"adopt": "setup"}


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module, _, group = _PLACES[name].partition(":")
        found = getattr(importlib.import_module(f"backstory.cli.{module}"), group or "app")
        (holder := typer.Typer(rich_markup_mode=None)).add_typer(found, name=name if group else None)
        return typer.main.get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


class _Group(TyperGroup):
    def __init__(self, **given: Any) -> None:
        given["commands"] = _Commands()
        super().__init__(**given)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, section in islice(SECTIONS.items(), None if ctx.meta.get("help_all") else 1):
            with formatter.section(title):
                formatter.write_dl([(f"{name:<10}", purpose) for name, (_, purpose) in section.items()])

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        """Sees to Hindsight's `-o` and `-p`, which stand before the command. Only its own verbs look for them there."""
        name, command, rest = super().resolve_command(ctx, args)
        verb, depth = command, 0
        while isinstance(verb, TyperGroup) and rest[depth:] and rest[depth] in verb.commands:
            verb, depth = verb.commands[rest[depth]], depth + 1
        taken, output = {one.name for one in (verb.params if verb else ())}, ctx.params.get("output") or "pretty"
        if "output" in taken or ctx.resilient_parsing:
            return name, command, rest
        if ctx.params.get("profile"):
            ctx.fail(f"`{name}` works on this machine's memory, and not on a profile's server. Leave out --profile.")
        if output != "pretty" and (output != "json" or "as_json" not in taken):
            ctx.fail(f"`{name}` cannot print {output.upper()}. Leave out --output.")
        return name, command, [*rest[:depth], *["--json"] * (output == "json"), *rest[depth:]]


app = typer.Typer(
    cls=_Group,
    help="Long-term memory for coding agents.",
    epilog="`backstory --help-all` lists every command, and `backstory COMMAND --help` explains one.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"backstory {__version__}")
        raise typer.Exit


def _print_all_commands(invocation: typer.Context, asked: bool) -> None:
    if asked:
        invocation.meta["help_all"] = True
        print(invocation.get_help())
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
    help_all: Annotated[
        bool, typer.Option("--help-all", callback=_print_all_commands, is_eager=True, help="Show every command.")
    ] = False,
    output: Annotated[Literal["pretty", "json", "yaml"] | None, typer.Option("--output", "-o", hidden=True)] = None,
    profile: Annotated[str | None, typer.Option("--profile", "-p", hidden=True)] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", hidden=True)] = False,
) -> None:
    pass


def _flush() -> None:
    """Leaves the command's exit status as it is if the reader, such as `head`, has had enough."""
    try:
        print(end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    gc.set_threshold(50_000)  # Imports make many objects, and no garbage.
    try:
        try:
            app(prog_name="backstory")
        finally:
            _flush()
    except (BackstoryError, OSError) as error:
        sys.exit(f"backstory: {error}")
    finally:
        gc.freeze()  # Without this, exiting takes a tenth of a command's time.
