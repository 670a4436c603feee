"""Chooses the bank for a folder."""

import getpass
import itertools
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from backstory.companion.checkout import Checkout, address_of, inspect, is_local
from backstory.engine.engine import Engine
from backstory.engine.retain import label
from backstory.home import Home
from backstory.hosts import HOSTS
from backstory.records import NOTES, PERSONAL, Scope
from backstory.settings import Settings
from backstory.store import banks, conversations, links
from backstory.store.conversations import Place, Transcript
from backstory.text.clean import plain

SPLIT = "::"
_LONGEST_NAME = 60


@dataclass(frozen=True, slots=True)
class Project:
    name: str  # What its banks go by, before splits and renames.
    checkout: Checkout


class Projects:
    def __init__(self, home: Home, engine: Engine) -> None:
        self._home, self._engine = home, engine
        self._lock = threading.Lock()

    def project(self, folder: Path, settings: Settings) -> Project | None:
        """None: the folder is never recorded."""
        if self._home.is_check(folder):
            return Project(folder.name, Checkout(path=folder, top=folder))
        checkout = inspect(folder)
        if is_excluded(folder, settings) or is_excluded(checkout.path, settings):
            return None
        for path in (folder, checkout.path):
            if rule := _innermost(path, settings.bank.folders):
                return Project(settings.bank.folders[rule], checkout)
        with self._lock:
            return Project(settings.bank.fixed or self._recognise(checkout, settings), checkout)

    def scope(self, project: str | None, settings: Settings, agent: str | None = None) -> Scope:
        """Without an agent, as for the command line, it reads what every agent wrote."""
        with self._engine.database.reading() as db:
            renamed, linked = banks.renamed(db), links.every(db)

        def current(*names: str) -> tuple[str, ...]:
            return tuple(renamed.get(name, name) for name in names)

        shared = current(PERSONAL, *settings.bank.extra, *([NOTES] if settings.notes.folders else []))
        if project is None:
            return Scope(bank=None, own=(), shared=shared, personal=shared[0])
        if "user" in settings.bank.split:
            project += SPLIT + getpass.getuser()
        agents = ([agent] if agent else list(HOSTS)) if "agent" in settings.bank.split else []
        own = current(project, *(project + SPLIT + name for name in agents))
        # The agent would repeat them, and so pass them on to the team.
        is_private = not any(
            link and not link.with_private for link in (links.of(linked, name, is_project=True) for name in own)
        )
        allowed = shared if is_private else tuple(name for name in shared if name not in (shared[0], NOTES))
        return Scope(
            bank=own[-1] if agent else own[0], own=own, shared=allowed, personal=shared[0], is_private=is_private
        )

    def _recognise(self, checkout: Checkout, settings: Settings) -> str:
        database = self._engine.database
        with database.reading() as db:
            places = conversations.known_places(db)
        itself = _itself(checkout, places)
        if itself and not checkout.stamp:
            return itself.bank  # A repository that is gone, or a plain folder: nothing new to learn.
        twin = _twin(checkout, places) or (None if itself else _gained_the_remote(checkout, places))
        others = [place for place in places if itself and place != itself and place.bank == itself.bank]
        shared = any(place.stamp != checkout.stamp and os.path.exists(place.path) for place in others)
        # A clone of a starter kit that is pointed at a repository of its own leaves the other clones.
        parting = shared and itself and _repository_name(itself.remote) not in ("", _repository_name(checkout.remote))
        kept = None if parting and checkout.remote else itself
        bank = next((place.bank for place in (twin, kept) if place), None)
        here = Place(
            path=plain(str(checkout.path)),
            bank=bank or self._unused_name(checkout, places, settings),
            remote=checkout.remote,
            stamp=checkout.stamp,
            root_commit=checkout.root_commit,
        )
        if itself and itself.bank != here.bank and not (itself.remote and shared):
            self._join(itself.bank, here.bank, places)
        if here not in places:
            with database.writing() as db:
                conversations.save(db, here)
        return here.bank

    def _join(self, old: str, new: str, places: Sequence[Place]) -> None:
        """A repository turned out to be one that has a bank already."""
        with self._engine.database.writing() as db:
            renamed = banks.renamed(db)
            splits = [bank.name for bank in banks.every(db) if bank.name.startswith(old + SPLIT)]
            for place in places:
                if place.bank == old:
                    conversations.save(db, replace(place, bank=new))
        for source in (old, *splits):
            target = new + source.removeprefix(old)
            self._engine.merge_banks(renamed.get(source, source), renamed.get(target, target))

    def _unused_name(self, checkout: Checkout, places: Sequence[Place], settings: Settings) -> str:
        with self._engine.database.reading() as db:
            taken = {bank.name.partition(SPLIT)[0] for bank in banks.every(db)} | set(banks.renamed(db))
            taken.update(banks.renamed(db).values())
        taken.update([PERSONAL, NOTES, *settings.bank.extra, *settings.bank.folders.values()])
        taken.update(place.bank for place in places)
        name = label(checkout.name)[:_LONGEST_NAME].strip() or "project"
        longer = f"{label(checkout.path.parent.name)[:_LONGEST_NAME]}-{name}".lstrip("-")
        choices = itertools.chain([name, longer], (f"{longer}-{count}" for count in itertools.count(2)))
        return next(choice for choice in choices if choice not in taken)


