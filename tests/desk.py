"""An agent's events, answered as the daemon answers them, but in this process."""

import difflib

from backstory.core import settings
from backstory.hosts.known import HOSTS
from backstory.service.agents import Agents
from tests.transcripts import Transcript
from tests.world import git

HOST = HOSTS["claude-code"]


class Desk:
    def __init__(self, memory, folder, name="shop"):
        self.memory, self.folder, self.project = memory, folder, folder / name
        self.agents = Agents(memory)
        git(self.project, "init", "-b", "main")

    def conversation(self, conversation=None):
        return Transcript(self.folder, self.project, conversation)

    def event(self, name, transcript=None, **fields):
        """What the agent is given."""
        transcript = transcript or self.conversation()
        where = {"session_id": transcript.id, "transcript_path": str(transcript.path), "cwd": str(self.project)}
        event = HOST.event({"hook_event_name": name, **where, **fields}, {})
        with self.agents.answering(HOST, event, settings.load(self.memory.home.settings), "UTC") as answer:
            answer.has_arrived = True
        return answer.advice.text

    def stored(self, transcript):
        self.event("Stop", transcript)
        self.agents.recorder._look(str(transcript.path))
        self.memory.embedding.wait(None)
        return transcript

    def told(self, *turns, at=None):
        transcript = self.conversation()
        transcript.at = at
        for place, text in enumerate(turns):
            (transcript.assistant if place % 2 else transcript.user)(text)
        return self.stored(transcript)

    def edit(self, transcript, file, old, new):
        """Edits a file of the project, as Claude Code does and records it."""
        path = self.project / file
        before = path.read_text(encoding="utf-8") if path.exists() else ""
        path.write_text(after := before.replace(old, new) if old else before + new, encoding="utf-8")
        lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
        transcript.call("Edit", file_path=str(path), old_string=old, new_string=new)
        return transcript.result(toolUseResult={"structuredPatch": [{"lines": lines}]})

    def exchanges(self, transcript):
        return self.memory.history.conversation(self.project.name, self.stored(transcript).id)

    def start(self, transcript=None):
        return self.event("SessionStart", transcript, source="startup")

    def prompt(self, text, transcript=None):
        return self.event("UserPromptSubmit", transcript, prompt=text)

    def call(self, tool, transcript=None, /, **given):
        return self.event("PreToolUse", transcript, tool_name=tool, tool_input=given)

    def failure(self, command, error, transcript=None):
        return self.event(
            "PostToolUseFailure", transcript, tool_name="Bash", tool_input={"command": command}, error=error
        )
