"""Older formats and rows that are easy to miss. What cannot be read is never passed over in silence."""

import hashlib
import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

from backstory.core.settings import Settings
from backstory.hosts.known import HOSTS
from backstory.hosts.lines import zstd

_SECONDS = count()
LESSON = "From now on, always use pnpm."


def at():
    return (datetime(2026, 5, 1, tzinfo=UTC) + timedelta(seconds=next(_SECONDS))).isoformat()


def jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def read(desk, host, path, content=None):
    """The bank's memories after an import, oldest first."""
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    assert not desk.agents.recorder.import_transcripts(host, [str(path)], {}).skipped
    return sorted(desk.memory.list_memories("shop", limit=500).items, key=lambda memory: memory.number)


def texts(memories):
    return [memory.text for memory in memories]


def lessons(desk):
    return [one.text for one in desk.memory.rulebook.lessons(["shop"])]


def codex(kind, row_type="event_msg", **payload):
    return {"timestamp": at(), "type": row_type, "payload": {"type": kind, **payload}}


def item(kind, text):
    return codex(
        "item_completed", item={"type": kind, "id": uuid.uuid4().hex, "content": [{"text": text}], "text": text}
    )


def rollout(desk, *rows, ending=".jsonl", source="cli"):
    meta = codex(None, "session_meta", id="thread", cwd=str(desk.project), source=source)
    return desk.folder / f"rollout-2026-05-01T00-00-00-{uuid.UUID(int=1)}{ending}", jsonl([meta, *rows])


def test_an_older_codex_thread_is_read_once_plain_or_compressed(desk):
    def call(name, given, output):
        begun = codex("function_call", "response_item", call_id=name, name=name, arguments=json.dumps(given))
        return begun, codex("function_call_output", "response_item", call_id=name, output=output)

    path, content = rollout(
        desk,
        codex("user_message", message="Run the checks"),
        *call("exec_command", {"cmd": "make test"}, "Wall time: 1\nProcess exited with code 2\nOutput:\nno rule"),
        *call("shell", {"command": ["bash", "-lc", "make"]}, '{"output": "ok", "metadata": {"exit_code": 0}}'),
        *call("apply_patch", {"input": "*** Begin Patch\n*** Add File: a.py\n"}, "Success. Updated a.py"),
        codex("agent_message", message="They pass."),
        item("AgentMessage", "They pass."),
    )
    expected = ["Run the checks", "Failed: make test\nExit code 2\nno rule", "Ran: make", "Edited a.py", "They pass."]

    assert texts(read(desk, "codex", path.with_name(f"{path.name}.zst"), zstd.compress(content))) == expected
    assert texts(read(desk, "codex", path, content)) == expected


def test_only_the_request_in_a_codex_prompt_from_an_editor_counts(desk):
    prompt = (
        f"# Context from my IDE setup:\n\n## Active selection:\n{LESSON}\n\n## My request for Codex:\nExplain this\n"
    )
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": "/", "prompt": prompt}

    assert texts(read(desk, "codex", *rollout(desk, item("UserMessage", prompt)))) == ["Explain this"]
    assert HOSTS["codex"].event(payload, {}).prompt == "Explain this"
    assert HOSTS["codex"].event(payload | {"agent_id": "child"}, {}).prompt == ""


def test_a_codex_subagents_brief_is_not_the_users(desk):
    rows = item("UserMessage", "Never modify any files."), codex("task_complete", last_agent_message="Two are unused.")
    path, content = rollout(desk, *rows, source={"subagent": {"thread_spawn": {}}})
    path.write_bytes(content)
    payload = {"hook_event_name": "Stop", "session_id": "s", "cwd": str(desk.project), "transcript_path": str(path)}

    with desk.agents.answering(HOSTS["codex"], HOSTS["codex"].event(payload, {}), Settings(), "UTC"):
        desk.agents.recorder.catch_up()

    assert [(one.speaker, one.text) for one in read(desk, "codex", path)] == [("subagent", "Two are unused.")]


