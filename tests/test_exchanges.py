"""What happened in a conversation is on record as it happened, and is told so."""

import pytest

from backstory.text.forms import form_of

FRAME = '  File "/srv/app/layer{0}.py", line {0}7, in handle_{0}\n    return next_layer_{0}(request, context)\n'
TESTS_FAIL = "Exit code 1\nFAILED tests/test_refunds.py::test_partial"


def traceback(frames):
    stack = "".join(map(FRAME.format, range(frames)))
    return f"Exit code 1\nTraceback (most recent call last):\n{stack}ImportError: libpq.so.5: cannot open shared object"


@pytest.mark.parametrize("frames", [1, 9, 60])
@pytest.mark.parametrize("reply", ["Done.", "The system library was missing."])
def test_an_error_of_any_length_gets_its_fix(desk, frames, reply):
    talk = desk.conversation().user("Run the app").call("Bash", command="make run").result(traceback(frames), True)
    talk.call("Bash", command="apt install libpq5").result().call("Bash", command="make run").result()
    desk.stored(talk.assistant(reply))

    assert "apt install libpq5" in desk.failure("python app.py", traceback(frames + 1))


def test_the_primer_names_the_error_and_quotes_no_frame(desk):
    talk = desk.conversation().user("Get the refund tests going")
    desk.stored(talk.call("Bash", command="pytest").result(traceback(9), True).assistant("I have to stop here."))

    briefing = desk.start()

    assert "Still failing: `pytest` (ImportError: libpq.so.5" in briefing and "layer" not in briefing
    assert "“I have to stop here.”" in briefing and "done" not in briefing.lower()


@pytest.mark.parametrize(
    ("calls", "is_failing"),
    [
        ([("wrap bun run test", TESTS_FAIL, True), ("bun run test", "12 pass", False)], False),
        ([("cd api && pytest -x tests/test_a.py", TESTS_FAIL, True), ("uv run pytest", "9 passed", False)], False),
        ([("npm test", "<tool_use_error>Sibling tool call errored</tool_use_error>", True)], False),
        ([("npm run tset", "npm error Missing script: tset", True)], False),
        ([("bun run lint", "Found 2 errors.", True), ("bun run lint:fix", "Fixed 2 files.", False)], False),
        ([("ruff check --fix .", "Found 1 error (1 fixed, 0 remaining).", False)], False),
        ([("pytest -k refund", TESTS_FAIL, True), ("pytest -n 4", "9 passed", False)], False),
        ([("pytest tests/test_a.py", TESTS_FAIL, True), ("make check", "", False)], False),
        ([("pytest -s | tail", "gave up after 3 failed attempts\n== 9 passed in 1s ==", False)], False),
        ([("grep -r test src", "Exit code 1", True)], False),
        ([("pytest 2>&1 | tail -5", "FAILED tests/test_a.py::test_b\n1 failed, 8 passed", False)], True),
        ([("pytest", TESTS_FAIL, True), ("ruff check .", "All checks passed!", False)], True),
        ([("pytest", TESTS_FAIL, True), ("pytest tests/test_other.py", "3 passed", False)], True),
    ],
)
def test_a_check_is_failing_only_if_it_ran_failed_and_did_not_pass_since(desk, calls, is_failing):
    talk = desk.conversation().user("Add refunds to the billing API")
    for command, output, has_failed in calls:
        talk.call("Bash", command=command).result(output, has_failed)
    desk.stored(talk.assistant("That is where it stands."))

    assert ("Still failing" in desk.start()) is is_failing


def test_a_plan_a_proposal_finished_work_and_undone_work_each_end_differently(desk):
    talk, file = desk.conversation(), str(desk.project / "cart.py")
    talk.user("Plan the cart rewrite").call("ExitPlanMode", plan="Split the cart into lines and totals.").result("ok")
    talk.user("What about coupons?").assistant("They could move to a table. Want me to do that?")
    talk.user("Round the totals").call("Edit", file_path=file).result()
    talk.call("Bash", command="git commit -am 'Round totals'").result("[main 1a2b3c4] Round totals").assistant("Done.")
    talk.user("Try floats").call("Edit", file_path=file).result().assistant("The cart uses floats.")
    talk.user("No, revert that.").call("Edit", file_path=file).result().assistant("Reverted.")
    talk.user("Rename everything").call("Edit", file_path=file).result().user("[Request interrupted by user]")

    exchanges = desk.exchanges(talk)

    outcomes = ["planned", "proposed", "changed", "undone", "changed", "interrupted"]
    assert [one.outcome for one in exchanges] == outcomes
    assert exchanges[1].question == "Want me to do that?" and exchanges[2].files == ["cart.py"]
    assert [(step.commit, step.subject) for step in exchanges[2].commits] == [("1a2b3c4", "Round totals")]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        *((answer, "accepted") for answer in ("yes", "Ja, bitte", "fix it as well", "Go ahead, and log the count")),
        *((answer, "proposed") for answer in ("Yes but don't drop it", "Sure? I doubt it.", "no", "no thanks")),
    ],
)
def test_only_a_plain_yes_accepts_a_proposal(desk, answer, outcome):
    talk = desk.conversation().user("Is the old table used?").assistant("Nothing reads it. Want me to drop it?")

    assert desk.exchanges(talk.user(answer).assistant("Very well."))[0].outcome == outcome


