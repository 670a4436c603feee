"""Distinct conversations in any number, from sentences of the standard library's docstrings and of LoCoMo."""

import ast
import random
import re
import sysconfig
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backstory import Turn

TURNS = 50
LAST_DAY = datetime(2026, 3, 1, tzinfo=UTC)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


def conversations(locomo, count):
    """The same every time for one version of Python. Each has `TURNS` memories."""
    chat = [turn["text"] for bank in locomo["banks"] for thread in bank["threads"] for turn in thread["turns"]]
    sources, chance = (_sentences(_docstrings()), _sentences(chat)), random.Random(1)
    for place in range(count):
        sentences = sources[place % 2]
        start, at = chance.randrange(len(sentences) - 300), LAST_DAY - timedelta(hours=chance.randrange(9000))
        yield [
            Turn(
                speaker="assistant" if turn % 2 else "user",
                text=" ".join(chance.sample(sentences[start : start + 300], 3 if turn % 2 else 2)),
                at=at + timedelta(minutes=turn),
            )
            for turn in range(TURNS)
        ]


def _sentences(texts):
    found = (" ".join(sentence.split()) for text in texts for sentence in _SENTENCE_END.split(text))
    return [sentence for sentence in dict.fromkeys(found) if 20 <= len(sentence) <= 190]


def _docstrings():
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if path.parent.name not in ("test", "site-packages"):
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(path.read_bytes())
            for node in ast.walk(tree):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    yield ast.get_docstring(node) or ""
