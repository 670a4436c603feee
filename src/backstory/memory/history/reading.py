"""Opens what an id names: a memory in its exchange, a conversation, a commit or a rule."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from os.path import exists

from sqlalchemy import Connection

from backstory.core.errors import NotFound
from backstory.core.exchanges import Exchange, Message
from backstory.core.records import SHORT_ID, Memory
from backstory.core.stories import Change, Chapter, Opened, Told
from backstory.memory.habits.rulebook import Rulebook
from backstory.memory.history import origins, state, wording
from backstory.memory.history.assembling import loaded
from backstory.memory.history.past import History
from backstory.storage import conversations, documents, exchanges, memories, periods
from backstory.storage.store import BankNames, Store, listed
from backstory.text.clean import shortened

LONGEST_TITLE, STEP_CHARACTERS, CONVERSATIONS_COMPARED = 100, 160, 300
_HEX = "0123456789abcdef"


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
            f"There is no memory or conversation {given!r} in {', '.join(listed(banks))}. "
            + (f"The nearest is {nearest}." if nearest else "`backstory recap` and `backstory list` show ids.")
        )

    def part(self, bank: str, name: str, size: int, skipped: int, at: int | None) -> Opened | None:
        """Opens a page of `size` exchanges: the one with memory `at`, or else at `skipped`. None if it has none."""
        with self._database.reading() as db:
            ids = documents.ids_named(db, self._store.bank_ids(bank), name)
            if not (ids and (times := exchanges.listed(db, ids)[ids[0]])):
                return None
            for document_id, time in exchanges.of_memories(db, [at] if at else []):
                skipped = times.index(time) if document_id == ids[0] else skipped
            skipped = min(skipped, len(times) - 1) // size * size
            found = loaded(db, ids[0], slice(skipped, skipped + size), whole=True)
        return replace(self._opened(None, found), skipped=skipped) if found else None

    def titles(self, banks: BankNames, names: Sequence[str]) -> dict[str, str]:
        """Maps each of these names that is a conversation's to its title."""
        with self._database.reading() as db:
            ids = documents.ids_by_name(db, self._store.bank_ids(banks), names)
            asked = exchanges.requests(db, ids.values())
        return {name: _title(asked[one]) for name, one in ids.items() if asked[one]}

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
            number = periods.with_commit(db, self._store.bank_ids(banks), start)
        return self._numbered([number] if number else [])

    def _by_rule(self, banks: BankNames, start: str) -> Opened:
        """Opens the place where a rule was said, or else the rule's own words."""
        rule = self._rulebook.get(listed(banks), start)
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
        change = Change(path="", commit=commit.commit or "", message=commit.text, at=commit.said_at)
        with self._database.reading() as db:
            step = origins.maker_of(db, self._store.bank_ids(commit.bank), change)
            return memories.numbered(db, [step.number]).get(step.number) if step else None

    def _opened(self, memory: Memory | None, found: Sequence[Exchange]) -> Opened:
        first = found[0].first
        with self._database.reading() as db:
            [document_id] = documents.ids_named(db, self._store.bank_ids(first.bank), first.document)
            asked = exchanges.requests(db, [document_id])[document_id]
            count, folder = len(exchanges.listed(db, [document_id])[document_id]), _folder(db, first.document)
        return Opened(
            memory=memory,
            bank=first.bank,
            conversation=first.document,
            title=_title(asked or {0: first.text}),
            agent=first.agent,
            folder=folder,
            exchanges=count,
            chapters=tuple(map(_chapter, found)),
        )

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


def _title(asked: Mapping[int, str]) -> str:
    return wording.title(asked[next(iter(state.telling(asked, False) or asked))], LONGEST_TITLE)


def _folder(db: Connection, conversation: str) -> str:
    """Returns the folder to resume a conversation in, or "" once its agent has deleted the transcript."""
    return next((one.folder for one in conversations.of(db, conversation) if exists(one.path)), "")


def _chapter(exchange: Exchange) -> Chapter:
    return Chapter(
        id=exchange.first.id,
        at=exchange.first.said_at,
        branch=exchange.first.branch,
        outcome=wording.outcome(exchange),
        told=tuple(_told(exchange)),
        files=tuple(exchange.files),
        commits=tuple(exchange.commits),
    )


def _told(exchange: Exchange) -> Iterator[Told]:
    telling = (one for one in exchange.messages if one.first.kind != "todo")
    for is_said, group in groupby(telling, lambda one: one.first.kind == "message" and one.first.form != "narration"):
        some = list(group)
        if is_said:
            yield from (
                Told(
                    id=one.first.id,
                    speaker=one.first.origin,
                    text=one.text,
                    numbers=_numbers([one]),
                    is_typed=one.is_by_a_person,
                )
                for one in some
            )
        else:
            steps = (one.first.text if one.first.form else shortened(one.first.text, STEP_CHARACTERS) for one in some)
            yield Told(
                id=some[0].first.id,
                speaker=some[0].first.speaker,
                steps=tuple(dict.fromkeys(steps)),
                numbers=_numbers(some),
            )


def _numbers(messages: Sequence[Message]) -> tuple[int, ...]:
    return tuple(passage.number for message in messages for passage in message.passages)
