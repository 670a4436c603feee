"""How tool calls become steps, the same for every host."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from backstory.core.records import ASSISTANT, SUBAGENT, USER, Kind, Step, Turn
from backstory.hosts.base import Entry, Fork, Said
from backstory.hosts.edits import Change
from backstory.text import checks, shell, steps
from backstory.text.clean import clean, clean_ends
from backstory.text.passages import PASSAGE_CHARACTERS
from backstory.text.speakers import users_part

COMMAND_CHARACTERS, LONGEST_ERROR = PASSAGE_CHARACTERS - 10, 20_000
_OUR_COMMAND = re.compile(
    r"(?:^|[\s;&|(/`])backstory +(?:retain|recall|context|list|show|edit|forget|primer|rule|reflect|page|log|memory)\b"
)
_COMMITTED = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.+)", re.MULTILINE)
_MESSAGE = re.compile(r"""(?:-[a-z]*m|--message)[ =]*(?:"\$\(cat <<-?\s*\S+\s*|["'])?([^\n"']+)""")
_NOT_COMMITTED = re.compile(
    r"nothing (?:added )?to commit|no changes added|hook.{0,20}(?:failed|exited)|^fatal:", re.MULTILINE
)
_OUR_TOOL = re.compile(r"mcp__(?:plugin_backstory_\w+?|backstory)__")


class Calls:
    """Tool calls that await their results."""

    def __init__(self) -> None:
        self._begun: dict[str, tuple[int, str, Any]] = {}

    def begin(self, call_id: str, offset: int, tool: str, given: Any) -> None:
        self._begun[call_id] = offset, tool, given

    def end(self, call_id: str) -> tuple[str, Any] | None:
        return call[1:] if (call := self._begun.pop(call_id, None)) else None

    def since(self, other: int | None = None) -> int | None:
        """Returns the offset of the earliest waiting call, or `other` if that is earlier."""
        return min([*(call[0] for call in self._begun.values()), *([] if other is None else [other])], default=None)


def is_ours(tool: str, command: str) -> bool:
    """Tells whether a call is to Backstory. Such calls and their results hold memories, which are stored already."""
    return bool(_OUR_TOOL.match(tool) or _OUR_COMMAND.search(command))


def said(speaker: str, text: str, identity: str, at: str | None, kind: Kind = "message", **more: Any) -> Said:
    """Makes a turn. `identity` must be the same each time that this turn is read, and no other turn's."""
    key = hashlib.blake2b(identity.encode(errors="replace"), digest_size=16).hexdigest()
    text = users_part(text) if speaker == USER else text
    return Said(Turn(speaker=speaker, text=text, kind=kind, at=moment(at) if at else None, key=key, **more), None)


def copied(entries: Sequence[Entry], fork: Fork | None) -> list[Entry]:
    """Marks the turns among these as copies, if there is a fork."""
    return [replace(one, copied_from=fork) if fork and isinstance(one, Said) else one for one in entries]


def copied_if_older(entries: Sequence[Entry], fork: Fork | None) -> list[Entry]:
    """Marks the turns from before the fork as copies."""
    return [
        replace(one, copied_from=fork)
        if fork and fork.at and isinstance(one, Said) and one.turn.at and one.turn.at < fork.at
        else one
        for one in entries
    ]


def by_a_subagent(entries: Sequence[Entry]) -> list[Entry]:
    """Makes the turns among these a subagent's."""
    return [replace(one, turn=replace(one.turn, speaker=SUBAGENT)) if isinstance(one, Said) else one for one in entries]


def overlooked(entries: Sequence[Entry]) -> list[Entry]:
    """Marks the turns among these as ones that an earlier release did not read."""
    return [replace(one, was_overlooked=True) if isinstance(one, Said) else one for one in entries]


def undated(entries: Sequence[Entry]) -> list[Entry]:
    """Marks the times of the turns among these as borrowed."""
    return [replace(one, has_own_time=False) if isinstance(one, Said) else one for one in entries]


