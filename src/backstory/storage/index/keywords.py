"""BM25 over one bank, in tantivy: of terms, and of entities."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import tantivy
from tantivy import Occur, Query

from backstory.text.cues import marks_a_turn
from backstory.text.entities import name_key
from backstory.text.lessons import permitted
from backstory.text.terms import terms

Field = Literal["terms", "entities"]
_SMALLEST_HEAP = 15_000_000


def marks_a_change(text: str) -> bool:
    return marks_a_turn(text) or bool(permitted(text))


class KeywordIndex:
    def __init__(self, folder: Path) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_unsigned_field("number", fast=True)
        builder.add_boolean_field("change", indexed=True)
        builder.add_integer_field("said_at", fast=True)
        for field in ("terms", "entities"):
            builder.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
        self._schema = builder.build()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._index = tantivy.Index(self._schema, str(folder))
        self._index.config_reader("manual")
        self._searcher = self._index.searcher()

    def __len__(self) -> int:
        return self._searcher.num_docs

    def last_number(self) -> int:
        hits = self._searcher.search(Query.all_query(), 1, False, order_by_field="number").hits
        return int(hits[0][0]) if hits else 0

    def add(self, texts: Iterable[Sequence[Any]]) -> None:
        writer = self._index.writer(_SMALLEST_HEAP, 1)
        for number, text, said_at, entities in texts:
            document = tantivy.Document()
            document.add_unsigned("number", number)
            document.add_integer("said_at", said_at)
            document.add_boolean("change", marks_a_change(text))
            document.add_text("terms", " ".join(terms(text)))
            document.add_text("entities", " ".join(map(name_key, entities)))
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()

    def frequencies(self, field: Field, wanted: Sequence[str]) -> list[int]:
        return [self._searcher.doc_freq(field, term) for term in wanted]

    def having_all(self, wanted: Sequence[str], limit: int) -> list[int]:
        """Returns the numbers of the memories that have every term, the last stored first."""
        each = [(Occur.Must, Query.term_query(self._schema, "terms", term, "basic")) for term in wanted]
        hits = self._searcher.search(Query.boolean_query(each), limit, False, order_by_field="number").hits
        return [int(number) for number, _ in hits]

    def matching(
        self, field: Field, wanted: Sequence[str], limit: int, *, changes_since: int | None = None
    ) -> list[int]:
        """Returns memories with any of the terms, best first. No query parser sees them, so no text is syntax."""
        searcher = self._searcher
        query = Query.boolean_query(
            [(Occur.Should, Query.term_query(self._schema, field, term, "freq")) for term in wanted]
        )
        if changes_since is not None:
            change = Query.term_query(self._schema, "change", True, "basic")
            later = Query.range_query(self._schema, "said_at", tantivy.FieldType.Integer, changes_since)
            query = query.and_must_match(change, later)
        addresses = [address for _, address in searcher.search(query, limit, False).hits]
        return [int(number or 0) for number in searcher.fast_field_values("number", addresses)]
