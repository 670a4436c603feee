"""Reading history back: opening an id, a recap, why a file is as it is, receipts, and tidying."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from backstory import BackstoryError, NotFound, Turn
from backstory.core.records import Filter, Step
from backstory.render import markdown
from backstory.text import periods
from backstory.text.dated_search import words_and_period
from tests.world import files_holding, git

NOW = datetime(2026, 6, 17, 15, tzinfo=UTC)  # A Wednesday.
AUDIT = "\n\n".join(
    [
        *(f"{n}. **Upload finding number {n}**: {'the limit is not checked. ' * 20}" for n in range(1, 13)),
        "Want me to fix these?",
    ]
)


def ago(**length):
    return (datetime.now(UTC) - timedelta(**length)).replace(microsecond=0)


def worked(desk, request, reply, file, text, at, *, commits="", by_hand=""):
    transcript = desk.conversation()
    transcript.at = at
    transcript.user(request).call("Edit", file_path=str(desk.project / file)).result()
    (desk.project / file).write_text(text, encoding="utf-8")
    transcript.at += timedelta(minutes=1)
    if message := commits or by_hand:
        git(desk.project, "add", "-A")
        printed = git(desk.project, "commit", "-m", message, f"--date={transcript.at}")
        if commits:
            transcript.call("Bash", command=f"git commit -am '{message}'").result(printed)
    return desk.stored(transcript.assistant(reply))


@pytest.fixture
def cart(desk):
    worked(
        desk,
        "Totals are off",
        "Floats drift, so I use cents because they are exact.",
        "cart.py",
        "unit = 'cents'\n" + "pass\n" * 9,
        ago(days=9),
        commits="Use cents",
    )
    git(desk.project, "mv", "cart.py", "the basket.py")
    git(desk.project, "commit", "-m", "Rename", f"--date={ago(days=8)}")
    text = "unit = 'cents'\nlimit = 99\n" + "pass\n" * 9
    worked(
        desk,
        "Bots fill the basket",
        "The limit is 99 because the warehouse refuses more.",
        "the basket.py",
        text,
        ago(days=3),
        by_hand="Cap it",
    )
    return lambda target: desk.agents.why(str(desk.project), target)


def test_why_follows_a_file_through_a_rename_and_says_what_is_only_likely(cart):
    changes = cart("the basket.py").changes

    assert [(one.change.message, [reason.is_sure for reason in one.reasons]) for one in changes] == [
        ("Cap it", [False]), ("Rename", []), ("Use cents", [True])
    ]  # fmt: skip
    assert "because they are exact" in changes[2].reasons[0].reason
    assert re.search(r"Likely: \[\w{8}\] .* Bots fill the basket", markdown.why(cart("the basket.py")))


def test_why_follows_a_line_though_the_working_tree_has_moved_it(desk, cart):
    text = (desk.project / "the basket.py").read_text(encoding="utf-8")
    worked(desk, "Add a heading", "I added it.", "the basket.py", f"# Heading\n{text}", ago(hours=1))

    assert [one.change.message for one in cart("the basket.py:2").changes] == ["Use cents"]
    assert [(one.change.commit, one.reasons[0].request) for one in cart("the basket.py:1").changes] == [
        ("", "Add a heading")
    ]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("the baskit.py", "nearest: the basket.py"),
        ("the basket.py:50", "nearest is 11"),
        ("../x.py", "outside this project"),
    ],
)
def test_why_names_the_nearest_thing(cart, target, message):
    with pytest.raises(BackstoryError, match=message):
        cart(target)


def test_every_id_that_is_printed_opens(desk, cart):
    desk.told("Never squash migrations.", "Understood.")
    desk.agents.recorder.sources.catch_up(desk.project)
    rule = desk.memory.rulebook.add("shop", "Keep it short.")
    found = desk.memory.history.recap("shop", ago(days=30), ago(days=-1), None, 50)
    printed = "\n".join([markdown.recap(found), markdown.why(cart("the basket.py")), desk.start()])
    ids = {*re.findall(r"\b[0-9a-f]{7,8}\b", printed), found.works[0].conversation[:8]}

    assert rule.short_id in ids and len(ids) > 8
    assert all(opened.title or opened.memory for opened in (desk.memory.reading.open("shop", one) for one in ids))


def test_a_conversation_opens_whole_with_its_title_and_its_resume_command(desk):
    transcript = desk.told("Audit the upload service", AUDIT, "And the quota?", AUDIT * 4)
    text = markdown.whole(desk.memory.reading.open("shop", transcript.id[:8]))

    assert text.startswith("# Audit the upload service") and text.count("finding number 12") == 5
    assert f"cd {desk.project} && claude --resume {transcript.id}" in text
    assert re.search(r"\(Page 1 of 2. [\d,]+ characters are left", markdown.page_of(text, 1))


def test_a_mistyped_id_names_the_nearest(desk):
    [memory_id] = desk.memory.retain("shop", "Deploys go out on Tuesdays.").memory_ids

    with pytest.raises(NotFound, match=f"nearest is {memory_id[:8]}"):
        desk.memory.reading.open("shop", memory_id[:3] + memory_id[4:8])


def test_the_briefing_keeps_what_was_found_and_the_question(desk):
    desk.told("Audit the upload service", AUDIT)

    assert re.search(
        r"Open: Want me to fix these\? Among them: Upload finding number 1;.* All of it is in", desk.start()
    )


def test_a_resumed_conversation_counts_on_each_of_its_days(desk):
    transcript = desk.told(
        "Add paging to the orders list", "Paging works. Shall I add sorting?", at=NOW - timedelta(days=2)
    )
    transcript.at = NOW
    desk.stored(transcript.user("Now export the orders as CSV").assistant("It exports. Should it have a header row?"))
    found = desk.memory.history.recap("shop", *periods.period("this week", NOW, UTC), "UTC", 50)

    assert [(one.at.day, one.request, one.left_open) for one in found.works] == [
        (17, "Now export the orders as CSV", ("Should it have a header row?",)),
        (15, "Add paging to the orders list", ()),
    ]
    assert "1 earlier conversation" in markdown.recap(
        desk.memory.history.recap("shop", found.since, found.until, "UTC", 1)
    )
    assert "nearest work was on 2026-06-15" in markdown.recap(
        desk.memory.history.recap("shop", *periods.period("last week", NOW, UTC), "UTC", 50), UTC
    )


def test_either_database_gives_a_recap_and_tidies(engine):
    engine.retain(
        "shop", [Turn(speaker="user", text="Add paging"), Turn(speaker="assistant", text="Paging works.")], at=NOW
    )
    [work] = engine.history.recap("shop", *periods.period("today", NOW, UTC), "UTC", 5).works
    doomed = engine.forgetting.matching(["shop"], "WORKS paging", None, 5)

    assert (work.outcome, engine.reading.open("shop", work.id).title) == ("Paging works.", "Add paging")
    erased = engine.forgetting.forget_matching(["shop"], "WORKS paging", None, doomed.up_to)
    assert erased.count == doomed.listing.total == 1


def test_a_prompt_for_a_stand_up_or_for_what_is_open_gets_the_recap(desk):
    desk.told("Add paging to the orders list", "Paging works.", at=ago(days=3))
    desk.told("Export the orders as CSV", "It exports. Should it have a header row?", at=ago(days=3))
    still_open = desk.prompt("what is still open?")

    assert "Paging works." in desk.prompt("write my stand-up")
    assert all("Paging works." in desk.prompt(f"write my stand-up for {day}") for day in ("tomorrow", "next week"))
    assert "Open: Should it have a header row?" in still_open and "paging" not in still_open
    assert "# Recap" not in desk.prompt("add a stand-up bot to the chat app")


@pytest.mark.parametrize(
    ("text", "days"),
    {
        "": "06-11 06-17",
        "Today": "06-17 06-17",
        "wednesday": "06-17 06-17",
        "monday": "06-15 06-15",
        "last week": "06-08 06-14",
        "3d": "06-15 06-17",
        "2026-05": "05-01 05-31",
        "may": "05-01 05-31",
        "2026-06-01..2026-06-03": "06-01 06-03",
        "since 2026-06-12": "06-12 06-17",
    }.items(),
)
def test_periods(text, days):
    since, until = periods.period(text, NOW, UTC)

    assert f"{since:%m-%d} {until - timedelta(days=1):%m-%d}" == days


@pytest.mark.parametrize(
    ("query", "read"),
    {
        "retry job since 2026-06-12": ("retry job", 12),
        "2026-06-03 retry job": ("retry job", 3),
        "what happened on 3 June?": ("", 3),
        '"last week"': None,
        "2026-06-03-plan.md": None,
        "next week": None,
        "all": None,
        "3d": None,
    }.items(),
)
def test_a_search_names_a_period_only_beside_its_words(query, read):
    found = words_and_period(query, NOW)

    assert (found and (found[0], found[1].day)) == read


def test_either_database_finds_a_name_in_a_path_a_commit_and_the_latest_work(engine):
    made = Step(kind="command", command="git commit", commit="4f9c2ab", subject="Page the orders")
    turns = [
        Turn(speaker="user", text="Add paging to src/order_list.py"),
        Turn(speaker="assistant", text="Ran: git commit", kind="command", step=made),
    ]
    engine.retain("shop", turns)

    totals = [engine.searcher.find("shop", words, Filter(), 5, 0).total for words in ("order_list", "4f9c2ab77")]
    assert totals == [1, 1] and engine.history.commit("shop", "4f9c2ab77").subject == made.subject
    assert [one.title for one in engine.history.latest_pieces("shop", 5)] == [made.subject]


def test_a_period_that_is_half_understood_is_refused():
    with pytest.raises(BackstoryError, match="nearest is"):
        periods.period("lats week of may", NOW, UTC)


def test_what_is_open_is_found_beyond_the_limit_and_a_failure_is_not_cut_off(desk):
    results = "The pipeline works as expected in every part of it:\n" + "- Build of the binaries: passed\n" * 6
    desk.told("Test the release tag", f"{results}- Signing: failed\n\nShould I add the secrets?", at=ago(days=3))
    for day in (1, 2):
        desk.told(f"Rename module {day}", "It is renamed.", at=ago(days=day))

    [work] = desk.memory.history.recap("shop", ago(days=9), ago(days=0), None, 1, True).works

    assert work.left_open == ("Should I add the secrets?",) and "Signing: failed" in work.outcome


def test_a_search_to_forget_takes_whole_words(engine):
    for text in ("Ghost pages by Goldberg", "The OLD host (eu)", "使用old和host"):
        engine.retain("shop", text)

    doomed = engine.forgetting.matching(["shop"], "old host", None, 9).listing.items

    assert {one.text for one in doomed} == {"The OLD host (eu)", "使用old和host"}


def test_the_commands_a_receipt_and_usage(world):
    transcript = world.told("Why is the retry job duplicating charges?", "Its idempotency key is new for each attempt.")
    world.run("rule", "add", "No markers.", "--command", "touch", "--deny")
    asked = {"prompt": "why does the retry job duplicate charges?"}

    assert re.fullmatch(
        r"Backstory added 1 memory \(\d+ tokens\)\.",
        world.hook("UserPromptSubmit", world.conversation(), **asked)["systemMessage"],
    )
    assert world.notice() is None and world.call("Bash", command="touch a")["permissionDecision"] == "deny"
    world.run("config", "set", "receipts", "false")
    assert "systemMessage" not in world.hook("UserPromptSubmit", world.conversation(), **asked)
    [week] = world.json("usage")["weeks"]
    assert (week["prompts"], week["left_alone"], list(week["stopped"].values())) == (3, 1, [1]) and week["tokens"] > 50
    assert "33%" in world.run("usage")
    assert transcript.id in world.run("show", re.match(r"- \[(\w+)\]", world.run("recall", "retry job"))[1])
    [work] = world.json("recap", "today", "--all", cwd=world.root)["works"]
    assert world.json("show", work["id"], cwd=world.root)["exchange"]["conversation"] == transcript.id


def test_forget_by_search_and_age_lists_first_and_an_id_never_becomes_a_search(world):
    world.run("retain", "The otter cache is warm.", "--at", "2020-01-01")
    world.run("retain", "The heron queue is slow.")
    world.run("retain", "The heron dashboard is new.")

    assert "heron queue is slow" in world.run("forget", "--search", "Heron slow", code=1)
    assert "No memory or conversation" in world.run("forget", "heron", "--yes", code=1)
    assert "not an age" in world.run("forget", "--older-than", "soon", "--yes", code=1)
    world.run("forget", "--search", "Heron slow", "--yes")
    world.run("forget", "--older-than", "6 months", "--yes")
    assert world.texts() == ["The heron dashboard is new."]


def test_forget_by_search_reaches_words_that_only_the_log_has_and_names_a_rule_that_keeps_them(world):
    world.run("rule", "add", "We use pnpm, since Ottoline asked.", "--command", "npm install", "--deny")
    world.call("Bash", command="npm install quokkalib")
    assert "quokkalib" in world.run("log")

    assert "1 entry in the log" in world.run("forget", "--search", "quokkalib", code=1)
    world.run("forget", "--search", "quokkalib", "--yes")
    assert files_holding(world.home.root, "quokkalib") == []

    remedy = re.search(r"still has those words. `backstory (.*)`", world.run("forget", "--search", "ottoline", "--yes"))
    world.run(*remedy[1].split())
    assert files_holding(world.home.root, "Ottoline") == []
