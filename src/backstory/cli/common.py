"""What the commands share: options, the daemon, and ways of printing and asking."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from backstory import settings
from backstory.daemon.client import Client
from backstory.errors import BackstoryError, NotFound
from backstory.home import Home
from backstory.records import Memory, Scope

if TYPE_CHECKING:
    from backstory.engine.engine import Engine

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
BankOption = Annotated[str | None, typer.Option("--bank", help="This bank instead of the current folder's.")]


def client() -> Client:
    return Client(Home.find())


@contextmanager
def operated() -> Iterator["Client | Engine"]:
    """A server's database, if the variable names one, or else this machine's own."""
    if url := os.environ.get("BACKSTORY_DATABASE_URL"):
        from backstory.engine.engine import Engine

        Home.find().prepare()
        with closing(
            Engine(Home.find(), settings.load(Home.find().settings).embedder, database_url=url, works=False)
        ) as engine:
            yield engine
    else:
        yield client()


def folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise BackstoryError("The current folder was deleted. Change to one that exists.") from None


def scope(bank: str | None) -> Scope:
    """The banks to read: the one named, which must exist, or the current folder's."""
    if bank is None:
        return client().companion.scope(folder())
    if bank not in [known.name for known in client().memories.banks()]:
        raise NotFound(f"There is no bank {bank!r}. `backstory bank list` shows the banks.")
    return Scope(bank=bank, own=(bank,), shared=())


def own_bank(found: Scope) -> str:
    if found.bank is None:
        raise BackstoryError("This folder is in `retain.exclude`, so it has no bank. Name one with --bank.")
    return found.bank


def bank_named(bank: str | None) -> str:
    """The one to write to."""
    return own_bank(scope(None)) if bank is None else bank


def moment(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise BackstoryError(f"{text!r} is not a time. Write it like 2026-04-01 or 2026-04-01T09:30:00Z.") from None


def confirm(question: str, yes: bool, *, default: bool = False) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BackstoryError(f"{question} There is no terminal to ask in; add --yes to agree.")
    typer.confirm(question, default=default, abort=True, err=True)


def show(as_json: bool, data: Any, text: str) -> None:
    print(json.dumps(data, indent=2) if as_json else text)


def note(text: str) -> None:
    """For the person, beside the data."""
    print(text, file=sys.stderr)


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def line(memory: Memory) -> str:
    text = memory.text.replace("\n", "\n    ")
    return f"{memory.short_id}  {memory.said_at.astimezone():%Y-%m-%d}  {memory.origin}: {text}"


def fields(values: Mapping[str, object]) -> str:
    width = max(map(len, values))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in values.items() if value not in (None, ""))


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 500).print(table)


def progress() -> Progress:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
