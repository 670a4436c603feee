"""An exchange's request and outcome in a few words. Every quotation is word for word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile

from backstory.core.exchanges import Exchange
from backstory.render.open_work import open_failures
from backstory.text import checks, cues
from backstory.text.clean import shortened
from backstory.text.excerpts import excerpt, quotable
from backstory.text.forms import is_a_transcript

SUMMARY, ENDING, REQUEST, FILES = 170, 130, 110, 2
_STARTS_WITH_A_PATH = re.compile(r"(?:\w+ ?\w*: )?`?[\w.-]+/[\w./-]+")
# Code, tables, headings, and a line that only announces what follows.
_NOT_PROSE = re.compile(
    r"(?ms)^```.*?(?:^```|\Z)|^[|#][^\n]*$|(?:^|(?<=[.!] ))(?:Here(?:'s| is| are)|Let me)\b[^\n.]*[:.]$"
)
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
    return heading(request, limit) or excerpt(request, limit)


def heading(request: str, limit: int) -> str:
    found = re.search(r"\A(?:.{0,60}(?i:plan).{0,20}\n+)?# +(.{10,})", request)
    return shortened(found[1].removeprefix("Plan: "), limit) if found else ""


def titled(exchange: Exchange, limit: int) -> str:
    if exchange.digest:
        return shortened(exchange.digest.title, limit)
    is_prose = exchange.request and exchange.first.form != "log"
    return title(exchange.first.text, limit) if is_prose else opening(exchange, limit)


def summary(exchange: Exchange) -> str:
    if exchange.reply:
        text = cues.after_second_thoughts(exchange.reply.text)
        said = excerpt(prose if quotable(prose := _NOT_PROSE.sub("", text)) else text, SUMMARY)
        # Half of a list of results must not read as a success.
        failed = filter(_FAILED.search, quotable(text)) if _FAILED.search(text) and not _FAILED.search(said) else ()
        return " … ".join([said, *(shortened(one, SUMMARY) for one in islice(failed, 1))])
    return f"“{shortened(exchange.commits[-1].subject, 80)}”" if exchange.commits else ", ".join(exchange.files[:FILES])


def is_pasted(exchange: Exchange) -> bool:
    """Tells a pasted conversation on which nothing was done, which is a program's call to the model."""
    return not exchange.steps and is_a_transcript(exchange.first.text)


def how_it_ended(closing: Sequence[Exchange], first: Exchange) -> str:
    """Tells the last request of substance, the reply to it, and the edits that no commit of theirs followed."""
    holding = [one for one in closing if one.outcome != "undone" and not one.is_unhelpful]
    # A request that nothing followed was most likely sent again elsewhere.
    asked = [one for one in holding if one.asks_something(has_begun=True) and (one.reply or one.steps)]
    since = holding[holding.index(asked[-1]) :] if asked else holding
    uncommitted = list(takewhile(lambda one: not one.commits, reversed(since)))[::-1]
    files = list(dict.fromkeys(file for one in uncommitted for file in one.files))
    answered = [one for one in since if one.reply and (one.files or one in asked or not asked)]
    answered = [one for one in answered if one.reply and _NOT_PROSE.sub("", one.reply.text).strip()]
    answered = [one for one in answered if one.reply and (not one.commits or quotable(one.reply.text))]
    parts = [f"Last asked: “{titled(one, REQUEST)}”" for one in asked[-1:] if one.id != first.id]
    parts += [f"Edited {_some(files, FILES)}"] * bool(files)
    parts += map(_account, answered[-1:])
    if uncommitted and not answered and (since[-1].outcome == "interrupted" or not any(one.reply for one in since)):
        parts.append("It was interrupted" if since[-1].outcome == "interrupted" else "It has no final answer")
    return " ".join(one if one[-1] in ".!?…”" else f"{one}." for one in parts)


def _account(exchange: Exchange) -> str:
    # Where something went wrong, the agent's own words are safer than a model's account.
    went_wrong = open_failures([exchange]) or (exchange.reply and cues.gives_up(exchange.reply.text))
    if exchange.digest and not went_wrong:
        return f"A model's summary: {exchange.digest.outcome}"
    return f"The agent: “{summary(exchange)}”"


def _some(files: Sequence[str], most: int) -> str:
    return ", ".join(files[:most]) + f" and {len(files) - most} more" * (len(files) > most)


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
        yield f"edited {_some(files, most_files)}"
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
