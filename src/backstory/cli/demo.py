"""`backstory demo`."""

import time
from datetime import datetime, timedelta
from pathlib import Path

import typer

from backstory.cli import doctor
from backstory.cli.simulated_agent import SimulatedAgent, scratch_home
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.daemon.client import Client
from backstory.hosts import wiring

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
    with scratch_home(Home.find()) as home:
        (project := home.root.with_name("shop")).mkdir()
        doctor.fetch_model(home)
        _play(Client(home), project)


def _play(daemon: Client, project: Path) -> None:
    command = wiring.command_for("claude-code", daemon.home)
    now = datetime.now().astimezone()
    monday = now - timedelta(days=(now.weekday() - 3) % 7 + 3)
    print("Monday. You and your agent find something out.\n")
    first = SimulatedAgent(command, project)
    for minute, (role, text) in enumerate(MONDAY):
        first.say(role, text, monday + timedelta(minutes=minute))
        print(f"  {role}: {text}")
    first.stop()
    daemon.daemon.catch_up()
    daemon.daemon.wait_for_vectors(30)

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