def test_a_codex_plan_its_answers_and_a_rollback(desk):
    answers = codex(
        "verified_answer", "retained_context", call_id="c", questions=[{"question": "Where?", "answer": "S3"}]
    )
    rows = [item("UserMessage", "Plan the uploads"), answers, item("Plan", "Put them in S3.")]
    rows += [item("UserMessage", LESSON), codex("thread_rolled_back", num_turns=1), item("UserMessage", "Go on")]

    found = read(desk, "codex", *rollout(desk, *rows))

    assert texts(found) == ["Plan the uploads", "Asked “Where?”: S3", "Put them in S3.", LESSON, "Go on"]
    assert [one.text for one in found if one.undone] == [LESSON] and found[2].step.kind == "plan"
    assert not lessons(desk)


def gemini(kind, text, **more):
    return {"id": uuid.uuid4().hex, "timestamp": at(), "type": kind, "content": text, **more}


def chat(desk, ending):
    own = desk.folder / ".gemini/tmp" / hashlib.sha256(str(desk.project).encode()).hexdigest()
    own.mkdir(parents=True, exist_ok=True)
    (own.parents[1] / "projects.json").write_text(json.dumps({"projects": {str(desk.project): "shop"}}), "utf-8")
    return own / f"chats/session-1{ending}"


def test_geminis_one_object_chats_batches_answers_and_rewinds(desk):
    result = [{"functionResponse": {"response": {"output": '{"answers": {"0": "Euros"}}'}}}]
    call = {"id": "c", "name": "ask_user", "status": "success", "args": {"questions": [{"question": "Which?"}]}}
    first = [
        gemini("user", "Add prices"),
        gemini("gemini", "", toolCalls=[call | {"result": result, "timestamp": at()}]),
    ]
    whole = json.dumps({"sessionId": "s", "messages": first}, indent=2).encode()
    assert texts(read(desk, "gemini", chat(desk, ".json"), whole)) == ["Add prices", "Asked “Which?”: Euros"]
    undone = [gemini("user", LESSON), gemini("gemini", "Switched to it.")]
    rows = [{"sessionId": "s"}, {"$set": {"messages": first + undone}}, {"$rewindTo": undone[0]["id"]}]

    found = read(desk, "gemini", chat(desk, ".jsonl"), jsonl([*rows, gemini("user", "Add taxes")]))

    assert [one.undone for one in found] == [False, False, True, True, False] and not lessons(desk)


def test_a_rewound_turn_is_recalled_as_undone_and_teaches_nothing(desk):
    talk = desk.stored(desk.conversation().user(LESSON, parentUuid="a").assistant("The lockfile is pnpm's now."))
    assert lessons(desk) == [LESSON]

    desk.stored(talk.user("Add a cart", parentUuid="a"))

    assert not lessons(desk)
    assert desk.memory.recall("shop", "lockfile").hits[0].memory.origin == "assistant, later undone"


def test_words_with_an_approval_notes_on_answers_and_a_handback_are_stored(desk):
    talk = desk.conversation().user("Install it").call("Bash", command="npm i")
    result = {"type": "tool_result", "tool_use_id": talk.last_call, "content": "ok"}
    talk.user(
        [result, {"type": "text", "text": "Yes, and from now on use pnpm"}, {"type": "text", "text": "Tool loaded."}]
    )
    details = {"answers": {"Which?": "Red"}, "annotations": {"Which?": {"notes": "Dark red"}}, "response": "Or blue"}
    talk.call("AskUserQuestion").result(toolUseResult=details).call("SubagentHandback", message="Two are unused.")

    found = texts(read(desk, "claude-code", talk.path))

    assert found[2:] == [
        "Yes, and from now on use pnpm",
        "Asked “Which?”: Red",
        "Dark red",
        "Or blue",
        "Two are unused.",
    ]
    assert "pnpm" in lessons(desk)[0]


def test_cursors_placeholders_patches_and_times(desk):
    name = "".join(one if one.isalnum() else "-" for one in str(desk.project)).strip("-")
    asked = "<timestamp>Saturday, May 23, 2026, 12:15 PM (UTC+5:30)</timestamp>\n<user_query>Add tax</user_query>"
    patch = {"type": "tool_use", "name": "ApplyPatch", "input": "*** Begin Patch\n*** Update File: tax.py\n"}
    rows = [("user", [{"text": asked}]), ("assistant", [{"text": "[REDACTED]"}, patch])]
    rows += [("assistant", [{"text": "Added.\n\n[REDACTED]"}])]
    content = jsonl({"role": role, "message": {"content": blocks}} for role, blocks in rows)

    found = read(desk, "cursor", desk.folder / f"projects/{name}/agent-transcripts/a.jsonl", content)

    assert texts(found) == ["Add tax", "Edited tax.py", "Added."]
    assert {one.said_at for one in found} == {datetime(2026, 5, 23, 6, 45, tzinfo=UTC)}


