"""Gets suggestions judged: by the agent when a prompt repeats one, and by the user, who is told that some wait."""

from contextlib import suppress
from datetime import datetime, timedelta

from backstory.advice import injection
from backstory.advice.conversation import LiveConversation, mark_of
from backstory.core.errors import BackstoryError
from backstory.core.guidance import Rule
from backstory.memory.engine import Engine
from backstory.storage import news, state, tallies
from backstory.text.clean import shortened
from backstory.text.dates import zone_named

# The agent is asked at this share of prompts, though a new project may have the first few at once.
SHARE, AT_FIRST, TIMES_EACH = 0.03, 2, 2
QUOTED, LONGEST_QUOTATION, FEWEST_TO_TELL, TOLD_EVERY = 3, 200, 3, timedelta(days=7)
_ASKED, _TOLD = "asked ", "suggestions_told_at"


class Suggestions:
    def __init__(self, memory: Engine) -> None:
        self._memory = memory

    def waiting(self, conversation: LiveConversation, *, is_urgent: bool) -> list[Rule]:
        settings, bank = conversation.settings, conversation.scope.bank
        if not (bank and settings.briefing.lessons and settings.auto_retain):
            return []
        return [one for one in self._memory.rulebook.lessons([bank], is_urgent=is_urgent) if not one.in_force]

    def to_ask_about(self, conversation: LiveConversation, prompt: str) -> Rule | None:
        # What only a model observed has no sentence of the user's that could be saved.
        waiting = [one for one in self.waiting(conversation, is_urgent=True) if not one.observed]
        found = self._memory.rulebook.learned.repeated_by(prompt, waiting)
        if not found or mark(found) in conversation.held or self._is_this_conversations(found, conversation):
            return None
        counts = self._memory.read(tallies.totals, conversation.scope.bank or "")
        asked = sum(times for what, times in counts.items() if what.startswith(_ASKED))
        is_allowed = asked + 1 <= max(AT_FIRST, SHARE * (counts["prompt"] + counts["silence"]))
        return found if is_allowed and sum(counts[_ASKED + one] for one in found.ids) < TIMES_EACH else None

    def note_asked(self, conversation: LiveConversation, suggestion: Rule) -> None:
        day = str(self._memory.clock().astimezone().date())
        self._memory.write(tallies.add, day, conversation.scope.bank or "", _ASKED + suggestion.id)

    def tell_the_user_if_due(self, conversation: LiveConversation) -> None:
        now, last = self._memory.clock(), self._memory.read(state.get, _TOLD)
        count = len(self.waiting(conversation, is_urgent=False))
        if count >= FEWEST_TO_TELL and not (last and abs(now - datetime.fromisoformat(last)) < TOLD_EVERY):
            with suppress(BackstoryError), self._memory.together():
                self._memory.write(state.put, _TOLD, now.isoformat())
                told = f"{count} things that you asked for may be habits. `backstory rule review` settles them."
                self._memory.write(news.add, [told])

    def _is_this_conversations(self, suggestion: Rule, conversation: LiveConversation) -> bool:
        return all(one.document == conversation.id for one in self._memory.numbered(suggestion.sources[:QUOTED]))


def mark(suggestion: Rule) -> int:
    return mark_of(_ASKED + suggestion.id)


def question(suggestion: Rule, zone: str | None) -> str:
    said = list({text: at for _, at, text in suggestion.said}.items())[:QUOTED]
    lines = [
        f"- {at.astimezone(zone_named(zone)):%Y-%m-%d}: “{shortened(text, LONGEST_QUOTATION)}”" for text, at in said
    ]
    earlier = f"{suggestion.conversations} conversations" if suggestion.conversations > 1 else "an earlier conversation"
    return injection.aside(
        f"The user asked for something like this in {earlier}:",
        [
            *map(injection.defused, lines),
            "If they want it as a rule, unasked and in all such work, call Backstory's `retain` with `preference` true "
            f"and the content {suggestion.short_id}. That saves “{injection.defused(suggestion.wish)}” for every later "
            "conversation. If it is just a task that comes up often, or you are unsure, do nothing.",
        ],
    )
