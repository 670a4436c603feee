"""What capture, advice and sync keep on record beside memories. Each method is one query, or one transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from backstory.core.records import NOTES, PERSONAL, SPLIT, Scope
from backstory.core.settings import Settings
from backstory.storage import (
    banks,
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
    transcripts,
)
from backstory.storage.database import Database
from backstory.storage.sqlite.database import SqliteFile

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


class Records:
    def __init__(self, database: Database) -> None:
        self._database = database


def as_a_method(
    query: Callable[Concatenate[Connection, _Given], _Result], *, writes: bool = False
) -> Callable[Concatenate[Records, _Given], _Result]:
    @wraps(query)
    def run(self: Records, /, *args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
        with self._database.writing() if writes else self._database.reading() as db:
            return query(db, *args, **kwargs)

    return run


class ConversationRecords(Records):
    """Where each conversation is, how far it has been read, and what it holds."""

    transcript = as_a_method(transcripts.transcript)
    followed = as_a_method(transcripts.followed)
    every = as_a_method(transcripts.every)
    cursor = as_a_method(transcripts.cursor)
    totals = as_a_method(transcripts.totals)
    unread = as_a_method(transcripts.unread)
    last_head = as_a_method(transcripts.last_head)
    holdings = as_a_method(transcripts.holdings)
    fingerprints = as_a_method(memories.fingerprints)
    stored_keys = as_a_method(memories.stored_keys)
    was_said = as_a_method(memories.was_said)
    last_request = as_a_method(memories.last_request)
    save = as_a_method(transcripts.save, writes=True)
    set_head = as_a_method(transcripts.set_head, writes=True)
    unfollow = as_a_method(transcripts.unfollow, writes=True)
    drop = as_a_method(transcripts.drop_transcript, writes=True)
    hold = as_a_method(transcripts.hold, writes=True)
    release = as_a_method(transcripts.release, writes=True)
    log = as_a_method(injections.add, writes=True)
    tally = as_a_method(tallies.add, writes=True)

    def scrubs(self) -> int:
        """Returns the count of scrubs. Text that was read before it last changed may have been erased since."""
        return self._database.scrubs


class KeptOut(Records):
    blackouts = as_a_method(kept_out.blackouts)
    is_paused = as_a_method(kept_out.is_paused)
    turns_among = as_a_method(kept_out.turns_among)
    has_absent_turns = as_a_method(kept_out.has_absent_turns)
    lines_among = as_a_method(kept_out.lines_among)
    add_blackout = as_a_method(kept_out.bury_blackout, writes=True)
    add_turns = as_a_method(kept_out.bury_turns, writes=True)
    add_lines = as_a_method(kept_out.bury_lines, writes=True)
    add_sentences = as_a_method(kept_out.bury_sentences, writes=True)

    def inherits_exclusions(self) -> bool:
        return self._database.state(kept_out.EXCLUSIONS_INHERITED) is not None

    def note_exclusions_dated(self) -> None:
        self._database.set_state(kept_out.EXCLUSIONS_INHERITED, None)


class SourceRecords(Records):
    """What is known of commits, notes and the files that memories name."""

    stamps = as_a_method(documents.stamps)
    naming_files = as_a_method(passages.naming_files)
    files_named = as_a_method(passages.files_named)
    bookmark = as_a_method(state.get)
    set_bookmark = as_a_method(state.put, writes=True)
    set_stamp = as_a_method(documents.set_stamp, writes=True)
    mark = as_a_method(memories.update, writes=True)
    mark_each = as_a_method(memories.update_each, writes=True)
    keep_draft = as_a_method(learning.keep_draft, writes=True)
    take_draft = as_a_method(learning.take_draft, writes=True)


class ProjectRecords(Records):
    """Which checkout has which bank."""

    places = as_a_method(transcripts.known_places)
    renamed = as_a_method(banks.renamed)
    transcript = as_a_method(transcripts.transcript)
    rules_with_a_trigger = as_a_method(rules.with_a_trigger)
    save = as_a_method(transcripts.save, writes=True)

    def scope(self, project: str | None, settings: Settings, agents: Sequence[str] = ()) -> Scope:
        """Returns a project's banks. `project` includes the user if banks are split so; a lone agent gets its own."""
        with self._database.reading() as db:
            renamed, linked = banks.renamed(db), links.every(db)

        def current(*names: str) -> tuple[str, ...]:
            return tuple(renamed.get(name, name) for name in names)

        shared = current(PERSONAL, *settings.bank.extra, *([NOTES] if settings.notes.folders else []))
        if project is None:
            return Scope(bank=None, own=(), shared=shared, personal=shared[0])
        own = current(project, *(project + SPLIT + name for name in agents))
        # The agent would repeat personal memories and notes, and so pass them on to the team.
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
        """Returns the bank that a checkout came from: None if it founded its own, empty if it joined as a clone."""
        return self._database.state(f"came-from:{stamp}")

    def set_former_bank(self, stamp: str | None, bank: str) -> None:
        self._database.set_state(f"came-from:{stamp}", bank)


@contextmanager
def projects_in(path: Path) -> Iterator[ProjectRecords]:
    """Reads the projects straight from a file, writing no byte, for when the service cannot be opened."""
    with closing(SqliteFile.read_only(path)) as file:
        yield ProjectRecords(file)


def copy_database(path: Path, to: Path) -> None:
    """Verifies and copies a database's file, for when the service cannot be opened."""
    with closing(SqliteFile.read_only(path)) as file:
        file.verify(thoroughly=False)
        file.copy_to(to)
