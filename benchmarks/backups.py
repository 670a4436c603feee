"""What forgetting and restoring cost beside a week of backups, in one process and without vectors."""

import os
import shutil
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.memory.drafts import drafted
from backstory.memory.engine import LocalEngine
from benchmarks import filler, sets

EARLIER_DAYS = 6


def run(options, folder):
    locomo = sets.read(options.data / "locomo.json")
    for size in options.sizes:
        (home := Home(folder / f"backups-{size}")).prepare()
        with closing(LocalEngine(home, DEFAULT_MODEL)) as memory, memory.embedding.held_back():
            print(f"At {size:,} memories")
            for place, turns in enumerate(filler.conversations(locomo, size // filler.TURNS)):
                memory.intake.append("shop", str(place), [drafted(turn, turn.at) for turn in turns], "claude-code")
            measure(memory, folder / f"own-{size}.db")


def measure(memory, own):
    memory.archive.back_up(str(own))
    memory._store.database.back_up()
    [today] = memory.home.backups.glob("memory-*.db")
    for day in range(1, EARLIER_DAYS + 1):
        os.utime(shutil.copy(today, today.with_name(f"memory-2020-01-0{day}.db")), (day, day))
    [new] = memory.retain("shop", "This is to be forgotten.").memory_ids
    with timed("forget, which no earlier backup holds"):
        memory.forget("shop", new)
    with timed("forget, which all of them hold"):
        memory.forget("shop", memory.list_memories("shop", limit=1).items[0].id)
    print(f"  backups left: {len(list(memory.home.backups.glob('memory-*.db')))}")
    with timed("restore"):
        memory.backups.restore(own)
    doomed = memory.forgetting.matching(["shop"], "", now := datetime.now(UTC), 1)
    with timed(f"forget --older-than, of all {doomed.listing.total:,}"):
        memory.forgetting.forget_matching(["shop"], "", now, doomed.up_to)
    with timed("restore --with-forgotten"):
        memory.backups.restore(own, with_forgotten=True)
    print(f"  memories: {memory.list_memories('shop', limit=1).total:,}")


@contextmanager
def timed(what):
    began = time.perf_counter()
    yield
    print(f"  {what}: {time.perf_counter() - began:.1f} s", flush=True)
