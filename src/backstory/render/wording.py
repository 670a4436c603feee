"""An exchange's request and outcome in a few words. Every quotation is word for word."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile

from backstory.core.exchanges import Exchange, files_edited
from backstory.core.records import Step
from backstory.render.open_work import open_failures
from backstory.text import checks, cues
from backstory.text.clean import shortened
from backstory.text.excerpts import excerpt, quotable
from backstory.text.forms import is_a_transcript
from backstory.text.sentences import sentences, without_bold

SUMMARY, ENDING, REQUEST, FILES = 170, 130, 110, 2
_STARTS_WITH_A_PATH = re.compile(r"(?:\w+ ?\w*: )?`?[\w.-]+/[\w./-]+")
# Code, tables, headings, and a line that only announces what follows.
_NOT_PROSE = re.compile(
    r"(?ms)^```.*?(?:^```|\Z)|^[|#][^\n]*$|(?:^|(?<=[.!] ))(?:Here(?:'s| is| are)|Let me)\b[^\n.]*[:.]$"
)
_FAILED = re.compile(r"(?i)[—–:|] *failed\b|❌|\bstill fail")
_LISTED = re.compile(r"(?m)^(?:\s*(?:[-*+>]|\d+[.)]) .*|\W+)$")
_HANDED_IN = re.compile(r"(?i)/pull/\d|\bPR #?\d|\b(?:merged|pushed|published|released)\b")
_A_RESULT = re.compile(
    r"(?i)\b(?:pass(?:es|ing)?|complete[d]?|fixed|merged|created|pushed|implemented|works?|working)\b"
)
_NOT_DONE = re.compile(
    r"(?i)\b(?:still (?:un\w+ed|needs?|open|pending)|(?:not|n't) (?:yet |been )*(?:done|run|tested|verified|fixed))\b"
)
_A_LONG_PATH = re.compile(r"(?<![\w:/])@?(?:[\w.~()-]+/){2,}(?=[\w-]{12})")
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
    # The end of a path says more than its folders.
    return heading(request, limit) or excerpt(_A_LONG_PATH.sub("…/", request) if request[limit:] else request, limit)


def heading(request: str, limit: int) -> str:
    found = re.search(r"\A(?:.{0,60}(?i:plan).{0,20}\n+)?# +(.{10,})", request)
    return shortened(found[1].removeprefix("Plan: "), limit) if found else ""


def titled(exchange: Exchange, limit: int) -> str:
    """Shortens the request in the user's own words."""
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


def how_it_ended(closing: Sequence[Exchange], first: Exchange, done: Sequence[Step]) -> str:
    """Tells the last request of substance, the edits of `done` that no commit followed, and the last reply."""
    holding = [one for one in closing if one.outcome != "undone" and not one.is_unhelpful]
    # A request that nothing followed was most likely sent again elsewhere.
    asked = [one for one in holding if one.asks_something(has_begun=True) and (one.reply or one.steps)]
    since = holding[holding.index(asked[-1]) :] if asked else holding
    void = {file for one in closing for file in one.files}.difference(*(one.files for one in holding))
    uncommitted = Counter(files_edited(takewhile(lambda step: not step.subject, reversed(done))))
    files = [file for file, _ in uncommitted.most_common() if file not in void]
    answered = [one for one in since if _says_how_it_went(one)]
    parts = [f"Last asked: “{titled(one, REQUEST)}”" for one in asked[-1:] if one.id != first.id]
    parts += [f"Edited {some_of(files, FILES)}"] * bool(files)
    for last in answered[-1:]:
        is_overtaken = any(one.commits or one.files for one in since[since.index(last) + 1 :])
        parts.append(
            _account(last, ", before the last changes" if is_overtaken else ", later" * (last is not since[0]))
        )
    if since and not (answered or since[-1].commits):
        is_silent = not any(one.reply or one.commits for one in since)
        parts += (
            ["It was interrupted"] if since[-1].outcome == "interrupted" else ["It has no final answer"] * is_silent
        )
    return " ".join(one if one[-1] in ".!?…”" else f"{one}." for one in parts)


def _says_how_it_went(exchange: Exchange) -> bool:
    """A reply to "commit" adds nothing to the commit, unless it names a pull request."""
    if not (exchange.reply and _NOT_PROSE.sub("", text := exchange.reply.text).strip()):
        return False
    if exchange.commits:
        return bool(_HANDED_IN.search(text) or (quotable(text) and (exchange.files or not exchange.is_routine_later)))
    return bool(quotable(text) or _A_RESULT.search(text) or exchange.files or not exchange.is_routine_later)


def _account(exchange: Exchange, when: str) -> str:
    # Where something went wrong, the agent's own words are safer than a model's account.
    went_wrong = open_failures([exchange]) or (exchange.reply and cues.gives_up(exchange.reply.text))
    if exchange.digest and not went_wrong:
        return f"A model's summary: {exchange.digest.outcome}"
    return f"The agent{when}: “{_verdict(exchange)}”"


def _verdict(exchange: Exchange) -> str:
    """Quotes a reply's own statement of the result, what it says first besides, and what it admits is not done."""
    text = cues.after_second_thoughts(exchange.reply.text) if exchange.reply else ""
    prose = sentences(without_bold(_LISTED.sub("", _NOT_PROSE.sub("", text))))
    said = summary(exchange)
    result = [one for one in prose[:2] if _A_RESULT.search(one) and len(one.split()) > 2 and one[-1] not in ":?"][:1]
    caveat = [one for one in prose if _NOT_DONE.search(one) and one[-1] not in ":?"][-1:]
    if result and len(result[0]) > SUMMARY // 2 and not _FAILED.search(said):
        said = shortened(result[0], SUMMARY)
    before, after = ([shortened(one, ENDING) for one in some if one[:30] not in said] for some in (result, caveat))
    return " … ".join(dict.fromkeys([*before, said, *after]))


def some_of(files: Sequence[str], most: int) -> str:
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
        yield f"edited {some_of(files, most_files)}"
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
