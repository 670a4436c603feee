"""Each interface's time as a multiple of a floor that is measured in the same run, on the real histories.

The floor for a program is a bare interpreter's start. For an import it is a plain `json.loads` of every line.
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from benchmarks import histories, sets
from benchmarks.replay import write_the_code
from benchmarks.timing import Timed, milliseconds
from tests.world import git, repository

BYTES_A_PROMPT, ROUNDS, IDLE_SECONDS, PAUSE_SECONDS = 170_000, 18, 5, 0.05
PROGRAM = str(Path(sys.executable).with_name("backstory"))
HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}


def run(options, folder):
    shutil.rmtree(root := folder / "ratios", ignore_errors=True)
    with closing(Timed(root, {}).wired()) as world:
        openings = stocked(world, options.data)
        importing(world)
        interfaces(world, openings)


def stocked(world, data):
    """Returns each conversation's project and first prompt, shuffled so that one project does not stay warm."""
    openings = []
    for path in histories.paths(data):
        history, project = sets.read(path), repository(world.root / path.stem, f"https://example.com/{path.stem}")
        write(world, history, project)
        write_the_code(history, project)
        git(project, "add", "--all")
        git(project, "commit", "--quiet", "--allow-empty", "--message", "Add the code")
        firsts = (next(turn for turn in one["turns"] if "id" in turn) for one in history["conversations"])
        openings += [(project, turn["text"]) for turn in firsts]
    random.Random(1).shuffle(openings)
    return openings


def write(world, history, project):
    """The histories have their tool output cut, so each prompt gets reads of source files in its place."""
    sources = [path.read_text(encoding="utf-8") for path in sorted(Path(json.__file__).parents[1].glob("[a-h]*.py"))]
    chance, last = random.Random(1), history["conversations"][-1]["turns"][-1]["at"]
    shift = datetime.now(UTC) - timedelta(days=1) - datetime.fromisoformat(last)
    for conversation in history["conversations"]:
        transcript = world.conversation(project)
        for turn in conversation["turns"]:
            transcript.at = datetime.fromisoformat(turn["at"]) + shift
            for tool in turn.get("tools", ()):
                given = json.loads(json.dumps(tool["input"]).replace(history["folder"], str(project)))
                transcript.call(tool["name"], **given).result(tool.get("output", ""), tool.get("error", False))
            if turn["text"]:
                (transcript.user if turn["role"] == "user" else transcript.assistant)(turn["text"])
            for _ in range(BYTES_A_PROMPT // 17_000 if "id" in turn else 0):
                text = chance.choice(sources)[:7000]
                transcript.call("Read", file_path="source.py").result(text, toolUseResult={"file": {"content": text}})


def importing(world):
    paths = list(world.root.glob(".claude/projects/*/*.jsonl"))

    def parse():
        for path in paths:
            with path.open("rb") as file:
                for line in file:
                    json.loads(line)

    floor, (stored, embedded) = min(milliseconds(parse) for _ in range(2)) / 1000, world.imported()
    size = sum(path.stat().st_size for path in paths) / 1e6
    print(f"{size:.0f} MB, {world.json('status')['memories']:,} memories; a plain parse takes {floor:.2f} s")
    for name, seconds in (("until keywords find it", stored), ("with vectors", embedded)):
        print(f"Import, {name}: {seconds:.1f} s, {seconds / floor:.1f} parses")
    world.run("wait")
    time.sleep(1.5)
    print(f"Daemon, after that: {world.resident():.0f} MB")
    before = sum(world.daemons()[0].cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    print(
        f"Idle, it uses {(sum(world.daemons()[0].cpu_times()[:2]) - before) / IDLE_SECONDS:.2%} of a core", flush=True
    )


def interfaces(world, openings):
    def compared(name, once, inputs=openings[:ROUNDS]):
        """`once` returns the milliseconds of what it is there to time."""
        bares, taken = [], []
        for world.project, prompt in inputs:
            taken.append(once(prompt))
            time.sleep(PAUSE_SECONDS)
            bares.append(world.command_milliseconds([sys.executable, "-I", "-S", "-c", "pass"]))
        bare, middle, slow = statistics.median(bares), statistics.median(taken), statistics.quantiles(taken, n=20)[-1]
        print(f"{name}: {middle:.0f} ms, {middle / bare:.1f} bare starts; p95 {slow / bare:.1f}", flush=True)

    def command(*words):
        given = {"cwd": world.project, "env": world.environment, "capture_output": True, "check": True}
        return milliseconds(subprocess.run, [PROGRAM, *words], **given)

    def start(_=None):
        taken = world.hook_milliseconds("SessionStart", source="startup")
        assert b"backstory_briefing" in world.printed, "Only hooks that answered are timed."
        return taken

    def start_after_work(prompt):
        world.told(prompt, "That is done.")
        time.sleep(1)
        return start()

    def cold_start(_):
        world.run("stop")
        taken = start()
        world.run("wait")
        return taken

    def first_prompt(prompt):
        world.hook("SessionStart", transcript := world.conversation(), source="startup")
        time.sleep(PAUSE_SECONDS)
        taken = world.hook_milliseconds(transcript=transcript, prompt=prompt)
        spoken.append(bool(world.printed))
        return taken

    spoken, sizes, call = [], [], {"tool_name": "Bash", "tool_input": {"command": "git status"}}
    compared("Start hook, a second after other work", start_after_work)
    compared("Prompt hook, opening a conversation", first_prompt, openings[ROUNDS::2])
    print(f"  {sum(spoken)} of those {len(spoken)} were given something")
    compared("Tool call hook", lambda _: world.hook_milliseconds("PreToolUse", **call))
    for words in (["--help"], ["status"], ["recall", "why does the sync fail?"], ["recap"]):
        compared(words[0], lambda _, words=words: command(*words))
    compared("mcp, to its first reply", lambda _: first_reply(world, sizes))
    print(f"mcp, after a recall: {max(sizes):.0f} MB; the daemon: {world.resident():.0f} MB")
    compared("Start hook, with no daemon running", cold_start, openings[:5])


def first_reply(world, sizes):
    began, pipes = time.perf_counter(), dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with psutil.Popen([PROGRAM, "mcp"], cwd=world.project, env=world.environment, bufsize=0, **pipes) as relay:
        relay.stdin.write(json.dumps(HELLO).encode() + b"\n")
        relay.stdout.read(1)
        taken = (time.perf_counter() - began) * 1000
        recall = HELLO | {"method": "tools/call", "params": {"name": "recall", "arguments": {"query": "sync"}}}
        relay.stdin.write(json.dumps(recall).encode() + b"\n")
        assert b'"isError": false' in relay.stdout.readline() + relay.stdout.readline()
        sizes.append(relay.memory_info().rss / 1e6)
    return taken
