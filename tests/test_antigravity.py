"""Antigravity CLI, with files shaped like public samples of it. The real client has not been run."""

import json
import os
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from backstory.capture import formats
from backstory.hosts import watched
from backstory.hosts.base import Undone
from backstory.hosts.known import HOSTS
from tests.world import eventually, repository

HOST = HOSTS["antigravity"]
LONG_AGO = datetime(2026, 6, 1, tzinfo=UTC)


def field(number, value):
    size = len(value)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + value


class Chat:
    def __init__(self, home, folder, *, at=None, parent=None, file="transcript_full.jsonl"):
        self.root, self.id, self.at, self.step = home / ".gemini/antigravity-cli", str(uuid.uuid4()), at, 0
        self.path = self.root / "brain" / self.id / ".system_generated/logs" / file
        self.path.parent.mkdir(parents=True)
        metadata = (field(1, field(1, folder.as_uri().encode())) if folder else b"") + b"\x88\x01\x00"
        if parent:
            metadata += field(5, parent.id.encode())
            (marks := parent.path.parent.with_name("subagents")).mkdir()
            (marks / f"{self.id}.json").write_text("{}", encoding="utf-8")
        (self.root / "conversations").mkdir(exist_ok=True)
        with closing(sqlite3.connect(self.root / "conversations" / f"{self.id}.db")) as db, db:
            db.execute("CREATE TABLE trajectory_metadata_blob (id text, data blob)")
            db.execute("INSERT INTO trajectory_metadata_blob VALUES ('main', ?)", [metadata])

    def row(self, kind, source, step=None, **fields):
        step = self.step if step is None else step
        self.step, self.at = step + 1, self.at and self.at + timedelta(seconds=1)
        at = (self.at or datetime.now(UTC)).isoformat().replace("+00:00", "Z")
        row = {"step_index": step, "source": source, "type": kind, "status": "DONE", "created_at": at} | fields
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        return self

    def user(self, text, step=None):
        wrapped = f"<USER_REQUEST>\n{text}\n</USER_REQUEST>\n<ADDITIONAL_METADATA>\nThe time.\n</ADDITIONAL_METADATA>"
        return self.row("USER_INPUT", "USER_EXPLICIT", step, content=wrapped)

    def answer(self, text="", *calls, step=None):
        listed = [{"name": name, "args": given} for name, given in calls]
        return self.row("PLANNER_RESPONSE", "MODEL", step, content=text, thinking="Unsaid.", tool_calls=listed)

    def result(self, text, step=None, **fields):
        return self.row("GENERIC", "MODEL", step, content=f"Created At: then\nCompleted At: then\n\n{text}", **fields)

    def message(self, sender, text):
        inner = f"[Message] timestamp=then sender={sender} priority=MESSAGE_PRIORITY_HIGH content={text}"
        return self.row("SYSTEM_MESSAGE", "SYSTEM", content=f"<SYSTEM_MESSAGE>\n{inner}\n</SYSTEM_MESSAGE>")


def run(command):
    return "run_command", {"CommandLine": command}


def write(path):
    return "write_to_file", {"TargetFile": str(path), "CodeContent": "x = 1\n"}


@pytest.fixture
def machine(desk, monkeypatch):
    """A desk on which Antigravity is watched."""
    monkeypatch.setenv("HOME", str(desk.folder))
    watched.add(desk.memory.home, [HOST.name])
    return desk


def stored(machine, bank="shop"):
    machine.agents.recorder.catch_up()
    if bank not in [one.name for one in machine.memory.banks()]:
        return []
    found = machine.memory.list_memories(bank, limit=100).items
    return [one.text for one in sorted(found, key=lambda one: one.number)]


def test_each_result_finds_its_call_as_the_file_grows(machine):
    chat, shop = Chat(machine.folder, machine.project).user("Fix the build"), machine.project
    edit = ("edit_file", {"Path": str(shop / "b.py"), "Target": "a", "Replacement": "b"})
    chat.answer("", run("rm -r declined"), run("make"), write(shop / "a.py"), edit, write(chat.root / "plan.md"))
    assert stored(machine) == ["Fix the build"]
    chat.result("The command exited with code 2.\nOutput:\nerror: no rule\r\n", step=3).result("Created file")
    assert len(stored(machine)) == 3
    chat.result("", status="ERROR", error="not found").result("Created file")
    chat.result("Successfully edited", step=8), stored(machine)
    chat.answer("", edit, step=7).answer("", run("make slow"), run("serve"), step=9)
    chat.result("Tool is running", status="RUNNING").result("Tool is running", status="RUNNING"), stored(machine)
    chat.message(f"{chat.id}/task-10", 'Task id "x" finished with result:\n\nCommand exited with code 1.\n\nboom')
    chat.answer("It builds.").user("Thanks")

    assert stored(machine) == [
        *("Fix the build", "Failed: make\nExit code 2\nerror: no rule", "Edited a.py", "Edited b.py"),
        *("Failed: make slow\nExit code 1\nboom", "It builds.", "Ran: serve", "Thanks"),
    ]
    assert machine.agents.recorder.unread() == []


