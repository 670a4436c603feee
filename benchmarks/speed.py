"""Time, memory and disk, with the real daemon and the real hook command."""

import itertools
import statistics
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from benchmarks import filler, sets
from benchmarks.timing import Timed, large, milliseconds, spread
from benchmarks.workbench import situation

ROUNDS = 3


def run(options, folder):
    locomo, project = sets.read(options.data / "locomo.json"), sets.check_project(options.data)
    with tempfile.TemporaryDirectory(prefix="bs") as empty, closing(Timed(Path(empty), {}).wired()) as world:
        import_locomo(world, locomo)
    for size in options.sizes:
        with large(options.data, folder, size) as world:
            print(f"At {size:,} memories")
            at_scale(world, locomo, project)


def import_locomo(world, locomo):
    threads = [thread for bank in locomo["banks"] for thread in bank["threads"]]
    turns = sum(len(thread["turns"]) for thread in threads)
    world.write([(place, turn["text"], None) for place, turn in enumerate(thread["turns"])] for thread in threads)
    stored, embedded = world.imported()
    print(f"LoCoMo by import: {turns / embedded:.0f} turns a second ({turns / stored:.0f} to keywords alone)")
    began = time.perf_counter()
    for bank in locomo["banks"]:
        sets.retain_locomo(world.daemon, bank)
    world.daemon.wait_for_vectors(None)
    print(f"LoCoMo by retain, a thread a call: {turns / (time.perf_counter() - began):.0f} turns a second")


def at_scale(world, locomo, project):
    prompts = [probe["prompt"] for probe in project["probes"]]
    world.run("recall", prompts[0])  # An earlier run may have ended before its new index was written.
    world.run("stop")
    print(f"  cold start to the first answer: {world.hook_milliseconds(prompt=prompts[0]):.0f} ms")
    world.run("wait")
    asker = situation(project)
    found = [world.daemon.recall("shop", prompt, max_tokens=1024, situation=asker) for prompt in prompts * ROUNDS]
    print(f"  recall inside the daemon: {spread([sum(one.milliseconds.values()) for one in found])}")
    stages = {
        stage: statistics.median(one.milliseconds.get(stage, 0) for one in found) for stage in found[0].milliseconds
    }
    print("    " + ", ".join(f"{stage} {taken:.1f}" for stage, taken in stages.items()))
    bare, hook = [], []
    for prompt in prompts * ROUNDS:
        bare.append(world.command_milliseconds([sys.executable, "-I", "-S", "-c", "pass"]))
        hook.append(world.hook_milliseconds(prompt=prompt))
    ratio = statistics.median(hook) / statistics.median(bare)
    print(f"  prompt hook: {spread(hook)}; {ratio:.1f} times a bare interpreter's {statistics.median(bare):.1f} ms")
    print(f"  resident while answering: {world.resident():.0f} MB")
    context = world.daemon.context
    injections = [context(str(world.project), prompt, {"TZ": "UTC"}, asker.now, None).text for prompt in prompts]
    print(f"  {project['project']} among them: {sets.shown(sets.coding_figures(project['probes'], injections))}")
    print(f"  prompt hook during an import: {spread(during_an_import(world, locomo, prompts))}", flush=True)
    world.run("wait")
    for words in (["status"], ["recall", prompts[0]], ["recap"], ["list"]):
        quickest = min(milliseconds(world.run, *words) for _ in range(3))
        print(f"  {words[0]}, without the program's start: {quickest:.0f} ms")
    [doomed] = world.daemon.retain("shop", "This is to be forgotten.").memory_ids
    began = time.perf_counter()
    taken = prompted_during(world, prompts, lambda: world.daemon.forget("shop", doomed))
    print(f"  forget: {time.perf_counter() - began:.1f} s; prompt hook meanwhile: {spread(taken)}", flush=True)
    world.daemon.retain("shop", "A write waits for the new index.")


def during_an_import(world, locomo, prompts):
    other = world.root / "other"
    other.mkdir(exist_ok=True)
    for turns in filler.conversations(locomo, 60):
        transcript = world.conversation(other)
        for turn in turns:
            transcript.user(turn.text)
    return prompted_during(world, prompts, world.imported)


def prompted_during(world, prompts, work):
    (working := threading.Thread(target=work)).start()
    taken = []
    for prompt in itertools.takewhile(lambda _: working.is_alive() or len(taken) < 2, itertools.cycle(prompts)):
        taken.append(world.hook_milliseconds(prompt=prompt))
        time.sleep(0.05)
    return taken
