"""Commands on memories."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from backstory import hook
from backstory.cli import common, results
from backstory.cli.common import AsJson, BankOption, client, count
from backstory.core.errors import BackstoryError
from backstory.core.records import Budget, Filter, MemoryType, Reranker, Situation
from backstory.server import wire
from backstory.text.times import parsed_time

app = typer.Typer()
MemoryId = Annotated[str, typer.Argument(metavar="ID", help="A memory's id, or the start of it.")]
# This allows four bytes for each character of the longest text that the service takes.
_MOST_BYTES = 8_000_000


def given_text(text: str | None, file: Path | None = None) -> str:
    """Returns the text from the argument, the file or stdin."""
    if text not in (None, "-"):
        if file is not None:
            raise BackstoryError("Give either text or --file, not both.")
        return str(text)
    if file is None and text is None and sys.stdin.isatty():
        raise BackstoryError("Give the text as an argument, or pipe it in.")
    source = file or "The input"
    try:
        with file.open("rb") if file else sys.stdin.buffer as stream:
            data = stream.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise BackstoryError(f"{source} is over {_MOST_BYTES:,} bytes. Send it in parts.")
        if b"\0" in data:
            raise BackstoryError(f"{source} has NUL bytes, so it is binary or UTF-16. Save it as UTF-8.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise BackstoryError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError:
        raise BackstoryError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None


def _check_conversation(content: str) -> None:
    if re.match(r'\s*\[\s*\{\s*"(?:role|content)"', content):
        try:
            json.loads(content)
        except ValueError as error:
            raise BackstoryError(
                f"That looks like a conversation, but is not valid JSON: {error}. Correct it."
            ) from None


@app.command()
def retain(
    text: Annotated[str | None, typer.Argument(help="What to remember. Without it, stdin is read.")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="Read this UTF-8 file.")] = None,
    personal: Annotated[bool, typer.Option("--personal", help="Recall it in every project.")] = False,
    at: Annotated[str | None, typer.Option(help="When it was said, if not now.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag. Can be repeated.")] = None,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Remember a text, a file or stdin."""
    if personal and bank is not None:
        raise BackstoryError("Give either --personal or --bank, not both.")
    content = given_text(text, file)
    _check_conversation(content)
    if bank is None:
        scope = common.scope(None)
        bank = scope.personal if personal else common.own_bank(scope)
    done = client().retain(bank, content, at=parsed_time(at), tags=tag or (), context=file.name if file else None)
    client().tie_to_the_code(common.folder(), done)
    stored = done.memory_ids[0][:8] if len(done.memory_ids) == 1 else count(len(done.memory_ids), "memory", "memories")
    common.show(as_json, wire.retained(done), f"Retained {stored} in {done.bank}.")


@app.command()
def recall(
    query: Annotated[list[str], typer.Argument(help="What to look for.")],
    max_tokens: Annotated[int | None, typer.Option(min=0, help="The most text to return.")] = None,
    budget: Annotated[Budget | None, typer.Option(help="How deep to search.")] = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="world, experience or observation.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only with this tag. Can be repeated.")] = None,
    since: Annotated[str | None, typer.Option(help="Only what was said at or after this time.")] = None,
    until: Annotated[str | None, typer.Option(help="Only what was said before this time.")] = None,
    at: Annotated[str | None, typer.Option(help="The time of asking, if not now.")] = None,
    reranker: Annotated[Reranker | None, typer.Option(help="What orders the results.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show how each result was found.")] = False,
    everywhere: Annotated[bool, typer.Option("--all", help="Search every project, and name each result's.")] = False,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Search memory, and print the threads of work that it finds."""
    where = Filter(
        types=cast("tuple[MemoryType, ...]", tuple(types or ())),
        tags=tuple(tag or ()),
        since=parsed_time(since),
        until=parsed_time(until),
    )
    if everywhere and bank is not None:
        raise BackstoryError("Give either --all or --bank, not both.")
    asked = (client().bank_names() if everywhere else common.scope(bank).banks, given_text(" ".join(query)))
    options: dict[str, Any] = {
        "budget": budget,
        "variables": hook.forwarded(),
        "reranker": reranker,
        "only_here": everywhere,  # A query about one project must not go to another's server.
        "where": where,
        "situation": Situation(now=parsed_time(at), zone=hook.forwarded().get("TZ")),
        **({} if max_tokens is None else {"max_tokens": max_tokens}),
    }
    if as_json or explain:
        found = client().recall(*asked, explain=explain, **options)
        listed = wire.recall(found, trace=explain)
        listed["results"] = [
            one | {"bank": hit.memory.bank} for one, hit in zip(listed["results"], found.hits, strict=True)
        ]
        common.show(as_json, listed, results.explained(found, with_banks=everywhere))
    else:
        # This folder's code says nothing of another project's work.
        options |= {"with_banks": True} if everywhere else {"folder": common.folder()}
        print(client().recall_threads(*asked, **options) or "Nothing found.")


@app.command()
def context(
    prompt: Annotated[str, typer.Argument(help="The prompt, or - for stdin.")],
    at: Annotated[str | None, typer.Option(help="The time of the prompt, if not now.")] = None,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Show what a prompt would have injected in a new conversation, and why."""
    if bank is not None:
        common.scope(bank)
    result = client().context(common.folder(), given_text(prompt), hook.forwarded(), parsed_time(at), bank)
    scores = [f"  {hit.memory.short_id}  score {hit.score:.2f}  from {hit.memory.bank}" for hit in result.hits]
    explained = "\n".join([result.text or "Nothing would be injected.", "", result.why, *scores])
    common.show(as_json, {"context": result.text}, explained)


@app.command("list")
def list_memories(
    conversation: Annotated[str | None, typer.Option(help="Only this conversation's.")] = None,
    limit: Annotated[int, typer.Option(min=0, max=10**9, help="How many.")] = 100,
    offset: Annotated[int, typer.Option(min=0, max=10**9, help="How many to skip.")] = 0,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """List memories, the latest first."""
    page = client().list_memories(common.scope(bank).own, document=conversation, limit=limit, offset=offset)
    lines = [common.line(memory) for memory in page.items]
    if len(lines) < page.total:
        lines.append(f"{len(lines):,} of {page.total:,}. --limit and --offset show more.")
    empty = "No memories here yet. `backstory import` reads your history."
    common.show(as_json, wire.listing(page), "\n".join(lines) or empty)
