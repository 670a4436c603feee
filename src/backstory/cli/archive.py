"""`backstory export`, `backup`, `restore` and `reindex`, and the import of a file."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from backstory.capture.checkout import inspect
from backstory.cli import common
from backstory.cli.common import Yes, client, count
from backstory.core import settings
from backstory.core.errors import BackstoryError, Unwritable
from backstory.core.home import Home
from backstory.core.listings import Restored
from backstory.core.records import EVERY_PROJECT
from backstory.daemon.client import Client
from backstory.models import files

app = typer.Typer()


def _to_write(file: Path, yes: bool) -> str:
    if file.is_dir() or not file.absolute().parent.is_dir() or (file.exists() and not file.is_file()):
        raise BackstoryError(f"{file} cannot be a file. Name one in a folder that exists.")
    if file.resolve().parent == Home.find().root.resolve():
        raise BackstoryError("That is the data folder itself. Name a file somewhere else.")
    if file.exists():
        common.confirm(f"Replace {file}?", yes)
    return str(file.absolute())


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Without it, stdout.")] = None,
    bank: Annotated[list[str] | None, typer.Option(help="This bank instead of the folder's. Can be repeated.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every bank.")] = False,
    yes: Yes = False,
) -> None:
    """Write a bank as JSON Lines, with its history, for `backstory import FILE`."""
    with common.operated() as store, tempfile.TemporaryDirectory() as folder:
        banks = bank or (common.scope(None).own if isinstance(store, Client) and not everything else None)
        written = store.export(path := _to_write(file or Path(folder, "export"), yes), banks)
        if file is None:
            with open(path, "rb") as stream:
                shutil.copyfileobj(stream, sys.stdout.buffer)
    common.note(f"Exported {count(written, 'memory', 'memories')}.")


def import_file(file: Path, bank: str | None, as_json: bool) -> None:
    with common.operated() as store:
        listed = store.banks_in_export(str(file.absolute()))
        if isinstance(store, Client) and len(listed) == 1 and bank is None:
            here, own = inspect(Path(common.folder())), common.scope(None).bank
            projects = listed[0].get("projects", ())
            if any(value and getattr(here, name) == value for project in projects for name, value in project.items()):
                bank = own
        new = store.import_export(str(file.absolute()), bank)
        if not isinstance(store, Client):
            store.wait_for_vectors(None)
        elif any(rule.deny and not rule.confirmed for rule in store.rules(list(new))):
            common.note("An imported rule denies nothing until you confirm it. `backstory rule list` shows them.")
    common.show(
        as_json,
        {"banks": new},
        "\n".join(f"{name}: {count(number, 'new memory', 'new memories')}" for name, number in new.items()),
    )


@app.command()
def backup(file: Path, yes: Yes = False) -> None:
    """Copy the whole database as it is at one moment, while it is in use."""
    path = _to_write(file, yes)
    try:
        with common.operated() as store:
            store.back_up(path)
    except Unwritable:  # No daemon can start, and a copy is needed more than ever.
        from backstory.service.offline import copy_database

        copy_database(Home.find().database, Path(path))
    print(f"Wrote {file}.")


@app.command()
def restore(
    file: Annotated[Path | None, typer.Argument(help="Without it, the newest automatic backup.")] = None,
    with_forgotten: Annotated[
        bool, typer.Option("--with-forgotten", help="Also bring back your own memories that you forgot since.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Put a backup in the database's place. What was forgotten or paused since stays out, and sharing is unchanged."""
    if os.environ.get("BACKSTORY_DATABASE_URL"):
        raise BackstoryError("This restores only this machine's database. For PostgreSQL, run `backstory import FILE`.")
    if file and not file.is_file():
        raise BackstoryError(f"There is no file {file}. Name one that `backstory backup` wrote.")
    if with_forgotten and not file:
        raise BackstoryError(
            "Automatic backups hold nothing that was forgotten. Name a file that `backstory backup` wrote."
        )
    path, question = (
        str(file.absolute()) if file else None,
        f"Replace your memory by {file or 'the newest automatic backup'}",
    )
    if with_forgotten:
        forgotten = _memories(client().examine_backup(path).forgotten)
        common.confirm(f"{question}, and bring back {forgotten} that you forgot?", yes)
    else:  # What it replaces is kept, so a script need not agree.
        common.confirm(f"{question}?", yes or not sys.stdin.isatty())
    restored = client().restore(path, with_forgotten=with_forgotten)
    now = client().status()
    print(f"Restored {restored.backup}. With what transcripts gave back, memory holds {_memories(now.memories)}.")
    for line in _account_of(restored, with_forgotten):
        print(line)
    for problem in now.problems:
        common.note(problem)
    if now.paused:
        print("Recording is paused. `backstory resume` ends that; what was said since the pause began stays out.")
    print(f"To undo this: backstory restore {shlex.quote(restored.replaced)}")


def _account_of(restored: Restored, with_forgotten: bool) -> Iterator[str]:
    withheld = restored.withheld
    if withheld.forgotten and with_forgotten:
        yield f"Brought back {_memories(withheld.forgotten)}. Only another `forget` erases them again."
        yield from ["They are not sent to a server until you run `backstory push`."] * bool(restored.shared)
    elif withheld.forgotten:
        command = shlex.join(["backstory", "restore", restored.backup, "--with-forgotten"])
        yield f"Withheld {_memories(withheld.forgotten)} that you forgot since. To bring them back: {command}"
    if withheld.replaced:
        yield f"Withheld {_memories(withheld.replaced)} edited, replaced or erased from elsewhere since."
    if withheld.teammates:
        back = " Those that you only hid come back from the server." * with_forgotten
        yield f"Withheld {_memories(withheld.teammates)} by teammates, erased or hidden since.{back}"
    if withheld.rules:
        yield f"Withheld {count(withheld.rules, 'rule')} that you removed or forgot since."
    if restored.shared:
        yield f"Still shared, as before: {_named(restored.shared)}. What was shared since and not forgotten comes back."
    if restored.unshared:
        yield f"Shared once, and not now: {_named(restored.unshared)}. `backstory connect` shares it."


def _memories(number: int) -> str:
    return count(number, "memory", "memories")


def _named(banks: Sequence[str]) -> str:
    return ", ".join("every project" if bank == EVERY_PROJECT else bank for bank in banks)


@app.command()
def reindex(embedder: Annotated[str | None, typer.Option(help="Change to this embedding model.")] = None) -> None:
    """Build the indexes again, or change the embedding model. If it is interrupted, run it again."""
    home = Home.find()
    if embedder:
        # The model is loaded before anything is dropped.
        from backstory.models.embedder import Embedder

        Embedder(files.fetch(home, embedder))
        settings.change(home.settings, "embedder", embedder)
    with common.operated() as store:
        store.load_embedder(taking_over=bool(embedder))
        if not embedder:
            store.rebuild_indexes()
        with common.progress() as bar:
            task = bar.add_task("Indexing by meaning", total=sum(bank.memories for bank in store.banks()))
            while not store.wait_for_vectors(2):
                bar.update(task, completed=sum(bank.memories - bank.without_vector for bank in store.banks()))
        if lacking := sum(bank.without_vector for bank in store.banks()):
            raise BackstoryError(f"{lacking:,} memories have no vector. `backstory doctor` looks for the cause.")
    print("Done.")
