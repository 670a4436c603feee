"""Commits, notes, and checking memories against the code."""

import json
import re
import subprocess

import pytest

from backstory.capture import markdown
from backstory.capture.git import MOST_COMMITS
from tests.world import files_holding, git, repository

NOTE = "---\ntags: [ops]\n---\n# Backups\nRestic runs nightly. #storage\n## Restoring\nAsk [[On call|the rota]].\n"


def test_commits_are_stored_once_redacted_and_cited_through_a_rebase(world):
    world.commit("Cap retries at five, as the bank blocks more. PASSWORD=hunter2", retry="5")
    world.start()
    git(world.project, "switch", "-c", "side")
    world.commit("Add the cart", cart="")
    world.run("wait")
    git(world.project, "switch", "main")
    world.commit("Add the till", till="")
    git(world.project, "rebase", "main", "side")

    assert sorted(text.split()[2] for text in world.texts()) == ["at", "cart", "till"]
    assert " by Test: Cap retries" in world.prompt("why are retries capped at five?")
    assert "Files: retry.py" in world.texts()[0] and files_holding(world.home.root, "hunter2") == []


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.md", "\ufeff" + NOTE), ("a.MD", NOTE.replace("\n", "\r\n")), ("a.md", NOTE.replace("[ops]", "[ops"))],
)
def test_how_a_note_was_saved_does_not_change_its_sections(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())

    ((path, _),) = markdown.listed(tmp_path)

    assert markdown.parsed(path.stem, markdown.text_of(path)).sections == (
        ("Backups", "Restic runs nightly. #storage"),
        ("Backups › Restoring", "Ask [[On call|the rota]]."),
    )


def test_notes_are_followed_and_recalled_in_every_project_with_their_path(world):
    vault = world.root / "vault"
    (vault / ".trash").mkdir(parents=True)
    for name, content in {"Backups.md": NOTE, ".trash/Old.md": "Tapes", "Keys.md": "PASSWORD=hunter2"}.items():
        (vault / name).write_text(content, encoding="utf-8")
    (vault / "Bad.md").write_bytes(b"caf\xe9")
    elsewhere = repository(world.root / "other")

    assert "Bad.md is not UTF-8" in world.run("notes", "add", vault)
    items = world.items("--bank", "@notes")
    assert len(items) == 3 and files_holding(world.home.root, "hunter2") == []
    restoring = next(item for item in items if "Ask" in item["text"])
    assert restoring["tags"] == ["ops", "storage"] and "On call" in restoring["entities"]
    assert f"note {vault / 'Backups.md'}: " in world.prompt("when does restic run?", world.conversation(elsewhere))

    (vault / "Backups.md").rename(vault / "Saves.md")
    (vault / "Saves.md").write_text("Borg runs hourly.", encoding="utf-8")
    (vault / "Keys.md").unlink()
    assert world.texts("--bank", "@notes") == ["Saves: Borg runs hourly."]
    world.run("notes", "remove", vault)
    assert files_holding(world.home.root, "borg") == []


def test_a_forgotten_part_of_a_note_stays_gone_when_the_note_changes(world):
    (world.root / "vault").mkdir()
    note = world.root / "vault/A.md"
    note.write_text("# One\nFirst\n# Two\nSecond\n", encoding="utf-8")
    world.run("notes", "add", note.parent)
    world.run("forget", world.items("--bank", "@notes")[0]["id"], "--yes")
    note.write_text("# One\nFirst\n# Two\nOther #new\n", encoding="utf-8")

    assert world.texts("--bank", "@notes") == ["A › Two: Other #new"]


def test_setup_opens_the_vault_to_the_agent_and_uninstall_closes_it(world):
    (world.root / "vault").mkdir()
    world.claude_settings.parent.mkdir()
    world.claude_settings.write_text(before := '{"permissions": {"allow": ["Read"]}}', encoding="utf-8")

    world.run("setup", "--yes", "--agent", "claude-code", "--obsidian", world.root / "vault")

    assert json.loads(world.claude_settings.read_bytes())["permissions"]["additionalDirectories"] == [
        f"{world.root}/vault"
    ]
    world.run("uninstall", "--yes")
    assert world.claude_settings.read_text(encoding="utf-8") == before


def test_auto_memory_is_found_below_its_cut_and_not_repeated_above_it(world):
    talk = world.conversation()
    (talk.path.parent / "memory").mkdir()
    lines = [
        "- The staging cluster is called kestrel.",
        "",
        "# Rest",
        *["-"] * 200,
        "# End",
        "- Invoices are archived in glacier.",
    ]
    (talk.path.parent / "memory/MEMORY.md").write_text("\n".join(lines), encoding="utf-8")
    world.start(talk)
    world.run("wait")

    assert "glacier" in world.prompt("where are invoices archived?")
    assert "kestrel" not in world.prompt("what is the staging cluster called?")
    assert "MEMORY.md has 205 lines" in world.run("doctor", code=1)


