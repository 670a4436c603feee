"""Installs or upgrades Backstory for this user, then runs `backstory setup` with any arguments given."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import environment

# Outside the checkout, so that the hooks outlive it.
programs = environment.install(Path.home() / ".local" / "lib" / "backstory", ".")
program, link = programs / "backstory", Path.home() / ".local" / "bin" / "backstory"
if os.name == "posix" and not os.path.lexists(link):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(program)
# The plugin brings its own hooks.
code = subprocess.run(
    [program, *(["adopt"] if "--for-the-plugin" in sys.argv else ["setup", *sys.argv[1:]])]
).returncode
found = shutil.which("backstory")
if not found or Path(found).resolve().parent != programs.resolve():
    folder = link.parent if link.resolve() == program.resolve() else programs
    print(f"\nTo use the `backstory` command, put {folder} on your PATH.")
sys.exit(code)
