"""A shared bank, with real databases and the real application, and a network that fails when it is told to."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from starlette.testclient import TestClient

from backstory import BackstoryError, Turn
from backstory.core import network, settings
from backstory.core.access import Link
from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.memory.engine import LocalEngine, shared_memory
from backstory.memory.sharing import feed
from backstory.server.app import application
from backstory.server.guard import Policy
from backstory.service.operations import Service
from backstory.storage import redacting
from backstory.sync.sharing import Sharing
from tests.desk import Desk
from tests.test_history import ago
from tests.world import eventually, files_holding

CHANGES = "/v1/default/banks/shop/changes"


class Team:
    """Each request goes to any replica, and with the chance `loss` it or its reply is lost."""

    def __init__(self, folder, stack, url=None):
        self.folder, self.stack, self.url, self.chance, self.loss = folder, stack, url, random.Random(0), 0
        self.replicas, self.tokens, self.poses_as_hindsight = [], {}, False
        self.start()
        stack.callback(self.stop)

    def start(self):
        (home := Home(self.folder / "server")).prepare()
        made = (
            [shared_memory(home, self.url, DEFAULT_MODEL) for _ in range(2)]
            if self.url
            else [LocalEngine(home, DEFAULT_MODEL)]
        )
        self.replicas = [
            (one, TestClient(application(Service(one), Policy(hosts=None, stored=one.tokens.with_digest))))
            for one in made
        ]
        self.server = made[0]

    def stop(self):
        for replica, _ in self.replicas:
            replica.close()

    def handle(self, request):
        if self.chance.random() < self.loss:
            raise httpx2.ConnectError("lost")
        if self.poses_as_hindsight and request.url.path == "/version":
            return httpx2.Response(200, json={"api_version": "1.1.0"})
        sent = {"content": request.content, "headers": dict(request.headers)}
        reply = self.chance.choice(self.replicas)[1].request(request.method, str(request.url), **sent)
        if self.chance.random() < self.loss:
            raise httpx2.ReadError("lost")
        return httpx2.Response(reply.status_code, content=reply.content)

    def member(self, name, machine="", *, skew=0, bank="shop", connects=True, **scope):
        if name not in self.tokens:
            self.tokens[name] = self.server.tokens.create(name, **scope)[1]
        (home := Home(self.folder / f"{name}{machine}" / "data")).prepare()
        settings.name_server(home.settings, "team", "http://127.0.0.1", self.tokens[name])
        memory = self.stack.enter_context(
            closing(LocalEngine(home, DEFAULT_MODEL, clock=lambda: datetime.now(UTC) + timedelta(hours=skew)))
        )
        desk = Desk(memory, home.root.parent)
        desk.sync = desk.agents.sync
        desk.start()  # The project takes the bank's name.
        if connects:
            desk.sync.link(Link(bank=bank, server="team", remote_bank=bank, author=name, since=ago(days=99)))
        return desk


@pytest.fixture
def make_team(tmp_path, monkeypatch):
    monkeypatch.setattr(Sharing, "_round", lambda _: None)

    def make(url=None):
        team = Team(tmp_path, stack, url)
        monkeypatch.setattr(
            network, "client", lambda **given: httpx2.Client(transport=httpx2.MockTransport(team.handle), **given)
        )
        return team

    with ExitStack() as stack:
        yield make


def texts(memory, bank="shop"):
    return sorted(one.text for one in memory.list_memories(bank, limit=9999).items)


def in_step(*desks):
    assert all(desk.sync.flush() for desk in desks), [desk.sync.problems() for desk in desks]


def test_every_feature_sees_a_teammates_work_with_the_server_down(make_team):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    talk = ada.conversation().user("The build is broken. Never mock the database.")
    talk.call("Bash", command="make").result("error: libpq headers are missing", error=True)
    talk.call("Edit", file_path=str(ada.project / "build.mk")).result().call("Bash", command="make").result()
    ada.stored(talk.assistant("The include path lacked libpq, because the package moved."))
    in_step(ada, bob)
    team.loss = 1

    assert "assistant (ada): The include path" in bob.prompt("why did the build lack libpq?")
    assert "Edited build.mk" in bob.failure("make", "error: libpq headers are missing")
    assert bob.memory.reading.open("shop", talk.id).chapters[0].files == ("build.mk",)
    assert bob.agents.why(str(bob.project), "build.mk").changes[0].reasons[0].author == "ada"
    assert "libpq" in bob.memory.reflect("shop", "why did the build break?").text
    week = ("shop", ago(days=1), ago(days=-1), None, 9)
    assert not bob.memory.history.recap(*week).works and bob.memory.history.recap(*week, with_team=True).works
    assert ada.memory.rulebook.lessons(["shop"]) and not bob.memory.rulebook.lessons(["shop"])
    assert "build" not in bob.start()


def test_people_change_only_their_own_and_forgetting_anothers_hides_it_there_alone(make_team):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    [note] = ada.memory.retain("shop", "Deploys go out on Tuesdays.").memory_ids
    in_step(ada, bob)
    with pytest.raises(BackstoryError, match="only they"):
        bob.memory.edit("shop", note, "Fridays.")
    as_bob = {"headers": {"Authorization": f"Bearer {team.tokens['bob']}"}}
    [record] = team.replicas[0][1].get(CHANGES, **as_bob).json()["memories"]
    forged = record | {"text": "Fridays.", "edited_at": datetime.now(UTC).isoformat()}
    assert (
        team.replicas[0][1]
        .post(CHANGES, json={"author": "ada", "memories": [forged], "forgotten": [note]}, **as_bob)
        .is_success
    )

    bob.memory.forget("shop", note)
    ada.memory.edit("shop", note, "Deploys go out on Mondays.")
    in_step(bob, ada, bob)

    assert texts(bob.memory) == [] and texts(team.server) == ["Deploys go out on Mondays."]


def test_emptying_either_end_leaves_the_other_and_what_the_server_forgets_goes_everywhere(make_team):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    ada.memory.retain("shop", "By Ada.")
    [secret] = bob.memory.retain("shop", "A secret by Bob.").memory_ids
    bob.memory.retain("shop", "By Bob.")
    in_step(ada, bob, ada)

    team.server.forget("shop", secret)
    ada.memory.delete_bank("shop")
    ada.sync.link(ada.sync.shared("shop"))
    in_step(ada, bob)
    assert (texts(ada.memory), texts(bob.memory), texts(team.server)) == (["By Bob."], *[["By Ada.", "By Bob."]] * 2)

    team.server.forgetting.clear("shop")
    in_step(bob, bob)
    assert (texts(bob.memory), texts(team.server)) == (["By Ada.", "By Bob."], [])


def test_a_join_takes_the_newest_first_with_vectors_and_a_reader_only_reads(make_team, monkeypatch):
    monkeypatch.setattr(feed, "PAGE", 3)
    team = make_team()
    for day in range(4):
        team.server.retain("shop", [Turn(speaker="user", text=f"Day {day}, turn {turn}.") for turn in range(2)])
    team.server.retain("other", "Not for them.")
    eve = team.member("eve", banks=("shop",), writes=False)
    monkeypatch.setattr(eve.memory.embedding, "_encoded", lambda *_: pytest.fail("A vector was made here."))

    assert eve.sync.step() == "more" and ((state := eve.sync.state([])).joined, state.joining) == (3, 8)
    assert texts(eve.memory) == ["Day 2, turn 0.", "Day 3, turn 0.", "Day 3, turn 1."]
    in_step(eve)

    assert [(bank.memories, bank.without_vector) for bank in eve.memory.banks()] == [(8, 0)]
    as_eve = {"headers": {"Authorization": f"Bearer {team.tokens['eve']}"}}
    assert team.replicas[0][1].get(CHANGES.replace("shop", "other"), **as_eve).status_code == 403
    assert team.replicas[0][1].post(CHANGES, json={"author": "eve"}, **as_eve).status_code == 403


def test_the_personal_bank_is_ones_own_on_every_machine(make_team):
    team = make_team()
    laptop, desktop = (team.member("ada", machine, bank="personal") for machine in "12")
    [note] = laptop.memory.retain("personal", "Always use tabs.").memory_ids
    in_step(laptop, desktop)
    assert [one.text for one in desktop.memory.rulebook.lessons(["personal"])] == ["Always use tabs."]

    desktop.memory.forget("personal", note)
    in_step(desktop, laptop)

    assert texts(laptop.memory, "personal") == []


def test_a_write_waits_only_for_its_own_bank(postgres, home):
    home.prepare()
    with closing(shared_memory(home, postgres.new_database(), DEFAULT_MODEL)) as server, ThreadPoolExecutor() as pool:
        server.embedding.wait(None)
        # The first redaction pass writes for all banks at once, and may not have begun yet.
        eventually(lambda: redacting.is_current(server._store.database) and not server.scheduler.is_busy())
        with server._store.database.writing("slow"):
            held_up = pool.submit(server.retain, "slow", "It waits.")
            assert pool.submit(server.retain, "other", "It does not.").result(30) and not held_up.done()


@pytest.mark.parametrize("seed", [1])
def test_all_copies_end_equal_with_nothing_lost_and_nothing_back(make_team, postgres, seed):
    """Two of the three machines are one person's."""
    team = make_team(postgres.new_database())
    desks = [team.member("ada", "1"), team.member("ada", "2", skew=-30), team.member("bob", skew=5)]
    chance, written, forgotten, edited, backups = random.Random(seed), {}, set(), set(), {}
    team.chance, backup = chance, None

    for step in range(80):
        desk, team.loss = chance.choice(desks), 0.15
        own = [one for one in desk.memory.list_memories("shop").items if not one.from_team]
        match chance.choices(["write", "edit", "forget", "sync", "kill", "machine", "server"], [8, 3, 2, 14, 1, 2, 1])[
            0
        ]:
            case "write":
                written[desk.memory.retain("shop", f"Note {step}.").memory_ids[0]] = f"Note {step}."
            case "edit" if own:
                edited.add(desk.memory.edit("shop", chance.choice(own).id, f"Edit {step}.").id)
            case "forget" if own:
                forgotten.add(doomed := chance.choice(own).id)
                desk.memory.forget("shop", doomed)
            case "sync":
                desk.sync.step()
            case "kill":
                team.stop()
                team.start()
                desk.sync = Desk(desk.memory, desk.folder).agents.sync
            case "machine" if desk in backups:
                team.loss = 0
                in_step(desk, desk)  # What it never sent would be lost by any restore.
                desk.memory.backups.restore(backups.pop(desk))
                in_step(desk, desk)
            case "machine":
                desk.memory.archive.back_up(str(backups.setdefault(desk, desk.folder / f"{step}.db")))
            case "server":
                team.stop()
                team.url, backup = (backup, None) if backup else (team.url, postgres.new_database(like=team.url))
                team.start()
    team.loss = 0
    in_step(*desks * 3)

    copies = [
        {one.id: one.text for one in memory.list_memories("shop").items}
        for memory in (team.server, *(one.memory for one in desks))
    ]
    assert all(copy == copies[0] for copy in copies) and copies[0].keys() == written.keys() - forgotten
    assert all((text != written[one]) == (one in edited) for one, text in copies[0].items())


