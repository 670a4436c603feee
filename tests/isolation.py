"""Keeps the tests, and all they start, away from the agents of whoever runs them."""

import atexit
import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
AGENT_FILES = (".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".hindsight", ".local/share/backstory")
AGENT_FILES += (".copilot", ".pi", ".config/opencode", ".local/share/opencode", ".config/Cursor")
KEPT = ("PATH", "TMPDIR", "CI", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
KEPT_PREFIXES = ("HF_HUB_", "HF_HOME", "HF_ENDPOINT", "SSL_CERT_", "OPENBLAS_", "PYTEST_")
FILE_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.chmod"}

IN_MEMORY, ROOM_NEEDED = "/dev/shm", 4 * 2**30

real_homes: set[str] = set()
# For the one test that installs packages.
INSTALLER_VARIABLES = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}


class Trespass(BaseException):
    """Not an Exception, so that no handler in the product can swallow it."""


def enter():
    if real_homes:
        return
    real_homes.update({pwd.getpwuid(os.getuid()).pw_dir, os.path.expanduser("~")})
    for name in list(os.environ):
        if not (name in KEPT or name.startswith(KEPT_PREFIXES) or name.upper().endswith("_PROXY")):
            del os.environ[name]
    # The tests commit many thousand times, and on a disk each commit waits for a flush.
    if "TMPDIR" not in os.environ and _is_roomy(IN_MEMORY):
        os.environ["TMPDIR"] = tempfile.tempdir = IN_MEMORY
    home = tempfile.mkdtemp(prefix="backstory-tests-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ.update(HOME=home, LANG="C.UTF-8", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
    os.environ.setdefault("HF_HOME", str(REPOSITORY / ".cache" / "huggingface"))
    os.environ["NO_PROXY"] = "127.0.0.1"
    sys.addaudithook(_guard)


def _is_roomy(folder):
    """Tells whether a folder can hold all that the tests write, programs included."""
    if not os.access(folder, os.W_OK):
        return False
    return shutil.disk_usage(folder).free > ROOM_NEEDED and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _guard(event, arguments):
    if event in FILE_EVENTS and isinstance(arguments[0], str | os.PathLike):
        path = os.fsdecode(arguments[0]) + "/"
        if path.startswith(tuple(f"{home}/{name}/" for home in real_homes for name in AGENT_FILES)):
            raise Trespass(f"A test touched {path}")
    elif event == "subprocess.Popen":
        environment = arguments[3] or os.environ
        # Without HOME, a program looks up the real one.
        if environment.get("HOME") in (None, *real_homes):
            raise Trespass(f"A test started {arguments[0]} with the real home")
