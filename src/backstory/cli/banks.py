"""`backstory bank`."""

from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, Yes, client
from backstory.cli.forgetting import forget
from backstory.cli.hindsight_verbs import Call, Output, Profile
from backstory.core.errors import NotFound
from backstory.server import wire

app = typer.Typer(help="List, measure, rename and delete banks.", no_args_is_help=True)
Trait = Annotated[int | None, typer.Option(min=1, max=5, help="From 1 to 5.")]


@app.command("list")
def list_banks(as_json: AsJson = False) -> None:
    """List the banks."""
    banks = client().banks()
    if as_json or not banks:
        listed = {"banks": [wire.bank(bank) for bank in banks], "total": len(banks)}
        common.show(as_json, listed, "No banks yet. The first memory makes one.")
        return
    rows = [
        [bank.name, f"{bank.memories:,}", f"{(bank.last_write_at or bank.created_at).astimezone():%Y-%m-%d}"]
        for bank in banks
    ]
    common.print_table(["Bank", "Memories", "Last write"], rows)


@app.command()
def stats(
    invocation: typer.Context,
    bank: Annotated[str | None, typer.Argument(help="By default, the current folder's.")] = None,
    as_json: AsJson = False,
    output: Output = None,
    profile: Profile = None,
) -> None:
    """Count what a bank holds."""
    call = Call(invocation, "json" if as_json else output, profile)
    if call.server and bank:
        reply = call.ask("GET", bank, "/stats")
        call.show(reply, common.fields({"documents": reply["total_documents"], "memories": reply["total_nodes"]}))
        return
    names = common.scope(bank).own
    found = next((known for known in client().banks() if known.name in names), None)
    if found is None:
        raise NotFound("This folder has no memories yet. `backstory bank list` shows the banks.")
    about: dict[str, object] = {"bank": found.name, "documents": found.documents, "memories": found.memories}
    about |= {f"  {name}": number for name, number in found.by_type.items()}
    about["without a vector"] = found.without_vector
    call.show(wire.bank_stats(found, client().job_counts(bank=found.name)), common.fields(about))


@app.command()
def rename(old: str, new: str, as_json: AsJson = False) -> None:
    """Rename a bank. Its projects follow."""
    client().rename_bank(old, new)
    common.show(as_json, {"bank_id": new, "name": new}, f"{old} is now {new}.")


@app.command()
def delete(bank: str, yes: Yes = False, as_json: AsJson = False) -> None:
    """Erase a bank for good."""
    forget(everything=True, bank=bank, yes=yes, as_json=as_json)


@app.command()
def profile(
    bank: Annotated[str | None, typer.Argument(help="By default, the current folder's.")] = None,
    retain_mission: Annotated[str | None, typer.Option(help="What is worth a fact.")] = None,
    observations_mission: Annotated[str | None, typer.Option(help="What to consolidate.")] = None,
    reflect_mission: Annotated[str | None, typer.Option(help="Who is answering, and to what end.")] = None,
    skepticism: Trait = None,
    literalism: Trait = None,
    empathy: Trait = None,
    as_json: AsJson = False,
) -> None:
    """Show or change a bank's missions and disposition, which steer the model."""
    given = {
        "retain_mission": retain_mission,
        "observations_mission": observations_mission,
        "reflect_mission": reflect_mission,
        "skepticism": skepticism,
        "literalism": literalism,
        "empathy": empathy,
    }
    bank, changes = common.bank_named(bank), {name: value for name, value in given.items() if value is not None}
    now = client().change_profile(bank, **changes) if changes else client().profile(bank)
    values = {name: getattr(now, name) for name in given}
    common.show(as_json, values, common.fields({name: value or "the default" for name, value in values.items()}))
