"""What stays out does not come back under a key that nothing on record names."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from backstory.capture import formats
from backstory.hosts import actions
from backstory.hosts.cursor import database
from backstory.hosts.known import HOSTS
from backstory.storage import kept_out, transcripts
from tests import talks
from tests.test_cursor import ANSWERED, ASKED, BEGAN, Editor, exchange
from tests.test_forks import FIRST, OWN

REPORT = "Ferries now go by the name of waterways."


@pytest.fixture
def editor(local_engine, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Editor(local_engine, tmp_path)


def copilot_summary(talk, text):
    talk.write([talk.row("session.task_complete", summary=text)])


def copilot_report(talk, text):
    talk.write([talk.row("assistant.message", content=text) | {"agentId": "helper"}])


def copilot_prompt(talk, text):
    talk.write([talk.row("user.message", content="", transformedContent=text)])


def pi_script(talk, text):
    calls = [{"name": "bash", "arguments": {"command": f"echo {text}"}, "status": "ok"}]
    result = {"role": "toolResult", "toolCallId": "1", "nestedCalls": {"calls": calls}}
    talk.write([{"type": "message", "id": talks.new_id(), "timestamp": talks.now(), "message": result}])


def opencode_child(talk, text):
    child = talks.OpenCode(talk.home, talk.folder).say("Look", text)
    talk.run("UPDATE session SET parent_id = ? WHERE id = ?", talk.id, child.id)
    talk.run("UPDATE message SET data = json_set(data, '$.finish', 'stop') WHERE session_id = ?", child.id)


def cursor_child(talk, text):
    (path := talk.path.parent / f"subagents/{talks.new_id()}.jsonl").parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"role": "assistant", "message": {"content": text}}) + "\n", encoding="utf-8")
    os.utime(path, (at := datetime.fromisoformat(talks.now()).timestamp(), at))  # A file's own time lags.
    return path


def as_forgotten_before(machine, talk, *texts):
    """Leaves the record as a release would that read only these turns."""
    turns = formats.turns_in(HOSTS[talk.host], talk.path, machine.project)
    machine.memory.write(kept_out.bury_turns, [one.turn.key for one in turns if one.turn.text in texts])


def texts(machine, *talks):
    return {text.removeprefix("Ran: echo ") for text, _ in machine.read(*talks)}


@pytest.mark.parametrize(
    ("kind", "add"),
    [
        *((talks.Copilot, add) for add in (copilot_summary, copilot_report, copilot_prompt)),
        (talks.Pi, pi_script),
        (talks.OpenCode, opencode_child),
        (talks.Cursor, cursor_child),
    ],
)
def test_what_an_earlier_release_overlooked_stays_out_if_its_conversation_lost_words(editor, kind, add):
    whole, partly, intact = (kind(editor.folder, editor.project) for _ in range(3))
    add(whole.say(*FIRST), REPORT), add(partly.say(FIRST[0], "Kept."), REPORT), add(intact.say("Go", "Gone."), "Old.")
    as_forgotten_before(editor, whole, *FIRST), as_forgotten_before(editor, partly, FIRST[0])

    assert texts(editor, whole, partly, intact) == {"Kept.", "Go", "Gone.", "Old."}
    add(whole.say(*OWN), "New.")
    assert texts(editor, whole) == {"Kept.", "Go", "Gone.", "Old.", *OWN, "New."}


def test_an_undated_subagent_is_judged_by_its_conversation(editor):
    forgotten, paused = (talks.Cursor(editor.folder, editor.project).say(*some) for some in (FIRST, OWN))
    as_forgotten_before(editor, forgotten, *FIRST)
    os.utime(cursor_child(forgotten, REPORT), (later := datetime.now(UTC).timestamp() + 60, later))
    editor.agents.recorder.set_paused(True), editor.agents.recorder.set_paused(False)
    cursor_child(paused, "I began this during the pause.")

    assert texts(editor, forgotten, paused) == set(OWN)


@pytest.mark.parametrize("left", ["a mark", "sentences", "a merged record"])
def test_a_forgotten_chat_does_not_return_from_the_database(editor, monkeypatch, left):
    said = FIRST if left == "sentences" else (ASKED, ANSWERED)
    editor.chat("a", *said)
    path = editor.transcript("a/transcript", *said)
    with monkeypatch.context() as earlier:
        if left == "sentences":
            earlier.setattr(kept_out, "mark", lambda *_: None)
        if left == "a merged record":
            earlier.setattr(HOSTS["cursor"], "origin", lambda *_: ("transcript", str(editor.project)))
        editor.agents.recorder.import_transcripts("cursor", [str(path)], {})
        editor.memory.forgetting.forget_document("shop", editor.memories()[0].document)
    path.unlink()
    if left != "a merged record":
        editor.memory.write(transcripts.drop_transcript, str(path))

    assert editor.imported() == []


def test_a_forgotten_subagent_does_not_return_from_the_database(editor):
    path = editor.transcript("b/b", "Look", REPORT)
    editor.imported()
    editor.memory.forgetting.forget_document("shop", "b")
    path.unlink()
    editor.chat("a", ASKED, ANSWERED, subagentComposerIds=["b"])
    editor.chat("b", "Look", REPORT, subagentInfo={"parentComposerId": "a"})

    assert editor.imported() == exchange("a")


@pytest.mark.parametrize("is_in_the_database", [True, False])
def test_a_forgotten_turn_does_not_return_in_a_transcripts_words(editor, is_in_the_database):
    editor.chat("a", "Rename @a.py", ANSWERED, subagentComposerIds=["b"])
    editor.chat("b", "Look", "It is renamed.", subagentInfo={"parentComposerId": "a"})
    editor.imported()
    editor.memory.forgetting.forget_document("shop", "a")
    if not is_in_the_database:
        database.path().unlink()
    path = editor.transcript("a/a", "Rename @src/a.py", "Renamed. All of it.")
    editor.transcript("a/subagents/b", "Look", "It is all renamed.")
    later = f"<timestamp>{(datetime.now(UTC) + timedelta(minutes=1)).isoformat()}</timestamp>"
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"role": "user", "message": {"content": f"{later}<user_query>Go</user_query>"}}) + "\n")

    assert editor.imported() == [("a", "user", "Go")]
    editor.memory.write(transcripts.save, replace(editor.memory.read(transcripts.cursor, str(path)), checksum=0))
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"role": "assistant", "message": {"content": "Gone."}}) + "\n")
    assert editor.imported() == exchange("a", "Go", "Gone.")


def test_a_paused_turn_does_not_return_in_a_transcripts_words(editor):
    editor.agents.recorder.set_paused(True)
    editor.chat("a", "Rename @a.py", ANSWERED, at=datetime.now(UTC))
    editor.agents.recorder.set_paused(False)
    editor.chat("a", "Rename @a.py", ANSWERED, {"type": 1, "text": "Go"}, at=BEGAN)
    path = editor.transcript("a/a", "Rename @src/a.py", "Renamed. All of it.")
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"role": "user", "message": {"content": "Go"}}) + "\n")
    os.utime(path, (later := datetime.now(UTC).timestamp() + 1, later))

    assert editor.imported() == [("a", "user", "Go")]


def test_an_edit_keeps_its_key_from_any_folder_and_so_stays_paused(editor):
    talk, file = talks.Pi(editor.folder / ".pi/agent", editor.project).say(*FIRST), str(editor.project / "a.py")
    call = {"type": "toolCall", "id": "1", "name": "write", "arguments": {"path": file, "content": "x"}}
    messages = {"role": "assistant", "content": [call]}, {"role": "toolResult", "toolCallId": "1"}
    at = (datetime.now(UTC) - timedelta(hours=1)).isoformat()  # The clock was put back.
    editor.agents.recorder.set_paused(True)
    talk.write([{"type": "message", "id": "x", "timestamp": at, "message": one} for one in messages])
    editor.agents.recorder.set_paused(False)

    assert texts(editor, talk) == set(FIRST)
    keys = {list(formats.turns_in(HOSTS["pi"], talk.path, top))[-1].turn.key for top in (editor.project, Path("/"))}
    assert keys == {actions.said("assistant", "", f"x\n{at}\ntoolResult\n{file}", None).turn.key}
