"""What a transcript tells beside its turns: titles, pull requests, parents and line marks, and the links from them."""

import json
import sqlite3
from contextlib import closing

import pytest

from backstory.capture import formats, line_marks
from backstory.hosts import edits
from backstory.hosts.known import HOSTS
from backstory.render import markdown
from backstory.storage import state, transcripts
from backstory.storage.history import upkeep
from backstory.text.known_secrets import SecretFinder
from tests import talks
from tests.world import files_holding

CACHE = "cache = LruCache(size=500)\nreturn cache.get(order_id)\n}"
PULL_REQUEST = "https://example.com/shop/pull/7"


def rows(desk, query):
    with closing(sqlite3.connect(desk.memory.home.database)) as db, db:
        return db.execute(query).fetchall()


def marks(desk):
    return rows(desk, "SELECT count(*) FROM line_marks")[0][0]


def opened(desk, talk):
    return desk.memory.reading.open("shop", talk.id)


def editing(desk, request, before, after, file="orders.py"):
    talk = desk.conversation().user(request)
    talk.call("Edit", file_path=str(desk.project / file), old_string=before, new_string=after).result()
    return talk.assistant("Done.")


def titled(talk, title):
    talk.append(json.dumps({"type": "ai-title", "aiTitle": title, "sessionId": talk.id}).encode() + b"\n")
    return talk


def forget(desk, words):
    [memory] = (one for one in desk.memory.list_memories("shop").items if words in one.text)
    desk.memory.forget("shop", memory.id)


@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_that_removes_anothers_lines_links_them_whichever_is_read_first(desk, order):
    added, removed = editing(desk, "Cache the orders", "", CACHE), editing(desk, "yes", CACHE, "return load(order_id)")
    moved = editing(desk, "Indent it", "return load(order_id)", "    return  load(order_id)")
    elsewhere = editing(desk, "Tidy the other file", CACHE, "", file="users.py")
    for talk in (added, removed, moved, elsewhere)[::order]:
        desk.stored(talk)
    first, second = (opened(desk, one).chapters[0] for one in (added, removed))

    assert first.related == {second.id: "Lost 2 lines to an edit in"}
    assert f"Removed 2 lines added by [{first.id[:8]}]." in markdown.whole(opened(desk, removed))
    assert [opened(desk, one).chapters[0].related for one in (moved, elsewhere)] == [{}, {}]
    assert files_holding(desk.memory.home.root, "LruCache") == []
    desk.memory.forget_document("shop", removed.id)
    assert opened(desk, added).chapters[0].related == {} and marks(desk) == 4


@pytest.mark.parametrize(
    "file", [".env", "deploy/.env.production", "certs/site.pem", "config/secrets.yaml", "build/out.js", "../other.py"]
)
def test_no_marks_are_made_for_secrets_ignored_files_or_other_projects(desk, file):
    (desk.project / ".gitignore").write_text("build/\n", encoding="utf-8")
    desk.stored(editing(desk, "Set it up", "", CACHE, file))
    assert marks(desk) == 0

    desk.stored(editing(desk, "And the code", "", f'{CACHE}\nDB_PASSWORD = "tangerine-41"', "src/secrets.py"))
    assert marks(desk) == 2


def test_marks_are_keyed_and_follow_a_pause_and_an_edit(desk):
    desk.agents.recorder.set_paused(True)
    desk.stored(editing(desk, "Off the record", "", CACHE))
    desk.agents.recorder.set_paused(False)
    assert marks(desk) == 0
    talk = desk.stored(editing(desk, "Cache the orders", "", CACHE))
    transcript, key = desk.memory.read(transcripts.transcript, str(talk.path)), desk.memory.home.marks_key.read_bytes()
    turns = list(formats.turns_in(HOSTS["claude-code"], talk.path, desk.project))

    [own], [other] = (
        line_marks.of_edits(one, transcript, turns, SecretFinder(())).values() for one in (key, bytes(32))
    )
    assert own.added == {mark for (mark,) in rows(desk, "SELECT mark FROM line_marks")} != other.added
    assert key not in desk.memory.home.database.read_bytes()
    [step] = (one for one in desk.memory.list_memories("shop").items if one.kind == "edit")
    desk.memory.edit("shop", step.id, "Edited a file.")
    assert marks(desk) == 0


PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n kept\n-old\n+new\n*** Add File: b.py\n+fresh\n*** End Patch"


@pytest.mark.parametrize(
    "given",
    [
        {"old_string": "old", "new_string": "new"},
        {"oldString": "old", "newString": "new"},
        {"old_str": "old", "new_str": "new"},
        {"edits": [{"oldText": "old", "newText": "new"}, "odd"]},
    ],
)
def test_each_hosts_shape_of_an_edit_is_read(given):
    assert edits.in_a_call(given) == edits.in_a_patch(PATCH)["a.py"] == edits.Change("old", "new")
    assert edits.in_a_patch(PATCH)["b.py"][:2] == edits.in_a_call({"file_text": "fresh"})[:2] == ("", "fresh")


def test_a_title_and_a_pull_request_are_stored_and_exported_and_the_users_name_stays(desk, tmp_path):
    talk = titled(desk.conversation().user("yes, do that"), "Cache the order lookups").assistant("Done.")
    desk.stored(talk.row("pr-link", prUrl=PULL_REQUEST).row("pr-link", prUrl="javascript:alert(1)"))
    assert f"# Cache the order lookups\n\nConversation {talk.id}" in (text := markdown.whole(opened(desk, talk)))
    assert f"Pull request: {PULL_REQUEST}\n" in text

    desk.stored(talk.row("custom-title", customTitle="Orders, password=tangerine-41"))
    desk.stored(titled(talk, "Another guess"))
    desk.memory.archive.export(export := str(tmp_path / "export"), None)
    rows(desk, "UPDATE conversations SET title = NULL, pull_request = NULL")
    desk.memory.archive.restore(export, "copy")

    copy = desk.memory.reading.open("copy", talk.id)
    assert (copy.title, copy.pull_request) == ("Orders, password=[redacted]", PULL_REQUEST)


@pytest.mark.parametrize("loss", ["forget", "pause"])
def test_a_conversation_that_lost_words_has_no_title_from_its_host(desk, loss):
    talk = desk.stored(desk.conversation().user("Plan the launch").assistant("Planned."))
    desk.agents.recorder.set_paused(loss == "pause")
    desk.stored(titled(talk.user("We are buying Tangerine").assistant("Noted."), "Buying Tangerine"))
    desk.agents.recorder.set_paused(False)
    if loss == "forget":
        assert opened(desk, talk).title == "Buying Tangerine"
        forget(desk, "buying")
    desk.stored(titled(talk.user("Go on").assistant("Going."), "Buying Tangerine"))

    assert opened(desk, talk).title == "Plan the launch" and files_holding(desk.memory.home.root, "Tangerine") == []


def test_a_plan_is_linked_to_the_conversation_that_implements_it(desk):
    planning = (
        desk.conversation().user("What is slow?").assistant("The orders.").user("Plan a cache").assistant("Here.")
    )
    trailer = (
        f"If you need specific details from before exiting plan mode, read the full transcript at: {planning.path}"
    )
    doing = (
        desk.conversation().user(f"Implement the following plan:\n\n# Cache the orders\n\n{trailer}").assistant("Done.")
    )
    desk.stored(doing)
    desk.stored(planning.user("Something else").assistant("Fine."))

    [done], (_, planned, _) = (opened(desk, one).chapters for one in (doing, planning))
    assert (done.related, planned.related) == ({planned.id: "Implements the plan of"}, {done.id: "Its plan went on in"})


@pytest.mark.parametrize("kind", [talks.ClaudeBranch, talks.Codex, talks.CodexToday, talks.OpenCode, talks.Pi])
def test_a_fork_is_linked_to_the_exchange_at_which_it_left_its_parent(desk, kind):
    parent = kind(desk.folder, desk.project).say("Cache the orders", "Cached.").say("Add a limit", "Added.")
    fork = parent.fork()
    parent.say("Now the users", "Done too.")
    fork.say("Try Redis instead", "Tried.")
    desk.agents.recorder.import_transcripts(kind.host, [str(fork.path), str(parent.path)], {})

    assert opened(desk, fork).chapters[0].related == {opened(desk, parent).chapters[1].id: "Forked from"}


