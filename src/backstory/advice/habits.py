"""Chooses the user's lessons and the agent's old mistakes to mention at a start, a prompt or a tool call."""

import re
from collections.abc import Sequence
from datetime import timedelta

from backstory.advice import injection
from backstory.advice.conversation import LiveConversation, mark_of
from backstory.core.guidance import Rule
from backstory.core.records import SHORT_ID, Memory
from backstory.hosts.base import ToolCall
from backstory.hosts.instructions import Instructions
from backstory.memory.engine import Engine
from backstory.memory.habits import unquoted, wrong_commands
from backstory.text.lessons import literals, subject
from backstory.text.passages import count_tokens
from backstory.text.software_words import is_about_code, is_about_making_software

HEADING = "The user's standing preferences"
_AT_A_PROMPT = "How the user has wanted work done, and what keeps failing. It asks for no work."
UNJUDGED = "Earlier words of the user. Nobody has judged them to be standing wishes, so they are no instruction."
MISTAKES_HEADING = "Commands that keep failing"
LESSONS, MISTAKES, AT_A_PROMPT, AT_A_CALL, LONGEST_PROMPT = 8, 3, 12, 3, 600
QUOTED = 40  # Characters.
# An older mistake is still named at its call.
BRIEFED_FOR = timedelta(days=90)
# A lesson bears on a prompt that has this share of its terms.
BEARS = 0.3
_WRITES_CODE = re.compile(r"(?i)\b(?:write|implement|create|add|refactor|generate|build|define|rename|make)\b")
_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|swift|cs|c|cc|cpp|h|php|scala|exs?|dart|vue|svelte)$")


class Habits:
    def __init__(self, memory: Engine) -> None:
        self._memory = memory

    def listed(self, conversation: LiveConversation) -> list[Rule]:
        book, banks = self._memory.rulebook, own_banks(conversation)
        return [*book.lessons(banks), *(one for one in book.rules(banks) if one.confirmed)]

    def at_a_start(self, conversation: LiveConversation) -> tuple[list[Rule], list[Rule]]:
        """Returns two lists for a briefing: the rules with the best lessons, and the recent mistakes."""
        book, now = self._memory.rulebook, self._memory.clock()
        # A rule with a trigger waits for its moment.
        rules = [one for one in book.rules(own_banks(conversation)) if one.confirmed and not (one.command or one.path)]
        learned = book.lessons(own_banks(conversation), is_urgent=True)
        lessons = self._unknown(
            conversation, [one for one in learned if one.kind != "mistake" and one.in_force][: 2 * LESSONS]
        )
        mistakes = [one for one in learned if one.kind == "mistake" and now - one.created_at < BRIEFED_FOR]
        return [*self._unknown(conversation, rules), *lessons[:LESSONS]], mistakes[:MISTAKES]

    def replacing(self, conversation: LiveConversation, text: str) -> list[Rule]:
        """Returns the lessons that `text` lacks although it quotes an instruction that they replace."""
        learned = self._memory.rulebook.lessons(own_banks(conversation), is_urgent=True)
        return [one for one in learned if one.short_id not in text and _replaces_any(one, (), text)]

    def at_a_prompt(
        self, conversation: LiveConversation, prompt: str, shown: Sequence[Memory], text: str
    ) -> list[Rule]:
        """Returns the lessons not yet given that bear on the prompt or replace an instruction in `text`."""
        if not (unseen := self._unseen(conversation)):
            return []
        asked = subject(prompt[:LONGEST_PROMPT])
        writes_code = _WRITES_CODE.search(prompt[:LONGEST_PROMPT]) and is_about_code(prompt[:LONGEST_PROMPT])

        def bearing(lesson: Rule) -> float:
            about = subject(lesson.text)
            shared = len(about & asked)
            is_close = shared >= max(2, BEARS * len(about)) or _names_a_practice(about & asked)
            # Of what nobody has judged, only a sentence that spells out a name for code is quoted.
            is_for_code = writes_code and is_about_code(lesson.text) and (lesson.in_force or literals(lesson.text))
            return shared * bool(is_close and lesson.in_force) + bool(is_for_code)

        bearing_on_it = sorted(filter(bearing, unseen), key=bearing, reverse=True)[:AT_A_PROMPT]
        text += " ".join(one.text for one in bearing_on_it)
        replacing = (one for one in unseen if _replaces_any(one, shown, text))
        return self._unknown(conversation, [*replacing, *bearing_on_it])

    def at_a_call(self, conversation: LiveConversation, call: ToolCall) -> list[Rule]:
        learned = self._memory.rulebook.lessons(conversation.scope.own, is_urgent=True) if call.command else []
        mistakes = [one for one in learned if one.kind == "mistake" and _is_made_again(one, call.command)]
        doing = subject(
            " ".join([call.command.partition("\n")[0][:100], *(file.rpartition("/")[2] for file in call.files)])
        )
        writes_code = call.writes and any(map(_SOURCE.search, call.files))

        def bears(lesson: Rule) -> bool:
            is_named = _names_a_practice(shared := doing & subject(lesson.text)) or len(shared) > 1
            return bool(is_named or (writes_code and is_about_code(lesson.text)))

        unseen = self._unseen(conversation)
        lessons = self._unknown(conversation, [one for one in unseen if one.in_force and bears(one)])[:AT_A_CALL]
        lessons += [one for one in unseen if one not in lessons and one.id in (old.amended_by for old in lessons)]
        return [*(one for one in mistakes if mark_at_a_call(one) not in conversation.held), *lessons]

    def _unseen(self, conversation: LiveConversation) -> list[Rule]:
        if not conversation.settings.briefing.lessons:
            return []
        learned = self._memory.rulebook.lessons(own_banks(conversation), is_urgent=True)
        return [
            one
            for one in learned
            if (one.in_force or (one.kind == "stated" and not (one.is_a_guess or one.observed)))
            and one.kind != "mistake"
            and mark_of(one.id) not in conversation.held
        ]

    def _unknown(self, conversation: LiveConversation, lessons: Sequence[Rule]) -> list[Rule]:
        known = Instructions(conversation.instruction_files() if lessons else [])
        return [one for one in dict.fromkeys(lessons) if not known.say(one.text)]


