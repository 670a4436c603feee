"""Reading history on the web page, in a real browser."""

import json
import re
from datetime import datetime, time, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.browser import press, showing
from tests.test_standings import ADDED, REJECTED, REMOVED, reading
from tests.world import TOKEN, git

ERROR = "TypeError: cannot read zeppelin of undefined"
SCRIPT = (
    "Run this:\n## setup\necho `date` **now** > C:\\Users\\me\\.config\n```sh\nrm -r build/*/*.o\n```\n* a_b_c &amp;"
)


def search(page, base, words, **more):
    page.goto(f"{base}search?{urlencode({'q': words, **more})}")
    return page.locator(".memory")


def stored(world, *talks):
    for talk in talks:
        world.hook("Stop", talk)
    world.run("wait")


def edit(talk, file):
    return talk.call("Write", file_path=str(file), content="total = sum(prices)\n").result("Done.")


def command(name, arguments):
    return f"<command-name>/{name}</command-name><command-args>{arguments}</command-args>"


def test_a_search_finds_every_name_and_period_and_each_result_opens_at_its_words(world, page):
    talk, old, recent = world.conversation(), world.conversation(), world.conversation()
    talk.user("Repair the build.").call("Bash", command="npm run build").result("noise\n" * 60 + ERROR, error=True)
    talk.call("TodoWrite", todos=[{"content": "Polish the gondola", "status": "pending"}]).result("ok")
    filler = "\n\n".join(f"The ballast of part {number} is in order. " * 8 for number in range(60))
    talk.assistant(f"{filler}\n\nThe `ballast` valve leaks helium.\n\n{filler}")
    names = ["src/lib/share-card-utils.ts", "./share-card-utils.test.ts", "shareCardUtils", "commit 4f9c2ab7d1e0"]
    for name in names:
        talk.user(f"Look at {name} again.")
    talk.user("Share a card with the utils team.")
    day = datetime.now().astimezone().replace(hour=12) - timedelta(days=60)
    old.at, recent.at = day, day + timedelta(days=53)
    old.user("Last week the invoices broke.").assistant("Noted.")
    recent.user("Print the invoices.").assistant("Printed.")
    stored(world, talk, old, recent)
    with showing(world, page) as base:
        for words, shown in (("zeppelin", "zeppelin"), ("gondola", "gondola"), ("ballast helium", "helium")):
            search(page, base, words).first.get_by_role("link", name="Repair the build.").click()
            expect(page.locator("#here mark", has_text=shown)).to_be_in_viewport()
        expect(page.get_by_text(ERROR)).to_be_hidden()
        page.get_by_text("2 steps").click()
        page.locator("summary", has_text="Failed: npm run build").click()
        expect(page.get_by_text(ERROR)).to_be_visible()

        for words, count in (("share-card-utils", 3), ("lib/share", 1), ("4f9c2ab", 1), ("4f9c2ab7d1e0" + "5" * 28, 1)):
            found = search(page, base, words)
            expect(page.get_by_role("status")).to_contain_text(f"{count} memor")
            expect(found.first.locator("mark")).to_have_count(1)

        expect(search(page, base, "last week").locator(".text")).to_have_text(["Printed.", "Print the invoices."])
        page.get_by_role("link", name="these words instead").click()
        expect(page.locator(".memory").first).to_contain_text("Last week the invoices broke.")
        for words, count in ((f"{day:%Y-%m-%d}", 2), (f"invoices {day:%Y-%m-%d}", 1), (f"{day.day} {day:%B}", 2)):
            expect(search(page, base, words).last).to_contain_text("Last week the invoices broke.")
            expect(page.get_by_role("status")).to_contain_text(f"{count} memor")
        page.locator(".period").get_by_role("link", name="Timeline").click()
        expect(page.locator("[aria-current=date]")).to_have_text(str(day.day))


def test_commits_conversations_and_files_lead_to_each_other(world, page):
    talk = edit(world.conversation().user("Add up the cart."), world.project / "cart.py")
    for outside in (world.root / ".claude/plans/idea.md", world.root / "elsewhere/notes.txt"):
        edit(talk, outside)
    world.commit("Sum the prices", cart="prices = []\ntotal = sum(prices)\n")
    made = git(world.project, "rev-parse", "HEAD").strip()
    talk.call("Bash", command="git commit -m 'Sum the prices'").result(f"[main {made[:7]}] Sum the prices")
    edit(talk.assistant("It adds up.").user("Try a discount."), world.project / "discount.py")
    talk.call("Bash", command="git commit -qm 'Squashed since'").result("").assistant("Tried.")
    stored(world, talk)
    with showing(world, page) as base:
        expect(search(page, base, made).filter(has=page.locator("mark"))).to_have_count(2)
        page.goto(f"{base}conversation?name={talk.id}")
        page.get_by_role("link", name="Squashed since").click()
        expect(page.locator(".chips a")).to_have_text(["discount.py"])
        page.get_by_role("link", name="Add up the cart.").click()
        page.get_by_role("link", name="Sum the prices").click()
        page.get_by_role("link", name="cart.py", exact=True).click()
        for line, says in (("2", "total = sum(prices)"), ("99", "has no line 99"), ("two", "a line's number")):
            page.get_by_label("Line").fill(line)
            press(page, "Why?")
            expect(page.locator("main")).to_contain_text(says)
        page.get_by_role("link", name="Sum the prices").click()
        page.get_by_role("link", name="Add up the cart.").click()
        expect(page.locator("#here")).to_contain_text("git commit -m")

        page.goto(f"{base}file")
        addresses = page.locator(".listed a").evaluate_all("links => links.map(one => one.href)")
        assert len(addresses) == 4
        for address in addresses:
            assert page.goto(address).ok
            expect(page.locator("blockquote a")).to_have_count(1)


