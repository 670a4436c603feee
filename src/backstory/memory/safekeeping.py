"""Backups, restores and damage, of this machine's database."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from backstory.core.errors import BackstoryError
from backstory.storage import banks, state
from backstory.storage.damage import Damage
from backstory.storage.sqlite.backups import time_of
from backstory.storage.sqlite.local import LocalDatabase
from backstory.storage.sqlite.recovery import REFILL_DUE

DAMAGE_SHOWN_SECONDS = 7 * 86_400


class Safekeeping:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database
        self.mend, self.verify, self.restore = database.mend, database.verify, database.restore
        self.commits_by_this_thread = database.commits_by_this_thread

    def backed_up_at(self) -> datetime | None:
        return next(map(time_of, self._database.backups.automatic()), None)

    def back_up_if_due(self) -> None:
        with suppress(BackstoryError):  # `problems` names it.
            with self._database.reading() as db:
                holds_something = bool(banks.every(db))
            if holds_something:
                self._database.back_up_if_due()

    def refill_is_due(self) -> bool:
        return self._database.state(REFILL_DUE) is not None

    def refill(self, read_again: Callable[[], Mapping[str, int]]) -> None:
        """After a rebuild or a restore. `read_again` returns how many memories each conversation got back."""
        if (occasion := self._database.state(REFILL_DUE)) is None:
            return
        refilled = read_again()
        with self._database.writing() as db:
            if damage := Damage.latest(db):
                damage.less(refilled).save(db)
            if state.get(db, REFILL_DUE) == occasion:  # Otherwise it was replaced again meanwhile.
                state.put(db, REFILL_DUE, None)

    def damage(self) -> Damage | None:
        """Of the last week, once the transcripts have been read again: only then is it known what was lost."""
        with suppress(BackstoryError), self._database.reading() as db:
            damage = Damage.latest(db)
            if damage and time.time() - damage.at < DAMAGE_SHOWN_SECONDS and not state.get(db, REFILL_DUE):
                return damage
        return None

    def problems(self) -> list[str]:
        untold = [str(damage)] if (damage := self.damage()) and not damage.is_told else []
        return [*untold, *filter(None, [self._database.problem])]

    def mark_as_told(self, problems: list[str]) -> None:
        if (damage := self.damage()) and str(damage) in problems:
            with suppress(BackstoryError), self._database.writing() as db:
                replace(damage, is_told=True).save(db)
