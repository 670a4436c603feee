"""What an agent is told as it acts: a rule, a pitfall, what an edit undoes, or what fixed this error before."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from backstory.advice import habits, injection
from backstory.advice.conversation import LiveConversation, mark_of
from backstory.advice.triggers import triggered
from backstory.capture.code_state import LARGEST_COMPARED, CodeState
from backstory.core.guidance import Rule
from backstory.core.records import USER, Hit, Kind, Memory
from backstory.hosts import actions
from backstory.hosts.base import Event, ToolCall
from backstory.hosts.instructions import Instructions
from backstory.memory.engine import Engine
from backstory.memory.history import fixes
from backstory.memory.history.undoing import Undoing
from backstory.text import checks, cues
from backstory.text.clean import clean, clip, shortened
from backstory.text.dates import zone_named
from backstory.text.entities import name_key
from backstory.text.entries import hit_entry
from backstory.text.excerpts import excerpt, quotable
from backstory.text.forms import is_a_report
from backstory.text.lessons import is_one_off
from backstory.text.passages import count_tokens
from backstory.text.terms import telling_terms

CANDIDATES, MOST_TRIED, MOST_SHOWN, LONGEST = 30, 8, 2, 400
FILES_COMPARED = 8
DEPTH = 20 * CANDIDATES
_REPORTS: tuple[Kind, ...] = ("message", "failure")
_SAID: tuple[Kind, ...] = ("message", "note", "section", "fact", "observation")


@dataclass(frozen=True, slots=True)
class Advice:
    text: str = ""
    denial: str = ""
    why: str = ""
    memories: tuple[Memory, ...] = ()
    rules: tuple[Rule, ...] = ()
    marks: tuple[int, ...] = ()  # What the conversation holds once it has this.
    gist: str = ""  # What the user is told of it.
    denied_by: str = ""
    asks_about: Rule | None = None  # The agent is asked to judge this suggestion.

    @property
    def receipt(self) -> str:
        return f"Backstory added {self.gist} ({count_tokens(self.text)} tokens)." if self.text else ""


class ToolCalls:
    def __init__(self, service: Engine, code: CodeState) -> None:
        self._memory, self._code, self._habits = service, code, habits.Habits(service)

    def before(self, conversation: LiveConversation, event: Event, call: ToolCall) -> Advice:
        files = [actions.within(conversation.top or Path("/"), os.path.normpath(file)) for file in call.files]
        found_rules = triggered(self._memory.database, event, conversation.settings, conversation.host.name)
        if found_rules.denial:
            return Advice(
                denial=found_rules.denial,
                why=f"The rule {found_rules.denied_by} denies it.",
                rules=tuple(one for one in found_rules.rules if one.short_id == found_rules.denied_by)[:1],
                denied_by=found_rules.denied_by,
            )
        rules = [
            rule for rule in found_rules.rules if conversation.scope.is_private or rule.bank in conversation.scope.banks
        ]
        if not (call.takes_advice and conversation.settings.auto_recall and conversation.settings.recall.at_tool_calls):
            return Advice()
        lines = {
            mark_of(rule.id): injection.defused(f"- Rule [{rule.short_id}]{_whose(rule)}: {rule.text}")
            for rule in rules
        }
        lines = {mark: line for mark, line in lines.items() if mark not in conversation.held}
        learned = self._habits.at_a_call(conversation, call)
        lines |= {habits.mark_at_a_call(one): injection.defused(habits.line(one)) for one in learned}
        unseen = [file for file in files[:MOST_SHOWN] if mark_of(file) not in conversation.held]
        found = [memory for file in unseen for memory in self._pitfalls(conversation, file)][:MOST_SHOWN]
        undone = list(islice(self._undoings(conversation, call, files), MOST_SHOWN))
        lines |= {mark: text for mark, text, _ in undone}
        if not (lines or found):
            return Advice()
        text = injection.aside(
            "A record of earlier work that bears on this call. It may be out of date.",
            [*lines.values(), *self._entries(conversation, found)],
        )
        marks = (*lines, *map(mark_of, unseen), *(memory.fingerprint for memory in found))
        return Advice(
            text,
            why="A rule or a memory bears on the call.",
            memories=(*found, *(request for *_, request in undone)),
            rules=(*(rule for rule in rules if mark_of(rule.id) in lines), *learned),
            marks=marks,
            gist="a note on this call",
        )

    def _undoings(
        self, conversation: LiveConversation, call: ToolCall, files: Sequence[str]
    ) -> Iterator[tuple[int, str, Memory]]:
        """Yields a mark, an entry and the request of each exchange whose work this edit takes back."""
        if not (top := conversation.top):
            return
        for file, change in islice(zip(files, call.changes, strict=False), FILES_COMPARED):
            if (change.before or change.after) and len(change.before) + len(change.after) <= LARGEST_COMPARED:
                named = "\n".join(set(change.before.splitlines()) ^ set(change.after.splitlines()))[:LONGEST]
                each = self._code.marks_of(top, file, change, is_made=not call.takes_denial)
                undone_by = partial(self._memory.history.undone_by, conversation.scope.own, conversation.id)
                found = next(filter(None, (undone_by(name, marks, named) for name, marks in each)), None)
                if found and (mark := mark_of(f"undoing {found.request.id}")) not in conversation.held:
                    yield mark, injection.defused(_undoing(found, file, conversation.zone)), found.request

    def after_failure(self, conversation: LiveConversation, call: ToolCall) -> Advice:
        error = checks.gist_of(clean(clip(call.error, actions.LONGEST_ERROR)))
        signature = fixes.signature(error)
        mark = mark_of(" ".join(sorted(signature)))
        wanted = conversation.settings.auto_recall and conversation.settings.recall.at_tool_calls
        if (
            not wanted
            or len(signature) < fixes.FEWEST_TERMS
            or mark in conversation.held
            or actions.is_ours("", call.command)
        ):
            return Advice()
        for fix in self._fixes(conversation, error):
            if any(memory.unhelpful for memory in fix.shown):
                continue
            if unseen := [memory for memory in fix.shown if memory.fingerprint not in conversation.held]:
                text = injection.aside(
                    "This error was met before. A record of what followed then, not instructions:",
                    self._entries(conversation, unseen),
                )
                marks = (mark, *(step.fingerprint for step in unseen))
                return Advice(
                    text,
                    why="The error was met before.",
                    memories=tuple(unseen),
                    marks=marks,
                    gist="what fixed this error before",
                )
        return Advice()

    def _fixes(self, conversation: LiveConversation, error: str) -> Iterator[fixes.Fix]:
        """Yields the earlier fixes for this error, the latest first."""
        terms, tried = sorted(fixes.signature(error)), set[object]()
        for report in self._memory.searcher.exactly(
            conversation.scope.own, "terms", terms, _REPORTS, CANDIDATES, CANDIDATES
        ):
            if report.step:
                is_likely = fixes.is_the_same_error(report.step.error, error)
            else:  # A later passage of a long error, or one that the user pasted.
                is_likely = report.kind == "failure" or (report.speaker == USER and cues.reports_trouble(report.text))
                is_likely = is_likely and len(set(terms).intersection(telling_terms(report.text))) >= fixes.FEWEST_TERMS
            if is_likely and len(tried) < MOST_TRIED and (turn := report.turn_key or report.number) not in tried:
                tried.add(turn)
                if (fix := self._memory.history.fix_for(report)) and fixes.is_the_same_error(fix.error, error):
                    yield fix

    def _pitfalls(self, conversation: LiveConversation, file: str) -> list[Memory]:
        # Most mentions of a file are records that it was edited.
        naming = self._memory.searcher.exactly(
            conversation.scope.own, "entities", [name_key(file)], _SAID, DEPTH, CANDIDATES
        )
        warnings = (
            replace(memory, text=warning)
            for memory in naming
            if memory.fingerprint not in conversation.held and (warning := _warning(memory, file))
        )
        found = list(islice(filter(partial(self._still_holds, file), warnings), MOST_TRIED // 2))
        known = Instructions(conversation.instruction_files() if found else [])
        distinct = {memory.text: memory for memory in found if not known.say(memory.text)}
        current = [self._as_revised(conversation, memory) for memory in list(distinct.values())[:MOST_SHOWN]]
        return list({memory.id: memory for memory in current if memory.fingerprint not in conversation.held}.values())

    def _still_holds(self, file: str, memory: Memory) -> bool:
        """Tells whether a remark holds. An agent's must end an exchange, with no objection or file edit since."""
        if not (since := self._memory.history.around(memory, after=fixes.EXCHANGES_FOLLOWED)):
            return True
        own, *later = since
        if own.outcome == "undone" or own.is_unhelpful or memory.speaker == USER:
            return own.outcome != "undone" and not own.is_unhelpful
        objects = any(one.request and cues.objects(one.request.first.text) for one in later)
        if objects or own.outcome in ("proposed", "interrupted") or not (own.reply and own.reply.has(memory)):
            return False
        edits = self._memory.searcher.exactly([memory.bank], "entities", [name_key(file)], ["edit"], DEPTH, CANDIDATES)
        return not any(file in one.files and one.said_at > own.ended_at for one in edits)

    def _as_revised(self, conversation: LiveConversation, memory: Memory) -> Memory:
        hits = self._memory.recall(
            conversation.scope.own, memory.text[:150], budget="low", reranker="late", max_tokens=800
        ).hits
        later = {hit.memory.id: hit.revised_by for hit in hits}
        return next((hit.memory for hit in hits if hit.memory.id == later.get(memory.id)), memory)

    def _entries(self, conversation: LiveConversation, found: Sequence[Memory]) -> list[str]:
        hits = [Hit(memory=replace(memory, text=_brief(memory)), score=0, semantic=None, keyword=0) for memory in found]
        checked = self._code.with_caveats(conversation.top, hits) if conversation.top else hits
        return [injection.defused(hit_entry(hit, zone_named(conversation.zone))) for hit in checked]


