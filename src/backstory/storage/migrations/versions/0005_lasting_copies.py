"""The ledger of copies outlasts a restore, a server logs erasures of what it lacks, and rules have versions."""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_LASTING = re.compile(r"[0-9a-f-]{32}(?:[0-9a-f-]{4})?")
_BURY = sa.text("INSERT INTO tombstones (turn_key) VALUES (:key) ON CONFLICT DO NOTHING")


def upgrade() -> None:
    db = op.get_bind()
    op.add_column("rules", sa.Column("edited_at", sa.BigInteger))
    op.execute(
        "UPDATE rules SET edited_at = NULL"
    )  # SQLite then stores whole rows, which salvage knows by their width.
    op.add_column("feed", sa.Column("author", sa.Text))
    only = sa.text("author IS NOT NULL")
    op.create_index("ix_feed_withdrawn", "feed", ["bank_id", "id"], sqlite_where=only, postgresql_where=only)
    op.add_column("links", sa.Column("seen", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("copies", sa.Column("origin", sa.Text, nullable=False, server_default=""))
    op.add_column("copies", sa.Column("state", sa.Text, nullable=False, server_default="sent"))
    _give_copies_lasting_keys(db)
    _enter_the_rules(db)
    for key, value in db.execute(sa.text("SELECT key, value FROM state WHERE key LIKE 'feed:%'")).all():
        progress = json.loads(value)
        # A comparison that was under way is made again, from the start of the feed.
        progress |= {"position": "-1"} if progress.pop("must_compare", False) else {}
        db.execute(sa.text("UPDATE state SET value = :new WHERE key = :key"), {"key": key, "new": json.dumps(progress)})
    for column in ("origin", "state"):
        op.create_index(f"ix_copies_{column}", "copies", [column])
    # `connect --all --distilled` passed over the projects that had been sent already.
    op.execute(
        """UPDATE links SET distilled = TRUE WHERE bank = remote_bank AND EXISTS (SELECT 1 FROM links every
        WHERE every.bank = '*' AND every.distilled AND every.server = links.server AND every.since > links.since)"""
    )
    op.drop_column("links", "sending_to")
    # A lesson could inherit the id of a dismissed one, and a restore then removed the rule that was made of it.
    for key in db.scalars(sa.text("SELECT turn_key FROM tombstones JOIN rules ON turn_key = 'rule:' || id")).all():
        db.execute(sa.text("DELETE FROM tombstones WHERE turn_key = :key"), {"key": key})
        db.execute(_BURY, {"key": f"reversal:1:{key}"})


def _give_copies_lasting_keys(db: sa.Connection) -> None:
    rows = db.execute(
        sa.text(
            """SELECT copies.id, key, source, made.number, made.turn_key, made.part,
                said.id AS said_id, said.turn_key AS said_key, said.part AS said_part,
                EXISTS (SELECT 1 FROM links WHERE server = copies.server AND remote_bank = copies.remote_bank
                    AND made.number > sent_to AND made.number <= sending_to) AS is_unacknowledged
            FROM copies LEFT JOIN memories made ON made.id = key LEFT JOIN memories said ON said.number = source
            ORDER BY copies.id"""
        )
    ).all()
    due, has_own_row = {row.key for row in rows if row.source is None}, {r.key for r in rows if r.said_id == r.key}
    changed = []
    for row in rows:
        key, source = _lasting(row.key, row.turn_key, row.part), row.source
        origin = _lasting(row.said_id, row.said_key, row.said_part) if source else key
        if row.key not in has_own_row:
            has_own_row.add(row.key)
            origin, source = key, row.number
        elif source is None:
            origin = ""
        state = "due" if row.key in due else "new" if row.is_unacknowledged else "sent"
        changed.append({"id": row.id, "key": key, "origin": origin, "source": source, "state": state})
    if changed:
        values = "remote_id = coalesce(remote_id, key), key = :key, origin = :origin, source = :source, state = :state"
        db.execute(sa.text(f"UPDATE copies SET {values} WHERE id = :id"), changed)
    db.execute(sa.text("DELETE FROM copies WHERE origin = ''"))


def _enter_the_rules(db: sa.Connection) -> None:
    enter = sa.text(
        """INSERT INTO copies (server, remote_bank, key, origin, document, remote_id)
        VALUES (:server, :bank, :key, :key, '', :key)"""
    )
    for server, bank in db.execute(sa.text("SELECT DISTINCT server, remote_bank FROM links")).all():
        listed = db.scalar(sa.text("SELECT value FROM state WHERE key = :key"), {"key": f"rules:{server}:{bank}"})
        exchanged = json.loads(listed or "[]")
        for one in exchanged:
            is_left = db.scalar(sa.text("SELECT 1 FROM tombstones WHERE turn_key = :key"), {"key": f"left:{one}"})
            if one.startswith("received:"):
                db.execute(_BURY, {"key": one})
            elif f"received:{one}" not in exchanged and not is_left:
                db.execute(enter, {"server": server, "bank": bank, "key": f"rule:{one}"})
    db.execute(sa.text("DELETE FROM state WHERE key LIKE 'rules:%'"))


def _lasting(memory_id: str, turn_key: str | None, part: int) -> str:
    return f"passage:{part}:{turn_key}" if turn_key and _LASTING.fullmatch(turn_key) else memory_id
