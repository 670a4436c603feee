"""Reads a folder of Markdown notes, such as an Obsidian vault."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backstory.core.errors import BackstoryError

LARGEST_NOTE = 2_000_000
_FRONT_MATTER = re.compile(r"\A\s{0,20}---[^\S\n]*\n(.*?\n)??(?:---|\.\.\.)[^\S\n]*(?:\n|\Z)", re.DOTALL)
_PROPERTY = re.compile(r"^(?![-#\s])[\"']?([^:\n]{1,100}?)[\"']? *:(?: +|$)", re.MULTILINE)
_ALIAS = re.compile(r"(?<!\w)&[\w-]+\s")  # A few of them can stand for a billion values.
_DRAWING = re.compile(r"^==⚠.*==$| \^\w{8}$|^%%$|^#+ (?:Excalidraw Data|Text Elements)$", re.MULTILINE)
_DRAWING_FOLLOWS = re.compile(
    r"^#+ (?:Drawing|Embedded [fF]iles)$|^```(?:compressed-json|json\s+\{\s*\"type\": ?\"excalidraw)", re.MULTILINE
)
_NAMING = ("title", "name")
_PROSE = re.compile(r"(?:\b[^\W\d]{2,30} ){4}")  # A date or an id has fewer words in a row.
# This is part of each stamp, so raising it has every note read again.
_READING = 2
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*)")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_TAG = re.compile(r"(?<!\S)#([^\W\d][\w/-]{0,60})")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_BOOKKEEPING = (
    "tags",
    "title",
    "aliases",
    "name",
    "created",
    "updated",
    "modified",
    "date",
    "cssclasses",
    "id",
    "date created",
    "date modified",
    "excalidraw-plugin",
)
_LINK = re.compile(r"\[\[([^\]|#\n]{1,100})")


@dataclass(frozen=True, slots=True)
class Note:
    names: tuple[str, ...]  # What a wikilink may call it, its title first.
    tags: tuple[str, ...]
    sections: tuple[tuple[str, str], ...]  # The headings above each, and its text.


def listed(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yields each note with a stamp that changes when it does. Hidden folders (settings, rubbish) are skipped."""
    seen = set[str]()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [name for name in sorted(folders) if _is_new(folder, Path(parent, name), seen)]
        for name in names:
            if name.lower().endswith((".md", ".markdown")) and not name.startswith("."):
                path = Path(parent, name)
                try:
                    found = path.stat()
                    yield path, f"{found.st_size}:{found.st_mtime_ns}:{_READING}"
                except OSError:
                    yield path, "unreadable"


def _is_new(top: Path, folder: Path, seen: set[str]) -> bool:
    """Tells whether to enter a folder. A link to one that is read anyway, or above, would repeat notes or loop."""
    if folder.name.startswith(".") or folder.name == "node_modules":
        return False
    real = Path(os.path.realpath(folder))
    is_read_anyway = real.is_relative_to(top.resolve()) and "/." not in f"/{real.relative_to(top.resolve()).as_posix()}"
    repeats = folder.is_symlink() and (is_read_anyway or top.resolve().is_relative_to(real))
    is_new = str(real) not in seen and not repeats
    seen.update([str(real)] * is_new)
    return is_new


def text_of(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_NOTE or not path.is_file():
            raise BackstoryError(f"{path} is not a file of at most {LARGEST_NOTE:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BackstoryError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BackstoryError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parsed(name: str, text: str) -> Note:
    front = _FRONT_MATTER.match(text)
    fields = _fields(front[1] or "") if front else {}
    # With no property in it, it is text between two rules.
    body = text[front.end() if front and (fields or not (front[1] or "").strip()) else 0 :]
    if "excalidraw-plugin" in fields or name.endswith(".excalidraw"):
        body = _DRAWING.sub("", _DRAWING_FOLLOWS.split(body)[0])
    tags = [tag.lstrip("#") for value in fields.get("tags", []) for tag in re.split(r"[,\s]+", value)]
    properties = "\n".join(
        f"{key}: {', '.join(values)}".removeprefix(": ")
        for key, values in fields.items()
        if values and (key not in _BOOKKEEPING or _says_more(key, " ".join(values), f"{name}\n{body[:500]}"))
    )
    # A note with nothing in it is its title.
    sections = [*([("", properties)] if properties else []), *_sections(body)] or [("", name)]
    return Note(
        names=(name, *fields.get("title", []), *fields.get("aliases", [])),
        tags=tuple(dict.fromkeys(filter(None, [*tags, *_TAG.findall(_CODE.sub("", body))]))),
        sections=tuple(sections),
    )


def _says_more(key: str, value: str, known: str) -> bool:
    if key in _NAMING:
        return " " in value and value.casefold() not in known.casefold()
    return key not in ("tags", "aliases") and bool(_PROSE.search(value))


def links(text: str) -> list[str]:
    return [name.strip() for name in _LINK.findall(text)]


def _fields(front_matter: str) -> dict[str, list[str]]:
    """Parses front matter one property at a time, since people type much that is not YAML."""
    before, *parts = _PROPERTY.split(front_matter.replace("\xa0", " "))
    fields: dict[str, list[str]] = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        fields.setdefault(key.lower(), []).extend(_values(value.rstrip()))
    loose = [line for line in before.splitlines() if line.strip() and not line.startswith("#")]
    return {"": loose} | fields if fields and loose else fields


def _values(text: str) -> list[str]:
    if text.startswith(("\n", "[", '"', "'", "|", ">")) and not text.startswith("[[") and not _ALIAS.search(text):
        import yaml

        with suppress(yaml.YAMLError, RecursionError):
            return _flat(yaml.load(f"value: {text}", yaml.BaseLoader)["value"])  # All is text, and nothing is run.
    return [" ".join(text.split())] if text else []


def _flat(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}: {', '.join(_flat(item))}" for key, item in value.items()]
    return [one for item in value for one in _flat(item)] if isinstance(value, list) else [str(value)] * bool(value)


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
        elif above and (not heading or len(heading[1]) <= max(above)):
            *outer, empty = above.values()  # A heading with nothing under it says something itself.
            yield " › ".join(outer), empty
        lines = []
        if heading:
            above = {level: name for level, name in above.items() if level < len(heading[1])}
            above[len(heading[1])] = re.sub(r"\s#+$", "", heading[2].rstrip())
