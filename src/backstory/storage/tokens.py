"""Queries on tokens."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, bindparam, select

from backstory.core.access import Access
from backstory.core.records import PERSONAL, SPLIT
from backstory.storage import kept_out
from backstory.storage.tables import banks, memories, tokens

_ACCESS = select(*(column for column in tokens.c if column.name != "digest")).order_by(tokens.c.created_at)
_WITH_DIGEST = _ACCESS.where(tokens.c.digest == bindparam("digest"))


def _access(row: Any) -> Access:
    return Access(**{**row, "banks": tuple(row["banks"])})


_FIRST = select(memories.c.author).where(memories.c.bank_id == banks.c.id).order_by(memories.c.number).limit(1)
_OWNERS = select(banks.c.name, _FIRST.scalar_subquery()).where(banks.c.name.startswith(PERSONAL + SPLIT))


def add(db: Connection, access: Access, digest: str) -> None:
    values = {name: value for name, value in asdict(access).items() if name in tokens.c}
    db.execute(tokens.insert().values(digest=digest, **values))


def listed(db: Connection) -> list[Access]:
    return list(map(_access, db.execute(_ACCESS).mappings()))


def with_digest(db: Connection, digest: str) -> Access | None:
    return next(map(_access, db.execute(_WITH_DIGEST, {"digest": digest}).mappings().all()), None)


def delete(db: Connection, name: str) -> int:
    named = tokens.delete().where((tokens.c.id == name) | (tokens.c.name == name))
    revoked = db.execute(named.returning(tokens.c.created_at, tokens.c.id)).all()
    for made_at, token_id in revoked:
        kept_out.bury_row(db, tokens, made_at, token_id)
    return len(revoked)


def owners_of_personal_banks(db: Connection) -> Sequence[Any]:
    """Returns the name of each personal bank, with the author of its first memory."""
    return db.execute(_OWNERS).all()
