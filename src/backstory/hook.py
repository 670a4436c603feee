"""The hook client, which `run_hook.py` starts.

It passes stdin to the daemon and prints the reply. It runs on every prompt, so it imports nothing of
ours, and little else until it finds no daemon.

The data folder is an argument because a repository can set a hook's environment.
"""

import _socket
import _thread
import os
import sys
import time

RUN, ENDPOINT, ENVIRONMENT, NOTES, NOTICES = "run", "endpoint", "environment.json", "notes", "notices"
# These take a note that the data folder cannot. The first outlasts a restart; the second is never on a full disk.
SPARE_ROOTS = ("/var/tmp", "/dev/shm")
DENYING = "denying"
FAILURES, START = "failures", "start"  # The file with the reason why the last daemon could not start.
# With less than this free, a disk that still takes a small file may be why a daemon fails.
ROOM_BYTES, ROOM_FILES = 4_000_000, 50
# The first byte of a reply. LATER: keep a note of the event. RETIRING: start another daemon.
DONE, LATER, RETIRING = b"+", b"~", b"-"
END = b"\0"  # Its last byte, which a reply lacks if the daemon died while sending it.
# Set in the daemon, and so in whatever it starts, where hooks must do nothing.
INTERNAL = "BACKSTORY_INTERNAL"
# The promise is 1 s and 4 s, the interpreter's start included.
WARM_SECONDS, COLD_SECONDS = 0.85, 3.7
# A denial is worth nearly all of the 10 s that the host allows.
FALLBACK_SECONDS = 9
# What the fallback is left to tell the user, if the start is likely to fail.
NOTICE_SECONDS = 1.3
STALE_CLAIM_SECONDS = 60
# On Windows: a hidden console and a process group of its own, so that it outlives the one that started it.
OWN_CONSOLE = 0x08000000 | 0x00000200
# These never include the prompt or an answer, which are not redacted yet.
NOTED_FIELDS = (
    "hook_event_name",
    "session_id",
    "transcript_path",
    "cwd",
    "source",
    "conversation_id",
    "cursor_version",
    "workspace_roots",
)
FORWARDED = (
    "CLAUDE_PROJECT_DIR",
    "TZ",
    "BACKSTORY_AUTO_RECALL",
    "BACKSTORY_AUTO_RETAIN",
    "BACKSTORY_DEBUG",
    "BACKSTORY_RECALL_BUDGET",
    "BACKSTORY_RECALL_MAX_TOKENS",
    "BACKSTORY_RECALL_TYPES",
    "BACKSTORY_RETAIN_TOOL_CALLS",
)


def build() -> bytes:
    """Returns a name for this installation. It changes with an upgrade, which retires the daemon."""
    package = os.path.join(os.path.dirname(os.path.realpath(__file__)), "__init__.py")
    found = os.stat(package)
    return b"%d:%d:%d" % (found.st_ino, found.st_size, found.st_mtime_ns)


def forwarded() -> dict[str, str]:
    return {name: os.environ[name] for name in FORWARDED if os.environ.get(name)}


def exchange(home: str, header: list[str], body: bytes, deadline: float | None) -> bytes | None:
    """Sends a request and returns the reply: None if no daemon takes the request, empty if it died or hangs."""
    try:
        with open(os.path.join(home, RUN, ENDPOINT), "rb") as file:
            _pid, greeting, token, address = file.read().split(b"\n", 3)
        link = _socket.socket(_socket.AF_INET if address.isdigit() else _socket.AF_UNIX)
    except (OSError, ValueError):
        return None

    def timed() -> _socket.socket:
        link.settimeout(None if deadline is None else max(deadline - time.monotonic(), 0.001))
        return link

    sent = False
    try:
        timed().connect(("127.0.0.1", int(address)) if address.isdigit() else address)
        # The daemon speaks first: a dead one's port may belong to a stranger by now.
        link.settimeout(link.gettimeout() or 10)
        if link.recv(len(greeting)) != greeting:
            return None
        head = b"\0".join([token, build(), *map(os.fsencode, header)])
        timed().sendall(b"%08x%08x" % (len(head), len(body)) + head + body)
        sent = True
        reply = b"".join(iter(lambda: timed().recv(1 << 16), b""))
        return None if reply[:1] == RETIRING else reply[:-1] if reply.endswith(END) else b""
    except OSError as error:
        return b"" if sent or isinstance(error, TimeoutError) else None
    finally:
        link.close()


