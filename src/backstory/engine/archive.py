"""Export, import, backup and reindexing. `docs/teams.md` describes the format."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy.exc import IntegrityError

from backstory.engine.restoring import Restorer
from backstory.errors import BackstoryError, NotFound
from backstory.home import replacing
from backstory.store import archive, banks, kept_out
from backstory.store.archive import Record
from backstory.store.sqlite.database import SqliteFile

if TYPE_CHECKING:
    from backstory.engine.engine import Engine

FORMAT, VERSION, AT_ONCE = "backstory-export", 1, 500


class Archive:
    def __init__(self, engine: "Engine") -> None:
        self._engine, self._database = engine, engine.database

    def export(self, path: str, names: Sequence[str] | None) -> int:
        """Every bank if none is named. Returns how many memories were written."""
        counts = Counter[str]()
        with self._database.snapshot() as db, replacing(Path(path)) as file:
            chosen = banks.every(db) if names is None else banks.named(db, names)
            if not chosen:
                raise NotFound("There is nothing to export here. `backstory bank list` shows the banks.")
            parts = [
                [{"record": FORMAT, "version": VERSION}],
                *(archive.records(db, bank.id) for bank in chosen),
                archive.forgotten(db),
                [{"record": "end"}],
            ]
            for record in (record for part in parts for record in part):
                file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
                counts[record["record"]] += 1
        return counts["memory"]

    def back_up(self, path: str) -> None:
        if isinstance(self._database, SqliteFile):
            self._database.verify(thoroughly=False)
            self._database.copy_to(Path(path))
        else:
            self.export(path, None)

    def rebuild_indexes(self) -> None:
        with self._database.writing() as db:
            banks.outdate_every_index(db)
            every = banks.every(db)
        for bank in every:
            self._engine.intake.refresh(bank.name)

    def banks_in(self, path: str) -> list[Record]:
        """It reads the whole file, so that nothing is imported from one that is cut short."""
        return [record for record in _records(Path(path)) if record["record"] == "bank"]

    def restore(self, path: str, into: str | None) -> dict[str, int]:
        """How many memories are new, by bank. It can be repeated."""
        listed = self.banks_in(path)
        if into and len(listed) > 1:
            raise BackstoryError(f"{path} holds {len(listed)} banks, so they cannot all go into one. Leave out --bank.")
        keys = (str(record.get("key")) for record in _records(Path(path)) if record["record"] == "forgotten")
        reader = Restorer(self._engine, into, {key for key in keys if not key.startswith(kept_out.NOT_EXPORTED)})
        try:
            for kind, records in groupby(_records(Path(path)), key=lambda record: record["record"]):
                while some := list(islice(records, AT_ONCE)):
                    reader.take(kind, some)
            reader.forget_what_it_forgot()
        except (KeyError, TypeError, ValueError, AttributeError, IntegrityError) as error:
            raise BackstoryError(
                f"A {kind} record in {path} is damaged ({type(error).__name__}). Export it again."
            ) from None
        finally:
            for bank in reader.new:
                self._engine.intake.refresh(bank)
            self._engine.indexes.renew_open()
            self._engine.embedding.look_again()
            self._database.scrub()
        return dict(reader.new)


def _records(path: Path) -> Iterator[Record]:
    record: Record = {}
    with path.open("rb") as file:
        for number, line in enumerate(filter(bytes.strip, file), 1):
            try:
                record = json.loads(line)
                is_export = record["record"] == FORMAT
            except (ValueError, TypeError, KeyError, RecursionError):
                raise BackstoryError(
                    f"Line {number} of {path} is not a record of an export in UTF-8. Export it again."
                ) from None
            if number == 1 and not (is_export and record.get("version") == VERSION):
                raise BackstoryError(
                    f"{path} is " + ("from a newer Backstory. Upgrade this one." if is_export else "not an export.")
                )
            yield record
    if record.get("record") != "end":
        raise BackstoryError(f"{path} is cut short, so nothing was imported. Copy or export it again.")
