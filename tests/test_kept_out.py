"""An edit changes only what it names, and what was kept out stays out."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from backstory import Turn
from backstory.text.passages import fingerprint
from tests.world import engine_in, eventually, files_holding, repository, zero_page

SECRET = "The Hamburg acquisition closes in March."
KEPT = "The staging database listens on port 5433."
LONG = [f"Paragraph {name}: " + f"the {name} module needs its own careful review. " * 9 + "End." for name in "ABC"]


def id_of(world, text, **options):
    return next(item["id"] for item in world.items(**options) if text in item["text"])


def memory_folder(talk):
    (folder := talk.path.parent / "memory").mkdir(exist_ok=True)
    return folder


def test_everyday_replies_in_other_conversations_are_left_alone(engine):
    def say(*texts):
        return engine.retain("shop", [Turn(speaker="user", text=text) for text in texts]).memory_ids

    done, yes = say("Done. The tests pass.", "Yes.")
    say("Done. The tests pass.", "yes.")

    assert engine.forgetting.related(["shop"], done).same_text == ()
    engine.edit("shop", done, "One test still fails.")
    assert engine.forget("shop", yes) == 1
    left = sorted(memory.text for memory in engine.list_memories("shop").items)
    assert left == ["Done. The tests pass.", "One test still fails.", "yes."]


def test_a_forks_copy_follows_and_other_turns_with_the_text_are_offered(world):
    talk = world.told(SECRET)
    fork = world.conversation()
    fork.append(talk.path.read_bytes())
    world.hook("Stop", fork)
    world.told(f"As I said: {SECRET} Keep it quiet.")

    said = world.run("forget", id_of(world, SECRET), "--yes")

    assert "still in 1 other memory" in said and len(world.texts()) == 1
    world.run(*said.rpartition(": backstory ")[2].split(), "--yes")
    assert files_holding(world.home.root, "Hamburg") == []


def test_rest_names_the_other_turns_and_leaves_them(world):
    with world.serve(BACKSTORY_API_TOKEN="for-tests").ready().client() as client:
        base = "/v1/default/banks/shop/memories"
        one, two, three = client.post(base, json={"items": [{"content": SECRET}] * 3}).json()["memory_ids"]

        assert client.patch(f"{base}/{one}", json={"text": KEPT}).json()["same_text"] == [two, three]
        reply = client.delete(f"{base}/{two}").json()
        assert (reply["deleted_count"], reply["same_text"]) == (1, [three])


@pytest.mark.parametrize("captured", [True, False])
def test_forgetting_a_passage_says_what_is_left_and_offers_the_whole_message(world, captured):
    world.told("\n\n".join(LONG), KEPT) if captured else [world.run("retain", one) for one in ("\n\n".join(LONG), KEPT)]

    said = world.run("forget", id_of(world, "Paragraph B"), "--yes")

    assert "still stored, in 2 passages" in said
    world.run(*said.rpartition(": backstory ")[2].split(), "--yes")
    assert world.texts() == [KEPT]


def test_a_rule_outlives_an_edit_of_its_memory_and_no_export_brings_the_old_words_back(world):
    world.told("Never use npm in this repo.")
    memory = id_of(world, "npm")
    world.run("rule", "confirm", memory, "--command", "npm", "--deny")
    world.run("export", older := world.root / "older.jsonl")

    for text in ("Never use npm in this repo.", "Never use npm here; pnpm only."):
        world.run("edit", memory, text)
        world.run("import", older)
        assert [(rule["text"], rule["confirmed"]) for rule in world.json("rule", "list")["items"]] == [(text, True)]
        assert text in world.call("Bash", command="npm ci")["permissionDecisionReason"]
    assert files_holding(world.home.root, "in this repo") == []


def test_a_rule_outlives_a_new_version_of_its_document(world):
    with world.serve(BACKSTORY_API_TOKEN="for-tests").ready().client() as client:
        for text in ("Never use npm in this repo.", KEPT):
            client.post("/v1/default/banks/shop/memories", json={"items": [{"content": text, "document_id": "d"}]})
            for lesson in world.json("rule", "list", "--bank", "shop")["items"]:
                world.run("rule", "confirm", lesson["id"], "--bank", "shop")

        assert [rule["text"] for rule in world.json("rule", "list", "--bank", "shop")["items"]] == [
            "Never use npm in this repo."
        ]


@pytest.mark.parametrize("by_hand", [False, True])
def test_nothing_that_was_kept_out_returns_with_a_restore(world, by_hand):
    talk = world.told(SECRET, KEPT, "The vault is in Zurich.", "Fine.", "Never mock the zebra service.")
    rule = world.json("rule", "add", "Mind the quokka cluster.")["id"]
    world.run("token", "create", "ada")
    world.run("backup", backup := world.root / "backup.db")
    world.run("forget", id_of(world, SECRET), "--yes")
    world.run("edit", id_of(world, "Zurich"), "The vault is in Geneva.")
    for removed in (rule, id_of(world, "zebra")):
        world.run("rule", "remove", removed)
    assert files_holding(world.home.root, "quokka") == []
    world.run("token", "revoke", "ada")
    world.run("pause")
    world.hook("Stop", talk.user("Said about the walrus while paused."))

    if by_hand:
        world.run("stop")
        shutil.copyfile(backup, world.home.database)
    else:
        world.run("restore", backup)

    assert world.json("status")["paused"]
    world.run("resume")
    world.run("import", "claude-code")
    assert world.texts() == [KEPT, "The vault is in Geneva.", "Fine.", "Never mock the zebra service."]
    assert world.json("rule", "list")["items"] == world.json("token", "list")["items"] == []
    for word in ("Hamburg", "Zurich", "quokka", "walrus"):
        assert files_holding(world.home.root, word) == []


def test_backups_lose_what_is_forgotten_and_stay_usable(world):
    world.told(SECRET, KEPT)
    world.run("stop")
    world.run("restore")
    assert len(files_holding(world.home.backups, "Hamburg")) == 2

    world.run("forget", id_of(world, SECRET), "--yes")

    assert files_holding(world.home.root, "Hamburg") == []
    shutil.rmtree(world.root / ".claude")
    for backup in list(world.home.backups.iterdir()):
        world.run("restore", backup)
        assert world.texts() == [KEPT]


@pytest.mark.parametrize("lost", ["file", "spoiled file", "table"])
def test_either_copy_of_the_record_restores_the_other(world, lost):
    world.told(SECRET, KEPT)
    world.run("backup", backup := world.root / "backup.db")
    world.run("forget", id_of(world, SECRET), "--yes")
    world.run("stop")
    if lost == "table":
        shutil.rmtree(world.home.backups)
        zero_page(world.home.database, "tombstones")
    else:
        world.home.kept_out.unlink() if lost == "file" else world.home.kept_out.write_bytes(b'\0\xff"cut')

    world.run("restore", backup)

    assert world.texts() == [KEPT]


SOURCES = ("transcripts", "older", "newer")


@pytest.mark.parametrize("order", [(*SOURCES[first:], *SOURCES[:first]) for first in range(3)])
def test_imports_in_any_order_bring_nothing_back(new_world, order):
    source = new_world("source").wired()
    talk = source.told(SECRET, "\n\n".join(LONG), "The vault is in Zurich.", KEPT)
    source.run("export", source.root / "older")
    for text in (SECRET, "Paragraph B"):
        source.run("forget", id_of(source, text), "--yes")
    source.run("edit", id_of(source, "Zurich"), "The vault is in Geneva.")
    source.hook("Stop", talk.assistant(f"Noted that {SECRET}"))
    expected = sorted(source.texts())
    source.run("export", source.root / "newer")
    source.run("stop")
    shutil.rmtree(source.home.root)

    for name in order:
        source.run("import", "claude-code" if name == "transcripts" else source.root / name)

    assert sorted(source.texts()) == expected
    for word in ("Hamburg", "Zurich", "Paragraph B"):
        assert files_holding(source.home.root, word) == []


def test_an_export_of_the_first_release_forgets_what_a_transcript_brought(world):
    world.told(SECRET, KEPT)
    world.run("export", file := world.root / "export.jsonl")
    records = [json.loads(line) for line in file.read_bytes().splitlines()]
    [gone] = [record for record in records if record.get("text") == SECRET]
    records = [
        *(one for one in records[:-1] if one != gone),
        {"record": "forgotten", "key": gone["turn_key"]},
        records[-1],
    ]
    file.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")

    world.run("import", file)

    assert world.texts() == [KEPT]


def test_an_agent_cannot_repeat_a_forgotten_sentence_but_the_user_can(world):
    talk = world.told(SECRET)
    world.run("forget", id_of(world, SECRET), "--yes")
    talk.assistant(SECRET).assistant(f"You said **{SECRET.lower()}** So we wait.")
    (memory_folder(talk) / "deal.md").write_text(f"{SECRET}\n", encoding="utf-8")
    world.hook("Stop", talk)

    assert world.texts() == ["You said **[forgotten].** So we wait."]
    world.run("retain", SECRET)
    assert SECRET in world.texts()


def test_what_is_written_during_a_pause_stays_out_whatever_its_time(world):
    talk = world.told(KEPT)
    (note := memory_folder(talk) / "plans.md").write_text("Deploys go out on Tuesdays.\n", encoding="utf-8")
    world.run("pause")
    unhooked = world.conversation()
    for one in (talk, unhooked):
        one.at = datetime.now(UTC) - timedelta(hours=3)
        one.user(SECRET)
    note.write_text(f"Deploys go out on Tuesdays.\n{SECRET}\n", encoding="utf-8")
    (note.parent / "hamburg.md").write_text("---\nname: deal\n---\nHamburg\n", encoding="utf-8")
    world.run("resume")
    note.write_text(f"Deploys go out on Tuesdays.\n{SECRET}\nNever on Fridays.\n", encoding="utf-8")
    talk.at = None
    world.hook("Stop", talk.user("Said after the pause"))
    world.run("import", "claude-code")

    assert sorted(world.texts()) == [
        "Said after the pause",
        KEPT,
        "plans: Deploys go out on Tuesdays.\nNever on Fridays.",
    ]
    assert files_holding(world.home.root, "Hamburg") == []


@pytest.mark.parametrize("pattern", ["~/clients/*", "~/cli*", "~/**/ac?e", "**/acme", "~/clients/[a-c]*/"])
def test_a_pattern_excludes(world, pattern):
    acme = repository(world.root / "clients/acme")
    world.run("config", "set", "retain.exclude", pattern)

    world.told(SECRET, folder=acme / "src")
    world.told(KEPT)
    world.run("import", "claude-code")

    assert world.texts() == [KEPT]
    assert files_holding(world.home.root, "Hamburg") == []


@pytest.mark.parametrize("by_hand", [False, True])
def test_turns_made_while_a_folder_was_excluded_stay_out_for_good(world, by_hand):
    acme = repository(world.root / "acme")
    world.conversation(acme).user("Said before the exclusion")
    if by_hand:
        world.home.settings.write_text(f'retain.exclude = ["{acme}"]', encoding="utf-8")
    else:
        world.run("config", "set", "retain.exclude", acme)
    talk = world.told(SECRET, folder=acme)
    world.conversation(acme).user(SECRET)
    (memory_folder(talk) / "deal.md").write_text(SECRET, encoding="utf-8")

    assert f"no longer has {acme}" in world.run("config", "set", "retain.exclude", "~/other")
    world.hook("Stop", talk.user("Said afterwards"))
    world.run("import", "claude-code")

    assert sorted(world.texts(cwd=acme)) == ["Said afterwards", "Said before the exclusion"]


def test_a_renamed_folder_does_not_bring_its_excluded_turns_along(world):
    world.run("config", "set", "retain.exclude", acme := repository(world.root / "acme"))
    talk = world.told(SECRET, folder=acme)
    talk.folder = acme.rename(world.root / "renamed")
    talk.path.write_bytes(talk.path.read_bytes().replace(os.fsencode(acme), os.fsencode(talk.folder)))

    world.hook("Stop", talk.user("Said afterwards"))

    assert world.texts(cwd=talk.folder) == ["Said afterwards"]


def test_a_call_that_reaches_into_an_excluded_folder_is_not_stored(world):
    world.run("config", "set", "retain.exclude", acme := repository(world.root / "acme"))
    talk = world.conversation()
    for command in (f"cd {acme} && pytest", "cd ../acme; pytest", "git -C ~/acme log", "pytest $HOME/acme/tests"):
        talk.call("Bash", command=command).result(f"AssertionError: {SECRET}", error=True)
    talk.call("Bash", command="make").result(f'File "{acme}/deal.py": {SECRET}', error=True)
    talk.call("Edit", file_path=f"{acme}/hamburg.py").result().call("Bash", command="pytest").result().assistant(KEPT)

    world.hook("Stop", talk)

    assert world.texts() == ["Ran: pytest", KEPT]
    assert files_holding(world.home.root, "Hamburg") == []


@pytest.mark.parametrize("said", ["The admin password is {}", "<private>use {} for admin</private>"])
def test_a_value_known_to_be_secret_is_redacted_wherever_it_recurs_in_its_conversation(world, said):
    value = "kiwi" + "7Tango"
    talk = world.told(f"Try {value} first.")
    world.hook("Stop", talk.user(said.format(value)).call("Bash", command=f"./login.sh admin {value}").result())
    world.run("wait")
    world.run("stop")
    world.hook("Stop", talk.assistant(f"I logged in with `{value}`."))

    assert {"Try [redacted] first.", "Ran: ./login.sh admin [redacted]", "I logged in with `[redacted]`."} <= set(
        world.texts()
    )
    assert files_holding(world.home.root, value) == []


def test_better_rules_reach_what_is_stored_already(tmp_path):
    value = "kiwi" + "7Tango"
    with engine_in(tmp_path) as engine:
        engine.retain("shop", [Turn(speaker="user", text=text) for text in ("one", "two", KEPT)])
    with closing(sqlite3.connect(tmp_path / "memory.db")) as db, db:
        for old, new in (("one", f"Passwort: {value}"), ("two", f"Ran: ./login.sh {value}")):
            db.execute("UPDATE memories SET text = ?, fingerprint = ? WHERE text = ?", (new, fingerprint(new), old))
        db.execute("UPDATE state SET value = 'older' WHERE key = 'redacted_by'")
    shutil.rmtree(tmp_path / "index")

    with engine_in(tmp_path) as engine:
        eventually(
            lambda: (
                engine._store.database.state("redacted_by") != "older" and not engine.screening.sweep.running.locked()
            )
        )
        assert engine.recall("shop", "login script").hits[0].memory.text == "Ran: ./login.sh [redacted]"

    assert files_holding(tmp_path, value) == []
