"""The web page, in a real browser."""

import json
import re
import shutil
import subprocess
import sys
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.world import TOKEN, require

FACT = "The retry job duplicates charges unless the idempotency key comes from the provider's event id."
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>[a](javascript:alert(3)) ![b](/b.png) {{7*7}}"
VIEWS = ("", "search", "told", "timeline", "graph", "rules", "pages", "reflect", "settings")


@pytest.fixture
def page():
    require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opened, complaints = browser.new_context().new_page(), []
        opened.on("dialog", lambda dialog: complaints.append(dialog.message))
        opened.on("pageerror", complaints.append)
        opened.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        yield opened
        browser.close()
    assert complaints == []


@pytest.fixture
def link(world):
    world.told(FACT, "Noted.", "The logo is blurry.")
    command = [sys.executable, "-m", "backstory", "ui", "--no-browser"]
    with subprocess.Popen(
        command, env=world.environment, cwd=world.project, stdout=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        yield process.stdout.readline().strip()
        process.kill()


def test_search_as_you_type_correct_and_forget(world, link, page):
    page.goto(link)
    expect(page.locator(".axis")).to_contain_text("Today: 3")
    page.keyboard.press("/")
    page.get_by_role("searchbox").press_sequentially("blurry logo")
    expect(page.locator(".memory .text").first).to_have_text("The logo is blurry.")
    expect(page).to_have_url(re.compile("q=blurry\\+logo"))
    page.get_by_text("Why it ranks 1").click()
    expect(page.locator(".why").first).to_contain_text("keyword search (#1)")

    page.locator(".id").first.click()
    expect(page.locator("main")).to_contain_text(FACT)
    page.get_by_text("Edit", exact=True).click()
    page.locator("textarea").fill("The logo is an SVG.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".facts")).to_contain_text("Edited")
    assert world.texts()[-1] == "The logo is an SVG."
    page.get_by_text("Forget", exact=True).click()
    page.get_by_role("button", name="Forget for good").click()
    expect(page.locator("h1")).to_have_text("Search")
    assert world.texts() == [FACT, "Noted."]


def test_the_log_shows_what_was_told_lowers_the_unhelpful_and_obeys_forget(world, link, page):
    talk, question = world.conversation(), "why does the retry job duplicate charges?"
    for prompt in (question, "how do tides work?"):
        world.prompt(prompt, talk)
        talk.user(prompt)
    world.run("wait")

    def score():
        return next(
            one["scores"]["final"] for one in world.json("recall", "idempotency")["results"] if one["text"] == FACT
        )

    before = score()
    page.goto(link)
    page.get_by_role("link", name="What agents were told").click()
    expect(page.locator(".told").first).to_contain_text(re.compile("silent.*tides.*gate opens", re.DOTALL))
    expect(page.locator(".told").last).to_contain_text(re.compile("tokens.*duplicate charges.*event id", re.DOTALL))
    page.get_by_role("button", name="Not helpful").first.click()
    expect(page.get_by_text("unhelpful")).to_be_visible()

    assert score() < before and question in world.run("log")
    world.run("forget", talk.id, "--yes")
    assert question not in world.run("log")


def test_the_link_works_once_and_a_form_needs_its_token(link, page):
    page.goto(link)
    base, stranger = page.url.partition("?")[0], page.context.browser.new_context().request

    assert [stranger.get(address).status for address in (link, base)] == [401, 401]
    assert [(cookie["sameSite"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [("Strict", True)]
    assert page.request.post(f"{base}rules", form={"action": "add", "text": "Forged"}).status == 403
    assert "default-src 'none'" in page.request.get(base).headers["content-security-policy"]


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
            "entity": HOSTILE,
            "name": HOSTILE,
            "id": memory if view == "memory" else "",
        }
        assert page.goto(f"{server.url}/ui/{view}?{urlencode(given)}").status == 200, view
        if view == "reflect":
            page.get_by_role("button", name="Ask").click()
        expect(page.locator("main .memory, main .prose, main .empty, main .panel, .timeline").first).to_be_visible()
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
        "id": world.items()[0]["id"],
    }
    assert page.request.post(f"{server.url}/ui/memory?bank=shop", form=form).status == 403
    world.run("token", "revoke", "ada")
    assert page.reload().status == 401
