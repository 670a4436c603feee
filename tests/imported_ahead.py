"""What the process that `tests.command` forks from has loaded. Each fork would otherwise spend a second on it."""

import gc
import importlib
import os
from functools import cache
from pathlib import Path

from backstory.core import system

system.tune_for_recall()

from backstory.memory import embedding  # noqa: E402
from backstory.models import files  # noqa: E402

COMMANDS = ("app", "setup", "forgetting", "recording", "history", "rules", "team", "config", "banks", "log", "learning")
for name in (*(f"cli.{one}" for one in COMMANDS), "cli.memories", "daemon.server", "server.running"):
    importlib.import_module(f"backstory.{name}")

embedding.Embedder = cache(embedding.Embedder)
# The hub's client is not asked, since it would keep this process's variables for every fork.
for folder in Path(os.environ["HF_HOME"]).glob(f"hub/*/snapshots/{files.DEFAULT_REVISION}"):
    embedding.Embedder(files.ModelFiles(folder / files.TOKENIZER, folder / files.WEIGHTS[0]))
gc.freeze()  # A collection would touch every object, and each fork would copy their pages.
