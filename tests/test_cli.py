import json
import os
import re
import subprocess
import sys

import pytest

from backstory import BackstoryError, __version__
from backstory.core import settings
from scripts import reference
from tests.world import files_holding


def test_text_a_file_and_stdin_are_retained_alike(world):
    (world.root / "note.md").write_bytes("\ufeffLine [bold]one\r\nzwei ü\r\n".encode())
    world.run("retain", "Line [bold]one\nzwei ü")
    world.run("retain", "--file", world.root / "note.md")
    world.run("retain", stdin=(world.root / "note.md").read_bytes())

    assert world.texts() == ["Line [bold]one\nzwei ü"] * 3
    assert "[bold]one" in world.run("recall", "zwei")


def test_bad_input_names_its_cause(world):
    (world.root / "wide.txt").write_text("wide", encoding="utf-16")
    for arguments, cause in [
        (["retain", " "], "no text"),
        (["retain", "--file", "absent.txt"], "absent.txt"),
        (["retain", "--file", world.root / "wide.txt"], "UTF-8"),
        (["retain", "x", "--at", "Tuesday"], "not a time"),
        (["recall", "x", "--bank", "typo"], "no bank 'typo'"),
        (["recall", "x", "--type", "fact"], "not a type"),
        (["show", "%"], "no memory"),
        (["forget", "ffffffff", "--yes"], "No memory or conversation"),
        (["forget", "--yes"], "--all"),
        (["import", "emacs"], "claude-code"),
    ]:
        assert cause in world.run(*arguments, code=1)
    assert "the limit is" in world.run("retain", stdin=b"x " * 1_000_001, code=1)


def test_edits_and_forgetting_survive_a_new_import(world):
    talks = [
        world.told("We use npm", "Noted", "Call me Quuxley"),
        world.told("The Zanzibar deal", "Understood"),
    ]
    ids = {item["text"]: item["id"][:8] for item in world.items()}

    assert "--yes" in world.run("forget", ids["Call me Quuxley"], code=1)
    assert world.json("forget", ids["Call me Quuxley"], "--yes")["deleted_count"] == 1
    assert world.json("forget", talks[1].id, "--yes")["deleted_count"] == 2
    world.run("edit", ids["We use npm"], "We use pnpm")
    for talk in talks:
        talk.path.rename(talk.path.with_stem(f"copy-{talk.id}"))
    world.run("import", "claude-code")

    assert world.texts() == ["We use pnpm", "Noted"]
    assert files_holding(world.home.root, "quuxley") + files_holding(world.home.root, "zanzibar") == []
    assert world.json("show", ids["We use npm"])["edited_at"]
    assert talks[0].id in world.run("show", ids["Noted"])


def test_banks_are_listed_renamed_and_deleted(world):
    talk = world.told("One", "Two")
    world.run("bank", "rename", "shop", "store")
    world.hook("Stop", talk.user("Three"))
    world.run("wait")

    assert [(bank["bank_id"], bank["fact_count"]) for bank in world.json("bank", "list")["banks"]] == [("store", 3)]
    assert world.json("bank", "stats")["nodes_by_fact_type"] == {"world": 2, "experience": 1}
    assert "store" in world.run("bank", "list")
    world.run("bank", "delete", "store", "--yes")
    world.hook("Stop", talk.user("Four"))
    world.run("import", "claude-code")
    assert world.texts() == ["Four"]


