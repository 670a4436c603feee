"""Reads and drafts an import's transcripts in a second process, while the first stores the earlier ones.

It only saves time. What it sends is used if the file and its project are still as it saw them.
"""

import pickle
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from backstory.capture import formats
from backstory.capture.checkout import inspect
from backstory.capture.folders import Folders
from backstory.capture.stretches import Reading, Stretch
from backstory.core import system
from backstory.core.recording import Cursor
from backstory.hosts.base import Host, Said
from backstory.hosts.known import host_named
from backstory.memory.drafts import LONG, Drafted, drafted

# The first process reads this much by itself while the second starts. A larger file is never held whole.
FIRST_BYTES, LARGEST_FILE, PIPE_BYTES = 3_000_000, 100_000_000, 2**20


@dataclass(frozen=True, slots=True)
class ReadAhead:
    top: Path
    stretches: list[Stretch]
    drafts: Drafted


Files = Mapping[Path, ReadAhead]


def of_each(host: Host, paths: Sequence[Path | None], exclude: Sequence[str], now: datetime) -> Generator[Files]:
    """Yields what was read of each transcript and its companions. None stands for one that is not to be read."""
    sizes = list(accumulate(_weight(host, path) for path in paths))
    later, left = paths[bisect_left(sizes, FIRST_BYTES) + 1 :], len(paths)
    if any(later):
        command, pipe = [sys.executable, "-P", "-X", "utf8", "-m", __name__], subprocess.PIPE
        with (
            suppress(OSError, EOFError, pickle.UnpicklingError),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, pipesize=PIPE_BYTES) as other,
        ):
            assert other.stdin and other.stdout
            try:
                pickle.dump((host.name, later, exclude, now), other.stdin)
                other.stdin.close()
                while left:
                    yield pickle.load(other.stdout) if left <= len(later) else {}
                    left -= 1
            finally:
                other.kill()
    yield from [{}] * left


def _weight(host: Host, path: Path | None) -> int:
    with suppress(OSError):
        return host.lines(path).weight() if path else 0
    return 0


def _read(host: Host, main: Path, excluded: Folders, now: datetime) -> Iterator[tuple[Path, ReadAhead]]:
    if not (folder := formats.origin(host, main)[1]) or excluded.cover(folder, (checkout := inspect(folder)).path):
        return
    for path in (one for one in (main, *host.companions(main)) if _weight(host, one) <= LARGEST_FILE):
        reading = Reading(host, checkout.top, Cursor(path=str(path)), is_a_companion=path != main, is_finished=True)
        modified = host.lines(path).modified()
        with host.lines(path).opened() as file:
            stretches = list(reading.stretches(file, modified, lambda: None))
        turns = (one.turn for some in stretches for _, entries in some.rows for one in entries if isinstance(one, Said))
        drafts = {turn.key: (turn, drafted(turn, now)) for turn in turns if len(turn.text) <= LONG}
        yield path, ReadAhead(checkout.top, stretches, drafts)


def serve() -> None:
    system.run_this_thread_in_background()
    name, paths, exclude, now = pickle.load(sys.stdin.buffer)
    for path in paths:
        files: Files = {}
        with suppress(Exception):  # The first process will meet the same trouble, and report it.
            files = dict(_read(host_named(name), path, Folders(exclude), now)) if path else {}
        pickle.dump(files, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    from backstory.capture import read_ahead  # Its classes must go by their full names in what is sent.

    read_ahead.serve()
