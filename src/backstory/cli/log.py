"""Commands that show what agents are told."""

import textwrap
from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, client
from backstory.core.listings import LogEntry
from backstory.core.records import Memory
from backstory.server import wire

app = typer.Typer()


@app.command()
def primer(as_json: AsJson = False) -> None:
    """Show where work stood on this branch, as Markdown."""
    client().read_transcripts()
    lines = [
        line if line.startswith("- ") else f"\n## {line.rstrip(':')}\n" for line in client().primer(common.folder())
    ]
    text = "\n".join(["# Where work stood", *lines]) if lines else ""
    common.show(as_json, {"primer": text}, text or "No conversation has been recorded here yet.")


@app.command()
def briefing(as_json: AsJson = False) -> None:
    """Show what a new conversation here would open with."""
    text = client().briefing(common.folder())
    common.show(as_json, {"context": text}, text or "There is nothing to say yet.")


@app.command()
def log(
    conversation: Annotated[str, typer.Option(help="Only this conversation's.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=5000, help="How many.")] = 10,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Show what agents were given lately, or why they were given nothing."""
    entries = client().log(common.scope(bank).own, conversation, limit)
    text = "\n\n".join(map(_entry, reversed(entries)))
    common.show(as_json, {"items": list(map(wire.log_entry, entries))}, text or "No agent has asked here yet.")


def _entry(entry: LogEntry) -> str:
    heading = f"{entry.at.astimezone():%Y-%m-%d %H:%M}  {entry.conversation[:8]}  {entry.occasion}"
    asked = entry.prompt or entry.call
    outcome = f"{entry.tokens} tokens" if entry.tokens else "Nothing"
    given = [textwrap.indent(entry.text, "  ")] if entry.text else [_as_now(entry, one) for one in entry.memories]
    cause = [f"> {' '.join(asked.split())[:200]}"] if asked else []
    return "\n".join([heading, *cause, f"{outcome}, in {entry.milliseconds} ms. {entry.why}", *given])


def _as_now(entry: LogEntry, memory: Memory) -> str:
    return common.line(memory) + " (edited since)" * bool(memory.edited_at and memory.edited_at > entry.at)
