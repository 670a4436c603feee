"""Chooses the bank for a folder."""

import itertools
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from backstory.capture import git, recognition
from backstory.capture.checkout import Checkout, history, inspect, is_local
from backstory.capture.folders import Folders
from backstory.capture.sources import note_prefix
from backstory.core.recording import Place, Transcript
from backstory.core.records import NOTES, PERSONAL, SPLIT, Scope
from backstory.core.settings import Settings
from backstory.hosts.known import HOSTS
from backstory.memory.engine import Engine
from backstory.storage import banks, memories, rules, transcripts
from backstory.text.clean import label, plain

_LONGEST_NAME = 60


@dataclass(frozen=True, slots=True)
class Project:
    name: str  # What its banks go by, before splits and renames.
    checkout: Checkout


class Projects:
    def __init__(self, memory: Engine) -> None:
        self._memory = memory
        self._lock = threading.Lock()

    def project(self, folder: Path, settings: Settings, traced: Checkout | None = None) -> Project | None:
        """Returns the folder's project, or None if it is never recorded. `traced` is for a folder that is gone."""
        checkout = traced or inspect(folder)
        if Folders(settings.retain.exclude).cover(folder, checkout.path):
            return None
        with self._lock:
            name = recognition.named_in_settings(folder, checkout, settings) or self._recognise(checkout, settings)
        return Project(name, checkout)

    def scope(self, project: str | None, settings: Settings, agent: str | None = None) -> Scope:
        return recognition.scope_of(self._memory.database, project, settings, agent)

    def _recognise(self, checkout: Checkout, settings: Settings) -> str:
        places = self._memory.read(transcripts.known_places)
        itself = recognition.itself(checkout, places)
        if itself and not (checkout.stamp and os.path.isdir(checkout.path)):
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
        elif twin := recognition.twin(checkout, places) or recognition.gained_the_remote(checkout, places):
            here = self._entered(here, twin.bank)
        else:
            here = replace(here, bank=self._unused_name(checkout, places, settings))
        if here not in places:
            self._memory.write(transcripts.save, here)
        return here.bank

    def _after_a_change(
        self, before: Place, here: Place, checkout: Checkout, places: Sequence[Place], settings: Settings
    ) -> Place:
        """Decides the bank of a known checkout that may have been given another remote, by design or by mistake."""
        mates = [one for one in places if one.bank == here.bank and one.stamp not in (here.stamp, None)]
        twin = recognition.twin(checkout, [one for one in places if one.bank != here.bank])
        has_joined = self._former_bank(here.stamp) is not None
        if mates and before.remote and before.remote != here.remote:
            strangers = [one for one in mates if not self._are_related(here, one, has_joined)]
            if (present := [one for one in strangers if os.path.isdir(one.path)]) and not has_joined:
                # The bank was this checkout's before they came, by the remote that it had by mistake.
                refuge = self._unused_name(inspect(Path(present[0].path)), places, settings)
                for stranger in present:
                    self._move_out(stranger, refuge)
                return here
            if strangers == mates and has_joined:
                own = self._former_bank(here.stamp) or self._unused_name(checkout, places, settings)
                return self._move_out(here, twin.bank if twin else own)
            has_another_name = _repository_name(before.remote) not in ("", _repository_name(here.remote))
            if here.remote and has_another_name and any(os.path.exists(one.path) for one in mates):
                # A clone of a starter kit, or the first clone of a renamed repository.
                return self._entered(here, twin.bank if twin else self._unused_name(checkout, places, settings))
        if twin is None or recognition.twin(checkout, mates):
            return here
        if not self._holds_anything(here.bank):
            return self._entered(here, twin.bank)
        if self._former_bank(twin.stamp) == here.bank or _is_one_line_of_work(here.path, twin.path):
            self._merge(here.bank, twin.bank, places)
            return replace(here, bank=twin.bank)
        # A remote alone is no proof. It stays off the record, so that it draws no clone into this bank.
        return replace(here, remote=before.remote)

    def _are_related(self, here: Place, other: Place, has_joined: bool) -> bool:
        """Tells whether two checkouts share commits. One that joined with no commits came by the remote alone."""
        if not (roots := set(history(Path(here.path), "--max-parents=0"))):
            return not has_joined
        if os.path.isdir(other.path):
            return bool(roots.intersection(history(Path(other.path), "--max-parents=0")))
        last_seen = self._memory.read(transcripts.last_head, other.path, "")
        return last_seen is None or bool(git.run(Path(here.path), "cat-file", "-t", last_seen))

    def _entered(self, place: Place, bank: str) -> Place:
        self._memory.database.set_state(f"came-from:{place.stamp}", place.bank)
        return replace(place, bank=bank)

    def _former_bank(self, stamp: str | None) -> str | None:
        """Returns the bank that a checkout came from: None if it founded its own, empty if it joined as a clone."""
        return self._memory.database.state(f"came-from:{stamp}")

    def _holds_anything(self, project: str) -> bool:
        names = list(self._banks_of(project, project))
        with self._memory.database.reading() as db:
            return any(memories.last_number(db, one.id) for one in banks.named(db, names)) or bool(
                rules.in_banks(db, names)
            )

    def _banks_of(self, old: str, new: str) -> dict[str, str]:
        """Maps each bank of the `old` project to the matching bank of the `new` one."""
        renamed = self._memory.read(banks.renamed)
        sources = [old, *(bank for bank in self._memory.read(banks.names) if bank.startswith(old + SPLIT))]
        pairs = ((source, new + source.removeprefix(old)) for source in sources)
        return {renamed.get(source, source): renamed.get(target, target) for source, target in pairs}

    def _merge(self, old: str, new: str, places: Sequence[Place]) -> None:
        with self._memory.together():
            moves = self._banks_of(old, new)
            for place in places:
                if place.bank == old:
                    self._memory.write(transcripts.save, replace(place, bank=new))
        for source, target in moves.items():
            self._memory.merge_banks(source, target)

    def _move_out(self, place: Place, bank: str) -> Place:
        """Moves a checkout to another bank, with its conversations, its commits and its agents' notes."""
        top, moved = Path(place.path), self._entered(place, bank)
        own = {f"git:{commit}" for commit in git.run(top, "rev-list", "--all", seconds=git.BACKGROUND_SECONDS).split()}
        notes = tuple(note_prefix(folder) for host in HOSTS.values() if (folder := host.memory_folder(top, None)))
        with self._memory.together():
            self._memory.write(transcripts.save, moved)
            for transcript in self._memory.read(transcripts.every):
                if (transcript.checkout, transcript.bank) == (place.path, place.bank):
                    self._memory.write(transcripts.save, replace(transcript, bank=bank))
                    own.add(transcript.conversation)
            for source, target in self._banks_of(place.bank, bank).items():
                self._memory.move_documents(source, target, lambda name: name in own or name.startswith(notes))
        return moved

    def _unused_name(self, checkout: Checkout, places: Sequence[Place], settings: Settings) -> str:
        taken = {bank.partition(SPLIT)[0] for bank in self._memory.read(banks.names)} | set(
            self._memory.read(banks.renamed)
        )
        taken.update(self._memory.read(banks.renamed).values())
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


def _is_one_line_of_work(one: str, other: str) -> bool:
    """Tells whether one checkout has all of the other's commits. A shared first commit may only mean a template."""
    if not os.path.isdir(other):
        return False
    first, second = (history(Path(path), f"-{git.MOST_COMMITS}") for path in (one, other))
    return bool(first and second) and (first[0] in second or second[0] in first)
