"""An exchange's request and outcome in a few words. Every quotation is word for word."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from backstory.core.exchanges import Exchange
from backstory.render.open_work import open_failures, open_items
from backstory.text import checks, cues
from backstory.text.clean import shortened
from backstory.text.excerpts import excerpt, quotable
from backstory.text.forms import is_a_transcript

SUMMARY, ENDING, HEADLINE, FILES, LONGEST_QUESTION = 130, 130, 50, 2, 200
_STARTS_WITH_A_PATH = re.compile(r"(?:\w+ ?\w*: )?`?[\w.-]+/[\w./-]+")
_FAILED = re.compile(r"(?i)[—–:|] *failed\b|❌|\bstill fail")
_OUTCOMES = {
    "changed": "edited",
    "answered": "reply",
    "planned": "approved plan",
    "proposed": "proposed",
    "accepted": "proposed, and the user agreed",
    "undone": "later undone",
    "interrupted": "interrupted",
    "continued": "continued in the next turn",
    "unanswered": "no final answer",
}


def opening(exchange: Exchange, limit: int) -> str:
    if exchange.request is None:
        return "(the request is not on record)"
    first = exchange.request.first
    if is_a_transcript(first.text):
        return "(a pasted conversation)"
    return shortened(checks.gist_of(first.text), limit) if first.form == "log" else excerpt(first.text, limit)


def title(request: str, limit: int) -> str:
    """Shortens a request to a title. A plan's title is its heading."""
    if is_a_transcript(request):
        return "(a pasted conversation)"
    heading = re.search(r"\A(?:.{0,60}\n+)?# +(.{10,})", request)
    return shortened(heading[1].removeprefix("Plan: "), limit) if heading else excerpt(request, limit)


def titled(exchange: Exchange, limit: int) -> str:
    if exchange.digest:
        return shortened(exchange.digest.title, limit)
    is_prose = exchange.request and exchange.first.form != "log"
    return title(exchange.first.text, limit) if is_prose else opening(exchange, limit)


def summary(exchange: Exchange) -> str:
    if exchange.reply:
        said = excerpt(text := cues.after_second_thoughts(exchange.reply.text), SUMMARY)
        # Half of a list of results must not read as a success.
        failed = filter(_FAILED.search, quotable(text)) if _FAILED.search(text) and not _FAILED.search(said) else ()
        return " … ".join([said, *(shortened(one, SUMMARY) for one in islice(failed, 1))])
    return f"“{shortened(exchange.commits[-1].subject, 80)}”" if exchange.commits else ", ".join(exchange.files[:FILES])


def result(exchange: Exchange) -> str:
    """Says what an exchange changed and how its reply begins, which may tell of more than the steps do."""
    if exchange.outcome != "changed":
        return summary(exchange)
    return ending(exchange) + (f": {excerpt(exchange.reply.text, HEADLINE)}" if exchange.reply else "")


def ending(exchange: Exchange) -> str:
    question = f"left open: {shortened(exchange.question, ENDING)}" * (exchange.outcome == "proposed")
    label = outcome(exchange) * (exchange.outcome not in ("changed", "interrupted"))
    return "; ".join(filter(None, [label, *facts(exchange), question * bool(exchange.question)]))


def facts(exchange: Exchange, most_files: int = FILES) -> Iterator[str]:
    """Yields what an exchange's steps show."""
    files, failing = exchange.files, [one for one in open_failures([exchange]) if one.is_confirmed]
    if exchange.outcome == "interrupted":
        yield "interrupted"
    if files and most_files:
        yield f"edited {', '.join(files[:most_files])}" + f" and {len(files) - most_files} more" * (
            len(files) > most_files
        )
    yield from (f"committed “{shortened(step.subject, 80)}”" for step in exchange.commits[-1:])
    yield from (f"`{shortened(checks.without_cd(one.step.command), 60)}` was still failing" for one in failing[-1:])


def outcome(exchange: Exchange) -> str:
    """Names what an exchange's steps show. Whether the work is done is left to the words that follow."""
    if exchange.outcome == "changed" and any(one.is_confirmed for one in open_failures([exchange])):
        return "edited, checks failing"
    return "committed" if exchange.outcome == "changed" and exchange.commits else _OUTCOMES[exchange.outcome]


def in_a_line(exchange: Exchange) -> str:
    said, label = summary(exchange), _OUTCOMES[exchange.outcome]
    # Where something went wrong, the agent's own words are safer than a model's account.
    went_wrong = open_failures([exchange]) or (exchange.reply and cues.gives_up(exchange.reply.text))
    if exchange.digest and exchange.outcome != "undone" and not went_wrong:
        return f"{exchange.digest.outcome} (a model's summary)"
    if exchange.outcome == "changed" and exchange.files and _STARTS_WITH_A_PATH.match(said):
        return ending(replace(exchange, steps=tuple(one for one in exchange.steps if not one.subject)))
    if exchange.outcome in ("proposed", "accepted") and exchange.question and exchange.question not in said:
        return f"{said} … Then {label}: {shortened(exchange.question, ENDING)}"
    # Whether checks still fail is for the end of the conversation to say.
    speaks_for_itself = exchange.reply and exchange.outcome in ("answered", "changed")
    return said if speaks_for_itself and said else f"{label}{': ' * bool(said)}{said}"


def left_open(final: Exchange) -> Iterator[str]:
    if final.digest and final.digest.left_open:
        yield final.digest.left_open
    elif final.question:
        yield shortened(final.question, LONGEST_QUESTION)
    elif final.outcome in ("interrupted", "planned", "proposed"):
        yield {"interrupted": "It was interrupted.", "planned": "A plan was approved, and not carried out."}.get(
            final.outcome, "A plan awaits an answer."
        )
    for failure in open_failures([final]):
        if failure.is_confirmed:
            yield f"`{shortened(checks.without_cd(failure.step.command), 60)}` was still failing."
    if items := open_items([final]):
        yield f"To do: {shortened('; '.join(items), LONGEST_QUESTION)}"
