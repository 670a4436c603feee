"""Conversations go on while things break around them; and transcripts of unreasonable size."""

import random
import resource
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from backstory.hosts.wiring import TIMEOUT_SECONDS
from benchmarks.timing import Timed

CONVERSATIONS, KILLS, DAEMON_KILLS = 16, 200, 25
MEMORY_CAP = 1500 * 1024 * 1024


class Storm:
    def __init__(self, world):
        self.world, self.chance, self.over = world, random.Random(1), threading.Event()
        self.said, self.hooks, self.outcomes, self.resident = [], set(), [], []
        self.begun = threading.Barrier(CONVERSATIONS + 1)

    def converse(self, number):
        talk, chance = self.world.conversation(), random.Random(number)
        self.world.hook("SessionStart", talk, source="startup")
        self.begun.wait()
        while not self.over.wait(chance.random()):
            text = f"Please look at part{len(self.said)}x{number} of the parser."
            self.hook("UserPromptSubmit", talk, prompt=text)
            talk.user(text).assistant(reply := f"I looked at it: {text}")
            self.said += [text, reply]
            self.hook("Stop", talk)

    def hook(self, event, talk, **fields):
        began, process = time.monotonic(), self.world.start_hook()
        self.hooks.add(process)
        process.communicate(self.world.payload(event, talk, **fields))
        self.hooks.remove(process)
        self.outcomes.append((process.returncode, time.monotonic() - began))

    def kill_hook(self):
        """The interpreter alone: a host that saw its own child die would not wait either."""
        while True:
            time.sleep(self.chance.random() / 10)
            for shell in list(self.hooks):
                with suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(shell.pid).children():
                        return child.kill()

    def daemon(self):
        while not (found := self.world.daemons()):
            time.sleep(0.05)
        return found[0]

    def kill_daemon(self, damage):
        daemon = self.daemon()
        time.sleep(self.chance.random() * 8)
        with suppress(psutil.NoSuchProcess):
            daemon.kill()
        if damage and (files := [path for path in self.world.home.indexes.rglob("*") if path.is_file()]):
            for path in self.chance.sample(files, min(3, len(files))):
                with suppress(FileNotFoundError), path.open("r+b") as file:
                    file.truncate(path.stat().st_size // 2)

    def fill_disk(self):
        """No file may grow, which the daemon meets as it would a full disk."""
        time.sleep(5)
        self.daemon().rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
        time.sleep(5)
        self.daemon().rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))

    def run(self):
        with ThreadPoolExecutor(CONVERSATIONS) as pool:
            talking = [pool.submit(self.converse, number) for number in range(CONVERSATIONS)]
            try:
                self.begun.wait()
                for kill in range(KILLS):
                    round_, place = divmod(kill, KILLS // DAEMON_KILLS)
                    self.kill_hook() if place else self.kill_daemon(damage=round_ % 5 == 4)
                self.fill_disk()
                for _ in range(40):
                    time.sleep(1)
                    self.resident.append(self.world.resident())
            finally:
                self.over.set()
        for one in talking:
            one.result()


def run(_options, _folder):
    with TemporaryDirectory(prefix="bs") as folder, closing(Timed(Path(folder), {}).wired()) as world:
        (storm := Storm(world)).run()
        stored, said = Counter(world.texts()), Counter(storm.said)
        unfound = [text for text in storm.said[::50] if text not in world.run("recall", text, "--json")]
        blocked = sum(code != 0 or seconds > TIMEOUT_SECONDS for code, seconds in storm.outcomes)
        faults = {"lost": (said - stored).total(), "doubled": (stored - said).total(), "not recalled": len(unfound)}
        faults |= {"blocked hooks": blocked, "daemons too many": len(world.daemons()) - 1}
        print(f"{said.total():,} turns, {len(storm.outcomes):,} hooks, {KILLS} kills: {faults}")
        slowest = max(seconds for _, seconds in storm.outcomes)
        early, late = (statistics.median(storm.resident[start : start + 10]) for start in (10, 30))
        print(f"Slowest hook {slowest:.1f} s; resident {early:.0f}, then {late:.0f} MB")
        assert not any(faults.values())


def huge(_options, _folder):
    with TemporaryDirectory(prefix="bs") as folder, closing(Timed(Path(folder), {}).wired()) as world:
        talk = world.conversation()
        for number in range(2000):
            talk.user(f"Run step {number}.").call("Bash", command=f"step {number}").result("output " * 33_000)
        talk.call("Bash", command="dump").result("x" * 50_000_000).assistant("That was the last step.")
        world.run("wait")
        [daemon] = world.daemons()
        daemon.rlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        seconds, _ = world.imported()
        texts, status = world.texts(), Path(f"/proc/{daemon.pid}/status").read_text(encoding="utf-8")
        size = talk.path.stat().st_size / 1e6
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1000
        print(f"{size:.0f} MB in {seconds:.0f} s, {len(texts):,} memories, peak {peak:.0f} MB")
        print(next(line for line in world.run("status").splitlines() if "bad line" in line))
        assert texts[-1] == "That was the last step."
