"""What an agent's own instruction files say already, and so need not be said again."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from backstory.hosts.base import InstructionFile
from backstory.text.lessons import refused, subject

SAID_ALREADY, LARGEST = 0.85, 200_000
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s")
Statement = tuple[frozenset[str], frozenset[str]]  # What it is about, and the part that it refuses.


class Instructions:
    def __init__(self, files: Sequence[InstructionFile]) -> None:
        self._statements = [statement for file in files for statement in _statements_in(file)]

    def say(self, text: str) -> bool:
        if not self._statements:
            return False
        sentences = [found for sentence in _SENTENCE_END.split(text) if (found := _statement(sentence))[0]]
        return bool(sentences) and all(
            any(
                len(terms & known) >= SAID_ALREADY * len(terms) and refuses & known == also & terms
                for known, also in self._statements
            )
            for terms, refuses in sentences
        )


def _statement(sentence: str) -> Statement:
    return subject(sentence), refused(sentence)


def _statements_in(file: InstructionFile) -> list[Statement]:
    try:
        found = file.path.stat()
        return _read(file.path, file.lines_loaded, found.st_mtime_ns, found.st_size) if file.path.is_file() else []
    except OSError:
        return []


@lru_cache(maxsize=200)
def _read(path: Path, lines_loaded: int | None, _modified: int, _size: int) -> list[Statement]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LARGEST if lines_loaded is None else 25_000)
    if text.startswith("---") and "paths:" in text.partition("\n---")[0]:
        return []  # It is loaded only beside certain files.
    loaded = "\n".join(text.splitlines()[:lines_loaded])
    return [_statement(part) for part in {*_SENTENCE_END.split(loaded), *loaded.split("\n")}]
