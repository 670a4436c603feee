"""Keeps what is shared, and what was sent, beside the database too. No restore then changes either."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select

from backstory.core.access import Link
from backstory.core.home import Home, write_atomically
from backstory.core.records import EVERY_PROJECT
from backstory.core.sharing import FEED_BOOKMARK
from backstory.storage import banks, copies, journal, links, state, tables

# Past this, most of the ledger's lines have been overtaken by later ones.
SPARE_BYTES, BYTES_A_ROW = 2_000_000, 600


def record(home: Home, db: Connection) -> None:
    """Call before each commit."""
    if ids := copies.changed_in_this_transaction(db):
        journal.append(home.sent, list(copies.entries(db, ids).items()))
    if links.changed_in_this_transaction(db):
        _write_links(home, db)


def complete(home: Home, db: Connection) -> None:
    """Writes from the database a file that is missing, or that has grown long."""
    rows = db.scalar(select(func.count()).select_from(tables.copies)) or 0
    if home.sent.stat().st_size > SPARE_BYTES + BYTES_A_ROW * rows if home.sent.exists() else rows:
        journal.rewrite(home.sent, copies.entries(db).items())
    if links.every(db) and _read_links(home) is None:
        _write_links(home, db)


def are_ahead_of(home: Home, db: Connection) -> bool:
    """Whether the user has agreed to other links than this database has."""
    found = _read_links(home)
    return found is not None and {one.terms for one in found[0].values()} != {
        one.terms for one in links.every(db).values()
    }


@contextmanager
def applying(home: Home, db: Connection, replaced: Connection | None) -> Iterator[None]:
    """To a database that has taken the place of another. `replaced` serves if the file of links is lost.

    The block purges it. That must see the present ledger, and must not take a later wording for a new edit.
    """
    if found := _read_links(home) or (replaced and (links.every(replaced), banks.renamed(replaced))):
        _take_links(db, *found)
    copies.take(db, dict(one for one in journal.read(home.sent) if isinstance(one, list) and len(one) == 2))
    yield
    copies.attach_every(db)
    for link in links.every(db).values():
        links.save(db, replace(link, sent_to=min(link.sent_to, links.last_number(db))))
        if link.server and link.bank != EVERY_PROJECT:
            # Reading the feed from its start shows what this database and the server each lack.
            state.put(db, FEED_BOOKMARK.format(link), None)


def _take_links(db: Connection, wanted: Mapping[str, Link], renamed: Mapping[str, str]) -> None:
    for old, new in renamed.items():
        if new in wanted and banks.renamed(db).get(old) != new:
            banks.move(db, banks.renamed(db).get(old, old), new)
    own = links.every(db)
    for bank in own.keys() - wanted.keys():
        links.delete(db, bank)
    for link in wanted.values():
        before = links.of(own, link.bank, is_project=True)
        if before and (before.server, before.remote_bank, before.since) == (link.server, link.remote_bank, link.since):
            links.save(db, replace(link, sent_to=before.sent_to, pushing_to=before.pushing_to))
        else:
            # This database is from before the user agreed to that link, so all that it holds is earlier history.
            links.save(db, replace(link, sent_to=links.last_number(db), pushing_to=0))
            links.hold_back(db, link)


def _write_links(home: Home, db: Connection) -> None:
    listed = [asdict(link) | {"since": link.since.isoformat()} for link in links.every(db).values()]
    write_atomically(home.links, json.dumps({"links": listed, "renamed": banks.renamed(db)}).encode())


def _read_links(home: Home) -> tuple[dict[str, Link], dict[str, str]] | None:
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        found = json.loads(home.links.read_bytes())
        return {one["bank"]: _link(one) for one in found["links"]}, dict(found["renamed"])
    return None


def _link(values: dict[str, Any]) -> Link:
    return replace(Link(**values), since=datetime.fromisoformat(values["since"]), seen=tuple(values["seen"]))
