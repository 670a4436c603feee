"""Reads a shell command line far enough to tell which programs it runs, with what, and where.

Nothing here runs a command or looks at a file.
"""

from backstory.text.shell.invocations import commands, located
from backstory.text.shell.matching import folders_running, runs

__all__ = ["commands", "folders_running", "located", "runs"]
