"""Decides whether a command line does what a rule's pattern names."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from backstory.text.shell import arguments
from backstory.text.shell.arguments import Arguments, Operand
from backstory.text.shell.invocations import Invocation, Launch, invocations
from backstory.text.shell.spellings import from_each_subcommand, spellings
from backstory.text.shell.tools import H_IS_NOT_HELP

_SWITCHED_OFF = ("false", "none", "0")
_VERSION = re.compile(r"(?<=.)[@=<>~!\[].*")


def runs(line: str, pattern: str) -> bool:
    """Tells whether the line has a command with the pattern's program, subcommand, further words and options."""
    return bool(folders_running(line, pattern, os.sep))


def folders_running(line: str, pattern: str, folder: str) -> list[str]:
    """Returns each folder in which the line, started in `folder`, runs a command that matches the pattern."""
    if not (wanted := _named_by(pattern)):
        return []
    return list(dict.fromkeys(found.folder for found in invocations(line, folder) if _is_case_of(found, wanted)))


def _named_by(pattern: str) -> Invocation | None:
    """Returns the pattern's innermost command, with the launchers that are part of what it forbids."""
    named = [found for found in invocations(pattern, os.sep) if not found.is_guess]
    if not named:
        return None
    wanted = named[-1]
    return replace(wanted, through=tuple(one for one in wanted.through if not _is_incidental(one, wanted)))


def _is_incidental(launch: Launch, wanted: Invocation) -> bool:
    """Tells whether a rule holds without its launcher: `npx prisma migrate reset` does, `npx prisma` does not."""
    return launch.finds_package and (len(wanted.words) > 1 or launch.own_words[0] == "python")


def _is_case_of(found: Invocation, wanted: Invocation) -> bool:
    launches = iter(found.through)
    return (
        _matches(found.words, wanted.words)
        and _idle_by(found.own_words) <= _idle_by(wanted.own_words)
        and all(any(_matches(one.own_words, needed.own_words) for one in launches) for needed in wanted.through)
    )


def _matches(words: Sequence[str], pattern: Sequence[str]) -> bool:
    if len(pattern) == 1 and arguments.in_full(pattern) != list(pattern):
        # A rule against `docker-compose` as such wants `docker compose` instead.
        return pattern[0] in (words[0], arguments.program_name(words[0]))
    wanted = _in_usual_spelling(tuple(pattern))
    return any(_fits(reading, wanted) for reading in _readings(_read(words)))


@lru_cache(maxsize=500)
def _in_usual_spelling(pattern: tuple[str, ...]) -> Arguments:
    return list(spellings(_read(pattern)))[-1]


def _read(words: Sequence[str]) -> Arguments:
    return arguments.read(arguments.in_full(words))


def _readings(command: Arguments) -> Iterator[Arguments]:
    for start in from_each_subcommand(command):
        for spelling in spellings(start):
            yield spelling
            for cause, effect in spelling.tool.implies.items():
                given, implied = (_read([spelling.program, *text.split()]) for text in (cause, effect))
                if _fits(spelling, given):
                    operands = (*implied.operands, *spelling.operands[len(given.operands) :])
                    yield Arguments(spelling.program, (*spelling.options, *implied.options), operands)


def _fits(command: Arguments, wanted: Arguments) -> bool:
    if command.program != wanted.program:
        return False
    given = _options(command)
    # `--` says nothing in `git checkout -- .`, and all in `git checkout --`.
    last_operand = max((operand.place for operand in wanted.operands), default=0)
    required = (option for option in wanted.options if option.name != "--" or option.place > last_operand)
    if not all((option.name, option.value and _plain(option.value)) in given for option in required):
        return False
    # `--env prod` in the pattern is met by `--env=prod`.
    attached = {(option.name, option.value) for option in command.options}
    needed = [operand for operand in wanted.operands if (operand.after, operand.text) not in attached]
    remaining = iter(command.operands)
    for place, operand in enumerate(needed):
        for candidate in remaining:
            if _is_same(candidate, operand, command):
                break
            # Only the value of an option can stand before a subcommand.
            if _is_subcommand(place, needed, wanted) and not (place and candidate.after):
                return False
        else:
            return False
    return True


def _is_subcommand(place: int, needed: Sequence[Operand], wanted: Arguments) -> bool:
    tool = wanted.tool
    if place == 0:
        return tool.has_subcommands and bool(tool.options or not needed[0].after)
    return place == 1 and needed[0].text in tool.groups.split()


def _options(command: Arguments) -> set[tuple[str, str | None]]:
    """Returns each of the command's options twice: alone, and with what may be its value."""
    return {
        *((option.name, None) for option in command.options if option.value != "false"),
        *((option.name, option.value and _plain(option.value)) for option in command.options),
        *((operand.after, _plain(operand.text)) for operand in command.operands if operand.after),
    }


def _is_same(given: Operand, wanted: Operand, command: Arguments) -> bool:
    unversioned = _VERSION.sub("", given.text) if command.tool.takes_packages else given.text
    return _plain(wanted.text) in (_plain(given.text), unversioned)


def _plain(path: str) -> str:
    """Normalises a path, so that `./build/` becomes `build` and `$HOME` becomes `~`."""
    path = re.sub(r"^\$(?:HOME\b|\{HOME\})", "~", path)
    return (path.rstrip("/") or path[:1]).removeprefix("./")


def _idle_by(words: Sequence[str]) -> set[str]:
    """Returns the options, such as `--help` and `--dry-run`, that keep the command from changing anything."""
    command = _read(words)
    options, last = _options(command), command.options[-1] if command.options else None
    switched_off = {name for name, value in options if value in _SWITCHED_OFF}
    names = {name for name, _ in options} - switched_off
    idle = names & {"--help", "--dry-run"}
    # Where `-h` names a host, the host follows it.
    ends_in_h = words[-1] == "-h" and last and last.value is None and last.name != "--"
    if ends_in_h and "--" not in names and command.program not in H_IS_NOT_HELP.split():
        idle.add("--help")
    if command.texts[:1] == ("help",) and command.tool.has_subcommands:
        idle.add("--help")
    # With a value, or among many operands, it chooses the version to install.
    has_value = any(name == "--version" and value for name, value in options)
    if "--version" in names and not has_value and len(command.operands) <= 1:
        idle.add("--version")
    *_, usual = spellings(command)
    # npm keeps the option to itself, and runs the script in earnest.
    if "--no-dry-run" in names or (usual.program, *usual.texts[:1]) == ("npm", "run"):
        idle.discard("--dry-run")
    return idle