def is_off_the_record(transcript: Transcript, settings: Settings) -> bool:
    return is_excluded(transcript.folder, settings) or is_excluded(transcript.checkout, settings)


def is_excluded(folder: Path | str, settings: Settings) -> bool:
    return _innermost(folder, settings.retain.exclude) is not None


def _repository_name(remote: str | None) -> str:
    return "" if remote is None or is_local(remote) else remote.rpartition("/")[2]


def _innermost(folder: Path | str, rules: Iterable[str]) -> str | None:
    """The rule for the nearest folder that is this one or holds it, by whatever link or spelling."""
    targets = {Path(os.path.realpath(os.path.expanduser(rule))): rule for rule in rules}
    if not targets:
        return None
    real = Path(os.path.realpath(folder))
    paths = itertools.product((real, *real.parents), targets)
    return next((targets[target] for path, target in paths if _same_folder(path, target)), None)


def _same_folder(one: Path, other: Path) -> bool:
    if one == other:
        return True
    alike = str(one).casefold() == str(other).casefold()
    return alike and os.path.exists(one) and os.path.exists(other) and one.samefile(other)


def _itself(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """The record of this very checkout, perhaps made under another path."""

    def same_history(place: Place) -> bool:
        return checkout.root_commit is not None and place.root_commit == checkout.root_commit

    at_this_path = [place for place in places if _same_folder(Path(place.path), checkout.path)]
    for place in at_this_path + list(places):
        if checkout.stamp and place.stamp == checkout.stamp:
            return place
    for place in at_this_path:
        # Otherwise another repository has taken the path.
        if not checkout.stamp or not place.stamp or same_history(place):
            return place
    # Moved to another disk. While both exist, a shared first commit may only mean a shared template.
    return next((place for place in places if same_history(place) and not os.path.exists(place.path)), None)


def _twin(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """A clone of the same remote, or the checkout that this one is a clone of, or a clone of this one."""
    for place in places:
        if place.remote and place.remote in (checkout.remote, address_of(checkout.path)):
            return place
    return next((place for place in places if address_of(place.path) == checkout.remote), None)


def _gained_the_remote(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """A checkout that had no remote when last seen, and has since been pushed to this one's."""
    candidates = (place for place in places if checkout.remote and place.stamp and not place.remote)
    for place in candidates:
        now = inspect(Path(place.path))
        if (now.stamp, now.remote) == (place.stamp, checkout.remote):
            return place
    return None
