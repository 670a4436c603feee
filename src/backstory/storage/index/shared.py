"""A bank's index when the database is PostgreSQL, where every replica sees the same one."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from backstory.models.embedder import Vector
from backstory.storage.database import Database
from backstory.storage.index import shared_queries
from backstory.storage.index.catalog import Catalog
from backstory.storage.index.keywords import Field, marks_a_change
from backstory.storage.index.matrix import Numbers, unit_vectors
from backstory.text.entities import name_key
from backstory.text.terms import terms

# A bank up to this size is scanned whole, so that it loses nothing to its larger neighbours.
SCANNED_WHOLE, SHORTLIST = 20_000, 300
# Candidates come from the rarest terms, as many as are in about this many memories.
MOST_MATCHED, MOST_TERMS, AT_ONCE = 2500, 40, 500


class SharedIndex:
    """Both the keywords and the vectors of one bank. Only counts and the catalog are kept in memory."""

    def __init__(self, database: Database, bank_id: int, catalog: Catalog) -> None:
        self._database, self._bank_id, self._catalog = database, bank_id, catalog
        self._counts, self.counted_to = Counter[str](), 0

    def catch_up(self) -> None:
        """Indexes memories to the end of the catalog. The first call also mends what an edit or a crash left."""
        if (upto := self._catalog.last_number()) == self.counted_to:
            return
        after, signed_to = self.counted_to, 0
        while True:
            with self._database.reading() as db:
                rows = shared_queries.unindexed(db, self._bank_id, after, AT_ONCE)
                stored = [] if self.counted_to else shared_queries.unsigned(db, self._bank_id, signed_to, AT_ONCE)
            if not (rows or stored):
                break
            if rows:
                with self._database.writing(f"index {self._bank_id}") as db:
                    shared_queries.add_terms(db, [self._row(*row) for row in rows])
                after = rows[-1][0]
            if stored:
                self.add(stored)
                signed_to = stored[-1][0]
        with self._database.reading() as db:
            self._counts.update(
                {row[0]: row[1] for row in shared_queries.frequencies(db, self._bank_id, self.counted_to, upto)}
            )
        self.counted_to = upto

    def add(self, stored: Sequence[tuple[int, bytes]]) -> None:
        if stored:
            with self._database.writing(f"index {self._bank_id}") as db:
                shared_queries.add_signs(
                    db, self._bank_id, {number: _signs(np.frombuffer(vector, np.int8)) for number, vector in stored}
                )

    def frequencies(self, field: Field, wanted: Sequence[str]) -> list[int]:
        return [self._counts[self._term(field, term)] for term in wanted]

    def having_all(self, wanted: Sequence[str], limit: int) -> list[int]:
        with self._database.reading() as db:
            return shared_queries.having_all(db, [self._term("terms", term) for term in wanted], limit)

    def matching(
        self, field: Field, wanted: Sequence[str], limit: int, *, changes_since: int | None = None
    ) -> list[int]:
        counts = {term: count for term in (self._term(field, one) for one in wanted) if (count := self._counts[term])}
        if not (known := sorted(counts, key=counts.__getitem__)[:MOST_TERMS]):
            return []
        enough = max(sum(total <= MOST_MATCHED for total in accumulate(counts[term] for term in known)), 1)
        weights = {term: math.log(1 + len(self._catalog.entries) / counts[term]) for term in known}
        return self._database.read(shared_queries.matching, weights, known[:enough], limit, changes_since)

    def nearest(self, query: Vector, limit: int, among: Numbers | None = None) -> list[int]:
        size = len(self._catalog.entries if among is None else among)
        with self._database.reading() as db:
            chosen, exactly = None if among is None else among.tolist(), size <= SCANNED_WHOLE or limit > 2 * SHORTLIST
            rows = [
                row
                for row in shared_queries.nearest(
                    db, self._bank_id, _signs(query), max(SHORTLIST, 2 * limit), chosen, exactly=exactly
                )
                if len(row[1]) == len(query)
            ]
        cosines = (
            unit_vectors(np.frombuffer(b"".join(row[1] for row in rows), np.int8).reshape(len(rows), len(query)))
            @ query
        )
        return [rows[place][0] for place in np.argsort(-cosines, kind="stable")[:limit]]

    def _term(self, field: Field, term: str) -> str:
        """Puts the bank in front of a term, so that one index serves all banks without a filter."""
        return f"{self._bank_id}{field[0]}{term[:100]}"

    def _row(self, number: int, text: str, _said_at: int, entities: Sequence[str], stamp: int) -> dict[str, object]:
        found = {self._term("terms", term) for term in terms(text)} | {
            self._term("entities", name_key(name)) for name in entities
        }
        return {"number": number, "stamp": stamp, "change": marks_a_change(text), "terms": list(found)}


def _signs(vector: Vector | NDArray[np.int8]) -> str:
    return "x" + np.packbits(vector[: shared_queries.BITS] > 0).tobytes().ljust(shared_queries.BITS // 8, b"\0").hex()
