"""Commands on capture and the daemon."""

import os
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

import typer

from backstory import __version__
from backstory.cli import common
from backstory.cli.common import AsJson, client, count
from backstory.core.access import Link
from backstory.core.errors import BackstoryError, Outage

app = typer.Typer()


@app.command()
def pause() -> None:
    """Stop recording. Turns made until `resume` are never stored, not by an import either."""
    try:
        client().set_paused(True)
    except Outage as error:
        raise BackstoryError(f"Recording is NOT paused. {error}") from None
    common.outlast_this_second()
    print("Paused. No conversation is recorded until `backstory resume`. `backstory retain` still works.")


@app.command()
def resume() -> None:
    """Record again."""
    client().set_paused(False)
    # The pause's commits go on record as kept out, before a rebase can change their times.
    with suppress(BackstoryError):
        client().catch_up(common.folder())
    common.outlast_this_second()
    print("Recording.")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show what is stored, what is waiting and what is wrong."""
    from backstory.daemon import findings

    daemon = client()
    about: dict[str, str | None] = {"version": __version__, "data": str(daemon.home.root)}
    # The file is made when there is first something to log.
    about["log"] = str(daemon.home.log) if os.path.exists(daemon.home.log) else None
    try:
        now, scope = daemon.status(), daemon.scope(common.folder())
    except Outage as error:
        problem = daemon.home.write_problem() or str(error)
        common.show(as_json, about | {"problems": [problem]}, common.fields(about | {"problems": problem}))
        return
    sharing = daemon.sharing([scope.bank or ""])
    link = next(iter(sharing.links), None)
    about["bank"] = scope.bank
    found = findings.troubles(daemon, now, common.folder(), findings.connected(daemon.home))
    lines = about | {
        "bank": scope.bank or "none: this folder is never recorded",
        "daemon": f"process {now.pid}",
        "recording": "paused" if now.paused else "off" if any(one.check == "recording" for one in found) else "on",
        "model": f"{now.model} ({'ready' if now.model_ready else 'not loaded'})",
        "memories": f"{now.memories:,} in {count(now.banks, 'bank')}",
        "backed up": now.backed_up_at and f"{datetime.fromisoformat(now.backed_up_at).astimezone():%Y-%m-%d %H:%M}",
        "upgrade": " ".join(now.upgrade_copies),
        "waiting": f"{now.without_vector:,} without a vector" if now.without_vector else None,
        "transcripts": f"{now.transcripts:,} read, {count(now.bad_lines, 'bad line')}",
        "not read": count(len(now.unread), "file") if now.unread else None,
        "shared": link and f"{_terms(link)}; {sharing.waiting:,} waiting",
        "joining": f"{sharing.joined:,} of {sharing.joining:,} memories" if link and sharing.joining else None,
        "llm": now.llm,
        "jobs": ", ".join(f"{number} {state}" for state, number in now.jobs.items() if state in ("pending", "failed")),
    }
    text = "\n\n".join(filter(None, [common.fields(lines), "\n".join(map(str, found))]))
    common.show(as_json, about | asdict(now) | {"findings": list(map(asdict, found))}, text)


def _terms(link: Link) -> str:
    return f"as {link.remote_bank} on {link.server}, {'distilled' if link.distilled else 'whole'}"


@app.command()
def wait() -> None:
    """Return when everything captured is recallable and no job is due."""
    from backstory.cli.team import bring_in_step

    service = client()
    service.catch_up(common.folder())
    if not service.wait_for_vectors(1):
        with common.progress() as bar:
            total = service.status().without_vector
            task = bar.add_task("Indexing by meaning", total=total)
            while not service.wait_for_vectors(2):
                bar.update(task, completed=total - service.status().without_vector)
    client().finish_jobs()
    bring_in_step()
    service.wait_for_vectors(60)
    service.back_up_if_due()
    for problem in service.status().problems:
        common.note(problem)


@app.command()
def stop() -> None:
    """End the daemon. The next hook or command starts it again."""
    print("Stopped." if client().stop() else "The daemon was not running.")
