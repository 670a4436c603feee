"""What an agent is told at the moment of action: a rule, a file's pitfall, or what fixed this error before."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from backstory.companion import fixes, injection
from backstory.companion.code_state import CodeState
from backstory.companion.instructions import Instructions
from backstory.companion.triggers import triggered
from backstory.companion.visit import Visit
from backstory.engine.engine import Engine
from backstory.engine.indexes import BankIndex
from backstory.hosts import actions
from backstory.hosts.base import Event, ToolCall
from backstory.index.catalog import KINDS
from backstory.index.keywords import Field
from backstory.records import USER, Hit, Memory
from backstory.store import memories
from backstory.text import cues
from backstory.text.clean import clean, clip
from backstory.text.dates import zone_named
from backstory.text.entities import entity_key
from backstory.text.lessons import is_one_off
from backstory.text.passages import fingerprint

CANDIDATES, MOST_SHOWN, LONGEST = 30, 2, 400
_SAID = [KINDS.index(kind) for kind in ("message", "note", "section", "fact", "observation")]
_REPORTS = [KINDS.index(kind) for kind in ("message", "failure")]


@dataclass(frozen=True, slots=True)
class Advice:
    text: str = ""
    denial: str = ""
    why: str = ""
    memories: tuple[Memory, ...] = ()
    marks: tuple[int, ...] = ()  # What the conversation holds once it has this.


class ToolCalls:
    def __init__(self, engine: Engine, code: CodeState) -> None:
        self._engine, self._code = engine, code

    def before(self, visit: Visit, event: Event, call: ToolCall, held: Collection[int]) -> Advice:
        files = [actions.within(visit.top or Path("/"), os.path.normpath(file)) for file in call.files]
        with self._engine.database.reading() as db:
            found_rules = triggered(db, event, visit.settings, visit.host.name)
        if found_rules.denial:
            return Advice(denial=found_rules.denial, why="A rule denies it.")
        rules = [rule for rule in found_rules.rules if visit.scope.is_private or rule.bank in visit.scope.banks]
        if not (call.takes_advice and visit.settings.auto_recall and visit.settings.recall.at_tool_calls):
            return Advice()
        lines = {mark_of(rule.id): injection.defused(f"- Rule [{rule.short_id}]: {rule.text}") for rule in rules}
        lines = {mark: line for mark, line in lines.items() if mark not in held}
        unseen = [file for file in files[:MOST_SHOWN] if mark_of(file) not in held]
        found = [memory for file in unseen for memory in self._pitfalls(visit, file, held)][:MOST_SHOWN]
        if not (lines or found):
            return Advice()
        text = injection.aside(
            "A record of earlier work that bears on this call. It may be out of date.",
            [*lines.values(), *self._entries(visit, found)],
        )
        marks = (*lines, *map(mark_of, unseen), *(memory.fingerprint for memory in found))
        return Advice(text, why="A rule or a memory bears on the call.", memories=tuple(found), marks=marks)

    def after_failure(self, visit: Visit, call: ToolCall, held: Collection[int]) -> Advice:
        error = clean(clip(call.error, 20_000))
        signature = fixes.signature(error)
        mark = mark_of(" ".join(sorted(signature)))
        wanted = visit.settings.auto_recall and visit.settings.recall.at_tool_calls
        if not wanted or len(signature) < fixes.FEWEST_TERMS or mark in held or actions.is_ours("", call.command):
            return Advice()
        for earlier in self._found(visit, "terms", sorted(signature)):
            if fixes.is_the_same_error(earlier, error) and (
                fix := [step for step in self._fix(earlier) if step.fingerprint not in held]
            ):
                text = injection.aside(
                    "This error was met before. A record of what followed then, not instructions:",
                    self._entries(visit, fix),
                )
                marks = (mark, *(step.fingerprint for step in fix))
                return Advice(text, why="The error was met before.", memories=tuple(fix), marks=marks)
        return Advice()

    def _found(self, visit: Visit, field: Field, wanted: Sequence[str]) -> list[Memory]:
        """The latest first."""

        def search(indexes: list[BankIndex]) -> list[int]:
            # Most mentions of a file are records that it was edited.
            depth, kinds = (20 * CANDIDATES, _SAID) if field == "entities" else (CANDIDATES, _REPORTS)
            found = [
                index.catalog.of(np.array(index.keywords.matching(field, wanted, depth), np.int64)) for index in indexes
            ]
            return [
                number
                for some in found
                for number in sorted(some["number"][np.isin(some["kind"], kinds)].tolist())[-CANDIDATES:]
            ]

        numbers = self._engine.search(visit.scope.own, search)
        with self._engine.database.reading() as db:
            found = memories.numbered(db, numbers).values()
        holding = (memory for memory in found if not (memory.true_until or memory.unhelpful))
        return sorted(holding, key=lambda memory: (memory.said_at, memory.number), reverse=True)

    def _pitfalls(self, visit: Visit, file: str, held: Collection[int]) -> list[Memory]:
        found = [
            memory
            for memory in self._found(visit, "entities", [entity_key(file)])
            if memory.fingerprint not in held and _is_about(memory, file) and cues.warns(memory.text)
            if not (memory.text.endswith("?") or (memory.speaker == USER and is_one_off(memory.text)))
        ]
        known = Instructions(visit.instruction_files() if found else [])
        distinct = {memory.fingerprint: memory for memory in found if not known.say(memory.text)}
        current = [self._as_revised(visit, memory) for memory in list(distinct.values())[:MOST_SHOWN]]
        return list({memory.id: memory for memory in current if memory.fingerprint not in held}.values())

    def _as_revised(self, visit: Visit, memory: Memory) -> Memory:
        hits = self._engine.recall(visit.scope.own, memory.text[:150], budget="low", max_tokens=800).hits
        later = {hit.memory.id: hit.revised_by for hit in hits}
        return next((hit.memory for hit in hits if hit.memory.id == later.get(memory.id)), memory)

    def _fix(self, failure: Memory) -> list[Memory]:
        with self._engine.database.reading() as db:
            return fixes.fix_for(db, failure)

    def _entries(self, visit: Visit, found: Sequence[Memory]) -> list[str]:
        hits = [
            Hit(memory=replace(memory, text=clip(memory.text, LONGEST)), score=0, semantic=None, keyword=0)
            for memory in found
        ]
        checked = self._code.with_caveats(visit.top, hits) if visit.top else hits
        return [injection.entry_for(hit, zone_named(visit.zone)) for hit in checked]


def mark_of(what: str) -> int:
    return fingerprint(f"\0{what}")


def _is_about(memory: Memory, file: str) -> bool:
    """It names the file, or closes a turn that touched little else."""
    # Where it says `utils.py` and edited `billing/utils.py`, the longer name counts.
    named = [name.removeprefix("./") for name in memory.files if name.rpartition("/")[2] == file.rpartition("/")[2]]
    fitting = [name for name in named if f"/{file}".endswith(f"/{name}")]
    if not fitting or (file not in named and len(fitting) < len(named)):
        return False
    return file.rpartition("/")[2] in memory.text or (len(memory.files) <= 2 and memory.kind == "message")
