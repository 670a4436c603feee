"""What a conversation showed to be secret stays out of the commits and notes that repeat it."""

import pytest

from backstory.capture.commit_screen import CommitScreen
from backstory.capture.sources import Sources
from backstory.core.records import Turn
from backstory.storage import learning, secret_marks
from tests.world import eventually, files_holding, git, repository

VALUE = "maple" + "4711x"
TOLD = f"The database password is {VALUE}"


def retain_as_the_agent(world, text):
    world.daemon.use_tool(str(world.project), "claude-code", "retain", {"content": text, "tags": [VALUE]}, {})


def repeat_everywhere(world, talk):
    world.commit(f"Switch the pool to {VALUE}\n\nIt was {VALUE} all along.", pool=f"# {VALUE}\n")
    (folder := talk.path.parent / "memory").mkdir()
    (folder / "pool.md").write_text(f"# About {VALUE}\nThe pool takes {VALUE} now.", encoding="utf-8")
    retain_as_the_agent(world, f"The replica takes {VALUE} too.")
    world.run("wait")


@pytest.mark.parametrize("when", ["before", "after", "in a pause"])
def test_commits_and_an_agents_notes_do_not_repeat_a_secret(world, when):
    talk = world.told("Hello there")
    if when == "after":
        repeat_everywhere(world, talk)
    if when == "in a pause":
        world.run("pause")
        talk = world.conversation()
    world.hook("Stop", talk.user(TOLD))
    world.run("resume" if when == "in a pause" else "wait")
    if when != "after":
        repeat_everywhere(world, talk)

    stored, shown = (
        "\n".join(world.texts()),
        [world.start(), world.run("why", "pool.py"), world.run("why", "pool.py:1")],
    )

    assert all(f"{words} [redacted]" in stored for words in ("pool to", "pool takes", "replica takes"))
    assert all("pool to [redacted]" in text and VALUE not in text for text in shown)
    assert [path for path in files_holding(world.home.root, VALUE) if world.home.backups not in path.parents] == []


def test_another_projects_commits_are_left_as_they_are(world):
    world.told(TOLD, folder=repository(world.root / "other"))
    world.commit(f"Name the build {VALUE}", build="")
    world.told("Hello there")

    assert any(VALUE in text for text in world.texts())


def test_a_rewrite_does_not_repeat_a_secret(local_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(type(local_engine.meter), "has_model", True)
    top = repository(tmp_path / "shop")
    edit = local_engine.retain("shop", [Turn(speaker="assistant", text="Edited pool.py", kind="edit")], document="talk")
    number = local_engine.get("shop", edit.memory_ids[0]).number
    local_engine.write(learning.keep_draft, str(top / "pool.py"), number, f"open({VALUE})")
    local_engine.retain("shop", [Turn(speaker="user", text=TOLD)], document="talk")
    (top / "pool.py").write_text(f"open({VALUE}, 5)", encoding="utf-8")
    git(top, "add", "-A")
    git(top, "commit", "-m", "Add a pool")

    Sources(local_engine).read_commits(top, "shop", CommitScreen(top))

    texts = [one.text for one in local_engine.list_memories("shop").items]
    assert any(text.endswith("-open([redacted])\n+open([redacted], 5)") for text in texts)


def test_what_an_earlier_release_let_through_is_masked_after_an_upgrade(engine):
    engine.retain("shop", [Turn(speaker="user", text=TOLD)], document="talk")
    engine.retain("shop", [Turn(speaker="git", text=f"Switch to {VALUE}", kind="commit")], document="git:1")
    engine.retain("shop", "A note of the user's own", document="note")
    database = engine._store.database
    with database.reading() as db:
        assert [secrets.masked(VALUE) for _, secrets in secret_marks.by_document(db)] == ["[redacted]"] * 2

    with engine.screening.sweep.running:
        database.set_state("redacted_by", "older")
    engine.screening.apply_current_rules()

    eventually(lambda: engine.list_memories("shop", document="git:1").items[0].text == "Switch to [redacted]")
