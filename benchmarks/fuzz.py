"""The parsers' properties under fresh seeds, and redaction's time on hostile text."""

import random
import time

from backstory.text.clean import clean
from benchmarks.timing import milliseconds
from tests.test_properties import PROPERTIES, SCRAPS, soup

SECONDS_EACH, PATTERNS = 8, 600
OPENINGS = [
    *SCRAPS,
    "-----BEGIN PRIVATE KEY-----",
    "eyJ",
    "Bearer ",
    "a://b:",
    "token=",
    "sk-",
    "aB3",
    "|",
    "\x1b[",
    "--",
]


def run(_options, _folder):
    for check in PROPERTIES:
        until, tried = time.monotonic() + SECONDS_EACH, 0
        while time.monotonic() < until:
            seed, tried = random.getrandbits(32), tried + 1
            try:
                check(random.Random(seed))
            except Exception as error:
                error.add_note(f"The seed was {seed}.")
                raise
        print(f"{check.__name__}: {tried:,} cases", flush=True)
    chance = random.Random(1)
    patterns = [*OPENINGS, *filter(None, (soup(chance, OPENINGS, 4) for _ in range(PATTERNS)))]
    for pattern in sorted(patterns, key=lambda pattern: -redacting(pattern, 20_000))[:3]:
        taken = ", ".join(f"{redacting(pattern, size):.0f} ms for {size:,}" for size in (200_000, 2_000_000))
        print(f"Redacting repeats of {pattern!a}: {taken}", flush=True)


def redacting(pattern, characters):
    return milliseconds(clean, pattern * (characters // len(pattern)))