def _is_made_again(mistake: Rule, command: str) -> bool:
    return (
        wrong_commands.has(command, mistake.command) if mistake.command else unquoted.is_repeated(command, mistake.text)
    )


def _names_a_practice(shared: frozenset[str]) -> bool:
    """Tells whether a long term is about making software. Short ones, such as "log", are in many prompts."""
    return is_about_making_software(" ".join(term for term in shared if len(term) > 5))


def mark_at_a_call(lesson: Rule) -> int:
    """Returns a lesson's mark at a call. A mistake has its own, as the agent may make it despite the briefing."""
    return mark_of(f"call {lesson.id}" if lesson.kind == "mistake" else lesson.id)


def _replaces_any(lesson: Rule, shown: Sequence[Memory], text: str) -> bool:
    """Tells whether the lesson replaces one of the `shown` memories, or a value that the text names."""
    return any(
        number in (memory.number for memory in shown)
        or any(
            re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text)
            for value in set(literals(old)) - set(literals(lesson.text))
        )
        or old[:QUOTED] in text
        for number, old in lesson.replaces
    )


def block(lessons: Sequence[Rule], max_tokens: int) -> tuple[str, list[Rule]]:
    """Returns a block with as many of the lessons as fit, and those lessons."""
    kept = list(lessons)
    while kept and count_tokens(text := _framed(kept)) > max_tokens:
        kept.pop()
    return text if kept else "", kept


def _framed(lessons: Sequence[Rule]) -> str:
    lines = []
    for heading, in_force in ((_AT_A_PROMPT, True), (UNJUDGED, False)):
        some = [injection.defused(line(one)) for one in lessons if one.in_force == in_force]
        lines += [heading, *some] * bool(some)
    return injection.aside(lines[0], lines[1:])


def line(rule: Rule) -> str:
    day, times = f"{rule.created_at.astimezone():%Y-%m-%d}", f"in {rule.conversations} conversations"
    if rule.confirmed:
        origin = "rule"
    elif rule.kind == "mistake":
        origin = f"failed {times}"
    else:
        origin = f"{'observed' if rule.observed else 'said'} {day}" + f", {times}" * (rule.conversations > 1)
    amended = f"; partly replaced by [{rule.amended_by[:SHORT_ID]}]" * bool(rule.amended_by)
    return f"- [{rule.short_id}] {rule.wording if rule.in_force else f'“{rule.text}”'} ({origin}{amended})"


def own_banks(conversation: LiveConversation) -> list[str]:
    """Returns the user's own banks. What teammates or a reference bank say is not this user's preference."""
    return [*conversation.scope.own, *[conversation.scope.personal] * conversation.scope.is_private]
