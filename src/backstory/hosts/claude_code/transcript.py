"""Picks what was said and done out of a Claude Code transcript."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from backstory.core.recording import Details
from backstory.core.records import ASSISTANT, SUBAGENT, USER, Step
from backstory.hosts import actions, edits
from backstory.hosts.base import LEFT_OUT, MALFORMED, Compacted, Entry, Fork, Injected, Interrupted, Said
from backstory.hosts.claude_code import forks
from backstory.hosts.lines import Row
from backstory.text import steps
from backstory.text.clean import without_blocks
from backstory.text.speakers import BY_THE_CLIENT, FROM_A_TEAMMATE, users_part

_INTERRUPTION = "[Request interrupted by user"
_MACHINE_MADE = (
    *("<task-notification", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>"),
    *("<teammate-message", "<user-prompt-submit-hook>", FROM_A_TEAMMATE, _INTERRUPTION),
)
_IN_THE_AGENTS_PLACE = re.compile(r"No response requested\.\Z|<no message>\Z|API Error: \d|You've hit your limit ·")
_ADDED_BY_THE_CLIENT = ("system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics")
_AFTER_A_PLAN = "\nIf you need specific details from before exiting plan mode"
_PLANNED_IN = re.compile(r"[/\\]([0-9a-f-]{36})\.jsonl")
_WRAPPER = re.compile(r"""</?(?:channel|pasted_content)(?:\s(?:"[^"]{0,500}+"|[^<>"]){0,500}+)?>""")
_PASTE_WRAPPER = re.compile(r"</?pasted_content[^<>]{0,200}>")
_PASTE = re.compile(r"<pasted_content\b.*?(?:</pasted_content[^<>]{0,200}>|\Z)", re.DOTALL)
_COMMAND_TAGS = ("<command-name>", "<command-message>", "<command-args>")
_COMMAND_PART = re.compile(r"<command-(name|args)>(.*?)(?:</command-\1>|\Z)", re.DOTALL)
# `/model opus` says nothing; `/fix the login loop` is a request. So is `/release patch`, once the agent acts on it.
_FEWEST_ARGUMENTS = 3
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
SHELLS = ("Bash", "PowerShell")
EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_KNOWN_BLOCKS = ("text", "image", "document", "thinking", "redacted_thinking", "tool_use", "tool_result")
_BESIDE_A_RESULT = ("[Image", "<")
_REFUSAL = "The user doesn't want to"
_REASON_FOLLOWS = "the user said:\n"


def spoken(text: str) -> str:
    """Returns the person's own words in a prompt, or an empty string if there are none."""
    text = without_blocks(text, _ADDED_BY_THE_CLIENT).partition(_AFTER_A_PLAN)[0].strip()
    if text.startswith(_COMMAND_TAGS):
        text = _command_in(text, _FEWEST_ARGUMENTS)
    if text.startswith((*_MACHINE_MADE, "/backstory:")) or text == BY_THE_CLIENT:
        return ""
    return (_WRAPPER if text.startswith("<channel") else _PASTE_WRAPPER).sub("", text).strip()


def _command_in(text: str, fewest_arguments: int = 0) -> str:
    parts = dict(_COMMAND_PART.findall(text))
    name, arguments = parts.get("name", ""), parts.get("args", "")
    return f"{name} {arguments}" if len(_WORD.findall(arguments)) >= fewest_arguments else ""


@dataclass(frozen=True, slots=True)
class _Call:
    row: Row
    offset: int
    block: Row


