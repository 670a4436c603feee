"""The daemon's socket, and how long the daemon lives. `hook.exchange` is the other end."""

import hmac
import logging
import os
import secrets
import socket
import threading
import time
from contextlib import suppress

from backstory import hook
from backstory.core import scheduler, system
from backstory.core.errors import BackstoryError
from backstory.core.home import Home, write_atomically
from backstory.daemon import codec
from backstory.daemon.requests import Daemon

log = logging.getLogger(__name__)
LARGEST_HEAD, LARGEST_BODY = 1 << 16, 1 << 26
PEER_SECONDS = 10
TICK_SECONDS = 0.5
# All work is safe to cut off, so this is only a courtesy to requests that are nearly done.
GRACE_SECONDS = 1


class Server:
    def __init__(self, home: Home, daemon: Daemon, build: bytes) -> None:
        self._home, self._daemon, self._build = home, daemon, build
        self._greeting, self._token = (secrets.token_hex(16).encode() for _ in range(2))
        self._ending, self._asked = threading.Event(), threading.Event()
        self._in_hand: set[socket.socket] = set()
        self._last_work = time.monotonic()
        self._listener = system.listen_privately(home.run / "socket")
        where = self._listener.getsockname()
        address = os.fsencode(where if isinstance(where, str) else str(where[1]))
        self._endpoint = b"\n".join([b"%d" % os.getpid(), self._greeting, self._token, address])
        write_atomically(home.endpoint, self._endpoint)

    def run(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()
        self._ending.wait()
        if self._is_listed():
            self._home.endpoint.unlink(missing_ok=True)
        deadline = time.monotonic() + GRACE_SECONDS
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.005)

    def _is_listed(self) -> bool:
        """Tells whether the endpoint is this daemon's. Once the data folder is deleted, nobody can reach it."""
        try:
            return self._home.endpoint.read_bytes() == self._endpoint
        except OSError:
            return False

    def _watch(self) -> None:
        tidied_at = 0.0
        try:
            while self._await_the_next_tick() and self._is_listed():
                if self._daemon.tick() or self._in_hand:
                    self._last_work = time.monotonic()
                elif tidied_at < self._last_work:
                    tidied_at = time.monotonic()
                    system.return_free_memory()
                elif time.monotonic() - self._last_work > self._daemon.idle_seconds:
                    with suppress(BackstoryError):
                        self._daemon.read_transcripts()
                    return
        finally:
            self._ending.set()

    def _await_the_next_tick(self) -> bool:
        """Returns False if the daemon is to end. A request cuts a long pause short."""
        self._asked.clear()
        idle_for = time.monotonic() - self._last_work
        self._asked.wait(min(scheduler.pause_after(idle_for), self._daemon.idle_seconds - idle_for))
        return not self._ending.wait(TICK_SECONDS)

    def _accept(self) -> None:
        while True:
            try:
                link, _ = self._listener.accept()
            except OSError:
                time.sleep(0.01)  # Out of descriptors, for the moment.
                continue
            self._in_hand.add(link)
            threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: socket.socket) -> None:
        try:
            with link:
                link.settimeout(PEER_SECONDS)
                if request := self._receive(link):
                    self._answer(link, *request)
        except Exception:
            log.exception("A request failed")
        finally:
            self._last_work = time.monotonic()
            self._in_hand.discard(link)
            self._asked.set()

    def _receive(self, link: socket.socket) -> tuple[bytes, list[str], bytes] | None:
        with suppress(OSError, ValueError), link.makefile("rb") as stream:
            link.sendall(self._greeting)
            head_size, body_size = int(stream.read(8), 16), int(stream.read(8), 16)
            if 0 < head_size <= LARGEST_HEAD and 0 <= body_size <= LARGEST_BODY:
                token, build, *header = stream.read(head_size).split(b"\0")
                if hmac.compare_digest(token, self._token):
                    return build, [os.fsdecode(field) for field in header], stream.read(body_size)
        return None

    def _answer(self, link: socket.socket, build: bytes, header: list[str], body: bytes) -> None:
        def send(reply: bytes) -> bool:
            try:
                link.sendall(reply + hook.END)
                link.shutdown(socket.SHUT_WR)
            except OSError:
                return False
            return True

        if build != self._build or header == ["stop"] or self._ending.is_set():
            self._ending.set()
            send(hook.RETIRING)
        elif header[0] == "hook":
            variables = dict(field.split("=", 1) for field in header[2:])
            self._daemon.on_hook(header[1], body, variables, send)
        elif header[0] == "call":
            send(hook.DONE + codec.encode(self._call(header[1], body)))
        else:
            send(hook.DONE)

    def _call(self, method: str, body: bytes) -> object:
        try:
            return self._daemon.call(method, *codec.decode(body))
        except BackstoryError as error:
            return error
        except Exception as error:
            log.exception("`%s` failed", method)
            return BackstoryError(f"`{method}` failed with {type(error).__name__}. {self._home.log} has the details.")
