"""Cursor's transcripts and database, in the shapes that public readers of them describe."""

import json
import re
import sqlite3
import uuid
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from backstory.hosts import actions
from backstory.hosts.cursor import database
from backstory.hosts.known import HOSTS
from backstory.storage import kept_out, transcripts
from tests.test_forks import Machine
from tests.test_formats import jsonl

CURSOR = HOSTS["cursor"]
ASKED, ANSWERED = "Rename it", "Renamed."
BEGAN = datetime(2026, 5, 1, tzinfo=UTC)


class Editor(Machine):
    def imported(self):
        """Imports all that Cursor has, and returns each memory's chat, speaker and first line."""
        self.skipped = self.agents.recorder.import_transcripts("cursor", list(map(str, CURSOR.history())), {}).skipped
        found = sorted(self.memories(), key=lambda one: one.number)
        return [(one.document, one.speaker, one.text.partition("\n")[0]) for one in found]

    def transcript(self, name, *contents):
        project = re.sub("[^A-Za-z0-9]+", "-", str(self.project)).strip("-")
        path = CURSOR.folder() / f"projects/{project}/agent-transcripts/{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        roles = ["user", *["assistant"] * len(contents)]
        rows = [{"role": role, "message": {"content": one}} for role, one in zip(roles, contents, strict=False)]
        path.write_bytes(jsonl([*rows, {"type": "turn_ended"}]))
        return path

    def put(self, table, *rows, path=None):
        (path := path or database.path()).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            columns = "composerId, workspaceId, value" if table == "composerHeaders" else "key UNIQUE, value"
            db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
            for *names, value in rows:
                db.execute(f"REPLACE INTO {table} VALUES ({'?, ' * len(names)}?)", (*names, json.dumps(value).encode()))

    def chat(self, name, *bubbles, at=BEGAN, **about):
        """The first bubble is the user's, unless it says otherwise."""
        bubbles = [
            {"bubbleId": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{name}{place}")), "type": 2 if place else 1}
            | {"createdAt": (at + timedelta(milliseconds=place)).isoformat()}
            | ({"text": one} if isinstance(one, str) else one)
            for place, one in enumerate(bubbles)
        ]
        usual = {
            "createdAt": int(at.timestamp() * 1000),
            "workspaceIdentifier": {"uri": {"scheme": "file", "fsPath": str(self.project)}},
            "fullConversationHeadersOnly": [{key: one[key] for key in ("bubbleId", "type")} for one in bubbles],
        }
        rows = ((f"bubbleId:{name}:{one['bubbleId']}", one) for one in bubbles)
        self.put("cursorDiskKV", (f"composerData:{name}", usual | about), *rows)


@pytest.fixture
def editor(local_engine, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Editor(local_engine, tmp_path)


def exchange(chat, asked=ASKED, answered=ANSWERED):
    return [(chat, "user", asked), (chat, "assistant", answered)]


def call(name, given, result=None, **more):
    about = {"name": name, "status": "completed", "params": json.dumps(given), "result": json.dumps(result)}
    return {"toolFormerData": about | more}


def test_chats_in_files_of_one_name_stay_apart(editor):
    editor.transcript("a/transcript", ASKED, ANSWERED)
    editor.transcript("b/transcript", ASKED, "Not needed.")

    assert sorted(editor.imported()) == sorted(exchange("a") + exchange("b", answered="Not needed."))


def test_what_was_forgotten_while_such_chats_were_merged_stays_out(editor):
    editor.transcript("a/transcript", ASKED, ANSWERED)
    editor.memory.write(kept_out.bury_turns, [actions.said("user", "", f"transcript\n\n{ASKED}", None).turn.key])

    assert editor.imported() == exchange("a")[1:]


@pytest.mark.parametrize("shape", ["a", "a/a", "a/transcript"])
def test_a_subagents_edits_and_report_go_to_its_parent(editor, shape):
    parent = editor.transcript(shape, ASKED, ANSWERED)
    work = [{"text": "Let me see."}, {"type": "tool_use", "name": "Write", "input": {"path": "a.py"}}]
    child = editor.transcript("a/subagents/b", "Always use tabs.", work, "It is done.")
    editor.transcript("b/b", "Always use tabs.", work, "It is done.")
    payload = {"hook_event_name": "beforeSubmitPrompt", "conversation_id": "b", "prompt": "Always use tabs."}

    event = CURSOR.event(payload | {"workspace_roots": [], "transcript_path": str(child)}, {})

    assert (event.conversation, event.transcript, event.subagent, event.prompt) == ("a", parent, "b", "")
    assert editor.imported() == [*exchange("a"), ("a", "subagent", "Edited a.py"), ("a", "subagent", "It is done.")]


def test_a_chat_that_is_only_in_the_database_is_read_and_nothing_is_written(editor):
    shell, edit = "run_terminal_command_v2", {"relativeWorkspacePath": str(editor.project / "a.py")}
    bubbles = [
        {"text": "", "thinking": {"text": "Hmm."}},
        call(shell, {"command": "make"}, {"output": "no rule", "exitCode": 2}),
        call(shell, {"command": "make clean"}, {"rejected": True}),
        call("edit_file_v2", edit, status="cancelled"),
        call("edit_file_v2", edit),
        {"type": 1, "text": "A task has finished.", "isSimulatedMsg": True},
    ]
    editor.chat("a", ASKED, *bubbles, ANSWERED, subagentComposerIds=["b"])
    editor.chat("b", "Always use tabs.", "It is done.", subagentInfo={"parentComposerId": "a"})
    editor.chat("empty")
    editor.put("cursorDiskKV", ("composerData:damaged", None))
    editor.transcript("a/a")
    before = database.path().read_bytes()

    assert editor.imported() == [
        ("a", "user", ASKED),
        *(("a", "assistant", text) for text in ("Failed: make", "Edited a.py", ANSWERED)),
        ("a", "subagent", "It is done."),
    ]
    assert not editor.skipped and database.path().read_bytes() == before


def test_a_chats_folder_is_found_wherever_a_version_noted_it(editor):
    storage, uri = database.path().parents[1] / "workspaceStorage", editor.project.as_uri()
    several = editor.folder / "all.code-workspace"
    several.write_text('{"folders": [{"path": "shop"}, {"path": "other"},]}', encoding="utf-8")
    for name, about in {"one": {"folder": uri}, "several": {"workspace": several.as_uri()}}.items():
        (storage / name).mkdir(parents=True)
        (storage / name / "workspace.json").write_text(json.dumps(about), encoding="utf-8")
    for name in "abce":
        editor.chat(name, f"Ask {name}", workspaceIdentifier=None)
    old = [{"type": 1, "text": "Ask d", "workspaceUris": [uri]}]
    editor.chat("d", workspaceIdentifier=None, conversation=old)
    editor.put("composerHeaders", ("a", "several", {}))
    listed = {"allComposers": [{"composerId": "b", "workspaceIdentifier": {"id": "one"}}]}
    editor.put("ItemTable", ("composer.composerHeaders", listed))
    listed = {"allComposers": [{"composerId": "c"}]}
    editor.put("ItemTable", ("composer.composerData", listed), path=storage / "one/state.vscdb")

    assert sorted(editor.imported()) == [(name, "user", f"Ask {name}") for name in "abcd"]
    assert {one.bank for one in editor.memories()} == {"shop"}
    assert len(editor.skipped) == 1 and "names no folder" in editor.skipped[0]


def test_a_damaged_database_is_named(editor):
    database.path().parent.mkdir(parents=True)
    database.path().write_bytes(b"not a database" * 100)
    editor.transcript("a/a", ASKED, ANSWERED)

    assert editor.imported() == exchange("a")
    assert "Cursor's database cannot be read" in editor.skipped[0]


def test_a_transcript_that_comes_later_adds_only_what_is_new(editor):
    editor.chat("a", ASKED, ANSWERED)
    editor.imported()
    editor.transcript("a/a", ASKED, ANSWERED, "And tested.")

    assert editor.imported() == [*exchange("a"), ("a", "assistant", "And tested.")]


def test_a_chat_is_not_read_again_once_its_transcript_is_gone(editor):
    editor.chat("a", ASKED, ANSWERED)
    path = editor.transcript("a/a", ASKED, ANSWERED)
    assert editor.imported() == exchange("a")
    editor.memory.forgetting.forget("shop", [one.id for one in editor.memories()])
    path.unlink()
    record = editor.memory.read(transcripts.transcript, str(path))
    editor.memory.write(transcripts.save, replace(record, followed=True, active_at=BEGAN))
    editor.agents.recorder.catch_up()

    assert editor.imported() == []


def test_a_duplicate_in_the_database_adds_only_its_own_turns(editor):
    editor.chat("a", ASKED, ANSWERED)
    later = BEGAN + timedelta(hours=1)
    own = {"type": 1, "text": "Try again", "createdAt": later.isoformat()}
    editor.chat("b", ASKED, ANSWERED, own, createdAt=int(later.timestamp() * 1000))

    assert editor.imported() == [*exchange("a"), ("b", "user", "Try again")]


def test_a_pause_covers_the_database_and_subagents(editor):
    editor.chat("a", ASKED, ANSWERED)
    editor.transcript("b/b", "Look", "Looked.")
    editor.agents.recorder.set_paused(True)
    editor.chat("a", ASKED, ANSWERED, {"text": "Hush.", "createdAt": datetime.now(UTC).isoformat()})
    editor.transcript("b/subagents/c", "Look closer", "Hush.")
    editor.agents.recorder.set_paused(False)

    assert sorted(editor.imported()) == sorted(exchange("a") + exchange("b", "Look", "Looked."))