class TranscriptReader:
    """Reads a transcript. A tool call is reported once its result is in, since it may yet fail or be refused."""

    def __init__(self, folder: Path, transcript: Path) -> None:
        self._folder, self._transcript = folder, transcript
        self._fork: Fork | None = None  # It is None again once the last copied row has been read.
        self._last_copy = 0
        self._calls: dict[str, _Call] = {}
        self._edited: dict[str, int] = {}  # In this turn, with the offset of the call.
        self._command: tuple[int, Said] | None = None  # A short one that the agent may yet act on, with its offset.

    def unfinished_since(self) -> int | None:
        if self._fork:
            return 0
        offsets = [*(call.offset for call in self._calls.values()), *self._edited.values()]
        return min([*offsets, self._command[0]] if self._command else offsets, default=None)

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        if offset == 0:
            self._fork, self._last_copy = forks.copied_part(self._transcript)
        fork = self._fork
        if offset >= self._last_copy:
            self._fork = None
        return actions.copied(self._entries(row, offset), fork)

    def _entries(self, row: Row, offset: int) -> Sequence[Entry]:
        match row.get("type"):
            case "user" | "assistant":
                entries = list(self._user(row, offset) if row["type"] == "user" else self._assistant(row, offset))
                blocks = () if entries else _blocks(row["message"]["content"])
                return entries or [LEFT_OUT] * all(block.get("type") in _KNOWN_BLOCKS for block in blocks)
            case "attachment":
                return list(_attachment(row))
            case "system" if row.get("subtype") == "compact_boundary":
                return [Compacted()]
            case "system" if row.get("subtype") == "local_command":
                self._command = None
            case "ai-title":
                return [Details(title=str(row.get("aiTitle") or ""))]
            case "custom-title" if row.get("customTitle"):
                return [Details(title=str(row["customTitle"]), is_named_by_the_user=True)]
            case "pr-link":
                return [Details(pull_request=str(row.get("prUrl") or ""))]
        return []

    def _user(self, row: Row, offset: int) -> Iterator[Entry]:
        content = row["message"]["content"]
        # The client puts a command's instructions after it. If anything else follows, the client ran it by itself.
        if not (row.get("isMeta") or row.get("isSidechain")):
            self._command = None
        if results := [block for block in _blocks(content) if block.get("type") == "tool_result"]:
            for result in results:
                yield from self._result(row, result)
            # The user may have typed this along with an approval.
            beside = [text for text in _texts(content) if not spoken(text).startswith(_BESIDE_A_RESULT)]
            if not row.get("isSidechain") and (words := _persons_words(row, beside)):
                yield _typed(row, words, beside, step=Step(kind="remark"))
        elif not row.get("isSidechain") and (words := _persons_words(row, content)):
            yield from self._unanswered_calls()
            self._edited.clear()
            yield _typed(row, words, content, follows=actions.point(row.get("parentUuid")))
            if (planned := _PLANNED_IN.search(_text(content).partition(_AFTER_A_PLAN)[2])) and row.get("timestamp"):
                yield Details(parent=planned[1], planned_at=actions.moment(row["timestamp"]))
        elif not row.get("isSidechain") and _text(content).startswith(_INTERRUPTION):
            yield from self._unanswered_calls()
            yield from _interruption(row)
        elif not row.get("isSidechain") and (words := _short_command(row, content)):
            self._command = offset, _said(row, USER, words, follows=actions.point(row.get("parentUuid")))

    def _assistant(self, row: Row, offset: int) -> Iterator[Entry]:
        message = row["message"]
        is_the_clients = row.get("isApiErrorMessage") or message.get("model") == "<synthetic>"
        if is_the_clients or _IN_THE_AGENTS_PLACE.match(_text(message["content"])):
            return
        if self._command and not row.get("isSidechain"):
            command, self._command = self._command[1], None
            yield from self._unanswered_calls()
            self._edited.clear()
            yield from actions.overlooked([command])
        ending = message.get("stop_reason") == "end_turn"
        # Only a subagent's report is kept: the rest is its own running commentary.
        if (text := _text(message["content"])) and (ending or not row.get("isSidechain")):
            yield from self._unanswered_calls(but_in=message.get("id"))
            yield _said(row, _speaker(row), text, files=tuple(self._edited))
            if ending:
                self._edited.clear()
        for block in _blocks(message["content"]):
            if block.get("name") == "SubagentHandback":
                yield _said(row, SUBAGENT, block["input"]["message"], files=tuple(self._edited))
            elif block.get("type") == "tool_use":
                self._calls[block["id"]] = _Call(row, offset, block)

    def _unanswered_calls(self, but_in: str | None = None) -> Iterator[Entry]:
        for call_id, call in list(self._calls.items()):
            if but_in is None or call.row["message"].get("id") != but_in:
                # A call of an odd shape must not cost the row that happens to follow it.
                with suppress(*MALFORMED):
                    yield from self._done(self._calls.pop(call_id), None)

    def _result(self, row: Row, result: Row) -> Iterator[Entry]:
        call = self._calls.pop(result.get("tool_use_id", ""), None)
        if call is None:
            return
        output, tool = _text(result.get("content") or ""), call.block["name"]
        if not result.get("is_error"):
            yield from self._done(call, output, row.get("toolUseResult"))
            if tool == "AskUserQuestion" and isinstance(row.get("toolUseResult"), dict):
                yield from _answers(row, row["toolUseResult"])
        elif output.startswith(_REFUSAL):
            if reason := spoken(output.partition(_REASON_FOLLOWS)[2]):
                yield _said(row, USER, reason, step=Step(kind="refusal", tool=tool))
        elif not (
            row.get("toolDenialKind") or steps.never_ran(error := re.sub(r"</?tool_use_error>", "", spoken(output)))
        ):
            yield from self._done(call, error, failed=True)

    def _done(self, call: _Call, output: str | None, details: Any = None, *, failed: bool = False) -> Iterator[Entry]:
        """Yields the entries for a finished tool call. `output` is None if its result never came."""
        tool, given, row = call.block["name"], call.block.get("input") or {}, call.row
        command = given.get("command", "") if tool in SHELLS else ""
        path = given.get("file_path") or given.get("notebook_path")
        file, error = actions.within(self._folder, path) if isinstance(path, str) else "", (output or "") * failed
        step: Step | None = None
        if actions.is_ours(tool, command):
            return
        if command:
            is_in_background = given.get("run_in_background") and not failed
            step, error = actions.command_step(command, None if is_in_background else output, failed=failed)
        elif failed:
            step = Step(kind="call", outcome="failed", tool=tool, file=file)
        elif tool in EDITORS and file:
            step = Step(kind="edit", file=file)
            self._edited.setdefault(file, call.offset)
        elif tool == "ExitPlanMode" and given.get("plan"):
            plan = Step(kind="plan", outcome="unknown" if output is None else "passed")
            yield _said(row, _speaker(row), given["plan"], identity=call.block["id"], step=plan)
        elif not row.get("isSidechain"):
            step = _todo(tool, given, details)
        if step:
            named, branch = _identity(row, call.block["id"]), _field(row, "gitBranch")
            done = actions.did(step, named, row.get("timestamp"), error, _speaker(row), branch=branch)
            change = _change(given, details) if step.kind == "edit" else done.change
            yield replace(done, folder=_field(row, "cwd"), change=change)


