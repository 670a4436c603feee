"""Decides what an agent is given at each event, and keeps a record of it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import get_args

from backstory.companion import injection
from backstory.companion.briefing import Briefing
from backstory.companion.code_state import CodeState
from backstory.companion.instructions import Instructions
from backstory.companion.team.recall import TeamRecall
from backstory.companion.tool_calls import Advice, ToolCalls, mark_of
from backstory.companion.visit import Visit
from backstory.engine.engine import Engine
from backstory.hosts.base import Event
from backstory.records import Filter, Injection, Kind, Situation
from backstory.store import conversations, injections, kept_out, memories
from backstory.text.clean import clean
from backstory.text.cues import refers_back
from backstory.text.dates import zone_named
from backstory.text.passages import count_tokens, fingerprint, passages

log = logging.getLogger(__name__)
LONGEST_FOLLOW_UP, LONGEST_LOGGED_PROMPT = 500, 20_000
# A lesson that is this much of its memory leaves nothing to add at a prompt.
WHOLE = 0.8
_BRIEFED = mark_of("briefing")
_ALL_BUT_NOTES = tuple(kind for kind in get_args(Kind) if kind != "section")


class Advisor:
    def __init__(self, engine: Engine, code: CodeState, team: TeamRecall) -> None:
        self._team = team
        self._engine, self._database, self._code = engine, engine.database, code
        self.briefing, self._tool_calls = Briefing(engine), ToolCalls(engine, code)
        self._answering: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def answer(self, visit: Visit, event: Event, deliver: Callable[[Advice], bool]) -> None:
        """The reply goes first, so that no write stands between the user and the agent."""
        # A subagent does not see what its parent was given.
        holder, began = f"{visit.conversation}{event.subagent}", time.perf_counter()
        with self._answering[holder]:
            with self._engine.right_of_way.taken():
                with self._database.reading() as db:
                    held = conversations.holdings(db, holder)
                advice = self._advice(visit, event, held)
                arrived = deliver(advice)
            if arrived and advice.why:
                self._record(visit, event, holder, advice, time.perf_counter() - began)

    def at_a_prompt(self, visit: Visit, prompt: str, held: Collection[int] = ()) -> Injection:
        chosen = visit.settings.recall
        if not visit.settings.auto_recall:
            return Injection(text="", why="The setting `auto_recall` is off.")
        previous = ""
        prompt = self._engine.screening.secrets(visit.conversation).masked(prompt)  # It may go to a server.
        if visit.conversation and len(prompt) < LONGEST_FOLLOW_UP and refers_back(prompt):
            with self._database.reading() as db:
                previous = memories.last_request(db, visit.scope.own, visit.conversation)
        found = self._team.recall(
            visit.scope.banks,
            prompt,
            max_tokens=injection.room(chosen.max_tokens),
            budget=chosen.budget,
            reranker="late" if chosen.reranker == "cross-encoder" else chosen.reranker,  # It would miss the deadline.
            where=Filter(types=chosen.types, kinds=() if visit.scope.is_private else _ALL_BUT_NOTES),
            situation=Situation(now=visit.now, zone=visit.zone, previous=previous, held=tuple(held)),
            gated=True,
        )
        known = Instructions(visit.instruction_files() if found.hits else [])
        hits = [
            hit
            for hit in found.hits
            if not known.say(hit.memory.text.partition(": ")[2] if hit.memory.kind == "section" else hit.memory.text)
        ]
        if visit.top:
            checked = self._code.with_caveats(visit.top, hits)
            hits = [new if old.memory.bank in visit.scope.own else old for old, new in zip(hits, checked, strict=True)]
        text, shown = injection.block(hits, chosen.max_tokens, zone_named(visit.zone))
        return Injection(text=text, why=found.why, hits=tuple(shown))

    def _advice(self, visit: Visit, event: Event, held: Collection[int]) -> Advice:
        if event.kind == "prompt":
            opening = self._opening(visit, own=False) if event.with_briefing and _BRIEFED not in held else Advice()
            found = self.at_a_prompt(visit, event.prompt, {*held, *opening.marks})
            shown = tuple(hit.memory for hit in found.hits)
            marks = (*opening.marks, *(memory.fingerprint for memory in shown))
            return Advice(
                f"{opening.text}\n{found.text}".strip(), why=found.why, memories=opening.memories + shown, marks=marks
            )
        if event.call:
            if event.kind == "call":
                return self._tool_calls.before(visit, event, event.call, held)
            return self._tool_calls.after_failure(visit, event.call, held)
        if event.kind in ("start", "cleared", "compacted"):
            return self._opening(visit, own=event.kind == "compacted")
        return Advice()

    def _opening(self, visit: Visit, *, own: bool) -> Advice:
        text, rules = self.briefing.compose(visit, own=own) if visit.settings.auto_recall else ("", [])
        with self._database.reading() as db:
            sources = memories.numbered(db, [number for rule in rules for number in rule.sources[:1]]).values()
        marks = (_BRIEFED, *(one.fingerprint for one in sources if len(one.lesson or "") >= WHOLE * len(one.text)))
        return Advice(text, why="The briefing." if text else "", memories=tuple(sources), marks=marks)

    def _record(self, visit: Visit, event: Event, holder: str, advice: Advice, seconds: float) -> None:
        if visit.settings.debug:
            log.info("%s Injected: %s", advice.why, [memory.short_id for memory in advice.memories])
        opening = passages(clean(event.prompt[:LONGEST_LOGGED_PROMPT]))[:1]
        with self._database.writing() as db:
            conversations.hold(db, holder, advice.marks, injected=True)
            if visit.scope.bank and visit.settings.auto_retain and not kept_out.is_paused(db):
                injections.add(
                    db,
                    bank=visit.scope.bank,
                    conversation=visit.conversation,
                    at=self._engine.clock(),
                    occasion=event.kind,
                    prompt=fingerprint(opening[0]) if opening else None,
                    why=advice.why,
                    memory_ids=[memory.id for memory in advice.memories],
                    tokens=count_tokens(advice.text + advice.denial),
                    milliseconds=round(seconds * 1000),
                )
