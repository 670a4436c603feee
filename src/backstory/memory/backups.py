"""Backups, restores and damage, of this machine's database."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from backstory.core import sqlite_files
from backstory.core.errors import BackstoryError
from backstory.core.listings import Restored
from backstory.storage import banks, memories, news, state
from backstory.storage.damage import Damage
from backstory.storage.sqlite.backups import KEPT_ASIDE_FOR, time_of
from backstory.storage.sqlite.database import SqliteFile
from backstory.storage.sqlite.recovery import REFILL_DUE
from backstory.storage.store import LocalStore

DAMAGE_SHOWN_SECONDS = 7 * 86_400


class Backups:
    def __init__(self, store: LocalStore) -> None:
        self._store, self._database = store, (database := store.database)
        self.mend, self.verify = database.mend, database.verify
        self.examine, self.commits_by_this_thread = database.examine, database.commits_by_this_thread

    def restore(self, backup: Path | None, *, with_forgotten: bool = False) -> Restored:
        restored = self._database.restore(backup, with_forgotten=with_forgotten)
        with self._database.writing() as db:  # Pages that quoted what has been forgotten since were emptied.
            for bank in banks.every(db):
                self._store.note_change(db, bank.id)
        return restored

    def set_aside(self) -> list[str]:
        return list(map(str, self._database.set_aside()))

    def copies_with(self, bank_names: Sequence[str], words: Sequence[str]) -> list[str]:
        """Returns the kept copies that still have these words, perhaps from before a restore or a redaction."""
        found, backups = [], self._database.backups
        for path in (*backups.before_upgrades(), *backups.replaced(), *backups.automatic()[1:]):
            with suppress(BackstoryError), closing(SqliteFile.read_only(path)) as copy, copy.reading() as db:
                found += [str(path)] * memories.any_has(db, bank_names, words)
        for path in backups.damaged():  # SQLite may refuse it, so its bytes are searched.
            content = path.read_bytes().lower()
            found += [str(path)] * all(word.encode().lower() in content for word in words)
        return found

    def delete_set_aside(self, paths: Collection[str]) -> None:
        for path in (one for one in self._database.set_aside() if str(one) in paths):
            sqlite_files.remove(path)

    def upgrade_copies(self) -> list[str]:
        """Returns a sentence for the user about each copy that an upgrade made."""
        return [
            f"{path} is your memory as it was before the upgrade and its new redaction. It is kept until "
            f"{(time_of(path) + KEPT_ASIDE_FOR).astimezone():%Y-%m-%d}, and what you forget is taken out of it."
            for path in self._database.backups.before_upgrades()
        ]

    def backed_up_at(self) -> datetime | None:
        return next(map(time_of, self._database.backups.automatic()), None)

    def back_up_if_due(self) -> None:
        with suppress(BackstoryError):  # `problems` reports the failure.
            with self._database.reading() as db:
                holds_something = bool(banks.every(db))
            if holds_something:
                self._database.back_up_if_due()

    def refill_is_due(self) -> bool:
        return self._database.state(REFILL_DUE) is not None

    def refill(self, read_again: Callable[[], Mapping[str, int]]) -> None:
        """Reads transcripts again after a rebuild or a restore. `read_again` counts what each conversation got."""
        if (occasion := self._database.state(REFILL_DUE)) is None:
            return
        refilled = read_again()
        with self._database.writing() as db:
            if damage := Damage.latest(db):
                damage.less(refilled).save(db)
            if state.get(db, REFILL_DUE) == occasion:  # Otherwise it was replaced again meanwhile.
                state.put(db, REFILL_DUE, None)

    def damage(self) -> Damage | None:
        """Returns the last week's damage, once the transcripts are read again: only then is the loss known."""
        with suppress(BackstoryError), self._database.reading() as db:
            damage = Damage.latest(db)
            if damage and time.time() - damage.at < DAMAGE_SHOWN_SECONDS and not state.get(db, REFILL_DUE):
                return damage
        return None

    def problems(self) -> list[str]:
        untold = [str(damage)] if (damage := self.damage()) and not damage.is_told else []
        with suppress(BackstoryError), self._database.reading() as db:
            untold += news.untold(db)
        return [*untold, *filter(None, [self._database.problem])]

    def mark_as_told(self, problems: list[str]) -> None:
        if (damage := self.damage()) and str(damage) in problems:
            with suppress(BackstoryError), self._database.writing() as db:
                replace(damage, is_told=True).save(db)
        with suppress(BackstoryError):
            with self._database.reading() as db:
                is_any_told = not set(problems).isdisjoint(news.untold(db))
            if is_any_told:
                self._database.write(news.mark_as_told, problems)
