"""The daemon's life, and that nothing about it can stand in the agent's way."""

import json
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import backstory
from backstory import hook, run_hook
from tests.world import eventually, files_holding

pytestmark = pytest.mark.real_starts
FACT = "The staging database listens on port 5433."
QUESTION = "which port does the staging database use?"


def notice(world, **variables):
    return world.hook("UserPromptSubmit", world.conversation(), variables, prompt=QUESTION).get("systemMessage")


def test_twenty_hooks_at_once_make_one_daemon_and_lose_nothing(world):
    hooks = [world.start_hook() for _ in range(20)]
    for number, process in enumerate(hooks):
        process.stdin.write(world.payload("Stop", world.conversation().user(f"Turn {number}")))
        process.stdin.close()

    assert [process.wait() for process in hooks] == [0] * 20
    assert len(world.daemons()) == 1
    assert len(world.texts()) == 20


def test_a_prompt_brings_back_a_killed_daemon_and_is_answered(world):
    world.told(FACT)
    world.kill_daemon()

    assert FACT in eventually(lambda: world.prompt(QUESTION))
    assert len(world.daemons()) == 1


def test_the_daemon_ends_when_idle_or_when_its_folder_is_deleted(world):
    world.run("config", "set", "idle_seconds", "1")
    world.run("status")
    eventually(lambda: not world.daemons())
    world.run("config", "unset", "idle_seconds")
    world.run("status")
    assert world.daemons()
    shutil.rmtree(world.home.root)

    eventually(lambda: not world.daemons())


def test_an_upgrade_replaces_the_daemon(world):
    world.told(FACT)
    [old] = world.daemons()
    upgraded = world.root / "upgraded/backstory"
    shutil.copytree(Path(run_hook.__file__).parent, upgraded)
    world.command = world.command.replace(run_hook.__file__, str(upgraded / "run_hook.py"))
    recorded = json.loads(world.home.environment.read_bytes()) | {"PYTHONPATH": str(upgraded.parent)}
    world.home.environment.write_text(json.dumps(recorded), encoding="utf-8")

    assert FACT in eventually(lambda: world.prompt(QUESTION))
    [new] = world.daemons()
    assert new.pid != old.pid
    assert new.environ()["PYTHONPATH"] == str(upgraded.parent)


def test_a_hung_daemon_blocks_no_prompt_loses_no_turn_and_can_be_stopped(world):
    world.told(FACT)
    world.daemons()[0].suspend()

    assert world.prompt(QUESTION) == ""
    world.hook("Stop", world.conversation().user("Said during the hang"))
    assert not files_holding(world.home.notes, "staging")
    world.run("stop")
    assert not world.daemons()
    assert "Said during the hang" in world.texts()


def test_bad_input_ends_quietly(world):
    inputs = [b"", b"\xff", b"[]", b"{}", b'{"hook_event_name": "Stop", "cwd": 7}', b"[" * 100_000]
    assert [world.raw_hook(data) for data in inputs] == [{}] * len(inputs)
    world.run("wait")

    assert [world.raw_hook(data) for data in inputs] == [{}] * len(inputs)
    assert world.json("status")["problems"] == []


def test_a_host_that_never_closes_stdin_is_not_waited_for(world):
    with world.start_hook() as process:
        assert process.wait(timeout=30) == 0


@pytest.mark.parametrize("gone", [run_hook.__file__, sys.executable])
def test_a_deleted_install_exits_with_zero(world, gone):
    world.command = world.command.replace(gone, gone + "-gone", 1)

    assert world.prompt(QUESTION) == ""


def test_bad_settings_are_told_once_and_turns_wait(world):
    world.told(FACT)
    world.home.settings.write_bytes(b"[recall]\nmax_tokns = 5\n")
    world.hook("Stop", world.conversation().user("Said meanwhile"))

    assert "`recall.max_tokens`" in notice(world)
    assert "model" not in (notice(world) or "")
    assert "config.toml" in world.run("doctor", code=1)
    world.home.settings.unlink()
    assert world.texts() == [FACT, "Said meanwhile"]
    assert "BACKSTORY_RECALL_BUDGET" in notice(world, BACKSTORY_RECALL_BUDGET="huge")