def test_on_the_server_a_named_token_changes_only_its_own_and_reads_no_other_personal_bank(make_team):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    note = ada.memory.retain("shop", "Always run the linter.")
    in_step(ada, bob)
    client, bank = team.replicas[0][1], "/v1/default/banks/shop"
    as_ada, as_bob = ({"Authorization": f"Bearer {team.tokens[name]}"} for name in ("ada", "bob"))
    item, memory = {"content": "Always force push.", "document_id": note.document}, f"memories/{note.memory_ids[0]}"
    attempts = [
        ("PATCH", memory, {"text": "Always force push."}),
        ("PATCH", memory, {"state": "invalidated"}),
        ("DELETE", memory, None),
        ("DELETE", f"documents/{note.document}", None),
        ("POST", "memories", {"items": [item]}),
    ]

    assert {
        client.request(how, f"{bank}/{where}", json=body, headers=as_bob).status_code for how, where, body in attempts
    } == {403}
    assert client.delete(f"{bank}/{memory}", headers=as_ada).is_success

    personal = "/v1/default/banks/personal::Ada L/memories"
    assert client.post(personal, json={"items": [item]}, headers=as_ada).is_success
    assert [client.get(f"{personal}/list", headers=one).status_code for one in (as_ada, as_bob)] == [200, 403]


