"""Worktrees that are gone, folders that have moved, and repositories that keep their refs in tables."""

import shutil
import subprocess
import uuid
from contextlib import closing

import pytest

from backstory import BackstoryError
from backstory.capture import blame
from backstory.capture import git as reading
from backstory.core.access import Link
from backstory.render import markdown
from backstory.storage import links, transcripts
from tests.clients import Clients
from tests.test_formats import at, codex, item, jsonl
from tests.transcripts import Transcript
from tests.world import files_holding, git, repository, skip_without

REMOTE, CODE = "https://ada:tok3nvalue@example.com/Acme/shop.git", "total = sum(line.price for line in lines)\n"


@pytest.fixture
def shop(desk):
    (desk.project / "src").mkdir()
    (desk.project / "src/cart.py").write_text(CODE, encoding="utf-8")
    git(desk.project, "add", "-A")
    git(desk.project, "commit", "-m", "Start")
    git(desk.project, "remote", "add", "origin", "git@example.com:acme/shop.git")
    return desk.project


def imported(desk, host, path):
    """The bank that it went to, if any."""
    desk.agents.recorder.import_transcripts(host, [str(path)], {})
    known = desk.memory.read(transcripts.transcript, str(path))
    return known and known.bank


def thread(desk, folder, *rows, remote=REMOTE, commit="0" * 40):
    name = str(uuid.uuid4())
    meta = codex(None, "session_meta", id=name, cwd=str(folder), git={"repository_url": remote, "commit_hash": commit})
    (path := desk.folder / f"rollout-{name}.jsonl").write_bytes(jsonl([meta, item("UserMessage", "Add tax"), *rows]))
    return imported(desk, "codex", path)


def bank_of(desk, folder):
    return imported(desk, "claude-code", Transcript(desk.folder, folder).user("Hello").path)


def edited(desk):
    return sorted(one.step.file for one in desk.memory.list_memories("shop", limit=99).items if one.kind == "edit")


@pytest.mark.parametrize("is_known", [True, False])
def test_a_thread_from_a_deleted_worktree_joins_the_bank_of_its_remote(desk, shop, is_known):
    gone = desk.folder / "trees/a1/shop"
    change = {"type": "FileChange", "status": "completed", "changes": [str(gone / "src/cart.py")]}
    if is_known:
        bank_of(desk, shop)

    assert thread(desk, gone / "src", codex("item_completed", item=change)) == "shop"
    assert thread(desk, desk.folder / "fix") == bank_of(desk, shop) == "shop"
    assert edited(desk) == ["src/cart.py"] and not files_holding(desk.memory.home.root, "tok3nvalue")
    assert thread(desk, desk.folder / "other", remote="https://example.com/rival/shop") != "shop"
    assert bank_of(desk, repository(gone)) != "shop"


def test_a_worktree_that_git_still_lists_needs_no_remote(desk, shop):
    bank_of(desk, shop)
    git(shop, "worktree", "add", desk.folder / "fix")
    shutil.rmtree(desk.folder / "fix")

    assert bank_of(desk, desk.folder / "fix/src") == "shop"


def test_a_deleted_worktree_stays_out_if_any_clone_of_its_remote_is_excluded(desk, shop):
    bank_of(desk, shop)
    repository(desk.folder / "clients/acme/shop", REMOTE)
    desk.memory.home.settings.write_text(f'retain.exclude = ["{desk.folder}/cli*"]', encoding="utf-8")

    assert thread(desk, desk.folder / "fix") is None
    assert thread(desk, desk.folder / "blog", remote="https://example.com/ada/blog") == "blog"


def test_a_shared_bank_takes_a_deleted_worktree_only_with_a_commit_that_the_project_has(desk, shop):
    bank_of(desk, shop)
    link = Link(bank="shop", remote_bank="shop", server="http://127.0.0.1:1", since=desk.memory.clock(), author="ada")
    desk.memory.write(links.save, link)

    assert thread(desk, desk.folder / "stranger") == "stranger"
    assert thread(desk, desk.folder / "fix", commit=git(shop, "rev-parse", "HEAD").strip()) == "shop"


def test_the_remote_of_a_home_folder_draws_in_nothing(desk, shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop))
    bank_of(desk, shop)

    assert thread(desk, shop / "taxes") == "taxes"


