"""Where a conversation's work stood, read off its last memories, so that it is never out of date."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from backstory.hosts import actions
from backstory.records import ASSISTANT, USER, Memory
from backstory.store import documents, recollections
from backstory.text import cues, shell

LOOKED_AT, MOST_COMPARED, LAST_MEMORIES = 30, 6, 200
# A conversation that ended this shortly before the latest was probably running beside it.
ALONGSIDE = timedelta(hours=3)
MOST_SHOWN, MOST_ITEMS, LONGEST = 2, 5, 240
_UNFINISHED = ("- Still failing:", "- Next:", "- To do:")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_CHECK = re.compile(r"test|spec|lint|build|check|compile|\b(?:tsc|mypy|ruff|make|jest|tox|clippy|vet)\b")
_SHELL_CALL = re.compile(r"(?:Ran|Failed): (?![A-Z][a-z]|mcp_)")
_RUNS_NOTHING = {"--version", "--help", "--collect-only", "--list", "--listTests", "--dry-run"}
_LIST_ITEM = re.compile(r"\s*\n\s*(?:[-*]|\d+[.)]) +")
_ASIDE = ("cd", "ls", "cat", "grep", "rg", "find", "echo", "head", "tail", "sed", "source", "export", "git", "test")


def primers(
    db: Connection, bank_ids: Sequence[int], branch: str | None, now: datetime, *, of: str = "", but: str = ""
) -> list[list[str]]:
    """The lines of each: of the one conversation named, or else of the latest on this branch."""
    found: list[tuple[Any, list[Memory]]] = []
    elsewhere = []
    for document in documents.latest_conversations(db, bank_ids, LOOKED_AT, of):
        if len(found) == MOST_COMPARED or (found and found[0][0].ended_at - document.ended_at > ALONGSIDE):
            break
        said = recollections.end_of(db, document.id, LAST_MEMORIES) if document.name != but else []
        if _requests(said) and (of or branch is None or said[-1].branch in (None, branch)):
            found.append((document, said))
        elif _requests(said):
            elsewhere.append((document, said))
    if not found:
        # A new branch has no past of its own. The heading says whose this is.
        return [_primer(db, document, said, now)[:2] for document, said in elsewhere[:1]]
    latest, *others = [_primer(db, document, said, now) for document, said in found]
    # A side question must not push out work that is unfinished.
    others.sort(key=lambda lines: not any(line.startswith(_UNFINISHED) for line in lines))
    return [latest, *others][:MOST_SHOWN]


def _primer(db: Connection, document: Any, said: Sequence[Memory], now: datetime) -> list[str]:
    """The most needed lines come first, as the last may have to go."""
    branch = f" on {said[-1].branch}" if said[-1].branch else ""
    heading = f"Conversation {document.name[:8]}{branch}, {age(now - said[-1].said_at)}:"
    first, last = (_requests(recollections.opening_of(db, document.id)) or _requests(said))[0], _requests(said)[-1]
    reply = _closing_reply(said, last)
    next_steps = [sentence for sentence in reply if cues.names_a_next_step(sentence)]
    edited = [file for memory in reversed(said) if memory.kind == "edit" for file in memory.files[-1:]]
    parts = {
        "Task": _short(first.text),
        "Last asked": _short(last.text) + ("" if reply else " (not answered)") if last != first or not reply else "",
        "Summary": document.summary or "",
        "Still failing": "; ".join(list(_blockers(said))[-2:]),
        "Next": _short(" ".join(next_steps).removeprefix("Next: ")),
        "To do": "; ".join(_short(item, 100) for item in _open_items(said)[:MOST_ITEMS]),
        "Last done": ""
        if document.summary
        else _short(" ".join(sentence for sentence in reply if sentence not in next_steps)),
        "Edited": ", ".join(list(dict.fromkeys(edited))[:MOST_ITEMS]),
    }
    return [heading, *(f"- {name}: {text}" for name, text in parts.items() if text)]


def age(elapsed: timedelta) -> str:
    for unit, seconds in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if (count := int(elapsed.total_seconds() // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def _requests(said: Sequence[Memory]) -> list[Memory]:
    """The start of each turn in which the user said something of substance."""
    return [
        memory
        for before, memory in zip([None, *said], said, strict=False)
        if memory.speaker == USER and memory.kind == "message" and not cues.is_small_talk(memory.text)
        if not (before and (before.speaker, before.said_at) == (USER, memory.said_at) and len(before.text) > 200)
    ]


def _closing_reply(said: Sequence[Memory], request: Memory) -> list[str]:
    replies = [
        memory
        for memory in said
        if (memory.speaker, memory.kind) == (ASSISTANT, "message")
        and memory.number > request.number
        and not cues.is_small_talk(memory.text)
    ]
    text = "\n".join(memory.text for memory in replies if memory.said_at == replies[-1].said_at)
    # A list is one sentence with the line that leads into it.
    prose = re.sub(
        r"[.:]?\0",
        lambda gap: ": " if gap[0][0] == ":" else "; ",
        _LIST_ITEM.sub("\0", re.sub(r"```.*?(?:```|\Z)", "", text, flags=re.DOTALL)),
    )
    return [sentence.strip(" -*#") for sentence in _SENTENCE_END.split(prose) if sentence.strip(" -*#")] or [
        "Done."
    ] * any(
        memory.speaker == ASSISTANT and memory.kind == "message" and memory.number > request.number for memory in said
    )


def _blockers(said: Sequence[Memory]) -> Iterator[str]:
    """Checks that failed and have not passed since, and whatever failed last of all."""
    failing: dict[tuple[str, ...], str] = {}
    # The failure of a tool other than the shell begins with that tool's name.
    done = [memory for memory in said if memory.kind != "message" and _SHELL_CALL.match(memory.text)]
    for memory in done:
        command = actions.command_of(memory.text)
        programs = [words for words in shell.commands(command) if words[0] not in _ASIDE]
        for words in programs:
            named = tuple(word for word in words if not word.startswith("-"))
            # The whole suite passing clears a failure in one part of it.
            if not _RUNS_NOTHING.intersection(words):
                failing = {
                    key: text for key, text in failing.items() if not f"{' '.join(key)} ".startswith(_starts(named))
                }
        if memory.kind == "failure" and programs and (memory is done[-1] or _CHECK.search(command)):
            key = tuple(word for word in programs[-1] if not word.startswith("-"))
            failing[key] = f"`{_short(command, 80)}` ({_short(actions.gist_of(memory.text), 120)})"
    return iter(failing.values())


def _starts(command: Sequence[str]) -> tuple[str, ...]:
    """Of the commands that this one includes."""
    return tuple(" ".join(command).removesuffix(" .").rstrip("/") + joint for joint in " /:")


def _open_items(said: Sequence[Memory]) -> list[str]:
    items: dict[str, str] = {}
    for memory in said:
        if memory.kind == "todo":
            items = actions.todos_after(items, memory.text)
    return list(items.values())


def _short(text: str, limit: int = LONGEST) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[:limit].rpartition(' ')[0] or text[:limit]}…"
