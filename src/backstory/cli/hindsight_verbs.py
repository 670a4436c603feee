"""The verbs of Hindsight's command line, so that a tool which runs that can run this instead."""

import json
import os
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import typer

from backstory import __version__
from backstory.cli import common
from backstory.cli.common import client
from backstory.cli.learning import read_schema
from backstory.core import settings
from backstory.core.access import Delivery
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.core.records import Budget, Filter, MemoryType, Situation
from backstory.core.tags import TagsMatch, tag_rule
from backstory.server import wire
from backstory.sync.remote import Remote, bank_path
from backstory.text.clean import plain
from backstory.text.conversation import turns_of
from backstory.text.times import parsed_time

app = typer.Typer()
memory = typer.Typer(help="Retain, recall and reflect, as Hindsight's command line spells them.", no_args_is_help=True)
Format = Literal["pretty", "json", "yaml"]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="How to print.")]
Profile = Annotated[str | None, typer.Option("--profile", "-p", help="A server from the `servers` setting.")]
Words = Annotated[list[str] | None, typer.Option(help="Repeated, or separated by commas.")]
BudgetOption = Annotated[Budget, typer.Option("--budget", "-b")]
ContextOption = Annotated[str | None, typer.Option("--context", "-c")]


class Call:
    """Both options may also come before the verb."""

    def __init__(self, invocation: typer.Context, output: Format | None, profile: str | None) -> None:
        before = invocation.find_root().params
        self.output = output or before.get("output") or "pretty"
        self.server = _server(profile or before.get("profile"))

    def ask(self, method: str, bank: str, rest: str, body: Any = None) -> Any:
        assert self.server
        return self.server.call(method, bank_path(bank, rest), body)

    def show(self, reply: Any, text: str) -> None:
        if self.output == "yaml":
            import yaml

            text = yaml.safe_dump(json.loads(json.dumps(reply)), allow_unicode=True, sort_keys=False)
        common.show(self.output == "json", reply, text)


def _server(profile: str | None) -> Remote | None:
    """Returns the server that the variables or the profile name, or None for this machine's own memory."""
    url, token = os.environ.get("HINDSIGHT_API_URL"), os.environ.get("HINDSIGHT_API_KEY")
    if not url and (profile := profile or os.environ.get("HINDSIGHT_PROFILE")):
        if not (found := settings.load(Home.find().settings).servers.get(profile)):
            raise BackstoryError(
                f"There is no server {profile!r}. `backstory connect URL --profile {profile}` names one."
            )
        url, token = found.url, found.token.get_secret_value() if found.token else None
    if not url:
        return None
    return Remote(url, token)


def _words(given: list[str] | None) -> tuple[str, ...]:
    return tuple(word.strip() for word in ",".join(given or ()).split(",") if word.strip())


@app.command()
def health(invocation: typer.Context, output: Output = None, profile: Profile = None) -> None:
    """Check that a server, or the daemon, answers."""
    call = Call(invocation, output, profile)
    if not call.server:
        client().status()
    reply = call.server.call("GET", "/health") if call.server else {"status": "healthy", "database": "connected"}
    call.show(reply, reply["status"])


@app.command()
def version(invocation: typer.Context, output: Output = None, profile: Profile = None) -> None:
    """Show a server's version, or this program's."""
    call = Call(invocation, output, profile)
    reply = (
        call.server.call("GET", "/version")
        if call.server
        else wire.version(__version__, has_model=bool(client().status().llm))
    )
    call.show(reply, reply.get("backstory_version") or reply["api_version"])


@memory.command()
def retain(
    invocation: typer.Context,
    bank: str,
    content: str,
    document: Annotated[str | None, typer.Option("--doc-id", "-d", help="Replace this document.")] = None,
    context: ContextOption = None,
    timestamp: Annotated[str | None, typer.Option("--timestamp", "-t")] = None,
    later: Annotated[bool, typer.Option("--async")] = False,
    document_tags: Words = None,
    output: Output = None,
    profile: Profile = None,
) -> None:
    """Remember a text."""
    call, tags = Call(invocation, output, profile), _words(document_tags)
    at = None if timestamp == "unset" else parsed_time(timestamp)
    if call.server:
        item = {
            "content": content,
            "document_id": document,
            "context": context,
            "timestamp": wire.time(at),
            "tags": tags,
        }
        operation = call.ask("POST", bank, "/memories", {"items": [item], "async": later}).get("operation_id")
    else:
        turns = tuple(replace(turn, at=at, context=context, tags=tags) for turn in turns_of(content))
        delivery = Delivery(
            document=document or str(uuid.uuid4()), turns=turns, replaces=bool(document), original=content
        )
        client().deliver(
            bank, [delivery], operation=(operation := str(uuid.uuid4()) if later else None), needs_text=True
        )
    call.show(
        {"success": True, "items_count": 1, "message": "Retained.", "is_async": later, "operation_id": operation},
        "Retained.",
    )


