"""The hosts other than Claude Code, and the plugin."""

import html
import json
import os
import re
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

import filelock
import pytest

from backstory import __version__
from backstory.core.home import Home
from backstory.hosts import claude_code, commands, toml_text, wiring
from backstory.hosts.known import HOSTS
from tests import isolation
from tests.clients import Clients
from tests.world import eventually, git

FACTS = {
    "claude": ("Invoices are numbered by the ledger service.", "how are invoices numbered?"),
    "codex": ("Thumbnails are resized by the media worker.", "what resizes thumbnails?"),
    "gemini": ("Newsletters go out through the mailer queue.", "how do newsletters go out?"),
    "copilot": ("Coupons expire after ninety days.", "when do coupons expire?"),
    "opencode": ("Avatars are kept in the glacier bucket.", "where are avatars kept?"),
    "pi": ("Webhooks are signed with the tenant's key.", "how are webhooks signed?"),
}
CHECK = "sh -c 'test -f made || { echo error: the generated schema is stale; exit 3; }'"
SHELL = {
    "codex": lambda line: ("exec_command", {"cmd": line}),
    "gemini": lambda line: ("run_shell_command", {"command": line}),
    **dict.fromkeys(("copilot", "opencode"), lambda line: ("bash", {"command": line, "description": "Check"})),
    "pi": lambda line: ("bash", {"command": line}),
}
WRITE = {
    "copilot": lambda path: ("create", {"path": path, "file_text": "x"}),
    "opencode": lambda path: ("write", {"filePath": path, "content": "x"}),
    "pi": lambda path: ("write", {"path": path, "content": "x"}),
}


