"""Chooses the bank for a folder."""

import itertools
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from backstory.companion import scopes
from backstory.companion.checkout import Checkout, history, inspect, is_local
from backstory.companion.folders import Folders
from backstory.companion.scopes import SPLIT
from backstory.companion.sources import note_prefix
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.home import Home
from backstory.hosts import HOSTS
from backstory.records import NOTES, PERSONAL, Scope
from backstory.settings import Settings
from backstory.sources import git
from backstory.store import banks, conversations, memories, rules
from backstory.store.conversations import Place, Transcript
from backstory.text.clean import plain

_LONGEST_NAME = 60


@dataclass(frozen=True, slots=True)
class Project:
    name: str  # What its banks go by, before splits and renames.
    checkout: Checkout


class Projects:
    def __init__(self, home: Home, engine: Engine) -> None:
        self._home, self._engine, self._database = home, engine, engine.database
        self._lock = threading.Lock()

    def project(self, folder: Path, settings: Settings) -> Project | None:
        """None: the folder is never recorded."""
        if self._home.is_check(folder):
            return Project(folder.name, Checkout(path=folder, top=folder))
        checkout = inspect(folder)
        if Folders(settings.retain.exclude).cover(folder, checkout.path):
            return None
        with self._lock:
            name = scopes.named_in_settings(folder, checkout, settings) or self._recognise(checkout, settings)
        return Project(name, checkout)

    def scope(self, project: str | None, settings: Settings, agent: str | None = None) -> Scope:
        with self._database.reading() as db:
            return scopes.scope_of(db, project, settings, agent)

    def _recognise(self, checkout: Checkout, settings: Settings) -> str:
        with self._database.reading() as db:
            places = conversations.known_places(db)
        itself = scopes.itself(checkout, places)
        if itself and not checkout.stamp:
            return itself.bank  # A repository that is gone, or a plain folder: nothing new to learn.
        here = Place(
            path=plain(str(checkout.path)),
            bank=itself.bank if itself else "",
            remote=checkout.remote,
            stamp=checkout.stamp,
            root_commit=checkout.root_commit,
        )
        if itself:
            here = self._after_a_change(itself, here, checkout, places, settings)
        elif twin := scopes.twin(checkout, places) or _gained_the_remote(checkout, places):
            here = self._entered(here, twin.bank)
        else:
            here = replace(here, bank=self._unused_name(checkout, places, settings))
        if here not in places:
            with self._database.writing() as db:
                conversations.save(db, here)
        return here.bank

    def _after_a_change(
        self, before: Place, here: Place, checkout: Checkout, places: Sequence[Place], settings: Settings
    ) -> Place:
        """A known checkout may have been pointed at another remote, by design or by mistake."""
        mates = [
            one for one in places if one.bank == here.bank and one.stamp != here.stamp and os.path.exists(one.path)
        ]
        twin = scopes.twin(checkout, [one for one in places if one.bank != here.bank])
        has_moved_on = _repository_name(before.remote) not in ("", _repository_name(here.remote))
        if mates and has_moved_on:
            strangers = [one for one in mates if not _share_a_root(one.path, here.path)]
            if strangers and self._former_bank(here) is None:
                # The bank was this checkout's before they came, by the remote that it had by mistake.
                refuge = self._unused_name(inspect(Path(strangers[0].path)), places, settings)
                for stranger in strangers:
                    self._move_out(stranger, refuge)
                return here
            if strangers == mates:
                own = self._former_bank(here) or self._unused_name(checkout, places, settings)
                return self._move_out(here, twin.bank if twin else own)
            if here.remote:  # A clone of a starter kit, or the first clone of a renamed repository.
                return self._entered(here, twin.bank if twin else self._unused_name(checkout, places, settings))
        if twin is None or scopes.twin(checkout, mates):
            return here
        if not self._holds_anything(here.bank):
            return self._entered(here, twin.bank)
        if self._former_bank(twin) == here.bank or _is_one_line_of_work(here.path, twin.path):
            self._merge(here.bank, twin.bank, places)
            return replace(here, bank=twin.bank)
        # A remote alone is no proof. It stays off the record, so that it draws no clone into this bank.
        return replace(here, remote=before.remote)

    def _entered(self, place: Place, bank: str) -> Place:
        self._database.set_state(f"came-from:{place.stamp}", place.bank)
        return replace(place, bank=bank)

    def _former_bank(self, place: Place) -> str | None:
        """None: it founded its bank. Empty: it joined that as a new clone."""
        return self._database.state(f"came-from:{place.stamp}")

    def _holds_anything(self, project: str) -> bool:
        with self._database.reading() as db:
            names = list(self._banks_of(db, project, project))
            return any(memories.last_number(db, bank.id) for bank in banks.named(db, names)) or bool(
                rules.in_banks(db, names)
            )

    def _banks_of(self, db: Connection, old: str, new: str) -> dict[str, str]:
        """Each bank of one project, with the bank that stands for it in another."""
        renamed = banks.renamed(db)
        sources = [old, *(bank.name for bank in banks.every(db) if bank.name.startswith(old + SPLIT))]
        pairs = ((source, new + source.removeprefix(old)) for source in sources)
        return {renamed.get(source, source): renamed.get(target, target) for source, target in pairs}

    def _merge(self, old: str, new: str, places: Sequence[Place]) -> None:
        with self._database.writing() as db:
            moves = self._banks_of(db, old, new)
            for place in places:
                if place.bank == old:
                    conversations.save(db, replace(place, bank=new))
        for source, target in moves.items():
            self._engine.merge_banks(source, target)

    def _move_out(self, place: Place, bank: str) -> Place:
        """With its conversations, its commits and its agents' notes."""
        top, moved = Path(place.path), self._entered(place, bank)
        own = {f"git:{commit}" for commit in git.run(top, "rev-list", "--all", seconds=git.BACKGROUND_SECONDS).split()}
        notes = tuple(note_prefix(folder) for host in HOSTS.values() if (folder := host.memory_folder(top, None)))
        with self._database.writing() as db:
            conversations.save(db, moved)
            for transcript in conversations.every(db):
                if (transcript.checkout, transcript.bank) == (place.path, place.bank):
                    conversations.save(db, replace(transcript, bank=bank))
                    own.add(transcript.conversation)
            moves = self._banks_of(db, place.bank, bank)
            for source in banks.named(db, list(moves)):
                target = banks.ensure(db, moves[source.name], self._engine.clock())
                banks.move_documents(db, source.id, target.id, lambda name: name in own or name.startswith(notes))
        self._engine.indexes.renew_open()
        return moved

    def _unused_name(self, checkout: Checkout, places: Sequence[Place], settings: Settings) -> str:
        with self._database.reading() as db:
            taken = {bank.name.partition(SPLIT)[0] for bank in banks.every(db)} | set(banks.renamed(db))
            taken.update(banks.renamed(db).values())
        taken.update([PERSONAL, NOTES, *settings.bank.extra, *settings.bank.folders.values()])
        taken.update(place.bank for place in places)
        name = label(checkout.name)[:_LONGEST_NAME].strip() or "project"
        longer = f"{label(checkout.path.parent.name)[:_LONGEST_NAME]}-{name}".lstrip("-")
        choices = itertools.chain([name, longer], (f"{longer}-{count}" for count in itertools.count(2)))
        return next(choice for choice in choices if choice not in taken)


def is_off_the_record(transcript: Transcript, settings: Settings) -> bool:
    return Folders(settings.retain.exclude).cover(transcript.folder, transcript.checkout)


def _repository_name(remote: str | None) -> str:
    return "" if remote is None or is_local(remote) else remote.rpartition("/")[2]


def _share_a_root(one: str, other: str) -> bool:
    """A repository with no commits yet may be a clone of anything."""
    first, second = (set(history(Path(path), "--max-parents=0")) for path in (one, other))
    return not (first and second) or bool(first & second)


def _is_one_line_of_work(one: str, other: str) -> bool:
    """Whether one has all the commits of the other. A shared first commit may only mean a shared template."""
    if not os.path.isdir(other):
        return False
    first, second = (history(Path(path), f"-{git.MOST_COMMITS}") for path in (one, other))
    return bool(first and second) and (first[0] in second or second[0] in first)


def _gained_the_remote(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """A checkout that had no remote when last seen, and has since been pushed to this one's."""
    candidates = (place for place in places if checkout.remote and place.stamp and not place.remote)
    for place in candidates:
        now = inspect(Path(place.path))
        if (now.stamp, now.remote) == (place.stamp, checkout.remote):
            return place
    return None
