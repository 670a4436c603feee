"""Export, import, backup and reindexing. `docs/teams.md` describes the format."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from sqlalchemy.exc import IntegrityError

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.home import replacing
from backstory.memory.embedding import Embedding
from backstory.memory.importing import Destination, Importer
from backstory.memory.sharing import lineage
from backstory.storage import archive, banks
from backstory.storage.archive import Record
from backstory.storage.tombstones import is_exported

FORMAT, VERSION, AT_ONCE = "backstory-export", 1, 500


class Archive:
    def __init__(self, destination: Destination, embedding: Embedding) -> None:
        self._destination, self._embedding = destination, embedding
        self._store, self._database, self._intake = destination.store, destination.store.database, destination.intake

    def export(self, path: str, names: Sequence[str] | None, *, is_a_backup: bool = False) -> int:
        """Writes the named banks, or else every bank, to a file. Returns how many memories were written."""
        counts = Counter[str]()
        with self._database.snapshot() as db, replacing(Path(path)) as file:
            chosen = banks.every(db) if names is None else banks.named(db, names)
            if not chosen:
                raise NotFound("There is nothing to export here. `backstory bank list` shows the banks.")
            parts = [
                [{"record": FORMAT, "version": VERSION} | ({"lineage": lineage.entries(db)} if is_a_backup else {})],
                *(archive.records(db, bank.id) for bank in chosen),
                archive.forgotten(db),
                [{"record": "end"}],
            ]
            for record in (record for part in parts for record in part):
                file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
                counts[record["record"]] += 1
        return counts["memory"]

    def back_up(self, path: str) -> None:
        self._store.back_up(Path(path), lambda: self.export(path, None, is_a_backup=True))

    def rebuild_indexes(self) -> None:
        with self._database.writing() as db:
            banks.outdate_every_index(db)
            every = banks.every(db)
        for bank in every:
            self._intake.refresh(bank.name)

    def banks_in(self, path: str) -> list[Record]:
        """Returns an export's bank records. It reads the whole file, so nothing is imported from one cut short."""
        return [record for record in _records(Path(path)) if record["record"] == "bank"]

    def restore(self, path: str, into: str | None) -> dict[str, int]:
        """Imports an export, and returns how many memories are new in each bank. It is safe to repeat."""
        listed = self.banks_in(path)
        if into and len(listed) > 1:
            raise BackstoryError(f"{path} holds {len(listed)} banks, so they cannot all go into one. Leave out --bank.")
        with self._database.writing() as db:
            if not (into or banks.every(db)):  # A server is being put back from its backup.
                lineage.inherit(db, next(_records(Path(path))).get("lineage") or ())
        keys = (str(record.get("key")) for record in _records(Path(path)) if record["record"] == "forgotten")
        reader = Importer(self._destination, into, {key for key in keys if is_exported(key)})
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
                self._intake.refresh(bank)
            self._store.indexes.renew_open()
            self._embedding.look_again()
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
