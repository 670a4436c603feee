"""The user can search every project at once. An agent cannot."""

from playwright.sync_api import expect

from tests.browser import showing
from tests.world import repository

FACT = "The walrus exporter needs a restart after each deploy."


def test_every_project_is_searched_and_each_result_names_its_own(world, page):
    world.told("Why is the walrus exporter silent?", FACT, folder=repository(world.root / "zoo"))
    world.told("Is the logo blurry?", "The logo is a PNG.")

    assert FACT not in world.run("recall", "walrus exporter") + world.prompt("Why is the walrus exporter silent?")
    assert world.run("recall", "walrus exporter", "--all").startswith("- In zoo: [")
    assert world.json("recall", "walrus exporter", "--all")["results"][0]["bank"] == "zoo"
    with showing(world, page) as base:
        page.goto(f"{base}search?q=walrus+restart")
        expect(page.locator(".memory", has_text=FACT)).to_have_count(0)
        page.get_by_label("In every project").check()
        found = page.locator(".memory", has_text=FACT)
        expect(found.locator(".badge")).to_have_text("zoo")
        found.get_by_role("link", name="Why is the walrus").click()
        expect(page.locator("#here")).to_contain_text(FACT)
