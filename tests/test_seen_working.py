"""`doctor` and the web page tell a host that is wired from one that works."""

import json

from playwright.sync_api import expect

from backstory.hosts import checkup, settings_file, wiring
from backstory.hosts.known import HOSTS
from tests.browser import showing


def test_a_hook_that_never_runs_and_a_missing_mcp_entry_are_told(new_world, page):
    world = new_world()
    assert "wired, and not yet seen working" in world.run("setup", "--yes", "--agent", "claude-code")

    world.told("Where are the invoices kept?", "In the ledger.")
    world.conversation().user("The client has stopped running our hook.").assistant("So it has.")
    report = world.run("doctor")

    assert "Claude Code: seen working, last at" in report and "WARN  Claude Code: It has had a conversation" in report
    with showing(world, page):
        expect(page.get_by_role("alert")).to_contain_text("for which the hook never ran")
        world.told("It runs again.", "Good.")
        page.reload()
        expect(page.locator(".health")).to_contain_text("All is well")
        expect(page.locator(".health")).to_contain_text("Claude Code: seen working")

        (world.root / ".claude.json").write_text(json.dumps({"mcpServers": {}}), encoding="utf-8")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("The MCP entry")
    assert "FAIL  Claude Code: The MCP entry" in world.run("doctor", code=1)


def test_every_host_passes_the_check_once_it_is_wired(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for host in HOSTS.values():
        for target in host.targets(wiring.installation(host.name, home)):
            settings_file.to_wire(target).apply()

        assert bool(checkup.wired_program(home, host, None)) == host.has_hooks
