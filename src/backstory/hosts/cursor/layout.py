"""What the path of a Cursor transcript tells: its chat, its project and its subagents."""

import os
import re
from pathlib import Path

TRANSCRIPTS, SUBAGENTS = "agent-transcripts", "subagents"
UNNAMED = "transcript"  # A file of this name is in a folder that has its chat's.


def chat_of(transcript: Path) -> str:
    return transcript.parent.name if transcript.stem == UNNAMED else transcript.stem


def chats(transcripts: Path) -> list[Path]:
    """Lists a project's transcripts, apart from those of subagents."""
    subagents = {path.stem for path in transcripts.glob(f"*/{SUBAGENTS}/*.jsonl")}
    found = (path for shape in ("*.jsonl", "*/*.jsonl", "*.txt") for path in transcripts.glob(shape))
    return [path for path in found if chat_of(path) not in subagents]


def subagents_of(transcript: Path) -> list[Path]:
    own = transcript.with_suffix("") if transcript.parent.name == TRANSCRIPTS else transcript.parent
    return list((own / SUBAGENTS).glob("*.jsonl"))


def parent_of(transcript: Path) -> Path | None:
    """Returns the transcript of the chat that started this one, if this is a subagent's."""
    if transcript.parent.name != SUBAGENTS:
        return None
    own = transcript.parent.parent
    shapes = (own / f"{own.name}.jsonl", own / f"{UNNAMED}.jsonl", own.parent / f"{own.name}.jsonl")
    return next(filter(os.path.exists, shapes), shapes[0])


def folder_of(transcript: Path) -> str:
    name = next(parent.parent.name for parent in transcript.parents if parent.name == TRANSCRIPTS)
    return str(_decoded(Path(transcript.anchor), f"{name.strip('-')}-") or transcript.anchor + name)


def _decoded(folder: Path, rest: str) -> Path | None:
    """Finds the folder whose path below `folder`, with dashes for all but letters and digits, is `rest`."""
    if not rest:
        return folder
    try:
        children = sorted(child for child in folder.iterdir() if os.path.isdir(child))
    except OSError:
        return None
    for child in children:
        step = re.sub(r"[^A-Za-z0-9]+", "-", child.name).strip("-") + "-"
        if len(step) > 1 and rest.startswith(step) and (found := _decoded(child, rest[len(step) :].lstrip("-"))):
            return found
    return None
