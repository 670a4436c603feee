"""Conversations, exchanges, steps, line marks and links get tables. `Database.migrate` fills them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_WATCHED = "text, step, form, true_until, unhelpful, undone, interrupted, document_id"
_UNDOING = sa.text("undoes IS NOT NULL")
_NOTE = "INSERT INTO stale_exchanges SELECT {0}.document_id, {0}.exchange WHERE {0}.exchange IS NOT NULL"


def upgrade() -> None:
    op.create_table(
        "conversations",
        _pointing("id", "documents.id", primary_key=True),
        sa.Column("title", sa.Text),
        sa.Column("is_named_by_the_user", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("pull_request", sa.Text),
        sa.Column("parent", sa.Text, index=True),
        sa.Column("forked_after", sa.Text),
        sa.Column("planned_at", sa.BigInteger),
    )
    op.create_table(
        "exchanges",
        sa.Column("id", sa.Integer, primary_key=True),
        _pointing("conversation_id", "conversations.id"),
        sa.Column("began", sa.BigInteger, nullable=False),
        sa.Column("first", sa.Integer, nullable=False),
        sa.Column("reply", sa.Integer),
        sa.Column("digest", sa.Integer),
        sa.Column("outline", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("outcome", "question")),
        *(
            sa.Column(name, sa.Boolean, nullable=False)
            for name in ("has_request", "is_routine", "is_routine_later", "is_unhelpful")
        ),
        sa.UniqueConstraint("conversation_id", "began"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "steps",
        _pointing("number", "memories.number", primary_key=True),
        _pointing("exchange_id", "exchanges.id", index=True),
        sa.Column("kind", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text, index=True) for name in ("file", "commit", "subject")),
    )
    op.create_table(
        "line_marks",
        _pointing("number", "memories.number", index=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("mark", "at")),
        sa.Column("is_added", sa.Boolean, nullable=False),
        sa.Column("undoes", sa.Integer, sa.ForeignKey("memories.number", ondelete="SET NULL")),
        sa.Index("ix_line_marks_mark_at", "mark", "at"),
        sa.Index("ix_line_marks_undoes", "undoes", sqlite_where=_UNDOING, postgresql_where=_UNDOING),
    )
    op.create_table(
        "exchange_links",
        _pointing("earlier", "exchanges.id", index=True),
        _pointing("later", "exchanges.id", index=True),
        sa.Column("kind", sa.Text, nullable=False),
    )
    op.create_table(
        "stale_exchanges",
        sa.Column("document_id", sa.Integer, nullable=False),
        sa.Column("began", sa.BigInteger, nullable=False),
    )
    _add_the_triggers()
    op.execute("INSERT INTO state SELECT 'details_read_to', '' WHERE EXISTS (SELECT 1 FROM transcripts)")


def _pointing(name: str, target: str, **more: Any) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(target, ondelete="CASCADE"), nullable=False, **more)


def _add_the_triggers() -> None:
    old, new = _NOTE.format("OLD"), _NOTE.format("NEW")
    if op.get_bind().dialect.name == "sqlite":
        for event, notes in (("INSERT", new), (f"UPDATE OF {_WATCHED}", f"{old}; {new}"), ("DELETE", old)):
            op.execute(f"CREATE TRIGGER stale_{event[:6].lower()} AFTER {event} ON memories BEGIN {notes}; END")
        return
    body = f"BEGIN {old}; {new}; RETURN NULL; END"
    op.execute(f"CREATE FUNCTION note_stale() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
    op.execute(
        f"CREATE TRIGGER stale AFTER INSERT OR DELETE OR UPDATE OF {_WATCHED} ON memories "
        "FOR EACH ROW EXECUTE FUNCTION note_stale()"
    )
