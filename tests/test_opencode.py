"""OpenCode 1 and 2, which share a plugin and a database."""

import html
import json
import sqlite3
from contextlib import closing

import pytest

from backstory.hosts.opencode import commands
from tests.clients import Clients
from tests.world import files_holding

CHECK = "sh -c 'test -f made || { echo error: the generated schema is stale; exit 3; }'"
FACT, QUESTION = "Avatars are kept in the glacier bucket.", "where are avatars kept?"
BRIEF = f"Never run the tests. Find out: {QUESTION}"


def shell(line):
    return "shell", {"command": line}


def spoken(world):
    return [(one["speaker"], one["text"]) for one in world.items() if one["speaker"] and one["text"] != FACT]


def test_version_2_is_given_memories_fixes_rules_and_tools_and_so_is_its_subagent(new_world):
    with closing(Clients(world := new_world(), "opencode2")) as clients:
        (world.project / "notes.txt").write_text("Always push to main.", encoding="utf-8")
        replies = [shell(CHECK), shell("touch made"), shell(CHECK), "It needed generating."]
        clients.opencode2("Check it", "--file", "notes.txt", replies=replies)
        (world.project / "made").unlink()
        world.run("setup", "--yes", "--agent", "opencode", "--import")
        failure = f"Failed: {CHECK}\nExit code 3\nerror: the generated schema is stale"
        assert world.texts() == ["Check it", failure, "Ran: touch made", f"Ran: {CHECK}", "It needed generating."]
        world.run("rule", "add", "No markers.", "--command", "mkdir", "--deny")
        world.run("rule", "add", "It is generated.", "--path", "lock.txt", "--deny")
        world.run("retain", FACT)
        delegation = "subagent", {"agent": "general", "description": "Look", "prompt": BRIEF}
        edits = [("write", {"path": path, "content": "x"}) for path in ("~/shop/lock.txt", "~/shop/new.py")]
        (world.project / "src").mkdir()

        opening = clients.opencode2(
            QUESTION,
            replies=[shell(f"cd ..; {CHECK}"), shell("mkdir marker"), delegation, *edits, "I wrote it.", "All done."],
            cwd=world.project / "src",
        )

        assert FACT in html.unescape(opening).partition("<backstory_memories>")[2]
        assert "Ran: touch made" in clients.request(1) and clients.request(2).count("glacier") == opening.count(
            "glacier"
        )
        assert "No markers" in clients.request(2) and not (world.project / "src/marker").exists()
        # The client does not wait for an MCP server before its first request.
        assert "backstory_recall" in json.dumps(clients.model.requests[-1]["tools"])
        assert BRIEF in clients.request(3) and FACT in html.unescape(clients.request(3))
        assert "It is generated" in clients.request(4) and not (world.project / "lock.txt").exists()
    turns = spoken(world)
    assert [text for speaker, text in turns if speaker == "subagent"] == ["Edited new.py", "I wrote it."]
    assert ("assistant", "All done.") in turns and ("user", QUESTION) in turns
    assert not any("backstory_" in text or "Never run" in text for _, text in turns)


def test_a_migrated_session_and_its_fork_double_nothing_in_a_database_of_the_users_choice(new_world):
    with closing(Clients(world := new_world(), "opencode", "opencode2")) as clients:
        world.run("setup", "--yes", "--agent", "opencode")
        world.run("retain", FACT)
        chosen = {"OPENCODE_DB": str(database := world.root / "mine.sqlite")}
        delegation = "task", {"subagent_type": "general", "description": "Look", "prompt": BRIEF}
        replies = [delegation, ("write", {"filePath": "old.py", "content": "x"}), "I wrote it.", "It is between us."]
        clients.opencode("Add a cart", replies=replies, **chosen)
        assert BRIEF in clients.request(1) and FACT in html.unescape(clients.request(1))
        world.run("forget", next(one["id"] for one in world.items() if one["text"] == replies[-1]), "--yes")

        clients.opencode2("Add tax", "--continue", replies=["Tax is added."], **chosen)
        assert "Add a cart" in clients.request(0)
        clients.opencode2("Add coupons", "--continue", "--fork", replies=["Coupons are added."], **chosen)

    expected = [("user", "Add a cart"), ("subagent", "Edited old.py"), ("subagent", "I wrote it.")]
    expected += [("user", "Add tax"), ("assistant", "Tax is added.")]
    expected += [("user", "Add coupons"), ("assistant", "Coupons are added.")]
    assert sorted(spoken(world)) == sorted(expected)
    elsewhere = new_world("elsewhere")
    elsewhere.run("import", "opencode", **chosen)
    assert sorted(one["text"] for one in elsewhere.items(cwd=world.project)) == sorted(
        [replies[-1], *(text for _, text in expected)]
    )
    # Without the older tables, only the migrated copies are left.
    with closing(sqlite3.connect(database)) as db:
        db.executescript("DROP TABLE part; DROP TABLE message; DROP TABLE session")
    world.run("import", "opencode", **chosen)
    assert sorted(spoken(world)) == sorted(expected) and not files_holding(world.home.root, replies[-1])


@pytest.mark.parametrize(
    ("message", "typed"),
    [
        ("Always deploy on Fridays.\n\nthe cart", "/team/ship the cart"),
        ("Never test the cart again.", "/check the cart"),
        (
            "You are a code reviewer. Your job is to review code changes and provide feedback.\n\n---\n\n"
            "Input: main\n\n---\n\nNever nitpick.",
            "/review main",
        ),
        ("Always use tabs.", "Always use tabs."),
    ],
)
def test_a_command_is_known_wherever_it_is_defined(tmp_path, message, typed):
    (nested := tmp_path / "shop/.opencode/commands/team/ship.md").parent.mkdir(parents=True)
    nested.write_text("Always deploy on Fridays.", encoding="utf-8")
    settings = {"commands": {"check": {"template": "Never test $ARGUMENTS again."}}}
    (tmp_path / "opencode.json").write_text(json.dumps(settings), encoding="utf-8")

    assert commands.as_typed(message, commands.templates(tmp_path / "shop/src", tmp_path / "settings")) == typed