def claim_start(home: str) -> int | None:
    """Returns a descriptor that holds the right to start the daemon, or None if another process has it."""
    os.makedirs(os.path.join(home, RUN), mode=0o700, exist_ok=True)
    path = os.path.join(home, RUN, "start.lock")
    if sys.platform == "win32":
        # A lock would not pass to the daemon there. This file exists until its last handle is closed.
        try:
            if os.path.exists(path) and time.time() - os.path.getmtime(path) > STALE_CLAIM_SECONDS:
                os.unlink(path)  # A power cut left it.
            return os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR | os.O_TEMPORARY)
        except (FileExistsError, FileNotFoundError, PermissionError):
            return None
    import fcntl

    claim = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(claim)
        return None
    return claim


def start_daemon(home: str, environment: dict[str, str]) -> int | None:
    """Starts a daemon and returns a pipe that closes once it is ready or dead, or None if there is one already."""
    if (claim := claim_start(home)) is None:
        return None
    try:
        # One may have become ready since we last asked.
        if exchange(home, ["ping"], b"", time.monotonic() + WARM_SECONDS):
            return None
        import subprocess

        ready, announce = os.pipe()
        # As its stdin the claim passes to the daemon, which drops it, and stdout, when it is ready.
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", "backstory.daemon", home],
            stdin=claim,
            stdout=announce,
            stderr=subprocess.DEVNULL,
            cwd=home,
            env={**environment, INTERNAL: "1", "MALLOC_ARENA_MAX": "2"},
            start_new_session=True,
            creationflags=OWN_CONSOLE if sys.platform == "win32" else 0,
        )
        os.close(announce)
        _thread.start_new_thread(daemon.wait, ())
        return ready
    finally:
        os.close(claim)


def await_daemon(home: str, environment: dict[str, str], deadline: float) -> bool:
    """Tells whether a daemon answers by the deadline. It starts at most one."""
    started = False
    settled: list[bool] = []

    def watch(pipe: int) -> None:
        os.read(pipe, 1)
        os.close(pipe)
        settled.append(True)

    while True:
        last_try = bool(settled)
        if exchange(home, ["ping"], b"", deadline):
            return True
        if not started and (pipe := start_daemon(home, environment)) is not None:
            started = True
            _thread.start_new_thread(watch, (pipe,))
        if last_try or time.monotonic() >= deadline:
            return False
        time.sleep(0.01)


def _spare_folders(home: str, kind: str) -> list[str]:
    import zlib

    if sys.platform == "win32":
        return []
    return [f"{root}/backstory-{os.getuid()}-{zlib.crc32(os.fsencode(home)):08x}-{kind}" for root in SPARE_ROOTS]


def _is_private(folder: str) -> bool:
    """Tells whether a folder is this user's alone, since anyone could have made one of that name."""
    return os.path.lexists(folder) and (found := os.lstat(folder)).st_uid == os.getuid() and found.st_mode == 0o40700


def left_in(home: str, kind: str) -> list[str]:
    """Returns the folders in which `leave` may have left something."""
    return [os.path.join(home, RUN, kind), *filter(_is_private, _spare_folders(home, kind))]


def leave(home: str, kind: str, name: str, content: bytes) -> bool:
    """Saves a file, and returns whether the data folder took it.

    If not, the content becomes the target of a link in a spare folder, which no limit on a file's size stops.
    """
    path = os.path.join(home, RUN, kind, name)
    draft = f"{path}.{os.getpid()}.{_thread.get_ident()}"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, path)
        return True
    except OSError:
        from contextlib import suppress

        with suppress(OSError):
            os.unlink(draft)
    for folder in _spare_folders(home, kind):
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
            if _is_private(folder):
                os.symlink(os.fsdecode(content), os.path.join(folder, name))
                break
        except OSError:
            pass
    return False


