"""Only an erasure erases, and what is shared changes only when the user says so."""

import shutil
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.memory.engine import shared_memory
from tests.test_export import STORED
from tests.test_sync import in_step, make_team, texts  # noqa: F401
from tests.test_team import FACT, connected, held_by, server  # noqa: F401
from tests.world import TOKEN, files_holding, repository

# ruff: noqa: F811


@pytest.mark.parametrize("loss", ["server", "bank"])
def test_members_keep_all_are_told_and_send_nothing_until_they_push(new_world, server, loss):
    ada, bob = (connected(new_world, name, server) for name in ("ada", "bob"))
    ada.run("rule", "add", "No npm.", "--command", "npm")
    ada.told(FACT, "The door code is tangerine.")
    bob.run("wait")
    if loss == "bank":
        assert server.client().delete("/v1/default/banks/shop").is_success
    else:
        server.kill()
        server = new_world("another").serve(port=server.port, BACKSTORY_API_TOKEN=TOKEN).ready()

    ada.told("Said afterwards.")
    said = ada.run("forget", next(item["id"] for item in ada.items() if "door" in item["text"]), "--yes")

    assert "Forgot 1" in said and held_by(server) == []
    assert bob.texts() == [FACT, "The door code is tangerine."] and "No npm." in bob.run("rule", "list")
    assert "`backstory push`" in bob.notice() and "WARN  sharing" in bob.run("doctor", code=1)
    ada.run("push", "--yes")
    assert held_by(server) == ["No npm.", "Said afterwards.", FACT]
    assert bob.texts() == [FACT, "Said afterwards."] and files_holding(bob.home.root, "tangerine") == []


def test_after_a_backup_of_the_server_members_send_again_and_erasures_first(make_team, monkeypatch):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    [old] = ada.memory.retain("shop", "An old secret.").memory_ids
    in_step(ada, bob)
    team.stop()
    shutil.copytree(team.server.home.root, copy := team.folder / "copy")
    team.start()
    [new, _] = (ada.memory.retain("shop", text).memory_ids[0] for text in ("A new secret.", "Worth keeping."))
    in_step(ada, bob)
    ada.memory.forgetting.forget("shop", [old, new])
    in_step(ada)
    team.stop()
    shutil.rmtree(team.server.home.root)
    copy.rename(team.server.home.root)
    team.start()

    in_step(bob)
    assert texts(bob.memory) == ["A new secret.", "An old secret.", "Worth keeping."]
    ada.sync.step()
    assert texts(team.server) == []
    in_step(ada, bob)
    assert texts(team.server) == texts(bob.memory) == ["Worth keeping."]
    assert "earlier state" in " ".join(bob.memory.backups.problems())


def test_a_postgresql_server_is_known_again_from_its_own_backup_and_not_from_an_export(postgres, tmp_path):
    def opened(name):
        (home := Home(tmp_path / name)).prepare()
        return closing(shared_memory(home, postgres.new_database(), DEFAULT_MODEL))

    def lineage(memory):
        memory.feed.name_the_server()
        return set(memory.feed.changes("shop", "", "", "").lineage)

    with opened("first") as first, opened("second") as second, opened("third") as third:
        first.retain("shop", FACT)
        known = lineage(first)
        first.archive.back_up(backup := str(tmp_path / "backup"))
        first.archive.export(export := str(tmp_path / "export"), None)
        second.archive.restore(backup, None)
        third.archive.restore(export, None)

        assert lineage(second) == known and lineage(third).isdisjoint(known)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_restore_neither_widens_nor_ends_sharing(new_world, server, by_hand):
    ada = new_world("ada").wired()
    ada.told("Earlier history.")
    ada.run("backup", unshared := ada.root / "unshared.db")
    ada.run("connect", server.url, "--yes", "--whole", BACKSTORY_API_TOKEN=TOKEN)
    ada.run("backup", whole := ada.root / "whole.db")
    ada.run("connect", server.url, "--yes", "--distilled")
    ada.told("Chatter about lunch. Never mock the database.", "Understood.")

    for backup in (whole, unshared):
        if by_hand:
            ada.run("stop")
            shutil.copyfile(backup, ada.home.database)
        else:
            assert "Still shared, as before: shop" in ada.run("restore", backup)
        assert len(ada.texts()) == 3 and held_by(server) == ["Never mock the database."]
    ada.run("forget", next(item["id"] for item in ada.items() if "lunch" in item["text"]), "--yes")
    assert held_by(server) == []
    ada.run("disconnect")
    assert "and not now: shop" in ada.run("restore", whole) and "shared" not in ada.run("status")


