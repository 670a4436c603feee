"""From a change to a file, to the exchanges that made it and the reason that they gave."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange
from backstory.core.history import Change, Explained
from backstory.memory.history.reasons import reason
from backstory.storage.history import lines, queries
from backstory.text.terms import telling_terms

# An edit waits this long for its commit at most. A commit is dated only once its hooks have run.
UNTIL_COMMITTED, WHILE_COMMITTING = timedelta(days=14), timedelta(minutes=20)
CLOCKS_DIFFER = timedelta(seconds=2)
MOST_REASONS, MOST_WITHOUT_COMMITS, MOST_COMPARED = 2, 10, 4


@dataclass(frozen=True, slots=True)
class Line:
    """A line that is asked about. It has a mark for each name that its file has had, and so have its neighbours."""

    text: str = ""
    marks: frozenset[int] = frozenset()
    neighbours: frozenset[int] = frozenset()
    is_unique: bool = True


def explained(db: Connection, bank_ids: Sequence[int], changes: Sequence[Change], line: Line) -> Iterator[Explained]:
    """Yields each change with its reasons. The first is the one that gave the line its present text."""
    edits = queries.edits_of(db, bank_ids, {change.path for change in changes})
    origins = _origins(db, bank_ids, line, changes[0]) if changes else []
    for change in changes:
        if origins and change is changes[0]:
            maker, origin = maker_of(db, bank_ids, change), origins[0]
            is_sure = line.is_unique and (not origins[1:] or bool(maker and maker.number - origin.number >= 0))
            made = queries.by_id(db, [origin.exchange_id], "whole").values()
            sure = (reason(db, one, change.path, line.text, is_sure=is_sure, edit=origin.number) for one in made)
            yield Explained(change=change, reasons=tuple(sure))
        elif (found := _by_time(db, bank_ids, change, edits, line, changes)).reasons or change.commit:
            yield found


def _origins(db: Connection, bank_ids: Sequence[int], line: Line, change: Change) -> list[lines.Touch]:
    """Returns the edits that may have added a line, the likeliest first."""
    known = lines.touches(db, bank_ids, line.marks | line.neighbours)
    every = sorted((one for mark in line.marks for one in known.get(mark, ())), key=lambda one: (one.at, one.number))
    # An amended commit keeps its earlier date, but what was taken out after that date had been in it already.
    if change.at and any(not one.is_added and one.at > change.at + WHILE_COMMITTING for one in every):
        every = [one for one in every if one.at <= change.at + WHILE_COMMITTING]
    beside = Counter(one.number for mark in line.neighbours for one in known.get(mark, ()) if one.is_added)
    if not line.is_unique:
        return sorted(
            (one for one in every if one.is_added and beside[one.number]), key=lambda one: -beside[one.number]
        )
    # An edit that also added more of the neighbours may only have written the whole file again.
    since = list(takewhile(lambda one: one.is_added, reversed(every)))
    return [one for one in since if beside[one.number] == min(beside[other.number] for other in since)]


def _by_time(
    db: Connection, bank_ids: Sequence[int], change: Change, edits: Sequence[Any], line: Line, every: Sequence[Change]
) -> Explained:
    maker = maker_of(db, bank_ids, change)
    owners = {one.exchange_id: one.conversation_id for one in edits if _leads_to(one, change, maker)}
    # Edits in the conversation that made the commit went into it. Others may have been dropped meanwhile.
    ids = sorted(owners, key=lambda one: bool(maker) and owners[one] != maker.conversation_id)
    most = MOST_REASONS if change.commit or every[1:] or line.text else MOST_WITHOUT_COMMITS
    wanted = ids[: MOST_COMPARED if line.text else most] or ([maker.exchange_id] if maker else [])
    found = [one for one in queries.by_id(db, wanted, "whole").values() if one.outcome != "undone"]
    # An exchange whose marks lack this line made it only if a formatter or a shell command changed it afterwards.
    marked = lines.sizes(db, wanted if line.marks and change is every[0] else ())
    if line.text:
        found = [one for one in found if not marked[one.id][True, change.path] or _shared(one, line.text)]
        found = sorted(found, key=lambda one: -_shared(one, line.text))[:1]
    is_plain = len(ids) == 1 or bool(ids and not line.text)
    committed_in = {one for one in ids if (owners[one] == maker.conversation_id if maker else not change.commit)}
    sure = {one for one in committed_in if is_plain and not marked[one][True, change.path]}
    reasons = tuple(reason(db, one, change.path, line.text, is_sure=one.id in sure) for one in found)
    return Explained(change=change, reasons=reasons, more=0 if line.text else len(ids[most:]))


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
    said = " ".join(message.text for message in exchange.messages if message.first.kind == "message").lower()
    return len(set(telling_terms(said)).intersection(telling_terms(line)))
