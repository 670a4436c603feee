"""What line marks are for: a word at the edit that undoes something, and `why` through a squash or a rebase."""

from datetime import UTC, datetime, timedelta

import pytest

from backstory.core import settings
from backstory.hosts.known import HOSTS
from backstory.render import markdown
from tests.world import git

CONFIG = "import os\nSTARTUP_DEADLINE_SECONDS = 10\nRETRIES_ON_FAILURE = 3\n"
REASON = "I raised the deadline in config.py because a cold import takes 40 s, and each retry began it again."
PATCH = "*** Update File: config.py\n@@\n-STARTUP_DEADLINE_SECONDS = 60\n+STARTUP_DEADLINE_SECONDS = 10\n"


def commit(desk, message, *options):
    git(desk.project, "add", "-A")
    git(desk.project, "commit", "-m", message, *options)


@pytest.fixture
def talk(desk):
    (desk.project / "config.py").write_text(CONFIG, encoding="utf-8")
    commit(desk, "Start", f"--date={datetime.now(UTC) - timedelta(days=90)}")
    talk = desk.conversation()
    talk.at = datetime.now(UTC) - timedelta(days=40)
    desk.edit(talk.user("Startup takes five minutes"), "config.py", "= 10", "= 60")
    desk.edit(talk, "banner.py", "", "GREETING_ON_START = 'hello'\n")
    return desk.stored(talk.assistant(f"- In banner.py the greeting is short because logs must not wrap.\n- {REASON}"))


def edit(desk, old, new, transcript=None):
    return desk.call("Edit", transcript, file_path=str(desk.project / "config.py"), old_string=old, new_string=new)


def why(desk, target="config.py:2"):
    return markdown.why(desk.agents.why(str(desk.project), target))


def test_an_edit_that_sets_a_value_back_is_told_the_reason_once(desk, talk):
    note = edit(desk, "60", "10", later := desk.conversation())

    assert "puts back 1 line that the work removed" in note and "Startup takes five minutes" in note
    assert REASON in note and "greeting" not in note
    assert edit(desk, "60", "10", later) == ""


def test_so_is_one_that_removes_the_fix_or_rewrites_the_file(desk, talk):
    assert "removes 1 line that the work added" in edit(desk, "= 60", "= 15")
    assert "puts back" in desk.call("Write", file_path=str(desk.project / "config.py"), content=CONFIG)


def test_other_edits_and_a_conversations_own_get_nothing(desk, talk):
    whole = (desk.project / "config.py").read_text(encoding="utf-8")

    assert "This edit" not in edit(desk, "60", "10", talk)
    assert "This edit" not in edit(desk, whole, whole.replace("= 3", "= 4"))
    assert "This edit" not in desk.call("Write", file_path=str(desk.project / "config.py"), content=f"{whole}X = 1\n")


def test_what_was_forgotten_is_not_told(desk, talk):
    desk.memory.forgetting.forget_document("shop", talk.id)

    assert edit(desk, "60", "10") == "" and "five minutes" not in why(desk)


@pytest.mark.parametrize(
    ("host", "event", "tool", "given"),
    [
        ("codex", "PreToolUse", "apply_patch", {"command": PATCH}),
        ("gemini", "AfterTool", "replace", {"file_path": "config.py", "old_string": "= 60", "new_string": "= 10"}),
        ("opencode", "AfterTool", "edit", {"filePath": "config.py", "oldString": "= 60", "newString": "= 10"}),
    ],
)
def test_other_hosts_are_told_before_the_edit_or_just_after_it(desk, talk, host, event, tool, given):
    if event == "AfterTool":
        (desk.project / "config.py").write_text(CONFIG, encoding="utf-8")
    payload = {"hook_event_name": event, "session_id": "s", "cwd": str(desk.project), "transcript_path": None}
    call = HOSTS[host].event(payload | {"tool_name": tool, "tool_input": given}, {})

    with desk.agents.answering(HOSTS[host], call, settings.load(desk.memory.home.settings), "UTC") as answer:
        assert "puts back 1 line" in answer.advice.text


def test_why_finds_a_line_that_was_committed_weeks_later_and_squashed(desk, talk):
    git(desk.project, "switch", "-c", "work")
    commit(desk, "wip")
    git(desk.project, "switch", "main")
    git(desk.project, "merge", "--squash", "work")
    commit(desk, "Release 2")
    git(desk.project, "mv", "config.py", "limits.py")
    commit(desk, "Rename")

    text = why(desk, "limits.py:2")

    assert "Release 2" in text and REASON in text and "Likely" not in text and "greeting" not in text


def test_a_line_typed_by_hand_is_not_put_down_to_the_agents_edit_beside_it(desk):
    talk = desk.conversation().user("Startup takes five minutes")
    desk.stored(desk.edit(talk, "config.py", "", CONFIG).assistant(REASON))
    (desk.project / "config.py").write_text(f"{CONFIG}THEME_COLOUR = 'green'\n", encoding="utf-8")
    commit(desk, "Both")

    assert "No conversation on record made it" in why(desk, "config.py:4")


def test_why_needs_neither_the_file_of_ignored_revisions_nor_the_history(desk, talk):
    commit(desk, "Wait longer")
    git(desk.project, "config", "blame.ignoreRevsFile", ".git-blame-ignore-revs")
    assert "Wait longer" in why(desk) and "cannot" not in why(desk)

    git(desk.project, "commit", "--allow-empty", "-m", "Unrelated")
    (desk.project / ".git/shallow").write_text(git(desk.project, "rev-parse", "HEAD"), encoding="utf-8")

    assert REASON in why(desk) and "Unrelated" not in why(desk)


def test_why_does_not_credit_a_commit_to_an_edit_that_only_put_its_line_back(desk):
    (desk.project / "config.py").write_text(CONFIG, encoding="utf-8")
    commit(desk, "Start", f"--date={datetime.now(UTC) - timedelta(days=90)}")
    for request, old, new in (("Wait longer", "= 10", "= 60"), ("No, put it back", "= 60", "= 10")):
        desk.stored(desk.edit(desk.conversation().user(request), "config.py", old, new).assistant("Done."))

    assert "put it back" not in why(desk)


def test_a_comment_added_to_a_fix_takes_nothing_back(desk, talk):
    assert "This edit" not in edit(desk, "= 60", "= 60  # seconds")
