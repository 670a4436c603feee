"""Lessons, rules, and what is said at a tool call."""

from datetime import UTC, datetime, timedelta

import pytest

from backstory import Turn
from backstory.advice import triggers
from backstory.text import shell
from backstory.text.lessons import lessons_in
from tests.world import git, repository


@pytest.mark.parametrize(
    "text",
    [
        "no, use pnpm",
        "never mock the database",
        "Always run the linter before committing.",
        "From now on, answer in French.",
        "don't use default exports in this repo",
        "Use uv, not pip.",
        "I prefer small commits",
        "don't use npm, use pnpm",
        "No, use the logger instead of print",
        "When you write tests, always use pytest fixtures",
        "Never access the database from a view",
    ],
)
def test_a_standing_preference_is_a_lesson(text):
    assert lessons_in(text) == [text]


def test_each_rule_of_a_list_is_a_lesson_that_can_be_dismissed_alone(engine):
    engine.retain("shop", "Rules for this repo:\n- **Never** push to main\n- always use pnpm")
    first, second = engine.rulebook.lessons(["shop"])
    engine.rulebook.remove(["shop"], first.id)

    assert [lesson.text for lesson in engine.rulebook.lessons(["shop"])] == [second.text] == ["always use pnpm"]


@pytest.mark.parametrize(
    "text",
    [
        "don't run the tests yet",
        "never mind, go on",
        "the build always fails on Mondays",
        "it never returns",
        "no errors anymore, thanks",
        "I prefer the second option",
        "we might add Redis in the future",
        "The button should always be visible on the checkout page",
        "I always run out of memory on CI",
        "We don't use this helper anymore, remove it",
        "No, use port 3001",
        "Here's the log\nyou should always pin your dependencies",
        "should we always use a transaction?",
        "no, use the other file",
        "for now, always skip the slow tests",
        "The README says never run this as root",
        "see this:\n```\n# never edit by hand\n```",
        "> Always use yarn",
        'add a tooltip with "Never share your code"',
    ],
)
def test_a_one_off_a_report_or_a_quotation_is_not(text):
    assert lessons_in(text) == []


def lessons_after(engine, *said):
    for day, text in enumerate(said):
        at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
        engine.retain("shop", [Turn(speaker="user", text=text)], at=at)
    return [(lesson.text, lesson.conversations) for lesson in engine.rulebook.lessons(["shop"])]


def test_repeats_merge_and_rank_first_and_then_the_latest(engine):
    said = (
        "never mock the database",
        "Always squash commits.",
        "we don't mock the database, ever",
        "never mock the clock",
    )

    assert lessons_after(engine, *said) == [(said[2], 2), (said[3], 1), (said[1], 1)]


@pytest.mark.parametrize(
    ("old", "new", "is_a_lesson"),
    [
        ("always use npm", "no, use pnpm, not npm", True),
        ("Always use npm.", "no, use pnpm", True),
        ("Always use npm.", "switch to pnpm", False),
        ("always use semicolons", "never use semicolons", True),
        ("never squash commits", "always squash commits", True),
        ("always indent with tabs", "from now on indent with spaces", True),
        ("never mock the database", "it's fine to mock the database now", False),
        ("always use npm", "we moved from npm to pnpm last night", False),
    ],
)
def test_a_reversed_lesson_drops_out(engine, old, new, is_a_lesson):
    assert lessons_after(engine, old, new) == [(new, 1)] * is_a_lesson


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Never push to main.", "You can push to the feature branch, main is protected."),
        ("Never mock the database.", "You can mock the payment API but keep the real database."),
        ("Always run the tests before committing.", "Never run the tests against production."),
        ("Always run the tests before committing.", "Always run the linter and formatter before committing."),
        ("Always use pnpm.", "Never use pnpm in the docs folder."),
    ],
)
def test_an_exception_or_a_neighbour_ends_no_lesson(engine, old, new):
    assert (old, 1) in lessons_after(engine, old, new)


