"""Makes a sound database of what still reads in a damaged one, filled in from a backup."""

import json
import sqlite3
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backstory.storage.database import MIGRATIONS, REVISION
from backstory.storage.history import upkeep
from backstory.storage.sqlite import raw_rows
from backstory.storage.sqlite.database import SqliteFile

# Memory works without these, or makes them again, so nothing is filled in.
_DISPENSABLE = (
    "alembic_version",
    "cursors",
    "vectors",
    "words",
    "held",
    "feed",
    "exchanges",
    "steps",
    "exchange_links",
)
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError)


@dataclass(frozen=True, slots=True)
class Salvaged:
    whole: set[str]  # The tables of which every row was read.
    missing: dict[str, int] | None  # How many memories each document lacks. None: there is no telling.


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    type: str
    required: bool
    is_rowid: bool

    def admits(self, value: Any) -> bool:
        if value is None:
            return not self.required
        if self.type == "JSON":
            with suppress(ValueError, TypeError):
                return isinstance(json.loads(value), list | dict)
            return False
        if self.type == "TEXT":
            return isinstance(value, str) and "\0" not in value
        return isinstance(value, bytes if self.type == "BLOB" else int)


def rebuild(draft: Path, damaged: Path, backup: Path | None) -> Salvaged:
    """Writes what still reads to `draft`, and fills it in from `backup`, which must have the current schema."""
    revisions = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/*.py"))
    with closing(sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True)) as source:
        stated = [revision for (revision,) in _asked(source, damaged, "SELECT * FROM alembic_version") or ()]
        draft.touch(0o600)
        _migrate(draft, next((one for one in stated if one in revisions), REVISION))
        with _editing(draft) as db:
            whole = _take_rows(db, source, damaged)
        # An index is another copy of its columns, and says what a broken table held.
        listed, documents, banks = (
            _asked(source, damaged, query)
            for query in (
                "SELECT number, document_id FROM memories INDEXED BY ix_memories_document_id",
                "SELECT id, bank_id, name FROM documents INDEXED BY sqlite_autoindex_documents_1",
                "SELECT id, name FROM banks INDEXED BY sqlite_autoindex_banks_1",
            )
        )
    with _editing(draft, backup) as db:
        if backup:
            _fill_in(db, whole, listed)
        _make_owners(db, documents or (), banks or ())
        missing = {} if "memories" in whole else None if listed is None else _missing(db, listed, documents or ())
        _drop_orphans(db)
    _migrate(draft, REVISION)
    with closing(SqliteFile(draft)) as file, file.writing() as rebuilt:
        upkeep.start_over(rebuilt)
    return Salvaged(whole, missing)


def _migrate(path: Path, revision: str) -> None:
    with closing(SqliteFile(path)) as file:
        file.migrate(revision)


@contextmanager
def _editing(draft: Path, backup: Path | None = None) -> Iterator[sqlite3.Connection]:
    """Opens the draft with foreign keys off, since rows arrive before what they point to."""
    with closing(sqlite3.connect(draft)) as db:
        db.execute("PRAGMA secure_delete=ON")
        if backup:
            db.execute("ATTACH ? AS backup", (str(backup),))
        with db:
            yield db


def _asked(source: sqlite3.Connection, damaged: Path, query: str) -> list[Any] | None:
    with suppress(*_UNREADABLE):
        # SQLite would delete the log of an empty file, and the log may be all that is left.
        return source.execute(query).fetchall() if damaged.stat().st_size else None
    return None


def _columns(db: sqlite3.Connection, schema: str = "main") -> dict[str, list[_Column]]:
    tables = {}
    for (table,) in db.execute(f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table'").fetchall():
        described = db.execute(f'PRAGMA {schema}.table_info("{table}")').fetchall()
        has_one_key = sum(bool(key) for *_, key in described) == 1
        if table not in ("sqlite_sequence", "alembic_version"):
            tables[table] = [
                _Column(name, type_, bool(required), bool(key) and has_one_key and type_ == "INTEGER")
                for _, name, type_, required, _, key in described
            ]
    return tables


def _fits(columns: Sequence[_Column], values: Sequence[Any]) -> bool:
    return all(column.admits(value) for column, value in zip(columns, values, strict=True))


def _insert(db: sqlite3.Connection, table: str, columns: Sequence[_Column], values: Sequence[Any]) -> None:
    names = ", ".join(f'"{column.name}"' for column in columns)
    db.execute(f'INSERT OR IGNORE INTO "{table}" ({names}) VALUES ({",".join("?" * len(values))})', values)


def _take_rows(db: sqlite3.Connection, source: sqlite3.Connection, damaged: Path) -> set[str]:
    """Copies readable rows, and returns the tables read whole. The others' rows are told apart by their shape."""
    tables, whole = _columns(db), set[str]()
    for table, columns in tables.items() if damaged.stat().st_size else ():
        with suppress(*_UNREADABLE, ValueError):
            for values in source.execute(f'SELECT * FROM "{table}" NOT INDEXED'):
                if not _fits(columns, values):
                    raise ValueError
                _insert(db, table, columns, values)
            whole.add(table)
    by_width = defaultdict(list)
    for table, columns in tables.items():
        by_width[len(columns)].append((table, columns))
    # A row that is older than a column does not hold it. The first release's memories end with their text.
    for width in range([column.name for column in tables["memories"]].index("text") + 1, len(tables["memories"])):
        by_width[width].append(("memories", tables["memories"][:width]))
    for rowid, stored in raw_rows.rows(damaged) if whole != tables.keys() else ():
        fitting = []
        for table, columns in by_width[len(stored)]:
            pairs = list(zip(columns, stored, strict=True))
            values = [rowid if column.is_rowid else value for column, value in pairs]
            if all(value is None for column, value in pairs if column.is_rowid) and _fits(columns, values):
                fitting.append((table, columns, values))
        # The schema's revision has the shape of a tombstone, and does no harm as one.
        if len(fitting) == 1 and fitting[0][0] not in whole:
            _insert(db, *fitting[0])
    db.execute("DELETE FROM cursors")
    return whole


def _fill_in(db: sqlite3.Connection, whole: set[str], listed: Sequence[Any] | None) -> None:
    """Adds the backup's rows, except those deleted on purpose: absent from a whole table or the memories' index."""
    db.execute("CREATE TEMP TABLE listed (number INTEGER PRIMARY KEY, document_id)")
    db.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?)", listed or ())
    # A deleted document's id is given out again, perhaps in another bank.
    same_document = """document_id NOT IN (
        SELECT id FROM backup.documents old JOIN main.documents new USING (id) WHERE old.name != new.name)"""
    wanted = {"memories": same_document if listed is None else "number IN (SELECT number FROM listed)"}
    theirs = _columns(db, "backup")
    for table, columns in _columns(db).items():
        if table in theirs and table not in (*whole, *_DISPENSABLE):
            names = ", ".join(f'"{column.name}"' for column in columns)
            db.execute(
                f'INSERT OR IGNORE INTO main."{table}" ({names}) '
                f'SELECT {names} FROM backup."{table}" WHERE {wanted.get(table, 1)}'
            )


def _make_owners(db: sqlite3.Connection, documents: Sequence[Any], banks: Sequence[Any]) -> None:
    """Makes the documents and banks that were lost, so that no memory is dropped for want of one."""
    document_names, bank_names = {number: name for number, _, name in documents}, dict(banks)
    homeless = db.execute(
        """SELECT document_id, bank_id, min(learned_at), max(learned_at), max(said_at) FROM main.memories
        WHERE document_id NOT IN (SELECT id FROM main.documents) GROUP BY document_id"""
    )
    for number, bank_id, *times in homeless.fetchall():
        name = document_names.get(number, f"recovered-{number}")
        db.execute(
            """INSERT OR IGNORE INTO main.documents (id, bank_id, name, agent, created_at, updated_at, ended_at)
            VALUES (?, ?, ?, (SELECT host FROM main.transcripts WHERE conversation = ?), ?, ?, ?)""",
            (number, bank_id, name, name, *times),
        )
    owners = db.execute(
        """SELECT bank_id, min(created_at)
        FROM (SELECT bank_id, created_at FROM main.documents UNION SELECT bank_id, created_at FROM main.rules)
        WHERE bank_id NOT IN (SELECT id FROM main.banks) GROUP BY bank_id"""
    )
    for number, created_at in owners.fetchall():
        for name in (bank_names.get(number), f"recovered-{number}"):
            db.execute(
                "INSERT OR IGNORE INTO main.banks (id, name, index_name, created_at) VALUES (?, ?, ?, ?)",
                (number, name, uuid.uuid4().hex, created_at),
            )
    db.execute("UPDATE main.memories SET bank_id = d.bank_id FROM main.documents d WHERE d.id = document_id")


def _missing(db: sqlite3.Connection, listed: Sequence[Any], documents: Sequence[Any]) -> dict[str, int]:
    present = {number for (number,) in db.execute("SELECT number FROM main.memories")}
    names = {number: name for number, _, name in documents}
    return dict(Counter(names.get(document, "") for number, document in listed if number not in present))


def _drop_orphans(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM main.vectors WHERE number NOT IN (SELECT number FROM main.words)")
    # A fact or observation with no source left goes, since forgetting its source could no longer reach it.
    db.execute(
        """DELETE FROM main.memories WHERE kind IN ('fact', 'observation')
        AND number NOT IN (SELECT derived FROM main.evidence WHERE source IN (SELECT number FROM main.memories))"""
    )
    while broken := db.execute("PRAGMA main.foreign_key_check").fetchall():
        for table, rowid, _, key in broken:
            column = next(row[3] for row in db.execute(f'PRAGMA main.foreign_key_list("{table}")') if row[0] == key)
            is_optional = table in ("memories", "rules", "copies") and not column.endswith("_id")
            change = f'UPDATE main."{table}" SET "{column}" = NULL' if is_optional else f'DELETE FROM main."{table}"'
            db.execute(f"{change} WHERE rowid = ?", (rowid,))
    db.execute("DELETE FROM main.documents WHERE id NOT IN (SELECT document_id FROM main.memories)")
    # Notes and commits are read again, in case theirs were among the lost.
    db.execute("UPDATE main.documents SET stamp = '' WHERE stamp IS NOT NULL")
    db.execute("DELETE FROM main.state WHERE key LIKE 'commits:%'")
