"""A repository with a long history, a vault with many notes, and the size of an install."""

import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import filler, sets
from benchmarks.timing import Timed, megabytes, spread
from tests.isolation import INSTALLER_VARIABLES
from tests.world import git

COMMITS = NOTES = 10_000
FILES = 2000


def texts(options, count):
    conversations = filler.conversations(sets.read(options.data / "locomo.json"), count // filler.TURNS)
    return (turn.text for turns in conversations for turn in turns)


def briefing(options, _folder):
    with TemporaryDirectory(prefix="bs") as folder, closing(Timed(Path(folder), {}).wired()) as world:
        history = "".join(
            f"commit refs/heads/main\ncommitter T <t@example.com> {1_700_000_000 + 3600 * number} +0000\n"
            f"data <<END\n{text}\nEND\nM 644 inline src/{number % 40}/{number % FILES}.py\ndata <<END\n{number}\nEND\n"
            for number, text in enumerate(texts(options, COMMITS))
        )
        subprocess.run(
            ["git", "fast-import", "--quiet", "--force"], input=history.encode(), cwd=world.project, check=True
        )
        git(world.project, "reset", "--hard")
        world.start()
        world.told("Never mock the database. Now add refunds.", "Refunds work. Next: write their tests.")
        briefed = world.start()
        assert all(part in briefed for part in ("Never mock", "Refunds work", "Branch: main")), briefed
        taken = [world.hook_milliseconds("SessionStart", source="startup") for _ in range(40)]
        print(f"The whole hook, with {COMMITS:,} commits and {FILES:,} files: {spread(taken)}")


def notes(options, _folder):
    with TemporaryDirectory(prefix="bs") as folder, closing(Timed(Path(folder), {}).wired()) as world:
        vault = Path(folder, "vault")
        for number, text in enumerate(texts(options, NOTES)):
            (note := vault / str(number % 100) / f"Note {number}.md").parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"# Topic{number}\n\n{text} See [[Note {number // 2}]].\n", encoding="utf-8")
        for step in ("first reading", "one edit"):
            began = time.perf_counter()
            if step == "first reading":
                world.run("notes", "add", vault)
            else:
                note.write_text("# Otters\n\nOtters hold hands.\n", encoding="utf-8")
            world.daemon.wait_for_vectors(None)
            world.run("wait")
            print(f"{NOTES:,} notes, {step}: {time.perf_counter() - began:.0f} s", flush=True)
        assert "Note 77.md" in world.run("recall", "Topic77") and "hold hands" in world.run("recall", "otters")


def size(_options, _folder):
    """With pip, which also compiles every module. The model is not counted."""
    with TemporaryDirectory() as folder:
        root = Path(__file__).parent.parent
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        command = [Path(folder, "bin", "python"), "-m", "pip", "install", "-q", "-c", root / "requirements.lock", root]
        subprocess.run(command, env=os.environ | INSTALLER_VARIABLES, check=True)
        print(f"Installed: {megabytes(Path(folder, 'lib')):.0f} MB")
