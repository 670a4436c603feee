"""What a piece of work left open in so many words, unless a later exchange may have taken it up."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange
from backstory.core.records import TRUNKS, Memory
from backstory.render import wording
from backstory.render.open_work import open_failures, open_items
from backstory.storage.history import queries
from backstory.text import checks, cues
from backstory.text.clean import shortened
from backstory.text.forms import list_items
from backstory.text.sentences import prose_sentences
from backstory.text.terms import telling_terms, terms

# After this many later requests, nobody can tell what is still open.
LATER_READ, LONGEST, MOST_ITEMS, MOST = 150, 220, 5, 3
# A later request takes an item up if it has two of its terms, or this share of them.
SHARE = 0.34
_WHEN = r"(?:later|tomorrow|next\ (?:time|week|session)|an?\ (?:follow|separate|later)|another\ (?:day|time|pr))"
_PUT_OFF = re.compile(
    rf"""(?ix)\b(?:(?:left|leave|leaving|save|deferred|postponed)\ (?:\S+\ ){{1,8}}(?:for|as|to|until)\ {_WHEN}
    | (?:let'?s|we'll|we\ can|i'll)\ (?:do|fix|handle|tackle|address|finish)\ (?:\S+\ ){{1,8}}{_WHEN})"""
)
# From the user, words like these are the request itself.
_STILL_OPEN = re.compile(
    r"""(?ix)\b(?:
    (?:items?|issues?|findings?|ones?|tasks?|bugs?|questions?|points?|comments?)\ (?:\S+\ ){0,4}
      (?:(?:is|are)\ still|remains?)\ (?:open|outstanding|unaddressed|unfixed|to\ do|not\ (?:done|fixed))
    | (?<!would\ )still\ needs?\ to\ be | remaining\ (?:task|work|item)\ is
    | i\ (?:skipped|left\ out)\ (?:\S+\ ){1,8}for\ now
    | i\ (?:haven't|have\ not)\ (?:yet\ \w+|(?:\S+\ ){1,8}yet))\b"""
)
_NEXT_STEPS = re.compile(r"(?i)(?:next(?: steps?)?|to-?do):")
_POINTS_BACK = re.compile(r"(?i)^what would you|\bproceed with (?:\w+ )?th(?:is|at|ese)\b")
_GO_AHEAD = re.compile(r"(?i)\b(?:proceed|go ahead|continue|start)\b")
_ANY_WORK = """option approach way prefer which call
still open remain left leave later need next item fix want like yet add update make change use test run
follow tomorrow should proceed go ahead implement start now"""


@dataclass(frozen=True)
class Later:
    """The requests and commits that followed some time, in whatever conversation."""

    db: Connection
    bank_ids: Sequence[int]
    since: datetime

    @cached_property
    def _said(self) -> list[queries.Sequel]:
        return queries.sequels(self.db, self.bank_ids, self.since, LATER_READ)

    def may_have_taken_up(self, words: str, first: Memory, files: Collection[str] = ()) -> bool:
        """`first` is a memory of the exchange that left it. With no words, any later edit may have."""
        wanted = _particular(words)
        later = [one for one in self._said if one.at > first.said_at]
        if len(later) >= LATER_READ:
            return True
        for one in later:
            shared = len(wanted.intersection(telling_terms(one.text)))
            goes_on = one.branch == first.branch not in TRUNKS and one.conversation != first.document
            is_edited = bool(one.files) if not words else not set(files).isdisjoint(one.files)
            if goes_on or is_edited or shared >= max(min(2, SHARE * len(wanted)), 1):
                return True
        return False


def left_open(closing: Sequence[Exchange], title: str, later: Later) -> tuple[str, ...]:
    """`closing` are a conversation's last exchanges."""
    holding = [one for one in closing if one.outcome != "undone" and not one.is_unhelpful]
    found = (
        text
        for text, about, source in _candidates(holding, title)
        if not any(later.may_have_taken_up(one, source.messages[-1].first, source.files) for one in about)
    )
    return tuple(dict.fromkeys(found))[: MOST + 1]


def _candidates(closing: Sequence[Exchange], title: str) -> Iterator[tuple[str, Sequence[str], Exchange]]:
    """Yields each item with the words by which a later request would name it, and the exchange that left it.

    The words "" stand for an item that any later edit may have settled.
    """
    if not closing:
        return
    final = closing[-1]
    for failure in (one.step for one in open_failures(closing)[-2:] if one.is_confirmed):
        command = shortened(checks.without_cd(failure.command), 80)
        if not re.search(r"\|\s*(?:grep|rg)\b", failure.command):  # What a filter lets through proves no failure.
            about = [f"{title} {failure.error} fail", ""]
            yield f"Still failing: `{command}` ({shortened(failure.error, 120)})", about, final
    if items := open_items(closing):
        text = "; ".join(shortened(item, 100) for item in items[:MOST_ITEMS])
        yield f"To do: {text}", [f"{title} {text}"], final
    for place, exchange in enumerate(closing):
        # "Yes" or "go on" takes up whatever was put off before it.
        if not any(one.files and one.is_routine_later for one in closing[place + 1 :]):
            yield from ((one, [one], exchange) for one in _put_off(exchange, is_final=exchange is final))
    if final.digest and final.digest.left_open:
        yield final.digest.left_open, [f"{title} {final.digest.left_open}"], final
    elif final.outcome == "planned":
        yield "A plan was approved, and not carried out.", [title], final
    elif final.reply and cues.awaits_a_decision(final.question):
        found = list_items(final.reply.text) if cues.offers_to_fix(final.question) else []
        some = "; ".join(shortened(one, 70) for one in found[:MOST_ITEMS])
        listed = f" Among them: {some}. All of it is in [{final.first.short_id}]." * (len(found) > 1)
        about = [f"{title} {final.question}{listed}", *[""] * bool(_GO_AHEAD.search(final.question))]
        # "Which option?" and "shall I start on this?" tell nobody what is open.
        asked = final.question.partition("?")[0]
        if listed or (_particular(asked) and not _POINTS_BACK.search(asked)):
            yield shortened(final.question, LONGEST) + listed, about, final


def _particular(words: str) -> set[str]:
    return set(telling_terms(words)).difference(terms(_ANY_WORK))


def _put_off(exchange: Exchange, *, is_final: bool) -> Iterator[str]:
    for message in filter(None, (exchange.request, exchange.reply)):
        is_typed = message is exchange.reply or len(message.text) <= 2 * LONGEST
        for sentence in prose_sentences(message.text) if is_typed and not wording.is_pasted(exchange) else ():
            is_left = _STILL_OPEN.search(sentence) or (is_final and _NEXT_STEPS.match(sentence))
            says_so = _PUT_OFF.search(sentence) or (message is exchange.reply and is_left)
            if len(sentence) <= LONGEST and says_so and sentence[-1] not in '?:",':
                yield sentence if message is exchange.reply else f"{message.first.origin}: {sentence}"
