"""Replays a real history through the hooks' own path.

Conversations go one after another, so where two overlapped, the later one sees all of the earlier.
"""

import json
import pickle
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from backstory.core.home import Home
from backstory.hosts import edits
from backstory.memory import embedding
from backstory.memory.drafts import drafted
from backstory.memory.encoding import encoded
from backstory.memory.engine import owning
from benchmarks import filler
from tests.desk import Desk

WIRED_TOOLS = ("Bash", "Edit", "MultiEdit", "Write", "Read")


class Replay:
    def __init__(self, history):
        self.history, self.name = history, Path(history["folder"]).name
        self.now, self.desk = datetime.fromtimestamp(0, UTC), None
        self.given = {}  # For each prompt's id, its block and its conversation's briefing.
        self.calls, self.notes = Counter(), []  # How many tool calls there were of each kind, and what they were told.

    def precede_with(self, conversations):
        """Other work in the same bank, all of it before the history."""
        # The project must claim its bank first, or it would find the name taken and get an empty bank.
        assert self.desk.agents.scope(str(self.desk.project)).bank == self.name
        earlier = filler.LAST_DAY - datetime.fromisoformat(self.history["conversations"][0]["turns"][0]["at"])
        with self.desk.memory.together():
            for place, turns in enumerate(conversations):
                turns = tuple(replace(turn, at=turn.at - earlier - timedelta(days=1)) for turn in turns)
                self.desk.memory.intake.append(self.name, f"filler-{place}", [drafted(one, one.at) for one in turns])
        self.desk.memory.intake.refresh(self.name)
        self.desk.memory.embedding.wait(None)

    def store(self):
        """All of it at once, as an import does."""
        paths = [self._converse(one["turns"], is_live=False, with_calls=False) for one in self.history["conversations"]]
        self.desk.agents.recorder.import_transcripts("claude-code", paths, {})
        self.desk.memory.embedding.wait(None)

    def run(self, *, with_calls=True):
        for conversation in self.history["conversations"]:
            self._converse(conversation["turns"], is_live=True, with_calls=with_calls)
            self.finished()

    def finished(self):
        """After each conversation."""

    def ask(self, turn, transcript):
        return self.desk.prompt(turn["text"], transcript)

    def _converse(self, turns, *, is_live, with_calls):
        desk, briefing = self.desk, None
        transcript = desk.conversation(conversation_id(number_of(turns)))
        for turn in turns:
            self.now = transcript.at = datetime.fromisoformat(turn["at"])
            for tool in turn.get("tools", ()):
                self._call(tool, transcript, with_calls)
            if "id" in turn and is_live:
                if transcript.path.exists():
                    desk.stored(transcript)
                transcript.branch = turn.get("branch") or "main"
                (desk.project / ".git/HEAD").write_text(f"ref: refs/heads/{transcript.branch}\n", encoding="utf-8")
                briefing = desk.start(transcript) if briefing is None else briefing
                self.given[turn["id"]] = {"block": self.ask(turn, transcript), "briefing": briefing}
            if turn["text"]:
                (transcript.user if turn["role"] == "user" else transcript.assistant)(turn["text"])
        return str((desk.stored(transcript) if is_live else transcript).path)

    def _call(self, tool, transcript, is_hooked):
        given = json.loads(json.dumps(tool["input"]).replace(self.history["folder"], str(self.desk.project)))
        name, output, has_failed = tool["name"], tool.get("output", ""), tool.get("error", False)
        if is_hooked and name in WIRED_TOOLS:
            self._note(name, given, self.desk.call(name, transcript, **given))
            if has_failed and name == "Bash":
                self._note("failure", output, self.desk.failure(given["command"], output, transcript))
        transcript.call(name, **given).result(output, has_failed)

    def _note(self, kind, about, note):
        self.calls[kind] += 1
        self.notes += [{"kind": kind, "about": about, "note": note}] * bool(note)


@contextmanager
def replaying(path, folder, kind=Replay):
    """In a home of its own. Only the vectors are kept in `folder`."""
    replay = kind(json.loads(path.read_bytes()))
    with (
        TemporaryDirectory(dir=folder) as home,
        vectors_kept(folder / f"{path.stem}.vectors"),
        owning(Home(Path(home, "data")), lambda: replay.now) as memory,
    ):
        replay.desk = Desk(memory, Path(home), replay.name)
        yield replay


def write_the_code(history, project):
    """Builds a stand-in for the checkout: each file has the lines that the history's edits left in it."""
    files, turns = {}, (turn for one in history["conversations"] for turn in one["turns"])
    for tool in (tool for turn in turns for tool in turn.get("tools", ()) if not tool.get("error")):
        name = str(tool["input"].get("file_path", "")).removeprefix(f"{history['folder']}/")
        if tool["name"] in ("Edit", "MultiEdit", "Write") and not name.startswith(("/", ".git/")):
            before, after = (text.split("\n") for text in edits.in_a_call(tool["input"])[:2])
            kept = files.get(name, []) * (tool["name"] != "Write")
            files[name] = [*(line for line in kept if line not in before), *after]
    for name, lines in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("\n".join(lines), encoding="utf-8")


def number_of(turns):
    return next(turn["id"] for turn in turns if "id" in turn).partition(".")[0]


def conversation_id(number):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, number))


@contextmanager
def vectors_kept(path):
    """Embedding is most of a replay's time, and gives the same bytes each time."""
    known = pickle.loads(path.read_bytes()) if path.exists() else {}
    count = len(known)

    def remembered(embedder, text, entities):
        if (key := (text, tuple(entities))) not in known:
            known[key] = encoded(embedder, text, tuple(entities))
        return known[key]

    with patch.object(embedding, "encoded", remembered):
        yield
    if len(known) > count:
        path.write_bytes(pickle.dumps(known))
