"""Decides what an agent is given at each event, and keeps a record of it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

from backstory.advice import habits, injection, recaps, suggestions, threads
from backstory.advice.briefing import Briefing, without_subjects
from backstory.advice.conversation import LiveConversation, mark_of
from backstory.advice.tool_calls import Advice, ToolCalls
from backstory.capture import git
from backstory.capture.blackouts import Blackouts
from backstory.capture.code_state import CodeState
from backstory.capture.folders import Folders
from backstory.core.guidance import Rule
from backstory.core.listings import Injection
from backstory.core.records import ASSISTANT, Filter, Kind, Memory, Recall, Situation, Turn
from backstory.hosts.base import Event, Said
from backstory.hosts.instructions import Instructions
from backstory.memory.engine import Engine
from backstory.memory.search.gate import SELF_CONTAINED
from backstory.storage import injections, kept_out, tallies, transcripts
from backstory.storage import memories as memory_store
from backstory.text import cues
from backstory.text.clean import clean, shortened
from backstory.text.dates import zone_named
from backstory.text.forms import written_length
from backstory.text.passages import count_tokens, fingerprint, glimpse, passages
from backstory.text.routine import names_a_chore, needs_nothing
from backstory.text.speakers import users_part

log = logging.getLogger(__name__)
LONGEST_FOLLOW_UP, LONGEST_LOGGED_PROMPT, LONGEST_LOGGED_CALL = 500, 20_000, 300
# A lesson that makes up this share of its memory leaves the memory nothing to add at a prompt.
WHOLE = 0.8
# A turn is followed by a pause, in which the next prompt and the next briefing are prepared.
SETTLED_SECONDS = 0.4
LATE = "The answer missed the hook's deadline. It is given at a tool call of this turn, if there is one."
_BRIEFED, _PROMPTED = mark_of("briefing"), mark_of("prompt")
_ALL_BUT_NOTES = tuple(kind for kind in get_args(Kind) if kind != "section")


@dataclass(slots=True)
class Answer:
    advice: Advice = field(default_factory=Advice)
    has_arrived: bool = False  # If not, the conversation does not hold it.


class Advisor:
    """Answers an event in a conversation with advice, or stays silent."""

    def __init__(self, service: Engine, code: CodeState, blackouts: Blackouts, recall: Callable[..., Recall]) -> None:
        self._memory, self._code, self._recall = service, code, recall
        self.briefing, self._tool_calls = Briefing(service, blackouts), ToolCalls(service, code)
        self.habits, self._suggestions = habits.Habits(service), suggestions.Suggestions(service)
        self._answering: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._late: dict[str, Event] = {}  # By conversation, the prompt whose answer missed the hook's deadline.
        self._expected: dict[str, LiveConversation] = {}
        self._preparing = service.scheduler.add("next prompts", self._prepare, keeps_awake=False)

    def expect(self, conversation: LiveConversation) -> None:
        """Has what the next prompt needs read ahead, once what has just been said is stored."""
        self._expected[conversation.id] = conversation
        self._preparing.wake(SETTLED_SECONDS)

    def _prepare(self) -> None:
        while self._expected:
            _, conversation = self._expected.popitem()
            self._memory.right_of_way.give_way()
            self.habits.listed(conversation)
            self.briefing.prepare(conversation)
            self._suggestions.tell_the_user_if_due(conversation)
            self._memory.screening.secrets(conversation.id)
            self._memory.read(transcripts.transcript, str(conversation.transcript))
            self._memory.read(transcripts.holdings, conversation.id)
            self._memory.read(memory_store.last_request, conversation.scope.own, conversation.id)

    @contextmanager
    def answering(self, conversation: LiveConversation, event: Event) -> Iterator[Answer]:
        """Yields the answer to an event. If the answer reaches the agent, it is recorded after the block."""
        event = replace(event, prompt=users_part(event.prompt))
        # A subagent does not see what its parent was given.
        holder, began = f"{conversation.id}{event.subagent}", time.perf_counter()
        with self._answering[holder]:
            scrubs = self._memory.database.scrubs
            with self._memory.right_of_way.taken():
                held = frozenset(self._memory.read(transcripts.holdings, holder))
                conversation = replace(conversation, held=held, has_begun=_PROMPTED in held)
                yield (answer := Answer(self._with_what_came_late(conversation, event, holder)))
            if event.kind == "prompt" and answer.advice.text and not answer.has_arrived:
                self._late[holder] = event
                self._record(conversation, event, holder, Advice(why=LATE), time.perf_counter() - began, scrubs)
            elif answer.has_arrived and answer.advice.why:
                self._record(conversation, event, holder, answer.advice, time.perf_counter() - began, scrubs)

    def end_turn(self, conversation: LiveConversation) -> None:
        self._late.pop(conversation.id, None)

    def _with_what_came_late(self, conversation: LiveConversation, event: Event, holder: str) -> Advice:
        """Only the prompt is kept, and is answered anew, so nothing that was forgotten meanwhile is given."""
        advice = self._advice(conversation, event)
        if event.kind == "call" and (advice.denial or not (event.call and event.call.takes_advice)):
            return advice
        if not ((prompt := self._late.pop(holder, None)) and event.call):
            return advice
        late = self._advice(replace(conversation, held=conversation.held.union(advice.marks)), prompt)
        if not (late.text and injection.fits(text := f"{late.text}\n{advice.text}".strip())):
            return advice
        return replace(
            late,
            text=text,
            why=f"The answer to the prompt, which had come too late. {advice.why}".strip(),
            memories=late.memories + advice.memories,
            rules=late.rules + advice.rules,
            marks=late.marks + advice.marks,
        )

    def at_a_prompt(self, conversation: LiveConversation, prompt: str) -> Injection:
        chosen = conversation.settings.recall
        if not conversation.settings.auto_recall:
            return Injection(text="", why="The setting `auto_recall` is off, or a variable for recall is not valid.")
        prompt = self._memory.screening.secrets(conversation.id).masked(prompt)  # It may go to a server.
        if cues.asks_for_habits(prompt) and (every := self.habits.listed(conversation)):
            text, listed = habits.block(every, chosen.max_tokens)
            return Injection(text=text, why="The prompt asks for the list of habits.", lessons=tuple(listed))
        if text := recaps.at_a_prompt(self._memory, conversation, prompt):
            return Injection(text=text, why="The prompt asks for a recap.")
        found = self._recalled(conversation, prompt, chosen.max_tokens)
        if needs_nothing(prompt, has_begun=conversation.has_begun):
            return found
        wanted = self.habits.at_a_prompt(conversation, prompt, found.memories, found.text)
        text, lessons = habits.block(wanted, chosen.max_tokens // 2)
        if lessons and count_tokens(found.text + text) > chosen.max_tokens:
            found = self._recalled(conversation, prompt, chosen.max_tokens - count_tokens(text))
        why = f"{'A habit bears on the prompt.' * bool(lessons)} {found.why}".strip()
        if wanted and not (lessons or found.text):
            why = threads.NO_ROOM
        return replace(found, text=f"{found.text}\n{text}".strip(), why=why, lessons=tuple(lessons))

    def _recalled(self, conversation: LiveConversation, prompt: str, max_tokens: int) -> Injection:
        chosen = conversation.settings.recall
        found = self._recall(
            conversation.scope.banks,
            prompt,
            max_tokens=injection.HOST_CAP,
            budget=chosen.budget,
            where=Filter(types=chosen.types, kinds=() if conversation.scope.is_private else _ALL_BUT_NOTES),
            situation=self._situation(conversation, prompt),
            gated=True,
        )
        known = Instructions(conversation.instruction_files() if found.hits else [])
        hits = [
            hit
            for hit in found.hits
            if not known.say(hit.memory.text.partition(": ")[2] if hit.memory.kind == "section" else hit.memory.text)
        ]
        asks = found.looks_back and (cues.opens_with_a_question(prompt) or bool(found.reading.get("time")))
        reader = threads.Reader(
            asks=asks,
            max_tokens=injection.room(
                max_tokens,
                found,
                asks=asks,
                is_informed=conversation.has_begun or written_length(prompt) > SELF_CONTAINED,
            ),
            fits=injection.fits,
            zone=zone_named(conversation.zone),
            held=conversation.held,
            wants_commands=names_a_chore(prompt),
            standing=partial(self._code.standing, conversation.top, conversation.scope.own),
        )
        told = threads.tell(self._memory.history, replace(found, hits=tuple(hits)), reader)
        text = injection.framed(told.text) if told.text else ""
        why = told.why_silent if hits else "The agent's instruction files say it already." * bool(found.hits)
        return Injection(text=text, why=why or found.why, hits=told.hits, memories=told.memories)

    def _situation(self, conversation: LiveConversation, prompt: str) -> Situation:
        leans_on = conversation.id and len(prompt) < LONGEST_FOLLOW_UP and cues.refers_back(prompt)
        return Situation(
            now=conversation.now,
            zone=conversation.zone,
            previous=self._memory.read(memory_store.last_request, conversation.scope.own, conversation.id)
            if leans_on
            else "",
            held=tuple(conversation.held),
            conversation=conversation.id,
            has_begun=conversation.has_begun,
            branch=git.branch(conversation.top) if conversation.top else None,
        )

    def _advice(self, conversation: LiveConversation, event: Event) -> Advice:
        if event.kind == "prompt":
            opening = (
                self._opening(conversation, own=False)
                if event.with_briefing and _BRIEFED not in conversation.held
                else Advice()
            )
            found = self.at_a_prompt(replace(conversation, held=conversation.held.union(opening.marks)), event.prompt)
            shown = (*(hit.memory for hit in found.hits), *self._sources(found.lessons))
            marks = (*opening.marks, _PROMPTED, *(one.fingerprint for one in found.memories))
            marks += tuple(mark_of(one.id) for one in found.lessons)
            gist = " and ".join(filter(None, [opening.gist * bool(opening.text), found.gist]))
            text = f"{opening.text}\n{found.text}".strip()
            memories, rules = opening.memories + shown, opening.rules + found.lessons
            why = f"{opening.why} {found.why}".strip()
            advice = Advice(text, why=why, memories=memories, rules=rules, marks=marks, gist=gist)
            return self._with_a_question(advice, conversation, event.prompt)
        if event.kind == "subagent":
            return self._for_a_subagent(conversation, event.brief)
        if event.call:
            if event.kind == "call":
                return self._tool_calls.before(conversation, event, event.call)
            return self._tool_calls.after_failure(conversation, event.call)
        if event.kind in ("start", "cleared", "compacted"):
            return self._opening(conversation, own=event.kind == "compacted")
        return Advice()

    def _for_a_subagent(self, conversation: LiveConversation, brief: str) -> Advice:
        """A brief is an agent's words, so it only finds memories: it asks for no recap, and repeats no habit."""
        chosen = conversation.settings
        if not chosen.auto_recall:
            return Advice()
        rules, mistakes = self.habits.at_a_start(conversation) if chosen.briefing.lessons else ([], [])
        unseen = [one for one in (*rules, *mistakes) if mark_of(one.id) not in conversation.held]
        told, rules = habits.block(unseen, chosen.recall.max_tokens // 2)
        brief, room = self._memory.screening.secrets(conversation.id).masked(brief), chosen.recall.max_tokens
        found = self._recalled(conversation, brief, room - count_tokens(told)) if brief else Injection(text="", why="")
        return Advice(
            f"{found.text}\n{told}".strip(),
            why=f"{'A subagent has started.' * bool(told)} {found.why}".strip(),
            memories=(*(hit.memory for hit in found.hits), *self._sources(rules)),
            rules=tuple(rules),
            marks=(*(one.fingerprint for one in found.memories), *(mark_of(one.id) for one in rules)),
        )

    def _with_a_question(self, advice: Advice, conversation: LiveConversation, prompt: str) -> Advice:
        if not (conversation.settings.auto_recall and (found := self._suggestions.to_ask_about(conversation, prompt))):
            return advice
        text = f"{advice.text}\n{suggestions.question(found, conversation.zone)}".strip()
        if not injection.fits(text):
            return advice
        return replace(
            advice,
            text=text,
            why=f"The prompt repeats a suggestion. {advice.why}",
            memories=(*advice.memories, *self._memory.numbered([number for number, *_ in found.said])),
            marks=(*advice.marks, suggestions.mark(found)),
            gist=" and ".join(filter(None, [advice.gist * bool(advice.text), "a question on a habit"])),
            asks_about=found,
        )

    def _opening(self, conversation: LiveConversation, *, own: bool) -> Advice:
        if not conversation.settings.auto_recall:
            return Advice(marks=(_BRIEFED,))
        text, rules, requests = self.briefing.compose(conversation, own=own)
        sources = self._sources(rules)
        whole = (one for one in sources if len(one.lesson or "") >= WHOLE * len(one.text))
        held = (*whole, *(one for one in requests if one.text in text))
        marks = (_BRIEFED, *(one.fingerprint for one in held), *(glimpse(one.fingerprint) for one in requests))
        marks += tuple(mark_of(rule.id) for rule in rules)
        why = "The briefing." if text else ""
        return Advice(text, why=why, memories=(*requests, *sources), rules=tuple(rules), marks=marks, gist="a briefing")

    def _sources(self, rules: Sequence[Rule]) -> list[Memory]:
        return self._memory.numbered([number for rule in rules for number in rule.sources[:1]]) if rules else []

    def _record(
        self, conversation: LiveConversation, event: Event, holder: str, advice: Advice, seconds: float, scrubs: int
    ) -> None:
        if conversation.settings.debug:
            log.info("%s Injected: %s", advice.why, [memory.short_id for memory in advice.memories])
        opening = passages(clean(event.prompt[:LONGEST_LOGGED_PROMPT]))[:1]
        with self._memory.together():
            self._memory.write(transcripts.hold, holder, advice.marks, injected=True)
            if advice.asks_about:
                self._suggestions.note_asked(conversation, advice.asks_about)
            if (
                conversation.scope.bank
                and conversation.settings.auto_retain
                and not self._memory.read(kept_out.is_paused)
            ):
                tokens, day = count_tokens(advice.text + advice.denial), str(self._memory.clock().astimezone().date())
                self._memory.write(tallies.add, day, conversation.scope.bank, _kind_of(event, advice), tokens)
                text = advice.text if conversation.settings.retain.commits else without_subjects(advice.text)
                wording = {"text": text + advice.denial, "call": self._call(conversation, event)}
                self._memory.write(
                    injections.add,
                    **({} if self._memory.database.has_erased_since(scrubs) else wording),
                    rule_ids=[rule.id for rule in advice.rules],
                    bank=conversation.scope.bank,
                    conversation=conversation.id,
                    at=self._memory.clock(),
                    occasion=event.kind,
                    prompt=fingerprint(opening[0]) if opening else None,
                    why=advice.why,
                    memory_ids=[memory.id for memory in advice.memories],
                    tokens=tokens,
                    milliseconds=round(seconds * 1000),
                )

    def _call(self, conversation: LiveConversation, event: Event) -> str | None:
        if not (event.call and conversation.settings.retain.tool_calls):
            return None
        command = event.call.command[:LONGEST_LOGGED_PROMPT]
        as_a_turn = Turn(speaker=ASSISTANT, text=command, kind="command", files=event.call.files)
        call = Said(as_a_turn, event.call.folder or str(event.folder), command)
        if Folders(conversation.settings.retain.exclude).are_touched_by(call, str(conversation.top)):
            return None
        said = clean(command or ", ".join(event.call.files))
        return shortened(self._memory.screening.secrets(conversation.id).masked(said), LONGEST_LOGGED_CALL)


def _kind_of(event: Event, advice: Advice) -> str:
    if advice.why == LATE:
        return "late"
    if advice.denied_by:
        return f"denied {advice.denied_by}"
    return event.kind if advice.text or event.kind != "prompt" else "silence"
