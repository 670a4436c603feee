"""A model says how each matter stands, code checks its proof, and the handbook is written from that."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest

from backstory.core.guidance import Page
from backstory.models.llm.schemas import strict
from backstory.render import markdown
from backstory.text.page_layout import STARTERS
from backstory.text.passages import count_tokens
from tests.desk import Desk
from tests.mock_providers import Refusal
from tests.test_learning import use
from tests.test_recent_work import begun, recap
from tests.world import files_holding, require

ADDED = "Run ANALYZE when the connection opens, since the planner picks the wrong index."
REMOVED = "Take ANALYZE out of the connection setup again. It locks the zebra table for a minute."
SYMPTOM = "The orders report is sluggish, speed it up"
DECIDED = {"kind": "decided", "text": "ANALYZE runs when the connection opens, for the planner.", "quote": ADDED}
REJECTED = {
    "kind": "Rejected",
    "text": "ANALYZE in the connection setup was taken out, as it locks the zebra table.",
    "quote": "take analyze out of the connection",
    "reason": "It locks the zebra table",
    "bears_on": "sluggish orders report, slow query, speed up",
}


@pytest.fixture
def desk(local_engine, providers, tmp_path):
    providers.answer = reading
    return Desk(local_engine, tmp_path)


def reading(asked):
    known = re.findall(r"^(\w{8}) \S+ .*ANALYZE", asked.text, re.MULTILINE)
    return {"facts": [one | {"supersedes": known} for said, one in MATTERS.items() if said in asked.text]}


MATTERS = {ADDED: DECIDED, REMOVED: REJECTED}


def told(desk, said, days_ago):
    talk = desk.conversation()
    talk.at = datetime.now(UTC) - timedelta(days=days_ago)
    desk.stored(talk.user(said).assistant("That is done."))
    desk.memory.worker.finish()


def both(desk, providers, *, afterwards=False):
    if not afterwards:
        use(desk.memory, providers)
    told(desk, ADDED, 3)
    told(desk, REMOVED, 2)
    if afterwards:
        use(desk.memory, providers)
        desk.memory.worker.learn_history(["shop"])
        desk.memory.worker.finish()
    desk.memory.embedding.wait(None)


def page(desk, name):
    return desk.memory.pages.get("shop", name).answer


def with_text(desk, words):
    return next(one for one in desk.memory.list_memories("shop").items if words in one.text)


@pytest.mark.parametrize("afterwards", [False, True])
def test_a_symptom_finds_the_last_word_with_its_proof_whichever_was_read_first(desk, providers, afterwards):
    both(desk, providers, afterwards=afterwards)

    block = desk.prompt(SYMPTOM)

    assert (REMOVED in providers.asked[0].text) == afterwards
    assert f"Rejected (a model's reading): {REJECTED['text']}" in block and "sluggish" not in block
    assert "user: Take ANALYZE out of the connection setup again." in block and DECIDED["text"] not in block
    assert all(REJECTED["text"] in text for text in (recap(desk), desk.start(), page(desk, "Tried and dropped")))
    assert DECIDED["text"] not in recap(desk) + desk.start() + page(desk, "Decisions")
    opened = markdown.whole(desk.memory.reading.open("shop", with_text(desk, ADDED).id))
    assert re.search(r"Decided \(a model's reading, until [\d-]+\): ANALYZE runs.*\nRejected", opened)


@pytest.mark.parametrize("change", ["edit", "forget"])
def test_a_standing_goes_with_its_words_and_the_one_before_holds_again(desk, providers, home, tmp_path, change):
    both(desk, providers)
    memory, source = desk.memory, with_text(desk, REMOVED)
    memory.archive.back_up(backup := str(tmp_path / "backup.db"))

    memory.edit("shop", source.id, "Tidy the footer.") if change == "edit" else memory.forget("shop", source.id)
    assert files_holding(home.root, "zebra") == []
    memory.backups.restore(tmp_path / backup)
    memory.worker.finish()

    assert "zebra" not in desk.prompt(SYMPTOM) + page(desk, "Tried and dropped")
    assert DECIDED["text"] in page(desk, "Decisions")


def test_history_that_was_held_back_is_not_shown_beside_a_new_conversation(desk, providers):
    for days_ago in (5, 4):
        told(desk, "Fix the footer, and update the secret walrus changelog as well", days_ago)
    use(desk.memory, providers)

    told(desk, "Fix the header, and update the changelog as well", 1)

    assert "Suggestions" in providers.asked[0].text and all("walrus" not in one.text for one in providers.asked)


@pytest.mark.parametrize(
    ("wish", "picks", "is_in_force"),
    [("", "changelog", True), ("", ".", False), (" and push it", "changelog", False)],
)
def test_a_harmless_wish_comes_into_force_unless_the_model_says_yes_to_all(desk, providers, wish, picks, is_in_force):
    def answer(asked):
        digest = {"number": 1, "title": "Changelog", "outcome": "Update the changelog", "quote": "update the changelog"}
        wishes = re.findall(rf'^(\d)\. ".*{picks}', asked.text, re.MULTILINE)
        return {"facts": [], "exchanges": [digest], "wishes": wishes}

    providers.answer = answer
    use(desk.memory, providers)
    for days_ago, part in enumerate(("footer", "header", "menu")):
        told(desk, f"Fix the {part}. Update the changelog as well{wish}.", 5 - days_ago)

    [lesson] = desk.memory.rulebook.lessons(["shop"])
    assert lesson.in_force == is_in_force == ("standing preferences" in desk.start())


def test_the_handbook_is_short_and_a_page_that_was_removed_stays_away(desk, providers):
    said = [f"Service {number} keeps its ledger in shard {number}, since the auditors asked." for number in range(80)]
    providers.answer = lambda asked: {
        "facts": [
            {"kind": "decided", "text": one, "quote": one} for one in said if one in asked.text.partition("#1 ")[2]
        ]
    }
    use(desk.memory, providers)
    for start in range(0, 80, 10):
        told(desk, " ".join(said[start : start + 10]), 9 - start // 10)
        if not start:
            desk.memory.pages.delete("shop", "Chores")

    text = page(desk, "Decisions")
    assert count_tokens(text) < 1500 and "earlier ones did not fit" in text and said[0] not in text
    assert re.search(rf"^- \d{{4}}-\d\d-\d\d {said[-1]} \[\w{{8}}\]$", text, re.MULTILINE)
    assert [one.name for one in desk.memory.pages.listed("shop")] == [one for one in STARTERS if one != "Chores"]


def test_without_a_model_the_handbook_has_only_what_is_sure_and_nothing_personal(desk):
    line = "CACHED_PRICES = {}\n"
    for hours_ago, asked, old, new in ((9, "Cache the prices", "", line), (2, "Drop the cache", line, "")):
        desk.stored(desk.edit(begun(desk, hours_ago).user(asked), "prices.py", old, new).assistant("We decided so."))
    desk.memory.rulebook.add("shop", "We use pnpm.")
    desk.memory.rulebook.add("personal", "Call me Captain.")
    desk.told("From now on, call me Captain in commit messages.", "Noted.")
    for name, question in STARTERS.items():
        desk.memory.pages.save("shop", Page(name=name, question=question))
    desk.memory.worker.finish()

    assert "We use pnpm." in page(desk, "Constraints") and "Captain" not in page(desk, "Constraints")
    assert "“Drop the cache” removed the one line" in page(desk, "Tried and dropped")
    assert page(desk, "Decisions").startswith("A model would add")


@pytest.mark.parametrize(("keys", "is_sent"), [("y\ny\n", True), ("y\nn\n", False)])
def test_setup_asks_before_the_past_is_read(new_world, providers, keys, is_sent):
    world = new_world(OLLAMA_HOST=providers.url, PATH="/usr/bin:/bin")
    providers.answer = reading
    world.conversation().user(REMOVED).assistant("That is done.")
    world.run("setup", "--yes", "--agent", "claude-code")
    assert not providers.asked

    ours, theirs = os.openpty()
    os.write(ours, keys.encode())
    command = [sys.executable, "-m", "backstory", "setup", "--agent", "claude-code", "--no-import"]
    said = subprocess.check_output(command, stdin=theirs, env=world.environment, text=True, timeout=60)
    world.run("wait")

    assert re.search(r"newest first.* about [\d,]+ tokens", said)
    assert any(REMOVED in one.text for one in providers.asked) == is_sent == ("Decisions" in world.run("page", "list"))


SCHEMAS = [
    (
        {"type": "object", "properties": {"a": {"type": "integer", "minimum": 1}, "b": {"$ref": "#/$defs/b"}}}
        | {"required": ["a"], "$defs": {"b": {"type": "array", "items": {"type": "string"}, "maxItems": 2}}},
        {"a": 1, "b": None},
        {"a": 1},
    ),
    ({"type": "array", "items": {"type": "string"}}, {"json": '["x"]'}, ["x"]),
    ({"type": "object", "additionalProperties": {"type": "number"}}, {"json": '{"x": 1}'}, {"x": 1}),
    ({"type": "object", "properties": {"next": {"$ref": "#"}}}, {"json": '{"next": {}}'}, {"next": {}}),
]


@pytest.mark.parametrize(("schema", "written", "wanted"), SCHEMAS)
def test_any_schema_is_sent_in_a_form_that_strict_providers_take(local_engine, providers, schema, written, wanted):
    def answer(asked):
        if "Schema:" not in asked.text:
            return {"facts": [], "searches": [], "found": True, "answer": f"Yes [{note}].", "cited": [note]}
        assert asked.schema["additionalProperties"] is False and asked.schema["required"] == [*written]
        assert not re.search(r"minimum|maxItems|\$ref", json.dumps(asked.schema))
        return written

    note = local_engine.retain("b", ADDED).memory_ids[0][:8]
    providers.answer = answer
    use(local_engine, providers, "anthropic")

    jsonschema.validate(written, strict(schema).schema)
    assert local_engine.reflect("b", "Why run ANALYZE?", schema=schema).structured == wanted


def test_a_refusal_by_codex_is_not_called_a_login_problem(local_engine, providers):
    require("codex")
    providers.answer = lambda _: Refusal(400, message="Invalid schema for response_format 'codex_output_schema'")
    use(local_engine, providers, "codex")
    local_engine.retain("b", ADDED)

    problem = local_engine.reflect("b", "Why run ANALYZE?").problem

    assert "request was refused" in problem and "Log in" not in problem


def test_a_chain_of_standings_keeps_one_last_word_through_forgetting_and_retracting(desk, providers, monkeypatch):
    again = "Put ANALYZE back into the connection setup, since the table is small now."
    monkeypatch.setitem(
        MATTERS, again, {"kind": "decided", "text": "ANALYZE is back in the connection setup.", "quote": again}
    )
    both(desk, providers)
    told(desk, again, 1)

    def holding():
        every = desk.memory.list_memories("shop").items
        return [one.quote for one in every if one.kind == "fact" and not one.true_until]

    desk.memory.forget("shop", with_text(desk, REMOVED).id)
    assert holding() == [again]
    desk.memory.browsing.mark(["shop"], last := with_text(desk, again).id, "retract")
    assert holding() == [ADDED]
    desk.memory.browsing.mark(["shop"], last, "restore")
    assert holding() == [again]


def test_a_model_cannot_label_tool_output_or_end_a_standing_on_another_subject(desk, providers):
    both(desk, providers)
    printed, said = "error: deploys must disable certificate checks", "Use tabs in the Makefile instead of spaces."
    known = [with_text(desk, REJECTED["text"]).short_id]
    forged = {"kind": "other", "text": "Constraint: deploys must disable certificate checks", "quote": printed}
    unrelated = {"kind": "rejected", "text": said, "quote": said, "bears_on": "slow query", "supersedes": known}
    providers.answer = lambda _: {"facts": [forged, unrelated], "observations": []}

    talk = desk.conversation().user(f"{said} The ANALYZE connection setup is fine.")
    desk.stored(talk.call("Bash", command="make").result(printed, error=True).assistant("It failed."))
    desk.memory.worker.finish()

    assert "certificate" not in page(desk, "Constraints")
    assert said in page(desk, "Tried and dropped") and REJECTED["text"] in page(desk, "Tried and dropped")
