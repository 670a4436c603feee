"""Backups survive everyday use, and a restore says what it left out."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from backstory import Turn
from backstory.storage.database import REVISION
from tests.test_export import STORED
from tests.test_kept_out import KEPT, SECRET, id_of
from tests.world import engine_in, eventually, files_holding, zero_page

A_DAY = 86_400


def as_an_earlier_day(engine, day):
    engine._store.database.back_up()
    newest = engine._store.database.backups.automatic()[0]
    shutil.copy(newest, path := newest.with_name(f"memory-2020-01-0{day}.db"))
    os.utime(path, (day * A_DAY,) * 2)
    return path


def test_an_erasure_leaves_backups_that_never_held_the_text_and_cleans_the_others(local_engine):
    engine, value = local_engine, "kiwi" + "7Tango"
    engine.retain("shop", KEPT)
    before = as_an_earlier_day(engine, 1)
    [secret] = engine.retain("shop", SECRET).memory_ids
    engine.retain("shop", [Turn(speaker="user", text=f"Try {value} first.")], document="talk")
    removed, reworded = (engine.rulebook.add("shop", text) for text in ("Mind the quokka.", "Mind the walrus."))
    holding, bytes_before = as_an_earlier_day(engine, 2), before.read_bytes()

    engine.forget("shop", secret)
    engine.rulebook.remove(["shop"], removed.id)
    engine.rulebook.edit(["shop"], reworded.id, "Mind the seal.")
    engine.retain("shop", [Turn(speaker="user", text=f"The admin password is {value}")], document="talk")

    assert before.read_bytes() == bytes_before and holding.stat().st_mtime == 2 * A_DAY
    assert [word for word in ("Hamburg", "quokka", "walrus", value) if files_holding(engine.home.root, word)] == []
    engine.backups.restore(holding)
    assert sorted(one.text for one in engine.list_memories("shop").items) == [KEPT, "Try [redacted] first."]
    assert [rule.text for rule in engine.rulebook.rules(["shop"])] == ["Mind the seal."]


def test_a_damaged_file_stays_until_a_forget_is_allowed_to_delete_it(world):
    world.told(SECRET, KEPT)
    rule = world.json("rule", "add", "A mistyped rule.")["id"]
    world.run("stop")
    zero_page(world.home.database, "rules")
    world.run("rule", "remove", rule)
    [damaged] = world.home.backups.glob("damaged-*.db")

    assert str(damaged) in world.run("edit", id_of(world, KEPT), "It listens on 5434.") and damaged.exists()
    assert f"Deleted {damaged}" in world.run("forget", id_of(world, SECRET), "--yes")
    assert files_holding(world.home.root, "Hamburg") == []


@pytest.mark.parametrize("revision", ["0001", "0004"])
def test_an_upgrade_keeps_its_copy_for_a_week_in_the_old_format_and_forgetting_reaches_it(tmp_path, revision):
    shutil.unpack_archive(STORED / revision / "folder.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "memory.db")) as db, db:
        db.execute("UPDATE memories SET text = 'My 2fa seed is JBSWY3DPEHPK3PXP' WHERE text = 'Untrue'")
    copy = tmp_path / f"memory.db.before-{REVISION}"

    with engine_in(tmp_path) as engine:
        eventually(lambda: files_holding(tmp_path, "JBSWY3DPEHPK3PXP") == [copy])
        engine.forget("shop", engine.recall("shop", "important").hits[0].memory.id)
        assert "as it was before the upgrade and its new redaction" in engine.backups.upgrade_copies()[0]

    assert files_holding(tmp_path, "Important") == []
    with closing(sqlite3.connect(copy)) as db:
        assert db.execute("SELECT * FROM alembic_version").fetchall() == [(revision,)]
        assert ("Right",) in db.execute("SELECT text FROM memories").fetchall()
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
    shutil.copy(copy, damaged := tmp_path / "backups" / "damaged-1.db")
    for path in (copy, damaged):
        os.utime(path, (time.time() - 8 * A_DAY,) * 2)
    with engine_in(tmp_path):
        assert not (copy.exists() or damaged.exists())


def test_each_restore_names_the_file_that_undoes_it_and_no_old_wording_returns(world):
    rule = world.json("rule", "add", "Ask Ottoline first.")["id"]
    world.run("backup", backup := world.root / "backup.db")
    world.run("rule", "edit", rule, "Ask first.")

    for text in ("After the backup.", "After the first restore."):
        world.run("retain", text)
        undo = world.run("restore", backup).split()[-1]
        assert [one["text"] for one in world.json("rule", "list")["items"]] == ["Ask first."]
    world.run("restore", undo)

    assert world.texts() == ["After the first restore."]
    assert files_holding(world.home.root, "Ottoline") == []


def test_a_restore_says_what_it_withheld_and_brings_back_only_what_the_user_forgot(world):
    talk = world.told(SECRET, KEPT, "The vault is in Zurich.", "Fine.", "Never mock the zebra service.")
    world.run("rule", "confirm", id_of(world, "zebra"))
    removed = world.json("rule", "add", "Mind the quokka.")["id"]
    world.run("token", "create", "ada")
    ids = {item["text"]: item["id"] for item in world.items() if "Zurich" not in item["text"]}
    world.run("backup", backup := world.root / "backup.db")
    world.run("edit", id_of(world, "Zurich"), "The vault is in Geneva.")
    world.run("rule", "remove", removed)
    world.run("token", "revoke", "ada")
    world.run("pause")
    world.hook("Stop", talk.user("Said about the walrus while paused."))
    world.run("resume")
    assert "is removed too" in world.run("forget", talk.id, "--yes")

    said = world.run("restore", backup)
    assert "Withheld 4 memories that you forgot" in said and "--with-forgotten" in said and world.texts() == []
    assert "bring back 4 memories" in world.run("restore", backup, "--with-forgotten", code=1)
    world.run("restore", backup, "--with-forgotten", "--yes")
    world.run("stop")
    world.run("restore", backup)

    assert {item["text"]: item["id"] for item in world.items()} == ids
    assert [one["text"] for one in world.json("rule", "list")["items"]] == ["Never mock the zebra service."]
    assert world.json("token", "list")["items"] == []
    world.run("forget", ids[SECRET], "--yes")
    world.run("restore", backup)
    assert [word for word in ("Hamburg", "Zurich", "quokka", "walrus") if files_holding(world.home.root, word)] == []


def test_a_search_names_the_copy_that_alone_has_the_words(world):
    world.run("backup", backup := world.root / "backup.db")
    world.run("retain", SECRET)
    undo = world.run("restore", backup).split()[-1]

    assert f"{undo} is an earlier copy that still has those words" in world.run(
        "forget", "--search", "Hamburg", "--yes"
    )
