"""`backstory demo`."""

import os
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import typer

from backstory.capture import git
from backstory.cli import doctor
from backstory.cli.simulated_agent import SimulatedAgent, scratch_home
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.daemon.client import Client
from backstory.hosts import commands
from backstory.render import markdown

app = typer.Typer()
RETRY, REPORT = "billing/retry.py", "billing/report.py"
CODE = {
    RETRY: "def retry(event):\n    key = new_idempotency_key()\n    return charge(event.order, idempotency_key=key)\n",
    REPORT: "def monthly_totals(month):\n    return sum_invoices(month)\n",
}


class Edit(NamedTuple):
    file: str
    old: str
    new: str
    commit: str = ""


FIX = Edit(RETRY, "key = new_idempotency_key()", "key = event.provider_id", "Take the key from the event id")
CACHE = Edit(REPORT, "def monthly_totals", "@cached(hours=24)\ndef monthly_totals")
MONDAY = (
    (
        "Some customers were charged twice last night. Can you look?",
        "The retry job made a new idempotency key for each attempt. The key must come from the provider's event id.",
        FIX,
    ),
    ("The monthly totals report is slow.", "It sums every invoice each time, so I cached the totals for a day.", CACHE),
    (
        "No, take the cache out. Finance must never see stale totals.",
        "The cache is gone. An index on the invoice date is the safer way.",
        Edit(REPORT, CACHE.new, CACHE.old),
    ),
)
THURSDAY = ("Speed up the monthly totals report", "How do I split a pane in tmux?")


@app.command()
def demo() -> None:
    """Watch a Monday's work come back on Thursday. Your own memory is not touched."""
    with scratch_home(Home.find()) as home:
        (project := home.root.with_name("shop")).mkdir()
        doctor.fetch_model(home)
        _play(Client(home), project)


def _play(daemon: Client, project: Path) -> None:
    command = commands.hook_words("claude-code", daemon.home)
    now = datetime.now().astimezone()
    monday = (now - timedelta(days=(now.weekday() - 3) % 7 + 3)).replace(hour=10, microsecond=0)
    print("Monday. You and your agent fix one thing, and try another.\n")
    first = SimulatedAgent(command, project)
    (project / "billing").mkdir()
    for file, text in CODE.items():
        (project / file).write_text(text, encoding="utf-8")
    git.run(project, "init", "--initial-branch=main")
    _commit(project, "Add billing", monday - timedelta(days=60))
    for place, (request, reply, edit) in enumerate(MONDAY):
        first.say("user", request, at := monday + timedelta(minutes=5 * place))
        (path := project / edit.file).write_text(path.read_text("utf-8").replace(edit.old, edit.new), "utf-8")
        first.call("Edit", _as_a_call(project, edit), "", at + timedelta(minutes=1))
        if edit.commit:
            made = _commit(project, edit.commit, at + timedelta(minutes=2))
            first.call("Bash", {"command": f"git commit -am '{edit.commit}'"}, made, at + timedelta(minutes=2))
        first.say("assistant", reply, at + timedelta(minutes=3))
        print(f"  user: {request}\n  assistant: {reply}")
    first.stop()
    daemon.catch_up()
    daemon.wait_for_vectors(30)

    print("\nThursday. A new conversation, which knows nothing of Monday.")
    second = SimulatedAgent(command, project)
    answers = [_shown(f"user: {prompt}", partial(second.prompt, prompt)) for prompt in THURSDAY]
    undoing = _as_a_call(project, Edit(RETRY, FIX.new, FIX.old))
    _shown(f"The agent is about to put `{FIX.old}` back in {RETRY}.", partial(second.before_call, "Edit", undoing))
    if not answers[0]:
        raise BackstoryError("Monday's work did not come back. `backstory doctor` looks for the cause.")
    found = daemon.recap(daemon.scope(str(project)).own, monday - timedelta(days=1), now, None, 10)
    print(f"\nYou can read it back yourself, too.\n\n$ backstory recap\n{markdown.recap(found)}")
    print(f"\n$ backstory why {RETRY}:2\n{markdown.why(daemon.why(str(project), f'{RETRY}:2'))}")


def _as_a_call(project: Path, edit: Edit) -> dict[str, str]:
    return {"file_path": str(project / edit.file), "old_string": edit.old, "new_string": edit.new}


def _shown(event: str, hook: Callable[[], str]) -> str:
    began, answer = time.perf_counter(), hook()
    took = f"{(time.perf_counter() - began) * 1000:.0f} ms"
    print(f"\n  {event}\n")
    print(f"The agent is given this first ({took}):\n\n{answer}" if answer else f"Nothing is added ({took}).")
    return answer


def _commit(project: Path, message: str, at: datetime) -> str:
    """Commits the code and returns what git prints, which is nothing if there is no git."""
    # The user's own hooks and signing have no business here.
    chosen = ("user.name=You", "user.email=you@example.com", "commit.gpgSign=false", f"core.hooksPath={os.devnull}")
    git.run(project, "add", *CODE)
    options = (word for one in chosen for word in ("-c", one))
    return git.run(project, *options, "commit", "-m", message, GIT_AUTHOR_DATE=str(at), GIT_COMMITTER_DATE=str(at))
