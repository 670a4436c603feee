"""When two lessons are one, when one ends another, and when both stand."""

from datetime import UTC, datetime, timedelta

import pytest

from backstory import Turn
from backstory.hosts.base import InstructionFile
from backstory.hosts.instructions import Instructions

BROAD_AND_NARROW = [
    ("Never push to main.", "Never force push to main or release branches."),
    ("Never push to main.", "Never force-push to main."),
    ("Never push to main.", "Never push to main on Fridays."),
    ("Never push to main.", "Never push to main. Except for hotfixes."),
    ("Never commit generated files.", "Never commit generated files without asking."),
    ("Never mock the database.", "In integration tests, never mock the database."),
    ("Always run the tests.", "Always run the unit tests."),
    ("Always use pnpm.", "Always use pnpm instead of npm in CI."),
    ("Always write tests.", "From now on, write slow database tests."),
    ("Never log user emails, names, addresses or tokens.", "Never log user emails, names or addresses."),
]
NEIGHBOURS = [
    ("Always run the tests before merging.", "Always run the tests after merging."),
    ("Never merge main into a feature.", "Never merge a feature into main."),
    ("Never copy data to production.", "Never copy data from production."),
    ("Always run the tests before pushing to main.", "Never push to main."),
    ("Always run the tests before committing.", "Never commit without running the tests."),
    ("Always run the tests before committing.", "From now on, run the linter before committing."),
    ("Always use pnpm in the frontend.", "Always use npm in the backend."),
    ("Always use pnpm.", "In the docs folder, never use pnpm."),
    ("Always validate user input in public API handlers.", "Always validate user input in internal API handlers."),
]


@pytest.fixture
def engine(local_engine):
    """This is all about words. `test_habits.py` and `test_own_rules.py` store lessons in both databases."""
    return local_engine


def say(engine, *texts):
    for day, text in enumerate(texts):
        at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
        engine.retain("shop", [Turn(speaker="user", text=text)], at=at)


def lessons(engine):
    return {lesson.text: lesson.conversations for lesson in engine.rulebook.lessons(["shop"])}


def instructions(folder, text):
    (folder / "CLAUDE.md").write_text(text, encoding="utf-8")
    return Instructions([InstructionFile(folder / "CLAUDE.md")])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pair", BROAD_AND_NARROW + NEIGHBOURS)
def test_lessons_that_differ_both_stand(engine, pair, order):
    say(engine, *pair[::order])

    assert lessons(engine) == dict.fromkeys(pair, 1)


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("Never push to main.", "Please don't ever push directly to the main branch!"),
        ("Never push to main.", "Never push to main, it breaks the deploy."),
        ("Never push to main.", "Never push to main. Open a pull request."),
        ("Never mock the database in tests.", "In tests, never mock the DB because it hides bugs."),
        ("Always run the linter before committing.", "Remember to always run the linter before you commit."),
        ("Always use pnpm.", "no, use pnpm, not npm"),
        ("don't use npm, use pnpm", "From now on, use pnpm in this repo."),
        ("Never edit generated files.", "Never modify generated files by hand."),
    ],
)
def test_a_rewording_is_a_repeat(engine, first, again):
    say(engine, first, again)

    assert lessons(engine) == {again: 2}


@pytest.mark.parametrize(
    ("lesson", "later", "stands"),
    [
        ("Never push to main.", "You can push to main now, I removed the protection.", False),
        ("Never mock the database.", "Feel free to mock the database whenever you like.", False),
        ("Always use npm.", "We no longer use npm.", False),
        ("Always use pnpm in CI.", "Never use pnpm in CI.", False),
        ("Never use semicolons in tests.", "In tests, always use semicolons.", False),
        ("Always write comments in English.", "From now on, write comments in German.", False),
        ("Always branch from develop.", "Never branch from develop.", False),
        ("Always use npm.", "We switched to pnpm because it is faster in CI.", False),
        ("Never push to main.", "You can push to main for hotfixes.", True),
        ("Never push to main.", "You can push docs to main.", True),
        ("Never mock the database.", "In unit tests, it's fine to mock the database.", True),
        ("Never mock the database.", "You can mock the database, but only in unit tests.", True),
        ("Always use npm.", "We switched to pnpm in the docs.", True),
        ("Always use npm.", "From now on, use pnpm in CI.", True),
    ],
)
def test_a_reversal_ends_a_lesson_and_an_exception_does_not(engine, lesson, later, stands):
    say(engine, lesson, later)

    assert (lesson in lessons(engine)) is stands


@pytest.mark.parametrize(("broad", "narrow"), BROAD_AND_NARROW)
def test_a_narrower_rule_neither_hides_a_lesson_nor_takes_it_along(engine, broad, narrow):
    say(engine, broad)
    rule = engine.rulebook.add("shop", narrow)
    assert broad in lessons(engine)

    engine.rulebook.remove(["shop"], rule.id)
    assert broad in lessons(engine)


@pytest.mark.parametrize("dismissed", [0, 1])
def test_dismissing_a_lesson_leaves_a_broader_or_narrower_one(engine, dismissed):
    pair = BROAD_AND_NARROW[0]
    say(engine, *pair)
    [lesson] = [lesson for lesson in engine.rulebook.lessons(["shop"]) if lesson.text == pair[dismissed]]
    engine.rulebook.remove(["shop"], lesson.id)

    assert list(lessons(engine)) == [pair[1 - dismissed]]


@pytest.mark.parametrize(
    ("lesson", "written"),
    [
        *BROAD_AND_NARROW,
        *NEIGHBOURS,
        ("Never push to main.", "## During a release\n- Never push to main."),
        ("Never push to main.", "Never push to main or develop on Fridays."),
        ("Always push to main.", "Never rebase and push to main."),
        ("Squash commits.", "Squash commits on release branches."),
    ],
)
def test_a_narrower_instruction_does_not_stand_in_for_a_lesson(tmp_path, lesson, written):
    assert not instructions(tmp_path, written).say(lesson)


@pytest.mark.parametrize(
    ("lesson", "written"),
    [
        ("Never push to main.", "## Git\n- **Never** push to `main` or release branches."),
        ("Never push to main.", "## In a release\nTag it.\n## Git\n1. Squash commits. Do not push to main."),
        ("Never push to main.", "- **Git:** always squash commits, and never push to main"),
        ("no, use pnpm", "- Use pnpm, never npm."),
        ("never use npm", "Always use pnpm; never use npm."),
        ("The API listens on port 8080.", "The public API listens on port 8080."),
    ],
)
def test_what_an_instruction_file_says_is_not_said_again(tmp_path, lesson, written):
    assert instructions(tmp_path, written).say(lesson)
