"""Moving a bank, and opening what an earlier format stored."""

import gzip
import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from backstory import BackstoryError, Turn
from backstory.core.guidance import Directive, Page
from backstory.core.settings import DEFAULT_MODEL
from backstory.memory.engine import LocalEngine, shared_memory
from backstory.storage import database
from tests.stored.make import FORGOTTEN, contents
from tests.test_team import FACT, QUESTION
from tests.world import engine_in, git

STORED = Path(__file__).with_name("stored")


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
    with engine_in(tmp_path / "source") as source:
        edited, retracted, forgotten = stock(source)
        source.browsing.mark(["shop"], retracted, "retract", "untrue")
        source.archive.export(older, ["shop"])
        source.edit("shop", edited, "Right at last")
        source.forget("shop", forgotten)
        source.archive.export(newer, None)

        assert [engine.archive.restore(file, None)["shop"] for file in (older, newer, older, newer)] == [6, 0, 0, 0]
        assert described(engine) == described(source)
        engine.archive.back_up(back := str(tmp_path / "back"))
        if not isinstance(engine, LocalEngine):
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
    here.run("backup", restored.home.database, "--yes")
    here.run("reindex")
    assert restored.texts("--bank", "shop") == here.texts()


def test_a_replica_never_compares_another_models_vectors(postgres, home, cached_model, tmp_path):
    # The same network, with a field that ONNX ignores, is another model as far as its digest goes.
    (tmp_path / "tokenizer.json").write_bytes((cached_model / "tokenizer.json").read_bytes())
    (tmp_path / "model.onnx").write_bytes((cached_model / "onnx/model_quantized.onnx").read_bytes() + b"\x32\x01x")
    url = postgres.new_database()
    home.prepare()
    with closing(shared_memory(home, url, DEFAULT_MODEL)) as old:
        old.embedding.wait(None)
        old.retain("shop", FACT)
        with closing(shared_memory(home, url, str(tmp_path))) as new:
            assert new.recall("shop", QUESTION).hits[0].semantic is None and "reindex" in new.embedding.problem
            new.embedding.use(str(tmp_path), taking_over=True)
            new.embedding.wait(None)

            assert new.recall("shop", QUESTION).hits[0].semantic > 0.5
            assert old.recall("shop", QUESTION).hits[0].semantic is None


def test_an_older_export_brings_back_nothing_and_denies_nothing(local_engine, tmp_path):
    engine, file = local_engine, str(tmp_path / "export")
    stock(engine)
    engine.archive.export(file, None)
    engine.archive.restore(file, "copy")
    [rule] = engine.rulebook.rules(["copy"])
    assert rule.deny and not rule.confirmed

    engine.forget("copy", engine.recall("copy", "wrong at first").hits[0].memory.id)
    engine.rulebook.remove(["copy"], rule.id)
    assert engine.archive.restore(file, "copy") == {"copy": 0} and engine.rulebook.rules(["copy"]) == []
    engine.delete_bank("shop")
    assert engine.archive.restore(file, None) == {"shop": 0}


@pytest.mark.parametrize("sample", sorted(STORED.glob("[0-9]*")), ids=lambda path: path.name)
@pytest.mark.parametrize("kind", ["folder", "export"])
def test_what_each_format_stored_opens_whole(sample, kind, tmp_path):
    if kind == "folder":
        shutil.unpack_archive(sample / "folder.zip", tmp_path)
    expected = json.loads((sample / "expected.json").read_bytes())

    with engine_in(tmp_path) as engine:
        if kind == "export":
            engine.archive.restore(str(sample / "export.jsonl"), None)
        engine.embedding.wait(None)

        assert contents(engine) == expected
        assert FACT in [hit.memory.text for hit in engine.recall("shop", QUESTION).hits]
        assert engine.retain("shop", [FORGOTTEN]).memory_ids == ()


def test_this_format_has_a_sample():
    assert (STORED / database.REVISION / "folder.zip").exists()


def assert_it_became_exchanges(engine, bank):
    fixed, audit = engine.history.conversation(bank, "5a3b1c00")
    failure = next(one.first for one in fixed.messages if one.first.kind == "failure")

    assert (fixed.outcome, fixed.files, audit.outcome) == ("changed", ["api/refunds.py"], "proposed")
    assert [step.text for step in engine.history.fix_for(failure).steps] == ["Ran: apt install libpq5"]
    assert all(f"Finding {number}" in audit.reply.text for number in range(4))


@pytest.mark.parametrize("kind", ["folder", "export"])
def test_the_first_releases_conversations_become_exchanges_without_their_transcripts(kind, tmp_path):
    if kind == "folder":
        shutil.unpack_archive(STORED / "0001" / "conversation.zip", tmp_path)
    with engine_in(tmp_path) as engine:
        if kind == "export":
            engine.archive.restore(str(STORED / "0001" / "conversation.jsonl"), None)

        assert_it_became_exchanges(engine, "shop")


@pytest.mark.parametrize("kind", ["database", "export"])
@pytest.mark.parametrize("revision", ["0001", "0004"])
def test_what_each_release_stored_opens_whole_on_postgresql(revision, kind, postgres, home):
    url, sample = postgres.new_database(), STORED / revision
    if kind == "database":
        dump = gzip.decompress((sample / "postgres.sql.gz").read_bytes())
        subprocess.run(["psql", "--quiet", "--set=ON_ERROR_STOP=1", url], input=dump, check=True, capture_output=True)
    home.prepare()
    with closing(shared_memory(home, url, DEFAULT_MODEL)) as engine:
        if kind == "export":
            engine.archive.restore(str(sample / "export.jsonl"), None)
            engine.archive.restore(str(STORED / "0001" / "conversation.jsonl"), "talk")
        engine.embedding.wait(None)

        expected = sample / ("expected.json" if kind == "export" else "postgres.json")
        assert contents(engine) == json.loads(expected.read_bytes())
        assert FACT in [hit.memory.text for hit in engine.recall("shop", QUESTION).hits]
        assert engine.retain("shop", [FORGOTTEN]).memory_ids == ()
        assert_it_became_exchanges(engine, "talk")