def test_what_was_stored_earlier_gets_its_details_where_the_transcript_still_is(desk):
    kept, deleted, partly = (titled(editing(desk, one, "", CACHE), "A title") for one in ("One", "Two", "Three"))
    for talk in (kept, deleted, partly):
        desk.stored(talk)
    forget(desk, "Three")
    deleted.path.unlink()
    for statement in (
        "DELETE FROM line_marks",
        "UPDATE conversations SET title = NULL",
        "DELETE FROM tombstones WHERE turn_key LIKE 'untitled:%'",
    ):
        rows(desk, statement)

    desk.memory.write(state.put, "details_read_to", "")
    desk.agents.recorder.details.read_the_past()

    assert [opened(desk, one).title for one in (kept, deleted, partly)] == ["A title", "Two", "Edited orders.py"]
    assert marks(desk) == 4


def test_an_exchange_is_worked_out_again_after_an_edit_an_erasure_and_a_change_of_the_rules(desk, monkeypatch):
    talk = desk.conversation().user("Why is it slow?").assistant("No index. Shall I add the tangerine one?")
    [before] = desk.exchanges(talk)
    assert (before.outcome, desk.exchanges(talk.user("yes").assistant("Added."))[0].outcome) == ("proposed", "accepted")

    forget(desk, "yes")
    desk.memory.edit("shop", before.reply.first.id, "No index. Shall I add one?")
    after = desk.exchanges(talk)[0]
    assert (after.id, after.outcome, after.question) == (before.id, "proposed", "Shall I add one?")
    assert files_holding(desk.memory.home.root, "tangerine") == []

    monkeypatch.setattr(upkeep.outcomes.cues, "offers", lambda _: False)
    assert desk.exchanges(talk)[0].outcome == "proposed"
    monkeypatch.setattr(upkeep, "_rules_version", lambda: "another")
    while desk.memory.history._rework():
        pass
    assert desk.exchanges(talk)[0].outcome == "answered"


def test_a_removal_is_not_told_once_its_edit_is_forgotten_and_a_comment_is_no_header(desk):
    line = "-- The orders are cached here."
    added = desk.stored(editing(desk, "Explain it", "", line, "a.sql"))
    removed = desk.conversation().user("Drop the comment").call("Edit", file_path=str(desk.project / "a.sql"))
    desk.stored(removed.result(toolUseResult={"structuredPatch": [{"lines": [f"-{line}"]}]}).assistant("Gone."))
    assert list(opened(desk, added).chapters[0].related.values()) == ["Lost 1 line to an edit in"]

    [step] = (one for one in desk.memory.list_memories("shop", document=removed.id).items if one.kind == "edit")
    desk.memory.forget("shop", step.id)

    assert opened(desk, added).chapters[0].related == opened(desk, removed).chapters[0].related == {}


def test_a_line_with_a_known_secret_gets_no_mark_and_a_linked_folder_costs_no_other_file_its_own(desk, tmp_path):
    (desk.project / "linked").symlink_to(desk.project / ".git")
    talk = editing(desk, "Use password=tangerine-41x", "", f'{CACHE}\nconnect("tangerine-41x", retries=3)')
    desk.stored(talk.call("Write", file_path="linked/other.py", content=CACHE).result())

    assert marks(desk) == 2


def test_no_title_repeats_a_private_part_a_secret_or_what_its_parent_forgot(desk):
    private = titled(desk.conversation().user("Draft a memo. <private>We buy Tangerine</private>"), "Tangerine memo")
    secret = desk.stored(titled(desk.conversation().user("Sign in"), "Sign in with tangerine-41x"))
    parent = desk.stored(desk.conversation().user("We sell Mango Corp").assistant("Noted."))
    trailer = f"If you need specific details from before exiting plan mode, read: {parent.path}"
    child = titled(desk.conversation().user(f"Implement the plan.\n{trailer}"), "Selling Mango Corp")
    named = titled(desk.conversation().user("Draft a letter"), "Lime merger")
    for talk in (private, secret.user("password=tangerine-41x"), child, named):
        desk.stored(talk)
    desk.memory.database.back_up()

    desk.memory.forget_document("shop", parent.id)
    doomed = desk.memory.forgetting.matching(["shop"], "lime", None, 9)
    desk.memory.forgetting.forget_matching(["shop"], "lime", None, doomed.up_to)

    assert (doomed.titles, opened(desk, secret).title) == (("Lime merger",), "Sign in with [redacted]")
    assert [files_holding(desk.memory.home.root, word) for word in ("angerine", "Mango", "Lime")] == [[], [], []]
