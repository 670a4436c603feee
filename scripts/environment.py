"""Makes a virtual environment that holds this checkout, at the versions in the lock file."""

import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def install(folder, *what):
    """Returns the folder of its programs."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before any installer has checked.
        sys.exit(f"Backstory needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    if not any(programs.glob("pip*")) or not any(python.exists() for python in programs.glob("python*")):
        _run([sys.executable, "-m", "venv", "--clear", folder], "On Debian or Ubuntu, install python3-venv.")
    print(f"Installing into {folder}", flush=True)
    pip = [programs / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    _run([*pip, "--constraint", "requirements.lock", *what], "The error above says why.")
    return programs


def _run(command, remedy):
    if subprocess.run(command, cwd=CHECKOUT).returncode:
        sys.exit(f"The installation failed. {remedy}")
