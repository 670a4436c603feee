"""A file beside the database that only grows, a JSON value on each line. A spoiled line costs only itself."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.core import system
from backstory.core.home import write_atomically


def read(path: Path) -> list[Any]:
    values = []
    with suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                values.append(json.loads(line))
    return values


def append(path: Path, values: Sequence[Any]) -> None:
    if not values:
        return
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
        file.write(_lines(values))
        file.flush()
        system.flush_to_disk(file.fileno())


def rewrite(path: Path, values: Iterable[Any]) -> None:
    write_atomically(path, _lines(values))


def _lines(values: Iterable[Any]) -> bytes:
    """Encodes values as lines that each begin with a line break, in case the one before was cut off."""
    return "".join(f"\n{json.dumps(value)}" for value in values).encode()
