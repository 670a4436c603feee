"""A machine's side: makes a bank agree with what a server's feed says. Only an erasure there erases here."""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection

from backstory.core.access import Link
from backstory.core.records import NEVER, Memory
from backstory.core.sharing import (
    ALIVE,
    DISTILLED,
    RULE,
    Changes,
    Copy,
    CopyState,
    Erasures,
    Missing,
    Outdated,
    Passage,
)
from backstory.memory.embedding import Embedding
from backstory.memory.encoding import fits
from backstory.memory.intake import Intake
from backstory.memory.sharing import incoming
from backstory.storage import (
    banks,
    copies,
    erasing,
    feed,
    kept_out,
    memories,
    news,
    quoting_rules,
    rules,
    state,
    vectors,
)
from backstory.storage.store import Store
from backstory.storage.tombstones import (
    Edit,
    ErasedPassage,
    Final,
    ReportedEdit,
    RuleWithdrawal,
    Unwanted,
    Withdrawal,
    lasting_key,
)
from backstory.storage.vectors import Encoded


@dataclass(frozen=True, slots=True)
class Comparison:
    """What the server lacks of all that it should have, when its feed is read from the start."""

    missing: Missing
    becomes: CopyState | None  # What that makes of one's own copies. None: it is not the bank that they were sent to.


@dataclass(slots=True)
class _Round:
    db: Connection
    link: Link
    me: str
    bank_id: int
    bank_ids: Sequence[int]
    is_listing: bool  # The page lists what the server holds, which may be older than what it had.
    has_erased: bool = False
    has_news_for_backups: bool = False  # Something was erased or edited that is not here.
    numbers: list[int] = field(default_factory=list)
    vectors: dict[int, Encoded] = field(default_factory=dict)


