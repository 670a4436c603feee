"""Commands on the optional model: asking it, what it may read, and what it costs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, Yes, client, count
from backstory.cli.models import cost_of_the_past
from backstory.core import settings
from backstory.core.errors import BackstoryError
from backstory.core.history import Given
from backstory.core.records import Budget, Filter
from backstory.server import wire

app = typer.Typer()
jobs_app = typer.Typer(help="Show background jobs, and retry those that failed.")


@app.command()
def reflect(
    question: str,
    budget: Annotated[Budget, typer.Option(help="How many calls the model may take.")] = "mid",
    context: Annotated[str, typer.Option(help="More for the model to know.")] = "",
    schema: Annotated[Path | None, typer.Option(help="A JSON schema to answer in.")] = None,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest answer.")] = 2048,
    tag: Annotated[list[str] | None, typer.Option(help="Only memories with this tag.")] = None,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question from memory, with citations. Without a model, show the evidence."""
    answer = client().reflect(
        common.scope(bank).banks,
        question,
        budget=budget,
        context=context,
        max_tokens=max_tokens,
        schema=read_schema(schema),
        where=Filter(tags=tuple(tag or ())),
    )
    if answer.problem:
        common.note(answer.problem)
    sources = ["", *map(common.line, answer.cited)] if answer.by_model and answer.cited else []
    sources += ["", "Also on record:", *map(common.line, answer.passed_over)] if answer.passed_over else []
    text = "\n".join([answer.text, *sources]) if answer.structured is None else json.dumps(answer.structured, indent=2)
    common.show(as_json, wire.reflection(answer), text)


def read_schema(file: Path | None) -> Any:
    try:
        return json.loads(file.read_bytes()) if file else None
    except ValueError as error:
        raise BackstoryError(f"{file} is not valid JSON: {error}. Correct it.") from None


@app.command()
def learn(
    everything: Annotated[bool, typer.Option("--all", help="Every bank, not only this folder's.")] = False,
    bank: BankOption = None,
    yes: Yes = False,
) -> None:
    """Let the model read imported and earlier history, after an estimate."""
    llm = settings.load(client().home.settings).llm
    if llm.provider is None:
        raise BackstoryError("No model is set. `backstory config set llm.provider NAME` sets one.")
    banks = [known.name for known in client().banks()] if everything else common.scope(bank).own
    if not (cost := cost_of_the_past(banks, llm)):
        print("The model has been given everything here.")
        return
    print(cost, flush=True)
    common.confirm(f"Send them to {llm.provider}?", yes)
    client().learn_history(banks)
    print("Queued. `backstory jobs` shows how far it is.")


@app.command()
def usage(
    days: Annotated[int, typer.Option(min=1, max=3650, help="How far back.")] = 30, as_json: AsJson = False
) -> None:
    """Show, for all projects, what agents were given by the week, and the model's tokens by day and purpose."""
    rows, cap = client().usage(days), settings.load(client().home.settings).llm.daily_tokens
    weeks = client().given_by_week(days)
    if as_json:
        common.show(
            as_json, {"items": list(map(asdict, rows)), "daily_cap": cap, "weeks": list(map(asdict, weeks))}, ""
        )
        return
    print("These totals cover all your projects.\n")
    if weeks:
        headings = [
            "Week of",
            "Tokens injected",
            "Prompts",
            "Left alone",
            "Late",
            "Ids opened",
            "Calls stopped by rules",
        ]
        common.print_table(headings, list(map(_week, weeks)))
    print("" if weeks else "No agent has sent a prompt in that time.")
    if not rows:
        print("No model has been used for learning.")
        return
    table = [
        [row.day, row.bank, row.purpose, f"{row.calls:,}", f"{row.input_tokens:,}", f"{row.output_tokens:,}"]
        for row in rows
    ]
    common.print_table(["Day", "Bank", "Purpose", "Calls", "Tokens in", "Tokens out"], table)
    print(f"The cap is {cap:,} tokens a day.")


def _week(week: Given) -> list[str]:
    alone = f"{week.left_alone / week.prompts:.0%}" if week.prompts else ""
    stopped = ", ".join(f"{times} by {rule}" for rule, times in week.stopped.items()) or "0"
    return [
        week.first_day,
        f"{week.tokens:,}",
        f"{week.prompts:,}",
        alone,
        f"{week.late:,}",
        f"{week.opened:,}",
        stopped,
    ]


@jobs_app.callback(invoke_without_command=True)
def list_jobs(invocation: typer.Context, as_json: AsJson = False) -> None:
    if invocation.invoked_subcommand is None:
        found = [job for state in ("failed", "processing", "pending") for job in client().jobs(100, status=state)]
        lines = [f"{job.id[:8]}  {job.status}  {job.kind} in {job.bank}  {job.error or ''}".strip() for job in found]
        common.show(as_json, {"operations": list(map(wire.operation, found))}, "\n".join(lines) or "No job is waiting.")


@jobs_app.command()
def retry(job: Annotated[str, typer.Argument(help="The start of its id. By default, all.")] = "") -> None:
    """Try failed jobs again, and those that are backing off."""
    failed = [one for one in client().jobs(10_000, status="failed") if one.id.startswith(job)]
    for one in failed:
        client().change_job(one.id, "retry")
    client().try_jobs_again()
    print(f"Retrying {count(len(failed), 'failed job')}.")
