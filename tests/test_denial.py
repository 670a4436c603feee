"""A deny rule denies, wherever the conversation began and whatever else is wrong."""

import pytest

from tests.world import git, repository


@pytest.fixture
def guarded(world):
    world.run("rule", "add", "We use pnpm.", "--command", "npm install", "--deny")
    world.run("rule", "add", "Generated.", "--path", "src/gen/", "--deny")
    return world


def denied(world, talk=None, **given):
    return world.call("Bash" if "command" in given else "Edit", talk, **given).get("permissionDecision") == "deny"


def test_from_the_parent_folder_the_rule_goes_by_where_the_call_acts(guarded):
    repository(guarded.root / "other")
    talk = guarded.conversation(guarded.root)

    for command in ("cd shop && npm install", "npm --prefix shop i", f"(cd {guarded.project}/web; npm install)"):
        assert denied(guarded, talk, command=command)
    for command in ("npm install", "cd other && npm install", "npm install && cd shop", "cd shop; npm install --help"):
        assert not denied(guarded, talk, command=command)
    assert denied(guarded, talk, file_path="shop/src/gen/api.py")
    assert not denied(guarded, talk, file_path="other/src/gen/api.py")
    talk.folder, began = guarded.project, {"CLAUDE_PROJECT_DIR": str(guarded.root)}
    assert guarded.hook("PreToolUse", talk, began, tool_name="Bash", tool_input={"command": "npm install"})


@pytest.mark.parametrize("cold", [False, True])
@pytest.mark.parametrize("settings", ['retain.exclude = ["~/shop"]', "colour = 1", "[not toml", "bank.extra = 7"])
def test_no_setting_and_no_mistake_in_them_ends_a_rule(guarded, settings, cold):
    guarded.home.settings.write_text(settings, encoding="utf-8")
    if cold:
        guarded.run("stop")

    assert denied(guarded, command="npm install")
    assert denied(guarded, file_path="src/gen/api.py")
    assert not denied(guarded, command="pnpm install")


@pytest.mark.parametrize("tree", ["shop/.claude/worktrees/fix", "beside"])
def test_a_path_rule_holds_in_a_worktree(guarded, tree):
    git(guarded.project, "worktree", "add", guarded.root / tree)

    assert denied(guarded, file_path=f"{guarded.root / tree}/src/gen/api.py")
    assert not denied(guarded, file_path=f"{guarded.root / tree}/src/api.py")


def test_a_rule_denies_while_the_daemon_hangs(guarded):
    guarded.daemons()[0].suspend()

    assert denied(guarded, command="npm install")
