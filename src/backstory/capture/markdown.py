"""Reads a folder of Markdown notes, such as an Obsidian vault."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from backstory.core.errors import BackstoryError

LARGEST_NOTE = 2_000_000
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n([\w-]+:.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*)")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_TAG = re.compile(r"(?<!\S)#([^\W\d][\w/-]{0,60})")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_BOOKKEEPING = ("tags", "title", "aliases", "name", "created", "updated", "modified", "date", "cssclasses", "id")
_LINK = re.compile(r"\[\[([^\]|#\n]{1,100})")


@dataclass(frozen=True, slots=True)
class Note:
    names: tuple[str, ...]  # What a wikilink may call it, its title first.
    tags: tuple[str, ...]
    sections: tuple[tuple[str, str], ...]  # The headings above each, and its text.


def listed(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each note, with a stamp that changes when it does. Hidden folders hold settings and rubbish."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        for name in names:
            if name.lower().endswith((".md", ".markdown")) and not name.startswith(".") and ".excalidraw." not in name:
                path = Path(parent, name)
                try:
                    found = path.stat()
                    yield path, f"{found.st_size}:{found.st_mtime_ns}"
                except OSError:
                    yield path, "unreadable"


def text_of(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_NOTE:
            raise BackstoryError(f"{path} is not a file of at most {LARGEST_NOTE:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BackstoryError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BackstoryError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parsed(name: str, text: str) -> Note:
    front = _FRONT_MATTER.match(text)
    body, fields = text[front.end() if front else 0 :], _fields(front[1] or "" if front else "")
    tags = [tag.lstrip("#") for value in fields.get("tags", []) for tag in re.split(r"[,\s]+", value)]
    properties = "\n".join(
        f"{key}: {', '.join(values)}" for key, values in fields.items() if values and key not in _BOOKKEEPING
    )
    # A note of headings alone is a list, and one with nothing in it is its title.
    sections = [*([("", properties)] if properties else []), *_sections(body)] or [("", body.strip() or name)]
    return Note(
        names=(name, *fields.get("title", []), *fields.get("aliases", [])),
        tags=tuple(dict.fromkeys(filter(None, [*tags, *_TAG.findall(_CODE.sub("", body))]))),
        sections=tuple(sections),
    )


def links(text: str) -> list[str]:
    return [name.strip() for name in _LINK.findall(text)]


def _fields(front_matter: str) -> dict[str, list[str]]:
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # Every value is text, and nothing is run.
    except (yaml.YAMLError, RecursionError):
        fields = None
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {
        key.lower(): [
            item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str) and item
        ]
        for key, value in pairs
    }


def _sections(body: str) -> Iterator[tuple[str, str]]:
    above: dict[int, str] = {}
    lines: list[str] = []
    fenced = False
    for line in [*body.split("\n"), None]:
        fenced ^= bool(line and _FENCE.match(line))
        heading = None if fenced or line is None else _HEADING.match(line)
        if line is not None and not heading:
            lines.append(line)
            continue
        if text := "\n".join(lines).strip():
            yield " › ".join(above.values()), text
        lines = []
        if heading:
            above = {level: name for level, name in above.items() if level < len(heading[1])}
            above[len(heading[1])] = re.sub(r"\s#+$", "", heading[2].rstrip())
