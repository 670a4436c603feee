"""Conversations go on while things break around them; and transcripts of unreasonable size."""

import os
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

from backstory import BackstoryError
from backstory.hosts.wiring import TIMEOUT_SECONDS
from benchmarks.timing import Timed

CONVERSATIONS, KILLS, DAEMON_KILLS = 16, 1000, 40
MEMORY_CAP = 1500 * 1024 * 1024


class Storm:
    def __init__(self, world):
        self.world, self.chance, self.over = world, random.Random(1), threading.Event()
        self.said, self.hooks, self.outcomes, self.resident = [], set(), [], []
        # What a pause must keep out, and what may stay out: a turn at its edge, or one that `forget` was given.
        self.out, self.either, self.pause = set(), set(), "off"
        self.forgotten, self.done = set(), Counter()
        self.begun = threading.Barrier(CONVERSATIONS + 1)

    def converse(self, number):
        talk, chance = self.world.conversation(), random.Random(number)
        self.world.hook("SessionStart", talk, source="startup")
        self.begun.wait()
        while not self.over.wait(5 * chance.random()):
            text = f"Please look at part{len(self.said)}x{number} of the parser."
            self.hook("UserPromptSubmit", talk, prompt=text)
            before = self.pause
            talk.user(text).assistant(reply := f"I looked at it, in step{len(self.said)}y{number}.")
            if (before, self.pause) != ("off", "off"):
                (self.out if before == self.pause == "on" else self.either).update((text, reply))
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
            time.sleep(self.chance.random() / 30)
            for shell in list(self.hooks):
                with suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(shell.pid).children():
                        return child.kill()

    def daemon(self):
        while not (found := self.world.daemons()):
            time.sleep(0.05)
        return found[0]

    def kill_daemon(self):
        daemon = self.daemon()
        time.sleep(self.chance.random() * 6)
        with suppress(psutil.NoSuchProcess):
            daemon.kill()

    def damage_index(self):
        files = [path for path in self.world.home.indexes.rglob("*") if path.is_file()]
        for path in self.chance.sample(files, min(3, len(files))):
            with suppress(FileNotFoundError):
                os.truncate(path, path.stat().st_size // 2)

    def zero_pages(self):
        with suppress(FileNotFoundError), self.world.home.database.open("r+b") as file:
            for _ in range(3):
                file.seek(self.chance.randrange(max(os.fstat(file.fileno()).st_size // 4096, 1)) * 4096)
                file.write(bytes(4096))

    def cut_database(self):
        with suppress(FileNotFoundError):
            os.truncate(self.world.home.database, self.world.home.database.stat().st_size // 2)

    def delete_database(self):
        self.world.home.database.unlink(missing_ok=True)

    def back_up(self):
        self.until_done(self.world.daemon.back_up, str(self.world.root / "backup.db"))

    def restore(self):
        self.until_done(self.world.daemon.restore, str(self.world.root / "backup.db"))

    def pause_awhile(self):
        self.pause = "changing"
        self.until_done(self.world.daemon.set_paused, True)
        self.pause = "on"
        self.kill_daemon()
        self.pause = "changing"
        self.until_done(self.world.daemon.set_paused, False)
        self.pause = "off"

    def until_done(self, call, *arguments):
        for _ in range(60):
            with suppress(BackstoryError):
                return call(*arguments)
            time.sleep(1)
        return call(*arguments)

    def keep_forgetting(self):
        """Beside the kills, so that some fall in the middle of an erasure."""
        memories, chance = self.world.daemon, random.Random(2)
        while not self.over.wait(3):
            with suppress(BackstoryError, IndexError):
                memory = chance.choice(memories.list_memories("shop", limit=500).items)
                self.either.add(memory.text)
                memories.forget("shop", memory.id)
                self.forgotten.add(memory.text)

    def fill_disk(self):
        """No file may grow, which the daemon meets as it would a full disk."""
        time.sleep(5)
        self.daemon().rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
        time.sleep(5)
        self.daemon().rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))

    def run(self):
        with ThreadPoolExecutor(CONVERSATIONS + 1) as pool:
            talking = [pool.submit(self.converse, number) for number in range(CONVERSATIONS)]
            try:
                self.begun.wait()
                talking.append(pool.submit(self.keep_forgetting))
                troubles = [self.back_up, self.zero_pages, self.damage_index, self.pause_awhile, self.cut_database]
                troubles += [self.restore, self.zero_pages, self.delete_database, None, None]
                for kill in range(KILLS):
                    round_, place = divmod(kill, KILLS // DAEMON_KILLS)
                    self.kill_hook() if place else self.kill_daemon()
                    if not place and (trouble := troubles[round_ % len(troubles)]):
                        trouble()
                        self.done[trouble.__name__] += 1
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
        world.run("doctor", code=1)  # It finds damage that nothing has read yet. No agent is wired, so it fails.
        stored, said = Counter(world.texts()), Counter(storm.said)
        wanted = [text for text in storm.said if text not in storm.out and text not in storm.either]
        unfound = [text for text in wanted[::200] if text not in world.run("recall", text, "--json")]
        back = brought_back(world, storm)
        blocked = sum(code != 0 or seconds > TIMEOUT_SECONDS for code, seconds in storm.outcomes)
        faults = {"lost": (Counter(wanted) - stored).total(), "doubled": (stored - said).total()}
        faults |= {"brought back": back.total(), "not recalled": len(unfound)}
        faults |= {"blocked hooks": blocked, "daemons too many": len(world.daemons()) - 1}
        print(f"{said.total():,} turns, {len(storm.outcomes):,} hooks, {KILLS} kills: {faults}")
        print(f"{len(storm.out):,} turns paused and {len(storm.forgotten):,} forgotten; {dict(storm.done)}")
        slowest = max(seconds for _, seconds in storm.outcomes)
        early, late = (statistics.median(storm.resident[start : start + 10]) for start in (10, 30))
        print(f"Slowest hook {slowest:.1f} s; resident {early:.0f}, then {late:.0f} MB")
        assert not any(faults.values()), back


def brought_back(world, storm):
    """Counts by file. A damaged file that is set aside may keep what was forgotten, and every erasure says so."""
    set_aside, found = world.daemon.status().set_aside, Counter()
    for path in filter(Path.is_file, world.home.root.rglob("*")):
        content = path.read_bytes()
        banned = storm.out if str(path).removesuffix("-wal") in set_aside else storm.out | storm.forgotten
        found.update(path.name for text in banned if text.encode() in content)
    return found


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
