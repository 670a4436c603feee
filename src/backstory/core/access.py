"""Who may do what on a server, what they deliver to it, and which banks are linked to one."""

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime

from backstory.core.records import PERSONAL, Turn

# The name of the token behind this request. Empty: it may change what anyone wrote.
acting_as = ContextVar("acting_as", default="")


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery:
    """A document to store, or more turns for an existing one."""

    document: str
    turns: tuple[Turn, ...]
    replaces: bool = False  # True: it replaces what the document held, instead of adding to it.
    original: str | None = None  # The text as it was given, to be given back.
    agent: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    """What the bearer of a token may do."""

    id: str = ""
    name: str = ""
    banks: tuple[str, ...] = ()  # Names, perhaps ending in *. None listed: all.
    writes: bool = True
    created_at: datetime | None = None
    barred: tuple[str, ...] = ()  # Other people's personal banks.

    def reaches(self, bank: str) -> bool:
        if bank in self.barred:
            return bank in self.banks
        return not self.banks or any(
            bank == one or (one.endswith("*") and bank.startswith(one[:-1])) for one in self.banks
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    """A bank that is shared through a server."""

    bank: str
    server: str | None
    remote_bank: str
    author: str
    distilled: bool = False  # Only facts, lessons, fixes and what was retained on purpose.
    with_private: bool = False  # Notes and personal memories are injected all the same.
    since: datetime  # What was said before this stays here.
    sent_to: int = 0  # The number of the last memory that was looked at.
    pushing_to: int = 0  # Up to this number, earlier history is sent too.
    seen: tuple[str, ...] = ()  # The lineage of the bank that the user agreed to send to. Empty: the next one met.

    @property
    def terms(self) -> "Link":
        """Returns the link without its progress, which leaves what the user agreed to."""
        return replace(self, sent_to=0, pushing_to=0, seen=())

    @property
    def is_personal(self) -> bool:
        return self.bank == PERSONAL


@dataclass(frozen=True, slots=True, kw_only=True)
class SharingState:
    """How some banks stand with their servers. Asked of no bank, it has the hindrances of all."""

    links: tuple[Link, ...]  # Of those that are shared.
    stopped: tuple[str, ...]  # Those that once were.
    waiting: int  # How many of their memories have yet to be sent.
    joined: int  # In all banks that are being read from their start, how many memories have come,
    joining: int  # and of how many.
    on_hindsight: tuple[str, ...]
    hindrances: tuple[str, ...]  # Why a bank sends nothing until the user pushes.
    problems: tuple[str, ...]


def digest(token: str) -> str:
    """Hashes a token. It is random and long, so a quick hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
