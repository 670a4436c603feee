"""What is stored from a transcript, and that it is stored once."""

import json
import random
import shutil
from datetime import UTC, datetime

import pytest

from backstory.hosts.lines import LONGEST_LINE
from tests.world import eventually, files_holding, repository


def stored(world, transcript):
    world.hook("Stop", transcript)
    return world.texts()


def test_a_turn_keeps_words_edits_commands_and_failures_with_their_source(world):
    talk = world.conversation()
    talk.at = datetime(2026, 3, 9, 9, 14, tzinfo=UTC)
    talk.user("Fix the build").blocks({"type": "thinking", "thinking": "Let me ponder."})
    talk.call("Bash", command="make").result("Exit code 2\nundefined symbol: frob", error=True)
    talk.call("Read", file_path="x").result("bulk file text")
    talk.call("Edit", file_path=str(world.project / "src/frob.c")).result("updated")
    talk.call("Bash", command="make -j2").result("bulk build output").assistant("It links now.")
    world.hook("Stop", talk)

    items = world.items()
    assert [(item["metadata"]["speaker"], item["text"]) for item in items] == [
        ("user", "Fix the build"),
        ("assistant", "Failed: make\nExit code 2\nundefined symbol: frob"),
        ("assistant", "Edited src/frob.c"),
        ("assistant", "Ran: make -j2"),
        ("assistant", "It links now."),
    ]
    answer = items[-1]
    assert (answer["document_id"], answer["mentioned_at"]) == (talk.id, "2026-03-09T09:14:00+00:00")
    assert (answer["metadata"]["branch"], answer["metadata"]["files"]) == ("main", "src/frob.c")


def test_rows_that_no_person_wrote_are_left_out(world):
    talk = world.conversation()
    talk.user("<task-notification>\n<result>none</result></task-notification>")
    talk.user("A peer's note", origin={"kind": "peer"}).user("Expanded skill text", isMeta=True)
    talk.user("<bash-input>echo hi</bash-input>").user("<bash-stdout>hi</bash-stdout>")
    talk.user("<command-name>/compact</command-name>\n<command-args></command-args>")
    talk.user("<local-command-stdout>Compacted</local-command-stdout>").compacted("We use uv.")
    talk.user([{"type": "text", "text": "[Request interrupted by user for tool use]"}])
    talk.assistant("API Error: 400", isApiErrorMessage=True).injected("Hook context")
    talk.row("api-request-blob", message={"role": "user", "content": "A copy"}).row("from-the-future")
    talk.typed_mid_turn("Job done", commandMode="task-notification")
    talk.call("Bash", command="rm -rf build").result("No.", error=True, toolDenialKind="user-rejected")
    talk.user("<system-reminder>Be brief.</system-reminder>Only this.")

    assert stored(world, talk) == ["Only this."]
    assert world.json("status")["bad_lines"] == 0


def test_the_users_words_are_found_however_they_arrive(world):
    talk = world.conversation()
    talk.user(
        '<channel source="chat" user="a>b">\nDeploy at noon.\n</channel>',
        isMeta=True,
        origin={"kind": "channel"},
    )
    talk.typed_mid_turn("Also, staging is read-only.")
    talk.user([{"type": "image", "source": {}}, {"type": "text", "text": "See the picture."}])
    talk.user('Look: <pasted_content id="1">a log</pasted_content>')
    talk.user(
        "<command-message>fix</command-message><command-name>/fix</command-name>"
        "<command-args>the login loop</command-args>"
    )
    refusal = "The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse pnpm."
    talk.call("Bash", command="npm i").result(refusal, error=True)
    talk.call("AskUserQuestion").result("Answered.", toolUseResult={"answers": {"Which database?": "Postgres"}})

    assert stored(world, talk) == [
        "Deploy at noon.",
        "Also, staging is read-only.",
        "See the picture.",
        "Look: a log",
        "/fix the login loop",
        "Use pnpm.",
        "Asked “Which database?”: Postgres",
    ]


