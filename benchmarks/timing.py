"""A user's machine with a stopwatch, and large banks to put on it."""

import shlex
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing, contextmanager

from benchmarks import filler, sets
from tests.world import World

MOST_EMBEDDED = 100_000


class Timed(World):
    close = World.end

    def write(self, conversations):
        for turns in conversations:
            transcript = self.conversation()
            for place, text, at in turns:
                transcript.at = at
                (transcript.assistant if place % 2 else transcript.user)(text)

    def imported(self):
        """Seconds until keywords find it, and until meaning does."""
        self.run("wait")
        began = time.perf_counter()
        command = [sys.executable, "-m", "backstory", "import", "claude-code"]
        subprocess.run(command, env=self.environment, check=True, stdout=subprocess.DEVNULL)
        stored = time.perf_counter() - began
        self.daemon.wait_for_vectors(None)
        return stored, time.perf_counter() - began

    def hook_milliseconds(self, event="UserPromptSubmit", transcript=None, **fields):
        """Started as the bare interpreter is, without the host's shell. By default it opens a conversation."""
        command = shlex.split(self.command.partition(" || ")[0])
        return self.command_milliseconds(command, self.payload(event, transcript or self.conversation(), **fields))

    def command_milliseconds(self, command, payload=b""):
        began = time.perf_counter()
        done = subprocess.run(command, input=payload, env=self.environment, capture_output=True, check=True)
        self.printed = done.stdout
        return (time.perf_counter() - began) * 1000

    def resident(self):
        return self.daemons()[0].memory_info().rss / 1e6


@contextmanager
def large(data, folder, size):
    """A machine whose bank `shop` has the check project among that much filler. It is stocked once."""
    is_new = not (folder / str(size)).exists()
    with closing(Timed(folder / str(size), {}).wired()) as world:
        if is_new and size > MOST_EMBEDDED:
            with large(data, folder, MOST_EMBEDDED) as source:
                source.run("stop")
            _multiply(source.home.database, world.home.database, size // MOST_EMBEDDED)
            world.run("config", "set", "bank.fixed", "shop")
            print(f"{size:,}: indexed in {milliseconds(world.run, 'recall', 'anything') / 1000:.0f} s")
        elif is_new:
            conversations = filler.conversations(sets.read(data / "locomo.json"), size // filler.TURNS)
            world.write([(place, turn.text, turn.at) for place, turn in enumerate(turns)] for turns in conversations)
            sets.write_transcripts(sets.check_project(data), world.root, world.project)
            stored, embedded = world.imported()
            disk = megabytes(world.home.root)
            print(f"{size:,}: import {stored:.0f} s to keywords and {embedded:.0f} s in all, {disk:.0f} MB on disk")
            print(f"  resident after the import: {world.resident():.0f} MB")
        assert world.json("status")["memories"] >= size, f"Stocking was cut short. Delete {world.root}."
        yield world


def _multiply(source, target, times):
    """Embedding a million would take hours, so each conversation is copied with its vectors."""
    shutil.copy(source, target)
    with closing(sqlite3.connect(target)) as db, db:
        (most,) = db.execute("SELECT max(number) FROM memories").fetchone()
        for copy in range(1, times):
            moved = {name: f"{name} + {copy * most}" for name in ("number", "document_id", "fingerprint")}
            changes = {
                "documents": {"id": f"id + {copy * most}", "name": f"name || '-{copy}'"},
                "memories": moved | {"id": "lower(hex(randomblob(4))) || substr(id, 9)", "turn_key": "NULL"},
            }
            for table in ("documents", "memories", "vectors", "words"):
                names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                values = ", ".join(changes.get(table, moved).get(name, f'"{name}"') for name in names)
                db.execute(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {most}")


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def milliseconds(call, *arguments, **options):
    began = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def spread(values):
    return f"p50 {statistics.median(values):.1f} ms, p95 {statistics.quantiles(values, n=20)[-1]:.1f} ms"
