"""Finds the other ways to write a command, by its tool's aliases and notations."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from backstory.text.shell import arguments
from backstory.text.shell.arguments import Arguments, Operand, Option
from backstory.text.shell.tools import KUBERNETES_KINDS, SHORTCUTS, USUAL_BRANCHES

# More words than this before a subcommand are not the values of options.
MOST_UNKNOWN_VALUES = 8
MOST_REFSPECS = 50


def spellings(command: Arguments) -> Iterator[Arguments]:
    """Yields the command as given, then in other words. The last spelling is the same however it was written."""
    yield command
    for texts in list(arguments.renamings(command.tool, command.texts))[1:]:
        command = _with_operands(command, texts)
        yield command
    for subcommand, shortcut in SHORTCUTS.items():
        if arguments.begins_with((command.program, *command.texts), subcommand.split()):
            yield replace(command, program=shortcut, operands=command.operands[subcommand.count(" ") :])
    if command.program == "git" and command.texts[:1] == ("push",):
        yield from _by_destination(command)
    elif command.program == "kubectl":
        yield _with_operands(
            command, (*command.texts[:1], *(one for text in command.texts[1:] for one in _kinds(text)))
        )


def from_each_subcommand(command: Arguments) -> Iterator[Arguments]:
    """Yields a reading for each possible subcommand: in `tool --level x deploy`, that may be `x` or `deploy`."""
    tool = command.tool
    if tool.default and not command.operands:
        yield _with_operands(command, (tool.default,))
    yield command
    if tool.options and not tool.subcommands:
        return
    for operand in command.operands[:MOST_UNKNOWN_VALUES]:
        if not operand.after or operand.text in tool.subcommands.split():
            return
        options = (*command.options, Option(operand.after, operand.text))
        command = replace(command, options=options, operands=command.operands[1:])
        yield command


def _with_operands(command: Arguments, texts: tuple[str, ...]) -> Arguments:
    before = {operand.text: operand for operand in command.operands}
    return replace(command, operands=tuple(before.get(text, Operand(text)) for text in texts))


def _by_destination(push: Arguments) -> Iterator[Arguments]:
    """Rewrites each refspec of a push as the branch that it writes to, and its `+` or `:` as an option."""
    start, refspecs = push.texts[:2], push.texts[2 : 2 + MOST_REFSPECS]
    if any(option.name in ("--all", "--mirror") for option in push.options):
        yield _with_operands(push, (*start, *USUAL_BRANCHES))
    # One at a time as well, since `+feature main` forces only one of the two.
    for chosen in (*([refspec] for refspec in refspecs), refspecs):
        marks = {"--force": ("+",), "--delete": (":", "+:")}
        meant = [Option(name) for name, mark in marks.items() if chosen and all(one.startswith(mark) for one in chosen)]
        branches = (re.sub(r"^(?:refs/)?(?:heads|tags)/", "", one.lstrip("+").rpartition(":")[2]) for one in chosen)
        yield replace(_with_operands(push, (*start, *branches)), options=(*push.options, *meant))


def _kinds(operand: str) -> list[str]:
    """Spells out Kubernetes kinds, so that `po/web` becomes `pod web` and `svc,deploy` `service deployment`."""
    kinds, _, name = operand.partition("/")
    known = [_kind_names().get(kind.lower().partition(".")[0], "") for kind in kinds.split(",")]
    return [word for word in (*known, name) if word] if any(known) else [operand]


@cache
def _kind_names() -> dict[str, str]:
    kinds = [names.split() for names in KUBERNETES_KINDS.split(";")]
    return {name: names[0] for names in kinds for name in (*names, f"{names[0]}s")}