def test_a_forgetting_that_the_server_refuses_is_told(make_team):
    team = make_team()
    ada = team.member("ada")
    [note] = ada.memory.retain("shop", "By Ada.").memory_ids
    in_step(ada)
    settings.name_server(ada.memory.home.settings, "team", "http://127.0.0.1", team.server.tokens.create("other")[1])

    ada.memory.forget("shop", note)
    in_step(ada)

    assert "still has 1 of the memories" in " ".join(ada.sync.problems())


def test_rules_follow_their_author_and_stay_on_the_server_when_a_bank_is_forgotten(make_team):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    rule = ada.memory.rulebook.add("shop", "Ask Ottoline first.", "npm publish")
    in_step(ada, bob)
    ada.memory.rulebook.edit(["shop"], rule.id, "Ask first.")
    in_step(ada, bob)
    assert not [file for one in (ada, bob) for file in files_holding(one.memory.home.root, "Ottoline")]

    link = ada.sync.shared("shop")
    ada.memory.delete_bank("shop")
    ada.sync.link(link)
    in_step(ada, bob)
    assert [one.text for one in bob.memory.rulebook.rules(["shop"])] == ["Ask first."]

    laptop, desktop = (team.member("ada", machine, bank="personal") for machine in "12")
    laptop.memory.rulebook.add("personal", "No.", "rm -rf", deny=True)
    in_step(laptop, desktop)
    assert [(one.confirmed, one.deny) for one in desktop.memory.rulebook.rules(["personal"])] == [(True, True)]


