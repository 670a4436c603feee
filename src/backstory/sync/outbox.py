"""Sends what is new in shared banks until a server has acknowledged it, and takes back what no longer holds."""

import json
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

from backstory.core.errors import BackstoryError, NotFound, Outage
from backstory.core.records import EVERY_PROJECT, Link
from backstory.memory.service import MemoryService
from backstory.sync import outgoing, rules
from backstory.sync.remote import bank_path
from backstory.sync.servers import Server, Servers, explained

BATCH, ROUND_SECONDS, RETRY_SECONDS, CALL_SECONDS, PROBE_SECONDS = 100, 2, 15, 60, 3


class Outbox:
    def __init__(self, service: MemoryService, servers: Servers) -> None:
        self._memory, self._records, self._servers = service, service.sharing, servers
        self._sending, self._rules_due = threading.Lock(), True
        self._refusals: dict[str, str] = {}
        self.wake = service.scheduler.add("sharing", self._round, keeps_awake=False).wake
        self.wake()

    def problems(self) -> list[str]:
        return [*self._servers.problems(), *self._refusals.values()]

    def expect_rules(self) -> None:
        self._rules_due = True
        self.wake()

    def link(self, link: Link) -> None:
        """What is stored already stays here."""
        with self._sending, self._memory.together():
            before = self._servers.links().get(link.bank)
            if before and (before.server, before.remote_bank) == (link.server, link.remote_bank):
                link = replace(before, distilled=link.distilled, with_private=link.with_private, author=link.author)
            self._records.save(link)
        self.expect_rules()

    def unlink(self, bank: str) -> bool:
        """Whether it was shared. With *, every bank stops."""
        with self._sending, self._memory.together():
            known, link = self._records.every_link(), self._servers.links().get(bank)
            for name in known if bank == EVERY_PROJECT else ():
                self._records.delete(name)
            if link:
                self._records.save(replace(link, server=None))
        return bool(link or (bank == EVERY_PROJECT and known))

    def push(self, bank: str) -> None:
        """Send what was said before the bank was linked."""
        self.flush()
        with self._sending, self._memory.together():
            link = self._link(bank)
            if self.waiting(bank):
                raise BackstoryError("Newer turns are still waiting to be sent. Try again when the server answers.")
            self._records.save(replace(link, sent_to=0, sending_to=0, pushing_to=link.sent_to))
        self.expect_rules()

    def preview(self, link: Link, limit: int) -> tuple[int, list[str]]:
        """How many of the bank's memories would go under this link if they were all new, and the last few."""
        stored, everything = (
            self._records.stored_after(link.bank, 0, 20_000),
            replace(link, since=datetime.fromtimestamp(0, UTC)),
        )
        turns = [one.turn.text for one in outgoing.turns_for(self._memory, everything, stored)]
        return len(turns), turns[-limit:]

    def shared(self, bank: str) -> Link | None:
        if bank == EVERY_PROJECT:
            return self._records.every_link().get(bank)
        return self._servers.links().get(bank)

    def waiting(self, bank: str) -> int:
        return self._records.waiting(self._link(bank))

    def forget_there(self, bank: str, name: str) -> int:
        """A memory or a conversation that only the server has."""
        link = self._link(bank)
        remote, base = self._servers.of(link).remote, bank_path(link.remote_bank)
        if self._servers.of(link).identify(PROBE_SECONDS):
            with suppress(NotFound):
                return int(remote.call("DELETE", f"{base}/memories/{quote(name, safe='')}")["deleted_count"])
        with suppress(NotFound):
            return sum(
                remote.call("DELETE", f"{base}/documents/{quote(one['id'], safe='')}")["memory_units_deleted"]
                for one in list(remote.every(f"{base}/documents", q=name))
                if one["id"] == name or one["id"].startswith(f"{name}:")
            )
        return 0

    def flush(self, *, with_rules: bool = True) -> bool:
        """Whether every server answered."""
        with self._sending:
            return all([self._serve(link, with_rules) for link in self._servers.links().values()])  # noqa: C419 - each is tried.

    def _link(self, bank: str) -> Link:
        if link := self.shared(bank):
            return link
        raise BackstoryError(f"{bank} is not shared. `backstory connect URL` shares it.")

    def _round(self) -> float | None:
        with_rules, self._rules_due = self._rules_due, False
        if self.flush(with_rules=with_rules):
            return ROUND_SECONDS if self._servers.links() else None
        self._rules_due = True
        return RETRY_SECONDS

    def _serve(self, link: Link, with_rules: bool) -> bool:
        server = None
        try:
            server = self._servers.of(link)
            if server.problem:
                server.is_backstory = None
            server.identify(PROBE_SECONDS)
            while self._take_back(server, link):
                pass
            while sent := self._send(server, link):
                link = sent
            if with_rules:
                rules.exchange(self._memory, server, link)
        except BackstoryError as error:
            if server and isinstance(error, Outage):
                server.problem = explained(error)
            else:
                self._refusals[link.bank] = f"New turns of {link.bank} wait here ({error})."
            return False
        server.problem = None
        self._refusals.pop(link.bank, None)
        return True

    def _send(self, server: Server, link: Link) -> Link | None:
        """One batch. Its end is noted first, so that after a crash the same batch goes again, under the same id."""
        stored = self._records.stored_after(link.bank, link.sent_to, BATCH)
        if link.sending_to > link.sent_to:
            stored = [one for one in stored if one.number <= link.sending_to]
        elif not stored:
            return None
        turns = list(outgoing.turns_for(self._memory, link, outgoing.due(self._memory, link, stored)))
        link = replace(link, sending_to=max([link.sending_to, *(one.number for one in stored)]))
        if turns:
            with self._memory.together():
                self._records.save(link)
                for one in turns:
                    self._records.note_copy(link, one.memory, one.sources)
            _post(server, link, turns)
        link = replace(link, sent_to=link.sending_to)
        self._records.save(link)
        return link

    def _take_back(self, server: Server, link: Link) -> bool:
        """One batch of outdated copies. What has a new version is sent again."""
        if not (outdated := self._records.outdated_copies(link, BATCH)):
            return False
        left = self._records.with_ids(outdated)
        turns = list(outgoing.turns_for(self._memory, link, left))
        base = bank_path(link.remote_bank)
        if server.is_backstory:
            with suppress(NotFound):
                server.remote.call("POST", f"{base}/memories/withdraw", {"keys": list(outdated)}, seconds=CALL_SECONDS)
        else:
            for key, document in outdated.items():
                with suppress(NotFound):
                    server.remote.call("DELETE", f"{base}/documents/{quote(f'{document}:{key}', safe='')}")
        if turns:
            _post(server, link, turns, attempt=str(uuid.uuid4()))
        with self._memory.together():
            self._records.drop_copies(link, outdated)
            for one in turns:
                self._records.note_copy(link, one.memory, one.sources)
            # So that restoring it is noticed.
            for memory in (memory for memory in left if memory.true_until):
                self._records.note_copy(link, memory, [memory])
        return True


def _post(server: Server, link: Link, turns: Sequence[outgoing.Outgoing], attempt: str = "") -> None:
    items = outgoing.items_of(link, turns, for_backstory=bool(server.is_backstory))
    # Backstory knows each turn by its key, and stores at once. Hindsight's model takes its time.
    operation = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([link.remote_bank, items, attempt])))
    later = {} if server.is_backstory else {"async": True, "operation_id": operation}
    server.remote.call(
        "POST", bank_path(link.remote_bank, "/memories"), {"items": items, **later}, seconds=CALL_SECONDS
    )
