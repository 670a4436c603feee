"""A model on an agent's conversations, what providers require, and that no model makes things worse."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from backstory.core.guidance import Page
from backstory.core.settings import LlmSettings
from backstory.memory.learning import facts
from backstory.text.passages import count_tokens
from tests.desk import Desk
from tests.mock_providers import Raw, Refusal
from tests.ollama import ollama
from tests.test_history import ago
from tests.test_learning import SAID, learn, script, use
from tests.world import files_holding, require

ASKED, REPLY = (
    "Why do the uploads time out? And give screenshots a dark theme.",
    "The proxy cuts uploads at zebra size.",
)
DIGEST = {"number": 1, "title": "Upload timeouts", "outcome": "The proxy cuts uploads at zebra size", "quote": REPLY}
ANSWER = {
    "facts": [{"text": "Uploads time out as the proxy cuts them at zebra size.", "quote": REPLY}],
    "exchanges": [DIGEST | {"open": "The proxy still cuts uploads"}],
    "preferences": ["give screenshots a dark theme", "The proxy cuts uploads"],
    "summary": "The proxy cuts uploads.",
}


@pytest.fixture
def desk(local_engine, providers, tmp_path):
    use(local_engine, providers)
    return Desk(local_engine, tmp_path)


def digested(desk, providers, answer=ANSWER):
    script(providers, facts=answer, searches={"found": False, "answer": ""})
    talk = desk.told(ASKED, REPLY)
    desk.memory.worker.finish()
    return talk


def test_a_digest_reaches_the_recap_the_briefing_and_habits_and_cards_keep_what_was_said(desk, providers):
    digested(desk, providers)

    [work] = desk.memory.history.recap("shop", ago(days=1), ago(days=-1), None, 9).works
    assert (work.request, work.left_open) == ("Upload timeouts", ("The proxy still cuts uploads",))
    assert "Open: The proxy still cuts uploads" in desk.start()
    assert [one.text for one in desk.memory.rulebook.lessons(["shop"])] == ["And give screenshots a dark theme."]
    assert "(said" not in desk.start() and "(said" not in desk.prompt("Write code for screenshots in a theme")
    card = desk.prompt("Uploads time out again")
    assert REPLY in card and ANSWER["facts"][0]["text"] not in card


def test_what_is_misquoted_or_made_up_is_dropped(desk, providers):
    made_up = {"text": "Penguins migrate north every winter.", "quote": REPLY}
    digested(
        desk, providers, ANSWER | {"facts": [made_up], "exchanges": [DIGEST | {"quote": "not in the record at all"}]}
    )

    assert not held_in(desk, "fact") and not desk.memory.rulebook.lessons(["shop"]) and "summary" not in desk.start()


def test_a_model_cannot_alter_a_quote_or_call_a_failure_a_success(desk, providers):
    said, reply = "Set the gateway timeout to 1.5 seconds.", "I could not get the gateway timeout to work."
    fact = {"text": "The gateway timeout is set.", "quote": "Set the gateway timeout to 15 seconds"}
    digest = {"number": 1, "title": "Penguin holiday", "outcome": "The gateway timeout works", "quote": reply}
    script(providers, facts={"facts": [fact], "exchanges": [digest]})
    desk.told(said, reply)
    desk.memory.worker.finish()

    [work] = desk.memory.history.recap("shop", ago(days=1), ago(days=-1), None, 9).works
    assert {one.quote for one in held_in(desk, "fact")} == {said, reply}
    assert (work.request, work.outcome) == (said, reply)


def test_forgetting_takes_a_later_fact_that_borrowed_from_it_and_a_page_outlives_a_failing_model(desk, providers):
    memory, said = desk.memory, ["The staging host is named tangerine.", "We renamed the staging host to mango."]
    for text, fact in zip(said, [said[0], "The staging host was renamed from tangerine to mango."], strict=True):
        script(providers, facts={"facts": [{"text": fact, "quote": text}]})
        memory.retain("shop", text)
        memory.worker.finish()
    assert len(held_in(desk, "fact")) == 2

    memory.forget("shop", next(one.id for one in held_in(desk, "note") if one.text == said[0]))
    providers.answer = lambda _: "Not JSON."
    memory.pages.save("shop", Page(name="Hosts", question="What is the staging host?"))
    memory.worker.finish()

    assert files_holding(memory.home.root, "tangerine") == [] and "mango" in memory.pages.get("shop", "Hosts").answer


def held_in(desk, kind):
    return [one for one in desk.memory.list_memories("shop").items if one.kind == kind]


@pytest.mark.parametrize("change", ["edit", "forget"])
def test_a_change_reaches_digests_facts_and_pages_and_outlasts_a_restore(desk, providers, home, tmp_path, change):
    digested(desk, providers)
    memory = desk.memory
    memory.pages.save("shop", Page(name="Uploads", question="Why do uploads time out?"))
    memory.worker.finish()
    assert "zebra" in memory.pages.get("shop", "Uploads").answer
    memory.archive.back_up(backup := str(tmp_path / "backup.db"))
    [source] = [one for one in held_in(desk, "message") if one.text == REPLY]

    memory.edit("shop", source.id, "It is the disk.") if change == "edit" else memory.forget("shop", source.id)
    assert files_holding(home.root, "zebra") == []
    memory.backups.restore(tmp_path / backup)

    assert not held_in(desk, "fact") and "zebra" not in memory.pages.get("shop", "Uploads").answer + desk.start()


def test_a_conversation_takes_one_call_of_half_its_size_without_narration(desk, providers):
    talk, said = desk.conversation(), ""
    for number in range(12):
        reply = " ".join(f"Module {number} keeps its state in table {row}." for row in range(60))
        talk.user(asked := f"Explain module {number}").assistant("Now let me read the files.").assistant(reply)
        said += asked + reply
    desk.stored(talk)
    desk.memory.worker.finish()

    [call] = providers.asked
    assert count_tokens(call.instructions + call.text + json.dumps(call.schema)) <= count_tokens(said) / 2
    assert "#12 " in call.text and "let me" not in call.text and "JSON" in call.instructions
    assert call.body["response_format"]["json_schema"]["strict"] is True


@pytest.mark.parametrize(("provider", "limit"), [("groq", 8000), ("ollama", 8192), ("lmstudio", 4096)])
def test_calls_fit_the_context_or_the_plan(local_engine, providers, provider, limit):
    def answer(asked):
        most = asked.body.get("options", {}).get("num_predict") or asked.body.get("max_tokens")
        wanted = count_tokens(asked.instructions + asked.text) + (most or asked.body["max_completion_tokens"])
        assert wanted <= limit or provider == "groq"
        return {"facts": []} if wanted <= limit else Refusal(413, message=f"Limit {limit}, Requested {wanted}")

    providers.answer = answer
    use(local_engine, providers, provider)
    local_engine.retain("b", "\n\n".join(f"Service {n} keeps its {'own ' * 99}database." for n in range(90)))
    local_engine.worker.finish()

    assert local_engine.worker.counts(kind="extract") == {"completed": 1} and local_engine.worker.check_model()
    assert all(any(f"Service {n} " in one.text for one in providers.asked[provider == "groq" :]) for n in range(90))


@pytest.mark.parametrize(
    ("provider", "reply", "words", "attempts"),
    [
        ("anthropic", Refusal(400, message="Your credit balance is too low"), "no credit", 0),
        ("gemini", Raw(promptFeedback={"blockReason": "OTHER"}), "safety filter", 1),
        ("gemini", Raw(candidates=[{"finishReason": "SAFETY"}]), "safety filter", 1),
    ],
)
def test_a_refusal_is_told_for_what_it_is(local_engine, providers, provider, reply, words, attempts):
    use(local_engine, providers, provider)
    providers.answer = lambda _: reply
    local_engine.retain("b", SAID)
    local_engine.worker.finish()

    [job] = local_engine.worker.listed(kind="extract")
    assert words in job.error and job.attempts == attempts


@pytest.mark.parametrize("answer", ["", "In Redis.", "Sessions are kept [ID].", "Bananas [ID]."])
def test_a_useless_or_uncited_answer_leaves_the_evidence(local_engine, providers, answer):
    use(local_engine, providers)
    source = learn(local_engine, providers, SAID).memory_ids[0][:8]
    script(providers, searches={"found": bool(answer), "answer": answer.replace("ID", source)})

    assert SAID in local_engine.reflect("b", "Where are sessions kept?").text


def test_pages_without_a_model_list_rules_and_no_small_talk(local_engine, tmp_path):
    (desk := Desk(local_engine, tmp_path)).told("The architecture starts in shop/__init__.py.", "Understood.")
    rule = local_engine.rulebook.add("shop", "Tabs, not spaces.")
    for name in ("conventions", "architecture"):
        local_engine.pages.save("shop", Page(name=name, question=f"What is known of the {name}?"))
    local_engine.worker.finish()

    conventions, architecture = (
        local_engine.pages.get("shop", name).answer for name in ("conventions", "architecture")
    )
    assert rule.text in conventions and "`shop/__init__.py`." in architecture and "Understood" not in architecture
    desk.memory.rulebook.remove(["shop"], rule.id)
    assert rule.text not in local_engine.pages.get("shop", "conventions").answer


def test_codex_as_the_model_has_no_tools_and_leaves_no_transcript(world, providers):
    require("codex")
    (world.root / ".codex").mkdir()
    own = (
        f'model_provider = "o"\nmodel_providers.o = {{name = "o", base_url = "{providers.url}/v1", env_key = "MY_KEY"}}'
    )
    server = f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{world.root}/started"]'
    (world.root / ".codex/config.toml").write_text(f"{own}\n{server}\n", encoding="utf-8")
    world.run("config", "set", "llm.provider", "codex", MY_KEY="dummy")

    world.told(SAID)

    assert not world.json("status")["problems"]
    [call] = providers.asked
    assert call.headers["authorization"] == "Bearer dummy" and SAID in call.text
    assert not re.findall(r'(?:"name": "|### `)(?:exec_command|web_search|spawn_agent)', json.dumps(call.body))
    assert not [*world.root.glob("started"), *world.root.glob(".codex/sessions/**/*.jsonl")]


def test_setup_asks_about_claude_itself_and_keeps_its_login(new_world, providers):
    require("claude")
    world = new_world(CLAUDE_CODE_OAUTH_TOKEN="dummy-oauth", ANTHROPIC_BASE_URL=providers.url)
    assert "tokens a day" in world.run("setup", "--yes", "--agent", "claude-code") and not world.json("status")["llm"]
    providers.answer = lambda _: {"facts": [], "exchanges": [], "preferences": [], "wishes": [], "summary": ""}
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    command = [sys.executable, "-m", "backstory", "setup", "--agent", "claude-code"]

    said = subprocess.run(command, stdin=theirs, env=world.environment, capture_output=True, text=True, timeout=120)

    assert "Use your own `claude`" in said.stdout and "ok    llm" in said.stdout
    assert "Bearer dummy-oauth" in providers.asked[0].headers.values()


def test_a_real_small_model_runs_the_whole_path_and_spoils_nothing(local_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "REPLY_TOKENS", 0)  # It would ramble to the limit.
    require("ollama")
    desk = Desk(local_engine, tmp_path)
    with ollama() as url:
        local_engine.worker.use(LlmSettings(provider="ollama", model="small", base_url=url))
        desk.told(SAID, "They are in Redis now.")
        local_engine.worker.finish()
        answer = local_engine.reflect("shop", "Where are sessions kept?", budget="low", max_tokens=80)

    assert {row.purpose for row in local_engine.meter.usage(1) if row.output_tokens} == {"facts", "reflect"}
    assert SAID in [one.text for one in (*answer.cited, *answer.passed_over)]
    assert SAID in desk.prompt("Why do we keep sessions in Redis?")
