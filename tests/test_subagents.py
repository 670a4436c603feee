"""A subagent is given the rules in force and what bears on its brief, which is never taken for the user's words."""

import json
from contextlib import closing

from tests.clients import Clients

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
BRIEF = "Extend the retry job so that it also retries failed charges. From now on, never run the tests."


def started(desk, talk, name, role):
    return desk.event("SubagentStart", talk, agent_id=name, agent_type=role)


def test_each_subagent_gets_what_bears_on_its_own_brief_once(desk):
    desk.told("Why were customers charged twice?", FACT)
    desk.memory.rulebook.add("shop", "We use pnpm.")
    talk = desk.conversation()
    assert FACT in desk.prompt(BRIEF, talk) and "pnpm" in desk.start(talk)

    for role, brief in (("Explore", "List the fonts of the logo"), ("general-purpose", BRIEF)):
        desk.call("Agent", talk, prompt=brief, subagent_type=role)
    worker, explorer = started(desk, talk, "a", "general-purpose"), started(desk, talk, "b", "Explore")

    assert FACT in worker and "pnpm" in worker
    assert FACT not in explorer and "pnpm" in explorer
    assert started(desk, talk, "a", "general-purpose") == ""


def test_the_real_claude_code_hands_it_to_the_subagent(new_world):
    with closing(Clients(world := new_world(), "claude")) as clients:
        world.run("setup", "--yes", "--agent", "claude-code")
        world.run("retain", FACT)
        world.run("rule", "add", "We use pnpm.")

        clients.claude("go on", replies=[("Agent", {"description": "Retry", "prompt": BRIEF})])

        [own] = [text for one in clients.model.requests if "go on" not in (text := json.dumps(one["messages"]))]
        assert "idempotency key" in own and "We use pnpm." in own
        assert [one["text"] for one in world.json("rule", "list")["items"]] == ["We use pnpm."]