def test_a_fact_passes_from_each_agent_to_the_others(new_world):
    with closing(Clients(new_world(), *FACTS)) as clients:
        assert "Hooks need review" in clients.world.run("setup", "--yes")
        said = []
        for name in [*FACTS, "claude"]:
            request = html.unescape(getattr(clients, name)(FACTS[name][0]))
            briefing = request.partition("<backstory_briefing>")[2].partition("</backstory_briefing>")[0]
            assert all(fact in briefing for fact in said[-5:]) and "Branch: main" in briefing, name
            said.append(FACTS[name][0])

        assert not [text for text in clients.world.texts() if "backstory_" in text or "Branch:" in text]
        assert "trusted_hash" not in (clients.world.root / ".codex/config.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SHELL)
def test_fixes_rules_and_import_work_with_the_real_client(new_world, name):
    with closing(Clients(world := new_world(), name)) as clients:
        converse, shell = getattr(clients, name), SHELL[name]
        converse("Check it", replies=[shell(CHECK), shell("touch made"), shell(CHECK), "It needed generating."])
        (world.project / "made").unlink()
        world.run("setup", "--yes", "--agent", name, "--import")
        failure = f"Failed: {CHECK}\nExit code 3\nerror: the generated schema is stale"
        assert world.texts() == ["Check it", failure, "Ran: touch made", f"Ran: {CHECK}", "It needed generating."]
        world.run("rule", "add", "No markers.", "--command", "mkdir", "--deny")

        world.run("rule", "add", "It is generated.", "--path", "lock.txt", "--deny")
        edits = [WRITE[name](str(world.project / file)) for file in ("lock.txt", "new.py") if name in WRITE]

        world.run("retain", FACTS[name][0])

        opening = converse(FACTS[name][1], replies=[shell(CHECK), shell("cd . && mkdir marker"), *edits])

        assert FACTS[name][0] in html.unescape(opening).partition("<backstory_memories>")[2]
        assert "Ran: touch made" in clients.request(1)
        assert "No markers" in clients.request(2) and not (world.project / "marker").exists()
        assert "backstory" in json.dumps(clients.model.requests[0]["tools"])
        assert [text for text in world.texts() if text.startswith("Edited")] == ["Edited new.py"] * bool(edits)
        assert not (world.project / "lock.txt").exists() and not any("backstory_" in text for text in world.texts())


def cursor_event(world, host, event, transcript, **fields):
    world.command = wiring.installation(host, world.home).hook_command
    payload = {"conversation_id": transcript.stem, "cursor_version": "3.20", "workspace_roots": [str(world.project)]}
    return world.raw_hook(
        json.dumps({"hook_event_name": event, "transcript_path": str(transcript), **payload, **fields}).encode()
    )


def test_cursor_by_its_documented_contract(world):
    (fact, question), name = FACTS["claude"], re.sub(r"\W+", "-", str(world.project)).strip("-").replace("_", "-")
    old, new = (world.root / f".cursor/projects/{name}/agent-transcripts/{one}/{one}.jsonl" for one in ("old", "new"))
    rows = [
        {
            "role": "user",
            "message": {"content": [{"type": "text", "text": f"<open_files/><user_query>\n{fact}\n</user_query>"}]},
        },
        {
            "role": "assistant",
            "message": {"content": [{"type": "tool_use", "name": "Shell", "input": {"command": "ls"}}]},
        },
        {"type": "turn_ended"},
    ]
    old.parent.mkdir(parents=True)
    old.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    world.run("import", "cursor")
    world.run("rule", "add", "No npm.", "--command", "npm", "--deny")
    cursor_event(world, "cursor", "stop", old)

    assert world.texts() == [fact, "Ran: ls"]
    assert (
        cursor_event(
            world, "claude-code", "UserPromptSubmit", new, prompt=question, session_id="new", cwd=str(world.project)
        )
        == {}
    )
    reply = cursor_event(world, "cursor", "beforeSubmitPrompt", new, prompt=question)
    assert reply["continue"] is True and fact in reply["additional_context"]
    assert "Branch: main" in cursor_event(world, "cursor", "sessionStart", new)["additional_context"]
    assert cursor_event(world, "cursor", "beforeShellExecution", new, command="npm ci")["permission"] == "deny"
    assert cursor_event(world, "cursor", "beforeShellExecution", new, command="ls") == {}


ORIGINALS = {
    ".claude.json": '{"mcpServers": {"mine": {"command": "x"}}, "theme": "dark"}',
    ".codex/config.toml": '# Mine.\r\nmodel = "o9"  # The best.\r\n\r\n'
    '[mcp_servers.mine]\r\ncommand = "x"\r\n\r\n[tui]\r\na = 1\r\n',
    ".gemini/settings.json": '{\n\t// Mine.\n\t"theme": "dark",\n}\n',
    ".cursor/hooks.json": '{"version": 1, "hooks": {"stop": [{"command": "say done"}]}}',
}
EVERY_AGENT = [word for name in HOSTS for word in ("--agent", name)]


def host_files(world):
    folders = (".claude", ".codex", ".gemini", ".cursor", ".copilot", ".pi", ".config/opencode")
    files = [*world.root.glob(".claude.json*"), *(file for one in folders for file in (world.root / one).rglob("*"))]
    return {str(file.relative_to(world.root)): file.read_bytes().decode() for file in files if file.is_file()}


def test_uninstall_removes_exactly_what_was_added_on_every_host(new_world):
    world = new_world()
    for name, text in ORIGINALS.items():
        (world.root / name).parent.mkdir(exist_ok=True)
        (world.root / name).write_bytes(text.encode())

    assert '{"mcpServers": {"backstory"' in world.run("setup", "--yes", *EVERY_AGENT)
    wired = host_files(world)
    world.run("setup", "--yes", *EVERY_AGENT)

    assert host_files(world) == wired and "# The best." in wired[".codex/config.toml"]
    assert sum("--agent" in text for text in wired.values()) == len(HOSTS) + 1  # Pi has two.
    (world.root / ".codex/config.toml").write_bytes(wired[".codex/config.toml"].replace("o9", "o10").encode())
    world.run("uninstall", "--yes")
    left = {name: text for name, text in host_files(world).items() if "before-backstory" not in name}
    assert left == {name: text.replace("o9", "o10") for name, text in ORIGINALS.items()}


def test_uninstall_finds_every_folder_that_was_wired(new_world):
    world, original = new_world(), '{\n\t"model": "opus"\n}'
    (other := world.root / "work").mkdir()
    (other / "settings.json").write_text(original, encoding="utf-8")
    world.run("setup", "--yes", "--agent", "claude-code", CLAUDE_CONFIG_DIR=str(other))
    world.run("setup", "--yes", "--agent", "claude-code")

    assert "~/work/settings.json" in world.run("uninstall", "--yes")

    assert {path.name: path.read_text(encoding="utf-8") for path in other.iterdir()} == {"settings.json": original}
    assert host_files(world) == {}


def test_geminis_switches_are_accepted_and_doctor_fails_when_hooks_are_off(new_world):
    world = new_world()
    (file := world.root / ".gemini/settings.json").parent.mkdir()
    file.write_text('{"hooks": {"enabled": true}, "hooksConfig": {"enabled": false}}', encoding="utf-8")
    for path, text in {".codex/config.toml": "[features]\nhooks = false\n", ".cursor/hooks.json": "{"}.items():
        (world.root / path).parent.mkdir()
        (world.root / path).write_text(text, encoding="utf-8")

    said = world.run("setup", "--yes", *(f"--agent={name}" for name in ("cursor", "gemini", "codex")), code=1)

    assert re.search(r"FAIL.*hooksConfig\.enabled.*Remove it", said) and re.search(r"FAIL.*features\.hooks", said)
    assert "Cursor is not connected" in said
    assert {"enabled", "BeforeAgent"} <= json.loads(file.read_bytes())["hooks"].keys()


@pytest.mark.parametrize("shell", ["bash", "powershell"])
@pytest.mark.parametrize("folder", ["C:/Users/ada", "C:/Users/Ada O'Neil’s $HOME; x"])
def test_a_hooks_line_reads_back_as_its_words(shell, folder):
    words = (f"{folder}/python.exe", "-I", "-S", f"{folder}/backstory/run_hook.py", "gemini", rf"{folder}\data")
    line = commands.line_of(words, shell)

    assert commands.words_of(line, shell) == words and wiring.is_our_hook({"command": line})
    assert ("||" in line) == (shell == "bash")


def test_a_file_that_cannot_be_parsed_is_left_alone_and_its_line_is_named(new_world):
    world = new_world()
    (world.root / ".codex").mkdir()
    (world.root / ".codex/config.toml").write_text("a = 1\nb = = 2\n", encoding="utf-8")

    assert "line 2" in world.run("setup", "--yes", "--agent", "codex", code=1)
    assert host_files(world) == {".codex/config.toml": "a = 1\nb = = 2\n"}


def test_the_plugin_names_this_version_and_every_event():
    plugin = json.loads((isolation.REPOSITORY / ".claude-plugin/plugin.json").read_bytes())
    hooks = json.loads((isolation.REPOSITORY / plugin["hooks"]).read_bytes())["hooks"]

    assert plugin["version"] == __version__
    assert {event: groups[0].get("matcher", "") for event, groups in hooks.items()} == claude_code.EVENTS


def test_the_plugin_alone_installs_from_git_remembers_and_does_nothing_twice(new_world):
    if not os.environ.get("CI"):
        pytest.skip("It needs CI=true, since it installs Backstory afresh")
    path = os.pathsep.join(
        part for part in os.environ["PATH"].split(os.pathsep) if not Path(part, "backstory").exists()
    )
    world = new_world(PATH=path, PIP_COMPILE="false", **isolation.INSTALLER_VARIABLES)
    source, (fact, question) = world.root / "backstory.git", FACTS["claude"]
    for name in git(isolation.REPOSITORY, "ls-files", "-co", "--exclude-standard").splitlines():
        if (isolation.REPOSITORY / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(isolation.REPOSITORY / name, source / name)
    for arguments in (("init", "-b", "main"), ("add", "-A"), ("commit", "-m", "Release")):
        git(source, *arguments)
    git(
        world.root,
        "config",
        "--file",
        ".gitconfig",
        f"url.file://{source}.insteadOf",
        url := "https://127.0.0.1/backstory.git",
    )
    with closing(Clients(world, "claude")) as clients:
        clients.run("claude", "plugin", "validate", str(source))
        clients.run("claude", "plugin", "marketplace", "add", url)
        clients.run("claude", "plugin", "install", "backstory")
        shutil.rmtree(source)
        clients.claude(fact)
        eventually(lambda: world.daemons() or (world.home.root / "install.failed").exists(), 400)
        # Until the installer ends, the daemon is loading and catching up, and an answer may come too late.
        with filelock.FileLock(world.home.root / "install.lock", timeout=120):
            assert world.daemons(), (world.home.root / "install.log").read_text(encoding="utf-8")

        second = clients.claude(question, replies=[("mcp__plugin_backstory_backstory__status", {})])
        assert fact in second.partition("<backstory_")[2] and "Last injected" in clients.request(1)
        assert "word for word" in clients.claude("/backstory:remember $(touch pwned)")
        assert not (world.project / "pwned").exists()

        clients.run(str(world.root / ".local/bin/backstory"), "setup", "--yes", "--agent", "claude-code")
        both = clients.claude(question)
        assert both.count("<backstory_briefing>") == both.count(fact) == 1
        assert "mcp__plugin_backstory" not in json.dumps(clients.model.requests[0])
        clients.run("claude", "plugin", "uninstall", "backstory")
        assert fact in world.texts()


@pytest.mark.parametrize(
    "original",
    [
        "",
        'mcp_servers.a.command = "x"\nsandbox_mode = "read-only"\n',
        'mcp_servers = {a = {command = "x"}}\nmodel = "o9"\n',
        'notes = """\n[mcp_servers.other]\n"""\n[tui]\na = 1\n',
    ],
)
def test_toml_keeps_every_setting_and_later_comments(original):
    later = "\n# My notes.\n[profiles.mine]\nmodel = 'o9'\n"
    wired = toml_text.with_mcp(original, wiring.installation("codex", Home(Path("/data"))).mcp_command)

    parsed = tomllib.loads(wired)
    assert parsed["mcp_servers"].pop("backstory") and parsed == {"mcp_servers": {}} | tomllib.loads(original)
    unwired = toml_text.with_mcp(wired + later, None)
    assert unwired.endswith(later) and tomllib.loads(unwired) == tomllib.loads(original + later)


def test_uninstall_keeps_comments_a_running_server_and_goes_on_past_a_broken_file(new_world):
    world = new_world()
    world.run("setup", "--yes", "--agent", "gemini")
    file = world.root / ".gemini/settings.json"
    text = file.read_text(encoding="utf-8")
    file.write_text(re.sub(r'("(hooks|mcpServers)": \{)', r"\1 // My \2.", text), encoding="utf-8")
    (world.root / ".codex").mkdir()
    (world.root / ".codex/config.toml").write_text("[[mcp_servers]]\n", encoding="utf-8")
    server = world.serve("--no-auth").ready()

    assert "config.toml was left alone" in world.run("uninstall", "--yes", code=1)

    left = file.read_text(encoding="utf-8")
    assert "My hooks." in left and "My mcpServers." in left and "backstory" not in left
    assert server.client().get("/health").is_success


def test_an_audit_that_ends_on_a_question_is_handed_whole_to_another_agent(new_world):
    findings = [
        f"{n}. **Finding {n} in the upload service**: {f'detail {n} is not checked. ' * 20}" for n in range(1, 13)
    ]
    with closing(Clients(world := new_world(), "claude", "codex")) as clients:
        world.run("setup", "--yes", "--agent", "claude-code", "--agent", "codex")
        clients.codex("Audit the upload service", replies=["\n\n".join([*findings, "Want me to fix these?"])])
        [audit] = re.findall(r"All of it is in \[(\w+)\]", world.run("wait") + world.run("briefing"))

        opening = clients.claude(
            "/backstory:recap today", replies=[("mcp__backstory__open_memory", {"memory_id": audit})]
        )

        assert "Open: Want me to fix these?" in opening and audit in opening and "`timeline` tool" in opening
        assert all(finding.strip() in clients.request(1) for finding in findings)
        assert world.json("usage")["weeks"][-1]["opened"] == 1


def test_auto_memory_of_a_long_path_is_where_claude_code_keeps_it(new_world):
    with closing(Clients(world := new_world(), "claude")) as clients:
        (deep := world.root / ("d" * 120) / f"é😀{'e' * 120}").mkdir(parents=True)
        clients.claude("Hello", cwd=deep)

        [transcript] = world.root.glob(".claude/projects/*/*.jsonl")
        assert HOSTS["claude-code"].memory_folder(deep, transcript) == transcript.parent / "memory"
