"""`backstory directive` and `backstory entity`."""

from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, BankOption, client
from backstory.core.guidance import Directive
from backstory.server import wire

directives = typer.Typer(help="Instructions that every reflection follows.", no_args_is_help=True)
entities = typer.Typer(help="The files, symbols and names that memories mention.", no_args_is_help=True)
Limit = Annotated[int, typer.Option(min=1, max=10**6, help="How many.")]


@directives.command("list")
def list_directives(bank: BankOption = None, as_json: AsJson = False) -> None:
    """List the directives, the most important first."""
    bank = common.bank_named(bank)
    found = client().directives(bank)
    text = "\n".join(f"{one.id[:8]}  {one.name}: {one.content}" for one in found)
    common.show(as_json, {"items": [wire.directive(one, bank) for one in found]}, text or "No directives.")


@directives.command("add")
def add_directive(
    content: str,
    name: Annotated[str | None, typer.Option(help="By default, its first words.")] = None,
    priority: Annotated[int, typer.Option(min=-(10**6), max=10**6, help="Higher comes first.")] = 0,
    bank: BankOption = None,
    as_json: AsJson = False,
) -> None:
    """Add a directive."""
    bank, new = (
        common.bank_named(bank),
        Directive(name=name or " ".join(content.split()[:4]), content=content, priority=priority),
    )
    saved = client().save_directive(bank, new)
    common.show(as_json, wire.directive(saved, bank), f"Added {saved.id[:8]}.")


@directives.command("remove")
def remove_directive(name: Annotated[str, typer.Argument(help="Its id or name.")], bank: BankOption = None) -> None:
    """Remove a directive."""
    client().delete_directive(common.bank_named(bank), name)
    print("Removed.")


@entities.command("list")
def list_entities(limit: Limit = 50, bank: BankOption = None, as_json: AsJson = False) -> None:
    """List entities, the most mentioned first."""
    found = client().entities(common.scope(bank).own)[:limit]
    text = "\n".join(f"{entity.mentions:>6}  {entity.name}" for entity in found)
    common.show(as_json, {"items": list(map(wire.entity, found))}, text or "No entities yet.")


@entities.command("show")
def show_entity(name: str, limit: Limit = 20, bank: BankOption = None, as_json: AsJson = False) -> None:
    """List the memories that mention one."""
    found = client().browse(common.scope(bank).own, limit=limit, entity=name)
    common.show(as_json, wire.listing(found), "\n".join(map(common.line, found.items)) or "No memory mentions it.")


@entities.command()
def merge(name: str, into: str, bank: BankOption = None) -> None:
    """Treat one name as another, now and from now on."""
    changed = client().merge_entities(common.bank_named(bank), name, into)
    print(f"{common.count(changed, 'memory now names', 'memories now name')} {into}.")
