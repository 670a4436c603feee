"""Git never fetches for us, and history that is missing or unreadable costs no commit."""

import os
import shutil
from contextlib import suppress

import pytest

from backstory.advice.why import why
from backstory.capture import git as runner
from backstory.capture import rewrites
from backstory.capture.commit_screen import CommitScreen
from backstory.capture.sources import Sources
from backstory.render import markdown
from backstory.storage import state
from backstory.text.known_secrets import SecretFinder
from tests.world import git, repository

LINES = [f"line {number}\n" for number in range(30)]
SUBJECTS = {"Add the cart", "Change the first line", "Rename the cart", "Add the till"}


def commit(top, message, **contents):
    for name, content in contents.items():
        (top / f"{name}.py").write_text(content, encoding="utf-8")
    git(top, "add", "-A")
    git(top, "commit", "-m", message)


@pytest.fixture
def origin(tmp_path):
    top = repository(tmp_path / "origin")
    git(top, "config", "uploadpack.allowFilter", "true")
    commit(top, "Add the cart", cart="".join(LINES))
    commit(top, "Change the first line", cart="".join(["first\n", *LINES[1:]]))
    (top / "cart.py").unlink()
    commit(top, "Rename the cart", basket="".join(["first\n", *LINES[1:-1]]))
    commit(top, "Add the till", till="till\n")
    return top


def cloned(origin, option):
    """Any fetch from it leaves a file named `fetched`."""
    git(origin.parent, "clone", option, origin.as_uri(), top := origin.with_name("clone"))
    git(top, "config", "remote.origin.uploadpack", f"touch {origin.with_name('fetched')}; git-upload-pack")
    git(top, "config", "protocol.file.allow", "always")
    return top


def stored(memory, top, sources=None):
    (sources := sources or Sources(memory)).read_commits(top, "shop", CommitScreen(top))
    sources.read_older_commits(top, "shop", CommitScreen(top))
    texts = [one.text for one in memory.list_memories("shop").items] if memory.has_bank("shop") else []
    return {text.partition("\n")[0]: text.partition("Files: ")[2] for text in texts if not text.startswith("Start")}


def wrap_git(monkeypatch, folder, script):
    (folder / "git").write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("git")} "$@"\n', encoding="utf-8")
    (folder / "git").chmod(0o700)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("is_old", [False, True], ids=["git", "older git"])
@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_is_read_without_a_fetch(local_engine, origin, monkeypatch, kind, is_old):
    top = cloned(origin, f"--filter={kind}")
    commit(top, "Add the tax", tax="")
    if is_old:
        wrap_git(monkeypatch, origin.parent, "unset GIT_NO_LAZY_FETCH")

    found = stored(local_engine, top)
    moves = runner.moves(top)
    told = [
        markdown.why(why(local_engine, CommitScreen(top), ["shop"], top, top, target))
        for target in ("basket.py", "basket.py:2")
    ]

    assert not origin.with_name("fetched").exists()
    assert found.keys() == {*SUBJECTS, "Add the tax"} and found["Add the tax"] == "tax.py"
    assert found["Add the cart"] == ("cart.py" if kind == "blob:none" else "")
    assert "tax.py" in moves.touched and not moves.is_whole
    assert "Commits may be missing" in told[0] and "cannot tell what changed this line" in told[1]
    assert ("Rename the cart" in told[0]) == (kind == "blob:none") and "No commit and" not in "".join(told)


def test_the_commit_at_which_a_shallow_clone_ends_is_not_said_to_have_made_everything(local_engine, origin):
    top = cloned(origin, "--depth=1")

    assert stored(local_engine, top) == {"Add the till": ""}
    for target in ("basket.py", "basket.py:2"):
        found = why(local_engine, CommitScreen(top), ["shop"], top, top, target)
        assert found.missing and not found.changes


@pytest.mark.parametrize("lost", ["HEAD~3^{tree}", "HEAD~3"])
@pytest.mark.parametrize("damage", [b"", b"garbage", None])
def test_a_damaged_object_costs_no_commit(local_engine, origin, lost, damage):
    name = git(origin, "rev-parse", lost).strip()
    path = origin / ".git/objects" / name[:2] / name[2:]
    path.rename(saved := origin.with_name("saved"))
    if damage is not None:
        path.write_bytes(damage)
    sources = Sources(local_engine)

    assert stored(local_engine, origin, sources)["Add the till"] == "till.py"
    saved.replace(path)
    assert stored(local_engine, origin, sources).keys() == SUBJECTS


@pytest.mark.parametrize("how", ["exit 128", "kill -9 $$"])
@pytest.mark.parametrize("call", ["%B", "--name-only"])
def test_a_read_that_fails_once_costs_nothing(local_engine, origin, monkeypatch, call, how):
    once = origin.with_name("failed")
    wrap_git(monkeypatch, origin.parent, f'case "$*" in *{call}*) [ -e {once} ] || {{ touch {once}; {how}; }};; esac')
    with suppress(runner.TooSlow):
        stored(local_engine, origin)

    found = stored(local_engine, origin)

    assert once.exists() and found.keys() == SUBJECTS and all(found.values())


def test_commits_that_an_earlier_release_passed_over_are_picked_up_but_not_forgotten_ones(local_engine, origin):
    git(origin, "switch", "--detach", "HEAD~2")
    stored(local_engine, origin)
    local_engine.forget("shop", local_engine.list_memories("shop").items[-1].id)
    git(origin, "switch", "main")
    for name in ("commits", "older-commits"):
        local_engine.write(state.put, f"{name}:{origin}", runner.head(origin))
    local_engine.write(state.put, f"commits-read-back:{origin}", None)

    assert stored(local_engine, origin).keys() == SUBJECTS - {"Add the cart"}


def test_a_file_that_cannot_be_read_is_not_taken_for_one_that_the_user_emptied(origin):
    top = cloned(origin, "--filter=blob:none")
    added = runner.commits(top, "HEAD", None).commits[1]

    assert rewrites.turn_about(top, added, "cart.py", "line 0", SecretFinder([])) is None
