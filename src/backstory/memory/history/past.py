"""Conversations as exchanges."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from backstory.core.exchanges import Ends, Exchange, PastConversation
from backstory.core.records import Memory
from backstory.core.stories import Change, Explained, Recap
from backstory.memory.history import fixes, origins, recap
from backstory.memory.history.assembling import chosen, loaded
from backstory.memory.history.state import asks_something, telling
from backstory.storage import documents, exchanges, passages, periods
from backstory.storage.store import BankNames, Store
from backstory.storage.tables import moment
from backstory.text.dates import zone_named

OPENING, CLOSING, FILES_COMPARED = 3, 8, 3000


class History:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def conversation(self, banks: BankNames, name: str) -> list[Exchange]:
        """Returns every exchange of a conversation, whole."""
        with self._database.reading() as db:
            found = documents.latest(db, self._store.bank_ids(banks), 1, self._store.document_name(banks, name))
            return loaded(db, found[0].id, slice(None), whole=True)

    def latest(self, banks: BankNames, limit: int, name: str = "") -> Iterator[PastConversation]:
        """Yields the conversations with an agent, the latest first, each read only when it is reached."""
        with self._database.reading() as db:
            found = documents.latest(db, self._store.bank_ids(banks), limit, name, with_agent=True)
        for document in found:
            with self._database.reading() as db:
                closing = loaded(db, document.id, slice(-CLOSING, None), whole=False)
                opening = closing if len(closing) < CLOSING else loaded(db, document.id, slice(OPENING), whole=False)
            if closing:
                yield PastConversation(
                    name=document.name, summary=document.summary or "", opening=tuple(opening), closing=tuple(closing)
                )

    def around(self, memory: Memory, before: int = 0, after: int = 0) -> list[Exchange]:
        """Returns a memory's exchange with some before and after it. A note, a commit or a fact has none."""
        with self._database.reading() as db:
            for document_id, time in exchanges.of_memories(db, [memory.number]):
                place = exchanges.listed(db, [document_id])[document_id].index(time)
                return loaded(db, document_id, slice(max(place - before, 0), place + after + 1), whole=True)
        return []

    def containing(self, said: Sequence[Memory]) -> dict[str, Exchange]:
        """Maps each memory's id to its exchange's outline. Notes, commits, facts and a server's memories have none."""
        with self._database.reading() as db:
            keys = exchanges.of_memories(db, [one.number for one in said])
            outlines = chosen(db, exchanges.listed(db, {document_id for document_id, _ in keys}), keys).values()
        found = {(one.first.bank, one.first.document, one.first.exchange): one for one in outlines}
        return {one.id: found[key] for one in said if (key := (one.bank, one.document, one.exchange)) in found}

    def ends(self, banks: BankNames, limit: int, with_last: int) -> list[Ends]:
        """Returns the ends of the latest agent conversations. Only the latest `with_last` show their last request."""
        with self._database.reading() as db:
            found = documents.latest(db, self._store.bank_ids(banks), limit, "", with_agent=True)
            ids = [one.id for one in found]
            asked, listed, commits = exchanges.requests(db, ids), exchanges.listed(db, ids), exchanges.commits(db, ids)
            keys = [(one, time) for place, one in enumerate(ids) for time in telling(asked[one], place < with_last)]
            asking, ends = list(filter(asks_something, chosen(db, listed, keys).values())), []
        for document in found:
            if shown := tuple(one for one in asking if one.first.document == document.name):
                since = shown[-1].first.exchange or 0
                later = sum(time > since for time in listed[document.id])
                subjects = ["", *(step.subject for time, step in commits[document.id] if time > since)]
                ends.append(Ends(shown=shown, ended_at=document.ended_at, later=later, commit=subjects[-1]))
        return ends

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
        with self._database.reading() as db:
            return recap.recap(
                db, self._store.bank_ids(banks), since, until, zone_named(zone), limit, only_open, with_team
            )

    def calendar(self, banks: BankNames, since: datetime, until: datetime) -> dict[str, int]:
        """Returns how many entries a recap has for each day, in this machine's time."""
        bank_ids = self._store.bank_ids(banks)
        with self._database.reading() as db:
            active = periods.activity(db, bank_ids, since, until, with_team=True)
            alone = periods.times_of_commits_and_notes(db, bank_ids, since, until)
        worked = {(document_id, moment(at).astimezone().date()) for document_id, at in active}
        return dict(Counter(map(str, [*(day for _, day in worked), *(at.astimezone().date() for at in alone)])))

    def last_before(self, banks: BankNames, at: datetime) -> datetime | None:
        with self._database.reading() as db:
            return periods.last_before(db, self._store.bank_ids(banks), at)

    def explained(self, banks: BankNames, changes: Sequence[Change], line: str = "") -> list[Explained]:
        with self._database.reading() as db:
            return list(origins.explained(db, self._store.bank_ids(banks), changes, line))

    def files_edited(self, banks: BankNames) -> list[str]:
        with self._database.reading() as db:
            return periods.files_edited(db, self._store.bank_ids(banks), FILES_COMPARED)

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
