"""Answers a prompt that asks for a stand-up, for some days' work, or for what is still open."""

from dataclasses import replace
from datetime import datetime, time, timedelta

from backstory.advice import injection
from backstory.advice.conversation import LiveConversation
from backstory.core.history import Recap
from backstory.memory.engine import Engine
from backstory.render import markdown
from backstory.text import cues
from backstory.text.dates import mentions, zone_named
from backstory.text.passages import count_tokens
from backstory.text.terms import telling_terms

LONGEST_PROMPT, MOST, OPEN_FOR = 160, 30, timedelta(days=14)
# With fewer conversations than this, their cards say more than a recap would.
FEWEST = 5


def at_a_prompt(memory: Engine, conversation: LiveConversation, prompt: str) -> str:
    if len(prompt) > LONGEST_PROMPT:
        return ""
    now, zone = conversation.now or memory.clock(), zone_named(conversation.zone)
    named, only_open = [one for one in mentions(prompt, now, zone) if one.start <= now], cues.asks_what_is_open(prompt)
    if is_asked := cues.asks_for_a_stand_up(prompt) or (only_open and (named or not conversation.has_begun)):
        since = now - OPEN_FOR if only_open else _last_working_day(memory, conversation, now)
        period = (
            (named[0].start, named[0].end) if named and (only_open or "today" not in prompt.lower()) else (since, now)
        )
    elif named and cues.asks_about_the_past(prompt) and _names_no_subject(prompt, named[0].span):
        period = named[0].start, named[0].end
    else:
        return ""
    found = memory.history.recap(conversation.scope.own, *period, conversation.zone, MOST, only_open)
    found = replace(found, works=tuple(one for one in found.works if one.conversation != conversation.id))
    if not (found.works or found.others) or (len(found.works) < FEWEST and not is_asked):
        return ""
    return _fitted(found, conversation, only_open)


def _names_no_subject(prompt: str, span: tuple[int, int]) -> bool:
    return cues.RECAP_TERMS.issuperset(telling_terms(prompt[: span[0]] + prompt[span[1] :]))


def _last_working_day(memory: Engine, conversation: LiveConversation, now: datetime) -> datetime:
    zone = zone_named(conversation.zone)
    midnight = datetime.combine(now.astimezone(zone).date(), time(), zone).astimezone(zone)
    latest = memory.history.recap(conversation.scope.own, midnight - OPEN_FOR, midnight, conversation.zone, 1).works
    return midnight - timedelta(days=(midnight.date() - latest[0].at.astimezone(zone).date()).days if latest else 1)


def _fitted(found: Recap, conversation: LiveConversation, only_open: bool) -> str:
    """Returns the recap in full if it fits, or else with a line for each entry, or else without the earliest."""
    room, is_brief = min(conversation.settings.recall.max_tokens, injection.HOST_CAP // 5), False
    while found.works or found.others:
        text = markdown.recap(found, zone_named(conversation.zone), is_brief=is_brief, only_open=only_open)
        if count_tokens(block := injection.aside(injection.PREAMBLE, [injection.defused(text)])) <= room:
            return block
        if is_brief and found.others:
            found = replace(found, others=found.others[:-1])
        elif is_brief:
            found = replace(found, works=found.works[:-1], more=found.more + 1)
        is_brief = True
    return ""