def test_opencode_waits_for_a_part_to_finish_keeps_a_pause_and_sees_a_revert(world):
    (database := world.root / ".local/share/opencode/opencode.db").parent.mkdir(parents=True)

    def change(script, *values):
        with closing(sqlite3.connect(database)) as db, db:
            db.execute(script, values)
        world.run("import", "opencode")

    def say(name, role, text):
        now = int(datetime.now(UTC).timestamp() * 1000)
        change("INSERT INTO message VALUES (?, 's', ?, ?, ?)", name, now, now, json.dumps({"role": role}))
        change(
            "INSERT INTO part VALUES (?, ?, 's', ?, ?, ?)",
            name,
            name,
            now,
            now,
            json.dumps({"type": "text", "text": text}),
        )

    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TABLE message (id, session_id, time_created, time_updated, data)")
        db.execute("CREATE TABLE part (id, message_id, session_id, time_created, time_updated, data)")
        db.execute(
            "CREATE TABLE session AS SELECT 's' id, NULL parent_id, ? directory, 0 time_updated", [str(world.project)]
        )
    say("a", "user", "Add a cart")
    say("b", "assistant", "It is half")
    finished = json.dumps({"type": "text", "text": "It is done.", "time": {"end": 1}})
    change("UPDATE part SET data = ?, time_updated = time_updated + 1 WHERE id = 'b'", finished)
    say("c", "user", "Use Redis")
    change("DELETE FROM message WHERE id = 'c'")
    say("d", "user", "Use Postgres")
    world.run("pause")
    say("e", "user", "Between us")
    world.run("resume")
    say("f", "user", "Go on")

    assert [(one["text"], one["undone"]) for one in world.items()] == [
        (text, text == "Use Redis") for text in ("Add a cart", "It is done.", "Use Redis", "Use Postgres", "Go on")
    ]


def test_import_status_and_doctor_name_what_gave_nothing(world):
    meta = codex(None, "session_meta", id="t", cwd=str(world.project))
    files = {
        ".codex/sessions/rollout-new.jsonl": jsonl([meta, codex("user_turn_v9", said="Add a cart")]),
        ".codex/sessions/rollout-half.jsonl": jsonl(
            [meta, item("UserInput", "Add a cart"), item("AgentMessage", "Done.")]
        ),
        ".codex/sessions/rollout-cut.jsonl.zst": zstd.compress(jsonl([meta]))[:-9],
        ".codex/sessions/rollout-odd.json": b'{\n"items": []\n}',
        ".claude/projects/p/new.jsonl": jsonl([{"kind": "utterance", "body": "Add a cart to the shop"}]),
        ".gemini/tmp/abc/chats/session-1.json": b'{"sessionId": "s", "messages": []}',
        ".local/share/opencode/opencode.db": b"not a database" * 20,
    }
    for name, content in files.items():
        (world.root / name).parent.mkdir(parents=True, exist_ok=True)
        (world.root / name).write_bytes(content)
    world.conversation().user("<command-name>/clear</command-name>").row(
        "summary", summary="Nothing much was said here"
    )
    world.conversation().append(jsonl([{"type": "file-history-snapshot"}]))

    said = "".join(world.run("import", host) for host in ("codex", "claude-code", "gemini", "opencode"))

    assert all(name in said for name in files) and said.count(f"Skipped {world.root}") == len(files)
    assert len(world.json("status")["unread"]) == len(files)
    assert "not read" in world.run("status") and "WARN  files: Skipped" in world.run("doctor", code=1)
    (world.root / ".codex/sessions/rollout-new.jsonl").write_bytes(jsonl([meta, item("UserMessage", "Add a cart")]))
    world.run("import", "codex")
    assert len(world.json("status")["unread"]) == len(files) - 1
