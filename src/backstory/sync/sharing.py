"""Which banks are shared, and the rounds in which each is brought in step with its server."""

import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal, Protocol

from backstory.core.access import Link, SharingState
from backstory.core.errors import BackstoryError, Outage
from backstory.core.records import EVERY_PROJECT
from backstory.memory.engine import Engine
from backstory.storage import links as link_store
from backstory.sync import hindsight, outgoing, pulling, pushing, shared_rules
from backstory.sync.servers import Servers, explained

ROUND_SECONDS, RETRY_SECONDS, PROBE_SECONDS = 2, 8, 3
ROUNDS_BETWEEN_RULES = 15
CLOCK_SLACK = timedelta(seconds=5)
Outcome = Literal["done", "more", "failed"]


class Capture(Protocol):
    """What sharing needs to know of conversations."""

    undated_hosts: Collection[str]

    def finish_refilling(self) -> None: ...

    def unread_turns(self, since: datetime, until: datetime | None) -> list[str]: ...


class Sharing:
    def __init__(self, service: Engine, servers: Servers, capture: Capture) -> None:
        self._memory, self._ledger, self._servers, self._capture = service, service.sharing, servers, capture
        self._sending, self._until_rules = threading.Lock(), 0
        self._refusals: dict[str, str] = {}
        self.wake = service.scheduler.add("sharing", self._round, keeps_awake=False).wake
        self.recall = hindsight.LiveSearch(service, servers, self.wake).recall
        self.wake()

    def problems(self) -> list[str]:
        return [*self._servers.problems(), *self._refusals.values(), *self.hindrances()]

    def state(self, banks: Collection[str]) -> SharingState:
        known = self._memory.read(link_store.every)
        links = [link for bank in banks if (link := self.shared(bank))]
        joining = [
            one for link in self._servers.links().values() if (one := pulling.progress(self._memory, link)).total
        ]
        return SharingState(
            links=tuple(links),
            stopped=tuple(bank for bank in banks if bank in known and not known[bank].server),
            waiting=sum(map(self._ledger.waiting, links)),
            joined=sum(one.taken for one in joining),
            joining=sum(one.total for one in joining),
            on_hindsight=tuple(link.bank for link in links if self._servers.is_hindsight(link)),
            hindrances=tuple(self.hindrances(banks or None)),
            problems=tuple(self.problems()),
        )

    def hindrances(self, banks: Collection[str] | None = None) -> list[str]:
        """Returns the reason for each bank that sends nothing until the user pushes."""
        with suppress(BackstoryError):
            links = (link for link in self._memory.read(link_store.every).values() if link.server)
            wanted = (link for link in links if banks is None or link.bank in banks)
            return list(filter(None, (pulling.hindrance(self._memory, link) for link in wanted)))
        return []

    def expect_rules(self) -> None:
        self._until_rules = 0
        self.wake()

    def link(self, wanted: Link) -> None:
        """Starts sharing a bank. What has been said so far stays here, whatever time it bears."""
        with self._sending:
            wanted = replace(wanted, since=self._memory.clock())
            unread = self._capture.unread_turns(wanted.since, None)
            with self._memory.together():
                self._ledger.hold_back_turns(unread)
                for one in self._covered_by(wanted):
                    self._link_anew(one)
        with suppress(BackstoryError):
            self._servers.identify(wanted, PROBE_SECONDS)
        self.expect_rules()

    def _covered_by(self, wanted: Link) -> list[Link]:
        """Returns the links to set. A project shared with every project follows; one with its own only narrows."""
        known = self._memory.read(link_store.every)
        if wanted.bank != EVERY_PROJECT:
            return [wanted]
        every, found = known.get(EVERY_PROJECT), list[Link]()
        for link in (one for one in known.values() if one.server and one.bank != EVERY_PROJECT):
            if every and (link.server, link.since) == (every.server, every.since):
                found.append(replace(wanted, bank=link.bank, remote_bank=link.remote_bank))
            elif wanted.distilled and link.server == wanted.server and not link.is_personal:
                found.append(replace(link, distilled=True))
        return [*found, wanted]

    def _link_anew(self, link: Link) -> None:
        before = self.shared(link.bank)
        is_the_same = before is not None and (before.server, before.remote_bank) == (link.server, link.remote_bank)
        # What was said while only distilled memories were shared is earlier history too.
        if before and is_the_same and before.distilled <= link.distilled:
            link = replace(before, distilled=link.distilled, with_private=link.with_private, author=link.author)
        else:
            seen = before.seen if before and is_the_same else ()
            link = replace(link, sent_to=self._memory.read(link_store.last_number), pushing_to=0, seen=seen)
            self._memory.write(link_store.hold_back, link, undated=self._capture.undated_hosts)
        self._memory.write(link_store.save, link)
        pulling.save(self._memory, link, pulling.Progress(lineage=pulling.progress(self._memory, link).lineage))

    def _follow_the_clock(self) -> None:
        """Moves each link's start back if the clock was put back, or new turns would pass for earlier history."""
        now = self._memory.clock()
        for link in (
            one for one in self._memory.read(link_store.every).values() if one.server and one.since > now + CLOCK_SLACK
        ):
            unread = self._capture.unread_turns(now, link.since)
            with self._memory.together():
                self._ledger.hold_back_turns(unread)
                self._memory.write(link_store.hold_back, replace(link, since=now), link.since)
                self._memory.write(link_store.save, replace(self._memory.read(link_store.every)[link.bank], since=now))

    def unlink(self, bank: str) -> bool:
        """Stops sharing a bank, or every bank with *, and returns whether it was shared."""
        with self._sending, self._memory.together():
            known, link = self._memory.read(link_store.every), self._servers.links().get(bank)
            for name in known if bank == EVERY_PROJECT else ():
                self._memory.write(link_store.delete, name)
            if link:
                self._memory.write(link_store.save, replace(link, server=None))
        return bool(link or (bank == EVERY_PROJECT and known))

    def push(self, bank: str) -> None:
        """Send all that the server lacks of the bank, even if it is not the one that the bank was shared through."""
        self.flush()
        with self._sending, self._memory.together():
            link = self._link(bank)
            if not (progress := pulling.progress(self._memory, link)).may_write:
                raise BackstoryError("Your token only reads. Connect again with one that writes.")
            if pulling.hindrance(self._memory, link):
                link = replace(link, seen=progress.lineage)
                self._ledger.start_afresh(link)
                pulling.know_the_server(self._memory, link, anew=True)
                pulling.save(self._memory, link, replace(progress, position="", acknowledged=""))
            self._memory.write(
                link_store.save, replace(link, sent_to=0, pushing_to=self._memory.read(link_store.last_number))
            )
            shared_rules.enter(self._memory, link, earlier_too=True)
        self.expect_rules()

    def preview(self, link: Link, limit: int) -> tuple[int, list[str]]:
        """Returns how many memories would go under this link if they were all new, and the last few texts."""
        turns = outgoing.turns_for(
            self._memory, self._ledger.stored_after(link.bank, 0, 20_000), distilled=link.distilled
        )
        texts = [one.sent.text for one in turns if not one.sent.true_until]
        return len(texts), texts[-limit:]

    def shared(self, bank: str) -> Link | None:
        if bank == EVERY_PROJECT:
            return self._memory.read(link_store.every).get(bank)
        return self._servers.links().get(bank)

    def forget_there(self, bank: str, name: str) -> int:
        """Forgets a conversation that only a Hindsight server has."""
        link = self._link(bank)
        return hindsight.forget_conversation(self._servers.of(link).remote, link, name)

    def flush(self) -> bool:
        """Syncs until all is in step, and returns whether every server answered."""
        while True:
            while (outcome := self.step()) == "more":
                pass
            if (last := self.step(with_rules=True)) != "more":
                return "failed" not in (outcome, last)

    def step(self, *, with_rules: bool = False) -> Outcome:
        """Syncs one page each way for each bank, so that none waits long for another."""
        if not any(link.server for link in self._memory.read(link_store.every).values()):
            return "done"
        # Otherwise the feed would bring back a distilled copy of a turn that is about to be read again.
        self._capture.finish_refilling()
        with self._sending:
            self._follow_the_clock()
            links = sorted(self._servers.links().values(), key=lambda link: (len(link.bank), link.bank))
            outcomes = {self._serve(link, links, with_rules) for link in links}
        return "more" if "more" in outcomes else "failed" if "failed" in outcomes else "done"

    def _link(self, bank: str) -> Link:
        if link := self.shared(bank):
            return link
        raise BackstoryError(f"{bank} is not shared. `backstory connect URL` shares it.")

    def _round(self) -> float | None:
        with_rules = self._until_rules <= 0
        self._until_rules = ROUNDS_BETWEEN_RULES if with_rules else self._until_rules - 1
        if (outcome := self.step(with_rules=with_rules)) == "failed":
            self._until_rules = 0
            return RETRY_SECONDS
        return 0 if outcome == "more" else ROUND_SECONDS if self._servers.links() else None

    def _serve(self, link: Link, every: Sequence[Link], with_rules: bool) -> Outcome:
        """Syncs one link. Of several banks that share a remote one, the first takes in the feed."""
        first, *others = (one for one in every if (one.server, one.remote_bank) == (link.server, link.remote_bank))
        server, memory = None, self._memory
        try:
            server = self._servers.of(link)
            if server.problem:
                server.is_backstory = None
            self._servers.identify(link, PROBE_SECONDS)
            has_more = False
            if server.is_backstory:
                has_more = link is first and pulling.pull(memory, server.remote, link, others)
            elif with_rules or not link.seen or self._ledger.has_work(link):
                pulling.look_at_hindsight(memory, server.remote, link)
            else:
                server.problem = None
                return "done"
            if not (link := self.shared(link.bank) or link).seen:
                return "failed"  # The feed is read for the first of several banks, and that has failed.
            may_write = pulling.progress(memory, link).may_write and not pulling.hindrance(memory, link)
            has_more |= may_write and pushing.send(memory, server, link)
            if with_rules:
                banks = [one.bank for one in (first, *others)]
                has_more |= shared_rules.exchange(memory, server, link, banks, may_write=may_write)
        except BackstoryError as error:
            if server and isinstance(error, Outage):
                server.problem = explained(error)
            else:
                self._refusals[link.bank] = f"{link.bank} is not in step with its server ({error})."
            return "failed"
        server.problem = None
        self._refusals.pop(link.bank, None)
        if refused := pulling.progress(memory, link).refused:
            self._refusals[link.bank] = (
                f"The server still has {refused} of the memories that you forgot in {link.bank}, since they were sent "
                "under another name. Ask its operator to erase them. `backstory connect` clears this notice."
            )
        return "more" if has_more else "done"