def test_a_memory_says_what_has_become_of_its_files(world):
    world.commit("Start", kept="a = 1\n" * 9, edited="b = 2\n" * 9, moved="c = 3\n" * 9, dropped="d = 4\n" * 9)
    (world.project / "kept.py").write_text("a = 2", encoding="utf-8")
    world.run("retain", "Tax rounding lives in kept.py, edited.py, moved.py and dropped.py, not in example.py.")
    said = next(item for item in world.items() if "Tax" in item["text"])
    assert said["metadata"]["commit"] == git(world.project, "rev-parse", "HEAD").strip()
    assert "since" not in world.prompt("where does tax rounding live?")

    git(world.project, "switch", "-c", "next")
    git(world.project, "mv", "moved.py", "tax.py")
    git(world.project, "rm", "dropped.py")
    world.commit("Rework", edited="b = 3")
    world.run("wait")

    assert (
        "(edited.py has changed since; moved.py has since been renamed to tax.py; dropped.py has since been deleted; "
        "said on branch main)"
    ) in world.prompt("where does tax rounding live?")


def test_a_memory_whose_files_are_all_gone_ranks_lower(world):
    world.commit("Start", one="", two="")
    for name in ("two", "one"):
        world.run("retain", f"The discount logic is in {name}.py")

    def best():
        world.run("wait")
        return world.json("recall", "where is the discount logic")["results"][0]["text"].split()[-1]

    first = best()
    git(world.project, "rm", first)
    assert best() != first


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("---\ndescription: Deploy rule: x # first\nowner: Ada\n---\nBody", ["Deploy rule: x # first", "owner: Ada"]),
        ("---\ncreated: {{date}}\nowner: Ada\n---\n", ["owner: Ada"]),
        ("---\ndate created: today\nmeta:\n  team: ops\n  tools: [make]\n---\n", ["team: ops", "tools: make"]),
        ("---\n# A comment\nowner:\xa0Ada\nup: [[Plans]]\n---\n", ["owner: Ada", "[[Plans]]"]),
        ("---\ntitle: No Fridays\nowner: Ada\nowner: Bob\n---\nBody", ["No Fridays", "Ada, Bob"]),
        ("---\nDate: Monday we agreed to drop Memcached.\n---\n", ["drop Memcached"]),
        ("---\nexcalidraw-plugin: raw\n---\n```json\n[1]\n```\nLater prose", ["Later prose"]),
        ("---\nJust words between rules\n---\nBody", ["Just words between rules", "Body"]),
        ("# Rules\n## Never deploy on Fridays\n## Other\nText", ["Never deploy on Fridays", "Text"]),
        (
            "---\nexcalidraw-plugin: parsed\n---\n==⚠ Switch view ⚠==\n## Text Elements\nQueue ^a1b2c3d4\n%%\n"
            '## Drawing\n```json\n{"version": 2}\n```\n%%',
            ["Queue"],
        ),
    ],
)
def test_a_note_as_people_type_it_keeps_its_text(text, kept):
    said = "\n".join(body for _, body in markdown.parsed("note", text).sections)

    assert all(words in said for words in kept) and not re.search(r"version|⚠|\^|---\nd", said)


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("vault/own", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "note.md").touch()
    for link, target in {"in": "elsewhere", "twice": "elsewhere", "again": "vault/own", "own/up": "."}.items():
        (tmp_path / "vault" / link).symlink_to(tmp_path / target)

    assert [path.parent.name for path, _ in markdown.listed(tmp_path / "vault")] == ["in", "own"]


def test_commits_in_another_encoding_amended_and_far_back(world):
    world.told("Hello there")
    git(world.project, "config", "i18n.logOutputEncoding", "gbk")
    commit = "commit refs/heads/main\ncommitter T <t@example.com> {0} +0000\ndata <<E\nStep {0}\nE\n"
    commit += "{1}M 644 inline f\ndata <<E\n{0}\nE\n"
    history = "".join(commit.format(n, "from main^0\n" * (n == 1)) for n in range(1, MOST_COMMITS + 4))
    subprocess.run(["git", "fast-import", "--quiet"], input=history.encode(), cwd=world.project, check=True)
    git(world.project, "reset", "--hard")
    world.commit("修复价格", price="1")
    world.commit("Add txa", tax="1")
    world.daemon.catch_up(str(world.project))

    for change in (["--no-edit"], ["--reset-author", "-m", "Add tax"]):
        (world.project / "tax.py").write_text(str(change), encoding="utf-8")
        git(world.project, "commit", "--all", "--amend", "--quiet", *change)
        world.daemon.catch_up(str(world.project))

    subjects = {one["text"].partition("\n")[0] for one in world.json("list", "--limit", "9999")["items"]}
    assert {"Step 1", "修复价格", "Add tax"} <= subjects and len(subjects) == MOST_COMMITS + 6


def test_auto_memory_that_was_moved_is_read_into_the_right_bank(world):
    def move(settings, name):
        (folder := world.root / name).mkdir()
        (folder / "note.md").write_text(f"Kept in {name}.", encoding="utf-8")
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(json.dumps({"autoMemoryDirectory": f"~/{name}"}), encoding="utf-8")
        world.told("Hello there")
        return [text for text in world.texts() if "Kept" in text]

    assert move(world.project / ".claude/settings.json", "diary") == []
    assert move(world.claude_settings, "common") == []
    assert world.texts("--bank", "personal") == ["note: Kept in common."]
    assert move(world.project / ".claude/settings.local.json", "own") == ["note: Kept in own."]