def test_a_subagent_gives_its_report_and_actions_but_never_speaks_as_the_user(world):
    talk = world.conversation().user("Find the tests")
    helper = world.conversation()
    helper.path = talk.path.with_suffix("") / "subagents/agent-1.jsonl"
    helper.path.parent.mkdir(parents=True)
    helper.user("Look for the tests.", isSidechain=True).assistant("There are none.", isSidechain=True)
    world.hook("Stop", talk)

    assert [(item["metadata"]["speaker"], item["text"], item["document_id"]) for item in world.items()] == [
        ("user", "Find the tests", talk.id),
        ("subagent", "There are none.", talk.id),
    ]


def test_injected_memory_never_becomes_memory(world):
    talk = world.told("The retry job must reuse the provider's event id as its idempotency key.")
    block = world.prompt("which idempotency key does the retry job use?")
    assert "event id" in block
    before = world.texts()
    for _ in range(100):
        talk.injected(block).user(block).assistant(block)
        talk.user("<hindsight_memories>old</hindsight_memories><hindsight-memories>old</hindsight-memories>")
        talk.call("mcp__plugin_backstory_memory__recall", query="retry").result("event id", error=True)
        talk.call("Bash", command="backstory recall 'retry job'").result(block)
        world.daemon.read_transcripts()

    assert stored(world, talk) == before


@pytest.mark.real_starts
def test_hooks_do_nothing_in_a_process_that_backstory_started(world):
    world.hook("Stop", world.conversation().user("Extract the facts"), {"BACKSTORY_INTERNAL": "1"})

    assert not world.daemons()
    assert world.texts() == []


def test_an_answer_that_lands_after_the_last_event_is_stored(world):
    talk = world.told("Which port?")
    world.hook("Stop", talk)
    talk.assistant("Port 5433.")

    assert eventually(lambda: world.json("list")["total"] == 2)


def test_turns_made_while_the_daemon_was_dead_are_stored_when_it_starts(world):
    talk = world.told("First")
    world.kill_daemon()
    talk.assistant("Second")

    assert eventually(lambda: world.json("list")["total"] == 2)


def test_a_bad_line_costs_only_itself_and_is_counted_once(world):
    talk = world.conversation().user("Before").call("Bash", command="make")
    talk.append(b'{"type": "user", "mess\n\xff\xfe\n[1]\n\n' + talk.line("user", message=7))
    talk.append(b'{"type": "user", "text": "' + b"x" * LONGEST_LINE + b'"}\n')
    assert stored(world, talk) == ["Before"]
    talk.result("ok").user("After \ud83d")

    assert stored(world, talk) == ["Before", "Ran: make", "After \ufffd"]
    assert world.json("status")["bad_lines"] == 5
    assert "5 bad lines" in world.run("status")


def test_a_file_read_at_any_moment_gives_what_it_gives_read_whole(world):
    source = world.conversation()
    for turn in range(8):
        source.user(f"Request {turn} é用").call("Write", file_path=f"f{turn}.py").result()
        source.typed_mid_turn(f"Aside {turn}").call("Bash", command=f"run {turn}").result("boom", error=turn % 2)
        source.assistant(f"Answer {turn}")
    data, randomly = source.path.read_bytes(), random.Random(4)
    growing = world.conversation(repository(world.root / "growing"))
    world.hook("SessionStart", growing)
    world.run("wait")
    while data:
        cut = randomly.randint(1, 500)
        growing.append(data[:cut])
        data = data[cut:]
        world.daemon.read_transcripts()
    world.hook("Stop", source)

    whole, pieces = (
        [(one["text"], one["metadata"].get("files")) for one in world.items(cwd=folder)]
        for folder in (world.project, growing.folder)
    )
    assert len(whole) == 40
    assert pieces == whole
    assert world.json("status")["bad_lines"] == 0


def test_a_rewritten_file_loses_and_doubles_nothing(world):
    talk = world.told("One", "Two", "Three")
    rows = talk.path.read_bytes().splitlines(keepends=True)
    talk.path.write_bytes(rows[1])
    assert stored(world, talk.user("Four")) == ["One", "Two", "Three", "Four"]
    talk.path.write_bytes(talk.line("user", message={"content": "Five " * 100}) + b"".join(rows))

    assert len(stored(world, talk)) == 5


