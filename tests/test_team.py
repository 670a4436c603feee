"""Sharing through a server, replicas on PostgreSQL, and moving a bank."""

import sqlite3
import threading
from contextlib import closing

import pytest

from backstory import BackstoryError, Turn, embedded
from backstory.engine.engine import Engine
from backstory.records import Directive, Page
from backstory.settings import DEFAULT_MODEL
from tests.world import TOKEN, eventually, files_holding, git, repository

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
QUESTION = "why does the retry job duplicate charges?"


def connected(new_world, name, server, *options, token=TOKEN):
    world = new_world(name).wired()
    git(world.project, "config", "user.name", name)
    world.run("connect", server.url, "--yes", *options, BACKSTORY_API_TOKEN=token)
    return world


def held_by(server):
    reply = server.client().get("/v1/default/banks/shop/memories/list", params={"limit": 10_000})
    return sorted(item["text"] for item in reply.json().get("items", ()))


@pytest.fixture
def server(new_world):
    served = (world := new_world("server")).serve(BACKSTORY_API_TOKEN=TOKEN).ready()
    served.world = world
    return served


def test_a_discovery_reaches_a_teammate_and_what_is_private_stays(new_world, server):
    ada = new_world("ada").wired()
    ada.told("Earlier history about the warehouse robots.")
    ada.run("retain", "--personal", "My retry job notes: charges make me nervous.")
    ada.run("connect", server.url, "--yes", BACKSTORY_API_TOKEN=server.world.json("token", "create", "ada")["token"])
    ada.told("Another project's secret plans.", folder=repository(ada.root / "other"))
    talk = ada.told(f"{FACT} PASSWORD=hunter2")
    bob = connected(new_world, "bob", server)

    assert "user (ada): The retry job" in bob.prompt(QUESTION) and "retry" not in bob.start()
    assert "nervous" not in ada.prompt(QUESTION) and ada.prompt(QUESTION, talk) == ""
    assert [
        text for text in ("hunter2", "warehouse", "nervous", "secret plans") if files_holding(server.world.root, text)
    ] == []
    ada.run("push", "--yes")
    ada.run("forget", ada.items()[-1]["id"], "--yes")
    assert held_by(server) == ["Earlier history about the warehouse robots."]


def test_a_distilled_bank_gets_lessons_fixes_and_retains_only(new_world, server):
    ada = connected(new_world, "ada", server, "--distilled")
    talk = ada.conversation().user("Chatter about lunch. Never mock the database.")
    talk.call("Bash", command="make").result("error: libpq is missing", error=True)
    talk.call("Bash", command="apt install libpq5").result().call("Bash", command="make").result()
    ada.hook("Stop", talk.assistant("A library was missing.").user("thanks, how was lunch").assistant("Fine soup."))
    ada.run("retain", FACT)
    ada.run("wait")

    fix = "Failed: make\nerror: libpq is missing\nWhat fixed it:\nRan: apt install libpq5\nA library was missing."
    assert held_by(server) == [fix, "Never mock the database.", FACT]
    assert "3 memories would" in ada.run("connect", server.url, "--preview", "--distilled")


def test_a_teammates_rule_is_shown_and_denies_only_once_confirmed(new_world, server):
    ada, bob = (connected(new_world, name, server) for name in ("ada", "bob"))
    rule = ada.json("rule", "add", "No npm.", "--command", "npm", "--deny")["id"]
    for world in (ada, bob):
        world.run("wait")

    assert "No npm." in bob.call("Bash", command="npm ci")["additionalContext"]
    bob.run("rule", "confirm", rule)
    assert bob.call("Bash", command="npm ci")["permissionDecision"] == "deny"


def test_an_outage_costs_one_notice_and_loses_nothing(new_world, server):
    ada = connected(new_world, "ada", server)
    server.kill()
    ada.told(FACT)

    replies = [ada.hook("UserPromptSubmit", ada.conversation(), prompt=QUESTION) for _ in range(3)]
    assert ["cannot be reached" in reply.get("systemMessage", "") for reply in replies] == [True, False, False]
    assert FACT in replies[-1]["hookSpecificOutput"]["additionalContext"]
    ada.kill_daemon()
    again = server.world.serve(port=server.port, BACKSTORY_API_TOKEN=TOKEN).ready()
    ada.run("wait")
    # As if the acknowledgement had been lost.
    ada.run("stop")
    with closing(sqlite3.connect(ada.home.database)) as db, db:
        db.execute("UPDATE links SET sent_to = 0")
    ada.run("wait")
    assert held_by(again) == [FACT]


def test_replicas_lose_and_double_nothing_through_a_kill_and_a_database_crash(new_world, postgres):
    variables, host = (
        {"BACKSTORY_API_TOKEN": TOKEN, "BACKSTORY_DATABASE_URL": postgres.new_database()},
        new_world("host"),
    )
    one, other = (replica.ready() for replica in [host.serve(**variables) for _ in range(2)])
    ada, bob = connected(new_world, "ada", one), connected(new_world, "bob", other)
    ada.told(FACT)
    assert FACT in bob.prompt(QUESTION)
    said, done = [FACT], threading.Event()

    def converse(world):
        talk = world.conversation()
        while not done.wait(0.05):
            said.append(text := f"Turn {len(said)} of {world.root.name} is about parcel routing")
            world.hook("Stop", talk.user(text))

    def grown():
        before = len(held_by(other))
        eventually(lambda: len(held_by(other)) > before, 60)

    threads = [threading.Thread(target=converse, args=(world,)) for world in (ada, bob)]
    for thread in threads:
        thread.start()
    try:
        grown()
        one.kill()
        postgres.stop()
        assert other.client().get("/health").status_code == 503
        postgres.start()
        host.serve(port=one.port, **variables).ready()
        bob.kill_daemon()
        grown()
    finally:
        done.set()
        for thread in threads:
            thread.join()
    for world in (ada, bob):
        world.run("wait")
    assert held_by(other) == sorted(said)


