"""`backstory page`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, Yes, client
from backstory.core.errors import BackstoryError
from backstory.core.guidance import Page
from backstory.server import wire
from backstory.text.page_layout import STARTERS, as_markdown, lineage, path_of

app = typer.Typer(help="Standing questions, whose answers are kept current.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="Its name, with any folders in front: design/Storage.")]


@app.command("list")
def list_pages(bank: BankOption = None, as_json: AsJson = False) -> None:
    """List the pages."""
    every = client().pages(common.bank_named(bank))
    lines = sorted(f"{path_of(page, every)}: {page.question}" for page in every if page.kind != "folder")
    empty = "No pages yet. `backstory page starters` adds the project's handbook."
    common.show(as_json, {"roots": wire.tree(every, None)}, "\n".join(lines) or empty)


@app.command()
def add(name: Name, question: str, bank: BankOption = None, as_json: AsJson = False) -> None:
    """Add a page, or give one another question."""
    bank, parent = common.bank_named(bank), None
    names = [part.strip() for part in name.split("/") if part.strip()] or [""]
    for depth, part in enumerate(names, 1):
        known = next((page for page in client().pages(bank) if (page.parent, page.name) == (parent, part)), None)
        wanted = (
            Page(name=part, parent=parent, kind="folder")
            if depth < len(names)
            else Page(name=part, parent=parent, question=question)
        )
        saved, _ = client().save_page(
            bank, replace(known, question=wanted.question) if known and known.kind == wanted.kind else wanted
        )
        parent = saved.id
    common.show(as_json, wire.node(saved), f"{name} is being written. `backstory page show` prints it.")


@app.command()
def starters(bank: BankOption = None) -> None:
    """Add the handbook: decisions, what was dropped, constraints, chores and what is open."""
    for name, question in STARTERS.items():
        add(name, question, bank)


@app.command()
def show(name: Name, bank: BankOption = None, as_json: AsJson = False) -> None:
    """Print a page. This calls no model."""
    page = client().page(common.bank_named(bank), name)
    common.show(as_json, wire.page(page), as_markdown(page))


@app.command()
def search(query: str, bank: BankOption = None, as_json: AsJson = False) -> None:
    """Find pages by their words."""
    found = client().search_pages(common.bank_named(bank), query, 10)
    text = "\n".join(f"{page.name}: {page.question}" for page, _ in found)
    common.show(as_json, wire.page_results(found), text or "Nothing found.")


@app.command()
def refresh(name: Name, bank: BankOption = None) -> None:
    """Have a page written again now."""
    client().refresh_page(common.bank_named(bank), name)
    print("Queued. `backstory wait` returns when it is done.")


@app.command()
def remove(name: Name, bank: BankOption = None, yes: Yes = False) -> None:
    """Remove a page, or a folder with all in it."""
    bank = common.bank_named(bank)
    if client().page(bank, name).kind == "folder":
        common.confirm(f"Remove {name} and all in it?", yes)
    print(f"Removed {client().delete_page(bank, name)}.")


@app.command()
def export(folder: Path, bank: BankOption = None, yes: Yes = False) -> None:
    """Write every page as a Markdown file."""
    every, files = client().pages(common.bank_named(bank)), dict[Path, Page]()
    for page in (page for page in every if page.kind != "folder"):
        *folders, name = (re.sub(r'[\\/:*?"<>|]|^\.+', "_", part)[:60] for part in lineage(page, every))
        path = folder.joinpath(*folders, f"{name}.md")
        files[path.with_stem(f"{name} {len(files)}") if path in files else path] = page
    if not files:
        raise BackstoryError("There are no pages. `backstory page starters` adds the project's handbook.")
    if existing := [path for path in files if path.exists()]:
        common.confirm(f"Replace {common.count(len(existing), 'file')}, such as {existing[0]}?", yes)
    for path, page in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_markdown(page), encoding="utf-8")
    print(f"Wrote {common.count(len(files), 'page')} to {folder}.")
