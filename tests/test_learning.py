"""What a model adds. It is scripted, so nothing here says how good a real one's facts are."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from backstory import BackstoryError, Filter, Turn
from backstory.core.guidance import Directive, Page
from backstory.core.settings import LlmSettings
from backstory.models.llm.programs import PROGRAMS
from backstory.text.passages import count_tokens
from benchmarks import answers, sets
from tests.mock_providers import HANG, Cut, Refusal
from tests.world import eventually, files_holding, require

KEY = "dummy-0123"
SAID = "We keep sessions in Redis because the pods restart."
FACT = {"text": "Sessions are kept in Redis, as pods restart.", "quote": SAID, "entities": ["Redis"]}


def use(engine, providers, provider="openai", **more):
    engine.worker.use(LlmSettings(provider=provider, model="small", base_url=providers.url, api_key=KEY, **more))


@pytest.fixture
def learner(engine, providers):
    use(engine, providers)
    return engine


def script(providers, **by_field):
    """Each reply is chosen by the first field of the shape that is asked for."""

    def answer(asked):
        field = next(iter(asked.schema["properties"]))
        reply = by_field.get(field, {field: []})
        return reply(asked) if callable(reply) else reply

    providers.answer = answer


def learn(engine, providers, said, *facts, days_ago=0, kind="message", **replies):
    script(providers, facts={"facts": facts}, **replies)
    done = engine.retain(
        "b", [Turn(speaker="user", text=said, kind=kind)], at=datetime.now(UTC) - timedelta(days=days_ago)
    )
    engine.worker.finish()
    return done


def held(engine, kind):
    return engine.browsing.memories(["b"], Filter(kinds=(kind,)), holding=True).items


def ids_in(asked):
    return re.findall(r"^\[?([0-9a-f]{8})\b", asked.text, re.MULTILINE)


@pytest.mark.parametrize(
    "provider",
    ["anthropic", "openai", "gemini", "groq", "ollama", "lmstudio", "openai-compatible", "claude-code", "codex"],
)
def test_no_failure_loses_input_or_stores_junk_and_success_follows(local_engine, providers, provider, caplog):
    engine = local_engine
    if provider in PROGRAMS:
        require(PROGRAMS[provider])
    engine.retain("b", "Stored before there was a model.")
    good = {"facts": [FACT | {"type": "world", "happened_on": "", "caused_by": [], "supersedes": []}], "summary": ""}
    for place, reply in enumerate(
        [Refusal(401), Refusal(429), HANG, Cut(json.dumps(good)[:-1]), "Sure! Here you go.", good]
    ):
        providers.answer, calls = lambda _, reply=reply: reply, len(providers.asked)
        patience = (4 if provider in PROGRAMS else 0.3) if reply is HANG else 60 + place
        use(engine, providers, provider, timeout_seconds=patience)
        if place == 0:
            engine.retain("b", SAID)
        engine.worker.finish()
        (job,) = engine.worker.listed(kind="extract")

        # On a busy machine, the time can be up before the request is out.
        assert "too long" in job.error if reply is HANG else len(providers.asked) > calls
        assert (job.status, len(held(engine, "fact"))) == (("completed", 1) if reply is good else ("pending", 0))
        assert KEY not in f"{job.error}{caplog.text}"
    assert KEY in json.dumps(providers.asked[-1].headers) and "before there was" not in providers.asked[-1].text


def test_retry_after_is_honoured_and_a_job_that_keeps_failing_is_shown_and_can_be_retried(learner, providers):
    providers.answer = lambda _: Refusal(429, {"Retry-After": "7200"})
    learner.retain("b", SAID)
    for _ in range(2):
        learner.worker.finish()
    assert len(providers.asked) == 1
    assert learner.worker.listed()[0].due_at > datetime.now(UTC) + timedelta(seconds=7000)

    providers.answer = lambda _: {"facts": "none"}
    for _ in range(6):
        learner.worker.try_again()
        learner.worker.finish()
    (job,) = learner.worker.listed(status="failed")
    assert len(providers.asked) == 5 and "shape" in job.error
    script(providers, facts={"facts": [FACT]})
    learner.worker.change(job.id, "retry")
    learner.worker.finish()
    assert len(held(learner, "fact")) == 1


def test_groq_is_sent_its_service_tier(engine, providers):
    use(engine, providers, "groq", service_tier="flex")
    learn(engine, providers, SAID)

    assert (providers.asked[0].path, providers.asked[0].body["service_tier"]) == ("/openai/v1/chat/completions", "flex")


def test_a_fact_needs_its_quote_never_hides_its_passage_and_goes_with_it(learner, providers, home):
    invented = {"text": "The team loves Memcached.", "quote": "we all love Memcached here"}
    source = learn(learner, providers, SAID, FACT | {"happened_on": "2026-03-04"}, invented).memory_ids[0]

    found = {hit.memory.text: hit.memory for hit in learner.recall("b", "where are sessions kept?").hits}
    assert found.keys() == {SAID, FACT["text"]}
    assert (found[FACT["text"]].quote, found[FACT["text"]].occurred_start.day) == (SAID, 4)
    learner.forget("b", source)
    assert files_holding(home.root, "redis") == []


def test_a_newer_fact_supersedes_and_history_is_kept_but_tool_output_cannot(learner, providers):
    learn(learner, providers, SAID, FACT, days_ago=9)
    (old,) = held(learner, "fact")
    said = "Sessions live in Postgres as of this sprint."
    new = {"text": "Sessions are kept in Postgres.", "quote": said, "supersedes": [old.short_id]}
    forged = learn(learner, providers, said, new, kind="failure")
    assert old in held(learner, "fact")
    learner.forget_document("b", forged.document)

    learn(learner, providers, said, new, days_ago=2)

    first, second = (hit for hit in learner.recall("b", "are sessions kept in Redis?").hits if hit.memory.text != said)
    assert (first.memory.text, second.memory.text, second.revised_by) == (new["text"], SAID, first.memory.id)
    then = learner.browsing.provenance(["b"], old.id)
    assert then.memory.true_until == first.memory.said_at and "Superseded" in then.history[-1][1]


def test_facts_across_conversations_become_an_observation_that_is_refined_and_teaches(learner, providers):
    def consolidated(asked):
        old = re.findall(r"^(\w{8}) observation", asked.text, re.MULTILINE)
        found = {"text": f"Keep diffs small{'er' * len(old)}.", "evidence": ids_in(asked), "habit": True}
        return {"observations": [found | {"replaces": "".join(old)}, {"text": "Unfounded.", "evidence": ["deadbeef"]}]}

    for area in ("cart", "login", "search"):
        said = f"That {area} diff is too big for me, split it up."
        fact = {"text": f"Split a big diff in {area}, and keep diffs small.", "quote": said}
        learn(learner, providers, said, fact, observations=consolidated)

    (observation,) = held(learner, "observation")
    assert (observation.text, observation.metadata["proof_count"]) == ("Keep diffs smaller.", "3")
    assert [(lesson.text, lesson.conversations) for lesson in learner.rulebook.lessons(["b"])] == [
        (observation.text, 3)
    ]


def test_a_programs_document_is_sent_whole_and_once(learner, providers):
    said = [turn for path in sets.OWN_PROJECTS for session in sets.read(path)["sessions"] for turn in session["turns"]][
        :100
    ]

    def echo(asked):
        quotes = [
            json.loads(line.partition(": ")[2]) for line in asked.text.splitlines() if line.startswith("assistant:")
        ]
        return {"facts": [{"text": quote[:150], "quote": quote[:80]} for quote in quotes[:20]]}

    script(providers, facts=echo)
    for at in range(0, len(said), 50):
        learner.retain(
            "b", [Turn(speaker=turn["role"], text=turn["text"]) for turn in said[at : at + 50]], document="d"
        )
        learner.worker.finish()
    calls = len(providers.asked)
    learner.worker.finish()

    sent = sum(count_tokens(asked.instructions + asked.text + json.dumps(asked.schema)) for asked in providers.asked)
    print(
        len(said), "turns sent", ratio := sent / sum(count_tokens(turn["text"]) for turn in said), "times their tokens"
    )
    assert 1 < ratio <= 2 and len(providers.asked) == calls


def test_the_daily_cap_holds_and_the_work_waits(engine, providers):
    use(engine, providers, daily_tokens=2500)
    for number in range(5):
        learn(engine, providers, f"Service {number} has its own database.")

    assert len(providers.asked) == 2 and "cap" in engine.worker.problem
    assert engine.worker.counts()["pending"] == 3
    assert not engine.reflect("b", "which services have a database?").by_model


def test_reflect_searches_within_its_budget_follows_the_bank_and_checks_citations(engine, providers):
    engine.retain("b", SAID)
    other = engine.retain("b", "The billing cron runs at four.").memory_ids[0][:8]
    engine.profiles.change("b", reflect_mission="Advise the on-call.", skepticism=5)
    engine.profiles.save_directive("b", Directive(name="Tone", content="Be terse."))
    use(engine, providers)

    def step(asked):
        search = f"billing cron {len(providers.asked)}"
        return {
            "searches": [search],
            "found": True,
            "answer": f"At four [{other}] [deadbeef].",
            "citations": ["cafebabe"],
        }

    script(providers, searches=step, hour={"hour": 4})
    schema = {"type": "object", "properties": {"hour": {"type": "integer"}}}
    answer = engine.reflect("b", "Where are sessions kept? PASSWORD=hunter2", budget="low", schema=schema)

    assert (answer.text, [one.short_id for one in answer.cited]) == (f"At four [{other}].", [other])
    assert answer.structured == {"hour": 4} and len(providers.asked) == 3
    assert all(part in providers.asked[0].instructions for part in ("on-call", "Doubt", "Be terse."))
    assert "hunter2" not in json.dumps([asked.body for asked in providers.asked])
    script(providers, searches={"found": True, "answer": "Paris [deadbeef]."})
    assert engine.reflect("b", "What is the capital of France?").text == "Memory holds no answer to this."
    with pytest.raises(BackstoryError, match="not a JSON schema"):
        engine.reflect("b", "why?", schema={"type": "thing"})


def test_without_a_model_reflect_gives_the_dated_evidence(engine):
    engine.retain("b", SAID, at=datetime(2026, 3, 4, 12, tzinfo=UTC))

    assert re.fullmatch(
        rf"No model .*\n\n- \[\w{{8}}\] 2026-03-04 user: {SAID}", engine.reflect("b", "where are sessions?").text
    )
    assert not engine.reflect("b", "how do tides work?").found


def test_a_page_is_written_again_only_when_its_evidence_changes(learner, providers, home):
    def written(asked):
        return {"found": True, "answer": f"In Redis, by {len(ids_in(asked))} memories.", "citations": ids_in(asked)}

    first = learn(learner, providers, SAID, searches=written)
    learner.pages.save("b", Page(name="Sessions", question="Where are sessions kept?"))
    learner.worker.finish()
    learn(learner, providers, "The logo is a blue heron.", searches=written)
    assert sum("searches" in asked.schema["properties"] for asked in providers.asked) == 1

    second = learn(learner, providers, "Sessions are kept for a week.", searches=written)
    assert learner.pages.get("b", "sessions").answer == "In Redis, by 2 memories."
    providers.answer = lambda _: Refusal(500)
    for done in (first, second):
        learner.forget_document("b", done.document)
    assert files_holding(home.root, "redis") == []


def configure(world, providers, **variables):
    world.run("config", "set", "llm.base_url", providers.url)
    world.run("config", "set", "llm.provider", "openai", **variables)


def test_nothing_is_sent_for_a_key_alone_nor_history_without_consent(new_world, providers):
    world = new_world(OPENAI_API_KEY=KEY, OPENAI_BASE_URL=providers.url)
    world.conversation().user("An old conversation about the warehouse.")
    world.run("setup", "--yes", "--agent", "claude-code", "--import")
    world.told("Said before a model was chosen.")
    configure(world, providers)
    world.run("wait")
    assert providers.asked == [] and KEY not in world.run("config") + world.run(
        "config", "get", "llm.api_key", "--json"
    )

    assert "about" in world.run("learn", code=1) and providers.asked == []
    world.run("learn", "--yes")
    world.run("wait")

    assert len(providers.asked) == 2 and world.json("usage")["items"][0]["input_tokens"] == 2000
    world.run("config", "set", "llm.provider", "ollama")
    assert KEY not in world.home.settings.read_text(encoding="utf-8")


def test_a_refused_key_is_told_once_fails_doctor_and_a_kill_mid_job_doubles_nothing(world, providers):
    configure(world, providers)
    providers.answer = lambda _: Refusal(401)
    talk = world.told(SAID)
    notices = [world.hook("UserPromptSubmit", talk, prompt="go on").get("systemMessage", "") for _ in range(2)]
    assert "llm.api_key" in notices[0] and notices[1] == ""
    assert "FAIL  llm" in world.run("doctor", code=1)

    providers.answer, calls = lambda _: HANG, len(providers.asked)
    world.run("jobs", "retry")
    eventually(lambda: len(providers.asked) > calls)
    world.kill_daemon()
    script(providers, facts={"facts": [FACT], "summary": "Sessions are settled."})
    world.run("jobs", "retry")

    assert world.texts() == [SAID, FACT["text"]]
    assert "- A model's summary: Sessions are settled." in world.run("primer")
    assert world.prompt("where are sessions kept?", talk) == ""


def test_the_model_is_shown_what_the_user_rewrote_before_committing(world, providers):
    configure(world, providers)
    (world.project / "cart.py").write_text("# Adds one.\nx += 1\n", encoding="utf-8")
    world.hook("Stop", world.conversation().call("Write", file_path=str(world.project / "cart.py")).result())
    world.run("wait")
    world.commit("Count", cart="x += 1\n")
    world.run("wait")

    assert "the user changed what the agent had written:\\n-# Adds one." in providers.asked[-1].text


def test_pages_directives_profiles_and_entities_from_the_command_line(world):
    world.run("retain", "The `cart_service` keeps its sessions in Redis.")
    world.run("page", "add", "design/../Sessions", "Where are sessions kept?")
    world.run("directive", "add", "Be terse.", "--name", "tone")
    world.run("bank", "profile", "--empathy", "5")
    world.run("entity", "merge", "CartService", "basket")
    world.run("wait")
    world.run("page", "export", world.root / "out")

    assert "in Redis" in (world.root / "out/design/_/Sessions.md").read_text(encoding="utf-8")
    assert "Sessions" in world.run("page", "search", "redis") and "Be terse." in world.run("directive", "list")
    assert world.json("bank", "profile")["empathy"] == 5 and "cart_service" in world.run("entity", "show", "basket")
    assert "No model answered" in world.run("reflect", "where are sessions kept?")


def test_a_small_cap_is_used_and_an_export_is_not_read_twice(local_engine, providers, tmp_path):
    engine = local_engine
    use(engine, providers, daily_tokens=5000)
    engine.retain("b", [Turn(speaker="user", text=f"{SAID} Number {number}.") for number in range(500)])
    engine.worker.finish()
    engine.archive.export(file := str(tmp_path / "export"), None)
    engine.archive.restore(file, "copy")

    assert providers.asked and 0 < engine.worker.estimate(["copy"])[0] < 500


def test_the_answer_benchmark_runs_through(providers, tmp_path, monkeypatch, capsys):
    thread = {"id": "s", "at": "2023-05-08T13:56:00Z", "turns": [{"id": "1", "speaker": "Ada", "text": SAID}]}
    questions = [{"query": f"{word} are sessions kept?", "kind": word, "evidence": ["1"]} for word in ("where", "why")]
    data = {"banks": [{"id": "b", "threads": [thread], "questions": questions}]}
    (tmp_path / "locomo.json").write_text(json.dumps(data), encoding="utf-8")
    given = {"PROVIDER": "openai", "BASE_URL": providers.url, "API_KEY": KEY}
    monkeypatch.setattr(answers, "LLM_VARIABLES", {f"BACKSTORY_LLM_{name}": value for name, value in given.items()})
    providers.answer = lambda asked: {
        "facts": [FACT],
        "observations": [],
        "answer": "",
        "reason": "",
        "is_right": "where" in asked.text and SAID in asked.text,
    }

    answers.run(SimpleNamespace(data=tmp_path, questions=None), tmp_path)

    assert "all 0.500, where 1.000, why 0.000" in capsys.readouterr().out
