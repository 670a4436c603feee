"""Calls that differ between operating systems. The hook, which can import nothing, has its own few."""

import ctypes
import gc
import os
import platform
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

BACKGROUND_NICENESS = 10


def keep_new_files_private() -> None:
    os.umask(0o077)


def flush_to_disk(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Some file systems have only the weaker call.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    os.fsync(descriptor)


def flush_folder(folder: Path) -> None:
    """Flushes a folder to disk, so that a rename in it survives a power cut."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            flush_to_disk(descriptor)
        finally:
            os.close(descriptor)


def read_start(descriptor: int, count: int) -> bytes:
    if sys.platform == "win32":
        os.lseek(descriptor, 0, os.SEEK_SET)
        return os.read(descriptor, count)
    return os.pread(descriptor, count, 0)


def run_this_thread_in_background() -> None:
    """Lowers this thread's priority on Linux, the only system that gives each thread its own."""
    if sys.platform == "linux":
        with suppress(PermissionError):  # The process is nicer than that already.
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), BACKGROUND_NICENESS)


def listen_privately(path: Path) -> socket.socket:
    """Listens on a Unix socket, or on a loopback port where there are none or the path is too long for one."""
    if sys.platform != "win32":
        path.unlink(missing_ok=True)
        with suppress(OSError):
            return socket.create_server(str(path), family=socket.AF_UNIX, backlog=128)
    return socket.create_server(("127.0.0.1", 0), backlog=128)


def kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)


def return_free_memory() -> None:
    """Asks glibc to release freed memory. It otherwise keeps what an import freed, a third of the daemon's size."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def tune_for_recall() -> None:
    """Tunes the process for quick recalls. Call it before NumPy is loaded."""
    # Our matrices are small: more threads would only cost memory and spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # A recall gives up the interpreter at every query, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0005)
    # Few of our objects are in cycles, and a search for them stalls whichever prompt it falls on.
    gc.set_threshold(20_000, 20, 20)