def test_edits_are_not_called_done_and_what_a_routine_prompt_led_to_is_told(desk):
    talk = desk.conversation().user("Round the cart totals").assistant("Let me look at the cart.").user("continue")
    desk.stored(talk.call("Edit", file_path=str(desk.project / "cart.py")).result().assistant("Neither way works."))

    briefing = desk.start()

    assert "Edited cart.py. The agent, later: “Neither way works.”" in briefing and "done" not in briefing


def test_a_rewound_exchange_is_undone(desk):
    talk = desk.conversation().user("Add a cart", parentUuid=None).assistant("Added.")
    talk.user("Store it in Redis", parentUuid="a").assistant("It is in Redis.")
    talk.user("Store it in Postgres", parentUuid="a").assistant("It is in Postgres.")

    assert [one.outcome for one in desk.exchanges(talk)] == ["answered", "undone", "answered"]


def test_a_long_message_reads_back_as_it_was_written(desk):
    code = "\n".join(f"    total_{line} = price * {line}" for line in range(60))
    reply = "\n\n".join(["# Audit", *(f"{n}. Finding {n}: {'it leaks; ' * 30}so fix it." for n in range(8))])
    reply += f"\n\n```python\ndef totals():\n{code}\n```\n\n\n{'长句' * 500} end"
    talk = desk.conversation().user("Audit the cart").assistant("Now let me read the cart.").assistant(reply)

    [exchange] = desk.exchanges(talk)

    assert exchange.reply.text == reply and len(exchange.reply.passages) > 5
    assert [message.first.form for message in exchange.messages] == [None, "narration", None]


def test_a_note_at_a_tool_call_is_cut_between_words(desk):
    words = [f"consideration{number}" for number in range(32)]
    desk.stored(desk.conversation().user("Tidy up").assistant(f"In `retry.py` you must keep {' '.join(words)}."))

    note = desk.call("Edit", file_path=str(desk.project / "retry.py"))

    quoted, cut, _ = note.partition("you must keep ")[2].partition("…")
    assert cut and quoted.split() == words[: len(quoted.split())]


def test_files_go_by_their_path_in_the_project(desk):
    talk = desk.conversation().user("Export the helpers")
    for file in (".claude/worktrees/quick/api/index.ts", "web/index.ts"):
        talk.call("Edit", file_path=str(desk.project / file)).result()

    assert desk.exchanges(talk.assistant("Exported."))[0].files == ["api/index.ts", "web/index.ts"]
    assert {"api/index.ts", "web/index.ts"} <= {one.name for one in desk.memory.browsing.entities(["shop"])}


@pytest.mark.parametrize(
    ("speaker", "text", "form"),
    [
        ("assistant", "Now let me run the tests.", "narration"),
        ("assistant", "Good. I'll check the config next:", "narration"),
        ("assistant", "The lock was stale. Let me know if it comes back.", None),
        ("assistant", "Now the totals are rounded.", None),
        ("user", "\n".join(f"2026-03-01T10:00:0{n}Z INFO worker {n} started" for n in range(5)), "log"),
        ("user", "Three things:\n- the cart\n- the totals\n- the footer", None),
    ],
)
def test_narration_and_pasted_logs_are_marked(speaker, text, form):
    assert form_of(speaker, text, is_whole_message=True) == form


def test_a_failure_is_over_once_another_conversation_has_run_the_check(desk):
    failing = desk.conversation().user("Add refunds to the API").call("Edit", file_path="api.py").result()
    desk.stored(failing.call("Bash", command="pytest").result("FAILED test_partial", True).assistant("I added it."))
    assert "Still failing" in desk.start()

    passing = desk.conversation().user("Round the partial refunds")
    passing.at = failing.at
    desk.stored(passing.call("Bash", command="pytest").result("3 passed").assistant("They round already."))

    assert "refunds to the API" in (briefing := desk.start()) and "failing" not in briefing


def test_a_briefing_does_not_quote_only_the_good_half_of_a_result(desk):
    results = [f"- Building for platform {name} — passed, with its artifact uploaded" for name in "ABCD"]
    reply = "\n".join([*results, "- Signing — failed, for want of a certificate"])
    desk.stored(desk.conversation().user("Try the release pipeline").assistant(reply))

    assert "Signing — failed" in desk.start()


def test_another_conversations_commit_does_not_end_a_failure(desk):
    failing = desk.conversation().user("Add refunds to the API").call("Edit", file_path="api.py").result()
    desk.stored(failing.call("Bash", command="pytest").result("FAILED test_partial", True).assistant("I added it."))
    beside = desk.conversation().user("Mend the typo in the README")
    beside.at = failing.at
    pushed = "[main 1a2b3c4] Mend a typo\n! [rejected] main -> main"
    desk.stored(beside.call("Bash", command='git commit -m "Mend a typo" && git push').result(pushed, True))

    assert "Still failing" in (briefing := desk.start()) and "Committed" in briefing


def test_a_conversation_of_one_command_and_one_failure_has_a_briefing(desk):
    desk.stored(desk.conversation().user("/fix the login loop").call("Bash", command="cat a.py").result("No", True))

    assert "login loop" in desk.start()
