"""Opens what an id names: a memory in its exchange, a conversation, a commit or a rule."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os.path import exists, isdir, realpath
from pathlib import Path

from sqlalchemy import Connection

from backstory.core.errors import NotFound
from backstory.core.exchanges import Exchange
from backstory.core.history import Chapter, Opened
from backstory.core.recording import Transcript
from backstory.core.records import SHORT_ID, TRUNKS, Memory
from backstory.core.standings import Standing
from backstory.hosts.events import RESUMING_ANYWHERE
from backstory.memory.habits.rulebook import Rulebook
from backstory.memory.history import commits
from backstory.memory.history.past import History
from backstory.memory.history.requests import telling
from backstory.render import wording
from backstory.render.exchanges import whole
from backstory.render.standings import beside_its_exchange, in_a_line
from backstory.storage import documents, learning, memories, transcripts
from backstory.storage.history import queries
from backstory.storage.history.queries import Listed
from backstory.storage.store import BankNames, Store
from backstory.storage.store import listed as names_of
from backstory.text.clean import shortened

LONGEST_TITLE, CONVERSATIONS_COMPARED = 100, 300
_HEX = "0123456789abcdef"
REQUESTS_AHEAD = 3


class Reading:
    def __init__(self, store: Store, history: History, rulebook: Rulebook) -> None:
        self._store, self._database = store, store.database
        self._history, self._rulebook = history, rulebook

    def open(self, banks: BankNames, given: str) -> Opened:
        start = given.strip("[] `")
        for find in (self._by_memory, self._by_conversation, self._by_commit, self._by_rule):
            with suppress(NotFound):
                return find(banks, start)
        nearest = self._nearest(banks, start)
        raise NotFound(
            f"There is no memory or conversation {given!r} in {', '.join(names_of(banks))}. "
            + (f"The nearest is {nearest}." if nearest else "`backstory recap` and `backstory list` show ids.")
        )

    def part(self, bank: str, name: str, size: int, skipped: int, at: int | None) -> Opened | None:
        """Opens a page of `size` exchanges: the one with memory `at`, or else at `skipped`. None if it has none."""
        with self._database.reading() as db:
            named = documents.ids_named(db, self._store.bank_ids(bank), name)
            if not (ids := [one.id for some in queries.listed(db, named).values() for one in some]):
                return None
            if at and (marked := queries.place_of(db, at)) and marked.id in ids:
                skipped = ids.index(marked.id)
            skipped = min(skipped, len(ids) - 1) // size * size
            found = list(queries.by_id(db, ids[skipped : skipped + size], "whole").values())
        return replace(self._opened(None, found), skipped=skipped) if found else None

    def titles(self, banks: BankNames, names: Sequence[str]) -> dict[str, str]:
        """Maps each of these names that is a conversation's to its title."""
        with self._database.reading() as db:
            found = queries.conversations_named(db, self._store.bank_ids(banks), names)
            listed = queries.listed(db, [one.id for one in found if not one.title])
        return {one.name: title for one in found if (title := one.title or _title(listed[one.id]))}

    def _by_memory(self, banks: BankNames, start: str) -> Opened:
        return self._around(self._store.memory(banks, start))

    def _by_conversation(self, banks: BankNames, start: str) -> Opened:
        if found := self._history.conversation(banks, start):
            return self._opened(None, found)
        name = self._store.document_name(banks, start)
        with self._database.reading() as db:
            held = memories.matching(db, memories.in_banks(self._store.bank_ids(banks), name), limit=1)
        if not held:
            raise NotFound(start)
        return self._around(held[0])

    def _by_commit(self, banks: BankNames, start: str) -> Opened:
        if not re.fullmatch(r"[0-9a-f]{7,40}", start):
            raise NotFound(start)
        with suppress(NotFound):
            return self._by_conversation(banks, f"git:{start}")
        with self._database.reading() as db:
            made = queries.committing(db, self._store.bank_ids(banks), start)
        return self._numbered([one.number for one in made[-1:]])

    def _by_rule(self, banks: BankNames, start: str) -> Opened:
        """Opens the place where a rule was said, or else the rule's own words."""
        rule = self._rulebook.get(names_of(banks), start)
        with suppress(NotFound):
            return self._numbered(rule.sources[:1])
        return Opened(memory=None, bank=rule.bank, title=f"A rule: {rule.text}")

    def _numbered(self, numbers: Sequence[int]) -> Opened:
        with self._database.reading() as db:
            for memory in memories.numbered(db, numbers).values():
                return self._around(memory)
        raise NotFound("It is gone.")

    def _around(self, memory: Memory) -> Opened:
        found = self._history.around(self._step_that_made(memory) or memory)
        return self._opened(memory, found) if found else Opened(memory=memory, bank=memory.bank)

    def _step_that_made(self, commit: Memory) -> Memory | None:
        if commit.kind != "commit":
            return None
        return self._database.read(commits.step_that_made, self._store.bank_ids(commit.bank), commit)

    def _opened(self, memory: Memory | None, found: Sequence[Exchange]) -> Opened:
        first = found[0].first
        with self._database.reading() as db:
            for about in queries.conversations_named(db, self._store.bank_ids(first.bank), [first.document]):
                listed, links = (
                    queries.listed(db, [about.id])[about.id],
                    queries.links_of(db, [one.id for one in found]),
                )
                settled = learning.course_of_standings(db, about.id)
                chapters = [_with_standings(whole(one, links[one.id]), one, settled) for one in found]
                onward = self._onward(db, about.id, listed, found[-1])
                chapters[-1] = replace(chapters[-1], related=onward | chapters[-1].related)
                folder, gone_folder = _folders(db, first.document)
                return Opened(
                    memory=memory,
                    bank=first.bank,
                    conversation=first.document,
                    title=about.title or _title(listed) or wording.title(first.text, LONGEST_TITLE),
                    pull_request=about.pull_request or "",
                    parent=about.parent or "",
                    agent=first.agent,
                    folder=folder,
                    gone_folder=gone_folder,
                    exchanges=len(listed),
                    chapters=tuple(chapters),
                    standings=tuple(
                        dict.fromkeys(in_a_line(one[-1]) for one in settled if not one[-1].memory.true_until)
                    ),
                )
        raise NotFound("It is gone.")

    def _onward(
        self, db: Connection, conversation_id: int, listed: Sequence[queries.Listed], last: Exchange
    ) -> dict[str, str]:
        """Names what came next, so that a reader can follow the work to its end."""
        following = queries.by_id(db, [one.id for one in listed[last.place + 1 :][:REQUESTS_AHEAD]]).values()
        onward = {one.first.id: f"Then {one.first.origin}: “{wording.titled(one, LONGEST_TITLE)}”" for one in following}
        branch = None if last.first.branch in TRUNKS else last.first.branch
        if later := queries.next_on_the_same_work(db, conversation_id, branch):
            onward[later] = "The same branch or pull request goes on in"
        return onward

    def _nearest(self, banks: BankNames, start: str) -> str:
        """Suggests a conversation with a similar name, or a memory whose id is one slip of the finger away."""
        short = start[:SHORT_ID].lower()
        slips = {
            short[:at] + digit + short[at + gone :]
            for at in range(len(short) + 1)
            for digit in ("", *_HEX)
            for gone in (0, 1)
        }
        slips |= {short[:at] + short[at + 1] + short[at] + short[at + 2 :] for at in range(len(short) - 1)}
        with self._database.reading() as db:
            near = memories.with_any_start(
                db, self._store.bank_ids(banks), [one for one in slips if len(one) >= SHORT_ID - 1]
            )
            latest = documents.latest(db, self._store.bank_ids(banks), CONVERSATIONS_COMPARED, with_agent=True)
        names = {one.name[: max(len(start), SHORT_ID)]: one.name for one in latest}
        for name in difflib.get_close_matches(start, names, 1, 0.8):
            return f"the conversation {names[name]}"
        return next((f"{one.short_id}, “{shortened(one.text, 60)}”" for one in near), "")


