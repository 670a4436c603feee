"""Time, memory and disk, with the real daemon and the real hook command."""

import itertools
import shlex
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing

from benchmarks import filler, sets
from benchmarks.workbench import situation
from tests.world import World

ROUNDS = 3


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
        self.daemon_import()
        stored = time.perf_counter() - began
        self.daemon.service.wait_for_vectors(None)
        return stored, time.perf_counter() - began

    def daemon_import(self):
        command = [sys.executable, "-m", "backstory", "import", "claude-code"]
        subprocess.run(command, env=self.environment, check=True, stdout=subprocess.DEVNULL)

    def hook_milliseconds(self, prompt):
        """Started as the bare interpreter is, without the host's shell. Each prompt opens a conversation."""
        command = shlex.split(self.command.partition(" || ")[0])
        return milliseconds(command, self.payload("UserPromptSubmit", self.conversation(), prompt=prompt), self)

    def resident(self):
        return self.daemons()[0].memory_info().rss / 1e6


def milliseconds(command, payload, world):
    began = time.perf_counter()
    subprocess.run(command, input=payload, env=world.environment, capture_output=True, check=True)
    return (time.perf_counter() - began) * 1000


def spread(values):
    return f"p50 {statistics.median(values):.1f} ms, p95 {statistics.quantiles(values, n=20)[-1]:.1f} ms"


def run(options, folder):
    locomo, project = sets.read(options.data / "locomo.json"), sets.read(options.data / "coding" / sets.CHECK_PROJECT)
    with closing(Timed(folder / "locomo", {}).wired()) as world:
        import_locomo(world, locomo)
    for size in options.sizes:
        with closing(Timed(folder / str(size), {}).wired()) as world:
            at_scale(world, locomo, project, size)


def import_locomo(world, locomo):
    threads = [thread for bank in locomo["banks"] for thread in bank["threads"]]
    turns = sum(len(thread["turns"]) for thread in threads)
    world.write([(place, turn["text"], None) for place, turn in enumerate(thread["turns"])] for thread in threads)
    stored, embedded = world.imported()
    print(f"LoCoMo by import: {turns / embedded:.0f} turns a second ({turns / stored:.0f} to keywords alone)")
    began = time.perf_counter()
    for bank in locomo["banks"]:
        sets.retain_locomo(world.daemon.memories, bank)
    world.daemon.service.wait_for_vectors(None)
    print(f"LoCoMo by retain, a thread a call: {turns / (time.perf_counter() - began):.0f} turns a second")


def at_scale(world, locomo, project, size):
    prompts = [probe["prompt"] for probe in project["probes"]]
    if not world.home.database.exists():
        conversations = filler.conversations(locomo, size // filler.TURNS)
        world.write([(place, turn.text, turn.at) for place, turn in enumerate(turns)] for turns in conversations)
        sets.write_transcripts(project, world.root, world.project)
        stored, embedded = world.imported()
        disk = sum(path.stat().st_size for path in world.home.root.rglob("*") if path.is_file()) / 1e6
        print(f"\n{size:,}: import {stored:.0f} s to keywords and {embedded:.0f} s in all, {disk:.0f} MB on disk")
        print(f"  resident after the import: {world.resident():.0f} MB")
    world.run("stop")
    print(f"  cold start to the first answer: {world.hook_milliseconds(prompts[0]):.0f} ms")
    world.run("wait")
    asker = situation(project)
    found = [
        world.daemon.memories.recall("shop", prompt, max_tokens=1024, situation=asker) for prompt in prompts * ROUNDS
    ]
    print(f"  recall inside the daemon: {spread([sum(one.milliseconds.values()) for one in found])}")
    stages = {
        stage: statistics.median(one.milliseconds.get(stage, 0) for one in found) for stage in found[0].milliseconds
    }
    print("    " + ", ".join(f"{stage} {taken:.1f}" for stage, taken in stages.items()))
    bare, hook = [], []
    for prompt in prompts * ROUNDS:
        bare.append(milliseconds([sys.executable, "-I", "-S", "-c", "pass"], b"", world))
        hook.append(world.hook_milliseconds(prompt))
    ratio = statistics.median(hook) / statistics.median(bare)
    print(f"  prompt hook: {spread(hook)}; {ratio:.1f} times a bare interpreter's {statistics.median(bare):.1f} ms")
    print(f"  resident while answering: {world.resident():.0f} MB")
    context = world.daemon.companion.context
    injections = [context(str(world.project), prompt, {"TZ": "UTC"}, asker.now, None).text for prompt in prompts]
    print(f"  {project['project']} among them: {sets.shown(sets.coding_figures(project['probes'], injections))}")
    print(f"  prompt hook during an import: {spread(during_an_import(world, locomo, prompts))}", flush=True)


def during_an_import(world, locomo, prompts):
    other = world.root / "other"
    other.mkdir(exist_ok=True)
    for turns in filler.conversations(locomo, 60):
        transcript = world.conversation(other)
        for turn in turns:
            transcript.user(turn.text)
    importing = threading.Thread(target=world.imported)
    importing.start()
    taken = []
    for prompt in itertools.takewhile(lambda _: importing.is_alive(), itertools.cycle(prompts)):
        taken.append(world.hook_milliseconds(prompt))
        time.sleep(0.05)
    return taken