def test_a_fork_and_an_import_add_only_what_is_new(world):
    parent = world.told("Yes", "Done", "Yes")
    fork = world.conversation()
    for line in parent.path.read_bytes().splitlines():
        fork.append(json.dumps(json.loads(line) | {"sessionId": fork.id}).encode() + b"\n")

    assert stored(world, fork.user("Forked")) == ["Yes", "Done", "Yes", "Forked"]
    assert world.json("import", "claude-code")["memories"] == 0


def test_long_text_is_cut_into_passages_that_hold_all_of_it(world):
    paragraphs = [f"Point {number} concerns module{number}.py. " + "It matters a lot. " * 20 for number in range(30)]
    world.told("\n\n".join(paragraphs))

    items = world.items()
    assert [item["text"] for item in items] == [paragraph.strip() for paragraph in paragraphs]
    assert items[7]["metadata"]["files"] == "module7.py"


def test_import_puts_each_conversation_in_its_project_even_if_the_folder_is_gone(world):
    gone = repository(world.root / "legacy")
    world.conversation().row("mode").user("About the shop")
    world.conversation(gone).user("About the legacy app")
    world.conversation(world.project / ".claude/worktrees/removed").user("From a removed worktree")
    world.conversation().append(b"")
    shutil.rmtree(gone)

    assert world.json("import", "claude-code")["memories"] == 3
    assert sorted(world.texts()) == ["About the shop", "From a removed worktree"]
    assert world.texts("--bank", "legacy") == ["About the legacy app"]


def test_turns_made_while_paused_are_never_stored(world):
    talk = world.conversation().user("Before")
    world.run("pause")
    talk.user("Hushed live")
    world.conversation().user("Hushed unseen")
    world.hook("Stop", talk)
    assert world.json("status")["paused"]
    world.run("resume")
    world.run("stop")
    world.hook("Stop", talk.user("After"))
    world.run("import", "claude-code")

    assert world.texts() == ["Before", "After"]
    assert not files_holding(world.home.root, "hushed")


def test_an_excluded_folder_is_never_recorded(world):
    client = repository(world.root / "clients/acme")
    world.run("config", "set", "retain.exclude", "~/clients")
    world.told("Acme's merger", folder=client)
    visit = world.conversation().user("Ours").user("Acme's layoffs", cwd=str(client))
    world.hook("Stop", visit)
    world.run("import", "claude-code")

    assert world.texts() == ["Ours"]
    assert not files_holding(world.home.root, "acme")
    assert "retain.exclude" in world.run("retain", "x", cwd=client, code=1)


def test_capture_can_be_narrowed_or_switched_off(world):
    quiet = world.conversation().user("Words").call("Bash", command="make").result()
    world.hook("Stop", quiet, {"BACKSTORY_RETAIN_TOOL_CALLS": "false"})
    world.hook("Stop", world.conversation().user("Unrecorded"), {"BACKSTORY_AUTO_RETAIN": "0"})

    assert world.texts() == ["Words"]


def test_turns_made_with_auto_retain_off_are_not_stored_when_it_is_on_again(world):
    talk = world.conversation().user("Off the record")
    world.hook("Stop", talk, {"BACKSTORY_AUTO_RETAIN": "false"})
    world.run("wait")
    world.hook("Stop", talk.user("On the record"))

    assert world.texts() == ["On the record"]


def test_a_mistake_in_a_recall_variable_does_not_cost_the_turn(world):
    world.hook("Stop", world.conversation().user("Still stored"), {"BACKSTORY_RECALL_BUDGET": "huge"})

    assert world.texts() == ["Still stored"]


def test_nothing_is_stored_after_uninstall(world):
    talk = world.told("Before")
    world.run("uninstall", "--yes")
    talk.user("After")

    assert world.texts() == ["Before"]


def test_a_slash_command_in_chinese_and_a_row_with_an_impossible_date_are_stored(world):
    talk = world.conversation().user("<command-name>/fix</command-name><command-args>修复登录循环</command-args>")
    world.hook("Stop", talk.user("Far off", timestamp="9999-12-31T23:00:00Z"))

    assert world.texts() == ["/fix 修复登录循环", "Far off"]
    assert "Far off" in world.run("list", TZ="Asia/Tokyo")
