"""Keeps what is shared, and what was sent, beside the database too. No restore then changes either."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from backstory.core.access import Link
from backstory.core.home import Home, write_atomically
from backstory.core.recording import Place
from backstory.core.records import EVERY_PROJECT, PERSONAL, SPLIT
from backstory.core.sharing import FEED_BOOKMARK
from backstory.storage import banks, copies, journal, links, news, state, tables, transcripts

# Past this, most of the ledger's lines have been overtaken by later ones.
SPARE_BYTES, BYTES_A_ROW = 2_000_000, 600
_NO_LONGER_SHARED = (
    "{} is no longer shared, because the restored database does not keep its projects in a bank of their own. "
    "Check `backstory bank list` before you run `backstory connect` again."
)


class _Agreed(NamedTuple):
    link: Link
    projects: Sequence[str]  # The path, and the remote or first commit, of each checkout that writes to its bank.


def record(home: Home, db: Connection) -> None:
    """Writes what this transaction changed in the ledger and the links to their files. Call it before a commit."""
    if ids := copies.changed_in_this_transaction(db):
        journal.append(home.sent, list(copies.entries(db, ids).items()))
    has_new_place = any("host" not in one for one in transcripts.enrolled_in_this_transaction(db))
    if links.changed_in_this_transaction(db) or (has_new_place and links.every(db)):
        _write_links(home, db)


def complete(home: Home, db: Connection) -> None:
    """Writes from the database a file that is missing, or that has grown long."""
    rows = db.scalar(select(func.count()).select_from(tables.copies)) or 0
    if home.sent.stat().st_size > SPARE_BYTES + BYTES_A_ROW * rows if home.sent.exists() else rows:
        journal.rewrite(home.sent, copies.entries(db).items())
    if links.every(db) and _read_links(home) is None:
        _write_links(home, db)


def are_ahead_of(home: Home, db: Connection) -> bool:
    """Tells whether the user has agreed to other links than this database has."""
    found = _read_links(home)
    return found is not None and {one.terms for one, _ in found} != {one.terms for one in links.every(db).values()}


@contextmanager
def applying(home: Home, db: Connection, replaced: Connection | None) -> Iterator[None]:
    """Applies the files to a database that took another's place. `replaced` serves if the file of links is lost.

    The block purges the database. It must see the present ledger, and must not take a later wording for a new edit.
    """
    if (agreed := _read_links(home)) is not None or replaced:
        _take_links(db, _agreed(replaced) if agreed is None and replaced else agreed or ())
    copies.take(db, dict(one for one in journal.read(home.sent) if isinstance(one, list) and len(one) == 2))
    yield
    copies.attach_every(db)
    for link in links.every(db).values():
        links.save(db, replace(link, sent_to=min(link.sent_to, links.last_number(db))))
        if link.server and link.bank != EVERY_PROJECT:
            # Reading the feed from its start shows what this database and the server each lack.
            state.put(db, FEED_BOOKMARK.format(link), None)


def _take_links(db: Connection, agreed: Sequence[_Agreed]) -> None:
    own, taken = links.every(db), dict[str, Link]()
    for link, projects in agreed:
        names, is_plain = _banks_of(db, link, projects)
        if link.server and not is_plain:
            news.add(db, [_NO_LONGER_SHARED.format(link.bank)])
        for name in names:
            taken[name] = replace(link, bank=name, server=link.server if is_plain and name not in taken else None)
    for bank in own.keys() - taken.keys():
        links.delete(db, bank)
    for link in taken.values():
        before = links.of(own, link.bank, is_project=True)
        if before and (before.server, before.remote_bank, before.since) == (link.server, link.remote_bank, link.since):
            links.save(db, replace(link, sent_to=before.sent_to, pushing_to=before.pushing_to))
        else:
            # This database is from before the user agreed to that link, so all that it holds is earlier history.
            links.save(db, replace(link, sent_to=links.last_number(db), pushing_to=0))
            links.hold_back(db, link)
    links.note_change(db)


def _banks_of(db: Connection, link: Link, projects: Collection[str]) -> tuple[set[str], bool]:
    """Returns the banks that a link's projects have in this database, where its name may be another project's.

    It also tells whether that is one bank, to which no other project writes.
    """
    (name, split, rest), renamed = link.bank.partition(SPLIT), banks.renamed(db)
    places = [(renamed.get(one.bank, one.bank), _is_among(one, projects)) for one in transcripts.known_places(db)]
    found = {bank for bank, is_linked in places if is_linked} or {
        renamed.get(PERSONAL, PERSONAL) if PERSONAL in projects else name
    }
    is_plain = len(found) == 1 and all(is_linked for bank, is_linked in places if bank in found)
    return {one + split + rest for one in found}, is_plain


def _is_among(place: Place, projects: Collection[str]) -> bool:
    return place.path in projects or (place.remote or place.root_commit) in projects


def _agreed(db: Connection) -> list[_Agreed]:
    renamed, projects = banks.renamed(db), defaultdict[str, list[str]](list)
    projects[renamed.get(PERSONAL, PERSONAL)].append(PERSONAL)
    for place in transcripts.known_places(db):
        projects[renamed.get(place.bank, place.bank)] += filter(None, [place.path, place.remote or place.root_commit])
    return [_Agreed(link, projects[link.bank.partition(SPLIT)[0]]) for link in links.every(db).values()]


def _write_links(home: Home, db: Connection) -> None:
    listed = [[asdict(link) | {"since": link.since.isoformat()}, projects] for link, projects in _agreed(db)]
    write_atomically(home.links, json.dumps(listed).encode())


def _read_links(home: Home) -> list[_Agreed] | None:
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        return [_Agreed(_link(values), list(projects)) for values, projects in json.loads(home.links.read_bytes())]
    return None


def _link(values: dict[str, Any]) -> Link:
    return replace(Link(**values), since=datetime.fromisoformat(values["since"]), seen=tuple(values["seen"]))
