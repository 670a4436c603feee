"""Tells a conversation that was sent as text from a plain note."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from backstory.core.errors import BackstoryError
from backstory.core.records import USER, Kind, Turn

MOST_CHARACTERS = 2_000_000
_ROLE = re.compile(r"^\[role: ([\w -]{1,40})\]\r?\n", re.MULTILINE)
_SENDABLE: tuple[Kind, ...] = ("message", "note", "commit", "section", "command", "edit", "failure", "todo")


def turns_of(content: str | Sequence[Turn]) -> Sequence[Turn]:
    size = len(content) if isinstance(content, str) else sum(len(turn.text) for turn in content)
    if size > MOST_CHARACTERS:
        raise BackstoryError(f"That is {size:,} characters; the limit is {MOST_CHARACTERS:,}. Send it in parts.")
    if not isinstance(content, str):
        return content
    return _from_json(content) or _from_blocks(content) or [Turn(speaker=USER, text=content, kind="note")]


def _from_json(content: str) -> list[Turn]:
    """Parses a list of `{"role", "content"}`, where the content is text or blocks of text."""
    try:
        return list(map(_turn, json.loads(content.removeprefix("\ufeff"))))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return []


def _turn(message: dict[str, Any]) -> Turn:
    content, at = message["content"], None
    with suppress(KeyError, TypeError, ValueError):
        at = datetime.fromisoformat(message["timestamp"])
    texts = {
        name: value for name in ("key", "branch", "commit", "own_words") if isinstance(value := message.get(name), str)
    }
    files = message.get("files")
    return Turn(
        speaker=message["role"].strip(),
        text=content
        if isinstance(content, str)
        else "\n\n".join(block["text"] for block in content or () if block["type"] == "text"),
        at=at and at.replace(tzinfo=at.tzinfo or UTC),
        kind=next((kind for kind in _SENDABLE if kind == message.get("kind")), "message"),
        key=texts["key"] if re.fullmatch(r"[0-9a-f-]{32,36}(?:/\w{1,40})?", texts.get("key", "")) else None,
        branch=texts.get("branch"),
        commit=texts.get("commit"),
        own_words=texts.get("own_words"),
        files=tuple(map(str, files)) if isinstance(files, list) else (),
    )


def _from_blocks(content: str) -> list[Turn]:
    """Parses turns that are written as `[role: user]`, the text, `[user:end]`, and so on."""
    before, *parts = _ROLE.split(content)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return (
        []
        if before.strip()
        else [Turn(speaker=role, text=text.rstrip().removesuffix(f"[{role}:end]")) for role, text in pairs]
    )
