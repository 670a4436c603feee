"""`backstory demo`."""

import os
import time
from datetime import datetime, timedelta
from pathlib import Path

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
RETRY = """def retry(event):
    key = {}
    return charge(event.order, idempotency_key=key)
"""
# Each entry has the file that it edits, that file's new text, and its commit's message.
MONDAY = (
    (
        "Some customers were charged twice last night. Can you look at the billing pipeline?",
        "The retry job in the billing pipeline duplicates charges, because it makes a new idempotency key "
        "for each attempt. The key must come from the provider's event id.",
        ("billing/retry.py", RETRY.format("event.id"), "Take the key from the event id"),
    ),
    (
        "Good catch. Also, the logo on the login page is blurry.",
        "It is a 1x PNG. Want me to replace it with the SVG?",
        None,
    ),
)
THURSDAY = ("Extend the billing pipeline to handle refunds", "How do I split a pane in tmux?")


@app.command()
def demo() -> None:
    """Watch a Monday's discovery come back on Thursday. Your own memory is not touched."""
    with scratch_home(Home.find()) as home:
        (project := home.root.with_name("shop")).mkdir()
        doctor.fetch_model(home)
        _play(Client(home), project)


def _play(daemon: Client, project: Path) -> None:
    command = commands.hook_words("claude-code", daemon.home)
    now = datetime.now().astimezone()
    monday = (now - timedelta(days=(now.weekday() - 3) % 7 + 3)).replace(hour=10, microsecond=0)
    print("Monday. You and your agent find something out.\n")
    first = SimulatedAgent(command, project)
    _commit(project, "billing/retry.py", RETRY.format("new_key()"), "Retry failed charges", monday - timedelta(days=60))
    for place, (request, reply, change) in enumerate(MONDAY):
        at = monday + timedelta(minutes=5 * place)
        first.say("user", request, at)
        if change:
            first.call("Edit", {"file_path": str(project / change[0])}, "", at + timedelta(minutes=1))
            made = _commit(project, *change, at + timedelta(minutes=2))
            first.call("Bash", {"command": f"git commit -am '{change[2]}'"}, made, at + timedelta(minutes=2))
        first.say("assistant", reply, at + timedelta(minutes=3))
        print(f"  user: {request}\n  assistant: {reply}")
    first.stop()
    daemon.catch_up()
    daemon.wait_for_vectors(30)

    print("\nThursday. A new conversation, which knows nothing of Monday.")
    second, answers = SimulatedAgent(command, project), []
    for prompt in THURSDAY:
        began = time.perf_counter()
        answers.append(second.prompt(prompt))
        took = f"{(time.perf_counter() - began) * 1000:.0f} ms"
        print(f"\n  user: {prompt}\n")
        print(
            f"The agent is given this first ({took}):\n\n{answers[-1]}"
            if answers[-1]
            else f"Nothing is added ({took})."
        )
    if not answers[0]:
        raise BackstoryError("Monday's discovery did not come back. `backstory doctor` looks for the cause.")
    found = daemon.recap(daemon.scope(str(project)).own, monday - timedelta(days=1), now, None, 10)
    print(f"\nYou can read it back yourself, too.\n\n$ backstory recap\n{markdown.recap(found)}")
    print(f"\n$ backstory why billing/retry.py:2\n{markdown.why(daemon.why(str(project), 'billing/retry.py:2'))}")


def _commit(project: Path, file: str, text: str, message: str, at: datetime) -> str:
    """Commits the file and returns what git prints, which is nothing if there is no git."""
    (project / file).parent.mkdir(exist_ok=True)
    (project / file).write_text(text, encoding="utf-8")
    # The user's own hooks and signing have no business here.
    chosen = ("user.name=You", "user.email=you@example.com", "commit.gpgSign=false", f"core.hooksPath={os.devnull}")
    git.run(project, "init", "--initial-branch=main")
    git.run(project, "add", file)
    options = (word for one in chosen for word in ("-c", one))
    return git.run(project, *options, "commit", "-m", message, GIT_AUTHOR_DATE=str(at), GIT_COMMITTER_DATE=str(at))
