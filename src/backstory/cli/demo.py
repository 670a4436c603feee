"""`backstory demo`."""

import shutil
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import typer

from backstory.cli import doctor
from backstory.cli.rehearsal import Rehearsal
from backstory.daemon.client import Client, record_environment
from backstory.errors import BackstoryError
from backstory.home import Home
from backstory.hosts import wiring
from backstory.models import files
from backstory.settings import DEFAULT_MODEL

app = typer.Typer()
MONDAY = (
    ("user", "Some customers were charged twice last night. Can you look at the billing pipeline?"),
    (
        "assistant",
        "The retry job in the billing pipeline duplicates charges, because it makes a new idempotency key "
        "for each attempt. The key must come from the provider's event id. I changed billing/retry.py.",
    ),
    ("user", "Good catch. Also, the logo on the login page is blurry."),
    ("assistant", "It was a 1x PNG. I replaced it with the SVG."),
)
THURSDAY = ("Extend the billing pipeline to handle refunds", "How do I split a pane in tmux?")


@app.command()
def demo() -> None:
    """Watch a Monday's discovery come back on Thursday. Your own memory is not touched."""
    with tempfile.TemporaryDirectory(prefix="backstory-demo-") as temporary:
        home, project = Home(Path(temporary, "data")), Path(temporary, "shop")
        project.mkdir()
        record_environment(home)
        if files.installed(Home.find(), DEFAULT_MODEL):
            shutil.copytree(Home.find().models, home.models)
        doctor.fetch_model(home)
        daemon = Client(home)
        try:
            _play(daemon, project)
        finally:
            daemon.stop()


def _play(daemon: Client, project: Path) -> None:
    command = wiring.command_for("claude-code", daemon.home)
    now = datetime.now().astimezone()
    monday = now - timedelta(days=(now.weekday() - 3) % 7 + 3)
    print("Monday. You and your agent find something out.\n")
    first = Rehearsal(command, project)
    for minute, (role, text) in enumerate(MONDAY):
        first.say(role, text, monday + timedelta(minutes=minute))
        print(f"  {role}: {text}")
    first.stop()
    daemon.service.catch_up()
    daemon.service.wait_for_vectors(30)

    print("\nThursday. A new conversation, which knows nothing of Monday.")
    second, answers = Rehearsal(command, project), []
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
