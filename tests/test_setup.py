"""`setup`, `uninstall`, `doctor` and `demo`."""

import json
import os
import random
import shutil

import pytest

from backstory.hosts import commands, json_text, settings_file
from backstory.hosts.base import Installation
from backstory.hosts.known import HOSTS
from tests.world import git

pytestmark = pytest.mark.real_starts
CLAUDE = HOSTS["claude-code"]
COMMAND = "python -I -S /x/backstory/run_hook.py claude-code /data || exit 0"
THEIRS = '{"hooks": [{"type": "command", "command": "say done"}]}'
STYLES = [
    "{}",
    "",
    '{"model":"opus","hooks":{}}',
    '{\n\t"env": {"A": "é // not a comment"},\n\t"hooks": {\n\t\t"Stop": [' + THEIRS + "]\n\t}\n}\n",
    '\ufeff{\r\n    "model": "opus"\r\n}\r\n',
    '{\n  // Mine\n  "model": "opus" // the best\n}',
    '{\n  "hooks": {\n    "Stop": [], /* none */\n  },\n}\n',
]


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    return tmp_path / "settings.json"


def target(command):
    return CLAUDE.targets(Installation(hook_words=commands.words_of(command), mcp_command=("mcp",)))[0]


def wire(command):
    change = settings_file.to_wire(target(command)) if command else settings_file.to_unwire(target(COMMAND))
    if change.needed:
        change.apply()


@pytest.mark.parametrize("original", STYLES)
def test_wiring_only_adds_and_unwiring_restores_every_byte(settings, original):
    settings.write_bytes(original.encode())
    wire(COMMAND.replace("/x/", "/moved/"))
    wire(COMMAND)
    wired = settings.read_bytes().decode()

    assert settings_file.wired_command(CLAUDE, target(COMMAND)) == COMMAND
    assert not settings_file.to_wire(target(COMMAND)).needed
    rest = iter(wired)
    assert all(character in rest for character in original)
    wire(None)
    assert settings.read_bytes() == original.encode()
    assert list(settings.parent.iterdir()) == [settings]


def test_unwiring_keeps_what_the_user_changed_since(settings):
    settings.write_text(STYLES[5], encoding="utf-8")
    wire(COMMAND)
    settings.write_text(settings.read_text("utf-8").replace("opus", "haiku"), encoding="utf-8")
    wire(None)

    assert settings.read_text("utf-8") == STYLES[5].replace("opus", "haiku")


def test_text_edits_agree_with_edits_of_the_data():
    randomly = random.Random(16)

    def value(depth):
        if depth == 0:
            return randomly.choice([1, None, 'a",]}//', "é"])
        items = [value(depth - 1) for _ in range(randomly.randint(0, 3))]
        return items if randomly.random() < 0.5 else {f"k{n}": item for n, item in enumerate(items)}

    for _ in range(300):
        data = {"a": value(2), "b": value(2)}
        text = json.dumps(data, indent=randomly.choice([None, 2, "\t"]))
        if randomly.random() < 0.5:
            text = text.replace("\n", " // note\n")
        key = "new" if isinstance(data["a"], dict) else None
        added = json_text.add(text, ["a"], key, [1])
        assert json_text.parse(added)["a"] == (data["a"] | {key: [1]} if key else [*data["a"], [1]])
        doomed = randomly.choice(["a", "b"])
        assert list(json_text.parse(json_text.remove(added, [doomed]))) == [{"a": "b", "b": "a"}[doomed]]
        assert json_text.parse(json_text.remove(added, ["a", key or len(data["a"])])) == data


def test_setup_twice_then_uninstall_leaves_a_linked_file_as_it_was(new_world):
    world = new_world()
    dotfile = world.root / "dotfiles.json"
    dotfile.write_text(STYLES[3], encoding="utf-8")
    dotfile.chmod(0o640)
    world.claude_settings.parent.mkdir()
    world.claude_settings.symlink_to(dotfile)
    world.conversation().user("From last month")

    assert "add --yes" in world.run("setup", code=1)
    assert dotfile.read_text("utf-8") == STYLES[3]
    first = world.run("setup", "--yes", "--diff", "--no-import", "--agent", "claude-code")
    wired = dotfile.read_bytes()
    assert "UserPromptSubmit" in first
    assert world.json("bank", "list")["banks"] == []
    assert (world.root / ".claude/settings.json.before-backstory").read_text("utf-8") == STYLES[3]
    world.run("setup", "--yes", "--import")
    assert dotfile.read_bytes() == wired
    assert set(json.loads(wired)) == {"env", "hooks"}
    world.run("uninstall", "--yes")

    assert not world.daemons()
    assert world.claude_settings.is_symlink() and dotfile.stat().st_mode & 0o777 == 0o640
    assert dotfile.read_text("utf-8") == STYLES[3]
    assert world.texts() == ["From last month"]
    assert git(world.project, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("broken", "named"), [('{\n"a": 1\n"b": 2}', "line 3"), ("[]", "object"), ('{"hooks": 1}', "hooks")]
)
def test_settings_that_cannot_be_edited_are_left_alone(world, broken, named):
    world.claude_settings.parent.mkdir()
    world.claude_settings.write_text(broken, encoding="utf-8")

    assert named in world.run("setup", "--yes", code=1)
    assert world.claude_settings.read_text("utf-8") == broken


def test_doctor_passes_whatever_is_switched_off_and_names_each_remedy(new_world):
    world = new_world()
    world.run("setup", "--yes", "--agent", "claude-code")
    world.home.settings.write_bytes(b"auto_retain = false\n[bank]\nfixed = 'all'\nsplit = ['agent', 'user']")
    world.run("pause")

    assert world.json("doctor")["ok"]
    assert (world.json("status")["banks"], world.json("status")["transcripts"]) == (0, 0)
    wired = world.claude_settings.read_text("utf-8")
    for broken, remedy in [
        (wired.replace("/data ", "/other "), "another installation"),
        (wired.replace(" -I -S", "-gone -I -S"), "cannot be run"),
        (wired.replace("{", '{"disableAllHooks": true,', 1), "disableAllHooks"),
        ("{}", "backstory setup"),
    ]:
        world.claude_settings.write_text(broken, encoding="utf-8")
        assert remedy in world.run("doctor", code=1)


def test_with_no_agent_setup_says_so_and_runs_the_demo(new_world, tmp_path):
    for program in ("sh", "git"):
        os.symlink(shutil.which(program), tmp_path / program)
    world = new_world(PATH=str(tmp_path))

    output = world.run("setup")

    assert "No coding agent was found" in output
    _, decision, warning = (part.partition("</backstory_memories>")[0] for part in output.split("<backstory_memories>"))
    assert "stale totals" in decision and "event id" in warning and "Nothing is added" in output
    assert [path.name for path in world.root.iterdir()] == ["shop"]
