"""The banks that serve a project, and the project that a checkout is on record as. Nothing here writes."""

import getpass
import os
from collections.abc import Sequence
from pathlib import Path

from backstory.capture.checkout import Checkout, address_of, inspect
from backstory.capture.folders import Folders, is_same_folder
from backstory.core.recording import Place
from backstory.core.records import NOTES, PERSONAL, SPLIT, Scope
from backstory.core.settings import Settings
from backstory.hosts.known import HOSTS
from backstory.storage import banks, links
from backstory.storage.database import Database


def named_in_settings(folder: Path, checkout: Checkout, settings: Settings) -> str | None:
    mapped = Folders(settings.bank.folders)
    rule = mapped.innermost(folder) or mapped.innermost(checkout.path)
    return settings.bank.folders[rule] if rule else settings.bank.fixed


def scope_of(database: Database, project: str | None, settings: Settings, agent: str | None = None) -> Scope:
    """Returns a project's scope. Without an agent, as on the command line, it reads what every agent wrote."""
    if project and "user" in settings.bank.split:
        project += SPLIT + getpass.getuser()
    agents = ([agent] if agent else list(HOSTS)) if "agent" in settings.bank.split else []
    renamed, linked = database.read(banks.renamed), database.read(links.every)

    def current(*names: str) -> tuple[str, ...]:
        return tuple(renamed.get(name, name) for name in names)

    shared = current(PERSONAL, *settings.bank.extra, *([NOTES] if settings.notes.folders else []))
    if project is None:
        return Scope(bank=None, own=(), shared=shared, personal=shared[0])
    own = current(project, *(project + SPLIT + name for name in agents))
    # The agent would repeat personal memories and notes, and so pass them on to the team.
    is_private = not any(
        link and not link.with_private for link in (links.of(linked, one, is_project=True) for one in own)
    )
    allowed = shared if is_private else tuple(name for name in shared if name not in (shared[0], NOTES))
    bank = own[-1] if len(agents) == 1 else own[0]
    return Scope(bank=bank, own=own, shared=allowed, personal=shared[0], is_private=is_private)


def itself(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """Returns the record of this very checkout, which may have been made under another path."""

    def same_history(place: Place) -> bool:
        return checkout.root_commit is not None and place.root_commit == checkout.root_commit

    at_this_path = [place for place in places if is_same_folder(Path(place.path), checkout.path)]
    for place in at_this_path + list(places):
        if checkout.stamp and place.stamp == checkout.stamp:
            return place
    for place in at_this_path:
        # Otherwise another repository has taken the path.
        if not checkout.stamp or not place.stamp or same_history(place):
            return place
    # It may have moved to another disk. While both exist, a shared first commit may only mean a shared template.
    return next((place for place in places if same_history(place) and not os.path.exists(place.path)), None)


def twin(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """Finds a clone of the same remote, the checkout that this one was cloned from, or a clone of this one."""
    for place in places:
        if place.remote and place.remote in (checkout.remote, address_of(checkout.path)):
            return place
    return next((place for place in places if address_of(place.path) == checkout.remote), None)


def gained_the_remote(checkout: Checkout, places: Sequence[Place]) -> Place | None:
    """Finds a checkout that had no remote when last seen, and has since gained this checkout's remote."""
    candidates = (place for place in places if checkout.remote and place.stamp and not place.remote)
    for place in candidates:
        now = inspect(Path(place.path))
        if (now.stamp, now.remote) == (place.stamp, checkout.remote):
            return place
    return None
