"""From a change to a file, to the exchanges that made it and the reason that they gave."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange
from backstory.core.history import Change, Explained, Reason
from backstory.core.records import USER
from backstory.memory.history.requests import telling
from backstory.render import wording
from backstory.storage.history import queries
from backstory.text import cues
from backstory.text.excerpts import excerpt, quotable
from backstory.text.terms import telling_terms

# An edit waits this long for its commit at most. A commit is dated only once its hooks have run.
UNTIL_COMMITTED, WHILE_COMMITTING = timedelta(days=14), timedelta(minutes=20)
CLOCKS_DIFFER = timedelta(seconds=2)
MOST_REASONS, MOST_WITHOUT_COMMITS, MOST_COMPARED = 2, 10, 4
LONGEST_REQUEST, LONGEST_REASON = 140, 320


def explained(db: Connection, bank_ids: Sequence[int], changes: Sequence[Change], line: str) -> Iterator[Explained]:
    """Yields each change with its reasons. `line` is the text that is asked about, if not the whole file."""
    edits = queries.edits_of(db, bank_ids, {change.path for change in changes})
    for change in changes:
        maker = maker_of(db, bank_ids, change)
        owners = {one.exchange_id: one.conversation_id for one in edits if _leads_to(one, change, maker)}
        # Edits in the conversation that made the commit went into it. Others may have been dropped meanwhile.
        ids = sorted(owners, key=lambda one: bool(maker) and owners[one] != maker.conversation_id)
        most = MOST_REASONS if change.commit or changes[1:] or line else MOST_WITHOUT_COMMITS
        wanted = ids[: MOST_COMPARED if line else most] or ([maker.exchange_id] if maker else [])
        found = [one for one in queries.by_id(db, wanted, "words").values() if one.outcome != "undone"]
        if line:
            found = sorted(found, key=lambda one: -_shared(one, line))[:1]
        is_plain = len(ids) == 1 or bool(ids and not line)
        committed_in = {one for one in ids if (owners[one] == maker.conversation_id if maker else not change.commit)}
        reasons = tuple(_reason(db, one, change, line, is_plain and one.id in committed_in) for one in found)
        if reasons or change.commit:
            yield Explained(change=change, reasons=reasons, more=0 if line else len(ids[most:]))


def maker_of(db: Connection, bank_ids: Sequence[int], change: Change) -> Any:
    """Finds the step that made a commit, by hash or else by subject and time, which a rebase keeps."""
    if not change.at:
        return None
    subject = change.message.partition("\n")[0]
    made = queries.committing(db, bank_ids, change.commit, subject)[::-1]
    made = [one for one in made if abs(one.said_at - change.at) <= WHILE_COMMITTING]
    by_hash = (one for one in made if one.commit and change.commit.startswith(one.commit))
    by_subject = (one for one in made if one.subject == subject)
    return next(by_hash, None) or next(by_subject, None)


def _leads_to(edit: Any, change: Change, maker: Any) -> bool:
    end: datetime | None = maker.said_at if maker else change.at and change.at + CLOCKS_DIFFER
    is_in_time = end is None or end - UNTIL_COMMITTED <= edit.said_at <= end
    return bool(is_in_time and (change.after is None or edit.said_at > change.after + CLOCKS_DIFFER / 2))


def _shared(exchange: Exchange, line: str) -> int:
    said = " ".join(message.text for message in exchange.messages).lower()
    return sum(term in said for term in telling_terms(line))


def _reason(db: Connection, exchange: Exchange, change: Change, line: str, is_sure: bool) -> Reason:
    request = wording.titled(exchange, LONGEST_REQUEST)
    if not exchange.asks_something(has_begun=True) and (own := queries.place_of(db, exchange.first.number)):
        # "Yes, do that" says nothing without the request that led to it.
        listed = queries.listed(db, [own.conversation_id])[own.conversation_id]
        for earlier in telling(list(takewhile(lambda one: one.id != exchange.id, listed)), True)[-1:]:
            request = f"{wording.title(earlier.text, LONGEST_REQUEST)} … {request}"
    first = exchange.first
    return Reason(
        id=first.id,
        conversation=first.document,
        at=first.said_at,
        author=first.author,
        request=request,
        reason=_given(exchange, change.path.rpartition("/")[2], line),
        is_sure=is_sure,
    )


def _given(exchange: Exchange, name: str, line: str) -> str:
    """Quotes the words of an exchange that say most about why, and that name this file or this line."""
    wanted = dict.fromkeys(telling_terms(name.partition(".")[0]), 0.1) | dict.fromkeys(telling_terms(line), 0.2)

    def worth(text: str) -> float:
        lowered = text.lower()
        matched = sum(weight for term, weight in wanted.items() if term in lowered)
        return min(matched, 0.8) + 0.3 * (name in text) + 0.5 * (cues.gives_a_cause(text) or cues.warns(text))

    said = [one for message in exchange.messages for one in message.passages if one.kind == "message" and not one.form]
    said = [one for one in said if one is not exchange.first and quotable(one.text[:300])]
    reply = exchange.reply.first if exchange.reply else None
    best = max(
        said, key=lambda one: worth(one.text) + 0.25 * (one is reply) - 0.4 * (one.speaker == USER), default=None
    )
    return f"{best.origin}: {excerpt(best.text, LONGEST_REASON, wanted)}" if best else ""
