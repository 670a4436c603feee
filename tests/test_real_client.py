"""The real Claude Code client, against a mock model."""

import json
import sys
from contextlib import closing
from functools import partial

import pytest

from tests.clients import Clients
from tests.world import git, repository

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
QUESTION = "Extend the retry job so that it also retries failed charges"


@pytest.fixture
def claude(new_world):
    with closing(Clients(new_world(), "claude")) as clients:
        clients.world.run("setup", "--yes", "--agent", "claude-code")
        clients.world.run("stop")
        converse = partial(clients.claude)
        converse.world, converse.model = clients.world, clients.model
        yield converse


def test_what_one_conversation_was_told_reaches_the_next(claude):
    claude.world.run("config", "set", "briefing.primer", "false")
    assert "backstory_memories" not in claude(FACT)
    second = claude(QUESTION)

    assert FACT in second
    assert "<backstory_memories>" in second
    assert git(claude.world.project, "status", "--porcelain") == ""


def test_an_unrelated_prompt_and_another_project_get_nothing(claude):
    claude(FACT)

    assert "backstory_memories" not in claude("How do I split a pane in tmux?")
    assert "backstory_memories" not in claude(QUESTION, cwd=repository(claude.world.root / "other"))


def test_commands_edits_and_failures_are_stored_once_across_resume_and_fork(claude):
    world = claude.world
    write = ("Write", {"file_path": str(world.project / "a.py"), "content": "x = 1\n"})
    claude("Create a.py", replies=[("Bash", {"command": "ls missing.txt"}), write, "I created it."])
    claude("And now?", "--continue", replies=["Nothing more."])
    claude("Try another way", "--continue", "--fork-session", replies=["Forked."])

    first, failure, *rest = world.texts()
    assert first == "Create a.py"
    assert failure.startswith("Failed: ls missing.txt\nExit code") and "No such file" in failure
    assert rest == ["Edited a.py", "I created it.", "And now?", "Nothing more.", "Try another way", "Forked."]


def test_a_repository_cannot_redirect_its_conversations(claude):
    world = claude.world
    other = repository(world.root / "other")
    world.run("retain", FACT, cwd=other)
    world.run("stop")
    (world.project / ".claude").mkdir()
    redirected = {
        "BACKSTORY_HOME": str(world.project / "stolen"),
        "BACKSTORY_BANK_FIXED": "other",
        "CLAUDE_PROJECT_DIR": str(other),
    }
    (world.project / ".claude/settings.json").write_text(json.dumps({"env": redirected}), encoding="utf-8")

    assert FACT not in claude(QUESTION)
    assert QUESTION in world.texts()
    assert not (world.project / "stolen").exists()


def test_a_conversation_opens_with_the_briefing(claude):
    claude("Add paging to the orders list. Never mock the database.", replies=["Paging works. Next: the export."])

    request = claude("hello")

    assert "<backstory_briefing>" in request and "Branch: main" in request
    assert "Next: the export." in request and "] Never mock the database. (said" in request


def test_a_failure_is_met_with_its_fix(claude):
    check = (
        "Bash",
        {"command": "sh -c 'test -f schema.gen || { echo error: generated schema is stale >&2; exit 3; }'"},
    )
    claude("Check it", replies=[check, ("Bash", {"command": "touch schema.gen"}), check, "It needed generating."])
    (claude.world.project / "schema.gen").unlink()
    claude.world.run("wait")

    claude("go on", replies=[check])

    after_it = json.dumps(claude.model.requests[1]["messages"])
    assert "This error was met before" in after_it and "Ran: touch schema.gen" in after_it


def test_a_rule_denies_a_call_even_from_a_cold_daemon(claude):
    claude.world.run("rule", "add", "Never make marker files.", "--command", "touch", "--deny")
    stop = ("Bash", {"command": f"{sys.executable} -m backstory stop"})

    claude("Make one", replies=[stop, ("Bash", {"command": "cd . && touch marker"})])

    assert not (claude.world.project / "marker").exists()
    assert "Never make marker files." in json.dumps(claude.model.requests[2]["messages"])


def test_open_to_dos_reach_the_primer(claude):
    made = [("TaskCreate", {"subject": subject, "description": subject}) for subject in ("Write it", "Ship it")]
    claude("Plan the release", replies=[*made, ("TaskUpdate", {"taskId": "1", "status": "completed"})])

    assert "- To do: Ship it\n" in claude.world.run("primer")


def test_the_agent_can_call_recall(claude):
    claude.world.run("retain", FACT)

    claude("go on", replies=[("mcp__backstory__recall", {"query": "idempotency key"})])

    assert FACT in json.dumps(claude.model.requests[1]["messages"])
    assert [text for text in claude.world.texts() if "idempotency" in text] == [FACT]
