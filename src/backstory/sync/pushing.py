"""Enters what may be sent in the ledger, and sends what the ledger has due, erasures first."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from backstory.core.access import Link
from backstory.core.records import Memory
from backstory.core.sharing import ALIVE, MOST_SENT, Accepted, Copy, Passage, Sending
from backstory.memory.engine import Engine
from backstory.memory.sharing.ledger import unused_id
from backstory.storage import copies, links
from backstory.storage import links as link_store
from backstory.storage.tombstones import lasting_key
from backstory.sync import hindsight, outgoing, pulling
from backstory.sync.outgoing import Outgoing
from backstory.sync.remote import bank_path
from backstory.sync.servers import Server

BATCH = 200


def send(memory: Engine, server: Server, link: Link) -> bool:
    """Sends one batch, and returns whether there may be more."""
    ledger = memory.sharing
    has_read_all = ledger.unread(link, 1)[1] <= link.sent_to
    if has_read_all and memory.read(copies.has_lost_and_edited, link):  # Not earlier, since a push renews them.
        memory.write(copies.erase_lost_and_edited, link)
    if _send(memory, server, link, memory.read(copies.with_erased_text, link, BATCH)):
        return True
    if _send(memory, server, link, memory.read(copies.to_send, link, BATCH)):
        return True
    if has_read_all:
        return _report_edits(memory, server, link)
    _enter_the_next(memory, server, link)
    _send(memory, server, link, memory.read(copies.to_send, link, BATCH))
    return True


def _report_edits(memory: Engine, server: Server, link: Link) -> bool:
    """Names the edits that the server was once sent, since some cannot be sent again. Returns whether any were."""
    if not (before := pulling.progress(memory, link)).owes_edits:
        return False
    edits = list(memory.read(copies.edits, link).items())
    for at in range(0, len(edits), MOST_SENT):
        _note_acceptance(memory, link, _post(memory, server, link, edited=dict(edits[at : at + MOST_SENT])))
    with memory.together():
        if (now := pulling.progress(memory, link)).position == before.position:  # Otherwise a restore came between.
            pulling.save(memory, link, replace(now, owes_edits=False))
    return bool(edits)


def _enter_the_next(memory: Engine, server: Server, link: Link) -> None:
    """Enters the next batch in the ledger and moves the cursor together, so after a crash the same batch goes again."""
    ledger = memory.sharing
    with memory.together():
        if link_store.of(memory.read(links.every), link.bank, is_project=True) != link:
            return  # The database was replaced since the link was read.
        stored, read_to = ledger.unread(link, BATCH)
        turns = list(outgoing.turns_for(memory, stored, distilled=link.distilled))
        earlier = ledger.earlier_among(link, [source for one in turns for source in one.sources])
        known, lives = ledger.copies_of(link, stored), ledger.lives(link, list(map(lasting_key, stored)))
        made = []
        for one in turns:
            key, before = lasting_key(one.memory), known[one.memory.number]
            new = Copy(key, "", "" if server.is_backstory else one.memory.document, one.is_distilled, "new")
            if one.memory.number <= link.pushing_to:
                remote_id = _id_to_push(one, before, lives[key])
            else:
                is_new = not before and earlier.isdisjoint(source.number for source in one.sources)
                remote_id = one.memory.id if is_new else None
            if remote_id:
                made.append((new._replace(remote_id=remote_id), one.sources))
        memory.write(copies.note, link, made)
        memory.write(links.save, replace(link, sent_to=read_to))


def _id_to_push(turn: Outgoing, before: Sequence[Copy], lives: int) -> str | None:
    """Returns the id to push a turn under, or None if the server has as much already or someone erased it there."""
    if any(copy.state in ALIVE and copy.state != "lost" and copy.is_distilled <= turn.is_distilled for copy in before):
        return None
    alike = [copy for copy in before if copy.is_distilled == turn.is_distilled]
    if lost := [copy for copy in alike if copy.state == "lost"]:
        return lost[-1].remote_id
    is_refused = turn.is_distilled and len(alike) > lives and not turn.sent.edited_at
    return None if is_refused else unused_id(turn.memory.id, before, lives)


def _send(memory: Engine, server: Server, link: Link, due: Sequence[Copy]) -> bool:
    """Sends the due copies, remade from what is here now, and erases the rest. Returns whether any were due."""
    if not due:
        return False
    ledger = memory.sharing
    with memory.together():
        made_for = ledger.made_for(link, [copy for copy in due if copy.state != "erasing"])
        turns = {
            copy._replace(state="new" if copy.state == "new" else "resending"): turn
            for copy, stored in made_for.items()
            if copy.state != "lost"
            for turn in outgoing.turns_for(memory, [stored], distilled=copy.is_distilled)
        }
        made = {(copy.key, copy.remote_id) for copy in turns}
        erased = [copy for copy in due if (copy.key, copy.remote_id) not in made]
        sending = {copy.remote_id for copy in turns} - {copy.remote_id for copy in erased}
        turns = {copy: turn for copy, turn in turns.items() if copy.remote_id in sending}
        memory.write(copies.note, link, [(copy, turn.sources) for copy, turn in turns.items()])
        memory.write(copies.set_state, link, [copy.remote_id for copy in erased], "erasing", ALIVE)
        lives = ledger.lives(link, [copy.key for copy in turns])
    sent = {copy: _as_on_the_server(turn.sent, copy, lives[copy.key]) for copy, turn in turns.items()}
    if server.is_backstory:
        forgotten = list(dict.fromkeys(copy.remote_id for copy in erased))
        accepted = _post(memory, server, link, memories=list(map(Passage.of, sent.values())), forgotten=forgotten)
    else:
        hindsight.send(server.remote, link, sent, erased)
    with memory.together():
        memory.write(copies.set_state, link, sending, "sent", ["new", "resending"])
        memory.write(copies.set_state, link, [copy.remote_id for copy in erased], "erased", ["erasing"])
        if server.is_backstory:
            _note_acceptance(memory, link, accepted)
    return True


def _note_acceptance(memory: Engine, link: Link, accepted: Accepted) -> None:
    with memory.together():
        before = pulling.progress(memory, link)
        pulling.save(
            memory, link, replace(before, acknowledged=accepted.position, refused=before.refused + accepted.kept)
        )


def _as_on_the_server(memory: Memory, copy: Copy, lives: int) -> Memory:
    """Gives a memory its server id. A turn brought back gets a new key too, since teammates keep the old one out."""
    turn_key = uuid.uuid5(uuid.NAMESPACE_OID, f"{memory.turn_key} {lives}").hex if lives else memory.turn_key
    return replace(memory, id=copy.remote_id, turn_key=memory.turn_key and turn_key)


def _post(memory: Engine, server: Server, link: Link, **content: Any) -> Accepted:
    sending = Sending.model_construct(author=link.author, seen=list(link.seen), **content)
    reply = server.remote.call(
        "POST",
        bank_path(link.remote_bank, "/changes"),
        sending.model_dump(mode="json", exclude_defaults=True),
        seconds=pulling.SECONDS,
        acknowledged=pulling.progress(memory, link).acknowledged,
    )
    return Accepted.model_validate(reply)
