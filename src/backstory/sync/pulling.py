"""Follows a server's feed."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from pydantic import ValidationError

from backstory.core.access import Link
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.records import EVERY_PROJECT
from backstory.core.sharing import FEED_BOOKMARK, MOST_SENT, SERVER, Changes, CopyState, Missing, estrangement
from backstory.memory.engine import Engine
from backstory.memory.sharing.replica import Comparison
from backstory.storage import links
from backstory.storage import state as state_store
from backstory.sync import hindsight, shared_rules
from backstory.sync.remote import Remote, bank_path

SECONDS = 60
_UNKNOWN = f"{SERVER}unknown"  # What a link has seen of a server that was replaced before it could name it.


@dataclass(frozen=True, slots=True)
class Progress:
    position: str = ""
    acknowledged: str = ""  # The server had got this far when it last took something from here.
    lineage: tuple[str, ...] = ()  # As the server last gave it.
    may_write: bool = True
    owes_edits: bool = False  # The server may have lost edits that it was sent, and teammates not have seen them.
    refused: int = 0  # How many that were forgotten here the server has kept.
    taken: int = 0
    total: int = 0  # While joining.


def progress(memory: Engine, link: Link) -> Progress:
    stored = json.loads(memory.read(state_store.get, FEED_BOOKMARK.format(link)) or "{}")
    return Progress(**stored | {"lineage": tuple(stored.get("lineage", ()))})


def save(memory: Engine, link: Link, state: Progress) -> None:
    memory.write(state_store.put, FEED_BOOKMARK.format(link), json.dumps(asdict(state)))


def hindrance(memory: Engine, link: Link) -> str | None:
    """Returns the reason why nothing is sent until the user pushes, if there is one."""
    lineage = progress(memory, link).lineage
    if not (link.seen and lineage and (cause := estrangement(link.seen, lineage))):
        return None
    happened = (
        f"The bank {link.remote_bank} was deleted, emptied or renamed on {link.server}"
        if cause == "emptied"
        else f"The server at {link.server} is not the one that {link.bank} was shared through"
    )
    other = " If it has a new name, run `backstory connect` with --bank." * (cause == "emptied")
    return f"{happened}. All that is here is kept, and nothing is sent there until you run `backstory push`.{other}"


def know_the_server(memory: Engine, link: Link, *, anew: bool = False) -> None:
    """Notes which server every project is shared with, so that later ones are not sent to another at its address."""
    every = memory.read(links.every).get(EVERY_PROJECT)
    if every and every.server == link.server and (anew or not every.seen):
        memory.write(links.save, replace(every, seen=tuple(one for one in link.seen if one.startswith(SERVER))))


def pull(memory: Engine, remote: Remote, link: Link, others: Sequence[Link]) -> bool:
    """Takes in one page of the feed, and returns whether there may be more. `others` share the same bank."""
    before = progress(memory, link)
    changes = _page(remote, link, before, memory.embedding.identity)
    lineage = tuple(changes.lineage)
    if before.position and before.lineage not in ((), lineage) and not changes.starts_over:
        changes = _page(remote, link, Progress(), memory.embedding.identity)
    state = replace(before, position=changes.position, may_write=changes.may_write, lineage=lineage)
    known = memory.read(links.every)
    newcomers = [one for one in (link, *others) if not one.seen or one.bank not in known]
    # A project that is shared with every project has seen only the server so far.
    is_first = not link.seen or (link.bank not in known and estrangement(link.seen, lineage) == "emptied")
    seen = link.seen if not is_first else (_UNKNOWN,) if changes.starts_over else lineage
    comparison = None
    if changes.starts_over or not before.position or before.lineage not in ((), lineage):
        state = replace(state, acknowledged="", owes_edits=True, taken=0, total=changes.total)
        # Only the bank that lost them gets them again unasked. Any other gets them with a push.
        becomes: CopyState | None = None if estrangement(seen, lineage) else "lost" if is_first else "due"
        comparison = Comparison(_missing(remote, link, memory.replica.shared_ids(link)), becomes)
    if state.total:
        state = replace(state, taken=state.taken + len(changes.memories), total=state.total * changes.has_more)

    def move_on() -> bool:
        if progress(memory, link) != before:
            return False  # The database was replaced meanwhile.
        save(memory, link, state)
        for one in newcomers:
            memory.write(links.save, replace(one, seen=seen))
            know_the_server(memory, replace(one, seen=seen))
        if changes.starts_over and comparison and comparison.becomes:
            memory.replica.tell_at_a_prompt(
                f"{link.server} has gone back to an earlier state of {link.remote_bank}. All that is here is kept, "
                "and what you had sent is sent again."
            )
        return True

    if state != before or newcomers:
        shared_rules.withdraw(memory, link, changes.withdrawn)
        shared_rules.outdate(memory, link, changes.outdated)
        comparison = comparison if comparison and comparison.missing.ids else None
        memory.replica.take(link, [one.bank for one in others], changes, comparison, move_on)
    return changes.has_more


def look_at_hindsight(memory: Engine, remote: Remote, link: Link) -> None:
    """Follows a Hindsight bank's lineage, as it has no feed. A bank there is made by the first thing that is sent."""
    lineage, before = hindsight.lineage(remote, link), progress(memory, link)
    is_first = not link.seen or (
        lineage[0] in link.seen and not any(one.startswith(hindsight.MADE) for one in link.seen)
    )
    if lineage != before.lineage or (is_first and lineage != link.seen):
        with memory.together():
            save(memory, link, replace(before, lineage=lineage))
            memory.write(links.save, replace(link, seen=lineage) if is_first else link)


def _page(remote: Remote, link: Link, after: Progress, model: str) -> Changes:
    asked = {"after": after.position, "acknowledged": after.acknowledged, "model": model}
    try:
        return Changes.model_validate_json(
            remote.raw("GET", bank_path(link.remote_bank, "/changes"), seconds=SECONDS, **asked)
        )
    except (NotFound, ValidationError):
        raise BackstoryError(f"{remote.url} runs another version of Backstory. Upgrade the older one") from None


def _missing(remote: Remote, link: Link, ids: Sequence[str]) -> Missing:
    found, path = Missing(), bank_path(link.remote_bank, "/changes/missing")
    for at in range(0, len(ids), MOST_SENT):
        some = Missing.model_validate(remote.call("POST", path, {"ids": ids[at : at + MOST_SENT]}, seconds=SECONDS))
        found.ids += some.ids
        found.forgotten += some.forgotten
        found.withdrawn |= some.withdrawn
    return found
