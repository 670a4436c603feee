"""`backstory connect`, `disconnect` and `push`."""

import getpass
import os
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from backstory.capture import git
from backstory.cli import common
from backstory.cli.common import BankOption, Yes, client, count
from backstory.core import settings
from backstory.core.access import Link
from backstory.core.errors import BackstoryError, NotFound
from backstory.core.records import EVERY_PROJECT
from backstory.sync.remote import Remote, bank_path

app = typer.Typer()
Every = Annotated[bool, typer.Option("--all", help="Every project, also later ones.")]
PREVIEWED, QUICKLY_JOINED = 15, 1000


@app.command()
def connect(
    url: Annotated[str, typer.Argument(help="A Backstory or Hindsight server.")],
    everything: Every = False,
    bank: Annotated[str | None, typer.Option(help="The bank's name on the server, if not the same as here.")] = None,
    distilled: Annotated[
        bool | None, typer.Option("--distilled/--whole", help="Share only facts, lessons, fixes and retains; or all.")
    ] = None,
    with_private: Annotated[
        bool, typer.Option("--with-private", help="Still give agents your notes. They may repeat them.")
    ] = False,
    personal: Annotated[
        bool, typer.Option("--personal", help="Share the personal bank instead, for your other machines.")
    ] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Show what it would have sent so far, and stop.")] = False,
    profile: Annotated[str | None, typer.Option(help="A name for the server.")] = None,
    yes: Yes = False,
) -> None:
    """Share this project's memory through a server. The token is asked for, or read from BACKSTORY_API_TOKEN."""
    if everything and (bank or personal):
        raise BackstoryError("--all shares each project under its own name. Leave out --bank and --personal.")
    scope, url = common.scope(None), url.rstrip("/")
    names = (
        [EVERY_PROJECT] if everything else [scope.personal] if personal else [common.own_bank(scope), *scope.own[1:]]
    )
    # Many people are `root`, and must not be taken for one.
    author = git.run(Path(common.folder()), "config", "user.name") or f"{getpass.getuser()}@{socket.gethostname()}"
    before = next(iter(client().sharing(names[:1]).links), None)
    link = Link(
        bank=names[0],
        server=profile or urlsplit(url).netloc,
        remote_bank=bank or names[0],
        author=author,
        distilled=bool(before and before.distilled) if distilled is None else distilled,
        with_private=with_private,
        since=datetime.now(UTC),
    )
    if preview:
        _preview(replace(link, bank=scope.bank or "") if everything else link)
        return
    token, about = _checked_token(url, link, yes)
    has_a_feed, holder = "backstory_version" in about, about.get("backstory_token", {})
    link = replace(link, author=holder.get("name") or author)
    if personal and not bank:
        link = replace(link, remote_bank=before.remote_bank if before else f"personal::{link.author}")
    if link.bank != EVERY_PROJECT:
        with suppress(NotFound):
            Remote(url, token).call("GET", bank_path(link.remote_bank, "/stats"), seconds=10)
    if distilled is None and not yes and sys.stdin.isatty():
        link = replace(
            link,
            distilled=not typer.confirm("Share whole conversations? No shares only facts, lessons, fixes and retains."),
        )
        if typer.confirm("See a preview?"):
            _preview(link)
    what = (
        "facts, lessons, fixes, rules and what is retained on purpose"
        if link.distilled
        else "whole conversations, commands, failures and rules"
    )
    sender = "every project" if everything else link.bank
    if holder.get("writes", True):
        print(f"From now on, {sender} sends {url} its {what}, redacted, as {link.author}.")
    else:
        print(f"This token only reads. Once you use one that writes, {sender} sends its {what} from today on.")
    prompts = "Each prompt, in every project," if personal else "Each prompt"
    print(
        "What others have shared is copied here." if has_a_feed else f"{prompts} goes there too, redacted, as a search."
    )
    if before and before.author != link.author and not personal:
        print(f"You were {before.author} there. Only under that name can you edit or erase what you shared before.")
    print("Notes, other banks and earlier history stay here.")
    if not (with_private or personal):
        print("Notes and personal memories are not injected there, as the agent would repeat them.", flush=True)
    common.confirm("Share it?", yes)
    client().home.prepare()
    settings.name_server(client().home.settings, link.server or "", url, token)
    for name in names:
        client().connect(replace(link, bank=name))
    print("Connected. `backstory push` sends earlier history too.", flush=True)
    bring_in_step()
    for hindrance in client().sharing(()).hindrances:
        common.note(hindrance)