def shortage(home: str) -> str | None:
    """Says what is so nearly used up that a daemon may fail for want of it."""
    if sys.platform == "win32":
        return None
    import resource

    try:
        disk, database = os.statvfs(home), os.path.join(home, "memory.db")
        size = os.path.getsize(database) if os.path.exists(database) else 0
    except OSError:
        return None
    if disk.f_blocks and (free := disk.f_bavail * disk.f_frsize) < ROOM_BYTES:
        return f"only {free // 1024:,} KB are free"
    if disk.f_files and disk.f_favail < ROOM_FILES:
        return f"only {disk.f_favail} more files fit"
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return f"a file may have only {limit // 1024:,} KB" if 0 <= limit < size + ROOM_BYTES else None


def _may_fail_to_start(home: str) -> bool:
    return bool(shortage(home)) or any(os.path.lexists(os.path.join(one, START)) for one in left_in(home, FAILURES))


def keep_note(home: str, host: str, event: dict[str, object], variables: dict[str, str]) -> bool:
    import json
    import zlib

    fields = {name: event[name] for name in NOTED_FIELDS if isinstance(event.get(name), (str, list))}
    note = json.dumps({"host": host, "event": fields, "variables": variables}).encode()
    # Named for its content, so that weeks without a daemon leave a few files per conversation.
    return leave(home, NOTES, f"{zlib.crc32(note):08x}{zlib.adler32(note):08x}.json", note)


def recorded_environment(home: str) -> dict[str, str]:
    import json

    try:
        with open(os.path.join(home, RUN, ENVIRONMENT), "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {"PATH": os.defpath}


def fallback(home: str, host: str, payload: bytes, deadline: float) -> bytes:
    import subprocess

    command = [sys.executable, "-P", "-X", "utf8", "-m", "backstory.daemon.hook_fallback", host, home]
    environment = {**recorded_environment(home), **forwarded(), INTERNAL: "1"}
    try:
        done = subprocess.run(
            command, input=payload, capture_output=True, env=environment, timeout=deadline - time.monotonic()
        )
    except subprocess.TimeoutExpired as late:
        return DONE + (late.stdout or b"")  # What it has printed may count as told already.
    return DONE + done.stdout


def recover(home: str, header: list[str], payload: bytes, reply: bytes | None, began: float) -> bytes | None:
    """Returns the best reply that can be had after the quick attempt has failed."""
    import json

    os.umask(0o077)
    host, event = header[1], json.loads(payload)
    is_writable = keep_note(home, host, event, forwarded())
    if reply:
        return reply
    sys.path.append(os.path.join(os.path.dirname(__file__), "hosts"))
    events = __import__("events")
    wanted = events.WAITING.get(host, {}).get(event.get("hook_event_name"))
    is_guarded = wanted == events.DENIAL and os.path.exists(os.path.join(home, DENYING))
    is_prompt = wanted == events.MEMORIES
    hung = reply == b"" and time.monotonic() >= began + WARM_SECONDS
    patience = COLD_SECONDS - (NOTICE_SECONDS if is_prompt and _may_fail_to_start(home) else 0)
    try:
        if hung or not is_writable:
            pass
        elif not (is_guarded or is_prompt or wanted == events.BRIEFING):
            start_daemon(home, recorded_environment(home))
        elif await_daemon(home, recorded_environment(home), began + patience):
            reply = exchange(home, header, payload, began + COLD_SECONDS)
    except OSError:
        pass  # The fallback finds out why.
    has_time = not hung and time.monotonic() < began + COLD_SECONDS - WARM_SECONDS
    return (
        fallback(home, host, payload, began + (FALLBACK_SECONDS if is_guarded else COLD_SECONDS))
        if not reply and (is_guarded or (is_prompt and has_time))
        else reply
    )


def read_payload() -> bytes:
    finished = _thread.allocate_lock()
    finished.acquire()
    # A host that never closes stdin must not keep us waiting.
    _thread.start_new_thread(lambda: finished.acquire(timeout=WARM_SECONDS) or os._exit(0), ())
    payload = sys.stdin.buffer.read()
    finished.release()
    return payload


def main(host: str, home: str) -> None:
    began = time.monotonic()
    payload = read_payload()
    if os.environ.get(INTERNAL):
        return
    header = ["hook", host, *(f"{name}={value}" for name, value in forwarded().items())]
    reply = exchange(home, header, payload, began + WARM_SECONDS)
    if not reply or reply[:1] != DONE:
        reply = recover(home, header, payload, reply, began)
    sys.stdout.buffer.write((reply or b"")[1:])
    sys.stdout.buffer.flush()