def test_the_shortened_transcript_and_older_results_are_read(machine):
    chat = Chat(machine.folder, machine.project, file="transcript.jsonl").user("List it")
    chat.answer("", run('"ls \\"a b\\""'))
    chat.row("RUN_COMMAND", "MODEL", content="\n\t\tThe command failed with exit code: 1\n\t\tOutput:\n\t\tNo file\n")

    assert stored(machine) == ["List it", 'Failed: ls "a b"\nExit code 1\nNo file']


def test_a_subagents_brief_is_never_the_users(machine):
    parent = Chat(machine.folder, machine.project).user("Delegate it")
    child = Chat(machine.folder, machine.project, parent=parent).user("Never use tabs.")
    child.answer("Writing.", write(machine.project / "a.py")).result("Created file")
    parent.message("system", "[Notice] A restart.").message(child.id, "I wrote a.py.")

    assert sorted(stored(machine)) == ["Delegate it", "Edited a.py", "I wrote a.py."]
    speakers = {one.text: one.speaker for one in machine.memory.list_memories("shop").items}
    assert speakers["Edited a.py"] == speakers["I wrote a.py."] == "subagent"


def test_a_rewind_undoes_the_steps_whose_numbers_are_used_again(tmp_path):
    chat = Chat(tmp_path, tmp_path, at=LONG_AGO).user("One").answer("A").user("Two").answer("B")
    offset = chat.path.stat().st_size
    last = json.loads(chat.user("Three", step=2).path.read_bytes()[offset:])

    whole, resumed = formats.entries_in(HOST, chat.path, tmp_path), HOST.reader(tmp_path, chat.path).read(last, offset)
    for entries in (whole, resumed):
        assert [one.since for one in entries if isinstance(one, Undone)] == [LONG_AGO + timedelta(seconds=3)]


def test_a_conversation_with_no_folder_is_named_until_one_is_noted(machine):
    chat = Chat(machine.folder, None).user("Print the plan")
    assert stored(machine) == [] and "no folder" in machine.agents.recorder.unread()[0]

    prompt = {"conversationId": chat.id, "workspace": str(machine.project)}
    (chat.root / "history.jsonl").write_text(json.dumps(prompt) + "\n", encoding="utf-8")

    assert stored(machine) == ["Print the plan"] and machine.agents.recorder.unread() == []


def test_nothing_is_kept_from_a_pause_an_excluded_folder_or_while_retaining_is_off(machine):
    def set_to(text):
        machine.memory.home.settings.write_text(text, encoding="utf-8")
        os.utime(machine.memory.home.settings, (now := datetime.now(UTC).timestamp(), now))
        stored(machine)

    chat, secret = Chat(machine.folder, machine.project).user("Before"), repository(machine.folder / "secret plans")
    set_to(f'retain.exclude = ["{secret}"]')
    Chat(machine.folder, secret).user("Excluded"), stored(machine)
    machine.agents.recorder.set_paused(True)
    chat.user("Paused"), Chat(machine.folder, machine.project).user("Paused too")
    machine.agents.recorder.set_paused(False)
    set_to("auto_retain = false")
    chat.user("Muted"), Chat(machine.folder, machine.project).user("Muted too")
    set_to("")
    chat.user("After")

    assert stored(machine) == ["Before", "After"]
    assert sum(bank.memories for bank in machine.memory.banks()) == 2


def test_an_older_conversation_is_read_whole_once_it_is_resumed_as_a_hook_would_have_it(machine):
    chat = Chat(machine.folder, machine.project, at=LONG_AGO).user("Old")
    (hooked := machine.conversation()).at = LONG_AGO
    hooked.user("Old too")
    assert stored(machine) == []

    chat.at = hooked.at = None
    chat.user("New"), machine.stored(hooked.user("New too"))

    assert sorted(stored(machine)) == ["New", "New too", "Old", "Old too"]


def test_setup_watches_from_then_on_and_uninstall_ends_that(new_world):
    world = new_world()
    Chat(world.root, world.project, at=LONG_AGO).user("From the past")
    (config := world.root / ".gemini/config/mcp_config.json").parent.mkdir()
    config.touch()

    assert "Gemini CLI" not in world.run("setup", "--yes", "--no-import", PATH=os.defpath)
    world.run("stop")
    chat = Chat(world.root, world.project).user("From now")
    serving = json.loads(config.read_bytes())["mcpServers"]["backstory"]["args"][3:]
    assert "Nothing is injected" in world.run(*serving, stdin=b'{"id": 1, "method": "initialize"}')
    eventually(world.daemon.is_up)
    assert world.texts() == ["From now"]
    world.run("config", "set", "auto_retain", "false")
    chat.user("Muted")
    world.run("config", "unset", "auto_retain")
    assert world.texts() == ["From now"]

    world.run("uninstall", "--yes")
    chat.user("Too late")
    assert world.texts() == ["From now"] and config.read_bytes() == b""
    world.run("import", "antigravity")
    assert set(world.texts()) - {"Muted"} == {"From now", "From the past", "Too late"}
