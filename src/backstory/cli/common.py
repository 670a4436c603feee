"""What the commands share: options, the daemon, and ways of printing and asking."""

import json
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.home import Home
from backstory.core.records import Memory, Scope
from backstory.daemon.client import Client
from backstory.text.entries import entry

if TYPE_CHECKING:
    from rich.progress import Progress

    from backstory.service.operations import Service

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
BankOption = Annotated[str | None, typer.Option("--bank", help="This bank instead of the current folder's.")]


def client() -> Client:
    return Client(Home.find())


@contextmanager
def operated() -> Iterator["Service"]:
    """Yields the server database that BACKSTORY_DATABASE_URL names, or else this machine's own memory."""
    if url := os.environ.get("BACKSTORY_DATABASE_URL"):
        from backstory.service.operations import on_postgresql

        with on_postgresql(Home.find(), url, works=False) as service:
            yield service
    else:
        yield client()


def folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise BackstoryError("The current folder was deleted. Change to one that exists.") from None


def scope(bank: str | None) -> Scope:
    """Returns the banks to read: the one named, which must exist, or the current folder's."""
    if bank is None:
        return client().scope(folder())
    if bank not in [known.name for known in client().banks()]:
        raise NotFound(f"There is no bank {bank!r}. `backstory bank list` shows the banks.")
    return Scope(bank=bank, own=(bank,), shared=())


def own_bank(found: Scope) -> str:
    if found.bank is None:
        raise BackstoryError("This folder is in `retain.exclude`, so it has no bank. Name one with --bank.")
    return found.bank


def bank_named(bank: str | None) -> str:
    """Returns the bank to write to: the one named, or the current folder's."""
    return own_bank(scope(None)) if bank is None else bank


def confirm(question: str, yes: bool, *, default: bool = False) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BackstoryError(f"{question} There is no terminal to ask in; add --yes to agree.")
    typer.confirm(question, default=default, abort=True, err=True)


def show(as_json: bool, data: Any, text: str) -> None:
    print(json.dumps(data, indent=2) if as_json else text)


def show_long(as_json: bool, data: Any, text: str) -> None:
    """Prints a result. In a terminal the text is folded to the width, and paged if it is too tall."""
    if as_json or not sys.stdout.isatty():
        show(as_json, data, text)
        return
    import pydoc

    width, height = shutil.get_terminal_size()
    lines = [folded for line in text.splitlines() for folded in _folded(line, width)]
    (pydoc.pager if len(lines) >= height else print)("\n".join(lines))


def _folded(line: str, width: int) -> list[str]:
    hanging = " " * (len(line) - len(line.lstrip(" -")))
    folded = textwrap.wrap(
        line, width, subsequent_indent=hanging[: width // 2], break_long_words=False, break_on_hyphens=False
    )
    # A command must stay in one piece, to be copied.
    return [line] if len(line) <= width or line.startswith("Resume it:") else folded


def outlast_this_second() -> None:
    """Follows a change of what is recorded. Git counts whole seconds, and the next commit must count as later."""
    time.sleep(1.02 - time.time() % 1)  # The clock that git reads can lag by a tick.


def zone() -> str | None:
    return os.environ.get("TZ")


def note(text: str) -> None:
    """Prints a message for the person on stderr, apart from the data."""
    print(text, file=sys.stderr)


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def line(memory: Memory) -> str:
    return entry(memory, layout="{id}  {day}  {origin}: {text}")


def fields(values: Mapping[str, object]) -> str:
    width = max(map(len, values))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in values.items() if value not in (None, ""))


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 500).print(table)


def progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