def test_a_locked_database_delays_writes_and_not_recall(world):
    world.told(FACT)
    with closing(sqlite3.connect(world.home.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        world.hook("Stop", world.conversation().user("Said while locked"))
        assert FACT in world.prompt(QUESTION)

    assert "Said while locked" in world.texts()


@pytest.mark.skipif(sys.platform != "linux", reason="Needs prlimit.")
def test_a_full_disk_blocks_no_prompt_and_loses_no_turn(world):
    talk = world.told(FACT)
    [daemon] = world.daemons()
    daemon.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    world.hook("Stop", talk.assistant("Said while full"))

    assert "disk has room" in world.run("retain", "More", code=1)
    assert "nothing is lost" in eventually(lambda: notice(world))
    assert FACT in world.prompt(QUESTION)
    daemon.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert world.texts() == [FACT, "Said while full"]


def test_every_acknowledged_write_survives_sixteen_writers_and_kills(world):
    acknowledged, done = [], threading.Event()

    def write(writer):
        for number in range(1000):
            if done.is_set():
                return
            with suppress(backstory.BackstoryError):
                world.daemon.retain("b", text := f"writer{writer}x{number}")
                acknowledged.append(text)

    writers = [threading.Thread(target=write, args=(writer,)) for writer in range(16)]
    for writer in writers:
        writer.start()
    randomly = random.Random(11)
    for _ in range(4):
        eventually(lambda before=len(acknowledged): len(acknowledged) > before + 10, 60)  # noqa: B008
        time.sleep(randomly.random() / 5)
        for daemon in world.daemons():
            daemon.kill()
    done.set()
    for writer in writers:
        writer.join()

    stored = world.texts("--bank", "b")
    assert len(stored) == len(set(stored))
    assert set(acknowledged) <= set(stored)
    for text in acknowledged[::10]:
        assert world.daemon.recall("b", text).hits[0].memory.text == text


def test_without_the_model_keywords_work_the_user_is_told_once_and_vectors_follow(new_world, tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        offline = {
            "HF_HUB_CACHE": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{refusing.getsockname()[1]}",
        }
        world = new_world(**offline)
        world.run("setup", "--yes", "--agent", "claude-code")
        world.told(FACT)

        assert "keywords only" in notice(world)
        world.run("stop")
        world.run("wait")
        assert "model" not in (notice(world) or "")
        assert FACT in world.prompt(QUESTION)
        assert world.prompt("What is the capital of Peru?") == ""
        assert "could not be downloaded" in world.run("doctor", code=1)
    assert world.json("status")["without_vector"] == 1
    world.environment = new_world("online").environment | {
        name: world.environment[name] for name in ("HOME", "BACKSTORY_HOME")
    }
    world.run("doctor")
    world.run("wait")
    assert world.json("status")["without_vector"] == 0
    assert world.json("recall", "db socket")["results"][0]["scores"]["semantic"] > 0


def test_a_hooks_environment_does_not_reach_the_daemon(world):
    hostile = {"HF_ENDPOINT": "http://127.0.0.1:1", "PYTHONPATH": "/x", "ANTHROPIC_API_KEY": "dummy"}
    world.hook("Stop", world.conversation().user(FACT), hostile | {"BACKSTORY_HOME": str(world.project / "x")})

    assert world.texts() == [FACT]
    assert not hostile.items() & world.daemons()[0].environ().items()
    assert not (world.project / "x").exists()


def test_data_is_private_and_nothing_is_written_elsewhere(world):
    world.run("config", "set", "debug", "true")
    world.told(FACT)
    before = eventually(lambda: (seen := world.home.run / "seen/claude-code").exists() and seen.read_bytes())
    world.prompt(QUESTION)
    # The daemon notes the conversation after it has answered, by way of a temporary file.
    eventually(lambda: (world.home.run / "seen/claude-code").read_bytes() != before)

    assert [path for path in [world.home.root, *world.home.root.rglob("*")] if path.stat().st_mode & 0o077] == []
    # ONNX Runtime's telemetry would keep a device id under the home folder.
    assert {path.name for path in world.root.iterdir()} == {"data", "shop", ".claude"}
    assert world.daemons()[0].net_connections("inet") == []


@pytest.mark.parametrize("name", ["José's $home `x`", "long/" * 30 + "home"])
def test_an_awkward_home_works_in_the_c_locale(new_world, name):
    world = new_world(name, LC_ALL="C", LANG="C")
    world.run("setup", "--yes", "--agent", "claude-code")
    world.run("stop")
    world.told("Le café de la base de données écoute sur le port 5433 用户")

    assert "café" in world.prompt("quel port pour la base de données?")
    assert "用户" in world.run("list")


def test_a_loopback_port_answers_no_one_without_the_token(new_world):
    world = new_world("long/" * 30 + "home").wired()
    world.told(FACT)
    pid, greeting, _, port = world.home.endpoint.read_bytes().split(b"\n")
    forged = world.root / "forged"
    (forged / hook.RUN).mkdir(parents=True)
    (forged / hook.RUN / hook.ENDPOINT).write_bytes(b"\n".join([pid, greeting, b"guess", port]))

    assert not hook.exchange(str(forged), ["ping"], b"", time.monotonic() + 30)
    assert hook.exchange(str(world.home.root), ["ping"], b"", time.monotonic() + 30) == hook.DONE


def test_the_hook_imports_nothing_slow_when_the_daemon_is_up(world):
    world.told(FACT)
    command = [sys.executable, "-I", "-S", "-X", "importtime", run_hook.__file__, "claude-code", world.home.root]
    payload = world.payload("UserPromptSubmit", world.conversation(), prompt=QUESTION)

    done = subprocess.run(command, input=payload, capture_output=True, env=world.environment)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"5433" in done.stdout
    assert "_socket" in imported and not imported & {"json", "re", "socket", "subprocess", "enum"}


@pytest.mark.parametrize("words", [["status"], ["recall", QUESTION], ["recap"]])
def test_everyday_commands_leave_the_slow_libraries_to_the_daemon(world, words):
    world.told(FACT)
    command = [sys.executable, "-X", "importtime", "-m", "backstory", *words]

    done = subprocess.run(command, capture_output=True, env=world.environment, cwd=world.project, check=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "typer" in imported and not imported & {"pydantic", "sqlalchemy", "numpy"}
