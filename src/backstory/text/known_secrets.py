"""Finds a value that is known to be secret where it recurs with no label, without keeping the value."""

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from backstory.text import redact as rules
from backstory.text.clean import clean, plain
from backstory.text.redact.spans import Span, replaced

# Where a value may begin: not inside a word, unless it follows an option such as `-p`.
_START = re.compile(r"(?:(?<![A-Za-z0-9])|(?<=\s-[A-Za-z])|(?<=\\n)|(?=[^A-Za-z0-9]))(?=\S)")
_IN_A_WORD = re.compile(r"[A-Za-z0-9]{2}")
# A head must give away little of a short value. That of a long value can say more, and so rules out more places.
_HEAD, _LONG_HEAD = 3, 40
# A long value is known by its length and this much of each end, so that no comparison takes long.
_END = 200
# Only a text that imitates thousands of secrets needs more comparisons. The rest of it is taken for secret.
MOST_COMPARISONS = 5_000_000
# Up to this many values, searching for each is quicker than looking at every word.
_FEW = 100


def masked(text: str, values: Collection[str]) -> str:
    return KnownSecrets("", values=values).masked(text) if any(value in text for value in values) else text


class KnownSecrets:
    """The secrets of one conversation. A mark is a value's length and two short hashes, which other values share."""

    def __init__(self, salt: str, marks: Iterable[str] = (), values: Iterable[str] = ()) -> None:
        self.salt, self.marks, values = salt, set(marks), list(values)
        self._few_values = values if not self.marks and len(values) <= _FEW else None
        self.marks.update(_mark(salt, value) for value in values)

    def masked(self, text: str) -> str:
        if self._few_values is not None and not any(value in text for value in self._few_values):
            return text
        return self.finder.masked(text)

    @cached_property
    def finder(self) -> "SecretFinder":
        return SecretFinder([self])


class SecretFinder:
    """Looks for the secrets of any number of conversations in one pass over a text."""

    def __init__(self, known: Iterable[KnownSecrets], *, longer_than: int = 0) -> None:
        self.known = tuple(known)
        digests: defaultdict[str, defaultdict[tuple[int, str], set[str]]] = defaultdict(lambda: defaultdict(set))
        for secrets in self.known:
            for head, length, digest in (mark.split(":") for mark in secrets.marks):
                if int(length) > longer_than:
                    digests[head][int(length), secrets.salt].add(digest)
        self._by_head = {
            head: [(*key, some[key]) for key in sorted(some, reverse=True)] for head, some in digests.items()
        }
        self.has_any = bool(digests)
        self._has_long = any(not head.isdigit() for head in self._by_head)

    def masked(self, text: str) -> str:
        return replaced(text, self.spans(text)) if self.has_any else text

    def cleaned(self, text: str) -> str:
        """Masks before it redacts, since the rules may take only a part of a known value."""
        return clean(self.masked(plain(text)))

    def spans(self, text: str) -> Iterator[Span]:
        left, starts = MOST_COMPARISONS, _START.finditer(text if self.has_any else "")
        while found := next(starts, None):
            start, end = found.start(), 0
            for is_long in (True, False) if self._has_long else (False,):
                head = _long_head(text, start) if is_long else _head(text, start)
                for length, salt, digests in self._by_head.get(head, ()):
                    left -= 1
                    if (stop := start + length) <= end or stop > len(text) or _IN_A_WORD.match(text, stop - 1):
                        continue
                    # An earlier release hashed a long value whole, under a short head.
                    value = _ends(text, start, stop) if is_long else text[start:stop]
                    left -= 2 + len(value) // _END
                    if _digest(salt, value) in digests:
                        end = stop
                    if end == stop or left < 0:
                        break
            if left < 0:
                yield start, len(text)
                return
            if end:
                yield start, end
                starts = _START.finditer(text, end)


def _mark(salt: str, value: str) -> str:
    if len(value) <= _LONG_HEAD:
        return f"{_head(value, 0)}:{len(value)}:{_digest(salt, value)}"
    return f"{_long_head(value, 0)}:{len(value)}:{_digest(salt, _ends(value, 0, len(value)))}"


def _head(text: str, start: int) -> str:
    return str(sum(map(ord, text[start : start + _HEAD])) % 64)


def _long_head(text: str, start: int) -> str:
    return f"L{zlib.crc32(text[start : start + _LONG_HEAD].encode(errors='replace')) % 4096}"


def _ends(text: str, start: int, end: int) -> str:
    return text[start:end] if end - start <= 2 * _END else text[start : start + _END] + text[end - _END : end]


def _digest(salt: str, value: str) -> str:
    return hashlib.blake2b(f"{salt}\n{value}".encode(errors="replace"), digest_size=4).hexdigest()


@cache
def rules_version() -> str:
    """Returns a hash of the redaction rules' source, so that nobody has to remember to raise a version."""
    source = Path(rules.__file__)
    files = sorted(source.parent.glob("*.py")) if source.name == "__init__.py" else [source]
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files), digest_size=8).hexdigest()
