"""Long-term memory for coding agents. `docs/python.md` describes this API."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import os
    from contextlib import AbstractContextManager

    from backstory.core.api import Memories
    from backstory.core.errors import BackstoryError, NotFound
    from backstory.core.guidance import Reflection
    from backstory.core.listings import BankStats
    from backstory.core.records import Filter, Hit, Listing, Memory, Recall, Retained, Situation, Turn

__version__ = "0.3.0"
__all__ = [
    "BackstoryError",
    "BankStats",
    "Filter",
    "Hit",
    "Listing",
    "Memories",
    "Memory",
    "NotFound",
    "Recall",
    "Reflection",
    "Retained",
    "Situation",
    "Turn",
    "connect",
    "embedded",
]


def __getattr__(name: str) -> object:
    """Imports the public names on first use, since every command imports this package and few need them."""
    for module in ("errors", "records", "api") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"backstory.core.{module}"), name, None):
            return found
    raise AttributeError(f"module 'backstory' has no attribute {name!r}")


def connect(folder: str | os.PathLike[str] | None = None) -> Memories:
    """Returns the memory that your agents use, through the daemon, which is started when needed."""
    from backstory.core.home import Home
    from backstory.daemon.client import Client

    return Client(Home.find(folder))


def embedded(folder: str | os.PathLike[str]) -> AbstractContextManager[Memories]:
    """Opens an engine in this process, which owns `folder` until the block ends."""
    from backstory.core.home import Home
    from backstory.service import operations

    return operations.embedded(Home.find(folder))
