"""Sharing through a server, and replicas on PostgreSQL."""

import sqlite3
import threading
from contextlib import closing

import psycopg
import pytest

from backstory import BackstoryError
from backstory.core.settings import DEFAULT_MODEL
from backstory.memory.engine import shared_memory
from tests.world import TOKEN, eventually, files_holding, git, is_alive, repository

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
QUESTION = "why does the retry job duplicate charges?"


def connected(new_world, name, server, *options, token=TOKEN):
    world = new_world(name).wired()
    git(world.project, "config", "user.name", name)
    world.run("connect", server.url, "--yes", *options, BACKSTORY_API_TOKEN=token)
    return world


def held_by(server):
    reply = server.client().get("/v1/default/banks/shop/memories/list", params={"limit": 10_000})
    return sorted(item["text"] for item in reply.json().get("items", ()) if item["state"] == "valid")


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
    assert held_by(server) == bob.texts() == ["Earlier history about the warehouse robots."]
    assert files_holding(bob.home.root, "idempotency") == []
    assert "Kept 1 memory" in bob.run("disconnect") and "Removed 1" in bob.run("disconnect", "--remove-others")
    assert bob.texts() == []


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
    ada.run("rule", "confirm", rule, "--command", "yarn")
    for world in (ada, bob):
        world.run("wait")
    bob.run("rule", "confirm", rule)
    assert bob.call("Bash", command="yarn add")["permissionDecision"] == "deny"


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


@pytest.mark.real_starts
def test_replicas_lose_and_double_nothing_through_a_kill_and_a_database_crash(new_world, postgres):
    variables, host = (
        {"BACKSTORY_API_TOKEN": TOKEN, "BACKSTORY_DATABASE_URL": postgres.new_database()},
        new_world("host"),
    )
    one, other = (replica.ready() for replica in [host.serve(*more, **variables) for more in (["--workers", "2"], [])])
    ada, bob = connected(new_world, "ada", one), connected(new_world, "bob", other)
    ada.told(FACT)
    eventually(lambda: FACT in bob.prompt(QUESTION))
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
        workers = one.process.children()
        one.kill()
        assert workers and eventually(lambda: not any(map(is_alive, workers)))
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


def test_the_servers_copy_follows_each_edit_retraction_and_forgetting_through_an_outage(new_world, server):
    ada = connected(new_world, "ada", server)
    ada.told("Use Redis", "Agreed. Use Redis for sessions.", FACT, "The door code is tangerine.")
    ada.run("retain", "--at", "2020-01-01", "Dated long ago.")
    short, agreed, fact, code = (item["id"] for item in ada.items() if item["text"] != "Dated long ago.")
    assert f"[{fact[:8]}]" in ada.prompt(QUESTION)

    server.kill()
    ada.run("forget", short, "--yes")
    ada.run("edit", code, "The door has a key.")
    ada.daemon.mark(["shop"], fact, "retract")
    assert "will not be sent" in ada.run("disconnect", code=1)
    again = server.world.serve(port=server.port, BACKSTORY_API_TOKEN=TOKEN).ready()
    ada.run("wait")

    assert held_by(again) == ["Agreed. Use Redis for sessions.", "Dated long ago.", "The door has a key."]
    assert files_holding(server.world.root, "tangerine") == []
    ada.daemon.mark(["shop"], fact, "restore")
    for gone in (code, agreed):
        ada.daemon.forget("shop", gone)
    ada.run("wait")
    assert held_by(again) == ["Dated long ago.", FACT]
    ada.run("forget", "--all", "--yes")
    ada.run("wait")
    assert held_by(again) == ["Dated long ago.", FACT]


def test_a_shared_fact_goes_with_its_source_and_connecting_again_shares_no_more(new_world, server, providers):
    ada = connected(new_world, "ada", server, "--distilled")
    ada.run("connect", server.url, "--yes")
    providers.answer = lambda asked: {"facts": [{"text": "Keys come from events.", "quote": FACT}], "observations": []}
    for key, value in {"provider": "openai", "base_url": providers.url, "api_key": "dummy"}.items():
        ada.run("config", "set", f"llm.{key}", value)
    ada.told(FACT)
    assert held_by(server) == ["Keys come from events."]

    ada.run("forget", next(item["id"] for item in ada.items() if item["text"] == FACT), "--yes")

    assert held_by(server) == []


def test_a_database_without_the_vector_extension_names_the_remedy(postgres, home):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE ROLE ordinary LOGIN; GRANT ALL ON SCHEMA public TO ordinary")
    home.prepare()

    with pytest.raises(BackstoryError, match="CREATE EXTENSION vector"):
        shared_memory(home, url.replace("postgres@", "ordinary@"), DEFAULT_MODEL)
