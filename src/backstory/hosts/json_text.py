"""Adds to and removes from JSON as text, so that the user's layout and comments stay as they are."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Route = Sequence[str | int]

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*+|/\*.*?\*/|\A\ufeff)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")


@dataclass(frozen=True, slots=True)
class _Member:
    key: str | int
    start: int
    value_start: int
    end: int


def parse(text: str) -> Any:
    return json.loads(_blanked(_LAST_COMMA, _blanked(_COMMENT, text)))


def value_at(text: str, route: Sequence[str]) -> Any:
    """Returns the value at `route`, or None. Raises ValueError if something on the way is not an object."""
    value = parse(text) if text.strip("\ufeff \t\r\n") else {}
    for depth, key in enumerate(route):
        if not isinstance(value, dict):
            raise ValueError(f'"{route[depth - 1]}" must be an object' if depth else "it must hold one JSON object")
        if (value := value.get(key)) is None:
            break
    return value


def put(text: str, route: Sequence[str], value: Any) -> str:
    """Set a member, making the objects on the way to it."""
    if value_at(text, route) == value:
        return text
    text = text if text.strip("\ufeff \t\r\n") else "{}\n"
    if len(route) > 1 and value_at(text, route[:-1]) is None:
        return put(text, route[:-1], {route[-1]: value})
    if route[-1] in value_at(text, route[:-1]):
        text = remove(text, route)
    return add(text, route[:-1], route[-1], value)


def prune(text: str, route: Sequence[str]) -> str:
    """Remove a member if it is there, and with it the objects that held nothing else."""
    if value_at(text, route) is None:
        return text
    alone = len(route) > 1 and len(value_at(text, route[:-1])) == 1
    return prune(text, route[:-1]) if alone and not has_comments(text, route[:-1]) else remove(text, route)


def has_comments(text: str, route: Route) -> bool:
    bare = _blanked(_COMMENT, text)
    opening, _, closing = _container(bare, route)
    return text[opening:closing] != bare[opening:closing]


def add(text: str, route: Route, key: str | None, value: Any) -> str:
    """Append a member to the object at `route`, or with no key an item to the list there."""
    bare = _blanked(_COMMENT, text)
    opening, members, closing = _container(bare, route)
    label = "" if key is None else f"{json.dumps(key)}: "
    at = len(text[:closing].rstrip())
    if members and "\n" not in text[opening:closing]:
        new = f" {label}{json.dumps(value, ensure_ascii=False)}"
    else:
        step = found[1] if (found := re.search(r'\n([ \t]+)"', bare)) else "  "
        outer = _indent_at(text, opening)
        inner = _indent_at(text, members[-1].start) if members else outer + step
        new = f"\n{label}{json.dumps(value, indent=step, ensure_ascii=False)}".replace("\n", f"\n{inner}")
        if "\n" not in text[at:closing]:
            new += f"\n{outer}"
        new = new.replace("\n", "\r\n") if "\r\n" in text else new
    if not members:
        return text[:at] + new + text[at:]
    last = members[-1].end
    if "," in bare[last:closing]:
        return f"{text[:at]}{new},{text[at:]}"
    return f"{text[:last]},{text[last:at]}{new}{text[at:]}"


def remove(text: str, route: Route) -> str:
    bare = _blanked(_COMMENT, text)
    opening, members, closing = _container(bare, route[:-1])
    place, member = [(at, member) for at, member in enumerate(members) if member.key == route[-1]][-1]
    start = len(text[: member.start].rstrip())
    if text[start - 1] != bare[start - 1] and not re.match(r",?\r?\n", text[member.end :]):
        start = member.start  # The line break ends a comment.
    following = members[place + 1].start if place + 1 < len(members) else closing
    if (comma := bare.find(",", member.end, following)) >= 0:
        return text[:start] + text[member.end : comma] + text[comma + 1 :]
    if place:
        comma = bare.index(",", members[place - 1].end)
        return text[:comma] + text[comma + 1 : start] + text[member.end :]
    rest = text[opening + 1 : start] + text[member.end : closing]
    return text[: opening + 1] + (rest if rest.strip() else "") + text[closing:]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Puts spaces in place of what JSON forbids, so that offsets and line numbers hold."""
    return pattern.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0], text)


def _indent_at(text: str, position: int) -> str:
    found = _INDENT.match(text, text.rfind("\n", 0, position) + 1)
    return found[0] if found else ""


def _container(bare: str, route: Route) -> tuple[int, list[_Member], int]:
    strict, decode = _blanked(_LAST_COMMA, bare), json.JSONDecoder().raw_decode

    def past_gap(position: int) -> int:
        found = _GAP.match(strict, position)
        return found.end() if found else position

    opening, steps = past_gap(0), list(route)
    while True:
        members: list[_Member] = []
        at = past_gap(opening + 1)
        while strict[at] not in "]}":
            key, after_key = decode(strict, at) if strict[opening] == "{" else (len(members), at)
            value_start = past_gap(after_key)
            members.append(_Member(key, at, value_start, decode(strict, value_start)[1]))
            at = past_gap(members[-1].end)
        if not steps:
            return opening, members, at
        # Of two members with one key, JSON readers keep the last.
        opening = {member.key: member for member in members}[steps.pop(0)].value_start
