"""Installs what the tests need, and runs them. Arguments go to pytest.

With npm it installs the real agents, and with micromamba PostgreSQL, Node, git and Ollama.
Tests that lack a program are skipped.

With --newest-clients it installs the agents' newest versions apart from the pinned ones, and runs only their tests.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import environment

CACHE = environment.CHECKOUT / ".cache"
# By folder, in the order of PATH. Both versions of OpenCode have a program `opencode`, and the second has `opencode2`.
CLIENTS = {
    "clients": {
        "@anthropic-ai/claude-code": "2.1.358",
        "@openai/codex": "0.177.4",
        "@google/gemini-cli": "0.72.0",
        "@github/copilot": "1.0.102",
        "opencode-ai": "1.19.5",
        "@earendil-works/pi-coding-agent": "1.11.0",
    },
    "opencode2": {"@opencode/cli": "2.2.5"},
}
NEWEST = "--newest-clients"
FROM_CONDA_FORGE = ("postgresql=18", "pgvector", "nodejs=22", "git", "ollama=*=cpu*")


def once(folder, what, command, **variables):
    stamp = folder / "installed.txt"
    if shutil.which(command[0]) and not (stamp.exists() and stamp.read_text(encoding="utf-8") == str(what)):
        print(f"Installing {', '.join(what)}", flush=True)
        if not subprocess.run([*command, *what], stdout=subprocess.DEVNULL, env=os.environ | variables).returncode:
            stamp.write_text(str(what), encoding="utf-8")


def install_programs(conda, clients, temporary, *, newest):
    forge = ["--override-channels", "--channel", "conda-forge"]
    wanted = [one for one in FROM_CONDA_FORGE if not newest or one.startswith("nodejs")]
    once(conda, wanted, ["micromamba", "create", "--quiet", "--yes", "--prefix", conda, *forge])
    quietly = ["--no-audit", "--no-fund", "--no-package-lock", "--loglevel", "error"]
    # OpenCode's installer starts it, and it would make its folders in the real home.
    elsewhere = {f"XDG_{kind}_HOME": temporary for kind in ("CACHE", "CONFIG", "DATA", "STATE")}
    for name, versions in CLIENTS.items():
        packages = [f"{package}@{'latest' if newest else version}" for package, version in versions.items()]
        once(clients / name, packages, ["npm", "install", "--prefix", clients / name, *quietly], **elsewhere)


def show_versions(clients):
    for name, versions in CLIENTS.items():
        for package, pinned in versions.items():
            if not (about := clients / name / "node_modules" / package / "package.json").exists():
                sys.exit(f"{package} could not be installed.")
            print(f"{package} {json.loads(about.read_bytes())['version']} (pinned: {pinned})", flush=True)


newest, arguments = NEWEST in sys.argv, [one for one in sys.argv[1:] if one != NEWEST]
clients = CACHE / "newest" if newest else CACHE
if newest:
    shutil.rmtree(clients, ignore_errors=True)

with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as pool:
    # PostgreSQL will not run as root, and the user that runs it instead may not be able to enter this folder.
    os.chmod(temporary, 0o755)
    conda = (Path(temporary) if os.getuid() == 0 else clients) / "conda"
    folders = [*(clients / name / "node_modules/.bin" for name in CLIENTS), conda / "bin"]
    os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    others = pool.submit(install_programs, conda, clients, temporary, newest=newest)
    programs = environment.install(environment.CHECKOUT / ".venv", "--no-compile", "--editable", ".[dev]")
    others.result()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Only what is imported gets compiled, and it should be once.
    # Many tests wait on other processes, so there is room for one more worker than cores.
    pytest = [programs / "python", "-m", "pytest", "--numprocesses", str(min((os.cpu_count() or 1) + 1, 4))]
    if newest:
        show_versions(clients)
        pytest += ["-m", "real_client"]
    sys.exit(subprocess.run([*pytest, *arguments], cwd=environment.CHECKOUT).returncode)
