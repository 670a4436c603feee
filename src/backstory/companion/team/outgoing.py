"""Chooses what of a bank goes to the team, and puts it as a server takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from sqlalchemy import Connection

from backstory.companion import fixes
from backstory.records import ASSISTANT, Link, Memory, Turn
from backstory.store import learning, recollections
from backstory.text.conversation import as_json


def turns_for(db: Connection, link: Link, stored: Sequence[Memory]) -> Iterator[tuple[Memory, Turn]]:
    for memory in stored:
        turn = Turn(
            speaker=memory.speaker,
            text=memory.text,
            kind=memory.kind,
            at=memory.said_at,
            key=memory.id,
            branch=memory.branch,
            files=memory.files,
            own_words=memory.lesson or "",
        )
        # A push goes over the bank again for just what was held back.
        if memory.true_until or _is_earlier(db, link, memory) != (memory.number <= link.pushing_to):
            continue
        if memory.kind in ("fact", "observation"):
            # With whole conversations, the server draws its own.
            yield from [(memory, replace(turn, kind="note", own_words=""))] * link.distilled
        elif memory.kind in ("commit", "section") or memory.speaker == "git":
            continue  # Teammates have the commits, and notes are private.
        elif not link.distilled or memory.kind == "note":
            yield memory, turn
        elif memory.lesson:
            yield memory, replace(turn, text=memory.lesson, files=())
        elif memory.kind == "message" and memory.speaker == ASSISTANT and (told := _fix_closed_by(db, link, memory)):
            yield memory, replace(turn, kind="note", text=told)


def _is_earlier(db: Connection, link: Link, memory: Memory) -> bool:
    """An observation is as old as its oldest evidence."""
    sources = learning.sources_of(db, memory.number) if memory.kind == "observation" else []
    return any(one.said_at < link.since for one in (memory, *sources))


def _fix_closed_by(db: Connection, link: Link, reply: Memory) -> str:
    before = recollections.around(db, reply.number, fixes.FOLLOWED, 0)
    for failure in (memory for memory in reversed(before) if memory.kind == "failure"):
        if reply in (steps := fixes.fix_for(db, failure)) and _is_earlier(db, link, failure) == _is_earlier(
            db, link, reply
        ):
            return "\n".join([failure.text[:300], "What fixed it:", *(step.text for step in steps)])
    return ""


def items_of(link: Link, turns: Sequence[tuple[Memory, Turn]], *, for_backstory: bool) -> list[dict[str, Any]]:
    if not for_backstory:
        # Hindsight keeps what it is sent as one text, so each turn goes alone, under an id of its own.
        return [
            {
                "content": turn.text,
                "document_id": f"{memory.document}:{memory.id}",
                **_about(memory),
                "metadata": {"author": link.author, "speaker": turn.speaker},
            }
            for memory, turn in turns
        ]
    return [
        {
            "content": as_json([turn for _, turn in some]),
            "document_id": document,
            "update_mode": "append",
            **_about(some[0][0]),
            "agent": some[0][0].agent,
            "author": link.author,
        }
        for document, group in groupby(turns, key=lambda pair: pair[0].document)
        if (some := list(group))
    ]


def _about(memory: Memory) -> dict[str, Any]:
    return {"timestamp": memory.said_at.isoformat(), "tags": memory.tags, "context": memory.context}
