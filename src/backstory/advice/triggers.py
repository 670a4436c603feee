"""The rules that a tool call sets off. They go by where the call acts, wherever the conversation began."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backstory.capture import git, recognition
from backstory.capture.checkout import Checkout, inspect
from backstory.capture.folders import is_same_folder
from backstory.core.guidance import Rule
from backstory.core.settings import Settings
from backstory.hosts import actions
from backstory.hosts.base import Event, ToolCall
from backstory.storage import rules, transcripts
from backstory.storage.database import Database
from backstory.text import shell

MOST_PATHS = 30


@dataclass(frozen=True, slots=True)
class Triggered:
    rules: tuple[Rule, ...] = ()
    denial: str = ""
    denied_by: str = ""


@dataclass(frozen=True, slots=True)
class _Site:
    banks: frozenset[str]
    top: Path


def triggered(database: Database, event: Event, settings: Settings, agent: str) -> Triggered:
    """Returns the rules that a tool call triggers. It only reads, and applies to unrecorded folders too."""
    if event.call is None or not (candidates := database.read(rules.with_a_trigger)):
        return Triggered()
    call, sites = event.call, _Sites(database, event, settings, agent)
    by_command = [rule for rule in candidates if _is_run(rule, call, sites)]
    by_path = [rule for rule in candidates if any(_is_opened(rule, Path(file), sites) for file in call.files)]
    denying = (rule for rule in (*by_command, *by_path * call.writes) if rule.deny and rule.confirmed)
    rule = next(denying, None) if call.takes_denial else None
    denial = (f"The user's rule [{rule.short_id}]: {rule.text}", rule.short_id) if rule else ()
    return Triggered((*by_command, *by_path), *denial)


class _Sites:
    def __init__(self, database: Database, event: Event, settings: Settings, agent: str) -> None:
        self._database, self._event, self._settings, self._agent = database, event, settings, agent
        self.folder = event.call.folder if event.call and event.call.folder else str(event.folder)
        self._known: dict[Path, list[_Site]] = {}

    def around(self, folder: Path) -> list[_Site]:
        """Returns the conversation's own project, and every project that this folder is in."""
        for one in {self._event.folder, folder} - self._known.keys():
            self._known[one] = self._sites(one)
        return [*self._known[self._event.folder], *self._known[folder]]

    def _sites(self, folder: Path) -> list[_Site]:
        checkout, places = Checkout(path=folder, top=folder), self._database.read(transcripts.known_places)
        with suppress(git.TooSlow):
            checkout = inspect(folder)
        place = recognition.itself(checkout, places) or recognition.twin(checkout, places)
        projects = [recognition.named_in_settings(folder, checkout, self._settings), place.bank if place else None]
        if folder == self._event.folder and (
            known := self._database.read(transcripts.transcript, str(self._event.transcript))
        ):
            projects.append(known.bank)
        # A repository holds the repositories inside it. A plain folder holds only what has no project of its own.
        above = [
            self._site([one.bank], up)
            for up in checkout.top.parents
            for one in places
            if is_same_folder(Path(one.path), up) and (one.stamp or not (place or checkout.stamp)) and up != Path.home()
        ]
        return [self._site(projects, checkout.top), *above]

    def _site(self, projects: Sequence[str | None], top: Path) -> _Site:
        found = [recognition.scope_of(self._database, project, self._settings, self._agent) for project in projects]
        return _Site(frozenset(bank for scope in found for bank in (*scope.banks, scope.personal)), top)


def _is_run(rule: Rule, call: ToolCall, sites: _Sites) -> bool:
    if not (rule.command and call.command):
        return False
    folders = list(map(Path, shell.folders_running(call.command, rule.command, sites.folder)))
    for words, folder in shell.located(call.command, sites.folder):
        if (push := _push_in_full(words, Path(folder))) and shell.runs(push, rule.command):
            folders.append(Path(folder))
        elif folders and shell.runs(shlex.join(words), rule.command):
            # Such as `rm -rf shop/build`, run from above the project.
            named = (Path(os.path.normpath(Path(folder, word))) for word in words[1:MOST_PATHS] if "/" in word)
            folders += [path.parent for path in named if os.path.isdir(path.parent)]
    return any(rule.bank in site.banks for folder in folders for site in sites.around(folder))


def _push_in_full(words: Sequence[str], folder: Path) -> str | None:
    """Spells out a push that names no branch, using the branch that is checked out."""
    if words[0] != "git" or "push" not in words[:4]:
        return None
    rest = words[words.index("push") + 1 :]
    options, named = (
        [word for word in rest if word.startswith("-")],
        [word for word in rest if not word.startswith("-")],
    )
    if named[1:] not in ([], ["HEAD"]) or "--tags" in options:
        return None
    top = next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), folder)
    return (
        shlex.join(["git", "push", *options, *(named[:1] or ["origin"]), branch])
        if (branch := git.branch(top))
        else None
    )


def _is_opened(rule: Rule, file: Path, sites: _Sites) -> bool:
    if not rule.path:
        return False
    for site in sites.around(Path(os.path.normpath(file)).parent):
        pattern = actions.within(site.top, os.path.expanduser(rule.path))
        spellings = {actions.within(site.top, spelled(file)) for spelled in (os.path.normpath, os.path.realpath)}
        if rule.bank in site.banks and any(is_under(one, pattern) for one in spellings):
            return True
    return False


def is_under(file: str, pattern: str) -> bool:
    """Matches a file as .gitignore does, but also accepts `{a,b}` and brackets that are part of a name."""
    from pathspec import GitIgnoreSpec

    if choice := re.search(r"\{([^{}]*)\}", pattern):
        return any(is_under(file, pattern.replace(choice[0], one, 1)) for one in choice[1].split(","))
    pattern = re.sub(r"^\./", "/", pattern)
    with suppress(ValueError):
        return GitIgnoreSpec.from_lines([pattern.replace("[", r"\[").replace("]", r"\]"), pattern]).match_file(file)
    return False