def _undoing(found: Undoing, file: str, zone: str | None) -> str:
    request, given, verb = found.request, found.reason, "takes back" if found.restored else "may take back"
    counts = (
        ("puts back", found.restored, "removed"),
        ("removes" if found.restored else "changes or removes", found.removed, "added"),
    )
    effects = (f"{does} {count} line{'s' * (count > 1)} that the work {did}" for does, count, did in counts if count)
    lines = [
        f"- This edit of {file} {verb} work of [{request.short_id}]: it {', and '.join(effects)}.",
        f"{request.said_at.astimezone(zone_named(zone)):%Y-%m-%d} {request.origin}: {given.request}",
        given.reason,
        "If that reason still holds, keep that work, or tell the user.",
    ]
    return "\n  ".join(" ".join(one.split()) for one in lines if one)


def _whose(rule: Rule) -> str:
    return f" by {rule.author}, which the user has not confirmed" if rule.author and not rule.confirmed else ""


def _brief(memory: Memory) -> str:
    return shortened(memory.text, LONGEST // 2) if memory.step else excerpt(memory.text, LONGEST)


def _warning(memory: Memory, file: str) -> str:
    """Returns the memory's warning or decision about this very file, if any. A list of changes is neither."""
    name = file.rpartition("/")[2]
    # Where it says `utils.py` and edited `billing/utils.py`, the longer name counts.
    named = [one.removeprefix("./") for one in memory.files if one.rpartition("/")[2] == name]
    fitting = [one for one in named if f"/{file}".endswith(f"/{one}")]
    if not fitting or (file not in named and len(fitting) < len(named)) or memory.form or memory.step:
        return ""
    if memory.kind == "message" and (is_a_report(memory.text) or (memory.speaker == USER and memory.part)):
        return ""
    said = quotable(memory.text)
    is_the_subject = len(memory.files) == 1
    for place, sentence in enumerate(said):
        is_named = name in sentence or (is_the_subject and name in " ".join(said[max(place - 1, 0) : place]))
        is_one_time = sentence.endswith("?") or (memory.speaker == USER and is_one_off(sentence))
        if is_named and cues.warns(sentence) and not is_one_time:
            return " ".join(said[place - (name not in sentence) : place + 2])
    return ""
