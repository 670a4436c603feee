"""Prints every figure in docs/benchmarks.md.

python -m benchmarks EVAL_FOLDER [PART ...]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    answers,
    backups,
    decisions,
    faults,
    fuzz,
    habits,
    histories,
    learning,
    mishaps,
    peer,
    project,
    quality,
    ratios,
    reading,
    redaction,
    serving,
    speed,
)

UNAIDED = {
    "histories": histories.run,
    "decisions": decisions.run,
    "calls": histories.with_calls,
    "growth": histories.among_filler,
    "habits": habits.run,
    "recorded-model": learning.recorded,
    "quality": quality.run,
    "ablation": quality.ablate,
    "ratios": ratios.run,
    "speed": speed.run,
    "reading": reading.run,
    "briefing": project.briefing,
    "notes": project.notes,
    "size": project.size,
    "pages": serving.pages,
    "throughput": serving.throughput,
    "joining": serving.joining,
    "backups": backups.run,
    "faults": faults.run,
    "mishaps": mishaps.run,
    "fuzz": fuzz.run,
    "redaction": redaction.run,
    "huge": faults.huge,
}
# These need a program or a key.
PARTS = UNAIDED | {
    "postgres": serving.postgres,
    "peer": peer.run,
    "answers": answers.run,
    "small-model": learning.small,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="Holds locomo.json, coding/ and histories/.")
parser.add_argument("parts", nargs="*", default=list(UNAIDED), help=", ".join(PARTS))
parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000], help="Of the large banks.")
parser.add_argument("--hindsight", type=Path, help="The hindsight-api program, in its own environment.")
parser.add_argument("--postgres", help="The URL of an empty database with pgvector, for Hindsight.")
parser.add_argument("--questions", type=int, help="For `answers`: how many of each conversation's.")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="For `small-model`.")
parser.add_argument("--history", help="For `decisions` and the parts with a model: only this one.")
parser.add_argument("--recording", action="store_true", help="For `recorded-model`: wait for missing replies.")
parser.add_argument("--runs", type=int, default=2000, help="For `mishaps`.")
parser.add_argument("--first-seed", type=int, default=0, help="For `mishaps`.")
parser.add_argument("--keep", type=Path, help="Work in this folder and leave it, instead of a temporary one.")
options = parser.parse_args()
with tempfile.TemporaryDirectory(prefix="bs") as temporary:
    (folder := options.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        print(f"\n## {part}", flush=True)
        PARTS[part](options, folder)
