"""`backstory import`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from backstory import hook
from backstory.cli import common
from backstory.cli.archive import import_file
from backstory.cli.common import AsJson, Yes, client, count
from backstory.cli.welcome import welcome
from backstory.core.errors import BackstoryError
from backstory.hosts.base import Host
from backstory.hosts.known import HOSTS, host_named
from backstory.hosts.lines import Lines

app = typer.Typer()
# One call to the daemon: large enough to be worth a second process, small enough to move the bar.
BYTES_PER_CALL = 50_000_000
FILES_PER_CALL = 200


@app.command("import")
def import_from(
    source: Annotated[
        str | None,
        typer.Argument(
            help=f"{', '.join(HOSTS)}, hindsight, or an export's file. Without it, every agent.",
            autocompletion=lambda: [*HOSTS, "hindsight"],
        ),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Hindsight's address, if not HINDSIGHT_API_URL.")] = None,
    bank: Annotated[
        list[str] | None, typer.Option(help="Of Hindsight, only this bank. For a file, the bank to put it in.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Read your agents' past conversations, a Hindsight server's banks, or an export."""
    if source == "hindsight":
        from backstory.cli.hindsight_import import import_hindsight

        import_hindsight(url, bank or [], yes, as_json)
    elif source and source not in HOSTS and os.path.isfile(source):
        import_file(Path(source), bank[0] if bank else None, as_json)
    elif url or bank:
        raise BackstoryError(
            "--bank and --url go with `import hindsight`, and --bank with an export's file too. "
            "An agent's conversations go into their own projects' banks."
        )
    else:
        hosts = HOSTS.values() if source is None else [host_named(source)]
        if import_history(hosts, as_json) and not as_json and (own := welcome()):
            print(f"\n{own}")


def import_history(hosts: Iterable[Host], as_json: bool = False) -> int:
    """Imports each conversation into its own project's bank, and returns how many memories are new."""
    every = {host: _sizes(host) for host in hosts}
    transcripts, memories, bad_lines, skipped = sum(map(len, every.values())), 0, 0, list[str]()
    with common.progress() as bar:
        total = sum(sum(sizes.values()) for sizes in every.values())
        task = bar.add_task(f"Reading {count(transcripts, 'conversation')}", total=total)
        for host, paths in ((host, paths) for host, sizes in every.items() for paths in _calls(sizes)):
            done = client().import_transcripts(host.name, list(map(os.fspath, paths)), hook.forwarded())
            memories, bad_lines = memories + done.memories, bad_lines + done.bad_lines
            skipped += done.skipped
            bar.advance(task, sum(every[host][path] for path in paths))
    lines = [f"Read {count(transcripts, 'conversation')}: {count(memories, 'new memory', 'new memories')}."]
    lines += [f"Skipped {count(bad_lines, 'line')} that could not be read."] if bad_lines else []
    lines += [f"Skipped {reason}" for reason in skipped]
    if memories:
        lines.append("Keywords find them now. Search by meaning fills in behind; `backstory wait` shows how far.")
    if memories and client().status().llm:
        lines.append("None of it goes to the model unless you run `backstory learn`.")
    summary = {"transcripts": transcripts, "memories": memories, "bad_lines": bad_lines, "skipped": skipped}
    common.show(as_json, summary, "\n".join(lines))
    return memories


def _sizes(host: Host) -> dict[Path, int]:
    """Lists the transcripts oldest first, so that a turn belongs to its own conversation and not to a fork of it."""
    found = {path: _age_and_size(host.lines(path)) for path in host.history()}
    return {path: found[path][1] for path in sorted(found, key=found.__getitem__)}


def _age_and_size(lines: Lines) -> tuple[int, int]:
    with suppress(OSError):  # The daemon says what is wrong with it.
        return lines.modified(), lines.weight()
    return 0, 0


def _calls(sizes: dict[Path, int]) -> Iterator[list[Path]]:
    paths: list[Path] = []
    for path in sizes:
        paths.append(path)
        if len(paths) == FILES_PER_CALL or sum(sizes[one] for one in paths) >= BYTES_PER_CALL:
            yield paths
            paths = []
    if paths:
        yield paths