class Replica:
    def __init__(self, store: Store, intake: Intake, embedding: Embedding) -> None:
        self._store, self._database, self._intake, self._embedding = store, store.database, intake, embedding

    def take(
        self,
        link: Link,
        others: Sequence[str],
        changes: Changes,
        comparison: Comparison | None,
        move_on: Callable[[], bool],
    ) -> None:
        """Applies a page if `move_on`, which moves the bookmark, says it fits. `others` share the remote bank."""
        me = changes.you or link.author
        # All of a personal bank is one person's, whatever each machine calls them.
        passages = [_as_seen_by(me, one, link.is_personal) for one in changes.memories]
        with self._database.writing() as db:
            if not move_on() or not (
                passages or changes.forgotten or changes.withdrawn or changes.outdated or comparison
            ):
                return
            bank_id = banks.ensure(db, link.bank, self._store.clock()).id
            done = _Round(db, link, me, bank_id, self._store.bank_ids([link.bank, *others]), changes.is_listing)
            if comparison:
                _erase(done, comparison.missing)
                _note_what_is_missing(done, comparison)
            _erase(done, changes)
            _erase_outdated(done, changes.outdated)
            self._store_or_change(done, passages)
            news.add(db, quoting_rules.changed_in_this_transaction(db))
            self._store.note_change(db, bank_id)
            touched = self._store.banks([link.bank, *others]) if done.has_erased else []
            self._store.note_erasure(db, touched)
            # Only after a restore can a backup hold what the database does not.
            if done.has_news_for_backups and state.get(db, state.WAS_PUT_BACK):
                self._database.request_scrub()
        self._store.indexes.add_vectors(bank_id, [(number, one.vector) for number, one in done.vectors.items()])
        if done.has_erased:
            self._store.finish_erasing(touched)
            self._embedding.look_again()
        self._database.scrub()
        self._intake.publish(bank_id, [] if changes.has_more and done.vectors else done.numbers)

    def shared_ids(self, link: Link) -> list[str]:
        """Returns the ids of all that the server should have, or should know to be erased."""
        with self._database.reading() as db:
            theirs = (one for bank_id in self._store.bank_ids(link.bank) for one in feed.of_the_team(db, bank_id))
            return [*theirs, *copies.remote_ids(db, link)]

    def tell_at_a_prompt(self, sentence: str) -> None:
        self._database.write(news.add, [sentence])

    def count_others(self, bank: str) -> int:
        with self._database.reading() as db:
            return sum(len(feed.of_the_team(db, bank_id)) for bank_id in self._store.bank_ids(bank))

    def remove_others(self, bank: str) -> None:
        """Removes teammates' memories and unconfirmed rules. They come back if the bank is shared again."""
        with self._store.erasing() as (db, touched):
            touched += self._store.banks(bank)
            theirs = {name: number for one in touched for name, number in feed.of_the_team(db, one.id).items()}
            their_rules = [one.id for one in rules.in_banks(db, [bank]) if one.author and not one.confirmed]
            kept_out.mark(db, Unwanted, [*theirs, *(RULE + one for one in their_rules)])
            for rule_id in their_rules:
                rules.delete(db, rule_id)
            erasing.expunge(db, list(theirs.values()))

    def _store_or_change(self, done: _Round, passages: Sequence[Passage]) -> None:
        db, link, now = done.db, done.link, self._store.clock()
        sent = copies.by_remote_id(db, link, [one.id for one in passages if not one.author])
        # The server was put back to before these were erased.
        erased = {name for name, some in sent.items() if any(copy.state not in ALIVE for copy in some)}
        copies.set_state(db, link, erased, "erasing", ["erased"])
        # Nor may a distilled copy come back whose erasure has yet to be sent.
        erased |= {copy.remote_id for copy in copies.with_erased_text(db, link, None)} if sent else set()
        passages = [one for one in passages if one.id not in erased]
        made_for = copies.sources_of(db, link, [copy for some in sent.values() for copy in some])
        known = incoming.matched(db, link.bank, done.bank_ids, passages)
        known |= {copy.remote_id: number for copy, number in made_for.items()}
        here, refused = memories.numbered(db, list(known.values())), incoming.kept_out_among(db, link.bank, passages)
        changed_here = copies.retracted_or_restored(db, link, [one for one in here.values() if not one.from_team])
        for one in passages:
            memory = here.get(known.get(one.id, 0))
            if memory and memory.from_team and one.author:
                done.has_erased |= incoming.take_text(db, memory, one, now)
                incoming.take_state(db, memory, one)
            elif memory and not (memory.from_team or one.author):
                copy = next((copy for copy in sent[one.id] if copy.key == lasting_key(memory)), None)
                done.has_erased |= self._reconcile(done, memory, one, copy, memory.number in changed_here)
        # This machine was put back to before it sent these, and they were forgotten since.
        absent = [one for one in passages if one.id not in known and not one.author]
        # Erasing one whose later wording was sent would take that from teammates. Its edit is reported instead.
        edits = copies.edits(db, link) if absent else {}
        overtaken = {one.id for one in absent if (one.edited_at or NEVER) < edits.get(one.id, NEVER)}
        unwanted = [one for one in absent if one.id in refused - overtaken]
        refused |= overtaken
        left = {one.id for one in incoming.left_among(db, unwanted)}
        copies.note(db, link, [(_copy(one, one.id, "erasing"), []) for one in unwanted if one.id not in left])
        self._add(done, [one for one in passages if one.id not in known and one.id not in refused])

    def _add(self, done: _Round, new: Sequence[Passage]) -> None:
        db, link, now = done.db, done.link, self._store.clock()
        kept_out.lift(db, (Unwanted(one.id) for one in new if one.author))
        edits = (Edit(one.edited_at, one.part, one.turn_key or one.id) for one in new if one.edited_at)
        done.has_news_for_backups |= bool(kept_out.bury(db, edits))
        done.numbers = incoming.add(db, link.bank, done.bank_id, new, now, lambda one: bool(one.author), lambda _: None)
        own = {number: one.id for number, one in zip(done.numbers, new, strict=True) if not one.author}
        arrived = memories.numbered(db, list(own)).values()
        copies.attach(db, arrived)
        copies.note(db, link, [(_copy(memory, own[memory.number], "sent"), [memory]) for memory in arrived])
        for number, one in zip(done.numbers, new, strict=True):
            with suppress(ValueError):
                encoded = Encoded(*map(base64.b64decode, one.vector)) if one.vector else None
                if encoded and (embedder := self._embedding.embedder) and fits(embedder, encoded):
                    done.vectors[number] = encoded
        vectors.insert(db, done.vectors)

    def _reconcile(self, done: _Round, memory: Memory, theirs: Passage, copy: Copy | None, has_changed: bool) -> bool:
        """Reconciles one's own memory with the server's version of it. Returns whether text was erased."""
        db, link = done.db, done.link
        ours, their_version = memory.edited_at or NEVER, theirs.edited_at or NEVER
        if copy.is_distilled if copy else DISTILLED in theirs.metadata and theirs.text != memory.text:
            if not copy:
                copies.note(db, link, [(_copy(memory, theirs.id, "sent")._replace(is_distilled=True), [memory])])
            is_behind = their_version < copies.version(db, link, theirs.id) or theirs.true_until != memory.true_until
            copies.set_state(db, link, [theirs.id], "due" if is_behind else "sent", ["sent", "lost"])
            return False
        is_unsent = has_changed or (copy is not None and copy.state in ("due", "resending"))
        is_unsent |= (memory.undone and not theirs.undone) or (memory.interrupted and not theirs.interrupted)
        is_unsent |= done.is_listing and bool(memory.true_until) and not theirs.true_until
        erased = (ours < their_version or not is_unsent) and incoming.take_text(db, memory, theirs, self._store.clock())
        if not is_unsent:
            incoming.take_state(db, memory, theirs)
        becomes: CopyState = "due" if is_unsent or ours > their_version else "sent"
        if erased or not copy or copy.state != becomes or memory.true_until != theirs.true_until:
            memory = memories.numbered(db, [memory.number])[memory.number]
            copies.note(db, link, [(_copy(memory, theirs.id, becomes), [memory])])
        return erased


