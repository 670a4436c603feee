"""Copilot CLI's subagents, and the rows of its log that are easy to miss."""

import json
from contextlib import closing

import pytest

from tests.clients import Clients
from tests.talks import Copilot
from tests.test_formats import read, texts

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
BRIEF = "Extend the retry job so that it also retries failed charges"


def test_a_subagent_is_advised_and_its_work_is_stored_under_its_parent(new_world):
    with closing(Clients(world := new_world(), "copilot")) as clients:
        world.run("setup", "--yes", "--agent", "copilot")
        world.run("retain", FACT)
        world.run("rule", "add", "Money is always in cents.")
        task = ("task", {"agent_type": "general-purpose", "name": "helper", "description": "Retry", "prompt": BRIEF})
        create = ("create", {"path": str(world.project / "retry.py"), "file_text": "x = 1\n"})
        finish = ("task_complete", {"summary": "Failed charges are tried again."})

        script = [task, create, "I wrote retry.py.", finish]
        converse = clients._converse
        clients._converse = lambda command, **how: converse([*command, "--autopilot"], **how)
        clients.copilot("Have a helper do the next thing", replies=script)

        assert FACT in clients.request(1) and "Money is always in cents." in clients.request(1)
    stored = [one for one in world.items() if one["agent"] == "copilot"]
    assert [(one["speaker"], one["text"]) for one in stored] == [
        ("user", "Have a helper do the next thing"),
        ("subagent", "Edited retry.py"),
        ("subagent", "I wrote retry.py."),
        ("assistant", "Failed charges are tried again."),
    ]
    (log,) = world.root.glob(".copilot/session-state/*/events.jsonl")
    assert {one["document_id"] for one in stored} == {log.parent.name}


def add(talk, *rows):
    with talk.path.open("a", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)


@pytest.mark.parametrize("first", range(3))
@pytest.mark.parametrize("said", ["", "It was the cache."])
def test_a_summary_is_stored_once_however_many_rows_repeat_it(desk, first, said):
    talk, given = Copilot(desk.folder, desk.project).say("Why is it slow?", said), {"summary": "It was the cache."}
    rows = [
        talk.row("assistant.message", content="", toolRequests=[{"name": "task_complete", "arguments": given}]),
        talk.row("tool.execution_start", toolCallId="1", toolName="task_complete", arguments=given),
        talk.row("session.task_complete", **given),
    ]
    for row in rows[first:]:
        add(talk, row, talk.row("session.info"))
        found = read(desk, "copilot", talk.path)

    assert texts(found) == ["Why is it slow?", "It was the cache."]


def test_a_prompt_as_the_model_got_it_and_a_folder_beside_the_log(desk):
    talk = Copilot(desk.folder, desk.project)
    sent = "<current_datetime>2026</current_datetime>\n\nUse <b>bold</b> here\n\n"
    sent += "<reminder>\n<sql_tables>No</sql_tables>\n</reminder>"
    talk.path.write_bytes(b"")
    add(
        talk,
        talk.row("session.start", sessionId=talk.id),
        talk.row("user.message", content="", transformedContent=sent),
    )
    talk.path.with_name("workspace.yaml").write_text(f"id: x\r\ncwd: '{desk.project}'\r\n", encoding="utf-8-sig")

    assert [(one.text, one.document) for one in read(desk, "copilot", talk.path)] == [("Use <b>bold</b> here", talk.id)]