def test_edits_in_other_worktrees_are_the_projects_and_those_in_other_projects_are_not(desk, shop):
    beside, talk = desk.folder, desk.conversation().user("Add tax")
    git(shop, "worktree", "add", beside / "there")
    git(shop, "worktree", "add", shop / ".trees/inside")
    repository(beside / "shop-docs")
    bank_of(desk, repository(beside / "shop-api"))
    shutil.rmtree(beside / "shop-api")
    talk.call("Bash", command=f"cd .. && git -C {shop} worktree add -b tax ../made main").result("ok")
    own = ["there/a.py", "shop/.trees/inside/b.py", "made/c.py", "shop-tax/src/d.py", "shop.worktrees/x/src/e.py"]
    foreign = [f"{beside}/{name}/src/cart.py" for name in ("blog", "shop-api", "shop-docs")]
    for file in (*own, *foreign):
        talk.call("Edit", file_path=str(beside / file), old_string="1", new_string="2").result()
    talk.call("Edit", file_path=f"{beside}/odd/src/cart.py", old_string="1", new_string=CODE).result()

    desk.stored(talk.assistant("Tax is added."))

    assert edited(desk) == [*foreign, "a.py", "b.py", "c.py", "src/cart.py", "src/d.py", "src/e.py"]
    assert blame.place("../shop-tax/src/cart.py:1", shop, shop) == ("src/cart.py", 1)
    with pytest.raises(BackstoryError, match="outside this project"):
        blame.place("../shop-docs/src/cart.py", shop, shop)


def test_a_folder_that_only_seems_a_worktree_gives_the_project_no_marks_and_no_conversation(desk, shop):
    beside, talk = desk.folder, desk.conversation().user("Add tax")
    desk.memory.home.settings.write_text(f'retain.exclude = ["{beside}/shop-secret"]', encoding="utf-8")
    talk.call("Bash", command="git worktree add ../made").result("ok")
    for file in ("made/src/a.py", "shop-api/src/cart.py", "shop-secret/src/b.py"):
        talk.call("Edit", file_path=str(beside / file), old_string="", new_string=CODE).result()

    desk.stored(talk.assistant("Tax is added."))

    assert edited(desk) == ["src/a.py", "src/cart.py"]
    with desk.memory.database.reading() as db:
        marked = db.exec_driver_sql("SELECT text FROM memories JOIN line_marks USING (number)").scalars().all()
    assert marked == ["Edited src/a.py"]
    assert bank_of(desk, beside / "shop-api") == "shop-api" and bank_of(desk, beside / "shop-secret") is None


def test_a_reftable_repository_gives_its_branch_and_what_is_under_way(desk, tmp_path, monkeypatch):
    top, tree = desk.project, tmp_path / "tree"
    shutil.rmtree(top)
    try:
        git(top, "init", "--ref-format=reftable", "-b", "main")
    except subprocess.CalledProcessError:
        skip_without("git 2.45 or later")
    git(top, "commit", "--allow-empty", "-m", "Start")
    git(top, "worktree", "add", "-b", "fix/tax", tree)
    for folder in (top, tree):
        (folder / "a").write_text(folder.name, encoding="utf-8")
        git(folder, "add", "a")
        git(folder, "commit", "-m", "Add a")
    assert "Branch: main" in desk.start()
    for what in ("cherry-pick", "merge", "rebase"):
        with pytest.raises(subprocess.CalledProcessError):
            git(tree, what, "main")
        assert (reading.branch(tree), reading.under_way(tree)) == ("fix/tax", what)
        git(tree, what, "--abort")
    git(tree, "checkout", "--detach")
    assert (reading.branch(tree), reading.under_way(tree)) == (None, None)

    ordinary = repository(tmp_path / "ordinary")
    monkeypatch.setattr(reading, "run", None)
    assert (reading.branch(top), reading.branch(ordinary), reading.under_way(ordinary)) == ("main", "main", None)


def test_the_resume_command_works_after_the_folder_has_moved(world):
    with closing(Clients(world, "claude")) as clients:
        clients.claude("Remember the zebra")
        world.run("import", "claude-code")
        name, moved = next(world.root.glob(".claude/projects/*/*.jsonl")).stem, world.root / "store"
        world.project.rename(moved)

        assert f"Resume it: cd {moved} && claude --resume {name}" in world.run("show", name, cwd=moved)
        assert "zebra" in clients.claude("Go on", "--resume", name, cwd=moved)


def test_an_agent_that_needs_the_old_folder_gets_a_note(desk):
    name, path = str(uuid.uuid4()), desk.folder / "pi.jsonl"
    said = {"type": "message", "id": "a", "message": {"role": "user", "content": [{"type": "text", "text": "Add tax"}]}}
    begun = {"type": "session", "id": name, "cwd": str(desk.folder / "gone")}
    path.write_bytes(jsonl(row | {"timestamp": at()} for row in (begun, said)))

    text = markdown.whole(desk.memory.reading.open([imported(desk, "pi", path)], name))

    assert "moved or deleted. To resume it, put that folder back." in text and "Resume it:" not in text
