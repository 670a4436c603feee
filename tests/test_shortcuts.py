"""What is done only to save time must change no result."""

import pickle
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest

from backstory.capture import read_ahead, stretches
from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.hosts.known import HOSTS
from backstory.memory.engine import LocalEngine
from backstory.service.agents import Agents
from backstory.storage import vectors
from backstory.storage.index import banks, snapshots
from tests.transcripts import Transcript
from tests.world import as_after_setup, files_holding, repository

SECRET, HOST = "hunter2-Zq81", HOSTS["claude-code"]
MEANT, ASKED = "The kitten was adopted from the shelter.", "where did the cat come from?"


def opened(folder):
    as_after_setup(home := Home(folder))
    return closing(LocalEngine(home, DEFAULT_MODEL))


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setattr(read_ahead, "FIRST_BYTES", 0)
    project, made = repository(tmp_path / "shop"), []
    for number in range(4):
        made.append(talk := Transcript(tmp_path, project))
        talk.user(f"Log in with {SECRET} for task {number}.").assistant(f"Task {number} is under way.")
        talk.call("Edit", file_path=str(project / "a.py"), old_string="", new_string=f"retries = {number}").result()
        talk.append(b"not a row\n")
        for step in range(stretches.TURNS_PER_STRETCH * (number == 2)):
            talk.call("Bash", command=f"make part{step}").result("Exit code 2\nmake: no rule", error=True)
        talk.user(f"The password is {SECRET}.").assistant("Done.")
    return made


def imported(folder, history):
    with opened(folder) as engine:
        done = Agents(engine).recorder.import_transcripts(HOST.name, [str(one.path) for one in history], {})
        stored = engine.list_memories("shop", limit=1000).items
        return done, sorted((one.document, one.number, one.kind, one.text, one.files) for one in stored)


def test_an_import_stores_the_same_with_a_second_process_and_without(tmp_path, history, monkeypatch):
    loads = []
    monkeypatch.setattr(pickle, "load", lambda file, load=pickle.load: loads.append(load(file)) or loads[-1])
    helped = imported(tmp_path / "helped", history)
    monkeypatch.setattr(read_ahead, "FIRST_BYTES", 10**9)

    assert [list(files) for files in loads] == [[one.path] for one in history[1:]]
    assert helped == imported(tmp_path / "alone", history) and helped[0].bad_lines == len(history)
    assert not files_holding(tmp_path / "helped", SECRET)


def test_an_import_loses_nothing_if_the_second_process_dies_or_a_file_changes_after_it(tmp_path, history, monkeypatch):
    def load(file, load=pickle.load):
        if started[-1].returncode is not None:
            raise EOFError
        files = load(file)
        history[1].user("Said after it was read ahead.")
        started[-1].kill()
        started[-1].wait()
        return files

    class Noted(subprocess.Popen):
        def __init__(self, command, **given):
            super().__init__(command, **given)
            started.extend([self] * (read_ahead.__name__ in command))

    started = []
    monkeypatch.setattr(subprocess, "Popen", Noted)
    monkeypatch.setattr(pickle, "load", load)
    troubled = imported(tmp_path / "troubled", history)
    monkeypatch.setattr(read_ahead, "FIRST_BYTES", 10**9)

    assert started and troubled == imported(tmp_path / "alone", history)
    assert any(row[3] == "Said after it was read ahead." for row in troubled[1])


def test_an_excluded_project_is_not_read_ahead(tmp_path, history):
    paths, now = [one.path for one in history], datetime.now(UTC)

    assert any(read_ahead.of_each(HOST, paths, [], now))
    assert list(read_ahead.of_each(HOST, paths, [str(tmp_path / "shop")], now)) == [{}] * len(paths)


@pytest.mark.parametrize("trouble", ["none", "spoiled", "forgotten"])
def test_a_saved_index_finds_what_came_before_and_after_it(tmp_path, monkeypatch, trouble):
    monkeypatch.setattr(banks, "MOST_UNSAVED", 10)
    with opened(tmp_path) as engine:
        [doomed] = engine.retain("b", MEANT).memory_ids
        for number in range(8):
            engine.retain("b", f"Invoice {number} was paid.")
        monkeypatch.setattr(banks, "MOST_UNSAVED", 1000)
        engine.retain("b", "The physician prescribed antibiotics.")
        [saved] = engine.home.indexes.glob("*/snapshot.zip")
        assert 0 < len(snapshots.load(saved.parent, engine.database.state(vectors.MADE_WITH))[1].entries) < 10
        assert not len(snapshots.load(saved.parent, "another model")[1].entries)
        if trouble == "forgotten":
            engine.forget("b", doomed)
    if trouble == "spoiled":
        saved.write_bytes((data := saved.read_bytes())[:400] + bytes(200) + data[600:])

    with opened(tmp_path) as engine:
        first, second = (engine.recall("b", one, explain=True).hits[0] for one in (ASKED, "what did the doctor give?"))

    assert saved.exists() == (first.memory.text == MEANT) == (trouble != "forgotten")
    assert "antibiotics" in second.memory.text and "semantic" in second.found_by


def test_a_command_is_found_by_its_words_without_a_vector(desk):
    desk.stored(desk.conversation().user("Ship it.").call("Bash", command="flyctl deploy").result().assistant(MEANT))

    hits = {hit.memory.kind: hit for hit in desk.memory.recall("shop", "flyctl").hits}

    assert (hits["command"].keyword, hits["command"].semantic) == (1, None) and hits["message"].semantic
    assert not desk.memory.banks()[0].without_vector


def test_a_start_with_no_daemon_gets_its_briefing_and_the_next_prompt_is_searched_by_meaning(world):
    world.told("Why do the retries charge twice?", "The idempotency key must come from the provider's event id.")
    world.run("stop")

    assert "retries charge twice" in world.start()
    assert world.daemon.recall("shop", "double billing").hits[0].semantic
