"""Takes erased text out of the copies of the database that are kept in the data folder."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from backstory.core import sqlite_files
from backstory.core.errors import Damaged
from backstory.storage import injections, kept_out, purging, redacting
from backstory.storage.database import REVISION
from backstory.storage.sqlite.database import SqliteFile

# Migrations change what these tables' columns mean, and they hold no text.
_KEPT_AS_THEY_WERE = ("alembic_version", "copies", "links", "cursors", "state", "feed", "sqlite_sequence")


def without_what_was_erased(path: Path, database: SqliteFile, *, in_its_format: bool = False) -> None:
    """Takes what was erased out of a copy. With `in_its_format`, the release that wrote it can still open it."""

    def purge(copy: SqliteFile) -> bool:
        with database.reading() as current, copy.writing() as db:
            new = kept_out.merge(db, kept_out.every(current))
            changed = purging.purge(db, new, [current]) + redacting.mask_known_secrets(db, current)
            # The log may quote what was stored only after this copy was made.
            return bool(changed + injections.drop_wording(db))

    _change(path, purge, in_its_format=in_its_format)


def redacted_again(path: Path) -> None:
    def redact(copy: SqliteFile) -> bool:
        is_due = not redacting.is_current(copy)
        redacting.apply_current_rules(copy)
        return is_due

    _change(path, redact, in_its_format=False)


def _change(path: Path, change: Callable[[SqliteFile], bool], *, in_its_format: bool) -> None:
    """The file is replaced only if `change` says that it changed something, and it keeps its time."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(shutil.copy2(path, Path(folder, "memory.db")))
        try:
            with closing(SqliteFile(draft)) as copy:
                is_older = copy.revision() != REVISION
                copy.migrate()
                if not change(copy):
                    return
            if is_older and in_its_format:
                draft = _in_the_format_of(path, draft)
            with closing(SqliteFile(draft)) as copy:
                copy.copy_to(cleaned := draft.with_name("cleaned.db"))
        except Damaged:
            sqlite_files.remove(path)  # No restore would take it, and the text cannot be taken out.
            return
        times = path.stat()
        os.utime(cleaned, ns=(times.st_atime_ns, times.st_mtime_ns))
        sqlite_files.put_in_place(cleaned, path)


def _in_the_format_of(original: Path, cleaned: Path) -> Path:
    draft = Path(shutil.copy2(original, cleaned.with_name("older.db")))
    with closing(sqlite3.connect(draft)) as db, db:
        db.execute("ATTACH ? AS cleaned", (str(cleaned),))
        triggers = db.execute("SELECT name, sql FROM main.sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            db.execute(f'DROP TRIGGER main."{name}"')
        tables = "SELECT name FROM {}.sqlite_master WHERE type = 'table'"
        for (table,) in db.execute(f"{tables.format('main')} INTERSECT {tables.format('cleaned')}").fetchall():
            if table not in _KEPT_AS_THEY_WERE:
                columns = ", ".join(f'"{row[1]}"' for row in db.execute(f'PRAGMA main.table_info("{table}")'))
                db.execute(f'DELETE FROM main."{table}"')
                db.execute(f'INSERT INTO main."{table}" ({columns}) SELECT {columns} FROM cleaned."{table}"')
        db.execute("UPDATE main.copies SET source = NULL WHERE source NOT IN (SELECT number FROM main.memories)")
        for _, statement in triggers:
            db.execute(statement)
    return draft