def test_config_changes_keep_comments_and_can_repair_a_file(world):
    world.home.settings.write_bytes(b"\xef\xbb\xbf# Mine\r\ntypo = 1\r\n[recall]\r\nbudget = 'low'  # fast\r\n")
    world.run("config", "unset", "typo")
    world.run("config", "set", "recall.max_tokens", "500")
    world.run("config", "set", "debug", "true")
    world.run("config", "set", "bank.folders", '{"~/a.b" = "ab"}')

    current = world.json("config")
    assert (current["recall"]["max_tokens"], current["debug"], current["bank"]["folders"]) == (
        500,
        True,
        {"~/a.b": "ab"},
    )
    assert world.run("config", "get", "recall.budget", BACKSTORY_RECALL_BUDGET="high") == "high\n"
    assert {"# Mine", "budget = 'low'  # fast"} <= set(world.home.settings.read_text("utf-8").splitlines())
    assert "cannot be 'lots'" in world.run("config", "set", "recall.max_tokens", "lots", code=1)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"max_tokens = 5", "Did you mean `recall.max_tokens`"),
        (b"[recall]\nbudget = 'huge'", "`recall.budget` cannot be 'huge'.*'low', 'mid' or 'high'"),
        (b"[retain]\nexclude = ['clients']", "`retain.exclude`.*full path"),
        (b"[retain]\nexclude = '~/clients'", "`retain.exclude`.*list"),
        (b"debug = true\ndebug =", "line 2|end of document"),
        ("debug = true".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_in_the_settings_names_file_key_and_remedy(tmp_path, content, expected):
    (tmp_path / "config.toml").write_bytes(content)

    with pytest.raises(BackstoryError, match=f"config.toml.*({expected})"):
        settings.load(tmp_path / "config.toml")


def test_the_reference_is_what_the_code_says():
    """`python scripts/reference.py` writes it again."""
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text


def test_every_link_in_the_manual_leads_somewhere():
    for page in (*reference.DOCS.glob("*.md"), *reference.DOCS.parent.glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            content = (page.parent / target if target else page).read_bytes().decode(errors="replace")
            assert not anchor or f"# {anchor.replace('-', ' ')}" in content.lower(), (page, anchor)


def test_version_and_shell_completion(world):
    assert world.run("--version") == f"backstory {__version__}\n"
    asked = {
        "_BACKSTORY_COMPLETE": "complete_bash",
        "COMP_WORDS": "backstory config set recall.m",
        "COMP_CWORD": "3",
    }
    assert world.run(**asked).split() == ["recall.max_tokens"]


def test_a_query_needs_no_quotes_and_mcp_makes_no_bank_for_a_mistyped_folder(world):
    world.run("retain", "Deploys go out on Tuesdays.")
    call = {"id": 1, "method": "tools/call", "params": {"name": "retain", "arguments": {"content": "Lost."}}}

    assert "Tuesdays" in world.run("recall", "when", "are", "deploys")
    assert "There is no folder" in world.run("mcp", "--project", "shpo", stdin=json.dumps(call).encode())
    assert "shpo" not in world.run("bank", "list")


def test_help_shows_the_everyday_commands_and_the_rest_on_request(world):
    few, every = world.run("--help"), world.run("--help-all")

    assert "recall" in few and "--help-all" in few and "reindex" not in few and "reindex" in every


def test_options_before_a_command_are_obeyed_or_refused(world):
    world.run("retain", "Deploys go out on Tuesdays.")

    assert json.loads(world.run("-o", "json", "recall", "--", "deploys"))["results"]
    assert json.loads(world.run("-o", "json", "bank", "list")) == world.json("bank", "list")
    assert "cannot print YAML" in world.run("-o", "yaml", "list", code=2)
    assert "cannot print JSON" in world.run("-o", "json", "pause", code=2)
    assert "Leave out --profile" in world.run("-p", "work", "forget", "--search", "deploys", "--yes", code=2)
    assert world.texts() and not world.json("status")["paused"]


@pytest.mark.parametrize("words", [["context", "deploys"], ["--help"], ["list", "--json"]])
def test_a_reader_that_has_had_enough_is_no_error(world, words):
    world.run("retain", "Deploys go out on Tuesdays. " * 1000)
    gone, pipe = os.pipe()
    os.close(gone)

    given = {"env": world.environment, "cwd": world.project, "stdout": pipe, "stderr": subprocess.PIPE}
    assert subprocess.run([sys.executable, "-m", "backstory", *words], **given).stderr == b""
    os.close(pipe)


def test_a_failure_keeps_its_exit_status_when_nobody_reads_the_output(world):
    gone, pipe = os.pipe()
    os.close(gone)

    given = {"env": world.environment, "cwd": world.project, "stderr": subprocess.PIPE}
    unread = subprocess.run([sys.executable, "-m", "backstory", "doctor"], stdout=pipe, **given)
    closed = subprocess.run(["sh", "-c", '"$0" -m backstory status >&-', sys.executable], **given)
    os.close(pipe)

    assert [(one.returncode, one.stderr) for one in (unread, closed)] == [(1, b""), (0, b"")]


@pytest.mark.parametrize("words", [["--bank", "shop"], ["claude-code", "--url", "http://127.0.0.1:1"]])
def test_an_import_of_conversations_refuses_options_that_it_would_ignore(world, words):
    assert "their own projects' banks" in world.run("import", *words, code=1)
