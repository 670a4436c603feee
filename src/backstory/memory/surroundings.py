"""What the service needs of capture and sync, which lie above it. A server and an embedded engine have neither."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from backstory.core.records import Recall

Search = Callable[..., Recall]


def _only_here(search: Search, banks: str | Sequence[str], query: str, **options: Any) -> Recall:
    return search(banks, query, **options)


@dataclass(slots=True)
class Surroundings:
    store_what_was_said: Callable[[], None] = lambda: None
    send_erasures: Callable[[], None] = lambda: None
    # It is given the search of what is here, and adds what a server has that cannot be copied here.
    search_everywhere: Search = _only_here
