"""Finds a value that is known to be secret where it recurs with no label, without keeping the value."""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from backstory.text import redact as rules
from backstory.text.redact import MARK

# Where a value may begin: not inside a word, unless it follows an option such as `-p`.
_START = re.compile(r"(?:(?<![A-Za-z0-9])|(?<=\s-[A-Za-z])|(?<=\\n)|(?=[^A-Za-z0-9]))(?=\S)")
_IN_A_WORD = re.compile(r"[A-Za-z0-9]{2}")
_HEAD = 3


def masked(text: str, values: Collection[str]) -> str:
    return KnownSecrets("", values=values).masked(text) if any(value in text for value in values) else text


class KnownSecrets:
    """Of one conversation. A mark is a value's length and two short hashes, which many other values share."""

    def __init__(self, salt: str, marks: Iterable[str] = (), values: Iterable[str] = ()) -> None:
        self._salt = salt
        self.marks = {*marks, *map(self._mark, values)}
        self._lengths: dict[str, list[int]] = {}
        for head, length, _ in (mark.split(":") for mark in self.marks):
            self._lengths.setdefault(head, []).append(int(length))

    def masked(self, text: str) -> str:
        kept, done = [], 0
        for start in (found.start() for found in _START.finditer(text)) if self.marks else ():
            lengths = self._lengths.get(_head(text[start : start + _HEAD]), ()) if start >= done else ()
            for end in sorted((start + length for length in lengths), reverse=True):
                if not _IN_A_WORD.match(text, end - 1) and self._mark(text[start:end]) in self.marks:
                    kept += [text[done:start], MARK]
                    done = end
                    break
        return "".join(kept) + text[done:]

    def _mark(self, value: str) -> str:
        digest = hashlib.blake2b(f"{self._salt}\n{value}".encode(errors="replace"), digest_size=4).hexdigest()
        return f"{_head(value)}:{len(value)}:{digest}"


def _head(value: str) -> str:
    return str(sum(map(ord, value[:_HEAD])) % 64)


@cache
def rules_version() -> str:
    """Changes with the source of the rules, so that nobody has to remember to raise it."""
    source = Path(rules.__file__)
    files = sorted(source.parent.glob("*.py")) if source.name == "__init__.py" else [source]
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files), digest_size=8).hexdigest()
