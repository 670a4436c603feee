"""What a prompt is given, and when it is given nothing, in a bank that also holds a project's worth of other talk."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from backstory.core.home import Home
from backstory.memory.engine import owning
from backstory.render import markdown
from backstory.text.routine import is_routine
from benchmarks import sets
from tests.desk import Desk

AUDIT = """I went through the upload service.

## Findings

1. **Thumbnails are never deleted** when their original is, so the bucket grows by 4 GB a week.
2. **The signed link lives for a year**, which lets a former member read new files.
3. **Large videos are read into memory** before they are streamed.

Want me to fix these?"""
WAL_LOG = "\n".join(
    f"2026-03-01T10:00:0{n}Z WARN sqlite: WAL file is {n}00 MB and cannot be reset" for n in range(1, 6)
)


def days_ago(count):
    return datetime.now(UTC) - timedelta(days=count)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quiet")
    with owning(Home(folder / "data")) as memory:
        desk = Desk(memory, folder)
        paths = sets.write_transcripts(sets.read(sets.OWN_PROJECTS[-1]), folder, desk.project)
        desk.agents.recorder.import_transcripts("claude-code", paths, {})
        desk.told(
            WAL_LOG, "A reader held the WAL open, so the checkpoint starved. I closed the cursor.", at=days_ago(40)
        )
        desk.told(
            "The WAL warning again", "Closing it was not enough. I added a nightly WAL truncate.", at=days_ago(30)
        )
        desk.told("Audit the upload service", AUDIT, at=days_ago(3))
        for day in (2, 1):
            desk.told(
                "Tidy the footer", "I removed the fax number.", "commit", "Committed the footer.", at=days_ago(day)
            )
        yield desk


def opened(desk):
    desk.start(talk := desk.conversation())
    return talk


@pytest.mark.parametrize(
    "prompt",
    [
        *("commit", "commit and push, then open a PR", "continue", "yes, go ahead", "fix 6", "option 3"),
        *("Fix the three top items", "Ja, danke", "oui, merci beaucoup", "sí, adelante", "да, спасибо"),
        *(
            "好的，继续",
            "はい、お願いします",
            "네 감사합니다",
            "👍",
            "Danke dir!",
            "спасибо большое",
            "закоммить и запушь",
            "bitte committen",
        ),
    ],
)
def test_a_routine_prompt_gets_nothing(desk, prompt):
    assert desk.prompt(prompt) == ""


@pytest.mark.parametrize(
    "prompt", ["why was it reverted?", "fix the audit items", "提交之前为什么要运行迁移", "bump lodash"]
)
def test_one_word_of_substance_makes_a_first_prompt_more_than_routine(prompt):
    assert not is_routine(prompt, has_begun=False)


@pytest.mark.parametrize(
    "prompt", ["why did we go with option 2 last week?", "fix 2 flaky tests in the payments module"]
)
def test_a_number_does_not_make_a_prompt_routine(prompt):
    assert not is_routine(prompt, has_begun=True)


def test_a_bare_command_is_routine_once_the_conversation_has_begun():
    assert is_routine("all good, run /ship_it", has_begun=True) and not is_routine("/ship_it", has_begun=False)


def test_a_numbered_item_is_this_conversations_own(desk):
    talk = opened(desk)
    desk.prompt("Look over the tram map", talk)

    assert desk.prompt("go with option 2 for the thumbnails and the signed link", talk) == ""


def test_a_new_conversation_finds_the_audit_that_the_briefing_only_names(desk):
    briefing = desk.start(talk := desk.conversation())
    block = desk.prompt("fix the three top items from the audit", talk)

    assert briefing.count("- [") in range(5, 10)
    assert "former member" in block and "read into memory" in block
    assert "Audit the upload service" in briefing and "Thumbnails are never deleted" in block


def test_a_returning_fault_brings_its_fixes_and_not_the_old_log(desk):
    briefing = desk.start(talk := desk.conversation())
    assert "closed the cursor" in briefing + desk.prompt("what did we try for the WAL warning?", talk)
    block = desk.prompt("The WAL warning is back")

    assert "closed the cursor" in block and "nightly WAL truncate" in block
    assert block.count("cannot be reset") <= 1


def test_the_same_question_in_other_words_gets_the_same_card(desk):
    cards = [re.findall(r"^- \[(\w+)\] .*Audit the", desk.prompt(one), re.M) for one in (
        "how long does a signed link live?", "explain how long a signed link lives"
    )]  # fmt: skip

    assert cards[0] == cards[1] != []


def test_a_card_opens_whole_by_its_id_and_so_does_its_conversation(desk):
    [card] = re.findall(r"^- \[(\w+)\] .*Audit the", desk.prompt("why does the upload bucket keep growing?"), re.M)

    whole = markdown.whole(desk.memory.reading.open("shop", card))

    assert AUDIT.replace("\n", "\n  ") in whole
    assert markdown.whole(desk.memory.reading.open("shop", re.search(r"Conversation (\w+)", whole)[1])) == whole


def test_what_was_marked_unhelpful_is_not_given_again(desk):
    desk.told("Which font do the invoices use?", "The invoices use Noto Sans, for the Polish names.", "ok", "Good.")
    question = "what font is on the invoices?"
    [card] = re.findall(r"^- \[(\w+)\] .*Which font", desk.prompt(question), re.M)

    desk.memory.browsing.mark(["shop"], card, "unhelpful")

    assert "Noto Sans" not in desk.prompt(question) + desk.prompt("what did we do today?") + desk.start()


def test_a_fork_is_given_none_of_its_parents_turns(desk):
    parent = desk.told("Rename the ferry layer", "The ferry layer is now `waterways`, in the style sheet too.")
    fork = desk.conversation()
    fork.append(parent.path.read_bytes())
    desk.event("SessionStart", desk.stored(fork), source="fork")

    assert "waterways" not in desk.prompt("what is the ferry layer called now?", fork)
    assert "waterways" in desk.prompt("what is the ferry layer called now?")


@pytest.mark.parametrize(
    ("next_request", "holds"), [("Now the docs", True), ("No, it should retry three times.", False)]
)
def test_a_note_at_a_tool_call_is_dropped_once_the_user_objected(desk, next_request, holds):
    file = f"nats{holds:d}.go"
    desk.told("Add the publisher", f"`{file}` never retries a publish, on purpose.", next_request, "Done.")

    assert ("never retries" in desk.call("Edit", file_path=str(desk.project / file))) is holds


def test_a_note_on_a_file_is_dropped_once_the_file_is_edited_again(desk):
    file = str(desk.project / "cache.go")
    desk.told("Add a cache", "`cache.go` never expires entries, on purpose.")
    assert "never expires" in desk.call("Read", file_path=file)

    desk.stored(desk.conversation().user("Add a TTL").call("Edit", file_path=file).result().assistant("Added."))

    assert desk.call("Read", file_path=file) == ""


def test_a_list_of_changes_is_no_note_on_a_file(desk):
    desk.told("Add the tab", "Changes:\n- **`Tabs.tsx`**: the width is always measured\n- **`App.tsx`**: passes it on")

    assert desk.call("Read", file_path=str(desk.project / "Tabs.tsx")) == ""


def test_a_wrong_option_is_met_with_the_spelling_that_worked_and_nothing_else(desk):
    error = "Exit code 1\nunknown flag: --stat for the diff command"
    talk = desk.conversation().user("Review the PR").call("Bash", command="gh pr diff 12 --stat").result(error, True)
    talk.call("Bash", command="gh pr diff 12 --name-only").result().call("Bash", command="gh pr comment 12").result()
    desk.stored(talk.assistant("The review is posted, and the change looks sound."))

    note = desk.failure("gh pr diff 40 --stat", error)

    assert "--name-only" in note and "comment" not in note and "posted" not in note
