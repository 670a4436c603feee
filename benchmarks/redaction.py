"""Secrets that redaction misses, harmless texts that it changes, and its time on real conversations."""

import json

from backstory.text.redact import redact
from benchmarks.timing import milliseconds
from tests.redaction import SETS, cases

DRAWS = 20


def run(options, _folder):
    for name in SETS:
        secrets, harmless = (
            [case for seed in range(DRAWS) for case in cases(name, kind, seed)] for kind in ("secrets", "harmless")
        )
        missed = sum(case.leaks_in(redact(case.text)) for case in secrets)
        changed = sum(redact(case.text) != case.text for case in harmless)
        print(
            f"{name}, with {DRAWS} draws of each value: {missed / len(secrets):.1%} of {len(secrets) // DRAWS} secrets "
            f"missed, {changed / len(harmless):.1%} of {len(harmless) // DRAWS} harmless texts changed"
        )
    if texts := list(real_texts(options.data / "histories")):
        megabytes = sum(map(len, texts)) / 1e6
        changed = sum(redact(text) != text for text in texts)
        seconds = milliseconds(lambda: list(map(redact, texts))) / 1000
        print(f"Real conversations: {changed} of {len(texts):,} texts changed, {seconds / megabytes:.2f} s a megabyte")


def real_texts(folder):
    """Their secrets were removed before they were published, so nearly every change is a mistake."""
    for path in sorted(folder.glob("*.json")):
        for conversation in json.loads(path.read_text(encoding="utf-8"))["conversations"]:
            for turn in conversation["turns"]:
                yield from strings(
                    [turn["text"], *([tool["input"], tool.get("output")] for tool in turn.get("tools", ()))]
                )


def strings(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
    elif isinstance(value, str) and value:
        yield value