@memory.command()
def recall(
    invocation: typer.Context,
    bank: str,
    query: str,
    fact_type: Annotated[
        list[str] | None, typer.Option("--fact-type", "-t", help="Repeated, or separated by commas.")
    ] = None,
    budget: BudgetOption = "mid",
    max_tokens: int = 4096,
    trace: Annotated[bool, typer.Option("--trace")] = False,
    include_chunks: Annotated[bool, typer.Option("--include-chunks", help="On a server.")] = False,
    chunk_max_tokens: int = 8192,
    tags: Words = None,
    tags_match: TagsMatch = "any",
    query_timestamp: str | None = None,
    prefer_observations: Annotated[bool, typer.Option("--prefer-observations", help="On a server.")] = False,
    window_start: str | None = None,
    window_end: str | None = None,
    output: Output = None,
    profile: Profile = None,
) -> None:
    """Search a bank."""
    call, types = Call(invocation, output, profile), cast("tuple[MemoryType, ...]", _words(fact_type))
    period = tuple(filter(None, map(parsed_time, (window_start, window_end))))
    if len(period) == 1:
        raise BackstoryError("Give both --window-start and --window-end.")
    if call.server:
        body = {
            "query": query,
            "types": types or None,
            "budget": budget,
            "max_tokens": max_tokens,
            "trace": trace,
            "tags": _words(tags) or None,
        }
        body |= {
            "tags_match": tags_match,
            "query_timestamp": query_timestamp,
            "prefer_observations": prefer_observations,
        }
        window = {"start": wire.time(period[0]), "end": wire.time(period[1])} if period else None
        include = {"chunks": {"max_tokens": chunk_max_tokens} if include_chunks else None}
        reply = call.ask("POST", bank, "/memories/recall", {**body, "temporal_window": window, "include": include})
    else:
        where = Filter(types=() if types == ("observation",) else types, tag_rule=tag_rule(_words(tags), tags_match))
        situation = Situation(now=parsed_time(query_timestamp), period=period)
        found = client().recall(
            common.scope(bank).own,
            query,
            max_tokens=max_tokens,
            budget=budget,
            where=where,
            situation=situation,
            explain=trace,
        )
        reply = wire.recall(found, trace=trace)
    call.show(
        reply, "\n".join(f"{one['id'][:8]}  {plain(one['text'])}" for one in reply["results"]) or "Nothing found."
    )


@memory.command()
def reflect(
    invocation: typer.Context,
    bank: str,
    query: str,
    budget: BudgetOption = "mid",
    context: ContextOption = None,
    max_tokens: Annotated[int, typer.Option("--max-tokens", "-m")] = 4096,
    schema: Annotated[Path | None, typer.Option("--schema", "-s")] = None,
    tags: Words = None,
    tags_match: TagsMatch = "any",
    include_facts: Annotated[bool, typer.Option("--include-facts")] = False,
    fact_types: Words = None,
    exclude_mental_models: Annotated[bool, typer.Option("--exclude-mental-models", help="On a server.")] = False,
    exclude_mental_model_ids: Words = None,
    output: Output = None,
    profile: Profile = None,
) -> None:
    """Answer a question from a bank."""
    call, types = Call(invocation, output, profile), cast("tuple[MemoryType, ...]", _words(fact_types))
    if call.server:
        body = {
            "query": query,
            "budget": budget,
            "context": context,
            "max_tokens": max_tokens,
            "response_schema": read_schema(schema),
        }
        body |= {
            "tags": _words(tags) or None,
            "tags_match": tags_match,
            "fact_types": types or None,
            "include": {"facts": {} if include_facts else None},
        }
        body |= {
            "exclude_mental_models": exclude_mental_models,
            "exclude_mental_model_ids": _words(exclude_mental_model_ids) or None,
        }
        reply = call.ask("POST", bank, "/reflect", body)
    else:
        where = Filter(types=types, tag_rule=tag_rule(_words(tags), tags_match))
        reply = wire.reflection(
            client().reflect(
                bank,
                query,
                budget=budget,
                context=context or "",
                max_tokens=max_tokens,
                schema=read_schema(schema),
                where=where,
            )
        )
    call.show(reply, plain(reply["text"]))
