"""The real Claude Code client, against a mock model."""

import json
import os
import shutil
import subprocess
from contextlib import closing

import pytest

from tests.mock_model import MockModel
from tests.world import git, repository

QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
)
FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
QUESTION = "Extend the retry job so that it also retries failed charges"


@pytest.fixture
def claude(new_world):
    if not shutil.which("claude"):
        assert not os.environ.get("CI"), "CI must install the client."
        pytest.skip("Claude Code is not on PATH: npm install -g @anthropic-ai/claude-code")
    world = new_world()
    world.run("setup", "--yes")
    world.run("stop")
    with closing(MockModel()) as model:

        def converse(prompt, *options, replies=(), cwd=world.project):
            """The first request that the model received."""
            model.requests, model.script = [], list(replies)
            environment = world.environment | dict.fromkeys(QUIET, "1")
            environment |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
            environment |= dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR", "CLAUDE_CODE_TMPDIR"), str(world.root))
            command = [
                "claude",
                "-p",
                prompt,
                "--permission-mode",
                "acceptEdits",
                "--allowedTools",
                "Bash",
                *options,
            ]
            done = subprocess.run(
                command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=120
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return json.dumps(model.requests[0]["messages"])

        converse.world = world
        yield converse


def test_what_one_conversation_was_told_reaches_the_next(claude):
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
