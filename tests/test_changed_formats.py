"""A transcript that was read only in part says so, and says why."""

import pytest

from backstory.capture.formats import CHANGED, TOO_LONG
from backstory.hosts.lines import LONGEST_LINE
from tests.test_formats import codex, item, jsonl, rollout

ASKED, ANSWERED = item("UserMessage", "Add a cart"), item("AgentMessage", "It is added.")


def repeated(role, text):
    return codex("message", "response_item", role=role, content=[{"type": "input_text", "text": text}])


def skipped(desk, *rows):
    path, content = rollout(desk, ASKED, ANSWERED, *rows)
    path.write_bytes(content)
    return [
        one.rpartition(": ")[2] for one in desk.agents.recorder.import_transcripts("codex", [str(path)], {}).skipped
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [item("UserInput", "Thanks"), ANSWERED, ASKED, ANSWERED],
        [ASKED, item("AgentText", "Done.")],
        [repeated("user", "Add tax"), repeated("assistant", "Done.")],
        [codex("user_turn_v9", said="Add tax to the cart"), ANSWERED],
        [{"kind": "utterance", "body": "Add tax to the cart"}] * 2,
    ],
)
def test_later_turns_in_another_format_are_reported(desk, rows):
    assert skipped(desk, *rows) == [CHANGED]


def test_repeats_notices_and_new_bookkeeping_are_no_change_of_format(desk):
    rows = [repeated("assistant", "It is added."), repeated("user", "Add a cart"), ASKED, ANSWERED]
    rows += [repeated("user", "<turn_aborted>It was stopped.</turn_aborted>"), ANSWERED, codex("usage_v2", tokens=3)]
    rows += [codex("stream_error", message="Trying again in a second"), item("Reasoning", "I should look at it")] * 2
    rows += [{"$set": {"messages": [{"type": kind, "content": "Said before"} for kind in ("user", "gemini")]}}]

    assert not skipped(desk, *rows)


def test_a_change_is_noticed_in_a_live_conversation_and_stays_on_record(desk):
    talk = desk.told("Add a cart", "It is added.")
    for kind in ("human_turn", "agent_turn"):
        assert not desk.agents.recorder.unread()
        desk.stored(talk.row(kind, text="Some words"))
    desk.stored(talk.user("Go on").assistant("Done."))

    assert desk.agents.recorder.unread() == [f"part of {talk.path}: {CHANGED}"]


def test_import_status_and_doctor_tell_a_long_line_from_a_new_format(world):
    long, changed = world.conversation(), world.conversation().user("Add a cart").assistant("It is added.")
    long.user("x" * LONGEST_LINE).assistant("That is long.")
    changed.append(jsonl([{"type": "human_turn", "text": "Add tax"}]))

    for said in (world.run("import", "claude-code"), world.run("status"), world.run("doctor", code=1)):
        assert f"Skipped part of {long.path}: {TOO_LONG}" in said
        assert f"Skipped part of {changed.path}: {CHANGED}" in said
    assert sorted(world.texts()) == ["Add a cart", "It is added.", "That is long."]