def test_a_conversation_has_its_beginning_and_the_users_text_as_typed(world, page):
    parent, fork, release = world.conversation(), world.conversation(), world.conversation()
    parent.user("Why does f(**kwargs) drop `x`?").assistant("See C:\\Users\\me\\.config for it.")
    for row in map(json.loads, parent.path.read_bytes().splitlines()):
        copied = {"sessionId": fork.id, "forkedFrom": {"sessionId": parent.id, "messageUuid": row["uuid"]}}
        fork.append(json.dumps(row | copied).encode() + b"\n")
    fork.user(SCRIPT).assistant("It ran.")
    release.user(command("model", "opus")).user("<local-command-stdout>Set</local-command-stdout>")
    release.user(command("release", "patch")).user("The command's instructions.", isMeta=True)
    stored(world, parent, fork, release)
    stored(world, release.assistant("Version 1.0.1 is out."))
    with showing(world, page) as base:
        page.goto(f"{base}conversation?name={release.id}")
        expect(page.locator(".typed .text")).to_have_text(["/release patch"])
        page.goto(f"{base}conversation?name={fork.id}")
        assert "\n".join(page.locator(".typed :is(.text, pre)").all_inner_texts()) == SCRIPT
        page.get_by_role("link", name="Why does f(**kwargs) drop `x`?").click()
        expect(page.locator("h1")).to_have_text("Why does f(**kwargs) drop `x`?")
        expect(page.locator(".prose")).to_have_text("See C:\\Users\\me\\.config for it.")
        expect(search(page, base, "setup").first).to_contain_text("echo `date`")


def test_the_latest_work_comes_first_and_days_are_the_readers_on_any_screen(world, page):
    zone, talk, other = ZoneInfo("Pacific/Kiritimati"), world.conversation(), world.conversation()
    day = datetime.now(zone).date().replace(day=1) - timedelta(days=15)
    talk.branch = "feature/" + "x" * 67
    requests = {-30: "Add a dark theme to the settings.", 1: "Speed up the invoice export.", 23: "Translate the menus."}
    for hour, request in requests.items():
        talk.at = datetime.combine(day, time(), zone) + timedelta(hours=hour)
        talk.user(request).assistant("That works now.")
    talk.user("ok, commit it").assistant("Committed.")
    other.at = talk.at - timedelta(hours=2)
    stored(world, talk, other.user("Rotate the signing keys.").assistant("They are new."))
    world.environment["TZ"] = zone.key  # The daemon runs already, in another.
    with showing(world, page) as base:
        expect(page.locator(".work h3")).to_have_text(["Translate the menus.", "Rotate the signing keys."])
        expect(page.locator(".work").first).to_contain_text("Before that: Speed up the invoice export.")

        page.goto(f"{base}timeline?day={day}")
        expect(page.locator(".calendar td a")).to_have_text([str(day.day - 2), str(day.day)])
        expect(page.locator("section", has_text=f"{day.day} {day:%B}").locator(".work")).to_have_count(2)
        for key in ("Tab", "Enter", "Tab", "Tab"):
            page.keyboard.press(key)
        expect(page.get_by_label("The month before")).to_be_focused()

        page.set_viewport_size({"width": 360, "height": 700})
        for view in ("", "timeline", f"conversation?name={talk.id}", "search?q=menus&threads=on"):
            assert page.goto(base + view).ok and page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_a_search_tells_a_decision_to_its_end_and_a_conversation_shows_how_it_stands(world, page, providers):
    providers.answer = reading
    model = {"BACKSTORY_LLM_PROVIDER": "openai", "BACKSTORY_LLM_BASE_URL": providers.url, "BACKSTORY_LLM_API_KEY": "x"}
    world.serve(BACKSTORY_API_TOKEN=TOKEN, **model).ready()
    first = world.told(ADDED, "That is done.")
    world.told(REMOVED, "That is done.")
    with showing(world, page) as base:
        page.goto(f"{base}conversation?name={first.id}")
        expect(page.locator("section", has_text="How it stands")).to_contain_text(REJECTED["text"])

        search(page, base, "ANALYZE connection")
        page.get_by_label("Tell how it ended").check()
        page.locator(".thread", has_text="zebra").first.get_by_role("link").first.click()
        expect(page.locator(".current").first).to_contain_text("zebra")

        search(page, base, "sluggish").first.get_by_role("link", name=re.compile("Take ANALYZE")).click()
        expect(page.locator("#here mark")).to_be_in_viewport()
