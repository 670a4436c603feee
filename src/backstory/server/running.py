"""Runs the server: for a team on PostgreSQL, or in the daemon's place on this machine's own data."""

import json
import logging
import multiprocessing
import os
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

import uvicorn
from starlette.types import ASGIApp

from backstory import hook
from backstory.core import settings, system
from backstory.core.errors import BackstoryError
from backstory.core.home import Home, write_atomically
from backstory.daemon.client import Client
from backstory.daemon.requests import Daemon
from backstory.daemon.server import Server
from backstory.server.app import application
from backstory.server.guard import LOOPBACK, Policy
from backstory.service.operations import Service, on_postgresql
from backstory.text.redact import redact

log = logging.getLogger("backstory")


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", None)
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = record.msg if fields else redact(super().format(record))
        return json.dumps({"time": when, "level": record.levelname, "message": message, **(fields or {})})


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        raise BackstoryError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
            timeout_keep_alive=75,
        )
    )


def serve(home: Home, host: str, port: int, names: Sequence[str], no_auth: bool, workers: int) -> None:
    if no_auth and (host not in LOOPBACK or names):
        raise BackstoryError("--no-auth is only for this machine. Leave it out, or leave out --host and --allow-host.")
    if workers > 1 and not os.environ.get("BACKSTORY_DATABASE_URL"):
        raise BackstoryError("Only one process can own a SQLite database. Set BACKSTORY_DATABASE_URL to use --workers.")
    with listen(host, port) as listener:
        _answer(
            home, listener, (*LOOPBACK, *map(str.lower, names)) if host in LOOPBACK or names else None, no_auth, workers
        )


def _answer(home: Home, listener: socket.socket, hosts: Sequence[str] | None, no_auth: bool, workers: int) -> None:
    """Serves as one of the `workers`, and starts the others. Each is a replica on the same socket."""
    handler = logging.StreamHandler()
    handler.setFormatter(_AsJson())
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.INFO)
    system.keep_new_files_private()
    with ExitStack() as stack:
        service, run_beside = _open(home, stack)
        token = os.environ.get("BACKSTORY_API_TOKEN", "").strip() or None
        if not (no_auth or token or service.tokens()):
            write_atomically(home.token, service.create_token("")[1].encode() + b"\n")
        if not (no_auth or token) and home.token.exists():
            log.info("The first token is in %s", home.token)
        policy = Policy(hosts=hosts, stored=service.access_for, operator_token=token, open_to_all=no_auth)
        server = http_server(application(service, policy))

        def end_with_what_runs_beside() -> None:
            run_beside()
            server.should_exit = True

        threading.Thread(target=end_with_what_runs_beside, daemon=True).start()
        service.load_embedder()
        for _ in range(workers - 1):
            given = (home, listener, hosts, no_auth)
            multiprocessing.get_context("spawn").Process(target=_work, args=given, daemon=True).start()
        log.info("Listening on http://%s:%d, with the web page at /ui/", *listener.getsockname()[:2])
        server.run([listener])


def _work(home: Home, listener: socket.socket, hosts: Sequence[str] | None, no_auth: bool) -> None:
    system.tune_for_recall()
    _answer(home, listener, hosts, no_auth, 1)


def _open(home: Home, stack: ExitStack) -> tuple[Service, Callable[[], object]]:
    """Returns the service, and a function that blocks until the server should end."""
    llm = settings.llm_from_variables(os.environ)
    if url := os.environ.get("BACKSTORY_DATABASE_URL"):
        parent, service = (
            multiprocessing.parent_process(),
            stack.enter_context(on_postgresql(home, url, llm, works=True)),
        )
        return service, parent.join if parent else threading.Event().wait
    if Client(home).is_served():
        raise BackstoryError(f"Another `backstory serve` is using {home.root}. Stop it, or set BACKSTORY_HOME.")
    # While this claim is held, no hook starts a daemon.
    home.prepare()
    Client(home).stop()
    claim = hook.claim_start(str(home.root))
    stack.enter_context(home.owned(5))
    daemon = Daemon(home, llm=llm, stays=True)
    daemon.start()
    stack.callback(daemon.close)
    socket_server = Server(home, daemon, hook.build())
    write_atomically(home.serving, home.endpoint.read_bytes())
    if claim is not None:
        os.close(claim)
    return daemon.service, socket_server.run
