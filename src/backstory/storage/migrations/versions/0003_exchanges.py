"""Conversations become exchanges, and tool calls typed steps, from the memories alone."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from backstory.storage.exchanges import IN_A_CONVERSATION, following, is_a_request
from backstory.storage.tables import step_as_json
from backstory.text import forms, steps

revision = "0003"
down_revision = "0002"

_DOCUMENTS_AT_ONCE = 200


def upgrade() -> None:
    for column in (
        sa.Column("exchange", sa.BigInteger),
        sa.Column("gap", sa.Text, nullable=False, server_default="\n"),
        sa.Column("form", sa.Text),
        sa.Column("step", sa.JSON),
        sa.Column("follows", sa.Text),
        sa.Column("interrupted", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("memories", column)
    db = op.get_bind()
    table = sa.table(
        "memories",
        *map(sa.column, ("number", "exchange", "form")),
        *(sa.column(name, sa.JSON(none_as_null=True)) for name in ("step", "files")),
    )
    change = table.update().where(table.c.number == sa.bindparam("which"))
    documents = db.scalars(sa.text("SELECT id FROM documents ORDER BY id")).all()
    read = sa.text(
        """SELECT number, document_id, part, kind, speaker, said_at, text, CAST(files AS TEXT) AS files FROM memories
        WHERE document_id BETWEEN :first AND :last ORDER BY document_id, number"""
    )
    for at in range(0, len(documents), _DOCUMENTS_AT_ONCE):
        some = documents[at : at + _DOCUMENTS_AT_ONCE]
        rows = [row for row in db.execute(read, {"first": some[0], "last": some[-1]}) if row.kind in IN_A_CONVERSATION]
        if values := [one for _, said in groupby(rows, lambda row: row.document_id) for one in _values(list(said))]:
            db.execute(change, values)
    op.create_index("ix_memories_document_id_exchange", "memories", ["document_id", "exchange"])


def _values(rows: Sequence[Any]) -> Iterator[dict[str, Any]]:
    opened: list[int] = []
    for turn in _turns(rows):
        first = turn[0]
        step = steps.from_words(first.kind, "\n".join(row.text for row in turn), json.loads(first.files))
        if not opened or (
            is_a_request({"kind": first.kind, "speaker": first.speaker, "step": step}) and not first.part
        ):
            opened.append(following(opened[-1] if opened else None, first.said_at))
        earlier = (one for one in reversed(opened) if one <= first.said_at or first.speaker != "subagent")
        exchange = next(earlier, opened[0])
        for row in turn:
            is_whole = len(turn) == 1 and row.part == 0
            yield {
                "which": row.number,
                "exchange": exchange,
                "form": forms.form_of(row.speaker, row.text, is_whole_message=is_whole)
                if row.kind == "message"
                else None,
                "step": step_as_json(step) if step and row.part == 0 else None,
                "files": list(dict.fromkeys(map(steps.outside_worktrees, json.loads(row.files)))),
            }


def _turns(rows: Sequence[Any]) -> list[list[Any]]:
    turns: list[list[Any]] = []
    for row in rows:
        last = turns[-1][-1] if turns else None
        if (
            last
            and row.part > last.part
            and (row.said_at, row.speaker, row.kind) == (last.said_at, last.speaker, last.kind)
        ):
            turns[-1].append(row)
        else:
            turns.append([row])
    return turns
