"""Pauses and edits join the record of what stays out, which is also kept outside the database."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute(
        r"""INSERT INTO tombstones
        SELECT 'blackout\:' || began_at || '\:' || coalesce(CAST(ended_at AS TEXT), '') || '\:' FROM pauses
        UNION SELECT 'edited\:' || min(edited_at) || '\:' || part || '\:' || coalesce(turn_key, id) FROM memories
        WHERE edited_at IS NOT NULL GROUP BY part, coalesce(turn_key, id)
        EXCEPT SELECT turn_key FROM tombstones"""
    )
    op.drop_table("pauses")
