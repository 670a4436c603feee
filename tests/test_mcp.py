"""The MCP relay on the wire, and the tools as real clients offer them when nothing has been allowed."""

import json
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from backstory.hosts import settings_file, wiring
from backstory.hosts.known import HOSTS
from tests import mock_model
from tests.clients import Clients

FACT = "The cache lives for a day."
VERSION = "io.modelcontextprotocol/protocolVersion"
NEVER_DONE = "import threading; from backstory.daemon import relay; relay.serve(lambda *_: threading.Event().wait())"


def request(number, method, **given):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": given}


def relayed(program, *messages):
    sent = "\n".join(map(json.dumps, messages))
    done = subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True, text=True, timeout=30)
    assert done.returncode == 0
    return {reply["id"]: reply for reply in map(json.loads, done.stdout.splitlines())}


def test_a_version_that_is_not_spoken_is_refused_with_those_that_are():
    replies = relayed(
        NEVER_DONE,
        request(1, "tools/call", name="status", _meta={VERSION: "2099-01-01"}),
        request(2, "tools/list", _meta={VERSION: "2026-07-28"}),
        request(3, "initialize", protocolVersion="2099-01-01"),
    )

    error = replies[1]["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
    assert "2026-07-28" in error["data"]["supported"] and replies[2]["result"]["resultType"] == "complete"
    assert replies[3]["result"]["protocolVersion"] == "2025-11-25"


def test_a_cancelled_call_gets_no_reply_and_is_not_waited_for():
    cancelled = [{"method": "notifications/cancelled", "params": {"requestId": name}} for name in (1, "unknown")]

    assert list(relayed(NEVER_DONE, request(1, "tools/call", name="reflect"), *cancelled, request(2, "ping"))) == [2]


def test_a_call_that_breaks_is_answered():
    broken = "from backstory.daemon import relay; relay.serve(lambda *_: 1 / 0)"

    assert relayed(broken, request(1, "tools/call", name="status"))[1]["error"]["code"] == -32603


def test_a_misspelt_argument_is_refused_and_an_empty_or_foreign_one_is_not(world):
    def said(name, **arguments):
        return world.daemon.use_tool(str(world.project), None, name, arguments, {})["content"][0]["text"]

    kept = said("retain", content=FACT, bank_id="", document_id="", timestamp="", strategy="x", update_mode="append")
    refusal = said("correct", memory_id=kept[-10:-2], txet="The cache lives for an hour.")

    assert "no argument `txet`" in refusal and "text" in refusal
    foreign = {"include_chunks": True, "min_scores": {}, "max_entity_tokens": 9, "wait_for_previous": True}
    assert FACT in said("recall", query="cache", bank_id="", budget="", max_tokens=None, **foreign)
    assert FACT in said("reflect", query="cache", include_based_on=True)
    assert "`query`" in said("recall", query=None)


@pytest.fixture
def connected(world, monkeypatch):
    """Wires a client as `setup` does, without its slow self-check."""
    monkeypatch.setenv("HOME", str(world.root))

    def connect(program, agent):
        clients = stack.enter_context(closing(Unallowed(world, program)))
        for target in HOSTS[agent].targets(wiring.installation(agent, world.home)):
            settings_file.to_wire(target).apply()
        return clients

    with ExitStack() as stack:
        yield connect


class Unallowed(Clients):
    def run(self, *command, **how):
        return super().run(*(word for word in command if word != "--allow-all-tools"), **how)


def test_claude_code_needs_no_search_for_recall_and_open_memory(connected):
    clients = connected("claude", "claude-code")
    clients.run("claude", "-p", "go on", ENABLE_TOOL_SEARCH="true")

    loaded = {tool["name"] for tool in clients.model.requests[0]["tools"] if not tool.get("defer_loading")}
    assert "ToolSearch" in loaded
    assert {name for name in loaded if "backstory" in name} == {"mcp__backstory__recall", "mcp__backstory__open_memory"}


def test_codex_retains_unasked_in_its_sandbox_and_asks_before_a_correction(world, connected, monkeypatch):
    stream, call = mock_model.codex_stream, b'"type": "function_call"'
    in_our_namespace = call + b', "namespace": "mcp__backstory"'
    monkeypatch.setattr(mock_model, "codex_stream", lambda *given: stream(*given).replace(call, in_our_namespace))
    clients = connected("codex", "codex")
    world.run("retain", "The queue is durable.")
    erasure = ("correct", {"memory_id": world.items()[0]["id"], "erase": True})
    clients.model.script = [("retain", {"content": FACT}), erasure]

    clients.run("codex", "exec", "-s", "workspace-write", "-m", "mock-model", "go on")

    assert world.texts() == ["The queue is durable.", FACT]


def test_copilot_recalls_unasked(world, connected):
    clients = connected("copilot", "copilot")
    world.run("retain", FACT)

    clients.copilot("go on", replies=[("backstory-recall", {"query": "cache"})])

    assert clients.request(-1).count(FACT) > clients.request(0).count(FACT)
