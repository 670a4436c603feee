"""Finds the exchange whose work an edit takes back."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from backstory.core.exchanges import Exchange
from backstory.core.history import Reason
from backstory.core.recording import LineMarks
from backstory.core.records import Memory
from backstory.memory.history.reasons import reason
from backstory.storage.history import lines, queries
from backstory.text import cues

HALF = 0.5
# Work that changed more lines than this is a feature, and it is normal for a later one to rewrite a part.
SMALL = 12
_TEST = re.compile(r"(?i)(?<![a-z])(?:test|spec)s?(?![a-z])|\.md$")  # These go with any fix, and do not count.


class Undoing(NamedTuple):
    request: Memory
    reason: Reason
    restored: int  # How many lines the edit puts back that the exchange had removed,
    removed: int  # and how many it removes that the exchange had added.


def undone_by(
    db: Connection, bank_ids: Sequence[int], conversation: str, file: str, marks: LineMarks, text: str
) -> Undoing | None:
    """Looks only at the last edit of each line, and never at this conversation's. `text` is what the edit names."""
    counts, edits = Counter[tuple[int, bool]](), dict[int, int]()
    for mark, touches in lines.touches(db, bank_ids, marks.added | marks.removed).items():
        # A line that is there to be removed was not removed here, whatever happened on another branch.
        last = next((one for one in reversed(touches) if one.is_added or mark in marks.added), touches[-1])
        if last.conversation != conversation and last.is_added == (mark in marks.removed):
            counts[last.exchange_id, last.is_added] += 1
            edits[last.exchange_id] = last.number
    sizes = lines.sizes(db, edits)
    for one in sorted(edits, key=lambda one: -counts[one, False] - counts[one, True]):
        restored, removed, size = counts[one, False], counts[one, True], sizes[one]
        # One everyday line, such as an import, may return by chance.
        restores = restored >= HALF * min(len(marks.added), size[False, file]) > 0
        restores &= restored > 1 or removed > 0 or restored >= HALF * len(marks.added)
        is_small = sum(size[key] for key in size if key[0] and (key[1] == file or not _TEST.search(key[1]))) <= SMALL
        if restores or (is_small and removed >= HALF * size[True, file] > 0):
            for exchange in queries.by_id(db, [one], "whole").values():
                if not exchange.is_unhelpful and (restores or _is_a_fix(exchange)):
                    given = reason(db, exchange, file, text, is_sure=True, edit=edits[one])
                    return Undoing(exchange.first, given, restored, removed)
    return None


def _is_a_fix(exchange: Exchange) -> bool:
    """This only chooses whether the exchange is quoted. The agent is told the lines, and the words."""
    words = [one.text for one in (exchange.request, exchange.reply) if one] + [one.subject for one in exchange.commits]
    return any(cues.speaks_of_a_fix(text) for text in words)
