"""Commands that read history back: `show`, `recap` and `why`."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, client
from backstory.core.errors import NotFound
from backstory.core.history import Opened
from backstory.core.records import NOTES, Memory
from backstory.render import markdown
from backstory.server import wire
from backstory.text import periods

app = typer.Typer()


@app.command()
def show(
    memory_id: Annotated[str, typer.Argument(metavar="ID", help="Any id that Backstory prints, or its start.")],
    page: Annotated[int | None, typer.Option(min=1, help="Only this page of a long one.")] = None,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Show a memory in its exchange, or a whole conversation."""
    opened = _opened(memory_id, bank)
    text = markdown.page_of(markdown.whole(opened), page) if page else markdown.whole(opened)
    data = wire.plain(opened, but="memory") | {"resume": markdown.resume_command(opened), "text": text}
    if memory := opened.memory:
        data, text = wire.memory(memory) | {"exchange": data}, f"{_about(memory)}\n\n{memory.text}\n\n{text}".rstrip()
    common.show_long(as_json, data, text)


def _opened(given: str, bank: str | None) -> Opened:
    try:
        return client().open(common.scope(bank).banks, given)
    except NotFound:
        # `recap --all` prints the ids of other projects.
        with suppress(NotFound):
            return client().open([] if bank else _every_bank(), given)
        raise


def _every_bank() -> list[str]:
    return [name for name in client().bank_names() if name != NOTES]


def _about(memory: Memory) -> str:
    ended = memory.true_until and f"{memory.true_until.astimezone():%Y-%m-%d %H:%M} ({memory.reason or 'superseded'})"
    about = {
        "id": memory.id,
        "bank": memory.bank,
        "speaker": memory.speaker,
        "time": f"{memory.said_at.astimezone():%Y-%m-%d %H:%M %Z}",
        "edited": memory.edited_at and f"{memory.edited_at.astimezone():%Y-%m-%d %H:%M %Z}",
        "type": f"{memory.type} ({memory.kind})",
        "agent": memory.agent,
        "conversation" if memory.agent else "document": memory.document,
        **{name: getattr(memory, name) for name in ("context", "branch", "author", "commit", "quote")},
        "true until": ended,
        "note": memory.metadata.get("path"),
        "files": ", ".join(memory.files),
        "tags": ", ".join(memory.tags),
    }
    return common.fields(about)


@app.command()
def recap(
    period: Annotated[
        list[str] | None, typer.Argument(help="Such as today, last week or since 2026-04-01. By default, seven days.")
    ] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Of every project.")] = False,
    only_open: Annotated[bool, typer.Option("--open", help="Only what was left open.")] = False,
    team: Annotated[bool, typer.Option("--team", help="Your teammates' work too.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="The most conversations.")] = 50,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Show conversations by the day, with their outcomes, commits and open questions, as Markdown."""
    since, until = periods.period(" ".join(period or ()), datetime.now(UTC))
    banks = _every_bank() if everywhere else common.scope(bank).own
    found = client().recap(banks, since, until, common.zone(), limit, only_open, team)
    common.show_long(as_json, wire.plain(found), markdown.recap(found, only_open=only_open))


@app.command()
def why(
    target: Annotated[str, typer.Argument(metavar="FILE[:LINE]")],
    limit: Annotated[int, typer.Option(min=1, max=500, help="The most commits.")] = 8,
    as_json: AsJson = False,
) -> None:
    """Show the commits and exchanges behind a file or a line, and the reasons given."""
    found = client().why(common.folder(), target, limit)
    common.show_long(as_json, wire.plain(found), markdown.why(found))
