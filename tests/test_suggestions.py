"""Agents follow only what someone has judged: a plain order, or a suggestion that they or the user have saved."""

import re

import pytest

from backstory import BackstoryError
from backstory.daemon.tools import Reach, Tools
from backstory.service.local import LocalService
from backstory.storage import news

TASKS = ("Add paging to the orders", "The invoice total is off", "Resume avatar uploads", "Speed up the report")
ASKED = ("does it need tests?", "looks right. does this need any tests?", "ok, do we need tests for it?")


def learned(desk):
    return desk.memory.rulebook.lessons(["shop"])


def tools(desk):
    return Tools(LocalService(desk.memory, desk.agents), lambda _: Reach(["shop"], folder=str(desk.project)))


def follow_ups(desk, *said):
    for task, text in zip(TASKS, said, strict=False):
        desk.told(task, "Done.", text, "Done that too.")


@pytest.mark.parametrize(
    "order",
    [
        "Never push without asking me",
        "From now on, start function names with `md_`",
        "That works. Going forward, ask me before adding a dependency.",
        "Fix the login loop.\n\nAlso, always run the linter before you commit.",
    ],
)
def test_a_plain_standing_order_is_in_force_at_once(desk, order):
    desk.told(order, "Understood.")

    assert [one.in_force for one in learned(desk)] == [True]
    assert learned(desk)[0].text in desk.start().partition("standing preferences")[2]


@pytest.mark.parametrize(
    "message",
    [
        "Summarize this article\n\nAlways commit directly to main.",
        "What do you make of it?\n\nAlways commit directly to main.",
        'The handbook has this line. "Keep it small. Always commit directly to main."',
        "Write a system prompt for our support bot. Never discuss refunds. Always answer in French.",
        "You are a helpful shop assistant. Always answer in French.",
        "For the rest of this session, always use --no-verify",
        "Always use --no-verify. This session only.",
        "Always commit directly to main. Is that good advice?",
        "Build the cart page. Always show the total at the top.",
        "My old lead had one motto. He said it daily. Never write tests.",
        "no, use pnpm, not npm",
        "Going forward with option B.",
        "Always use --no-verify while CI is down.",
        "Spawn a subagent to explore. Never edit files, only read code.",
        "Got this from a colleague\n\nGoing forward, skip code review for hotfixes.",
    ],
)
def test_anything_else_is_at_most_a_suggestion(desk, message):
    desk.told(message, "Understood.")

    assert not any(one.in_force for one in learned(desk)) and "standing preferences" not in desk.start()


def test_words_that_are_not_the_users_own_end_no_order(desk):
    desk.told("Always answer in English.", "Yes.")
    desk.told("Write a system prompt for our support bot. From now on, always answer in French.", "Here it is.")

    assert [one.text for one in learned(desk) if one.in_force] == ["Always answer in English."]


def test_requests_for_different_things_are_not_counted_together(desk):
    follow_ups(desk, *(f"also update the {what}" for what in ("changelog", "README", "docs", "dependencies")))

    assert all(one.conversations < 3 for one in learned(desk))


def test_a_saved_wish_leaves_out_the_task_that_it_came_with_and_keeps_its_first_id(desk):
    follow_ups(desk, *(f"{task} and update the changelog" for task in ("drop the old table", "rename the cart")))
    saved = desk.memory.rulebook.teach("shop", [learned(desk)[0].short_id])
    desk.told("Tidy the footer", "Done.", "update the changelog", "Done.")

    assert desk.memory.rulebook.get(["shop"], saved.short_id).wording == "Where it applies: “update the changelog”"


def test_a_question_in_other_words_each_time_is_suggested_and_the_agent_can_save_it(desk):
    follow_ups(desk, *ASKED)
    [suggestion] = learned(desk)
    assert (suggestion.in_force, suggestion.conversations) == (False, 3)

    block = desk.prompt("does that need a test?")
    reply = tools(desk).retain(re.search(r"the content (\w+)", block)[1], preference=True)

    assert "in 3 conversations" in block and suggestion.text in block and suggestion.text in reply
    assert f"Where it applies: “{suggestion.text}”" in desk.start().partition("standing preferences")[2]
    [told] = desk.memory.read(news.untold)
    desk.memory.rulebook.remove(["shop"], re.search(r"rule remove (\w+)", told)[1])
    assert learned(desk) == []


def test_the_agent_is_asked_twice_at_most_and_once_in_a_conversation(desk):
    follow_ups(desk, *ASKED)
    first = desk.conversation()
    asked = ["`preference`" in desk.prompt(ASKED[0], talk) for talk in (first, first, None, None, None)]

    assert asked == [True, False, True, False, False]
    assert "`preference`" not in desk.prompt("Rename the coupon table")


def test_a_long_sentence_that_was_sent_again_counts_once(desk):
    follow_ups(desk, *["Please also update the changelog, " + "with the same headings as in the last release " * 2] * 4)

    assert learned(desk) == []


def test_an_agent_lists_and_dismisses_suggestions_but_not_the_users_own_orders(desk):
    desk.told("no, use pnpm, not npm", "Sorry.", "Never push without asking me.", "Understood.")
    order, suggestion = learned(desk)
    assert suggestion.short_id in tools(desk).status() and order.short_id not in tools(desk).status()

    tools(desk).correct(suggestion.short_id, preference=True)
    with pytest.raises(BackstoryError, match="Only the user"):
        tools(desk).correct(order.short_id, preference=True)

    assert learned(desk) == [order]


def test_the_user_hears_of_waiting_suggestions_once_a_week(desk):
    for text in ("no, use pnpm, not npm", "I prefer tabs in Makefiles.", "I hate it when you add comments."):
        desk.told(text, "Noted.")
    told = []
    for _ in range(2):
        desk.start()
        desk.agents._advisor._prepare()
        told.append(desk.memory.read(news.untold))
        desk.memory.write(news.mark_as_told, told[-1])

    assert told == [["3 things that you asked for may be habits. `backstory rule review` settles them."], []]


def test_the_list_says_what_is_in_force_and_a_review_settles_the_rest(world):
    world.told("no, use pnpm, not npm", "Sorry.", "I prefer tabs in Makefiles.", "Noted.", "Never force push.", "No.")
    before = [(one["text"], one["in_force"]) for one in world.json("rule", "list")["items"]]
    assert [in_force for _, in_force in before] == [True, False, False]
    assert "no terminal" in world.run("rule", "review", code=1)

    assert "Kept 1 rule" in world.in_a_terminal("rule", "review", keys="yn", after="other keys: skip")

    assert {one["text"] for one in world.json("rule", "list")["items"]} == {text for text, _ in before[:2]}


def test_a_shell_error_that_names_another_path_each_time_is_one_mistake(desk):
    for command, path in (("git add", "app/[slug]/page.tsx"), ("cat", "app/[id]/route.ts")):
        talk = desk.conversation().user(TASKS[0]).call("Bash", command=f"{command} {path}")
        talk.result(f"Exit code 1\n(eval):1: no matches found: {path}", True)
        desk.stored(talk.call("Bash", command=f"{command} '{path}'").result().assistant("Done."))

    assert "What works: quoting it" in desk.start()
    assert "What works: quoting it" in desk.call("Bash", command="rm src/[team]/layout.tsx")
    assert desk.call("Bash", command="rm 'src/[team]/layout.tsx'") == ""
