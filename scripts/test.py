"""Installs what the tests need into `.venv`, and runs them. Arguments go to pytest."""

import subprocess
import sys

import environment

programs = environment.install(environment.CHECKOUT / ".venv", "--editable", ".[dev]")
pytest = [programs / "python", "-m", "pytest", "--numprocesses", "auto", "--maxprocesses", "4"]
sys.exit(subprocess.run([*pytest, *sys.argv[1:]], cwd=environment.CHECKOUT).returncode)
