"""Many seeded runs of the simulation in `tests/simulation`."""

import logging
import multiprocessing
import os
import shutil
import tempfile
import traceback
from collections import Counter
from functools import cache
from pathlib import Path

from backstory.memory import embedding
from tests.simulation.run import run as run_once

# A run is mostly commits, which a disk would take several times as long to flush.
IN_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
RUNS_A_PROCESS = 50


def run(options, _folder):
    done, failures, seeds = Counter(), [], range(options.first_seed, options.first_seed + options.runs)
    with multiprocessing.get_context("fork").Pool(initializer=_load_once, maxtasksperchild=RUNS_A_PROCESS) as pool:
        for outcome in pool.imap_unordered(_one, seeds):
            if isinstance(outcome, str):
                failures.append(outcome)
                print(outcome, flush=True)
            else:
                done += outcome
    print(f"{len(seeds):,} runs, {len(failures)} failed. The others took {done.total():,} steps:")
    print(", ".join(f"{step} {times:,}" for step, times in done.most_common()))


def _load_once():
    logging.disable(logging.WARNING)  # Each rebuild would be reported.
    embedding.Embedder = cache(embedding.Embedder)


def _one(seed):
    folder = Path(tempfile.mkdtemp(dir=IN_MEMORY))
    try:
        return run_once(seed, folder)
    except Exception:  # noqa: BLE001 - each is printed, and counted.
        return traceback.format_exc(limit=-3)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