def test_turns_from_a_fast_clock_stay_here_until_a_push_and_tidying_names_the_server(new_world, server):
    ada = new_world("ada").wired()
    stored, unread = ada.conversation(), ada.conversation()
    stored.at = unread.at = datetime.now(UTC) + timedelta(hours=5)
    ada.run("backup", empty := ada.root / "empty.db")
    ada.hook("Stop", stored.user("Stored before connecting."))
    unread.user("Not read before connecting.")
    ada.run("connect", server.url, "--yes", BACKSTORY_API_TOKEN=TOKEN)
    ada.hook("Stop", unread)
    ada.run("restore", empty)

    assert len(ada.texts()) == 2 and held_by(server) == []
    ada.run("retain", "--at", "2020-01-01", "Long ago.")
    ada.run("push", "--yes")
    assert len(held_by(server)) == 3
    assert "erased on the server" in ada.run("forget", "--older-than", "1y", code=1)
    ada.run("forget", "--older-than", "1y", "--yes")
    assert len(held_by(server)) == 2


def test_narrowing_every_project_narrows_those_that_have_been_sent_already(make_team):
    team = make_team()
    ada = team.member("ada", bank="*")
    ada.told("Shared whole.")
    in_step(ada)

    ada.sync.link(replace(ada.sync.shared("*"), distilled=True))
    ada.told("Only chatter.")
    ada.agents.scope(str(repository(ada.folder / "later")))
    in_step(ada)

    assert texts(team.server) == ["Shared whole."]


def test_what_is_brought_back_stays_here_until_a_push_and_a_teammates_erasure_stands(make_team, tmp_path):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    ada.told("By Ada.")
    [theirs] = bob.memory.retain("shop", "By Bob.").memory_ids
    in_step(bob, ada, bob)
    ada.memory.archive.back_up(str(backup := tmp_path / "backup.db"))
    ada.memory.forget("shop", next(one.id for one in ada.memory.list_memories("shop").items if not one.from_team))
    bob.memory.forget("shop", theirs)
    in_step(ada, bob, ada)

    withheld = ada.memory.backups.restore(backup, with_forgotten=True).withheld
    in_step(ada, bob)

    assert (withheld.forgotten, withheld.teammates) == (1, 1)
    assert (texts(ada.memory), texts(team.server), texts(bob.memory)) == (["By Ada."], [], [])
    ada.sync.push("shop")
    in_step(ada, bob, ada)
    assert texts(ada.memory) == texts(team.server) == texts(bob.memory) == ["By Ada."]


def test_through_hindsights_api_a_restore_hides_no_copy_and_a_deleted_bank_stops_the_sending(make_team, tmp_path):
    team = make_team()
    team.poses_as_hindsight = True
    ada, bob = team.member("ada"), team.member("bob")
    ada.memory.archive.back_up(str(backup := tmp_path / "backup.db"))
    ada.told("The door code is tangerine.", "Worth keeping.")
    removed, _ = (bob.memory.rulebook.add("shop", text) for text in ("No npm.", "No yarn."))
    in_step(bob, ada)

    ada.memory.backups.restore(backup)
    ada.agents.recorder.catch_up()
    ada.memory.forget("shop", next(one.id for one in ada.memory.list_memories("shop").items if "door" in one.text))
    in_step(ada)
    bob.memory.rulebook.remove(["shop"], removed.id)
    in_step(bob, ada)
    assert texts(team.server) == ["A rule was removed.", "No yarn.", "Worth keeping."]

    team.server.delete_bank("shop")
    ada.told("Said afterwards.")
    in_step(ada, bob)
    assert texts(team.server) == [] and ada.sync.hindrances()
    assert [rule.text for rule in ada.memory.rulebook.rules(["shop"])] == ["No yarn."]
    ada.sync.push("shop")
    in_step(ada, ada)
    assert texts(team.server) == ["Said afterwards.", "Worth keeping."] and not ada.sync.hindrances()


