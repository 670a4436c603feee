"""What an agent is told at the moment of action: a rule, a file's pitfall, or what fixed this error before."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pathspec import GitIgnoreSpec

from backstory.companion import injection
from backstory.companion.code_state import CodeState
from backstory.companion.instructions import Instructions
from backstory.companion.visit import Visit
from backstory.engine.engine import Engine
from backstory.engine.indexes import BankIndex
from backstory.hosts import actions
from backstory.hosts.base import ToolCall
from backstory.index.catalog import KINDS
from backstory.index.keywords import Field
from backstory.records import ASSISTANT, USER, Hit, Memory, Rule
from backstory.store import memories, recollections
from backstory.text import cues, shell
from backstory.text.clean import clean, clip
from backstory.text.dates import zone_named
from backstory.text.entities import entity_key
from backstory.text.lessons import is_one_off
from backstory.text.passages import fingerprint
from backstory.text.terms import telling_terms

CANDIDATES, MOST_SHOWN, LONGEST = 30, 2, 400
# Two errors are the same if they share this much of their terms, and have at least this many.
SAME_ERROR, FEWEST_TERMS = 0.75, 3
FOLLOWED, STEPS_SHOWN = 60, 3
_SAID = [KINDS.index(kind) for kind in ("message", "note", "section", "fact", "observation")]
_REPORTS = [KINDS.index(kind) for kind in ("message", "failure")]
# Places, times and addresses differ from run to run.
_VOLATILE = re.compile(
    r"\bline \d+|\S{0,200}\.[a-z]{1,4}[:(]\d[\d:,]*|(?<!\S)/\S*/|\d[\d.]*+ ?m?s\b"
    r"|\d{4}-\d\d-\d\d\S*|\d\d:\d\d:\d\d\S*|0x\w+|\b\d\d?\b"
)
_PARTICULAR = re.compile(r"""['"`][^\s'"`]{1,80}['"`]|\b\d{3,5}\b|\btest_\w+""")
_LOOKS = ("ls", "cat", "grep", "rg", "find", "echo", "head", "tail", "pwd", "which", "cd", "wc")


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

    def before(self, visit: Visit, call: ToolCall, held: Collection[int]) -> Advice:
        files = [actions.within(visit.top or Path("/"), os.path.normpath(file)) for file in call.files]
        rules = [
            rule
            for rule in self._engine.rulebook.rules(visit.scope.banks)
            if _applies(rule, call, visit.top or Path("/"))
        ]
        for rule in rules:
            by_command = bool(rule.command and shell.runs(call.command, rule.command))
            if rule.deny and rule.confirmed and (by_command or call.writes):
                return Advice(denial=f"The user's rule [{rule.short_id}]: {rule.text}", why="A rule denies it.")
        if not (visit.settings.auto_recall and visit.settings.recall.at_tool_calls):
            return Advice()
        lines = {_mark(rule.id): injection.defused(f"- Rule [{rule.short_id}]: {rule.text}") for rule in rules}
        lines = {mark: line for mark, line in lines.items() if mark not in held}
        unseen = [file for file in files[:MOST_SHOWN] if _mark(file) not in held]
        found = [memory for file in unseen for memory in self._pitfalls(visit, file, held)][:MOST_SHOWN]
        if not (lines or found):
            return Advice()
        text = injection.aside(
            "A record of earlier work that bears on this call. It may be out of date.",
            [*lines.values(), *self._entries(visit, found)],
        )
        marks = (*lines, *map(_mark, unseen), *(memory.fingerprint for memory in found))
        return Advice(text, why="A rule or a memory bears on the call.", memories=tuple(found), marks=marks)

    def after_failure(self, visit: Visit, call: ToolCall, held: Collection[int]) -> Advice:
        error = clean(clip(call.error, 20_000))
        signature = _signature(error)
        mark = _mark(" ".join(sorted(signature)))
        wanted = visit.settings.auto_recall and visit.settings.recall.at_tool_calls
        if not wanted or len(signature) < FEWEST_TERMS or mark in held or actions.is_ours("", call.command):
            return Advice()
        for earlier in self._found(visit, "terms", sorted(signature)):
            if _is_the_same_error(earlier, error) and (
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
        """What was done until the command passed, and what the agent made of it. Nothing if it never did."""
        with self._engine.database.reading() as db:
            later = recollections.around(db, failure.number, 0, FOLLOWED)[1:]
        command, steps, replies, passed = actions.command_of(failure.text), list[Memory](), list[Memory](), False
        for memory in later:
            if memory.speaker == USER and (passed or (replies and not cues.is_small_talk(memory.text))):
                break
            if memory.kind == "failure" and _is_the_same_error(memory, failure.text):
                steps, replies, passed = [], [], False  # What came before did not help.
            elif memory.kind == "message" and memory.speaker == ASSISTANT:
                replies = [*replies, memory] if replies and replies[-1].said_at == memory.said_at else [memory]
            elif memory.kind == "command" and command and actions.command_of(memory.text) == command:
                passed = True
            elif memory.kind in ("command", "edit") and not passed and not _only_looks(memory):
                steps.append(memory)
        reply = [
            memory for memory in replies[:1] if not cues.is_small_talk(memory.text) and not cues.gives_up(memory.text)
        ]
        if not passed and not (reply and (steps or cues.outcome_words(reply[0].text) or cues.warns(reply[0].text))):
            return []
        return [*list({step.text: step for step in steps}.values())[-STEPS_SHOWN:], *reply]

    def _entries(self, visit: Visit, found: Sequence[Memory]) -> list[str]:
        hits = [
            Hit(memory=replace(memory, text=clip(memory.text, LONGEST)), score=0, semantic=None, keyword=0)
            for memory in found
        ]
        checked = self._code.with_caveats(visit.top, hits) if visit.top else hits
        return [injection.entry_for(hit, zone_named(visit.zone)) for hit in checked]


def _mark(what: str) -> int:
    return fingerprint(f"\0{what}")


def _applies(rule: Rule, call: ToolCall, top: Path) -> bool:
    if rule.command and call.command and shell.runs(call.command, rule.command):
        return True
    pattern = actions.within(top, os.path.expanduser(rule.path)) if rule.path else None
    return pattern is not None and any(
        _is_under(actions.within(top, os.path.normpath(file)), pattern) for file in call.files
    )


def _is_under(file: str, pattern: str) -> bool:
    """As in .gitignore, and also with `{a,b}`, and with brackets that are part of a name."""
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        return any(_is_under(file, pattern.replace(choice[0], one, 1)) for one in choice[1].split(","))
    pattern = re.sub(r"^\./", "/", pattern)
    with suppress(ValueError):
        return GitIgnoreSpec.from_lines([pattern.replace("[", r"\[").replace("]", r"\]"), pattern]).match_file(file)
    return False


def _is_about(memory: Memory, file: str) -> bool:
    """It names the file, or closes a turn that touched little else."""
    # Where it says `utils.py` and edited `billing/utils.py`, the longer name counts.
    named = [name.removeprefix("./") for name in memory.files if name.rpartition("/")[2] == file.rpartition("/")[2]]
    fitting = [name for name in named if f"/{file}".endswith(f"/{name}")]
    if not fitting or (file not in named and len(fitting) < len(named)):
        return False
    return file.rpartition("/")[2] in memory.text or (len(memory.files) <= 2 and memory.kind == "message")


def _signature(error: str) -> frozenset[str]:
    return frozenset(telling_terms(_VOLATILE.sub(" ", actions.gist_of(error)[:600])))


def _is_the_same_error(memory: Memory, error: str) -> bool:
    if memory.kind != "failure" and not (memory.speaker == USER and cues.reports_trouble(memory.text)):
        return False
    theirs, ours = _signature(memory.text), _signature(error)
    # What is quoted or numbered is what one error of a kind has and the next has not.
    particular = {term for text in (memory.text, error) for term in telling_terms(" ".join(_PARTICULAR.findall(text)))}
    return len(theirs & ours) >= SAME_ERROR * max(len(theirs), len(ours)) and not (theirs ^ ours) & particular


def _only_looks(memory: Memory) -> bool:
    programs = list(shell.commands(actions.command_of(memory.text)))
    looks = (
        words[0] in _LOOKS or words[:2] in (["git", "status"], ["git", "diff"], ["git", "log"]) for words in programs
    )
    return bool(programs) and all(looks)
