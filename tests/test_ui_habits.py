"""Habits, the log and health on the web page, in a real browser."""

import json
import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.browser import press, showing
from tests.world import files_holding

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
ORDER = "Never push without asking me."


def listed(world):
    return {one["id"]: one for one in world.json("rule", "list")["items"]}


def test_the_overview_status_and_doctor_find_the_same(world, page):
    def alerts():
        page.reload()
        said = [one["detail"] for one in world.json("status")["findings"]]
        expect(page.locator(".notice p")).to_have_text([one.replace("`", "") for one in said])
        expect(page.get_by_text("All is well")).to_have_count(int(not said))
        return " ".join(said)

    world.claude_settings.parent.mkdir(exist_ok=True)
    world.claude_settings.write_text(json.dumps({"enabledPlugins": {"backstory@backstory": True}}), encoding="utf-8")
    world.told("Where are the invoices kept?", "In the ledger.")
    with showing(world, page):
        assert alerts() == ""
        expect(page.locator(".work time")).to_contain_text(str(datetime.now(UTC).astimezone().year))
        world.home.log.unlink(missing_ok=True)
        assert str(world.home.log) not in world.run("status")

        (world.project / ".claude").mkdir()
        (world.project / ".claude/settings.local.json").write_text('{"disableAllHooks": true}', encoding="utf-8")
        world.home.settings.write_text(f"auto_recall = false\n[retain]\nexclude = ['{world.project}']", "utf-8")
        said = alerts()
        assert all(word in said for word in ("disableAllHooks", "retain.exclude", "auto_recall"))
    with showing(world, page):
        assert alerts() == said
    report = world.json("doctor", code=1)["checks"]
    assert [one for one in report if one["title"]] == world.json("status")["findings"]


def test_a_habit_that_is_not_helpful_stays_out_until_the_mark_is_taken_back(world, page):
    world.told(ORDER, "Understood.")
    world.told(ORDER, "Understood.")
    world.run("rule", "add", "Answer briefly.")
    assert "The user's standing preferences" in world.start() and all(one["in_force"] for one in listed(world).values())
    with showing(world, page) as base:
        page.goto(f"{base}told")
        expect(page.locator(".row", has_text="Answer briefly.").get_by_role("button")).to_have_count(0)
        press(page, "Not helpful", page.locator(".row", has_text="Never push"))

        world.told(ORDER, "Understood.")
        given = (
            world.start()
            + world.prompt("Now push the branch without asking")
            + str(world.call("Bash", command="git push"))
        )
        assert "Answer briefly." in given and "(said " not in given
        assert [one["in_force"] for one in listed(world).values()] == [True, False]
        page.goto(f"{base}told")
        expect(page.locator("#unhelpful")).to_contain_text(re.compile("1 memory.*Never push", re.DOTALL))
        page.goto(f"{base}rules")
        press(page, "Helpful after all", page.locator("#unhelpful"))
        assert "in 3 conversations" in world.start()

        page.goto(f"{base}reflect?q=What+are+my+rules%3F")
        printed = [
            line.partition("] ")[2]
            for line in world.run("reflect", "What are my rules?").splitlines()
            if line[:1] == "-"
        ]
        expect(page.locator("main .row a")).to_have_text(printed[:2])
        assert printed[:2] == ["Answer briefly.", ORDER]


def test_every_change_to_a_rule_a_habit_a_page_or_a_directive_can_be_undone(world, page):
    world.told(f"{ORDER} I prefer commit messages in the imperative.", "Noted.")
    world.run("rule", "add", "We use pnpm. Skip *.lock and src/*.js.", "--command", "npm install", "--deny")

    def state():
        return {
            name: [one[key] for key in ("text", "in_force", "confirmed", "command", "deny")]
            for name, one in listed(world).items()
        }

    def edit(words, **fields):
        (entry := page.locator(".rule", has_text=words)).get_by_text("Edit", exact=True).click()
        for label, value in fields.items():
            entry.get_by_label(label).set_checked(value) if label == "Refuse" else entry.get_by_label(label).fill(value)
        press(page, re.compile("^Save"), entry)

    def is_denied(command):
        return world.call("Bash", command=command).get("permissionDecision") == "deny"

    before = state()
    assert len(before) == 3
    with showing(world, page) as base:
        page.goto(f"{base}rules")
        for words, button in (
            ("pnpm", "Remove"),
            (ORDER, "Dismiss"),
            ("imperative", "Confirm"),
            ("imperative", "Dismiss"),
        ):
            press(page, button, page.locator(".rule", has_text=words))
            assert state() != before
            press(page, "Undo")
            assert state() == before, button
        edit("imperative", Wording="Mind the zebrafish.")
        press(page, "Undo")
        assert files_holding(world.home.root, "zebrafish") == []
        edit("pnpm", Wording="No yarn.", command="yarn add")
        assert is_denied("yarn add x") and not is_denied("npm install")
        press(page, "Undo")
        # What the record of erasures says must hold after a start, and in a backup.
        world.run("stop")
        world.run("restore")
        assert state() == before and is_denied("npm install")
        edit("pnpm", Refuse=False)
        assert not is_denied("npm install")

        press(page, "Dismiss", page.locator(".rule", has_text=ORDER))
        world.run("forget", world.items()[0]["id"], "--yes")
        press(page, "Undo")
        expect(page.get_by_role("alert")).to_contain_text("cannot be undone")

        page.goto(base)
        page.get_by_role("link", name="Handbook").click()
        press(page, "Add the handbook")
        world.run("wait")
        page.goto(base)
        page.get_by_role("link", name="Constraints").click()
        address = page.url
        press(page, "Remove")
        press(page, "Undo")
        world.run("wait")
        page.goto(address)
        page.locator(".prose li", has_text="Skip *.lock and src/*.js.").get_by_role("link").click()
        expect(page.locator(".rule:target")).to_contain_text("We use pnpm.")

        page.goto(f"{base}settings")
        page.get_by_label("A new directive").fill("Answer in two sentences. " * 40)
        press(page, "Add")
        directives = world.daemon.directives("shop")
        press(page, "Remove")
        press(page, "Undo")
        assert [one.id for one in world.daemon.directives("shop")] == [one.id for one in directives] != []