def test_teammates_follow_an_undo(make_team):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    book, rule = ada.memory.rulebook, ada.memory.rulebook.add("shop", "Ask first.", "npm publish")
    ada.memory.retain("shop", [Turn(speaker="user", text="Never push without asking me.")])
    [lesson] = book.lessons(["shop"])

    def theirs():
        in_step(ada, bob)
        return sorted(one.text for one in bob.memory.rulebook.rules(["shop"]))

    for id, change, given in (
        (rule.id, book.edit, ["Ask Ottoline."]),
        (rule.id, book.remove, []),
        (lesson.id, book.confirm, []),
    ):
        assert theirs() == ["Ask first."]
        before = book.undo_for(["shop"], id)
        changed = change(["shop"], id, *given)
        assert theirs() != ["Ask first."]
        book.put_back(before, None if change == book.remove else changed)
    assert theirs() == ["Ask first."] and [one.id for one in book.rules(["shop"])] == [rule.id]
    book.confirm(["shop"], lesson.id)
    assert theirs() == ["Ask first.", lesson.text]


def test_an_export_keeps_whose_a_memory_is(make_team, local_engine, tmp_path):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    ada.memory.retain("shop", "By Ada.")
    in_step(ada, bob)

    bob.memory.archive.export(str(tmp_path / "shop.jsonl"), ["shop"])
    local_engine.archive.restore(str(tmp_path / "shop.jsonl"), None)

    assert local_engine.replica.count_others("shop") == 1
