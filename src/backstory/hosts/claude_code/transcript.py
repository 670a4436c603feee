"""Picks what was said and done out of a Claude Code transcript."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from backstory.hosts import actions
from backstory.hosts.base import MALFORMED, Compacted, Entry, Injected, Said
from backstory.records import ASSISTANT, SUBAGENT, USER, Kind
from backstory.text.clean import without_blocks

Row = dict[str, Any]

_MACHINE_MADE = (
    *("<task-notification", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>"),
    *("<teammate-message", "<user-prompt-submit-hook>", "[Request interrupted by user"),
)
_ADDED_BY_THE_CLIENT = ("system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics")
_WRAPPER = re.compile(r"""</?(?:channel|pasted_content)(?:\s(?:"[^"]{0,500}+"|[^<>"]){0,500}+)?>""")
_PASTE_WRAPPER = re.compile(r"</?pasted_content[^<>]{0,200}>")
_PASTE = re.compile(r"<pasted_content\b.*?(?:</pasted_content[^<>]{0,200}>|\Z)", re.DOTALL)
_COMMAND_PART = re.compile(r"<command-(name|args)>(.*?)(?:</command-\1>|\Z)", re.DOTALL)
# `/model opus` says nothing; `/fix the login loop` is a request.
_FEWEST_ARGUMENTS = 3
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
SHELLS = ("Bash", "PowerShell")
EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_REFUSAL = "The user doesn't want to"
_REASON_FOLLOWS = "the user said:\n"


def spoken(text: str) -> str:
    """The person's own words in a prompt; empty if there are none."""
    text = without_blocks(text, _ADDED_BY_THE_CLIENT).strip()
    if text.startswith(("<command-name>", "<command-message>", "<command-args>")):
        parts = dict(_COMMAND_PART.findall(text))
        if len(_WORD.findall(parts.get("args", ""))) < _FEWEST_ARGUMENTS:
            return ""
        text = f"{parts.get('name', '')} {parts['args']}"
    if text.startswith((*_MACHINE_MADE, "/backstory:")):
        return ""
    return (_WRAPPER if text.startswith("<channel") else _PASTE_WRAPPER).sub("", text).strip()


@dataclass(frozen=True, slots=True)
class _Call:
    row: Row
    offset: int
    block: Row


class TranscriptReader:
    """A tool call is told once its result is in, since it may yet fail or be refused."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._calls: dict[str, _Call] = {}
        self._edited: dict[str, int] = {}  # In this turn, with the offset of the call.

    def unfinished_since(self) -> int | None:
        return min([*(call.offset for call in self._calls.values()), *self._edited.values()], default=None)

    def read(self, row: Row, offset: int) -> Sequence[Entry]:
        match row.get("type"):
            case "user":
                return list(self._user(row))
            case "assistant":
                return list(self._assistant(row, offset))
            case "attachment":
                return list(_attachment(row))
            case "system" if row.get("subtype") == "compact_boundary":
                return [Compacted()]
        return []

    def _user(self, row: Row) -> Iterator[Entry]:
        content = row["message"]["content"]
        if results := [block for block in _blocks(content) if block.get("type") == "tool_result"]:
            for result in results:
                yield from self._result(row, result)
        elif not row.get("isSidechain") and (words := _persons_words(row, content)):
            yield from self._unanswered_calls()
            self._edited.clear()
            yield _typed(row, words, content)

    def _assistant(self, row: Row, offset: int) -> Iterator[Entry]:
        message = row["message"]
        if row.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            return
        ending = message.get("stop_reason") == "end_turn"
        # Of a subagent, only its report: the rest is its own running commentary.
        if (text := _text(message["content"])) and (ending or not row.get("isSidechain")):
            yield from self._unanswered_calls(but_in=message.get("id"))
            yield _said(row, _speaker(row), text, files=tuple(self._edited))
            if ending:
                self._edited.clear()
        for block in _blocks(message["content"]):
            if block.get("type") == "tool_use":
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
        if not result.get("is_error"):
            yield from self._done(call, None, row.get("toolUseResult"))
            if call.block["name"] == "AskUserQuestion" and isinstance(row.get("toolUseResult"), dict):
                for question, answer in row["toolUseResult"].get("answers", {}).items():
                    yield _typed(row, f"Asked “{question}”: {answer}", str(answer))
            return
        error = _text(result.get("content") or "")
        if not (row.get("toolDenialKind") or error.startswith(_REFUSAL)):
            yield from self._done(call, re.sub(r"</?tool_use_error>", "", spoken(error)))
        elif error.startswith(_REFUSAL) and (reason := spoken(error.partition(_REASON_FOLLOWS)[2])):
            yield _said(row, USER, reason)

    def _done(self, call: _Call, error: str | None, outcome: Any = None) -> Iterator[Entry]:
        tool, given = call.block["name"], call.block.get("input") or {}
        command = given.get("command", "") if tool in SHELLS else ""
        path = given.get("file_path") or given.get("notebook_path")
        files = (actions.within(self._folder, path),) if isinstance(path, str) else ()
        if actions.is_ours(tool, command):
            return
        kind: Kind
        if error is not None:
            kind, text = "failure", actions.failed(command or " ".join([tool, *files]), error)
        elif command:
            kind, text = "command", actions.ran(command)
        elif tool in EDITORS and files:
            kind, text = "edit", actions.edited(files[0])
            self._edited.setdefault(files[0], call.offset)
        elif tool == "ExitPlanMode" and given.get("plan"):
            kind, text = "message", given["plan"]
        elif not call.row.get("isSidechain") and (text := _todo(tool, given, outcome)):
            kind = "todo"
        else:
            return
        told = _said(call.row, _speaker(call.row), text, kind, files, identity=call.block["id"])
        yield replace(told, command=command, output=error or "")


def _attachment(row: Row) -> Iterator[Entry]:
    attachment = row["attachment"]
    if attachment.get("type") == "hook_additional_context":
        yield Injected(_text(attachment["content"]))
    elif attachment.get("type") == "queued_command" and not row.get("isSidechain"):
        typed = attachment.get("commandMode", "prompt") == "prompt"
        if typed and (words := _persons_words(attachment, attachment["prompt"])):
            yield _typed(row, words, attachment["prompt"])


def _typed(row: Row, words: str, content: Any) -> Said:
    said = _said(row, USER, words)
    own_words = "\n".join(spoken(_PASTE.sub("\n", text)) for text in _texts(content))
    return replace(said, turn=replace(said.turn, own_words=own_words))


def _todo(tool: str, given: Row, outcome: Any) -> str:
    if tool == "TodoWrite":
        return actions.todo_list([item["content"] for item in given["todos"] if item["status"] != "completed"])
    if tool == "TaskCreate" and isinstance(outcome, dict):
        return actions.todo_added(str(outcome["task"]["id"]), given["subject"])
    closed = tool == "TaskUpdate" and given.get("status") in ("completed", "deleted")
    return actions.todo_closed(str(given["taskId"])) if closed else ""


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


def _said(
    row: Row, speaker: str, text: str, kind: Kind = "message", files: tuple[str, ...] = (), identity: str = ""
) -> Said:
    # A fork copies rows with their uuid, so it has the same keys.
    named = f"{row.get('uuid') or row.get('timestamp')}\n{identity or text}"
    branch, folder = (str(row.get(name) or "") or None for name in ("gitBranch", "cwd"))
    said = actions.said(speaker, str(text), named, row.get("timestamp"), kind, branch=branch, files=files)
    return replace(said, folder=folder)
