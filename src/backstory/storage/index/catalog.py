"""One bank's memories without their text: when each was said, and what stands around it."""

import json
import math
import zlib
from array import array
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from operator import itemgetter
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from backstory.core.records import ASSISTANT, Kind
from backstory.storage.index.matrix import Numbers
from backstory.storage.index.rows import Rows

Entries = NDArray[Any]
KINDS = get_args(Kind)  # What was said, then what was done.
# Every prompt sorts the latest conversations, and looks less far back than this.
LATEST_KEPT = 100
# Links are numbers of other memories, or 0. They join what was said, stepping over what was done in between.
ENTRY = np.dtype(
    [
        *((name, np.int64) for name in ("number", "document", "fingerprint")),
        *((name, np.int64) for name in ("said_at", "occurred_start", "occurred_end")),  # Microseconds.
        ("previous", np.int64),
        ("next", np.int64),
        ("prompt", np.int64),  # What another speaker said last.
        ("answer", np.int64),  # The start of the last turn in reply to this.
        ("exchange", np.int64),  # The first passage of its exchange. A note or a commit is one by itself.
        ("reply", np.int64),  # On that first passage: the start of the agent's last turn that is no narration.
        ("position", np.int32),  # How many passages were said before it.
        ("part", np.int32),
        ("speaker", np.uint32),
        ("labels", np.int32),
        ("kind", np.int8),
        ("is_noise", np.bool_),  # Narration, or a pasted log.
    ],
    align=True,
)


def speaker_code(name: str) -> int:
    return zlib.crc32(name.casefold().encode())


def happened_during(entries: Entries, start: int, end: int) -> NDArray[np.bool_]:
    """Marks entries whose event overlaps the span, unless it is far longer: "last year" answers for no one day."""
    first, last = entries["occurred_start"], entries["occurred_end"]
    overlapping: NDArray[np.bool_] = (first < end) & (last > start) & (last - first <= 8 * (end - start))
    return overlapping


@dataclass(slots=True)
class _Thread:
    """How far the catalog has got in one document."""

    last: int = 0
    speaker: str = ""
    prompt: int = 0
    position: int = 0
    latest: float = -math.inf  # Of `times`.
    done: list[int] = field(default_factory=list)  # Actions since the last thing said.
    # The time of each exchange, and its first passage. A mapping would take six times the room.
    times: MutableSequence[int] = field(default_factory=lambda: array("q"))
    exchanges: MutableSequence[int] = field(default_factory=lambda: array("q"))

    def exchange_of(self, number: int, opened_at: int) -> int:
        if self.times and opened_at == self.times[-1]:
            return self.exchanges[-1]
        if opened_at <= self.latest and opened_at in self.times:
            return self.exchanges[self.times.index(opened_at)]
        self.times.append(opened_at)
        self.exchanges.append(number)
        self.latest = max(self.latest, opened_at)
        return number


class Catalog:
    """One bank's entries. One thread adds at a time; any number may read meanwhile."""

    def __init__(self) -> None:
        self._entries = Rows(ENTRY)
        # Searched on every recall, so kept apart where they are contiguous.
        self._numbers = Rows(np.dtype(np.int64))
        self.speakers: dict[str, int] = {}  # The code of each name, in lower case.
        self._threads: dict[int, _Thread] = {}
        self._labels: dict[tuple[Any, ...], int] = {}
        self.active_at: dict[int, int] = {}  # For each of the latest conversations, the time of its last exchange.
        # Exchanges go by their first passage, and files by the fingerprint of the step that edits them.
        self.edited_in: dict[int, tuple[int, ...]] = {}
        self.editors_of: dict[int, list[int]] = {}

    @property
    def entries(self) -> Entries:
        return self._entries.filled

    def last_number(self) -> int:
        return int(self._numbers.filled[-1]) if len(self._numbers.filled) else 0

    def add(self, listed: Sequence[Sequence[Any]]) -> None:
        """Adds rows of `memories.listed_after`, which must come in the order of their numbers."""
        rows = []
        links: dict[str, dict[int, int]] = {"next": {}, "answer": {}, "reply": {}}
        for number, document, fingerprint, part, kind, speaker, opened_at, form, *more in listed:
            said_at, start, end, *labelling = more
            thread = self._threads.get(document) or self._threads.setdefault(document, _Thread())
            previous, prompt = thread.last, thread.prompt if speaker == thread.speaker else thread.last
            if kind in ("fact", "observation"):
                previous = prompt = 0  # A fact or an observation has no neighbours.
            elif KINDS.index(kind) < KINDS.index("command"):
                links["next"].update((earlier, number) for earlier in (previous, *thread.done))
                thread.done.clear()
                if part == 0:
                    links["answer"][prompt] = number
                thread.last, thread.speaker, thread.prompt = number, speaker, prompt
                thread.position += 1
            else:
                thread.done.append(number)
            exchange = number if opened_at is None else thread.exchange_of(number, opened_at)
            if exchange == number and opened_at is not None:
                self.active_at[document] = max(opened_at, self.active_at.get(document, 0))
            elif kind == "edit" and fingerprint not in (edited := self.edited_in.get(exchange, ())):
                self.edited_in[exchange] = (*edited, fingerprint)
                self.editors_of.setdefault(fingerprint, []).append(exchange)
            elif (kind, speaker, part, form) == ("message", ASSISTANT, 0, None) and exchange != number:
                links["reply"][exchange] = number
            labels = self._labels.setdefault(tuple(labelling), len(self._labels))
            times = (said_at, start or 0, end or 0)
            code = self.speakers.setdefault(speaker.casefold(), speaker_code(speaker))
            about = (thread.position, part, code, labels, KINDS.index(kind), form not in (None, "digest"))
            rows.append((number, document, fingerprint, *times, previous, 0, prompt, 0, exchange, 0, *about))
        self.active_at = dict(nlargest(LATEST_KEPT, self.active_at.items(), key=itemgetter(1)))
        added = np.array(rows, ENTRY)
        self._entries.add(added)
        self._numbers.add(added["number"])
        for name, targets in links.items():
            targets.pop(0, None)
            self.entries[name][np.searchsorted(self._numbers.filled, list(targets))] = list(targets.values())

    def of(self, numbers: Numbers) -> Entries:
        """Returns the entries of those among `numbers` that are in this bank, in the same order."""
        known = self._numbers.filled
        places = np.searchsorted(known, numbers).clip(max=len(known) - 1)
        return self.entries.take(places[known[places] == numbers]) if len(known) else self.entries[:0]

    def during(self, start: int, end: int) -> Entries:
        entries = self.entries
        said = (entries["said_at"] >= start) & (entries["said_at"] < end)
        return entries[said | happened_during(entries, start, end)]

    def latest_of_each_document(self) -> Entries:
        return self.of(np.array([thread.last for thread in list(self._threads.values())], np.int64))

    def exchanges_of(self, document: int) -> list[int]:
        """Returns the number of the first passage of each exchange in a document, in order."""
        return list(thread.exchanges) if (thread := self._threads.get(document)) else []

    def labelled(self, admits: Callable[..., bool]) -> list[int]:
        """Returns the `labels` codes whose type, tags, agent and author pass `admits`."""
        return [
            code for (type_, tags, *who), code in list(self._labels.items()) if admits(type_, json.loads(tags), *who)
        ]
