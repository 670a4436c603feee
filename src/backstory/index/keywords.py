"""BM25 over one bank, in tantivy."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import tantivy

from backstory.text.terms import terms

_SMALLEST_HEAP = 15_000_000


class KeywordIndex:
    def __init__(self, folder: Path) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_unsigned_field("number", fast=True)
        builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
        self._schema = builder.build()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._index = tantivy.Index(self._schema, str(folder))
        self._index.config_reader("manual")
        self._searcher = self._index.searcher()

    def __len__(self) -> int:
        return self._searcher.num_docs

    def last_number(self) -> int:
        hits = self._searcher.search(tantivy.Query.all_query(), 1, False, order_by_field="number").hits
        return int(hits[0][0]) if hits else 0

    def add(self, texts: Iterable[tuple[int, str]]) -> None:
        writer = self._index.writer(_SMALLEST_HEAP, 1)
        for number, text in texts:
            document = tantivy.Document()
            document.add_unsigned("number", number)
            document.add_text("terms", " ".join(terms(text)))
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()

    def frequency(self, term: str) -> int:
        return self._searcher.doc_freq("terms", term)

    def search(self, wanted: Sequence[str], limit: int) -> dict[int, float]:
        """Terms go in as they are, never through a query parser, so no text is syntax."""
        searcher = self._searcher
        any_of = [
            (tantivy.Occur.Should, tantivy.Query.term_query(self._schema, "terms", term, "freq"))
            for term in wanted
        ]
        hits = searcher.search(tantivy.Query.boolean_query(any_of), limit, False).hits
        numbers = searcher.fast_field_values("number", [address for _, address in hits])
        return {int(number or 0): score for number, (score, _) in zip(numbers, hits, strict=True)}
