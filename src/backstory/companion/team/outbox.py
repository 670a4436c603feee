"""Sends what is new in shared banks until a server has acknowledged it, and fetches teammates' rules."""

import json
import logging
import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from backstory import system
from backstory.companion.team import outgoing
from backstory.companion.team.servers import Server, Servers, explained
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.errors import BackstoryError, NotFound, Outage
from backstory.records import EVERY_PROJECT, Link, Memory, Rule
from backstory.remote import bank_path
from backstory.store import links, memories, recollections, rules

log = logging.getLogger(__name__)
BATCH, ROUND_SECONDS, RETRY_SECONDS, CALL_SECONDS, PROBE_SECONDS = 100, 2, 15, 60, 3
RULE_TAG = "backstory:rule"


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
            everything = replace(link, since=min((one.said_at for one in stored), default=link.since), pushing_to=0)
            turns = [turn.text for _, turn in outgoing.turns_for(db, everything, stored)]
        return len(turns), turns[-limit:]

    def shared(self, bank: str) -> Link | None:
        return self._servers.links().get(bank)

    def waiting(self, bank: str) -> int:
        with self._database.reading() as db:
            return sum(
                memories.count(db, recollections.later_than(found.id, self._link(bank).sent_to))
                for found in self._engine.existing(bank)
            )

    def forget_there(self, bank: str, document: str | None, memory: Memory | str | None) -> int:
        """The server's copy of a conversation or of one of our memories, or a memory of its own by id."""
        with self._sending, suppress(NotFound):
            link = self._link(bank)
            server, gone = self._servers.of(link), 0
            call, base = server.remote.call, bank_path(link.remote_bank)
            if isinstance(memory, str):
                return (
                    int(call("DELETE", f"{base}/memories/{quote(memory, safe='')}")["deleted_count"])
                    if server.identify(PROBE_SECONDS)
                    else 0
                )
            if server.identify(PROBE_SECONDS) and memory:
                copies = list(server.remote.every(f"{base}/memories/list", document_id=memory.document))
                texts = (memory.text, memory.lesson or "\0")
                return sum(
                    call("DELETE", f"{base}/memories/{one['id']}")["deleted_count"]
                    for one in copies
                    if any(text in one["text"] for text in texts)
                )
            name = f"{memory.document}:{memory.id}" if memory else document or ""
            for one in list(server.remote.every(f"{base}/documents", q=name)):
                if one["id"] == name or one["id"].startswith(f"{name}:"):
                    gone += call("DELETE", f"{base}/documents/{quote(one['id'], safe='')}")["memory_units_deleted"]
            return gone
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
            while sent := self._send(server, link):
                link = sent
            if with_rules:
                self._exchange_rules(server, link)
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
            turns = list(outgoing.turns_for(db, link, stored))
        link = replace(link, sending_to=max([link.sending_to, *(one.number for one in stored)]))
        if turns:
            with self._database.writing() as db:
                links.save(db, link)
            items = outgoing.items_of(link, turns, for_backstory=bool(server.is_backstory))
            # Backstory knows each turn by its key, and stores at once. Hindsight's model takes its time.
            operation = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([link.remote_bank, items])))
            later = {} if server.is_backstory else {"async": True, "operation_id": operation}
            server.remote.call(
                "POST", bank_path(link.remote_bank, "/memories"), {"items": items, **later}, seconds=CALL_SECONDS
            )
        link = replace(link, sent_to=link.sending_to)
        with self._database.writing() as db:
            links.save(db, link)
        return link

    def _exchange_rules(self, server: Server, link: Link) -> None:
        """Each rule is a document. A teammate's arrives unconfirmed, so it is shown and denies nothing."""
        base, theirs = bank_path(link.remote_bank), dict[str, dict[str, Any]]()
        with suppress(NotFound):
            listed = server.remote.every(f"{base}/documents", tags=RULE_TAG, tags_match="all_strict")
            theirs = {one["id"].removeprefix("rule:"): one.get("document_metadata") or {} for one in listed}
        ours = {rule.id: rule for rule in self._engine.rulebook.rules([link.bank])}
        key = f"rules:{link.server}:{link.remote_bank}"
        exchanged = set(json.loads(self._database.state(key) or "[]"))
        for rule in ours.values():
            fields = {
                "text": rule.text,
                "command": rule.command or "",
                "path": rule.path or "",
                "deny": str(rule.deny),
                "author": link.author,
            }
            if (
                rule.author is None
                and (rule.created_at >= link.since or link.pushing_to)
                and theirs.get(rule.id) != fields
            ):
                item = {
                    "content": rule.text,
                    "document_id": f"rule:{rule.id}",
                    "tags": [RULE_TAG],
                    "metadata": fields,
                    "author": link.author,
                }
                server.remote.call("POST", f"{base}/memories", {"items": [item]})
                exchanged.add(rule.id)
            elif rule.author and not rule.confirmed and rule.id not in theirs:
                with self._database.writing() as db:
                    rules.delete(db, rule.id)
        for rule_id, fields in theirs.items():
            if rule_id in exchanged and rule_id not in ours and fields.get("author") == link.author:
                server.remote.call("DELETE", f"{base}/documents/rule:{quote(rule_id, safe='')}")
            elif rule_id not in (*ours, *exchanged):
                with suppress(BackstoryError, KeyError, ValueError):
                    given: dict[str, Any] = {
                        "command": fields["command"] or None,
                        "path": fields["path"] or None,
                        "deny": fields["deny"] == "True",
                    }
                    self._engine.rulebook.save(
                        Rule(
                            id=str(uuid.UUID(rule_id)),
                            bank=link.bank,
                            text=fields["text"],
                            author=label(fields["author"]) or "team",
                            created_at=self._engine.clock(),
                            **given,
                        )
                    )
                    exchanged.add(rule_id)
        self._database.set_state(key, json.dumps(sorted(exchanged)))
