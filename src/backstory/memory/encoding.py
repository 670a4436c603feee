"""What is worked out once for each memory, so that ranking need not read its text."""

import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from backstory.models.embedder import Embedder
from backstory.storage.index.matrix import stored_form
from backstory.storage.vectors import Encoded
from backstory.text.entities import name_key
from backstory.text.terms import is_telling, terms

# Raise it when `encoded` would give other bytes, and every memory is encoded again.
RECIPE = 1
HASH = np.dtype("<u4")


def by_its_terms(text: str, entities: Iterable[str]) -> Encoded:
    return Encoded(b"", hashed_terms(text), hashed(map(name_key, entities)), b"")


@lru_cache(maxsize=500)  # A history often repeats what was said shortly before.
def encoded(embedder: Embedder, text: str, entities: tuple[str, ...]) -> Encoded:
    encoding = embedder.encode(text)
    telling = [place for place, word in enumerate(encoding.words) if is_telling(word)]
    signs = encoding.signs[telling].tobytes()
    return by_its_terms(text, entities)._replace(vector=stored_form(encoding.vector), signs=signs)


def fits(embedder: Embedder, given: Encoded) -> bool:
    """Tells whether bytes from elsewhere have the sizes that ranking counts on."""
    sizes = (
        len(given.terms) % HASH.itemsize,
        len(given.entities) % HASH.itemsize,
        len(given.signs) % (8 * -(-embedder.dimensions // 64)),
    )
    return len(given.vector) in (0, embedder.dimensions) and not any(sizes)


def hashed_terms(text: str) -> bytes:
    return hashed(dict.fromkeys(terms(text)))


def hashed(names: Iterable[str]) -> bytes:
    return np.array([zlib.crc32(name.encode()) for name in names], HASH).tobytes()
