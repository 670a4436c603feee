"""Conversations as exchanges."""

from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection

from backstory.core.exchanges import CLOSING, OPENING, Conversation, Exchange, Fate
from backstory.core.history import Change, Commit, Explained, Recap, Work
from backstory.core.recording import LineMarks
from backstory.core.records import TRUNKS, Memory
from backstory.memory.history import commits, fixes, latest, origins, recap, undoing, work
from backstory.memory.history.requests import telling
from backstory.storage import documents, passages, periods, tables
from backstory.storage.caching import cached
from backstory.storage.history import lines, queries, upkeep
from backstory.storage.store import BankNames, Store
from backstory.storage.values import moment
from backstory.text.dates import zone_named

FILES_COMPARED, LOOKED_AT = 3000, 30
BETWEEN_TRANSACTIONS = 0.02


class History:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database
        self._reworking = store.scheduler.add("exchanges", self._rework)

    def apply_current_rules(self) -> None:
        """Starts working out again the exchanges that another version's rules read."""
        with self._database.reading() as db:
            if not upkeep.are_current(db):
                self._reworking.wake()

    def _rework(self) -> float | None:
        self._store.right_of_way.give_way()
        with self._database.writing() as db:
            return BETWEEN_TRANSACTIONS if upkeep.follow_the_rules(db) else None

    def conversation(self, banks: BankNames, name: str) -> list[Exchange]:
        """Returns every exchange of a conversation, whole."""
        with self._database.reading() as db:
            [found] = documents.latest(db, self._store.bank_ids(banks), 1, self._store.document_name(banks, name))
            return list(
                queries.by_id(db, [one.id for one in queries.listed(db, [found.id])[found.id]], "whole").values()
            )

    def latest(self, banks: BankNames, limit: int, name: str = "") -> Iterator[Conversation]:
        """Yields the ends of the conversations with an agent, the latest first, each read only when it is reached."""
        with self._database.reading() as db:
            found = documents.latest(db, self._store.bank_ids(banks), limit, name, with_agent=True)
        for document in found:
            with self._database.reading() as db:
                ids = [one.id for one in queries.listed(db, [document.id])[document.id]]
                ends = queries.by_id(db, [*ids[:OPENING], *ids[OPENING:][-CLOSING:]])
            if ends:
                yield replace(_conversation(document, ends.values()), ended_at=[*ends.values()][-1].ended_at)

    def latest_work(
        self, banks: BankNames, limit: int, *, but: str, branch: str | None
    ) -> list[tuple[Work, list[Exchange]]]:
        """Returns the latest pieces of work with an agent, each with its requests. One on this branch comes first."""
        bank_ids = self._store.bank_ids(banks)
        with self._database.reading() as db:
            # A conversation that has just begun has nothing stored, and so shares the answer that was prepared.
            return _latest_work(db, bank_ids, limit, but * bool(but and documents.ids_named(db, bank_ids, but)), branch)

    def latest_pieces(self, banks: BankNames, count: int) -> list[Work]:
        """Returns the latest piece of work of each of the latest conversations, a team's too."""
        return self._database.read(latest.pieces, self._store.bank_ids(banks), count)

    def around(self, memory: Memory, before: int = 0, after: int = 0) -> list[Exchange]:
        """Returns a memory's exchange with some before and after it. A note, a commit or a fact has none."""
        with self._database.reading() as db:
            if not (own := queries.place_of(db, memory.number)):
                return []
            ids = [one.id for one in queries.listed(db, [own.conversation_id])[own.conversation_id]]
            near = (ids[max(at - before, 0) : at + after + 1] for at, one in enumerate(ids) if one == own.id)
            return list(queries.by_id(db, next(near, []), "whole").values())

    def around_each(self, said: Sequence[Memory]) -> tuple[list[Exchange], dict[int, Fate]]:
        return self._database.read(queries.around_each, [one.number for one in said])

    def recap(
        self,
        banks: BankNames,
        since: datetime,
        until: datetime,
        zone: str | None,
        limit: int,
        only_open: bool = False,
        with_team: bool = False,
    ) -> Recap:
        def day_of(at: datetime) -> int:
            return at.astimezone(zone_named(zone)).toordinal()

        return self._database.read(
            recap.recap, self._store.bank_ids(banks), since, until, day_of, limit, only_open, with_team
        )

    def timeline(self, banks: BankNames, midnights: Sequence[datetime], limit: int) -> Recap:
        """Recaps the days between these midnights, with the team's work. The reader's zone may have no name."""
        since, until, day_of = midnights[0], midnights[-1], partial(bisect, midnights)
        return self._database.read(recap.recap, self._store.bank_ids(banks), since, until, day_of, limit, False, True)

    def calendar(self, banks: BankNames, midnights: Sequence[datetime]) -> list[int]:
        """Returns how many entries the timeline has for each day between these midnights."""
        bank_ids, since, until = self._store.bank_ids(banks), midnights[0], midnights[-1]
        with self._database.reading() as db:
            active = periods.activity(db, bank_ids, since, until, with_team=True)
            alone = periods.times_of_commits_and_notes(db, bank_ids, since, until)
        worked = {(document_id, bisect(midnights, moment(at))) for document_id, at in active}
        counts = Counter([*(day for _, day in worked), *(bisect(midnights, at) for at in alone)])
        return [counts[day] for day in range(1, len(midnights))]

    def commit(self, banks: BankNames, start: str, subject: str = "", conversation: str = "") -> Commit:
        """Finds a commit by the start of its hash, or by its subject in the conversation that made it."""
        return self._database.read(commits.named, self._store.bank_ids(banks), start, subject, conversation)

    def last_before(self, banks: BankNames, at: datetime) -> datetime | None:
        with self._database.reading() as db:
            return periods.last_before(db, self._store.bank_ids(banks), at)

    def explained(
        self, banks: BankNames, changes: Sequence[Change], line: origins.Line | None = None
    ) -> list[Explained]:
        with self._database.reading() as db:
            return list(origins.explained(db, self._store.bank_ids(banks), changes, line or origins.Line()))

    def undone_by(
        self, banks: BankNames, conversation: str, file: str, marks: LineMarks, text: str
    ) -> undoing.Undoing | None:
        return self._database.read(undoing.undone_by, self._store.bank_ids(banks), conversation, file, marks, text)

    def latest_added(self, banks: BankNames, marks: Collection[int]) -> int | None:
        known = self._database.read(lines.touches, self._store.bank_ids(banks), marks)
        return max((one for one in known if known[one][-1].is_added), key=lambda one: known[one][-1].at, default=None)

    def files_edited(self, banks: BankNames) -> list[str]:
        with self._database.reading() as db:
            return queries.files_edited(db, self._store.bank_ids(banks), FILES_COMPARED)

    def fix_for(self, report: Memory) -> fixes.Fix | None:
        """Returns the fix for `report`: any passage of a failure, or of a message in which the user pasted one."""
        return fixes.fix_in(self.around(report, after=fixes.EXCHANGES_FOLLOWED), report)

    def fix_closed_by(self, reply: Memory) -> fixes.Fix | None:
        recent = self.around(reply, before=fixes.EXCHANGES_FOLLOWED)
        failures = [message.first for one in recent for message in one.messages if message.first.kind == "failure"]
        found = (fixes.fix_in(recent, failure) for failure in reversed(failures))
        return next((fix for fix in found if fix and fix.conclusion and fix.conclusion.said_at == reply.said_at), None)

    def commands_run(self, banks: BankNames, limit: int) -> list[str]:
        with self._database.reading() as db:
            return [step.command for step in passages.latest_commands(db, self._store.bank_ids(banks), limit)]


