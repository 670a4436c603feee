"""The web page in a real browser."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.world import end, eventually, require


@pytest.fixture(scope="module")
def chromium():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(chromium):
    """A test fails if a script of the page does, or if any other runs."""
    with chromium.new_context() as context:
        opened, complaints = context.new_page(), []
        opened.on("dialog", lambda dialog: complaints.append(dialog.message))
        opened.on("pageerror", complaints.append)
        opened.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        yield opened
    assert complaints == []


@contextmanager
def showing(world, page, *options):
    """Runs `backstory ui` and follows its link. Gives the address that its screens are under."""
    ui = world.in_the_background(["ui", "--no-browser", *options], world.project, log := world.root / "ui.log")
    try:
        page.link = eventually(lambda: re.search(r"(http\S+)\n", log.read_text(encoding="utf-8")))[1]
        page.goto(page.link)
        yield page.url
    finally:
        end(ui)


def press(page, name, within=None):
    """By keyboard, which no guard against double clicks delays."""
    with page.expect_navigation():
        (within or page).get_by_role("button", name=name, exact=True).first.press("Enter")
