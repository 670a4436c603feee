"""`backstory serve`, `ui` and `token`. The server's libraries are loaded only for these."""

import threading
import webbrowser
from typing import Annotated

import typer

from backstory.cli import common
from backstory.cli.common import AsJson, client
from backstory.core import system
from backstory.core.home import Home
from backstory.server import wire

app = typer.Typer()
tokens = typer.Typer(help="The tokens that `backstory serve` accepts.", no_args_is_help=True)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8888,
    allow_host: Annotated[
        list[str] | None, typer.Option(envvar="BACKSTORY_ALLOW_HOST", help="A name that clients reach it by.")
    ] = None,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Need no token. On loopback only.")] = False,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many processes answer. Needs PostgreSQL.")] = 1,
) -> None:
    """Serve REST, MCP and the web page."""
    system.tune_for_recall()
    from backstory.server import running

    running.serve(Home.find(), host, port, allow_host or (), no_auth, workers)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any that is free.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open it in a browser.")] = True,
) -> None:
    """Open the web page. It stays up until you press Ctrl-C."""
    from backstory.server import running
    from backstory.server.ui.app import standalone

    daemon = client()
    bank = daemon.scope(common.folder()).bank
    with running.listen("127.0.0.1", port) as listener:
        page, path = standalone(daemon, bank)
        link = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        print(f"Open this link. It works once:\n{link}", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        running.http_server(page).run([listener])


@tokens.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is. What they store bears this name.")] = "",
    bank: Annotated[list[str] | None, typer.Option(help="Only this bank, or these: 'shop*'. Can be repeated.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It cannot change anything.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a token. It is shown this once."""
    with common.operated() as store:
        access, token = store.create_token(name, bank or (), not read_only)
    common.show(as_json, {"id": access.id, "name": access.name, "token": token}, token)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens."""
    with common.operated() as store:
        found = store.tokens()
    items = [
        {
            "id": one.id,
            "name": one.name,
            "banks": one.banks,
            "read_only": not one.writes,
            "created_at": wire.time(one.created_at),
        }
        for one in found
    ]
    lines = [
        f"{one.id}  {one.name or '-'}  {'writes' if one.writes else 'reads'}  {', '.join(one.banks) or 'all banks'}"
        for one in found
    ]
    common.show(as_json, {"items": items}, "\n".join(lines) or "No tokens.")


@tokens.command()
def revoke(name: Annotated[str, typer.Argument(help="Its id or name.")]) -> None:
    """End a token, at once."""
    with common.operated() as store:
        print(f"Revoked {common.count(store.revoke_token(name), 'token')}.")