def _with_standings(chapter: Chapter, exchange: Exchange, settled: Sequence[Sequence[Standing]]) -> Chapter:
    own = (one for course in settled if course[0].memory.exchange == exchange.first.exchange for one in course)
    return replace(chapter, related={one.memory.id: beside_its_exchange(one) for one in own} | chapter.related)


def _title(listed: Sequence[Listed]) -> str:
    asked = telling(listed, False) or [one for one in listed if one.has_request]
    return wording.title(asked[0].text, LONGEST_TITLE) if asked else ""


def _folders(db: Connection, conversation: str) -> tuple[str, str]:
    """Returns the folder to resume a conversation in, and the one where it began if that is gone."""
    for one in transcripts.of(db, conversation):
        if not exists(one.path):
            continue  # Its agent has deleted the transcript.
        if isdir(one.folder):
            return one.folder, ""
        return _successor(db, one) if one.host in RESUMING_ANYWHERE else "", one.folder
    return "", ""


def _successor(db: Connection, transcript: Transcript) -> str:
    """Returns the nearest thing to a folder that is gone: the same in the checkout as it is now, or in a clone."""
    places = [one for one in transcripts.known_places(db) if one.stamp]
    stamps = {one.stamp for one in places if one.path == transcript.checkout}
    tops = [
        transcript.top,
        transcript.checkout,
        *(one.path for one in places if one.stamp in stamps),
        *(one.path for one in places if one.bank == transcript.bank),
    ]
    began_in = Path(realpath(transcript.folder))
    inside = began_in.relative_to(transcript.top) if began_in.is_relative_to(transcript.top) else Path()
    return next((str(one) for top in tops for one in (top / inside, top) if isdir(one)), "")
