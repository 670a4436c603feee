"""Chooses what of a bank goes to the team, and puts it as a server takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from backstory.core.records import ASSISTANT, GUESSED, Kind, Memory
from backstory.core.sharing import DISTILLED
from backstory.memory.engine import Engine
from backstory.text.entities import entities
from backstory.text.passages import files_named

_OF_A_DISTILLED_ONE = (
    *("id", "bank", "document", "type", "speaker", "said_at", "learned_at", "agent", "branch", "tags", "context"),
    *("true_until", "reason", "lesson", "fingerprint"),
)


class Outgoing(NamedTuple):
    memory: Memory
    sent: Memory  # As the server gets it.
    sources: Sequence[Memory]  # Every memory whose text is in that.

    @property
    def is_distilled(self) -> bool:
        return (self.sent.text, self.sent.kind, self.sent.turn_key) != (
            self.memory.text,
            self.memory.kind,
            self.memory.turn_key,
        )


def turns_for(service: Engine, stored: Sequence[Memory], *, distilled: bool) -> Iterator[Outgoing]:
    for memory in stored:
        # Teammates have the commits, and notes are private.
        if memory.from_team or memory.kind in ("commit", "section") or memory.speaker == "git":
            continue
        if memory.kind in ("fact", "observation"):
            if distilled and not memory.form:  # With whole conversations, the server draws its own.
                sources = [memory, *_evidence(service, memory)]
                yield _distilled(replace(memory, lesson=None), memory.text, "note", sources)._replace(memory=memory)
        elif not distilled or memory.kind == "note":
            yield Outgoing(memory, memory, [memory])
        elif memory.undone:
            continue
        elif memory.lesson and GUESSED not in memory.metadata:
            yield _distilled(memory, memory.lesson, "message", [memory])
        elif _may_close_a_fix(memory) and (fix := service.history.fix_closed_by(memory)):
            failed = fix.report.first.text.partition("\n")[0]
            account = "\n".join([failed, fix.error, "What fixed it:", *(one.text for one in fix.shown)])
            yield _distilled(memory, account, "note", [memory, *fix.report.passages, *fix.shown])


def _may_close_a_fix(memory: Memory) -> bool:
    return memory.kind == "message" and memory.speaker == ASSISTANT and not (memory.part or memory.form)


def _distilled(memory: Memory, text: str, kind: Kind, sources: Sequence[Memory]) -> Outgoing:
    """Makes an outgoing copy with this text, the memory's time, speaker and labels, and none of its other text."""
    kept = {name: getattr(memory, name) for name in _OF_A_DISTILLED_ONE}
    named: dict[str, Any] = {"files": tuple(files_named(text)), "entities": tuple(entities(text, ()).values())}
    sent = Memory(
        text=text,
        kind=kind,
        exchange=memory.exchange if kind == "message" else None,
        edited_at=max(filter(None, (one.edited_at for one in sources)), default=None),
        metadata={DISTILLED: "yes"},
        **kept | named,
    )
    return Outgoing(memory, sent, list({one.number: one for one in sources}.values()))


def _evidence(service: Engine, memory: Memory) -> list[Memory]:
    """Returns all that a model's memory rests on. It may be shared only when all of that may."""
    sources = service.browsing.sources(memory)
    return [*sources, *(one for source in sources if source.kind == "fact" for one in _evidence(service, source))]
