"""The rules that a tool call sets off. They go by where the call acts, wherever the conversation began."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec
from sqlalchemy import Connection

from backstory.companion import scopes
from backstory.companion.checkout import Checkout, inspect
from backstory.companion.folders import is_same_folder
from backstory.hosts import actions
from backstory.hosts.base import Event, ToolCall
from backstory.records import Rule
from backstory.settings import Settings
from backstory.sources import git
from backstory.store import conversations, rules
from backstory.text import shell

_WORKTREE = re.compile(r"^\.claude/worktrees/[^/]+/")


@dataclass(frozen=True, slots=True)
class Triggered:
    rules: tuple[Rule, ...] = ()
    denial: str = ""


@dataclass(frozen=True, slots=True)
class _Site:
    banks: frozenset[str]
    top: Path


def triggered(db: Connection, event: Event, settings: Settings, agent: str) -> Triggered:
    """It only reads, and holds for a folder that is never recorded too."""
    if event.call is None or not (candidates := rules.with_a_trigger(db)):
        return Triggered()
    call, sites = event.call, _Sites(db, event, settings, agent)
    by_command = [rule for rule in candidates if _is_run(rule, call, sites)]
    by_path = [rule for rule in candidates if any(_is_opened(rule, Path(file), sites) for file in call.files)]
    denying = (rule for rule in (*by_command, *by_path * call.writes) if rule.deny and rule.confirmed)
    rule = next(denying, None) if call.takes_denial else None
    return Triggered((*by_command, *by_path), f"The user's rule [{rule.short_id}]: {rule.text}" if rule else "")


class _Sites:
    def __init__(self, db: Connection, event: Event, settings: Settings, agent: str) -> None:
        self._db, self._event, self._settings, self._agent = db, event, settings, agent
        self.folder = event.call.folder if event.call and event.call.folder else str(event.folder)
        self._known: dict[Path, _Site] = {}

    def around(self, folder: Path) -> tuple[_Site, _Site]:
        """The conversation's own project, and the one that this folder is in."""
        for one in {self._event.folder, folder} - self._known.keys():
            self._known[one] = self._site(one)
        return self._known[self._event.folder], self._known[folder]

    def _site(self, folder: Path) -> _Site:
        checkout, places = Checkout(path=folder, top=folder), conversations.known_places(self._db)
        with suppress(git.TooSlow):
            checkout = inspect(folder)
        place, top = scopes.itself(checkout, places) or scopes.twin(checkout, places), checkout.top
        if not (place or checkout.stamp):
            above = ((one, up) for up in checkout.path.parents for one in places if is_same_folder(Path(one.path), up))
            place, top = next(above, (None, top))
        projects = [scopes.named_in_settings(folder, checkout, self._settings), place.bank if place else None]
        if folder == self._event.folder and (known := conversations.transcript(self._db, str(self._event.transcript))):
            projects.append(known.bank)
        found = [scopes.scope_of(self._db, project, self._settings, self._agent) for project in projects]
        return _Site(frozenset(bank for scope in found for bank in (*scope.banks, scope.personal)), top)


def _is_run(rule: Rule, call: ToolCall, sites: _Sites) -> bool:
    folders = shell.folders_running(call.command, rule.command, sites.folder) if rule.command and call.command else ()
    return any(rule.bank in site.banks for folder in folders for site in sites.around(Path(folder)))


def _is_opened(rule: Rule, file: Path, sites: _Sites) -> bool:
    if not rule.path:
        return False
    for site in sites.around(Path(os.path.normpath(file)).parent):
        pattern = actions.within(site.top, os.path.expanduser(rule.path))
        spellings = {actions.within(site.top, spelled(file)) for spelled in (os.path.normpath, os.path.realpath)}
        if rule.bank in site.banks and any(is_under(_WORKTREE.sub("", one), pattern) for one in spellings):
            return True
    return False


def is_under(file: str, pattern: str) -> bool:
    """As in .gitignore, and also with `{a,b}`, and with brackets that are part of a name."""
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        return any(is_under(file, pattern.replace(choice[0], one, 1)) for one in choice[1].split(","))
    pattern = re.sub(r"^\./", "/", pattern)
    with suppress(ValueError):
        return GitIgnoreSpec.from_lines([pattern.replace("[", r"\[").replace("]", r"\]"), pattern]).match_file(file)
    return False