def _erase(done: _Round, erasures: Erasures) -> None:
    db, link = done.db, done.link
    if not (ids := [*erasures.forgotten, *erasures.withdrawn]):
        return
    sent, certain = copies.by_remote_id(db, link, ids), set(erasures.forgotten)

    def counts(remote_id: str, author: str | None) -> bool:
        return remote_id in certain or link.is_personal or erasures.withdrawn[remote_id] == (author or done.me)

    own = [copy for some in sent.values() for copy in some if copy.state in ALIVE and counts(copy.remote_id, None)]
    whole = [copy for copy in own if not copy.is_distilled and not copy.remote_id.startswith(RULE)]
    numbers = list(copies.sources_of(db, link, whole).values())
    unlisted = {one for one in ids if not sent[one]} - _brought_back(db, ids)
    found = incoming.found_here(db, link.bank, done.bank_ids, list(unlisted))
    here = memories.numbered(db, list(found.values()))
    numbers += [n for one, n in found.items() if counts(one, here[n].author if here[n].from_team else None)]
    # After a restore, a distilled copy may have come back as a note, which goes when its source is forgotten.
    echoed = incoming.found_here(db, link.bank, done.bank_ids, [one for one in ids if sent[one] and counts(one, None)])
    numbers += [
        one.number for one in memories.numbered(db, list(echoed.values())).values() if DISTILLED in one.metadata
    ]
    which = memories.with_numbers(numbers)
    # What is not here may still be in a backup, or in a transcript that is yet to be read again.
    keys = {*(row.id for row in memories.names(db, which)), *(copy.key for copy in whole), *(unlisted & certain)}
    kept_out.mark(db, Final, new := kept_out.bury(db, keys))
    kept_out.bury_turns(db, (one.turn for one in ErasedPassage.among(new)))
    copies.set_state(db, link, [copy.remote_id for copy in own], "erased", ALIVE)
    copies.set_state(db, link, [one for one in ids if sent[one] and counts(one, None)], "erased", ["left"])
    for one in unlisted - certain:
        author = erasures.withdrawn[one]
        if one.startswith(RULE):
            new |= kept_out.bury(db, [RuleWithdrawal(one.removeprefix(RULE), author)])
        else:
            new |= kept_out.bury(db, [Withdrawal(one, "" if counts(one, None) else author)])
    done.has_erased |= bool(erasing.erase(db, which))
    done.has_news_for_backups |= bool(new)


def _brought_back(db: Connection, ids: Sequence[str]) -> set[str]:
    """Returns the ids of the user's own memories that a restore brought back. The server knows those by others now."""
    lifted = {Unwanted(one).key: one for one in kept_out.reversals(db, ids)}
    # A teammate's that was hidden and let in again is still theirs to erase.
    theirs = kept_out.among(db, lifted) | kept_out.reversals(db, lifted).keys()
    return {one for key, one in lifted.items() if key not in theirs}


def _erase_outdated(done: _Round, edits: Sequence[Outdated]) -> None:
    db, link = done.db, done.link
    sent = copies.by_remote_id(db, link, [one.id for one in edits])
    found = incoming.found_here(db, link.bank, done.bank_ids, [one.id for one in edits if not sent[one.id]])
    here = memories.numbered(db, list(found.values()))
    for one in edits:
        is_own, is_rule = link.is_personal or one.author == done.me, one.id.startswith(RULE)
        if sent[one.id]:
            whole = [copy for copy in sent[one.id] if is_own and not copy.is_distilled]
            numbers = list(copies.sources_of(db, link, whole).values())
        elif memory := here.get(found.get(one.id, 0)):
            numbers = [memory.number] * (memory.author == one.author if memory.from_team else is_own)
        else:
            numbers, author = [], "" if is_own and not is_rule else one.author
            is_new = kept_out.bury(db, [ReportedEdit(one.edited_at, one.id.removeprefix(RULE), author)])
            done.has_news_for_backups |= bool(is_new)
        done.has_erased |= bool(erasing.erase_if_older(db, numbers, one.edited_at))


def _note_what_is_missing(done: _Round, comparison: Comparison) -> None:
    db, link, missing = done.db, done.link, comparison.missing
    if comparison.becomes:
        unknown = set(missing.ids) - set(missing.forgotten) - missing.withdrawn.keys()
        # A deleted bank's server still knows what was forgotten, but its new feed would not tell teammates.
        copies.set_state(db, link, set(missing.ids) - missing.withdrawn.keys(), "erasing", ["erased"])
        copies.set_state(db, link, unknown, comparison.becomes, ["sent"] if comparison.becomes == "due" else ALIVE)


def _copy(memory: Memory | Passage, remote_id: str, how_far: CopyState) -> Copy:
    return Copy(lasting_key(memory), remote_id, "", False, how_far)


def _as_seen_by(me: str, passage: Passage, is_personal: bool) -> Passage:
    """Adapts a passage to this user: one's own has no author, and a teammate's teaches nothing."""
    if is_personal or passage.author == me:
        passage.author = None
    else:
        passage.author, passage.lesson = passage.author or "team", None
    return passage