@cached(
    *(tables.banks, tables.documents, tables.memories, tables.conversations),
    *(tables.exchanges, tables.exchange_links, tables.steps),
)
def _latest_work(
    db: Connection, bank_ids: Sequence[int], limit: int, but: str, branch: str | None
) -> list[tuple[Work, list[Exchange]]]:
    found = documents.latest(db, bank_ids, LOOKED_AT, "", with_agent=True)
    listed = queries.listed(db, ids := [one.id for one in found if one.name != but])
    asked = {key: [one for one in listed[key] if one.has_request] for key in ids}
    ids = [key for key in ids if telling(asked[key], True) or any(one.has_changed for one in asked[key])]
    here = [key for key in ids if branch not in TRUNKS and asked[key][-1].branch == branch][:1]
    chosen = list(dict.fromkeys([*here, *ids]))[: 2 * limit]
    told = work.works(db, [work.Stretch(key, asked[key], asked[key]) for key in chosen], as_said=True)
    shown = {(one.title, one.ending, one.commits): (one, some) for one, some in list(told)[::-1]}
    order = {one.name: (one.id not in here, place) for place, one in enumerate(found)}
    helpful = (pair for pair in shown.values() if not pair[1][0].is_unhelpful)
    return sorted(helpful, key=lambda pair: order[pair[0].conversation])[:limit]


def _conversation(document: Any, exchanges: Iterable[Exchange]) -> Conversation:
    summary = document.summary or ""
    return Conversation(name=document.name, summary=summary, ended_at=document.ended_at, exchanges=tuple(exchanges))
