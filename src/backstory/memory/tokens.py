"""The tokens that a server accepts. Only their digests are stored."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from backstory.core.access import Access, digest
from backstory.core.errors import NotFound
from backstory.memory.drafts import checked_name
from backstory.storage import kept_out, tokens
from backstory.storage.database import Database
from backstory.storage.tombstones import EndedSession


class Tokens:
    def __init__(self, database: Database, clock: Callable[[], datetime]) -> None:
        self._database, self._clock = database, clock

    def create(self, name: str, banks: Sequence[str] = (), writes: bool = True) -> tuple[Access, str]:
        token = f"bst_{secrets.token_urlsafe(32)}"
        access = Access(
            id=secrets.token_hex(4),
            name=name and checked_name(name, "token"),
            banks=tuple(banks),
            writes=writes,
            created_at=self._clock(),
        )
        self._database.write(tokens.add, access, digest(token))
        return access, token

    def listed(self) -> list[Access]:
        return self._database.read(tokens.listed)

    def with_digest(self, found: str) -> Access | None:
        with self._database.reading() as db:
            if (access := tokens.with_digest(db, found)) and access.name:
                owners = tokens.owners_of_personal_banks(db)
                access = replace(
                    access, barred=tuple(bank for bank, owner in owners if owner not in (None, access.name))
                )
            return access

    def revoke(self, name: str) -> int:
        """Revokes the token with this id, or all of this name. Returns how many went."""
        with self._database.writing() as db:
            if not (count := tokens.delete(db, name)):
                raise NotFound(f"There is no token {name!r}. `backstory token list` shows them.")
        return count

    def end_session(self, session: str) -> None:
        self._database.write(kept_out.mark, EndedSession, [session])

    def has_ended(self, session: str) -> bool:
        with self._database.reading() as db:
            return bool(kept_out.marked(db, EndedSession, [session]))

    def signing_key(self) -> str:
        """Returns the signing key, which is made once and is the same for every replica."""
        with self._database.writing():
            key = self._database.state("signing_key") or secrets.token_hex(32)
            self._database.set_state("signing_key", key)
        return key
