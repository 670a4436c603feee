"""The banks of one recall, searched as if they were one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from backstory.core.records import Filter, MemoryType, Situation
from backstory.models.embedder import Vector
from backstory.storage.index.banks import BankIndex
from backstory.storage.index.catalog import ENTRY, KINDS, Entries
from backstory.storage.index.keywords import Field
from backstory.storage.values import microseconds

Mask = NDArray[np.bool_]
# The same failure or command can be there thousands of times.
MOST_REPEATS = 3
# Memories that the asker holds are never returned, but a few show what else would only repeat them.
MOST_HELD = 5
MOST_EDITORS = 50


class Corpus:
    def __init__(
        self, indexes: Sequence[BankIndex], where: Filter, situation: Situation, *, as_said: bool = False
    ) -> None:
        """With `as_said`, a search of all memories leaves out what a model wrote about exchanges."""
        self._indexes = [index for index in indexes if len(index.catalog.entries)]
        every_type = set(where.types) == set(get_args(MemoryType))
        self._where = replace(where, types=()) if every_type else where
        self._as_said = as_said
        self._narrowed = self._where != Filter()
        self.bank_ids = [index.bank_id for index in self._indexes]
        self.held = frozenset(situation.held)
        self.size = sum(len(index.catalog.entries) for index in self._indexes)

    def frequencies(self, field: Field, wanted: Sequence[str]) -> NDArray[np.int64]:
        counts = [index.keywords.frequencies(field, wanted) for index in self._indexes]
        total: NDArray[np.int64] = np.sum([[0] * len(wanted), *counts], axis=0, dtype=np.int64)
        return total

    def has_speaker(self, name: str) -> bool:
        return any(name.casefold() in index.catalog.speakers for index in self._indexes)

    def entries(self, numbers: Iterable[int]) -> Entries:
        """Returns the entries of these memories, in the order of their numbers."""
        wanted = np.array(sorted(set(numbers)), np.int64)
        found = _joined(index.catalog.of(wanted) for index in self._indexes)
        return found if len(self._indexes) == 1 else found.take(np.argsort(found["number"]))

    def passing(self, entries: Entries) -> Mask:
        if not self._narrowed:
            return np.ones(len(entries), np.bool_)
        passed = [found[self._passes(index, found)] for index, found in self._by_bank(entries["number"])]
        return np.isin(entries["number"], _joined(passed)["number"])

    def during(self, start: int, end: int) -> Entries:
        """Returns the entries of what was said in that time, or is said to have happened in it."""
        found = []
        for index in self._indexes:
            within = index.catalog.during(start, end)
            found.append(within[self._passes(index, within)])
        return _joined(found)

    def drawn_from_exchanges(self) -> Entries:
        return _joined(index.catalog.entries[are_drawn(index.catalog.entries)] for index in self._indexes)

    def last_conversation(self) -> tuple[int, int] | None:
        """Returns the start and end of the last conversation that the asker does not hold."""
        recent = _joined(index.catalog.latest_of_each_document() for index in self._indexes)
        recent = recent.compress(recent["kind"] == KINDS.index("message"))
        unheld = recent[[found not in self.held for found in recent["fingerprint"].tolist()]]
        if not len(unheld):
            return None
        last, catalogs = unheld[np.argmax(unheld["said_at"])], (index.catalog.entries for index in self._indexes)
        times = np.concatenate([entries["said_at"][entries["document"] == last["document"]] for entries in catalogs])
        return int(times.min()), int(last["said_at"])

    def latest_conversations(self) -> list[int]:
        """Returns the documents of the latest conversations, the last to open an exchange first."""
        times = {document: at for index in self._indexes for document, at in index.catalog.active_at.copy().items()}
        return sorted(times, key=times.__getitem__, reverse=True)

    def exchanges_of(self, document: int) -> list[int]:
        return [exchange for index in self._indexes for exchange in index.catalog.exchanges_of(document)]

    def edited_in(self, exchange: int) -> list[int]:
        return [file for index in self._indexes for file in index.catalog.edited_in.get(exchange, ())]

    def sharing_files(self, exchanges: Iterable[int]) -> dict[int, float]:
        """Scores the exchanges that edited the same files, best first. A file counts less the more it is edited."""
        shared: defaultdict[int, float] = defaultdict(float)
        for file in {file for exchange in exchanges for file in self.edited_in(exchange)}:
            editors = [one for index in self._indexes for one in index.catalog.editors_of.get(file, ())]
            for editor in editors[-MOST_EDITORS:]:
                shared[editor] += len(editors) ** -0.5
        return dict(sorted(shared.items(), key=lambda pair: (-pair[1], -pair[0])))

    def replies(self, exchanges: Sequence[int]) -> list[int]:
        """Returns the start of each exchange's closing reply, in order. A note or a commit stands for itself."""
        found = dict(self.entries(exchanges)[["number", "reply"]].tolist())
        return [found[exchange] or exchange for exchange in exchanges if exchange in found]

    def exchanges_with(self, numbers: Sequence[int]) -> list[int]:
        """Returns the exchanges of these passages, in their order and each once."""
        found = dict(self.entries(numbers)[["number", "exchange"]].tolist())
        return list(dict.fromkeys(found[number] for number in numbers if number in found))

    def nearest(self, vector: Vector, limit: int, among: Entries | None = None) -> list[int]:
        numbers = None if among is None else among["number"]
        return self._best(limit, lambda index, depth: index.matrix.nearest(vector, depth, numbers), among is None)

    def matching(self, field: Field, wanted: Sequence[str], limit: int) -> list[int]:
        return self._best(limit, lambda index, depth: index.keywords.matching(field, wanted, depth), True)

    def changes_to(self, wanted: Sequence[str], limit: int, after: int) -> list[int]:
        """Returns the memories with these terms that announce a change, and were said at `after` or later."""
        return [
            number
            for index in self._indexes
            for number in index.keywords.matching("terms", wanted, limit, changes_since=after)
        ]

    def _by_bank(self, numbers: NDArray[np.int64]) -> list[tuple[BankIndex, Entries]]:
        return [(index, index.catalog.of(numbers)) for index in self._indexes]

    def _passes(self, index: BankIndex, entries: Entries) -> Mask:
        where, passes = self._where, np.ones(len(entries), np.bool_)
        if where.kinds:
            passes &= np.isin(entries["kind"], [KINDS.index(kind) for kind in where.kinds])
        if where.types or where.tags or where.tag_rule or where.agent or where.author:
            passes &= np.isin(entries["labels"], index.catalog.labelled(where.admits))
        if where.since:
            passes &= entries["said_at"] >= microseconds(where.since.astimezone())
        if where.until:
            passes &= entries["said_at"] < microseconds(where.until.astimezone())
        return passes

    def _best(self, limit: int, search: Callable[[BankIndex, int], list[int]], of_all: bool) -> list[int]:
        """Takes each bank's best results by turns, since scores from different banks do not compare."""
        ranked = [self._enough(index, limit, search, of_all and self._as_said) for index in self._indexes]
        return [number for rank in zip_longest(*ranked) for number in rank if number]

    def _enough(
        self, index: BankIndex, limit: int, search: Callable[[BankIndex, int], list[int]], as_said: bool
    ) -> list[int]:
        """Searches deeper while filters, repeats and held memories leave too few."""
        depth = limit * 3 // 2
        while True:
            numbers = search(index, depth)
            found = index.catalog.of(np.array(numbers, np.int64))
            found = found[~are_drawn(found)] if as_said else found
            kept = self._distinct(found[self._passes(index, found)] if self._narrowed else found)
            if len(kept) >= limit or len(numbers) < depth:
                return kept[:limit]
            depth *= 8

    def _distinct(self, entries: Entries) -> list[int]:
        fingerprints = entries["fingerprint"].tolist()
        if len(set(fingerprints) - self.held) == len(fingerprints):
            return list(entries["number"].tolist())
        groups: dict[int, list[int]] = {}
        for number, fingerprint in zip(entries["number"].tolist(), fingerprints, strict=True):
            groups.setdefault(fingerprint, []).append(number)
        for fingerprint in [known for known in groups if known in self.held][MOST_HELD:]:
            del groups[fingerprint]
        # The first time is where a fix is likeliest to follow; the last is the one to show.
        return [number for group in groups.values() for number in _ends(sorted(group))]


def are_drawn(entries: Entries) -> Mask:
    """Tells which memories a model wrote about an exchange."""
    return np.asarray((entries["kind"] == KINDS.index("fact")) & (entries["exchange"] != entries["number"]))


def _ends(numbers: list[int]) -> list[int]:
    return numbers[::-1] if len(numbers) <= MOST_REPEATS else [*numbers[:-MOST_REPEATS:-1], numbers[0]]


def _joined(parts: Iterable[Entries]) -> Entries:
    filled = [part for part in parts if len(part)]
    return filled[0] if len(filled) == 1 else np.concatenate([np.empty(0, ENTRY), *filled])
