"""The web page, in a real browser."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

from playwright.sync_api import expect

from tests.browser import press, showing
from tests.postgres import free_port
from tests.world import TOKEN, files_holding

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>[a](javascript:alert(3)) ![b](/b.png) {{7*7}}"
VIEWS = ("", "search", "told", "timeline", "file", "rules", "pages", "reflect", "settings")
ARABIC = "API الدفع يعيد المحاولة ثلاث مرات"


def test_a_memory_is_found_corrected_and_forgotten_and_no_text_is_lost_unsaid(world, page):
    world.told(FACT, "Noted.", "The logo is blurry.")
    with showing(world, page):
        page.keyboard.press("/")
        page.get_by_role("searchbox").press_sequentially("blurry logo")
        expect(page).to_have_url(re.compile("q=blurry\\+logo"))
        expect(page.locator(".memory .text")).to_have_text(["The logo is blurry."])
        page.get_by_text("Why it ranks 1").click()
        expect(page.locator(".why")).to_contain_text("keyword search (#1)")
        page.get_by_role("link", name="Details").click()
        page.get_by_text("Edit", exact=True).click()

        world.run("edit", world.items()[-1]["id"], "The logo is a PNG.")
        page.locator("textarea").fill("The logo is an SVG. <private>Ask Finance")
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text(
            re.compile("now reads: “The logo is a PNG.*an SVG. .redacted.”")
        )
        expect(page.locator("textarea")).to_have_value("The logo is an SVG. <private>Ask Finance")
        assert world.texts()[-1] == "The logo is a PNG."
        press(page, "Save")
        assert world.texts()[-1] == "The logo is an SVG. [redacted]"

        stale = page.context.new_page()
        stale.goto(page.url)
        page.get_by_text("Forget", exact=True).click()
        page.get_by_role("button", name="Forget for good").dblclick()
        expect(page.locator(".news")).to_contain_text("It is forgotten")
        expect(page.get_by_role("searchbox")).to_have_value("blurry logo")
        page.go_back()
        expect(page.locator("h1")).to_have_text("Forgotten")
        assert world.texts() == [FACT, "Noted."]

        stale.get_by_text("Edit", exact=True).click()
        stale.locator("textarea").fill("A long correction.")
        press(stale, "Save")
        expect(stale.get_by_label("Your text was not saved")).to_have_value("A long correction.")


def test_a_double_click_removes_one_rule_and_rules_can_be_reworded_and_brought_back(world, page):
    world.told("I prefer commit messages in the imperative.", "Noted.")
    world.run("rule", "add", "We use pnpm.", "--command", "npm install", "--deny")
    world.run("rule", "add", "Ask before a release.")
    world.run("rule", "add", "Answer briefly.", "--bank", "personal")
    with showing(world, page) as base:
        expect(page.locator(".rule")).to_contain_text("in the imperative")
        page.goto(f"{base}rules")
        expect(page.locator(".rule", has_text="Answer briefly.")).to_contain_text("personal")
        spot = page.get_by_role("button", name="Remove").first.bounding_box()
        page.mouse.click(spot["x"] + 9, spot["y"] + 9)
        expect(page.locator(".news")).to_contain_text("Removed: We use pnpm.")
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        press(page, "Undo")
        expect(page.get_by_role("button", name="Remove")).to_have_count(3)
        assert world.call("Bash", command="npm install")["permissionDecision"] == "deny"

        lesson = page.locator(".rule", has_text="imperative")
        lesson.get_by_text("Edit", exact=True).click()
        lesson.get_by_label("Wording").fill("Use the imperative in commits.")
        press(page, "Save as a rule")
        assert "Use the imperative in commits." in world.start()

        page.get_by_label("Rule", exact=True).fill("No force.")
        page.get_by_label("Only at this command").fill("git push -f; rm x")
        press(page, "Add")
        expect(page.locator(".field", has_text="Only at this command")).to_contain_text("names one command")
        expect(page.get_by_label("Rule", exact=True)).to_have_value("No force.")
        page.get_by_role("link", name="Source").click()
        expect(page.locator("#here")).to_contain_text("I prefer commit messages")


def test_the_log_has_all_that_was_given_keeps_your_place_and_obeys_edits_and_forgetting(world, page):
    world.told(FACT, "Noted.")
    world.run("rule", "add", "We use pnpm.", "--command", "npm install", "--deny")
    talk, question = world.conversation(), "why does the retry job duplicate charges?"
    early = world.conversation()
    briefing = world.start(early)
    world.call("Bash", early, command="npm install left-pad")
    for prompt in (question, *["ok"] * 29):
        world.prompt(prompt, talk)
    talk.user(question)
    world.run("wait")
    with showing(world, page) as base:
        expect(page.locator("section", has=page.locator(".chart"))).to_contain_text("29 of 30 prompts got nothing")
        page.goto(f"{base}told")
        expect(page.locator(".told").last).to_contain_text(re.compile("tokens.*duplicate charges.*event id", re.DOTALL))
        page.get_by_role("button", name="Not helpful").first.click()
        expect(page.get_by_text("not helpful", exact=True)).to_be_in_viewport()
        assert page.evaluate("scrollY") > 2000

        page.get_by_role("link", name="Earlier").click()
        expect(page.locator(".told").first).to_contain_text(re.compile("denied.*left-pad.*We use pnpm", re.DOTALL))
        assert page.locator(".given").last.inner_text().split() == briefing.split()

        world.run("edit", world.items()[0]["id"], "The retry job is gone.")
        page.reload()
        expect(page.locator(".told").last).to_contain_text("edited since")
        expect(page.locator(".told").first).to_contain_text("We use pnpm.")
        assert files_holding(world.home.root, "idempotency key") == []
    world.run("forget", talk.id, "--yes")
    assert question not in world.run("log", "--limit", "99")


def test_search_counts_pages_and_leads_to_the_place_in_a_long_conversation(world, page):
    talk = world.conversation()
    for number in range(70):
        talk.user(f"Check the invoices of shop {number}.").call("Bash", command=f"audit {number}").result("ok")
        talk.assistant(f"Shop {number} is fine, says __init__.py:\n```python\nif a < b:\n    pay()\n```")
    talk.user("A **bold** <b>step</b>.").assistant("Yes.").user(ARABIC).assistant(f"- {ARABIC}")
    world.hook("Stop", talk)
    world.run("retain", "--bank", "personal", "My invoice template is in the drawer.")
    world.run(
        "retain", "\n\n".join(f"Paragraph {number} of the handbook. " + "So it goes on. " * 30 for number in range(60))
    )
    world.run("wait")
    with showing(world, page) as base:
        page.goto(f"{base}search?q=xylophone")
        expect(page.locator("#results")).to_contain_text("Nothing found")
        page.goto(f"{base}search?q=bold")
        expect(page.locator(".text").first).to_have_text("A **bold** <b>step</b>.")
        page.goto(f"{base}search?q=invoice")
        expect(page.get_by_role("status")).to_contain_text("71 memories")
        seen = page.locator(".memory .text").all_inner_texts()
        for _ in range(2):
            page.get_by_role("link", name="Next").click()
            expect(page.locator("mark").first).to_have_text(re.compile("invoices?"))
            seen += page.locator(".memory .text").all_inner_texts()
        assert len(set(seen)) == 71 and "My invoice template is in the drawer." in seen

        page.goto(f"{base}search?q=invoices+shop+21")
        page.get_by_role("link", name="Details").first.click()
        page.get_by_role("link", name="See all").click()
        expect(page.locator("#here")).to_contain_text("shop 21.")
        expect(page.locator("#here")).to_be_in_viewport()
        expect(page.locator(".prose").first).to_contain_text("__init__.py")
        assert page.locator(".prose pre").first.inner_text().strip() == "if a < b:\n    pay()"
        expect(page.get_by_text("audit 21")).to_be_hidden()

        page.goto(f"{base}search?q=Paragraph+55+handbook")
        page.get_by_role("link", name="Details").first.click()
        page.get_by_role("link", name="See all").click()
        expect(page.locator("#here")).to_contain_text("Paragraph 55")

        page.goto(f"{base}conversation?name={talk.id}&offset=70")
        for said in page.locator(".message").get_by_text(ARABIC).all():
            expect(said).to_have_css("direction", "rtl")
        assert page.locator("[dir=rtl]").count() == 2


def test_a_file_opens_with_its_explanation_and_the_timeline_goes_to_any_day(world, page):
    talk = world.conversation()
    talk.at = datetime.now(UTC) - timedelta(days=40)
    talk.user("Why is the cart slow?").assistant("The cause is that cart.py rounds twice, because of an old tax rule.")
    world.hook("Stop", talk)
    for number in range(30):
        world.commit(f"Change {number}", cart=str(number))
    world.run("wait")
    with showing(world, page) as base:
        page.goto(f"{base}file")
        page.get_by_label("A file").fill("carts.py")
        press(page, "Why?")
        expect(page.get_by_role("alert")).to_contain_text("The nearest: cart.py")
        page.get_by_label("A file").fill("cart.py")
        press(page, "Why?")
        expect(page.locator("main article").first).to_contain_text("rounds twice")
        page.get_by_role("link", name="Show earlier commits").click()
        expect(page.locator(".work")).to_have_count(30)

        page.goto(f"{base}timeline?day=soon")
        page.get_by_label("Go to a date").fill(str(talk.at.astimezone().date()))
        press(page, "Go")
        expect(page.locator("[aria-current=date]")).to_have_text(str(talk.at.astimezone().day))
        page.get_by_role("link", name="Why is the cart slow?").click()
        expect(page.locator("h1")).to_have_text("Why is the cart slow?")

        page.set_viewport_size({"width": 360, "height": 700})
        for view in (*VIEWS, "file?path=cart.py", f"conversation?name={talk.id}"):
            assert page.goto(base + view).ok and page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_an_empty_project_true_health_and_pages_that_say_what_to_do(world, page):
    world.run("retain", "--bank", "other", FACT)
    world.run("pause")
    port = str(free_port())
    with showing(world, page, "--port", port) as base:
        expect(page.locator(".banks summary")).to_have_text("shop")
        expect(page.locator(".notice b")).to_have_text(["Paused", "No agent is connected"])
        assert all(page.goto(base + view).ok for view in VIEWS)
        page.get_by_label("Empathy").fill("9")
        page.get_by_label("What to sum up").fill("Tides")
        press(page, "Save")
        expect(page.locator(".field", has_text="Empathy")).to_contain_text("from 1 to 5")
        expect(page.get_by_label("What to sum up")).to_have_value("Tides")
        for address, says in (("nowhere", "no page at this address"), ("search?offset=x", "“offset”")):
            page.goto(base + address)
            expect(page.get_by_role("alert")).to_contain_text(says)
    world.run("resume")
    world.claude_settings.parent.mkdir(exist_ok=True)
    world.claude_settings.write_text(json.dumps({"enabledPlugins": {"backstory@backstory": True}}), encoding="utf-8")
    with showing(world, page, "--port", port) as new:
        expect(page.locator(".health")).to_contain_text("All is well")
        page.goto(f"{base}rules")
        expect(page.locator("main")).to_contain_text("Run backstory ui")
        assert new.split("/")[3] not in page.content()


def test_the_link_works_once_a_form_needs_its_token_and_signing_out_ends_every_copy(world, page, chromium):
    with showing(world, page) as base, chromium.new_context() as other:
        assert [other.request.get(address).status for address in (page.link, base)] == [401, 401]
        assert [(cookie["sameSite"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [("Strict", True)]
        assert page.request.post(f"{base}rules", form={"action": "add", "text": "Forged"}).status == 403
        assert "default-src 'none'" in page.request.get(base).headers["content-security-policy"]

        other.add_cookies(page.context.cookies())
        assert other.request.get(base).ok
        press(page, "Sign out")
        assert other.request.get(base).status == 401


def test_going_back_from_a_citation_shows_the_answer_until_its_source_is_forgotten(world, page, providers):
    memory = world.json("retain", FACT)["memory_ids"][0]
    providers.answer = lambda _: json.dumps(
        {"answer": f"The key was random [{memory[:8]}].", "found": True, "citations": [memory[:8]]}
    )
    model = {"BACKSTORY_LLM_PROVIDER": "openai", "BACKSTORY_LLM_BASE_URL": providers.url, "BACKSTORY_LLM_API_KEY": "x"}
    server = world.serve(BACKSTORY_API_TOKEN=TOKEN, **model).ready()
    sign_in(page, server, TOKEN, "reflect")
    page.get_by_label("Question").fill("Why does the retry job duplicate charges?")
    press(page, "Ask")

    page.locator(".prose").get_by_role("link").click()
    expect(page.locator(".current")).to_contain_text(FACT)
    page.go_back()
    expect(page.locator(".prose")).to_contain_text("The key was random")
    world.run("forget", memory, "--yes")
    page.reload()
    expect(page.locator("main")).not_to_contain_text("random")
    page.goto(f"{server.url}/nowhere")
    expect(page.get_by_role("alert")).to_contain_text("no page at this address")


def sign_in(page, server, token, view=""):
    page.goto(f"{server.url}/ui/{view}")
    page.get_by_label("Your token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_hostile_text_in_every_field_stays_text(world, page):
    server, bank = world.serve(BACKSTORY_API_TOKEN=TOKEN).ready(), HOSTILE
    base, turns = (
        f"/v1/default/banks/{quote(bank, safe='')}",
        [{"role": role, "content": f"Never use `{HOSTILE[:40]}` {HOSTILE}"} for role in ("user", HOSTILE)],
    )
    item = {
        "content": json.dumps(turns),
        "entities": [{"text": HOSTILE}],
        "tags": [HOSTILE],
        **dict.fromkeys(("context", "document_id", "author"), HOSTILE),
    }
    client = server.client()
    memory = client.post(f"{base}/memories", json={"items": [item]}).json()["memory_ids"][0]
    client.put(base, json={"mission": HOSTILE})
    client.post(f"{base}/directives", json={"name": HOSTILE, "content": HOSTILE})
    client.post(f"{base}/knowledge-base/pages", json={"name": HOSTILE, "source_query": HOSTILE})
    world.run("wait")
    sign_in(page, server, TOKEN)

    for view in (*VIEWS, "memory", "conversation"):
        given = {
            "bank": bank,
            "q": HOSTILE,
            "path": HOSTILE,
            "name": HOSTILE,
            "id": memory if view == "memory" else "",
        }
        assert page.goto(f"{server.url}/ui/{view}?{urlencode(given)}").status == 200, view
        if view == "reflect":
            press(page, "Ask")
        expect(page.locator("main article, main .prose, main .empty, main .panel").first).to_be_visible()
        assert page.locator("body script, main img, [onerror], a[href^='javascript']").count() == 0, view
        assert "onerror=alert(1)" in page.inner_text("main") or view == "told", view


def test_a_tokens_scope_holds_and_revoking_it_signs_out(world, page):
    world.run("retain", FACT)
    world.run("retain", "--bank", "secret", "Hidden plans")
    server, token = (
        world.serve().ready(),
        world.json("token", "create", "ada", "--bank", "shop", "--read-only")["token"],
    )

    sign_in(page, server, token, "search?bank=shop&q=retry")

    expect(page.locator(".memory")).to_contain_text(FACT)
    assert "secret" not in page.content() and page.request.get(f"{server.url}/ui/search?bank=secret").status == 404
    form = {
        "form_token": page.locator("[name=form_token]").input_value(),
        "action": "forget",
    }
    assert page.request.post(f"{server.url}/ui/memory?bank=shop&id={world.items()[0]['id']}", form=form).status == 403
    world.run("token", "revoke", "ada")
    assert page.reload().status == 401
