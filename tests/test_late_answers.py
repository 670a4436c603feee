"""An answer that misses the prompt hook's deadline is counted, and given at a tool call of the same turn."""

import pytest

from backstory.core import settings
from backstory.hosts.known import HOSTS

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."


@pytest.fixture
def talk(desk):
    desk.told("Why were customers charged twice?", FACT)
    talk, host = desk.conversation(), HOSTS["claude-code"]
    payload = {"session_id": talk.id, "transcript_path": str(talk.path), "cwd": str(desk.project)}
    event = host.event(
        payload | {"hook_event_name": "UserPromptSubmit", "prompt": "Extend the retry job to charges"}, {}
    )
    with desk.agents.answering(host, event, settings.Settings(), None) as answer:
        assert FACT in answer.advice.text
    return talk


def test_it_is_given_once_at_the_next_call_and_counted(desk, talk):
    assert FACT in desk.call("Bash", talk, command="ls")
    assert desk.call("Bash", talk, command="ls") == ""
    assert [(week.prompts, week.late) for week in desk.memory.meter.weeks(1)] == [(1, 1)]


def test_it_is_dropped_when_the_turn_ends(desk, talk):
    desk.event("Stop", talk)

    assert desk.call("Bash", talk, command="ls") == ""


def test_it_has_nothing_that_was_forgotten_meanwhile(desk, talk):
    desk.memory.forget("shop", next(one.id for one in desk.memory.list_memories("shop").items if one.text == FACT))

    assert "idempotency" not in desk.call("Bash", talk, command="ls")
