"""`backstory mcp`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from backstory.core.errors import BackstoryError
from backstory.daemon import relay

app = typer.Typer()


@app.command()
def mcp(
    home: Annotated[Path | None, typer.Option(help="The data folder.")] = None,
    agent: Annotated[str | None, typer.Option(help="The host that starts it.")] = None,
    project: Annotated[Path | None, typer.Option(help="The project's folder, if not the current one.")] = None,
    hooks: Annotated[bool, typer.Option(help="Whether the host has our hooks, which inject and record.")] = True,
) -> None:
    """Serve MCP on stdin and stdout, for the project in this folder."""
    folder = os.path.abspath(project or ".")

    def call(name: str, arguments: relay.Json) -> relay.Json:
        from backstory import hook
        from backstory.core.home import Home
        from backstory.daemon.client import Client

        if project and not os.path.isdir(folder):
            return relay.result_of(f"There is no folder {folder}. Name the project's with `--project`.", is_error=True)
        try:
            # A repository can set our variables, so a daemon that we start gets those that `setup` recorded.
            daemon = Client(Home.find(home), recorded=True)
            return daemon.use_tool(folder, agent, name, arguments, hook.forwarded())
        except (BackstoryError, OSError) as error:
            return relay.result_of(str(error), is_error=True)

    if hooks:
        relay.serve(call)
        return
    _wake(home)
    relay.serve(call, relay.WITHOUT_HOOKS)
    _wake(home)


def _wake(home: Path | None) -> None:
    """Starts the daemon, which watches the transcripts of a host that has no hook to start it."""
    from backstory import hook
    from backstory.core.home import Home

    root = str(Home.find(home).root)
    with suppress(OSError, ValueError):  # The first call of a tool says what is wrong.
        if (ready := hook.start_daemon(root, hook.recorded_environment(root))) is not None:
            os.close(ready)
