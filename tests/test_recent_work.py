"""A piece of work is told by its title, its commits and its end, and is open only until something takes it up."""

from datetime import UTC, datetime, timedelta

import pytest

from backstory.advice import why
from backstory.capture.commit_screen import CommitScreen
from backstory.render import markdown


def begun(desk, hours_ago):
    talk = desk.conversation()
    talk.at = datetime.now(UTC) - timedelta(hours=hours_ago)
    return talk


def recap(desk):
    now = datetime.now(UTC)
    return markdown.recap(desk.memory.history.recap(["shop"], now - timedelta(days=7), now, "UTC", 30))


def committed(talk, subject):
    talk.user("commit").call("Bash", command=f"git commit -m '{subject}'").result(f"[main 1a2b3c4] {subject}")
    return talk.assistant("Commit created successfully!")


def test_work_goes_by_its_hosts_title_its_commit_and_its_pull_request(desk):
    talk = desk.edit(begun(desk, 3).user("the list is too long"), "orders.py", "", "PAGE_SIZE = 50\n")
    committed(talk.assistant("| File | Change |\n|---|---|\n| orders.py | paged |"), "Page the orders")
    desk.stored(talk.row("ai-title", aiTitle="Paging for orders").row("pr-link", prUrl="https://example.com/pull/7"))

    for text in (recap(desk), desk.start()):
        assert "Paging for orders" in text and "Committed: Page the orders" in text and "/pull/7" in text
        assert "successfully" not in text and "|" not in text


def test_a_plan_and_the_conversation_that_implements_it_are_one(desk):
    plan = begun(desk, 3).user("Plan how to page the orders")
    plan.call("Write", file_path=str(desk.folder / ".claude/plans/quiet-otter.md"), content="# Plan").result()
    plan.at += timedelta(minutes=1)
    desk.stored(plan.user("[Request interrupted by user for tool use]"))
    details = f"If you need specific details from before exiting plan mode, read the full transcript at: {plan.path}"
    talk = begun(desk, 2).user(f"Implement the following plan:\n\n# Plan: Page the orders list\n\nUse 50.\n\n{details}")
    desk.stored(desk.edit(talk, "orders.py", "", "PAGE_SIZE = 50\n").assistant("The orders come in pages of fifty."))

    for text in (recap(desk), desk.start().partition("## Git")[0]):
        assert text.count("- [") == 1 and "Page the orders list" in text
        assert "interrupted" not in text and "otter" not in text


@pytest.mark.parametrize(
    ("later", "is_open"), [("Tidy the footer", True), ("Now fix the low-severity findings", False)]
)
def test_what_was_put_off_is_open_until_a_later_request_names_it(desk, later, is_open):
    reply = "I fixed the two serious ones. The low-severity items are still open."
    desk.stored(begun(desk, 5).user("Fix what the upload audit found").assistant(reply))
    desk.stored(begun(desk, 2).user(later).assistant("That is done too. Would you like anything changed?"))

    for text in (recap(desk), desk.start()):
        assert text.count("Open: ") == text.count("Open: The low-severity items are still open.") == is_open


def test_setup_has_a_line_to_explain(desk):
    talk = desk.edit(begun(desk, 1).user("Startup is slow"), "config.py", "", "import os\nDEADLINE_SECONDS = 60\n")
    desk.stored(talk.assistant("The deadline is 60 s because a cold import takes 40."))

    found = why.of_a_recent_line(desk.memory, CommitScreen(desk.project), ["shop"], desk.project)

    assert (found.file, found.line) == ("config.py", 2) and "cold import" in found.changes[0].reasons[0].reason
