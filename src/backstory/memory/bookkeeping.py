"""What capture, advice and sync keep on record beside memories. Each method is one query, or one transaction."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from backstory.core.access import Link
from backstory.core.records import NOTES, PERSONAL, SPLIT, Memory, Scope
from backstory.core.settings import Settings
from backstory.storage import (
    archive,
    banks,
    conversations,
    copies,
    documents,
    injections,
    kept_out,
    learning,
    links,
    memories,
    passages,
    rules,
    state,
    tallies,
)
from backstory.storage.database import Database
from backstory.storage.sqlite.database import SqliteFile

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


class _Records:
    def __init__(self, database: Database) -> None:
        self._database = database


def _method(
    query: Callable[Concatenate[Connection, _Given], _Result], *, writes: bool = False
) -> Callable[Concatenate[_Records, _Given], _Result]:
    @wraps(query)
    def run(self: _Records, /, *args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
        with self._database.writing() if writes else self._database.reading() as db:
            return query(db, *args, **kwargs)

    return run


class ConversationRecords(_Records):
    """Where each conversation is, how far it has been read, and what it holds."""

    transcript = _method(conversations.transcript)
    followed = _method(conversations.followed)
    every = _method(conversations.every)
    cursor = _method(conversations.cursor)
    totals = _method(conversations.totals)
    unread = _method(conversations.unread)
    last_head = _method(conversations.last_head)
    holdings = _method(conversations.holdings)
    fingerprints = _method(memories.fingerprints)
    stored_keys = _method(memories.stored_keys)
    was_said = _method(memories.was_said)
    last_request = _method(memories.last_request)
    save = _method(conversations.save, writes=True)
    set_head = _method(conversations.set_head, writes=True)
    unfollow = _method(conversations.unfollow, writes=True)
    drop = _method(conversations.drop_transcript, writes=True)
    hold = _method(conversations.hold, writes=True)
    release = _method(conversations.release, writes=True)
    log = _method(injections.add, writes=True)
    tally = _method(tallies.add, writes=True)

    def scrubs(self) -> int:
        """Text that was read before this last changed may have been erased since."""
        return self._database.scrubs


class KeptOut(_Records):
    blackouts = _method(kept_out.blackouts)
    is_paused = _method(kept_out.is_paused)
    turns_among = _method(kept_out.turns_among)
    has_turns = _method(kept_out.has_turns)
    lines_among = _method(kept_out.lines_among)
    add_blackout = _method(kept_out.bury_blackout, writes=True)
    add_turns = _method(kept_out.bury_turns, writes=True)
    add_lines = _method(kept_out.bury_lines, writes=True)
    add_sentences = _method(kept_out.bury_sentences, writes=True)

    def inherits_exclusions(self) -> bool:
        return self._database.state(kept_out.EXCLUSIONS_INHERITED) is not None

    def note_exclusions_dated(self) -> None:
        self._database.set_state(kept_out.EXCLUSIONS_INHERITED, None)


class SourceRecords(_Records):
    """Of commits, notes and the files that memories name."""

    stamps = _method(documents.stamps)
    naming_files = _method(passages.naming_files)
    files_named = _method(passages.files_named)
    bookmark = _method(state.get)
    set_bookmark = _method(state.put, writes=True)
    set_stamp = _method(documents.set_stamp, writes=True)
    mark = _method(memories.update, writes=True)
    mark_each = _method(memories.update_each, writes=True)
    keep_draft = _method(learning.keep_draft, writes=True)
    take_draft = _method(learning.take_draft, writes=True)


class ProjectRecords(_Records):
    """Which checkout has which bank."""

    places = _method(conversations.known_places)
    renamed = _method(banks.renamed)
    transcript = _method(conversations.transcript)
    rules_with_a_trigger = _method(rules.with_a_trigger)
    save = _method(conversations.save, writes=True)

    def scope(self, project: str | None, settings: Settings, agents: Sequence[str] = ()) -> Scope:
        """The project's name is whole, with the user's in it if banks are split so. One agent alone has its own."""
        with self._database.reading() as db:
            renamed, linked = banks.renamed(db), links.every(db)

        def current(*names: str) -> tuple[str, ...]:
            return tuple(renamed.get(name, name) for name in names)

        shared = current(PERSONAL, *settings.bank.extra, *([NOTES] if settings.notes.folders else []))
        if project is None:
            return Scope(bank=None, own=(), shared=shared, personal=shared[0])
        own = current(project, *(project + SPLIT + name for name in agents))
        # The agent would repeat them, and so pass them on to the team.
        is_private = not any(
            link and not link.with_private for link in (links.of(linked, name, is_project=True) for name in own)
        )
        allowed = shared if is_private else tuple(name for name in shared if name not in (shared[0], NOTES))
        bank = own[-1] if len(agents) == 1 else own[0]
        return Scope(bank=bank, own=own, shared=allowed, personal=shared[0], is_private=is_private)

    def bank_names(self) -> list[str]:
        with self._database.reading() as db:
            return [bank.name for bank in banks.every(db)]

    def hold_anything(self, names: Sequence[str]) -> bool:
        with self._database.reading() as db:
            has_memories = any(memories.last_number(db, bank.id) for bank in banks.named(db, names))
            return has_memories or bool(rules.in_banks(db, names))

    def former_bank(self, stamp: str | None) -> str | None:
        """Of a checkout. None: it founded its bank. Empty: it joined that as a new clone."""
        return self._database.state(f"came-from:{stamp}")

    def set_former_bank(self, stamp: str | None, bank: str) -> None:
        self._database.set_state(f"came-from:{stamp}", bank)


class SharingRecords(_Records):
    """Which banks are shared, and what their servers were sent."""

    outdated_copies = _method(copies.outdated)
    bookmark = _method(state.get)
    set_bookmark = _method(state.put, writes=True)
    save = _method(links.save, writes=True)
    delete = _method(links.delete, writes=True)
    note_copy = _method(copies.note, writes=True)
    drop_copies = _method(copies.drop, writes=True)
    left_among = _method(kept_out.left_among)
    forgotten_among = _method(kept_out.among)
    link_of = staticmethod(links.of)
    every_link = _method(links.every)

    def stored_after(self, bank: str, number: int, limit: int) -> list[Memory]:
        with self._database.reading() as db:
            return [one for found in banks.named(db, [bank]) for one in passages.after(db, found.id, number, limit)]

    def unsent(self, link: Link, limit: int) -> tuple[list[Memory], int]:
        """The next that were made here, and the number up to which the bank has been looked at."""
        with self._database.snapshot() as db:
            for bank in banks.named(db, [link.bank]):
                found = memories.matching(
                    db, passages.later_than(bank.id, link.sent_to), copies.made_here(link), limit=limit
                )
                return found, found[-1].number if len(found) == limit else memories.last_number(db, bank.id)
        return [], 0

    def waiting(self, link: Link) -> int:
        with self._database.reading() as db:
            unsent = (passages.later_than(found.id, link.sent_to) for found in banks.named(db, [link.bank]))
            return sum(memories.count(db, which & copies.made_here(link)) for which in unsent)

    def with_ids(self, ids: Collection[str]) -> list[Memory]:
        with self._database.reading() as db:
            found = memories.numbered(db, [row.number for row in archive.located(db, list(ids)).values()])
        return [found[number] for number in sorted(found)]

    def saying(self, bank: str, fingerprints: Collection[int]) -> list[Memory]:
        with self._database.reading() as db:
            same = (memories.saying(found.id, fingerprints) for found in banks.named(db, [bank]))
            return [memory for which in same for memory in memories.matching(db, which)]


@contextmanager
def projects_in(path: Path) -> Iterator[ProjectRecords]:
    """Straight from a database's file, for when the service cannot be opened. No byte is written."""
    with closing(SqliteFile.read_only(path)) as file:
        yield ProjectRecords(file)


def copy_database(path: Path, to: Path) -> None:
    """For when the service cannot be opened."""
    with closing(SqliteFile.read_only(path)) as file:
        file.verify(thoroughly=False)
        file.copy_to(to)
