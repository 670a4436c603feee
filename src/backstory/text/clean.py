"""Makes outside text fit to store: valid, plain, free of injected memory and of secrets."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from backstory.core.records import Step
from backstory.text.conversation import MOST_CHARACTERS
from backstory.text.redact import abridged, redact

# Stored again, these would feed on themselves.
MEMORY_TAGS = ("backstory_memories", "backstory_briefing", "hindsight_memories", "hindsight-memories")

LONGEST_NAME = 200
# Redaction may shrink a text a lot, so much more is read than is kept.
_LEAST_READ = 200_000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_HALF_WORD_AT_END, _HALF_WORD_AT_START = re.compile(r"(?<=\s)\S{1,60}\Z"), re.compile(r"\A\S{1,60}(?=\s)")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")


def plain(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _HALF_CHARACTER.sub("\ufffd", _TERMINAL_CODES.sub("", text))


def clean(text: str) -> str:
    # Speakers, branches, paths and commands come again and again.
    return _cleaned_before(text) if len(text) <= LONGEST_NAME else _cleaned(text)


def _cleaned(text: str, limit: int = MOST_CHARACTERS) -> str:
    return redact(abridged(without_blocks(plain(text), MEMORY_TAGS), limit)).strip()


def clean_ends(text: str, limit: int) -> str:
    """Cleans and clips a text, with little work on the part that goes."""
    return clip(_cleaned(text, max(limit, _LEAST_READ)), limit)


_cleaned_before = lru_cache(maxsize=2000)(_cleaned)


def clean_values(value: Any) -> Any:
    return mapped(value, clean)


def mapped(value: Any, change: Callable[[str], str]) -> Any:
    """Applies `change` to every string in a JSON-like value."""
    if isinstance(value, dict):
        return {change(key): mapped(item, change) for key, item in value.items()}
    if isinstance(value, Step):
        return replace(value, **{name: mapped(getattr(value, name), change) for name in Step.TEXTS})
    if isinstance(value, list | tuple):
        return type(value)(mapped(item, change) for item in value)
    return change(value) if isinstance(value, str) else value


def without_blocks(text: str, tags: Iterable[str]) -> str:
    """Removes the blocks with these tags. A tag that is never closed is only being talked about, and stays."""
    for tag in tags:
        *closed, rest = text.split(f"</{tag}>")
        kept = []
        for piece in closed:
            openings = [found.start() for found in re.finditer(rf"<{tag}[\s>]", piece)]
            kept.append(piece[: openings[-1]] if openings else f"{piece}</{tag}>")
        text = "".join(kept) + rest
    return text


def clip(text: str, limit: int) -> str:
    """Keeps a long text's start and end, which say the most. Redact first: half a secret matches no pattern."""
    if len(text) <= limit:
        return text
    start, end = text[: limit // 2 - 3], text[-(limit // 2 - 3) :]
    return f"{_HALF_WORD_AT_END.sub('', start).rstrip()}\n[…]\n{_HALF_WORD_AT_START.sub('', end).lstrip()}"


def shortened(text: str, limit: int) -> str:
    """Returns the start of the text on one line, cut between words."""
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[:limit].rpartition(' ')[0] or text[:limit]}…"


def label(text: str) -> str:
    """Returns a speaker, tag or the like, redacted and on one line."""
    return " ".join(clean(text).split())[:LONGEST_NAME]
