"""Runs `backstory` in a process of its own, forked from one that has done the imports, which are most of its time."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.imported_ahead", __name__])
_STREAMS = {"stdin": "r", "stdout": "w", "stderr": "w"}
_DAEMON, _POPEN = "backstory.daemon", subprocess.Popen


def run(arguments, cwd, environment, stdin, *, forks_daemons):
    with TemporaryDirectory() as folder:
        Path(folder, "stdin").write_bytes(stdin)
        files = [Path(folder, name) for name in _STREAMS]
        (process := start(arguments, cwd, environment, files, forks_daemons=forks_daemons)).join(120)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(one.read_bytes() for one in files[1:]))


def start(arguments, cwd, environment, files, *, forks_daemons):
    """`files` stand for its three streams."""
    (process := _FORKS.Process(target=_main, args=(arguments, cwd, environment, files, forks_daemons))).start()
    return process


def start_daemon(root):
    """Starts it as a hook would, with the recorded environment."""
    (process := _FORKS.Process(target=_await_daemon, args=(str(root),))).start()
    process.join()


def _main(arguments, cwd, environment, files, forks_daemons):
    from backstory.cli.app import main

    _enter(cwd, environment, [os.open(one, os.O_RDWR | os.O_CREAT | os.O_APPEND) for one in files])
    if forks_daemons:
        subprocess.Popen = _Forking
    sys.argv = ["backstory", *arguments]
    main()


def _await_daemon(root):
    from backstory import hook

    subprocess.Popen = _Forking
    hook.await_daemon(root, hook.recorded_environment(root), time.monotonic() + 60)


def _enter(cwd, environment, descriptors):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    os.chdir(cwd)
    for number, (name, mode) in enumerate(_STREAMS.items()):
        os.dup2(descriptors[number], number)
        setattr(sys, name, os.fdopen(number, mode, encoding="utf-8", closefd=False))


class _Forking(_POPEN):
    """Forks where the daemon would get a new interpreter. Every other program starts as usual."""

    def __new__(cls, arguments, **given):
        if _DAEMON not in arguments:
            return super().__new__(cls)
        sys.stdout.flush()  # Otherwise the fork would print it too, and so seem to be ready.
        if pid := os.fork():
            return SimpleNamespace(wait=lambda: os.waitpid(pid, 0))
        try:
            os.setsid()
            _enter(given["cwd"], given["env"], [given["stdin"], given["stdout"], os.open(os.devnull, os.O_WRONLY)])
            os.closerange(len(_STREAMS), os.sysconf("SC_OPEN_MAX"))
            subprocess.Popen, sys.argv = _POPEN, arguments[-2:]
            runpy.run_module(_DAEMON, run_name="__main__")
        finally:
            os._exit(0)
