"""A decision is told to its last word: at a prompt, through `recall`, and when it is opened."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from backstory.render import markdown
from backstory.service.local import LocalService
from backstory.text.excerpts import excerpt
from backstory.text.passages import count_tokens
from backstory.text.sentences import runs_of_sentences
from tests.world import git

ANALYZE = "connection.execute('ANALYZE')\n"
SLOW = "The orders query is slow in SQLite again, can you look at the query planner?"


def begun(desk, days_ago, branch="main"):
    talk = desk.conversation()
    talk.at, talk.branch = datetime.now(UTC) - timedelta(days=days_ago), branch
    return talk


def added_analyze(desk, branch="main"):
    talk = begun(desk, 9, branch).user("The orders query is slow in SQLite")
    desk.edit(talk, "db.py", "", ANALYZE)
    return desk.stored(talk.assistant("The query planner had no statistics, so the connection setup now runs ANALYZE."))


def recalled(desk, query, **options):
    return LocalService(desk.memory, desk.agents).recall_threads(["shop"], query, folder=str(desk.project), **options)


def test_a_change_comes_with_what_undid_it_though_that_shares_no_word_with_the_prompt(desk):
    added_analyze(desk)
    assert "its lines are in the code now" in desk.prompt(SLOW)
    talk = begun(desk, 8).user("Take that out, it locks everyone out at each start")
    desk.stored(desk.edit(talk, "db.py", ANALYZE, "").assistant("It is gone."))

    for text in (desk.prompt(SLOW), recalled(desk, SLOW)):
        undoing = re.search(r"\[(\w+)\] removed the lines that it added", text)[1]
        assert re.search(rf"now runs ANALYZE.*Then \[{undoing}\].*it locks everyone out", text, re.DOTALL)
        assert "in the code now" not in text


def test_a_proposal_comes_with_its_answer_and_what_is_left_out_is_said(desk):
    talk = desk.told(
        "Could the blog support two comment systems side by side?",
        "Two comment systems would help a migration, a trial or a fallback. Want me to add support for both?",
        *("you're right to doubt it, let's skip it", "Skipped."),
        *("Make the footer smaller", "The footer is smaller.", "Add a favicon", "The favicon is there."),
    )

    block = desk.prompt("Add support for two comment systems to the blog")

    assert block.index("Want me to add support") < block.index("let's skip it")
    assert f"exchanges in conversation {talk.id[:8]} not shown" in block and "favicon" not in block


def test_work_on_a_branch_is_said_to_be_unmerged_until_it_is_squashed_in(desk):
    git(desk.project, "commit", "--allow-empty", "-m", "Start")
    git(desk.project, "switch", "-c", "faster")
    added_analyze(desk, "faster")
    git(desk.project, "add", "-A")
    git(desk.project, "commit", "-m", "Analyze")
    git(desk.project, "switch", "main")
    desk.agents._code.refresh(desk.project, ["shop"])
    assert "it was made on branch faster, which is not merged into this one" in desk.prompt(SLOW)

    git(desk.project, "merge", "--squash", "faster")

    assert "its lines are in the code now" in desk.prompt(SLOW)


def test_a_chore_gets_the_commands_that_worked_and_the_correction(desk):
    talk = begun(desk, 3).user("bump the version and push")
    talk.call("Bash", command="npm version patch").result("Exit code 1\nnpm ERR! not clean", error=True)
    talk.call("Bash", command="make bump PART=patch").result().assistant("The version is bumped to 1.2.4 and pushed.")
    desk.stored(talk.user("You left out the tag, push with --follow-tags").assistant("The tag is pushed too."))

    block = desk.prompt("bump the version and push")

    assert "Ran: `make bump PART=patch`" in block and "--follow-tags" in block and "npm version" not in block


@pytest.mark.parametrize("max_tokens", [60, 200, 1500])
def test_recall_keeps_to_its_budget_and_a_question_reaches_many_conversations(desk, max_tokens):
    for place in ("checkout", "search page", "admin panel", "invoice export", "login form", "newsletter"):
        desk.told(f"The {place} times out", f"The timeout of the {place} came from a missing index. " * 3)

    text = recalled(desk, "Which timeouts have we had?", max_tokens=max_tokens)

    assert 0 < count_tokens(text) <= max_tokens
    assert text.count("- [") == 6 or max_tokens < 1500


def test_an_opened_exchange_leads_on_in_its_conversation_and_on_its_branch(desk):
    first = begun(desk, 3, "sso").user("Add single sign-on").assistant("It is added.")
    request = desk.exchanges(first.user("Drop the SAML part").assistant("Dropped."))[0].first
    desk.stored(begun(desk, 2).user("Fix the footer").assistant("Fixed."))
    later = desk.exchanges(begun(desk, 1, "sso").user("Finish the logout").assistant("Finished."))[0].first

    text = markdown.whole(desk.memory.reading.open("shop", request.id))

    assert "Then user: “Drop the SAML part”" in text and f"goes on in [{later.short_id}]" in text


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("Mask it as *** plus the last four, like ***1234.\nNothing else changes in the card view.", None),
        ("Call f(**kwargs) and g(**options) with src/**/*.py.\nNothing else changes in the loader.", None),
        ("The steps:\n- stop the worker\n- drain the queue", None),
        (
            "**Cause:** the pool leaks sockets.\nAll tests pass.\nThe limit stays at nine.",
            "Cause: the pool leaks sockets. … The limit stays at nine.",
        ),
    ],
)
def test_a_quotation_is_word_for_word(text, quoted):
    assert excerpt(text, 200) == (quoted or " ".join(text.split()))


def test_a_text_is_cut_between_sentences_and_never_after_a_lead_in_or_inside_code():
    parts = [
        "The pool leaks sockets.",
        "Run these in order:\n```\nstop the worker.\nstart it.\n```",
        "Then wait a minute.",
    ]
    text = "\n".join(parts)

    assert [text[start:end] for start, end in runs_of_sentences(text, 12)] == parts


def test_a_thread_goes_on_to_the_last_exchange_that_changed_its_lines(desk):
    added_analyze(desk)
    for days, (request, old, new) in enumerate([("Take that out", ANALYZE, ""), ("Put it back", "", ANALYZE)]):
        desk.stored(desk.edit(begun(desk, 7 - days).user(request), "db.py", old, new).assistant("Done."))

    assert re.search("in the code now.*Take that out.*Put it back", desk.prompt(SLOW), re.DOTALL)


def test_work_that_was_reverted_by_hand_is_said_to_be_gone(desk):
    added_analyze(desk)
    (desk.project / "db.py").write_text("", encoding="utf-8")

    assert "the files that it edited now have none of its lines" in desk.prompt(SLOW)


def test_a_verdict_after_several_turns_of_questions_is_reached(desk):
    turns = ("yes go ahead", "how long will it take?", "which files?", "and who reviews?", "forget it, drop it all")
    offer = "A Redis cache in front of the product search would halve its time. Want me to add it?"
    desk.told("Could we cache the product search?", offer, *(one for text in turns for one in (text, "I see.")))

    assert "forget it, drop it all" in desk.prompt("Add a Redis cache to the product search")
