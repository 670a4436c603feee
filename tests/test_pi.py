"""Where Pi keeps sessions, the calls that its scripts make, and how it spells paths."""

import json
import shutil
from contextlib import closing

import pytest

from backstory.hosts.known import HOSTS
from tests.clients import Clients
from tests.talks import Pi

SCRIPT = """const run = await tools.bash({command: "echo hello"});
await tools.write({path: "~/shop/a.txt", content: run.output});
await tools.bash({command: "ls missing.txt"});
await tools.bash({command: "seq 1000; exit 3"});
await Promise.allSettled([tools.write({path: "~/shop/gen/b.txt", content: "x"})]);"""


def test_a_scripts_calls_are_guarded_advised_and_stored(new_world):
    with closing(Clients(world := new_world(), "pi")) as clients:
        chosen = {"defaultTools": ["+codemode"], "sessionDir": ".chats"}
        (world.root / ".pi/agent/settings.json").write_text(json.dumps(chosen), encoding="utf-8")
        world.run("setup", "--yes", "--agent", "pi")
        world.run("rule", "add", "Never edit generated files.", "--path", "gen/**", "--deny")
        world.run("rule", "add", "Prefer printf.", "--command", "echo")
        write = ("write", {"path": (world.project / "gen/c.txt").as_uri(), "content": "x"})

        clients.pi("Go on", replies=[("codemode", {"code": SCRIPT}), write])

        blocks = (block for one in clients.model.requests[2]["messages"] for block in one["content"])
        script, written = (json.dumps(one) for one in blocks if "tool_use_id" in one)
        assert "Prefer printf." in script and "Never edit generated files." in written
    assert (world.project / "a.txt").read_text(encoding="utf-8") == "hello\n"
    assert not (world.project / "gen").exists()
    assert [one["text"].partition("\n")[0] for one in world.items() if one["agent"] == "pi"] == [
        "Go on",
        "Ran: echo hello",
        "Edited a.txt",
        "Failed: ls missing.txt",
        "Failed: seq 1000; exit 3",
        "Done.",
    ]
    assert world.json("import", "pi") == {"transcripts": 1, "memories": 0, "bad_lines": 0, "skipped": []}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in (".pi/agent", "shop/.pi"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path / "shop"


def session(folder, began_in):
    folder.mkdir(exist_ok=True)
    return folder / shutil.move(Pi(folder.parent / "made", began_in).path, folder)


def test_sessions_are_found_wherever_the_user_keeps_them(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "~/by-variable")
    files = {
        ".pi/agent/settings.json": {"sessionDir": "~/by-setting"},
        ".pi/agent/trust.json": {str(shop): True},
        "shop/.pi/settings.json": {"sessionDir": "chats"},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content), encoding="utf-8-sig")
    wanted = [session(tmp_path / name, shop) for name in ("by-variable", "by-setting", "shop/chats")]
    session(shop / "chats", tmp_path / "another")

    assert sorted(HOSTS["pi"].history()) == sorted(wanted)


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        ("~/shop/gen/b.txt", "gen/b.txt"),
        ("~shop/b.txt", "~shop/b.txt"),
        ("file://SHOP/g%65n/b.txt", "gen/b.txt"),
        ("@gen/b.txt", "gen/b.txt"),
        ("@types/b.ts", "@types/b.ts"),
        ("Ann's\u00a0notes", "Ann\u2019s notes"),
        ("at 9 AM.png", "at 9\u202fAM.png"),
    ],
)
def test_a_path_means_what_it_does_to_pi(shop, spelled, meant):
    for name in ("@types", "Ann\u2019s notes", "at 9\u202fAM.png"):
        (shop / name).touch()

    assert HOSTS["pi"].file_meant(spelled.replace("SHOP", str(shop)), str(shop)) == str(shop / meant)


def test_an_import_that_names_no_agent_reads_them_all(world):
    world.conversation().user("Why is the cart slow?").assistant("It lacks an index.")
    Pi(world.root / ".pi/agent", world.project).say("Why is the login slow?", "It hashes twice.")

    assert world.json("import")["transcripts"] == 2