def stock(engine):
    engine.retain(
        "shop",
        [Turn(speaker="user", text=FACT, key="a" * 32), Turn(speaker="assistant", text="Noted. " * 100)],
        tags=["x"],
    )
    ids = [
        engine.retain("shop", text).memory_ids[0] for text in ("Wrong at first", "To be retracted", "To be forgotten")
    ]
    engine.rulebook.add("shop", "No npm.", "npm", None, True)
    engine.profiles.change("shop", reflect_mission="Help.")
    engine.profiles.save_directive("shop", Directive(name="Tone", content="Terse."))
    engine.pages.save(
        "shop",
        Page(
            name="Retries",
            question=QUESTION,
            parent=engine.pages.save("shop", Page(kind="folder", name="Billing"))[0].id,
        ),
    )
    return ids


def described(engine, bank="shop"):
    memories = [
        (one.text, one.said_at, one.tags, one.reason, one.edited_at is None) for one in engine.list_memories(bank).items
    ]
    rules = [(rule.text, rule.deny) for rule in engine.rulebook.rules([bank])]
    pages = [page.name for page in engine.pages.listed(bank)]
    engine.embedding.wait(None)
    return (
        memories,
        rules,
        pages,
        engine.profiles.get(bank),
        len(engine.profiles.directives(bank)),
        [hit.memory.text for hit in engine.recall(bank, QUESTION).hits],
    )


def test_an_export_moves_a_bank_whole_between_databases_with_its_edits_and_what_was_forgotten(engine, tmp_path):
    older, newer = str(tmp_path / "older.jsonl"), str(tmp_path / "newer.jsonl")
    with embedded(tmp_path / "source") as source:
        edited, retracted, forgotten = stock(source)
        source.library.retract(["shop"], retracted, "untrue")
        source.archive.export(older, ["shop"])
        source.edit("shop", edited, "Right at last")
        source.forget("shop", forgotten)
        source.archive.export(newer, None)

        assert [engine.archive.restore(file, None)["shop"] for file in (older, newer, older, newer)] == [6, 0, 0, 0]
        assert described(engine) == described(source)
        engine.archive.back_up(back := str(tmp_path / "back"))
        if engine.database.is_shared:
            source.archive.restore(back, "copy")
            assert described(source, "copy") == described(source)


def test_an_export_that_is_cut_short_or_newer_imports_nothing(local_engine, tmp_path):
    stock(local_engine)
    local_engine.archive.export(str(file := tmp_path / "export"), None)
    lines = file.read_bytes().splitlines(keepends=True)

    for content, why in (
        (lines[:-1], "cut short"),
        ([lines[0].replace(b"1", b"2"), *lines[1:]], "newer"),
        (lines[1:], "not an export"),
    ):
        file.write_bytes(b"".join(content))
        with pytest.raises(BackstoryError, match=why):
            local_engine.archive.restore(str(file), "copy")
    assert [bank.name for bank in local_engine.banks()] == ["shop"]


def test_import_on_another_path_twice_gives_the_same_recall_and_a_backup_opens(new_world):
    here, there = new_world("here").wired(), new_world("there").wired()
    here.told(FACT, "Noted.")
    git(there.root, "clone", here.project, clone := there.root / "moved")
    git(clone, "remote", "remove", "origin")
    (file := here.root / "shop.jsonl").write_text(here.run("export"), encoding="utf-8")
    for _ in range(2):
        there.run("import", file, cwd=there.root)

    assert there.texts(cwd=clone) == here.texts() and there.prompt(QUESTION, there.conversation(clone)) == here.prompt(
        QUESTION
    )
    restored = new_world("restored").wired()
    here.run("backup", restored.home.database)
    here.run("reindex")
    assert restored.texts("--bank", "shop") == here.texts()


def test_a_replica_never_compares_another_models_vectors(postgres, home, cached_model, tmp_path):
    # The same network, with a field that ONNX ignores, is another model as far as its digest goes.
    (tmp_path / "tokenizer.json").write_bytes((cached_model / "tokenizer.json").read_bytes())
    (tmp_path / "model.onnx").write_bytes((cached_model / "onnx/model_quantized.onnx").read_bytes() + b"\x32\x01x")
    url = postgres.new_database()
    home.prepare()
    with closing(Engine(home, DEFAULT_MODEL, database_url=url)) as old:
        old.embedding.wait(None)
        old.retain("shop", FACT)
        with closing(Engine(home, str(tmp_path), database_url=url)) as new:
            assert new.recall("shop", QUESTION).hits[0].semantic is None and "reindex" in new.embedding.problem
            new.use_embedder(str(tmp_path), taking_over=True)
            new.embedding.wait(None)

            assert new.recall("shop", QUESTION).hits[0].semantic > 0.5
            assert old.recall("shop", QUESTION).hits[0].semantic is None
