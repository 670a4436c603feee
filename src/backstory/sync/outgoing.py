"""Chooses what of a bank goes to the team, and puts it as a server takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from backstory.core.records import ASSISTANT, Link, Memory, Turn
from backstory.memory.service import MemoryService
from backstory.text.conversation import as_json


class Outgoing(NamedTuple):
    memory: Memory
    turn: Turn
    sources: Sequence[Memory]  # Every memory whose text is in the turn.


def due(service: MemoryService, link: Link, stored: Sequence[Memory]) -> list[Memory]:
    """A push goes over the bank again for just what was held back."""
    return [one for one in stored if _is_earlier(service, link, one) == (one.number <= link.pushing_to)]


def turns_for(service: MemoryService, link: Link, stored: Sequence[Memory]) -> Iterator[Outgoing]:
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
        # Teammates have the commits, and notes are private.
        if memory.true_until or memory.kind in ("commit", "section") or memory.speaker == "git":
            continue
        if memory.kind in ("fact", "observation"):
            if link.distilled:  # With whole conversations, the server draws its own.
                yield Outgoing(memory, replace(turn, kind="note", own_words=""), [memory])
        elif not link.distilled or memory.kind == "note":
            yield Outgoing(memory, turn, [memory])
        elif memory.lesson:
            yield Outgoing(memory, replace(turn, text=memory.lesson, files=()), [memory])
        elif memory.kind == "message" and memory.speaker == ASSISTANT and not (memory.part or memory.form):
            fix = service.history.fix_closed_by(memory)
            if fix and _is_earlier(service, link, fix.report.first) == _is_earlier(service, link, memory):
                account = [
                    fix.report.first.text.partition("\n")[0],
                    fix.error,
                    "What fixed it:",
                    *(one.text for one in fix.shown),
                ]
                yield Outgoing(
                    memory, replace(turn, kind="note", text="\n".join(account)), [*fix.report.passages, *fix.shown]
                )


def _is_earlier(service: MemoryService, link: Link, memory: Memory) -> bool:
    """An observation is as old as its oldest evidence, and a retain is new whatever date it is given."""
    sources = service.browsing.sources(memory) if memory.kind == "observation" else []
    return any((one.learned_at if one.kind == "note" else one.said_at) < link.since for one in (memory, *sources))


def items_of(link: Link, turns: Sequence[Outgoing], *, for_backstory: bool) -> list[dict[str, Any]]:
    if not for_backstory:
        # Hindsight keeps what it is sent as one text, so each turn goes alone, under an id of its own.
        return [
            {
                "content": turn.text,
                "document_id": f"{memory.document}:{memory.id}",
                **_about(memory),
                "metadata": {"author": link.author, "speaker": turn.speaker},
            }
            for memory, turn, _ in turns
        ]
    return [
        {
            "content": as_json([one.turn for one in some]),
            "document_id": document,
            "update_mode": "append",
            **_about(some[0].memory),
            "agent": some[0].memory.agent,
            "author": link.author,
        }
        for document, group in groupby(turns, key=lambda one: one.memory.document)
        if (some := list(group))
    ]


def _about(memory: Memory) -> dict[str, Any]:
    return {"timestamp": memory.said_at.isoformat(), "tags": memory.tags, "context": memory.context}
