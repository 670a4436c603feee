"""A user's machine in a temporary folder, used through the real command and the real hook."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import termios
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psutil
import pytest

from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.daemon.client import Client, daemon_environment
from backstory.hosts import wiring
from backstory.memory.engine import owning
from backstory.models import files
from backstory.storage.sqlite.database import SqliteFile
from tests import command
from tests.postgres import free_port
from tests.transcripts import Transcript

TOKEN = "for-tests"


def eventually(condition, seconds=30):
    """Generous: it bounds a hang, and measures nothing."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.05)
    return result


def git(folder, *arguments):
    Path(folder).mkdir(parents=True, exist_ok=True)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    line = ["git", *identity, "-C", str(folder), *map(str, arguments)]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


def repository(folder, remote=None):
    git(folder, "init", "-b", "main")
    git(folder, "commit", "--allow-empty", "-m", f"Start {folder}")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def zero_page(database, table):
    """The page that holds the table's middle row, or its root if it has no rows."""
    with closing(sqlite3.connect(database)) as db:
        leaves = db.execute("SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf'", (table,)).fetchall()
    with database.open("r+b") as file:
        file.seek((leaves[len(leaves) // 2][0] - 1) * 4096)
        file.write(bytes(4096))


def files_holding(root, text):
    needle = text.lower().encode()
    return [path for path in root.rglob("*") if path.is_file() and needle in path.read_bytes().lower()]


def as_after_setup(home):
    """With an empty database and the model found, which are a third of a first start."""
    files.fetch(home, DEFAULT_MODEL)
    if not home.database.exists():
        home.database.touch(0o600)
        home.database.write_bytes(_empty_database())


@cache
def _empty_database():
    with TemporaryDirectory() as folder:
        (path := Path(folder, "empty.db")).touch()
        with closing(SqliteFile(path)) as database:
            database.migrate()
            with database.reading() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
        return path.read_bytes()


class Served:
    def __init__(self, process, port, log):
        self.process, self.port, self.url, self.log = process, port, f"http://127.0.0.1:{port}", log

    def ready(self):
        def answers():
            assert is_alive(self.process), self.log.read_text(encoding="utf-8")
            return b"Listening" in self.log.read_bytes()

        eventually(answers, 90)
        return self

    def client(self, token=TOKEN):
        return httpx2.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=60)

    def kill(self):
        end(self.process)


class World:
    def __init__(self, root, variables, *, forks=False):
        """With `forks`, daemons and servers are forked with their imports done, except where a hook restarts one."""
        self.root, self.forks, self._has_hooked = root, forks, False
        self.home = Home(root / "data")
        self.project = repository(root / "shop")
        self.claude_settings = root / ".claude" / "settings.json"
        self.environment = {
            **os.environ,
            "HOME": str(root),
            "BACKSTORY_HOME": str(self.home.root),
            **variables,
        }
        self.command = wiring.installation("claude-code", self.home).hook_command
        self.daemon, self.servers = Client(self.home, recorded=True), []

    def wired(self):
        """The part of `setup` that hooks depend on, without its self-check."""
        self.home.prepare()
        recorded = daemon_environment() | {
            name: value for name, value in self.environment.items() if name == "HOME" or name.startswith("HF_")
        }
        self.home.environment.touch(0o600)
        self.home.environment.write_text(json.dumps(recorded), encoding="utf-8")
        if recorded.get("HF_HOME") == os.environ.get("HF_HOME"):
            as_after_setup(self.home)
        return self

    def run(self, *arguments, cwd=None, stdin=b"", code=0, **variables):
        given = list(map(str, arguments)), cwd or self.project, self.environment | variables, stdin
        done = command.run(*given, forks_daemons=self.forks)
        output = (done.stdout if code == 0 else done.stdout + done.stderr).decode()
        assert done.returncode == code, done.stdout.decode() + done.stderr.decode()
        assert b"Traceback" not in done.stderr
        return output

    def in_a_terminal(self, *arguments, keys, after):
        """Presses the next key each time that the command has printed `after`."""
        ours, theirs = os.openpty()
        line, output = [sys.executable, "-m", "backstory", *arguments], ""
        with subprocess.Popen(
            line, stdin=theirs, stdout=subprocess.PIPE, env=self.environment, cwd=self.project
        ) as run:
            for key in keys:
                while after not in (printed := run.stdout.readline().decode()) and printed:
                    output += printed
                eventually(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)
                os.write(ours, key.encode())
            output += run.stdout.read().decode()
        os.close(ours), os.close(theirs)
        return output

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options))

    def items(self, *arguments, cwd=None):
        """Everything in a folder's bank, oldest first, once the daemon has caught up."""
        self.run("wait")
        return self.json("list", "--limit", "100000", *arguments, cwd=cwd)["items"][::-1]

    def texts(self, *arguments, cwd=None):
        return [item["text"] for item in self.items(*arguments, cwd=cwd)]

    def conversation(self, folder=None):
        return Transcript(self.root, folder or self.project)

    def payload(self, event, transcript, **fields):
        where = {
            "session_id": transcript.id,
            "transcript_path": str(transcript.path),
            "cwd": str(transcript.folder),
        }
        return json.dumps({"hook_event_name": event, **where, **fields}).encode()

    def start_hook(self, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(["sh", "-c", self.command], env=self.environment | variables, **pipes)

    def raw_hook(self, payload, **variables):
        process = self.start_hook(**variables)
        output, _ = process.communicate(payload, timeout=30)
        assert process.returncode == 0
        return json.loads(output or "{}")

    def hook(self, event, transcript, variables=None, **fields):
        if self.forks and not self._has_hooked and self.home.environment.exists() and not self.home.endpoint.exists():
            command.start_daemon(self.home.root)
        self._has_hooked = True
        return self.raw_hook(self.payload(event, transcript, **fields), **variables or {})

    def prompt(self, text, transcript=None, **variables):
        """What is injected."""
        reply = self.hook("UserPromptSubmit", transcript or self.conversation(), variables, prompt=text)
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    def notice(self, transcript=None):
        """What the user is shown at a prompt."""
        return self.hook("UserPromptSubmit", transcript or self.conversation(), prompt="hello").get("systemMessage")

    def start(self, transcript=None, source="startup"):
        """The briefing."""
        reply = self.hook("SessionStart", transcript or self.conversation(), source=source)
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    def call(self, tool, transcript=None, error=None, **given):
        """The hook's decision and context for a tool call, or with `error` for its failure."""
        event, failure = ("PostToolUseFailure", {"error": error}) if error else ("PreToolUse", {})
        reply = self.hook(event, transcript or self.conversation(), tool_name=tool, tool_input=given, **failure)
        return reply.get("hookSpecificOutput", {})

    def commit(self, message, **contents):
        for name, content in contents.items():
            (self.project / f"{name}.py").write_text(content, encoding="utf-8")
        git(self.project, "add", "-A")
        git(self.project, "commit", "--quiet", "-m", message)

    def told(self, *turns, folder=None):
        """A finished conversation, stored."""
        transcript = self.conversation(folder)
        for place, text in enumerate(turns):
            (transcript.assistant if place % 2 else transcript.user)(text)
        self.hook("Stop", transcript)
        self.run("wait")
        return transcript

    def serve(self, *arguments, port=None, **variables):
        """A running `backstory serve`, which ends with this world."""
        port, log = port or free_port(), self.root / f"serve-{len(self.servers)}.log"
        process = self.in_the_background(["serve", "--port", str(port), *arguments], self.root, log, **variables)
        self.servers.append(Served(process, port, log))
        return self.servers[-1]

    def in_the_background(self, arguments, cwd, log, **variables):
        """A command that keeps running, and prints to `log`."""
        environment = self.environment | variables
        with log.open("wb") as output:
            if self.forks:
                forked = command.start(arguments, cwd, environment, [os.devnull, log, log], forks_daemons=True)
                return psutil.Process(forked.pid)
            line = [sys.executable, "-m", "backstory", *arguments]
            return psutil.Popen(line, env=environment, stdout=output, stderr=output, cwd=cwd)

    def daemons(self):
        """Only those of this world's own data folder. A daemon works there, in a session of its own."""
        folder = str(self.home.root.resolve())
        return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == folder and _is_a_daemon(one)]

    def kill_daemon(self):
        for daemon in self.daemons():
            with suppress(psutil.NoSuchProcess):
                daemon.kill()
        eventually(lambda: not self.daemons())

    def end(self):
        for server in self.servers:
            server.kill()
        self.kill_daemon()


def _is_a_daemon(process):
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        is_ours = re.search(r"backstory\.daemon|multiprocessing\.forkserver", " ".join(process.cmdline()))
        return bool(is_ours) and os.getsid(process.pid) == process.pid
    return False


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
        process.wait()


def require(program):
    if not shutil.which(program):
        skip_without(f"`{program}` on PATH")


def skip_without(what):
    assert not os.environ.get("CI"), f"CI must provide {what}."
    pytest.skip(f"It needs {what}")


def engine_in(folder):
    """The engine behind `backstory.embedded`, whose parts a test may look at."""
    return owning(Home.find(folder))