def moment(at: str) -> datetime:
    return datetime.fromisoformat(at).astimezone()


def point(parent: object) -> str | None:
    """Returns the value of `Turn.follows` for a turn with this parent."""
    return hashlib.blake2b(str(parent).encode(), digest_size=8).hexdigest() if parent else None


def answer(question: str, words: str, identity: str, at: str | None, **more: Any) -> Said:
    return said(USER, f"Asked “{question}”: {words}", identity, at, step=Step(kind="answer"), own_words=words, **more)


def did(step: Step, identity: str, at: str | None, error: str = "", speaker: str = ASSISTANT, **more: Any) -> Said:
    """Makes the turn for a step. Text is redacted before it is cut, since half a secret matches no pattern."""
    whole, cleaned = step.command, clean_ends(error, LONGEST_ERROR)
    gist = checks.gist_of(cleaned) if step.outcome == "failed" else ""
    step = replace(step, command=clean_ends(whole, COMMAND_CHARACTERS), error=gist)
    kind, text = steps.worded(step, cleaned)
    told = said(speaker, text, identity, at, kind, step=step, files=(step.file,) if step.file else (), **more)
    return replace(told, command=whole, output=error)


def command_step(command: str, output: str | None, *, failed: bool) -> tuple[Step, str]:
    """Returns a command's step and its error. `output` is None if its end was not seen."""
    passed = False if failed else None if output is None else checks.has_passed(command, output)
    step = Step(
        kind="command", command=command, outcome="unknown" if passed is None else "passed" if passed else "failed"
    )
    if "commit" in command and shell.runs(command, "git commit"):
        if made := _COMMITTED.search(output or ""):
            step = replace(step, commit=made[1], subject=made[2].strip(), outcome="failed" if failed else "passed")
        elif (
            passed
            and not _NOT_COMMITTED.search(output or "")
            and (given := _MESSAGE.search(command, command.find("commit")))
        ):
            step = replace(step, subject=given[1].strip())
    # Behind a pipe, what went wrong is at the end of the output.
    return step, "" if step.outcome != "failed" else (output or "") if failed else _end_of(output or "")


def _end_of(output: str) -> str:
    """Keeps it as it is, so that its secrets can be learned, unless the cut would fall inside one."""
    if len(end := output[-LONGEST_ERROR:]) == len(output):
        return output
    redacted = clean_ends(output, 4 * LONGEST_ERROR)
    return end if redacted.endswith(clean(end)) else redacted[-LONGEST_ERROR:]


def shell_call(
    command: str, output: str | None, identity: str, at: str | None, *, failed: bool = False, folder: str | None = None
) -> list[Said]:
    if not command or is_ours("", command):
        return []
    step, error = command_step(command, output, failed=failed)
    return [replace(did(step, identity, at, error), folder=folder)]


def exited(
    command: str, output: str, code: int | None, identity: str, at: str | None, folder: str | None = None
) -> list[Said]:
    """Returns the turns for a command with this exit code. `code` is None if it was still running."""
    shown = None if code is None else f"Exit code {code}\n" * bool(code) + output
    return shell_call(command, shown, identity, at, failed=bool(code), folder=folder)


def edited(folder: Path, changes: Mapping[str, Change], identity: str, at: str | None) -> list[Said]:
    """Returns a turn for each file that a call changed."""
    return [
        replace(did(Step(kind="edit", file=within(folder, file)), f"{identity}\n{file}", at), change=change)
        for file, change in changes.items()
    ]


def within(folder: Path, file: str) -> str:
    """Returns the file's path relative to `folder`, if inside. `folder` has no links, but the host's path may."""
    paths = (Path(spelled(file)) for spelled in (os.fspath, os.path.realpath) if os.path.isabs(file))
    inside = (path.relative_to(folder).as_posix() for path in paths if path.is_relative_to(folder))
    return steps.outside_worktrees(next(inside, file))
