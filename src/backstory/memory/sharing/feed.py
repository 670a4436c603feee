"""A server's side: all that a bank holds and each later change to it, and what machines send."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection

from backstory.core.errors import BackstoryError, Conflict
from backstory.core.records import NEVER, RULE_TAG, Memory
from backstory.core.sharing import RULE, Accepted, Changes, Missing, Outdated, Passage, Sending, estrangement
from backstory.memory.drafts import checked_name
from backstory.memory.embedding import Embedding
from backstory.memory.intake import LEARNED_FROM, Intake
from backstory.memory.meter import Meter
from backstory.memory.sharing import incoming, lineage
from backstory.storage import banks, erasing, feed, kept_out, memories
from backstory.storage.banks import Bank
from backstory.storage.store import Store
from backstory.storage.tombstones import Left
from backstory.storage.values import moment
from backstory.text.clean import label

PAGE = 1000
_BEYOND_ANY = 2**31 - 1
_NOWHERE = "-1"  # A position that no database has passed.


class _Position(NamedTuple):
    number: int = 0  # This and the next three are as `feed.latest` gives them.
    born: int = 0
    place: int = 0
    mark: int = 0
    document: int = 0  # Until all that was there at the start has been given: how far back that has got.
    after: int = 0

    def __str__(self) -> str:
        return "_".join(map(str, self))

    @classmethod
    def of(cls, text: str) -> Self:
        try:
            found = cls(*map(int, text.split("_")))
            if max(map(abs, found)) < 2**63 and max(map(abs, found[::2]), default=0) <= _BEYOND_ANY >= abs(found.after):
                return found
        except (ValueError, TypeError):
            pass
        raise BackstoryError("That is no position in a feed. Give the one that the last reply had, or none.")


class Feed:
    def __init__(self, store: Store, intake: Intake, embedding: Embedding, meter: Meter) -> None:
        self._store, self._database = store, store.database
        self._intake, self._embedding, self._meter = intake, embedding, meter

    def changes(self, bank: str, after: str, acknowledged: str, model: str) -> Changes:
        """Returns the next page, with vectors if `model` is ours. `acknowledged` is what `accept` last returned."""
        with self._database.snapshot() as db:
            bank_id = next((one.id for one in banks.named(db, [bank])), 0)
            given = [_Position.of(one) for one in (after, acknowledged) if one]
            is_known = all(feed.has_passed(db, bank_id, *one[:4]) for one in given)
            begins = not (after and is_known)
            start = _Position(*feed.latest(db, bank_id)[:2], document=_BEYOND_ANY) if begins else given[0]
            position, numbers, gone, reports = _next(db, bank_id, start)
            found = memories.numbered(db, numbers)
            shared = [found[number] for number in numbers if number in found and _is_shared(found[number])]
            vectors = feed.vectors_of(db, numbers) if model and model == self._embedding.identity else {}
            return Changes.model_construct(
                position=str(position),
                lineage=lineage.of(db, bank),
                has_more=position != start,
                starts_over=not is_known,
                total=feed.size(db, bank_id) if begins else 0,
                is_listing=bool(start.document),
                memories=[_passage(one, vectors.get(one.number)) for one in shared],
                forgotten=_forgotten_among(db, gone),
                withdrawn={row.id: row.author for row in reports if not row.born},
                outdated=[
                    Outdated(id=row.id, edited_at=moment(row.born), author=row.author) for row in reports if row.born
                ],
            )

    def name_the_server(self) -> None:
        """Gives the server its id. Call it before any backup, so that members know the server by every one."""
        self._database.write(lineage.name_the_server)

    def missing(self, bank: str, ids: Sequence[str]) -> Missing:
        bank_ids = self._store.bank_ids(bank)
        with self._database.snapshot() as db:
            found = _found(db, bank, bank_ids, ids)
            lacking = [one for one in ids if one not in found]
            withdrawn = dict(pair for bank_id in bank_ids for pair in feed.withdrawn(db, bank_id, lacking))
            return Missing.model_construct(ids=lacking, forgotten=_forgotten_among(db, lacking), withdrawn=withdrawn)

    def accept(self, bank: str, sent: Sending, name: str, acknowledged: str) -> Accepted:
        """Stores and erases what a machine sent. People change only what they wrote."""
        author, now = label(name or sent.author), self._store.clock()
        passages = list({one.id: one.model_copy(update={"author": author}) for one in sent.memories}.values())
        with self._database.writing(checked_name(bank, "bank")) as db:
            if sent.seen and estrangement(sent.seen, lineage.of(db, bank)):
                raise Conflict("This is not the bank that you last read. Read its feed first.")
            target = banks.ensure(db, bank, now)
            has_lost_some = acknowledged and not feed.has_passed(db, target.id, *_Position.of(acknowledged)[:4])
            erased, kept = _erase(db, target, sent.forgotten, author)
            known = incoming.matched(db, bank, [target.id], passages)
            here = memories.numbered(db, list(known.values()))
            own = {number: memory for number, memory in here.items() if memory.author == author}
            # What went with the whole bank was not forgotten, and its author may push it again.
            returning = [key for one in incoming.left_among(db, passages) for key in incoming.names_of(one, bank)]
            kept_out.lift(db, [*returning, *map(Left, returning)])
            refused = incoming.kept_out_among(db, bank, passages)
            refused |= {one for one, by in feed.withdrawn(db, target.id, [one.id for one in passages]) if by == author}
            for one in (one for one in passages if known.get(one.id) in own and one.id not in refused):
                erased += incoming.take_text(db, own[known[one.id]], one, now)
                incoming.take_state(db, own[known[one.id]], one)
            new = [one for one in passages if one.id not in known and one.id not in refused]
            state = "due" if self._meter.has_model else "held"
            numbers = incoming.add(
                db, bank, target.id, new, now, lambda _: False, lambda one: state if one.kind in LEARNED_FROM else None
            )
            erased += _erase_outdated(db, target, sent.edited, author)
            for document in {label(one.document) for one in new} if self._meter.has_model else ():
                self._store.expect_job(db, target.id, "extract", document)
            self._store.note_change(db, target.id)
            if erased:
                self._store.note_erasure(db, [target])
            position = _Position(*feed.latest(db, target.id))
        if erased:
            self._store.finish_erasing([target])
            self._embedding.look_again()
        self._intake.publish(target.id, numbers)
        return Accepted(position=_NOWHERE if has_lost_some else str(position), kept=kept)


def _erase(db: Connection, bank: Bank, ids: Sequence[str], author: str) -> tuple[int, int]:
    """Returns how many memories were erased, and how many were kept since someone else wrote them."""
    found = _found(db, bank.name, [bank.id], ids)
    lacking = [one for one in ids if one not in found]
    as_rules = feed.documents_named(db, bank.id, [one for one in lacking if one.startswith(RULE)])
    doomed = [*memories.numbered(db, list(found.values())).values()]
    doomed += [one for name in as_rules for one in memories.matching(db, memories.in_banks([bank.id], name))]
    own = memories.with_numbers([one.number for one in doomed if one.author == author])
    erasing.let_return(db, own)
    erased = erasing.erase(db, own)
    feed.report(db, bank.id, dict.fromkeys(lacking), author)
    return erased, len(doomed) - erased


def _erase_outdated(db: Connection, bank: Bank, edits: Mapping[str, datetime], author: str) -> int:
    """Erases wordings from before these edits, and counts them. Members hear of each edit that the bank then lacks."""
    found, erased = _found(db, bank.name, [bank.id], list(edits)), 0
    here, lacking = memories.numbered(db, list(found.values())), dict(edits)
    for name, at in edits.items():
        is_rule = name.startswith(RULE)
        held = memories.matching(db, memories.in_banks([bank.id], name)) if is_rule else []
        held += [here[found[name]]] if name in found else []
        own = [one for one in held if one.author == author and _version(one, is_rule=is_rule) < at]
        erasing.let_return(db, memories.with_numbers(numbers := [one.number for one in own]))
        erased += erasing.erase_if_older(db, numbers, at)
        if held and not own:
            del lacking[name]
    feed.report(db, bank.id, lacking, author)
    return erased


def _version(memory: Memory, *, is_rule: bool) -> datetime:
    with suppress(KeyError, ValueError):
        return (
            datetime.fromisoformat(memory.metadata["edited_at"]).astimezone() if is_rule else memory.edited_at or NEVER
        )
    return NEVER


def _forgotten_among(db: Connection, ids: Sequence[str]) -> list[str]:
    """Returns the forgotten ids. Members need not erase one that is only missing, or went with its whole bank."""
    return sorted(kept_out.among(db, [one for one in ids if not one.startswith(RULE)]) - kept_out.marked(db, Left, ids))


def _next(db: Connection, bank_id: int, at: _Position) -> tuple[_Position, list[int], list[str], list[Any]]:
    """Returns a page: the next position, the memories' numbers, the ids that are gone, and what members reported."""
    if at.document:
        rows = feed.earlier(db, bank_id, at.number, at.document, at.after, PAGE)
        document, after = rows[-1] if len(rows) == PAGE else (0, 0)
        return at._replace(document=document, after=after), [number for _, number in rows], [], []
    if rows := list(feed.changed_after(db, bank_id, at.place, PAGE)):
        there = {number for number, one in memories.owners(db, {row.number for row in rows}).items() if one == bank_id}
        # One that has not been given yet comes in its turn.
        numbers = sorted(number for number in there if number <= at.number)
        return (
            at._replace(place=rows[-1].place, mark=rows[-1].mark),
            numbers,
            [row.id for row in rows if row.number not in there and row.author is None],
            [row for row in rows if row.author is not None],
        )
    rows = list(feed.stored_after(db, bank_id, at.number, PAGE))
    return at._replace(number=rows[-1][0], born=rows[-1][1]) if rows else at, [number for number, _ in rows], [], []


def _found(db: Connection, bank: str, bank_ids: Sequence[int], ids: Sequence[str]) -> dict[str, int]:
    sent_as_keys = {key: number for (key, _), number in feed.by_key(db, bank_ids, ids).items()}
    return sent_as_keys | incoming.found_here(db, bank, bank_ids, ids)


def _is_shared(memory: Memory) -> bool:
    """Excludes what a model drew, which could outlive its source elsewhere, and rules, which go their own way."""
    return memory.kind not in ("fact", "observation") and RULE_TAG not in memory.tags


def _passage(memory: Memory, vector: Sequence[bytes] | None) -> Passage:
    passage = Passage.of(memory)
    if vector:
        first, second, third, fourth = (base64.b64encode(part).decode() for part in vector)
        passage.vector = first, second, third, fourth
    return passage
