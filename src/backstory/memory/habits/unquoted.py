"""The mistake of leaving an argument unquoted that the shell then takes for a pattern, whatever the program."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from backstory.memory.habits.mistakes import RECURS_IN, STEPS_FOLLOWED
from backstory.storage import habits

NAME = "unquoted"
# An argument with any other character might carry an instruction into every briefing.
_REFUSED = re.compile(r"(no matches found|bad pattern): ([\w@%+=:,./~*?&()\[\]\\-]{2,200})")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_LIKE_A_PATTERN = re.compile(r"/[\[(][\w.-]+[\])]|[\[(][\w.-]+[\])]/|\w\[\w+\]|://\S*\?|--\w+=\S*\*")
_OPENING, LONGEST_SHOWN = "The shell takes an unquoted argument for a pattern", 50


class Slip(NamedTuple):
    text: str
    failures: list[int]  # One in each conversation, the latest first.


def slips(db: Connection, failures: Sequence[Any]) -> Iterator[Slip]:
    cured = dict[int, tuple[int, str, str]]()
    for number, document_id, step in failures:
        if document_id not in cured and (found := _REFUSED.search(step.error)):
            argument = found[2].replace("\\", "")
            later = habits.steps_after(db, document_id, number, STEPS_FOLLOWED)
            if any(_quotes(one.command, argument) and not _REFUSED.search(one.error) for one in later):
                cured[document_id] = number, found[1], argument
    if len(cured) >= RECURS_IN:
        _, error, argument = min(cured.values(), key=lambda one: len(one[2]))
        argument = argument if len(argument) <= LONGEST_SHOWN else f"…{argument[-LONGEST_SHOWN:]}"
        text = f"{_OPENING}: “{error}: {argument}”. What works: quoting it, as in `'{argument}'`."
        yield Slip(text, [number for number, *_ in cured.values()])


def is_repeated(command: str, mistake: str) -> bool:
    return (
        mistake.startswith(_OPENING)
        and _LIKE_A_PATTERN.search(_QUOTED.sub("", command[:2000].partition("<<")[0])) is not None
    )


def _quotes(command: str, argument: str) -> bool:
    """The error may have been cut short, and an option's name may stay outside the quotes."""
    bare = re.sub(r"""['"\\]""", "", command)
    return argument in bare and argument not in _QUOTED.sub("\0", command)
