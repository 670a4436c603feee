"""The real parts: each member's memory and sharing, the server's application, and a network that can fail."""

import os
import re
import shutil
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from unittest.mock import patch

import httpx2
from starlette.testclient import TestClient

from backstory.core import network, settings
from backstory.core.access import Access
from backstory.core.home import Home
from backstory.core.settings import DEFAULT_MODEL
from backstory.hosts.base import Event
from backstory.hosts.known import HOSTS
from backstory.memory.engine import LocalEngine
from backstory.server.app import application
from backstory.server.guard import Policy, digest
from backstory.service.agents import Agents
from backstory.service.operations import Service
from backstory.storage import transcripts
from backstory.sync.sharing import Sharing
from tests import talks
from tests.world import as_after_setup

BANK, NAMES = "shop", ("ada", "bob")
MOST_REQUESTS = 3000
_WORD = re.compile(rb"zq[b-w]{7}x")


def words_in(data):
    """Each text has one such word, which no other has."""
    return [word.decode() for word in _WORD.findall(data if isinstance(data, bytes) else data.encode())]


class Site:
    """A data folder, and the memory that is open in it."""

    def __init__(self, folder):
        self.folder, self.home, self.skew = folder, Home(folder / "data"), timedelta()
        self.home.prepare()
        as_after_setup(self.home)
        self.open()

    def open(self):
        self.home.prepare()
        self.memory = LocalEngine(self.home, DEFAULT_MODEL, clock=lambda: datetime.now(UTC) + self.skew)

    def close(self):
        self.memory.close()

    @contextmanager
    def stopped(self):
        self.close()
        yield
        self.open()

    def memories(self):
        return self.memory.list_memories(BANK, limit=9999).items

    def rules(self):
        return self.memory.rulebook.rules([BANK])

    def words_on_disk(self):
        """A damaged file that was set aside is the one place where an erased word may stay."""
        for _ in range(20):
            try:
                files = [one for one in self.home.root.rglob("*") if one.is_file() and "damaged-" not in one.name]
                return {word: file.name for file in files for word in words_in(file.read_bytes())}
            except FileNotFoundError:
                continue  # An index or a backup was being replaced.
        raise AssertionError("The data folder never came to rest.")


class Member(Site):
    def __init__(self, folder, name):
        self.name, self.project = name, folder / BANK
        self.project.mkdir(parents=True)
        super().__init__(folder)
        settings.name_server(self.home.settings, "team", "http://127.0.0.1", name)
        self.agents.scope(str(self.project))

    def open(self):
        super().open()
        self.agents = Agents(self.memory)
        self.sync, self.recorder = self.agents.sync, self.agents.recorder

    @contextmanager
    def at_work(self):
        """With its own clock, and its own place for Claude Code's transcripts."""
        talks.skew.set(self.skew)
        with patch.dict(os.environ, CLAUDE_CONFIG_DIR=str(self.folder)):
            yield
        talks.skew.set(timedelta())

    def follow(self, talk):
        event = Event(kind="stop", name="Stop", conversation=talk.id, transcript=talk.path, folder=self.project)
        transcript = self.recorder.registration.after(HOSTS[talk.host], event, settings.load(self.home.settings))
        self.memory.write(transcripts.save, transcript)
        self.recorder.catch_up()


class Server(Site):
    def __init__(self, folder):
        self.app = None
        super().__init__(folder)

    def open(self):
        super().open()
        self.memory.feed.name_the_server()
        if self.app:
            self.app.state.service = Service(self.memory)

    def replace_by(self, copy):
        """None: it comes back empty."""
        with self.stopped():
            shutil.rmtree(self.home.root)
            if copy:
                shutil.copytree(copy, self.home.root)
            else:
                self.home.prepare()
                as_after_setup(self.home)


class _Once:
    """Making the application takes longer than a run, so each run puts its own service into the same one."""

    guard = None


@cache
def _tokens():
    return {digest(name): Access(name=name) for name in NAMES}


@contextmanager
def staged(folder, chance, on_sending):
    """Yields the server and its members. `on_sending` sees the name and the body of all that would write there."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(Sharing, "_round", lambda _: None))
        stack.callback((server := Server(folder / "server")).close)
        _Once.guard = _Once.guard or application(Service(server.memory), Policy(hosts=None, stored=_tokens().get))
        server.app, server.loss = _Once.guard._app, 0
        server.app.state.service, client = Service(server.memory), TestClient(_Once.guard)

        requests = count()

        def handle(request):
            assert next(requests) < MOST_REQUESTS, "Syncing never ends."
            if request.method != "GET" and not request.url.path.endswith("/missing"):
                on_sending(request.headers["authorization"].split()[1], request.content)
            if chance.random() < server.loss:
                raise httpx2.ConnectError("lost")
            sent = {"content": request.content, "headers": dict(request.headers)}
            reply = client.request(request.method, str(request.url), **sent)
            if chance.random() < server.loss:
                raise httpx2.ReadError("lost")
            return httpx2.Response(reply.status_code, content=reply.content)

        def connect(**given):
            return httpx2.Client(transport=httpx2.MockTransport(handle), **given)

        stack.enter_context(patch.object(network, "client", connect))
        members = []
        for name in NAMES:
            members.append(Member(folder / name, name))
            stack.callback(members[-1].close)
        yield server, members
