"""Sends what is new in shared banks until a server has acknowledged it, and takes back what no longer holds."""

import json
import logging
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

from backstory import system
from backstory.companion.team import outgoing, rule_exchange
from backstory.companion.team.servers import Server, Servers, explained
from backstory.engine.engine import Engine
from backstory.errors import BackstoryError, NotFound, Outage
from backstory.records import EVERY_PROJECT, Link
from backstory.remote import bank_path
from backstory.store import archive, copies, links, memories, recollections

log = logging.getLogger(__name__)
BATCH, ROUND_SECONDS, RETRY_SECONDS, CALL_SECONDS, PROBE_SECONDS = 100, 2, 15, 60, 3


class Outbox:
    def __init__(self, engine: Engine, servers: Servers) -> None:
        self._engine, self._database, self._servers = engine, engine.database, servers
        self.wanted, self._sending = threading.Event(), threading.Lock()
        self._rules_due = True
        self._refusals: dict[str, str] = {}
        threading.Thread(target=self._run, daemon=True).start()

    def problems(self) -> list[str]:
        return [*self._servers.problems(), *self._refusals.values()]

    def expect_rules(self) -> None:
        self._rules_due = True
        self.wanted.set()

    def link(self, link: Link) -> None:
        """What is stored already stays here."""
        with self._sending, self._database.writing() as db:
            before = self._servers.links().get(link.bank)
            if before and (before.server, before.remote_bank) == (link.server, link.remote_bank):
                link = replace(before, distilled=link.distilled, with_private=link.with_private, author=link.author)
            links.save(db, link)
        self.expect_rules()

    def unlink(self, bank: str) -> bool:
        """Whether it was shared. With *, every bank stops."""
        with self._sending, self._database.writing() as db:
            known, link = links.every(db), self._servers.links().get(bank)
            for name in known if bank == EVERY_PROJECT else ():
                links.delete(db, name)
            if link:
                links.save(db, replace(link, server=None))
        return bool(link or (bank == EVERY_PROJECT and known))

    def push(self, bank: str) -> None:
        """Send what was said before the bank was linked."""
        self.flush()
        with self._sending, self._database.writing() as db:
            link = self._link(bank)
            if self.waiting(bank):
                raise BackstoryError("Newer turns are still waiting to be sent. Try again when the server answers.")
            links.save(db, replace(link, sent_to=0, sending_to=0, pushing_to=link.sent_to))
        self.expect_rules()

    def preview(self, link: Link, limit: int) -> tuple[int, list[str]]:
        """How many of the bank's memories would go under this link if they were all new, and the last few."""
        with self._database.reading() as db:
            stored = [
                one for bank in self._engine.existing(link.bank) for one in recollections.after(db, bank.id, 0, 20_000)
            ]
            everything = replace(link, since=datetime.fromtimestamp(0, UTC))
            turns = [one.turn.text for one in outgoing.turns_for(db, everything, stored)]
        return len(turns), turns[-limit:]

    def shared(self, bank: str) -> Link | None:
        if bank == EVERY_PROJECT:
            with self._database.reading() as db:
                return links.every(db).get(bank)
        return self._servers.links().get(bank)

    def waiting(self, bank: str) -> int:
        with self._database.reading() as db:
            return sum(
                memories.count(db, recollections.later_than(found.id, self._link(bank).sent_to))
                for found in self._engine.existing(bank)
            )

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

    def _run(self) -> None:
        system.run_this_thread_in_background()
        while True:
            self.wanted.clear()
            seconds: float | None = RETRY_SECONDS
            try:
                with_rules, self._rules_due = self._rules_due, False
                if self.flush(with_rules=with_rules):
                    seconds = ROUND_SECONDS if self._servers.links() else None
                else:
                    self._rules_due = True
            except Exception as error:
                log.warning("Nothing could be sent: %s", error, exc_info=not isinstance(error, BackstoryError))
            self.wanted.wait(seconds)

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
                rule_exchange.exchange(self._engine, server, link)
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
        with self._database.reading() as db:
            stored = [
                one
                for bank in self._engine.existing(link.bank)
                for one in recollections.after(db, bank.id, link.sent_to, BATCH)
            ]
            if link.sending_to > link.sent_to:
                stored = [one for one in stored if one.number <= link.sending_to]
            elif not stored:
                return None
            turns = list(outgoing.turns_for(db, link, outgoing.due(db, link, stored)))
        link = replace(link, sending_to=max([link.sending_to, *(one.number for one in stored)]))
        if turns:
            with self._database.writing() as db:
                links.save(db, link)
                for one in turns:
                    copies.note(db, link, one.memory, one.sources)
            _post(server, link, turns)
        link = replace(link, sent_to=link.sending_to)
        with self._database.writing() as db:
            links.save(db, link)
        return link

    def _take_back(self, server: Server, link: Link) -> bool:
        """One batch of outdated copies. What has a new version is sent again."""
        with self._database.reading() as db:
            if not (outdated := copies.outdated(db, link, BATCH)):
                return False
            left = memories.numbered(db, [row.number for row in archive.located(db, list(outdated)).values()])
            turns = list(outgoing.turns_for(db, link, [left[number] for number in sorted(left)]))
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
        with self._database.writing() as db:
            copies.drop(db, link, outdated)
            for one in turns:
                copies.note(db, link, one.memory, one.sources)
            # So that restoring it is noticed.
            for memory in (memory for memory in left.values() if memory.true_until):
                copies.note(db, link, memory, [memory])
        return True


def _post(server: Server, link: Link, turns: Sequence[outgoing.Outgoing], attempt: str = "") -> None:
    items = outgoing.items_of(link, turns, for_backstory=bool(server.is_backstory))
    # Backstory knows each turn by its key, and stores at once. Hindsight's model takes its time.
    operation = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([link.remote_bank, items, attempt])))
    later = {} if server.is_backstory else {"async": True, "operation_id": operation}
    server.remote.call(
        "POST", bank_path(link.remote_bank, "/memories"), {"items": items, **later}, seconds=CALL_SECONDS
    )
