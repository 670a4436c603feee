"""A machine's side: which banks are shared, what of them may be sent, and what has been."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from itertools import count

from backstory.core.access import Link
from backstory.core.guidance import Rule
from backstory.core.records import NEVER, Memory
from backstory.core.sharing import ALIVE, RULE, Copy
from backstory.storage import banks, copies, kept_out, memories, passages, rules
from backstory.storage.database import Database
from backstory.storage.tables import NOT_FROM_TEAM
from backstory.storage.tombstones import (
    ErasedPassage,
    Left,
    ReceivedRule,
    RemovedRule,
    Rewording,
    Unshared,
    Unwanted,
    WithdrawnRule,
    lasting_key,
)
from backstory.text.sentences import has_words


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def start_afresh(self, link: Link) -> None:
        """Marks every copy as lost, when the remote bank is not the one sent to. Its feed will show which it has."""
        with self._database.writing() as db:
            copies.set_state(db, link, copies.remote_ids(db, link), "lost", ALIVE)

    def hold_back_turns(self, turn_keys: Iterable[str]) -> None:
        """Keeps these turns, with all their passages, from being shared. Call it before they are stored."""
        self._database.write(kept_out.mark, Unshared, turn_keys)

    def earlier_among(self, link: Link, stored: Sequence[Memory]) -> set[int]:
        """Returns the numbers of the memories that only a push sends. A retain is new whatever date it is given."""
        names = {one.number: (lasting_key(one), one.turn_key or "") for one in stored}
        with self._database.reading() as db:
            unshared = kept_out.marked(db, Unshared, [name for some in names.values() for name in some])
        return {
            one.number
            for one in stored
            if (one.learned_at if one.kind == "note" else one.said_at) < link.since
            or not unshared.isdisjoint(names[one.number])
        }

    def copies_of(self, link: Link, stored: Sequence[Memory]) -> dict[int, list[Copy]]:
        """Maps the number of each memory to the copies that were made for it."""
        with self._database.reading() as db:
            found = copies.by_key(db, link, list(map(lasting_key, stored)))
        return {one.number: found[lasting_key(one)] for one in stored}

    def made_for(self, link: Link, wanted: Collection[Copy]) -> dict[Copy, Memory]:
        """Maps each copy to the memory that it was made for, leaving out those whose memory is not here."""
        with self._database.reading() as db:
            numbers = copies.sources_of(db, link, wanted)
            found = memories.numbered(db, list(numbers.values()))
        return {copy: found[numbers[copy]] for copy in wanted if copy in numbers}

    def lives(self, link: Link, keys: Collection[str]) -> dict[str, int]:
        """Returns how often a server may have been told to erase each of these keys, though it is here now."""
        with self._database.reading() as db:
            lifted, known = kept_out.reversals(db, keys), copies.by_key(db, link, keys)
        erased = {key: sum(not (one.is_distilled or one.state in ALIVE) for one in known[key]) for key in keys}
        return {key: max((lifted.get(key, 0) + 1) // 2, erased[key]) for key in keys}

    def stored_after(self, bank: str, number: int, limit: int) -> list[Memory]:
        with self._database.reading() as db:
            return [one for found in banks.named(db, [bank]) for one in passages.after(db, found.id, number, limit)]

    def unread(self, link: Link, limit: int) -> tuple[list[Memory], int]:
        """Returns one's own next memories to send, and the number up to which the bank has then been looked at."""
        with self._database.reading() as db:
            for bank in banks.named(db, [link.bank]):
                last = memories.last_number(db, bank.id)
                later = passages.later_than(bank.id, link.sent_to) & memories.up_to(bank.id, last)
                found = memories.matching(db, later, NOT_FROM_TEAM, limit=limit)
                return found, found[-1].number if len(found) == limit else last
        return [], 0

    def waiting(self, link: Link) -> int:
        with self._database.reading() as db:
            unread = (passages.later_than(found.id, link.sent_to) for found in banks.named(db, [link.bank]))
            return copies.count_unsent(db, link) + sum(memories.count(db, which & NOT_FROM_TEAM) for which in unread)

    def has_work(self, link: Link) -> bool:
        return bool(
            self.unread(link, 1)[1] > link.sent_to
            or self._database.read(copies.with_erased_text, link, 1)
            or self._database.read(copies.to_send, link, 1)
        )

    def saying(self, bank: str, fingerprints: Collection[int]) -> list[Memory]:
        with self._database.reading() as db:
            same = (memories.saying(found.id, fingerprints) for found in banks.named(db, [bank]))
            return [memory for which in same for memory in memories.matching(db, which)]

    def rule_copies(self, link: Link) -> list[tuple[str, Copy]]:
        """Returns the copies of rules, each with the id that its rule has here."""
        with self._database.reading() as db:
            found = copies.of_rules(db, link)
        return [(rule.subject, copy) for copy in found for rule in RemovedRule.among([copy.key])]

    def enter_rules(self, link: Link, own: Sequence[Rule], *, earlier_too: bool) -> None:
        """Gives a copy to each rule that may be sent, unless it has one."""
        keys = {rule.id: RemovedRule(rule.id).key for rule in own}
        with self._database.reading() as db:
            known, unshared = copies.by_key(db, link, keys.values()), kept_out.marked(db, Unshared, keys.values())
            received = kept_out.marked(db, ReceivedRule, keys)
        wanted = [
            rule
            for rule in own
            if rule.id not in received and not any(one.state in ALIVE for one in known[keys[rule.id]])
            if earlier_too or (rule.created_at >= link.since and keys[rule.id] not in unshared)
        ]
        if earlier_too:
            self._database.write(
                copies.set_state, link, [copy.remote_id for some in known.values() for copy in some], "new", ["lost"]
            )
        if wanted:
            made = (
                Copy(keys[one.id], RULE + unused_id(one.id, known[keys[one.id]]), "", False, "new") for one in wanted
            )
            self._database.write(copies.note, link, [(copy, []) for copy in made])

    def admit_rule(self, rule: Rule, *, is_received: bool) -> bool:
        """Tells whether a rule that has come from a server may be stored. If so, that is noted."""
        with self._database.writing() as db:
            is_elsewhere = any(one.bank != rule.bank for one in rules.with_ids(db, [rule.id]))
            if is_elsewhere or kept_out.among(db, [RemovedRule(rule.id).key, WithdrawnRule(rule.id, rule.bank).key]):
                return False
            if any(
                one.rule == rule.id and (rule.edited_at or NEVER) < one.at for one in kept_out.of_kind(db, Rewording)
            ):
                return False
            kept_out.lift(db, [Unwanted(RULE + rule.id)])
            kept_out.mark(db, ReceivedRule, [rule.id] * is_received)
        return True

    def quoted_by(self, rule: Rule) -> str | None:
        """Returns the lasting key of the source memory that has all of a rule's words, if there is one."""
        with self._database.reading() as db:
            said = memories.numbered(db, rule.sources).values()
        return next((lasting_key(one) for one in said if has_words(one.text, rule.text)), None)

    def source_of(self, rule: Rule, key: str) -> tuple[int, ...] | None:
        """Returns the sources of a rule that quotes the memory with this key, or None if those words were erased."""
        turn, part = next(((one.turn, one.part) for one in ErasedPassage.among([key])), (key, None))
        with self._database.reading() as db:
            for memory in memories.matching(db, memories.named(turn, part)):
                return (memory.number,) if has_words(memory.text, rule.text) else None
            is_edited = any(name == turn and part in (None, place) for name, place in kept_out.last_edits(db))
            return None if is_edited or (kept_out.among(db, [key]) and not kept_out.marked(db, Left, [key])) else ()

    def rules_outside(self, banks_of_the_link: Collection[str], rule_ids: Collection[str]) -> set[str]:
        """Returns the ids of the rules that the user has moved to another bank."""
        with self._database.reading() as db:
            return {rule.id for rule in rules.with_ids(db, rule_ids) if rule.bank not in banks_of_the_link}


def unused_id(own_id: str, earlier: Collection[Copy], lives: int = 0) -> str:
    """Returns an id for a new copy. An id that was erased on a server stays erased, there and for every member."""
    taken = {copy.remote_id.removeprefix(RULE) for copy in earlier}
    ids = (str(uuid.uuid5(uuid.UUID(own_id), f"life {life}")) if life else own_id for life in count(lives))
    return next(one for one in ids if one not in taken)
