"""Memory outlives its database file."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from backstory import Turn
from backstory.core.access import Delivery
from backstory.storage.damage import Damage
from backstory.storage.sqlite import backups, raw_rows
from tests.world import engine_in, eventually, files_holding, zero_page

FACT = "The staging database listens on port 5433."
QUESTION = "which port does the staging database use?"


def notes(count, start=0):
    return [f"Note {number} is about the part called widget{number}." for number in range(start, start + count)]


def stock(engine, texts):
    engine.retain("shop", [Turn(speaker="user", text=text, kind="note") for text in texts])


def texts_in(engine):
    return sorted(memory.text for memory in engine.list_memories("shop", limit=10_000).items)


def damage_of(engine):
    with engine._store.database.reading() as db:
        return Damage.latest(db)


def denies(world):
    return world.call("Bash", command="npm install").get("permissionDecision") == "deny"


@pytest.fixture
def stocked(world):
    world.run("rule", "add", "We use pnpm.", "--command", "npm install", "--deny")
    world.run("retain", FACT)
    talk = world.told(*notes(50))
    world.run("stop")
    talk.path.unlink()
    return world


def test_whichever_page_is_zeroed_a_backup_gives_all_of_it_back(tmp_path):
    with engine_in(sound := tmp_path / "sound") as engine:
        stock(engine, notes(40))
        engine.rulebook.add("shop", "We use pnpm.", "npm", None, True)
    count = (sound / "memory.db").stat().st_size // 4096

    for page in [0, 1, 2, 3, *random.Random(1).sample(range(4, count), 4)]:
        shutil.copytree(sound, folder := tmp_path / str(page))
        with (folder / "memory.db").open("r+b") as file:
            file.seek(page * 4096)
            file.write(bytes(4096))
        with engine_in(folder) as engine:
            engine._store.database.verify()
            assert texts_in(engine) == sorted(notes(40))
            assert [rule.deny for rule in engine.rulebook.rules(["shop"])] == [True]
            assert engine.recall("shop", "widget7").hits[0].memory.text == notes(1, 7)[0]


@pytest.mark.parametrize("table", ["sqlite_schema", "banks", "documents", "memories"])
def test_without_a_backup_only_what_was_on_the_page_is_lost_and_it_is_counted(tmp_path, table):
    with engine_in(tmp_path) as engine:
        stock(engine, notes(200))
    shutil.rmtree(tmp_path / "backups")
    zero_page(tmp_path / "memory.db", table)

    with engine_in(tmp_path) as engine:
        lost, damage = set(notes(200)) - set(texts_in(engine)), damage_of(engine)

    assert 0 < len(lost) < 25 if table == "memories" else not lost
    assert (f"Lost: {len(lost)} memories" in str(damage)) == (table == "memories")


def test_the_page_reader_agrees_with_sqlite_on_long_rows_and_on_the_log(tmp_path):
    chance = random.Random(3)
    rows = [(chance.getrandbits(bits) - 5, "é" * chance.randrange(9000), None) for bits in range(1, 60)]
    with closing(sqlite3.connect(path := tmp_path / "any.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON; CREATE TABLE t (a, b, c)")
        db.executemany("INSERT INTO t VALUES (?, ?, ?)", rows[:30])
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        db.executemany("INSERT INTO t VALUES (?, ?, ?)", rows[30:])
        db.execute("DELETE FROM t WHERE rowid = 3")

        assert sorted((rowid, *values) for rowid, values in raw_rows.rows(path)) == list(
            db.execute("SELECT rowid, * FROM t")
        )


def test_damage_is_repaired_told_once_and_the_file_is_set_aside(stocked):
    zero_page(stocked.home.database, "memories")

    assert denies(stocked)
    assert "Nothing was lost" in eventually(stocked.notice)
    assert stocked.notice() is None
    assert len(stocked.texts()) == 51
    assert "WARN  recovery" in stocked.run("doctor", code=1)
    assert FACT in stocked.run("export")
    assert list(stocked.home.backups.glob("damaged-*.db"))

    stocked.run("forget", stocked.json("recall", QUESTION)["results"][0]["id"], "--yes")
    assert files_holding(stocked.home.root, "port 5433") == []


def test_transcripts_give_back_what_the_backup_lacks_and_nothing_twice(stocked):
    shutil.copytree(stocked.home.backups, older := stocked.root / "older")
    said = [" ".join(notes(40, start)) for start in range(100, 700, 40)]
    stocked.told(*said)
    before = stocked.texts()
    stocked.run("stop")
    shutil.rmtree(stocked.home.backups)
    older.rename(stocked.home.backups)
    zero_page(stocked.home.database, "memories")

    assert sorted(stocked.texts()) == sorted(before)
    assert "Nothing was lost" in stocked.notice()


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize(
    "spoil", [os.unlink, lambda path: os.truncate(path, 0), lambda path: path.write_bytes(b"x" * 9999)]
)
def test_a_deleted_emptied_or_overwritten_database_is_damage(stocked, spoil, running):
    if running:
        stocked.told("Said since the backup")
    spoil(stocked.home.database)

    assert len(stocked.texts()) == 51 + running
    assert denies(stocked)
    assert "rebuilt" in stocked.notice()


def test_with_no_backup_either_doctor_fails_and_conversations_return_to_their_bank(world):
    world.told(FACT)
    world.run("stop")
    shutil.rmtree(world.home.backups)
    world.home.database.unlink()

    assert "FAIL  recovery: The database was deleted" in world.run("doctor", code=1)
    assert [(item["text"], item["bank_id"]) for item in world.items()] == [(FACT, "shop")]


@pytest.mark.parametrize(("ending", "count"), [("stop", 50), ("kill", 50), ("kill", 1500), ("none", 1500)])
def test_a_backup_that_is_copied_over_the_database_is_what_opens(world, ending, count):
    world.run("retain", FACT)
    world.run("backup", backup := world.root / "backup.db")
    world.daemon.deliver("shop", [delivery(notes(count))], history=True)
    if ending != "none":
        world.run("stop") if ending == "stop" else world.kill_daemon()
    assert (world.home.root / "memory.db-wal").exists() == (ending != "stop")

    shutil.copyfile(backup, world.home.database)

    assert world.texts() == [FACT]
    assert world.json("recall", "widget7")["results"][0]["text"] == FACT
    assert "ok    database" in world.run("doctor", code=1)


def delivery(texts):
    return Delivery(document="many", turns=tuple(Turn(speaker="user", text=text) for text in texts))


def test_restore_takes_a_file_or_the_newest_backup_and_can_be_undone(world):
    assert "no automatic backup" in world.run("restore", code=1)
    world.run("retain", FACT)
    world.run("backup", backup := world.root / "backup.db")
    world.run("retain", "Added later")

    undo = world.run("restore", backup).split()[-1]
    assert world.texts() == [FACT]
    world.run("restore", undo)
    assert world.texts() == [FACT, "Added later"]
    assert "2 memories" in world.run("restore")
    assert FACT in world.prompt(QUESTION)


def test_restore_refuses_what_is_no_sound_backup_and_changes_nothing(world):
    world.run("retain", FACT)
    world.run("backup", broken := world.root / "broken.db")
    world.run("export", export := world.root / "export.jsonl")
    zero_page(broken, "memories")
    with closing(sqlite3.connect(foreign := world.root / "foreign.db")) as db:
        db.execute("CREATE TABLE other (x)")

    for file, cause in ((broken, "damaged"), (foreign, "not Backstory's"), (export, "import"), ("gone", "no file")):
        assert cause in world.run("restore", file, code=1)
    assert world.texts() == [FACT]


def test_the_first_backup_follows_the_first_write_and_old_ones_rotate_out(world):
    world.home.backups.mkdir()
    world.run("retain", FACT)
    [first] = eventually(lambda: list(world.home.backups.glob("memory-*.db")))
    world.run("stop")
    for day in range(1, 10):
        shutil.copy(first, older := first.with_name(f"memory-2020-01-0{day}.db"))
        os.utime(older, (day, day))

    world.run("retain", "Added later")
    world.run("stop")

    kept = backups.Backups(world.home).automatic()
    assert (len(kept), kept[0], kept[-1].name) == (backups.DAYS_KEPT, first, "memory-2020-01-04.db")
    assert files_holding(world.home.backups, "Added later") == [first]


@pytest.mark.skipif(sys.platform != "linux", reason="Needs prlimit.")
@pytest.mark.parametrize("daemon_is", ["stopped", "killed", "running"])
def test_on_a_full_disk_the_user_is_told_rules_deny_and_the_conversation_is_picked_up_later(stocked, daemon_is):
    usual = stocked.command
    if daemon_is != "stopped":
        stocked.run("rule", "add", "Not yarn.", "--command", "yarn", "--deny")
        [daemon] = stocked.daemons()
        daemon.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    if daemon_is == "killed":
        stocked.kill_daemon()
    stocked.command = f"ulimit -f 0; {usual}"
    talk = stocked.conversation()

    assert "disk has room" in stocked.notice(talk)
    assert stocked.notice(talk) is None
    assert denies(stocked)
    assert daemon_is == "stopped" or stocked.call("Bash", command="yarn add x")["permissionDecision"] == "deny"
    stocked.hook("Stop", talk.user("Said while full"))
    status = ["sh", "-c", f"ulimit -f 0; {sys.executable} -m backstory status"]
    assert b"disk has room" in subprocess.run(status, env=stocked.environment, capture_output=True).stdout

    stocked.kill_daemon()
    assert "Said while full" in stocked.texts()
    assert stocked.json("status")["problems"] == []


def test_sixteen_writers_can_replace_one_document(world):
    with world.serve(BACKSTORY_API_TOKEN="for-tests").ready().client() as client:

        def write(number):
            item = {"content": f"Version {number} of the plan.", "document_id": "plan"}
            return client.post("/v1/default/banks/shop/memories", json={"items": [item]}).status_code

        with ThreadPoolExecutor(16) as pool:
            assert set(pool.map(write, range(160))) == {200}
        assert len(client.post("/v1/default/banks/shop/memories/recall", json={"query": "plan"}).json()["results"]) == 1


def test_a_commit_asks_the_drive_to_flush(local_engine):
    with local_engine._store.database.reading() as db:
        assert [db.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("fullfsync", "synchronous")] == [1, 2]
