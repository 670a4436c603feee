"""Plays Claude Code's part in a conversation, for `demo` and `doctor`."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from backstory import hook
from backstory.core.errors import BackstoryError
from backstory.core.home import Home
from backstory.daemon.client import Client, record_environment


class SimulatedAgent:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._command, self._folder = command, folder
        self._id = str(uuid.uuid4())
        self._transcript = folder / f"{self._id}.jsonl"
        self._environment = {name: value for name, value in os.environ.items() if name not in hook.FORWARDED}
        self.complaints = ""

    def say(self, role: str, text: str | list[dict[str, object]], at: datetime) -> None:
        row = {
            "type": role,
            "uuid": str(uuid.uuid4()),
            "timestamp": at.isoformat(),
            "message": {"role": role, "content": text},
        }
        with self._transcript.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)

    def call(self, tool: str, given: dict[str, str], output: str, at: datetime) -> None:
        name = uuid.uuid4().hex
        self.say("assistant", [{"type": "tool_use", "id": name, "name": tool, "input": given}], at)
        self.say("user", [{"type": "tool_result", "tool_use_id": name, "content": output}], at)

    def stop(self) -> None:
        self._fire("Stop")

    def prompt(self, text: str) -> str:
        """Submits a prompt and returns what the hook injects."""
        return self._fire("UserPromptSubmit", prompt=text)

    def before_call(self, tool: str, given: dict[str, str]) -> str:
        return self._fire("PreToolUse", tool_name=tool, tool_input=given)

    def _fire(self, event: str, **fields: object) -> str:
        where = {"session_id": self._id, "transcript_path": str(self._transcript), "cwd": str(self._folder)}
        payload = json.dumps({"hook_event_name": event, **where, **fields}).encode()
        try:
            done = subprocess.run(self._command, input=payload, capture_output=True, env=self._environment, check=False)
        except OSError as error:
            raise BackstoryError(
                f"{self._command[0]} cannot be run: {error.strerror}. Run `backstory setup`."
            ) from None
        self.complaints = done.stderr.decode(errors="replace").strip()
        return str(json.loads(done.stdout or "{}").get("hookSpecificOutput", {}).get("additionalContext", ""))


@contextmanager
def scratch_home(real: Home) -> Iterator[Home]:
    """Yields an empty data folder with the real one's model and environment, and stops its daemon afterwards."""
    with tempfile.TemporaryDirectory(prefix="backstory-") as temporary:
        record_environment(home := Home(Path(temporary, "data")))
        if real.environment.exists():
            shutil.copy(real.environment, home.environment)
        if real.models.is_dir():
            shutil.copytree(real.models, home.models)
        try:
            yield home
        finally:
            Client(home).stop()
