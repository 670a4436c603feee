"""What a rebuild of the database found, and how the user is told of it."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Self

from sqlalchemy import Connection

from backstory.storage import state

_KEY = "damage"
# Documents that are read again from files that are still there.
_READ_AGAIN = ("note:", "git:")


@dataclass(frozen=True, slots=True, kw_only=True)
class Damage:
    at: float
    was_deleted: bool
    backup_at: float | None  # None: there was no backup.
    set_aside: str | None
    missing: dict[str, int] | None  # How many memories each document lacks. None: there is no telling.
    doubtful: list[str]  # Other things that may be lost.
    is_told: bool = False

    @classmethod
    def latest(cls, db: Connection) -> Self | None:
        return cls(**json.loads(found)) if (found := state.get(db, _KEY)) else None

    def save(self, db: Connection) -> None:
        state.put(db, _KEY, json.dumps(asdict(self)))

    def less(self, refilled: Mapping[str, int]) -> Self:
        left = {name: count - refilled.get(name, 0) for name, count in (self.missing or {}).items()}
        return self if self.missing is None else replace(self, missing=left)

    @property
    def lost(self) -> dict[str, int]:
        return {
            name: count
            for name, count in (self.missing or {}).items()
            if count > 0 and not name.startswith(_READ_AGAIN)
        }

    @property
    def is_grave(self) -> bool:
        """Tells whether memories may be lost with no backup to bound the loss."""
        return self.backup_at is None and bool(self.lost or self.missing is None)

    def __str__(self) -> str:
        backup = f"the backup of {_time(self.backup_at)}" if self.backup_at else ""
        sources = [*["what still read"] * bool(self.set_aside), *filter(None, [backup]), "your agents' transcripts"]
        since = "made after that backup" if backup else "of which there was no backup"
        doubtful = [*["memories"] * (self.missing is None), *self.doubtful]
        lost = sum(self.lost.values())
        sentences = [
            f"The database was {'deleted or emptied' if self.was_deleted else 'damaged'}.",
            f"On {_time(self.at)} it was rebuilt from {_listed(sources)}.",
            lost and f"Lost: {lost:,} {'memory' if lost == 1 else 'memories'} {since}.",
            doubtful and f"Some {_listed(doubtful)} {since} may be lost.",
            not (lost or doubtful) and "Nothing was lost.",
            self.set_aside
            and os.path.exists(self.set_aside)
            and f"The damaged file is kept for a week, as {self.set_aside}.",
            self.is_grave and "If you have a backup of your own, run `backstory restore FILE`.",
        ]
        return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
