"""`backstory notes`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, client, count
from backstory.core import settings
from backstory.core.errors import BackstoryError, NotFound

app = typer.Typer(help="Recall from an Obsidian vault or another folder of Markdown.", no_args_is_help=True)
Folder = Annotated[Path, typer.Argument(help="The folder.")]


def checked(folder: Path) -> Path:
    if not folder.expanduser().is_dir():
        raise BackstoryError(f"{folder} is not a folder. Give the folder that holds the notes.")
    return folder.expanduser().resolve()


@app.command()
def add(folder: Folder, as_json: AsJson = False) -> None:
    """Read a folder's notes, and follow them from now on. Every project recalls from them."""
    folder, known = checked(folder), _folders()
    for other in known:
        if other != folder and (folder.is_relative_to(other) or other.is_relative_to(folder)):
            raise BackstoryError(f"{folder} overlaps {other}, which is read already. Remove that one first.")
    _save([*known, folder])
    list_folders(as_json)


@app.command()
def remove(folder: Folder, as_json: AsJson = False) -> None:
    """Stop following a folder, and erase what was read from it. The notes themselves stay."""
    known = _folders()
    gone = next((one for one in known if one.resolve() == folder.expanduser().resolve()), None)
    if gone is None:
        raise NotFound(f"{folder} is not being read. `backstory notes list` shows the folders.")
    _save([one for one in known if one != gone])
    erased = client().forget_notes(str(gone))
    common.show(as_json, {"deleted_count": erased}, f"Erased {count(erased, 'memory', 'memories')}.")


@app.command("list")
def list_folders(as_json: AsJson = False) -> None:
    """Show the folders, and the notes that could not be read."""
    found = client().read_notes()
    lines = []
    for folder, (notes, skipped) in found.items():
        lines += [f"{folder}: {count(notes, 'note')}", *(f"  Skipped: {reason}" for reason in skipped)]
    folders = [{"path": folder, "notes": notes, "skipped": skipped} for folder, (notes, skipped) in found.items()]
    common.show(as_json, {"folders": folders}, "\n".join(lines) or "None. `backstory notes add FOLDER` adds one.")


def _folders() -> list[Path]:
    return settings.load(client().home.settings).notes.paths


def _save(folders: list[Path]) -> None:
    client().home.prepare()
    settings.change(
        client().home.settings, "notes.folders", json.dumps(list(dict.fromkeys(map(str, folders))), ensure_ascii=False)
    )