def _change(given: Row, details: Any) -> edits.Change:
    """Prefers the result's patch, which has whole lines, and those that a rewritten file has lost."""
    with suppress(*MALFORMED):
        if lines := [line for hunk in details["structuredPatch"] for line in hunk["lines"]]:
            return edits.in_a_diff(lines)
    return edits.in_a_call(given)


def _attachment(row: Row) -> Iterator[Entry]:
    attachment = row["attachment"]
    if attachment.get("type") == "hook_additional_context":
        yield Injected(_text(attachment["content"]))
    elif attachment.get("type") == "queued_command" and not row.get("isSidechain"):
        typed = attachment.get("commandMode", "prompt") == "prompt"
        if typed and (words := _persons_words(attachment, attachment["prompt"])):
            yield _typed(row, words, attachment["prompt"], step=Step(kind="remark"))


def _typed(row: Row, words: str, content: Any, **more: Any) -> Said:
    said = _said(row, USER, words, **more)
    own_words = users_part("\n".join(spoken(_PASTE.sub("\n", text)) for text in _texts(content)))
    return replace(said, turn=replace(said.turn, own_words=own_words))


def _answers(row: Row, result: Row) -> Iterator[Entry]:
    notes = result.get("annotations") or {}
    for question, answer in (result.get("answers") or {}).items():
        yield _typed(row, f"Asked “{question}”: {answer}", str(answer), step=Step(kind="answer"))
    written = [one.get("notes") for one in (notes.values() if isinstance(notes, dict) else notes)]
    for words in filter(None, [*written, result.get("response")]):
        yield _typed(row, words, words, step=Step(kind="remark"))


def _interruption(row: Row) -> Iterator[Interrupted]:
    if at := row.get("timestamp"):
        yield Interrupted(actions.moment(at))


def _todo(tool: str, given: Row, details: Any) -> Step | None:
    if tool == "TodoWrite":
        items = (" ".join(item["content"].split()) for item in given["todos"] if item["status"] != "completed")
        return Step(kind="todo", items=tuple(items))
    if tool == "TaskCreate" and isinstance(details, dict):
        return Step(kind="todo", item=str(details["task"]["id"]), items=(given["subject"],))
    closed = tool == "TaskUpdate" and given.get("status") in ("completed", "deleted") and "taskId" in given
    return Step(kind="todo", item=str(given["taskId"])) if closed else None


def _short_command(row: Row, content: Any) -> str:
    texts = (without_blocks(text, _ADDED_BY_THE_CLIENT).strip() for text in _texts(content))
    return _persons_words(row, [_command_in(text) for text in texts if text.startswith(_COMMAND_TAGS)])


def _persons_words(holder: Row, content: Any) -> str:
    texts = _texts(content)
    origin = (holder.get("origin") or {}).get("kind", "human")
    # The client marks a channel's message as its own, though a person wrote it.
    by_channel = origin == "channel" or any(text.lstrip().startswith("<channel") for text in texts)
    if holder.get("isCompactSummary") or (not by_channel and (origin != "human" or holder.get("isMeta"))):
        return ""
    return "\n\n".join(filter(None, map(spoken, texts)))


def _blocks(content: Any) -> list[Row]:
    listed = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in listed]


def _texts(content: Any) -> list[str]:
    return [block["text"] for block in _blocks(content) if block.get("type") == "text"]


def _text(content: Any) -> str:
    return "\n\n".join(_texts(content)).strip()


def _speaker(row: Row) -> str:
    return SUBAGENT if row.get("isSidechain") else ASSISTANT


def _said(row: Row, speaker: str, text: str, identity: str = "", **more: Any) -> Said:
    named, branch = _identity(row, identity or text), _field(row, "gitBranch")
    said = actions.said(speaker, str(text), named, row.get("timestamp"), branch=branch, **more)
    return replace(said, folder=_field(row, "cwd"))


def _identity(row: Row, within_the_row: str) -> str:
    """Returns a turn's identity. A fork copies rows with their uuid, so its turns have the same keys."""
    return f"{row.get('uuid') or row.get('timestamp')}\n{within_the_row}"


def _field(row: Row, name: str) -> str | None:
    return str(row.get(name) or "") or None