def test_undo_never_takes_back_a_later_change_or_erasure(world, page):
    world.told("I prefer commit messages in the imperative.", "Noted.")
    world.run("retain", "Ottoline signs the releases.")
    world.run("rule", "add", "Ask Ottoline before a release.")
    rule, suggestion = listed(world)

    with showing(world, page) as base:
        for words, button, meanwhile, left in (
            ("imperative", "Confirm", ("rule", "edit", suggestion, "Be brief."), 2),
            ("Ottoline", "Remove", ("forget", "--search", "Ottoline", "--yes"), 1),
        ):
            page.goto(f"{base}rules")
            press(page, button, page.locator(".rule", has_text=words))
            world.run(*meanwhile)
            press(page, "Undo")
            expect(page.get_by_role("alert")).to_contain_text("cannot be undone")
            assert len(listed(world)) == left and listed(world)[suggestion]["text"] == "Be brief."
    assert rule not in listed(world) and files_holding(world.home.root, "Ottoline") == []


def test_news_is_shown_but_is_no_alarm(world, page):
    world.claude_settings.parent.mkdir(exist_ok=True)
    world.claude_settings.write_text(json.dumps({"enabledPlugins": {"backstory@backstory": True}}), encoding="utf-8")
    world.told("I prefer commit messages in the imperative.", "Noted.")
    world.daemon.teach("shop", list(listed(world)))

    with showing(world, page):
        expect(page.locator(".notice[role=status]")).to_contain_text("saved a standing wish")
        expect(page.get_by_text("All is well")).to_be_visible()
    assert "WARN" not in world.run("status")


def test_the_log_says_why_it_was_silent_and_loses_only_the_words_that_were_erased(world, page):
    question = "why does the retry job duplicate charges?"
    world.told(FACT, "Okay.")
    logo, package = (
        world.json("retain", one)["memory_ids"][0] for one in ("The logo is blurry.", "Quokkalib is ours.")
    )
    world.run("rule", "add", "We use pnpm.", "--command", "npm install", "--deny")
    for name in ("left-pad", "quokkalib"):
        world.call("Bash", command=f"npm install {name}")
    assert "event id" in world.start(briefed := world.conversation())
    assert "event id" in world.prompt(question, told := world.conversation())
    assert not (world.prompt(question, briefed) or world.prompt(question, told))
    (instructions := world.project / "CLAUDE.md").write_text("The logo is blurry.", encoding="utf-8")
    assert not world.prompt("Why is the logo blurry?")
    instructions.unlink()
    assert "blurry" in world.prompt("Why is the logo blurry?")
    with showing(world, page) as base:
        page.goto(f"{base}told")
        silent = page.locator(".told", has=page.get_by_text("silent", exact=True))
        expect(silent).to_contain_text(
            ["instruction files say it", "has the best match already", "was in the briefing"]
        )
        expect(page.locator(".given")).to_have_count(5)

        world.run("edit", logo, "The logo is sharp.")
        page.reload()
        expect(page.locator(".given")).to_have_count(4)
        expect(page.locator(".told pre")).to_have_text(["npm install quokkalib", "npm install left-pad"])
        world.run("forget", package, "--yes")
        page.reload()
        expect(page.locator(".told pre")).to_have_text(["npm install left-pad"])
        expect(page.locator(".given")).to_have_count(4)

        press(page, "Not helpful", page.locator(".row", has_text="The retry job"))
        assert not world.prompt(question)
        world.run("retain", f"The ferry timetable lists {', '.join(f'pier {number}' for number in range(60))}.")
        assert not world.prompt("What does the ferry timetable list?", BACKSTORY_RECALL_MAX_TOKENS="100")
        page.reload()
        expect(silent).to_contain_text(["does not fit", "marked as not helpful"])
        page.locator("#unhelpful summary").click()
        press(page, "Helpful after all", page.locator("#unhelpful"))
        assert "event id" in world.prompt(question)
    assert files_holding(world.home.root, "quokkalib") == files_holding(world.home.root, "blurry") == []


def test_a_suggestion_is_shown_with_its_other_sentences_and_returns_after_a_dismissal(world, page):
    asked = (
        "Also bump the version before you push.",
        "Please bump the version before pushing.",
        "Bump the version first, before the push.",
    )
    for sentence in asked:
        world.told("Fix the cart.", "It is fixed.", sentence, "Done.")
    [(name, _)] = [one for one in listed(world).items() if "version" in one[1]["text"]]
    with showing(world, page):
        for _ in range(2):
            entry = page.locator(f"[id='{name}']")
            for words in (*asked, "in 3 conversations"):
                expect(entry).to_contain_text(words)
            press(page, "Dismiss", entry)
            expect(entry).to_have_count(0)
            press(page, "Undo")