@pytest.mark.parametrize(
    ("pattern", "file", "denied"),
    [
        ("/dist", "dist/a.js", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("src/**/*.{ts,tsx}", "src/a.tsx", True),
        ("*.lock", "web/uv.lock", True),
        ("src/*.py", "src/a/b.py", False),
        ("shop", "src/a.py", False),
    ],
)
def test_paths_are_matched_from_the_root_of_the_project(pattern, file, denied):
    assert triggers.is_under(file, pattern) is denied


@pytest.mark.parametrize(
    ("pattern", "line", "matches"),
    [
        ("npm install", "git commit -m \"$(cat <<'EOF'\nchore(deps): drop `npm install`\nEOF\n)\"", False),
        ("rm -rf", "rm -fR build", True),
        ("pytest", "uv run --frozen pytest", True),
        ("prisma migrate reset", "npx prisma migrate reset", True),
        ("npm install", "cd web && npm install", True),
        ("npm install", "CI=1 sudo -u app /usr/bin/npm --prefix web i left-pad >log 2>&1", True),
        ("npm install", "bash -lc 'ls; npm install'", True),
        ("npm install", 'echo "$(npm install)"', True),
        ("npm install", "for d in a b; do (cd $d; npm \\\n install); done", True),
        ("npm install", "pnpm install", False),
        ("npm install", "npm run install", False),
        ("npm install", "echo 'a; npm install' # npm install", False),
        ("npm install", "cat <<'EOF' >README\nnpm install\nEOF\nls", False),
        ("npm install", "cat <<EOF\nhello\nEOF\nnpm install", True),
        ("git push -f", "git push origin my-feature", False),
        ("git push -f", "git -C app push origin main --force", True),
        ("git push -f", "git push -uf origin main", True),
        ("git push -f", "git push --force-with-lease", False),
        ("git push -f", "git commit -m 'git push -f'", False),
        ("rm -rf", "rm -r -f build", True),
        ("pip install", "python3 -m pip install x", True),
    ],
)
def test_commands_are_matched_as_parsed(pattern, line, matches):
    assert shell.runs(line, pattern) is matches


def test_a_confirmed_rule_denies_every_time_and_nothing_is_ever_allowed(world):
    world.run("rule", "add", "Never npm here.", "--command", "npm install", "--deny")
    world.run("rule", "add", "Merged migrations are frozen.", "--path", "migrations/", "--deny")
    world.run("config", "set", "auto_recall", "false")
    world.run("stop")
    talk, frozen = world.conversation(), str(world.project / "db/migrations/001.sql")

    for _ in range(2):
        decision = world.call("Bash", talk, command="cd web && npm install")
        assert decision["permissionDecision"] == "deny" and "Never npm here." in decision["permissionDecisionReason"]
    assert world.call("Edit", talk, file_path=frozen)["permissionDecision"] == "deny"
    assert world.call("Read", talk, file_path=frozen) == world.call("Bash", talk, command="npm test") == {}
    assert world.call("Bash", world.conversation(repository(world.root / "other")), command="npm install") == {}


def test_a_lesson_denies_nothing_until_it_is_confirmed(world):
    world.told("never use npm in this repo")
    (lesson,) = world.json("rule", "list")["items"]
    talk = world.conversation()
    assert world.call("Bash", command="npm ci") == {}

    world.run("rule", "confirm", lesson["id"], "--command", "npm")
    assert world.call("Bash", talk, command="npm ci").keys() == {"hookEventName", "additionalContext"}
    assert world.call("Bash", talk, command="npm ci") == {}
    world.run("rule", "confirm", lesson["id"], "--deny")
    assert world.call("Bash", talk, command="npm ci")["permissionDecision"] == "deny"
    world.run("rule", "remove", lesson["id"])
    assert world.json("rule", "list")["items"] == []


def test_a_lesson_of_several_projects_is_offered_for_all(world):
    world.told("never force-push")
    world.told("please never force-push", folder=repository(world.root / "other"))

    offer = world.run("rule", "list").partition("For every project: backstory ")[2]
    world.run(*offer.split())

    assert "never force-push (rule)" in world.start(world.conversation(repository(world.root / "third")))


def test_promoting_shows_the_change_asks_and_ends_the_injecting(world):
    world.told("Never mock the database in tests.")
    world.told("Something later entirely, about the logo")
    lesson, file = world.json("rule", "list")["items"][0]["id"], world.project / "CLAUDE.md"
    file.write_bytes(b"# Shop\r\nBe brief.")

    assert "+- Never mock" in world.run("rule", "promote", lesson, code=1)
    assert "mock" in world.prompt("should tests mock the database?")
    world.run("rule", "promote", lesson, "--yes")

    assert file.read_bytes() == b"# Shop\r\nBe brief.\r\n\r\n- Never mock the database in tests.\r\n"
    assert "preferences" not in world.start() and world.prompt("should tests mock the database?") == ""
    world.run("rule", "promote", lesson, "--path", "tests/**", "--yes")
    assert '- "tests/**"' in next(world.project.glob(".claude/rules/*.md")).read_text(encoding="utf-8")


def test_init_drafts_a_file_only_where_there_is_none(world):
    world.hook("Stop", world.conversation().user("always use uv").call("Bash", command="cd api && make test").result())
    world.run("wait")
    assert git(world.project, "status", "--porcelain") == ""

    world.run("rule", "init", "--yes")

    draft = (world.project / "CLAUDE.md").read_text(encoding="utf-8")
    assert "- `make test`" in draft and "- always use uv" in draft
    assert "exists" in world.run("rule", "init", "--yes", code=1)


def test_a_files_pitfall_is_shown_at_the_first_touch_only(world):
    world.told("Tidy up", "In `billing/retry.py` the key must come from the event id.", "And?", "I renamed cart.py.")
    talk, file = world.conversation(), str(world.project / "billing/retry.py")

    assert "event id" in world.call("Read", talk, file_path=file)["additionalContext"]
    assert world.call("Edit", talk, file_path=file) == {}
    for other in ("cart.py", "mail/retry.py"):
        assert world.call("Read", file_path=str(world.project / other)) == {}


def test_an_error_is_met_with_what_fixed_it_once(world):
    error = "Exit code 1\nline {}: ImportError: libpq.so.5: cannot open shared object file"
    past = world.conversation().user("Run the app")
    past.call("Bash", command="make run").result(error.format(3), error=True)
    past.call("Bash", command="pip install psycopg").result().call("Bash", command="make run")
    past.result(error.format(3), error=True).call("Bash", command="apt install libpq5").result()
    past.call("Bash", command="make run").result().assistant("The system library was missing.")
    past.user("Now the docs").call("Bash", command="make docs").result("error: theme furo is unknown", error=True)
    world.hook("Stop", past.assistant("I could not fix that."))
    world.run("wait")
    talk = world.conversation()

    shown = world.call("Bash", talk, error.format(88), command="python app.py")["additionalContext"]

    assert "apt install libpq5" in shown and "was missing" in shown and "psycopg" not in shown
    for again in (
        error.format(9),
        error.format(9).replace("libpq", "libssl"),
        "error: theme furo is unknown",
        "ImportError: no module named yaml",
        "Exit code 1",
    ):
        assert world.call("Bash", talk, again, command="python app.py") == {}


def test_a_rule_with_a_trigger_leaves_the_wider_lesson_in_the_briefing(world):
    world.told("Never use npm, use pnpm.")
    rule = world.json("rule", "add", "We use pnpm.", "--command", "npm install", "--deny")["id"]

    assert "Never use npm, use pnpm. (said" in world.start()
    world.run("rule", "remove", rule)
    assert "Never use npm, use pnpm. (said" in world.start()
