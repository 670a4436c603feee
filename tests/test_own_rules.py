"""A rule that the user has confirmed or worded is their own, and no lesson's id passes to another."""

import pytest

from backstory import NotFound, Turn
from tests.test_kept_out import id_of

FOUR = ["Never use npm.", "Always write tests first.", "Never commit on Fridays.", "Always sign your commits."]


def say(engine, text, document=None):
    return engine.retain("shop", [Turn(speaker="user", text=text)], document=document).memory_ids[0]


def lessons(engine):
    return {one.text: one.id for one in engine.rulebook.lessons(["shop"])}


def rules(engine):
    return {one.id: one.text for one in engine.rulebook.rules(["shop"])}


def test_the_users_wording_outlives_an_edit_and_the_end_of_its_source(engine):
    memory = say(engine, " ".join(FOUR), "talk")
    ids = lessons(engine)
    rule = engine.rulebook.edit(["shop"], ids[FOUR[1]], "Tests come before code.")
    engine.rulebook.remove(["shop"], ids[FOUR[2]])

    engine.edit("shop", memory, " ".join(FOUR).replace("Fridays", "Friday nights").replace("sign", "squash"))
    assert set(lessons(engine)) == {FOUR[0], "Always squash your commits."}
    assert engine.forgetting.forget_document("shop", "talk").rules == ()
    assert rules(engine) == {rule.id: "Tests come before code."}


def test_a_rule_goes_only_with_the_last_memory_that_has_its_words(engine):
    first, second = (say(engine, f"{start} Never use npm in this repo.") for start in ("Hello.", "Again."))
    rule = engine.rulebook.confirm(["shop"], second)

    assert engine.forgetting.forget("shop", [second]).rules == ()
    assert [one.id for one in engine.forgetting.related(["shop"], first).rules] == [rule.id]
    assert [(one.id, one.text) for one in engine.forgetting.edit("shop", first, "Hello.").rules] == [(rule.id, None)]


def test_no_id_passes_from_one_lesson_to_another_and_a_restore_keeps_each_rule(local_engine, tmp_path):
    engine = local_engine
    memory = say(engine, " ".join(FOUR))
    ids = lessons(engine)
    engine.archive.back_up(str(before := tmp_path / "before.db"))

    engine.rulebook.remove(["shop"], ids[FOUR[0]])
    with pytest.raises(NotFound):
        engine.rulebook.remove(["shop"], ids[FOUR[0]])
    engine.rulebook.confirm(["shop"], ids[FOUR[1]])
    engine.rulebook.edit(["shop"], ids[FOUR[2]], "No commits before a weekend.")
    engine.archive.back_up(str(after := tmp_path / "after.db"))
    engine.edit("shop", memory, " ".join(FOUR[1:]))

    for backup in (after, before):
        engine.backups.restore(backup)
        assert rules(engine)[ids[FOUR[2]]] == "No commits before a weekend."
        assert {one.text: one.id for one in engine.rulebook.listed(["shop"]) if one.text in FOUR} == {
            text: ids[text] for text in (FOUR[1], FOUR[3])
        }


def test_every_interface_tells_of_a_rule_that_goes(world):
    def confirmed(text):
        talk = world.told(text)
        return talk, (memory := id_of(world, text)), world.json("rule", "confirm", memory)["id"]

    talk, _, rule = confirmed("Never use npm in this repo.")
    assert f"The rule {rule[:8]} quotes it" in world.run("forget", talk.id, code=1)
    assert world.json("forget", talk.id, "--yes")["rules_removed"] == [rule]

    _, memory, rule = confirmed("Never commit on Fridays.")
    reply = world.daemon.use_tool(str(world.project), None, "correct", {"memory_id": memory, "erase": True}, {})
    assert f"The rule {rule[:8]}" in reply["content"][0]["text"]

    _, memory, rule = confirmed("Always sign your commits.")
    assert world.daemon.forget("shop", memory) == 1
    assert f"The rule {rule[:8]}" in world.notice() and world.notice() is None

    talk, _, rule = confirmed("Always write tests first.")
    world.run("stop")
    with world.serve(BACKSTORY_API_TOKEN="for-tests").ready().client() as client:
        assert client.delete(f"/v1/default/banks/shop/documents/{talk.id}").json()["rules_removed"] == [rule]


@pytest.mark.parametrize(
    ("worded", "edited", "left"),
    [
        (None, "Never deploy on Friday nights.", "Never deploy on Friday nights."),
        (None, "We can deploy on Fridays now.", None),
        (None, "Never publish on Fridays at all.", None),
        ("Never deploy on Fridays at all. Ask Priya.", "Never deploy on Mondays at all.", "Ask Priya."),
    ],
)
def test_a_denying_rule_never_takes_words_that_say_something_else(local_engine, worded, edited, left):
    engine = local_engine
    memory = say(engine, "Never deploy on Fridays at all.")
    engine.rulebook.confirm(["shop"], memory, "deploy", None, True)
    if worded:
        engine.rulebook.edit(["shop"], memory, worded)

    foreseen = engine.forgetting.rules_after_an_edit(["shop"], memory, edited)

    assert list(engine.forgetting.edit("shop", memory, edited).rules) == foreseen
    assert rules(engine).get(memory) == left