def bring_in_step() -> bool:
    """Syncs, with a progress bar while a bank is being joined. Returns whether every server answered."""
    daemon = client()
    if daemon.sync_a_page() == "more" and (state := daemon.sharing(())).joining > QUICKLY_JOINED:
        common.note(f"Copying {state.joining:,} memories, the newest first. You can stop waiting: it carries on.")
        with common.progress() as bar:
            task = bar.add_task("Joining")
            while (state := daemon.sharing(())).joining and daemon.sync_a_page() == "more":
                bar.update(task, completed=state.joined, total=state.joining)
    return daemon.sync()


def _checked_token(url: str, link: Link, yes: bool) -> tuple[str | None, dict[str, Any]]:
    """Tries the token on the server, and returns it with what the server says of itself."""
    known = settings.load(client().home.settings).servers.get(link.server or "")
    if known and known.url != url:
        raise BackstoryError(f"{link.server} is the name of {known.url}. Give this one another with --profile.")
    token = os.environ.get("BACKSTORY_API_TOKEN") or (known.token.get_secret_value() if known and known.token else None)
    if not token and not yes and sys.stdin.isatty():
        token = typer.prompt("Token (none: leave it empty)", default="", hide_input=True, show_default=False)
    about = Remote(url, token).call("GET", "/version", seconds=10)
    if url.startswith("http://") and urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        common.note("This address is not encrypted, so the token and the text can be read on the way.")
    return token or None, about


def _preview(link: Link) -> None:
    total, last = client().preview_sharing(link, PREVIEWED)
    print(f"Of what is stored so far, {count(total, 'memory', 'memories')} would be shared. The last:")
    print("\n".join(f"- {' '.join(text.split())[:200]}" for text in last), flush=True)


@app.command()
def disconnect(
    everything: Every = False,
    bank: BankOption = None,
    remove_others: Annotated[
        bool | None, typer.Option("--remove-others/--keep-others", help="What to do with your teammates' memories.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Stop sharing. What was sent stays on the server, and your own memories stay here."""
    if not client().sync():
        common.confirm("A server does not answer. What still waits for it will not be sent. Disconnect?", yes)
    names = [EVERY_PROJECT] if everything else [bank] if bank else common.scope(None).own
    stopped = [client().disconnect(name) for name in names]
    print("Disconnected." if any(stopped) else "It was not shared.")
    for name in client().bank_names() if everything else names:
        if not (held := client().count_teammates(name)):
            continue
        theirs = f"{count(held, 'memory', 'memories')} that others wrote in {name}"
        is_asked = remove_others is None and not yes and sys.stdin.isatty()
        if remove_others or (is_asked and typer.confirm(f"Remove the {theirs}?")):
            client().remove_teammates(name)
            print(f"Removed {theirs}.")
        else:
            print(f"Kept {theirs}. `backstory disconnect --remove-others` removes them.")


@app.command()
def push(bank: BankOption = None, yes: Yes = False) -> None:
    """Send the server all that it lacks of this project's bank, earlier history too."""
    links = client().sharing(common.scope(bank).own).links
    if not links:
        raise BackstoryError("This bank is not shared. `backstory connect URL` shares it.")
    for link in links:
        _preview(link)
        common.confirm(f"Send all of that to {link.server}?", yes)
        client().push(link.bank)
    print("Sent." if client().sync() else " ".join(["It is not sent yet.", *client().sharing(()).problems]))