def test_a_link_follows_its_project_when_a_backup_gives_the_banks_name_to_another(new_world, server):
    ada = new_world("ada").wired()
    other = repository(ada.root / "other")
    for folder in (ada.project, other):
        ada.told(f"Earlier in {folder.name}.", folder=folder)
    ada.run("backup", backup := ada.root / "backup.db")
    for names in (("shop", "private"), ("other", "shop")):
        ada.run("bank", "rename", *names)
    ada.run("connect", server.url, "--yes", cwd=other, BACKSTORY_API_TOKEN=TOKEN)

    assert "Still shared, as before: other." in ada.run("restore", backup)
    for folder in (ada.project, other):
        ada.told(f"Later in {folder.name}.", folder=folder)
    assert held_by(server) == ["Later in other."]

    desktop = new_world("desktop").wired()
    desktop.told("Another project of that name.")
    desktop.run("bank", "rename", "shop", "other")
    desktop.run("backup", foreign := ada.root / "foreign.db")
    assert "and not now: other" in ada.run("restore", foreign)
    assert "no longer shared" in ada.notice()


def test_what_comes_back_with_its_bank_governs_its_copy_and_what_was_hidden_returns(make_team, tmp_path):
    team = make_team()
    ada, bob = team.member("ada"), team.member("bob")
    rule = ada.memory.rulebook.add("shop", "Ask Ottoline first.")
    [theirs] = bob.memory.retain("shop", "By Bob.").memory_ids
    in_step(ada, bob, ada)
    ada.memory.archive.back_up(str(backup := tmp_path / "backup.db"))
    ada.memory.forget("shop", theirs)
    ada.memory.delete_bank("shop")

    ada.memory.backups.restore(backup, with_forgotten=True)
    ada.memory.rulebook.remove(["shop"], rule.id)
    in_step(ada, bob)

    assert texts(ada.memory) == texts(team.server) == ["By Bob."] and bob.memory.rulebook.rules(["shop"]) == []


def test_a_team_that_the_second_release_stored_carries_on(make_team, tmp_path):
    """Ada has an erasure and an edit that were not sent, and has narrowed every project. Bob shares distilled."""
    shutil.unpack_archive(STORED / "0004" / "team.zip", tmp_path / "stored")
    for name, folder in (("server", "server"), ("ada", "ada/data"), ("bob", "bob/data")):
        shutil.copytree(tmp_path / "stored" / name, tmp_path / folder)
    team = make_team()
    ada, bob = (team.member(name, connects=False) for name in ("ada", "bob"))

    ada.told("Chatter after the upgrade.")
    in_step(ada, bob)
    shared = ["Corrected offline.", "Forgotten later.", "Never mock the database.", "Sent and kept."]
    assert texts(team.server) == ["Ask Ottoline first.", *shared] and not ada.sync.problems()
    for member, word in ((ada, "later"), (bob, "chatter")):
        member.memory.forget(
            "shop", next(one.id for one in member.memory.list_memories("shop").items if word in one.text)
        )
    ada.memory.rulebook.remove(["shop"], ada.memory.rulebook.rules(["shop"])[0].id)
    in_step(ada, bob)

    assert texts(team.server) == texts(bob.memory) == ["Corrected offline.", "Sent and kept."]
    assert files_holding(bob.memory.home.root, "Ottoline") == []


def test_an_edit_that_the_server_and_its_author_lost_takes_only_the_old_wording_from_teammates(make_team, tmp_path):
    team = make_team()
    ada, bob, eve = map(team.member, ("ada", "bob", "eve"))
    ada.memory.archive.back_up(str(backup := tmp_path / "before.db"))
    [note], rule = ada.memory.retain("shop", "Use tangerine.").memory_ids, ada.memory.rulebook.add("shop", "No mango.")
    in_step(ada, bob, eve)
    team.stop()
    shutil.copytree(team.server.home.root, copy := team.folder / "copy")
    team.start()
    ada.memory.edit("shop", note, "Use lemon.")
    ada.memory.rulebook.edit(["shop"], rule.id, "No lime.")
    in_step(ada, eve)
    team.stop()
    shutil.rmtree(team.server.home.root)
    copy.rename(team.server.home.root)
    team.start()
    ada.memory.backups.restore(backup)

    in_step(ada, bob, eve)

    assert (texts(bob.memory), bob.memory.rulebook.rules(["shop"])) == ([], [])
    assert (texts(eve.memory), [one.text for one in eve.memory.rulebook.rules(["shop"])]) == (
        ["Use lemon."],
        ["No lime."],
    )
    for site in (team.server, ada.memory, bob.memory, eve.memory):
        assert files_holding(site.home.root, "tangerine") == files_holding(site.home.root, "mango") == []
