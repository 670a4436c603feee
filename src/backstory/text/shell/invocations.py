"""Finds every program that a command line starts, also through other programs, and the folder that it starts in."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import dropwhile, takewhile

from backstory.text.shell import arguments, syntax
from backstory.text.shell.arguments import Arguments
from backstory.text.shell.folders import Place
from backstory.text.shell.launchers import FINDERS, LAUNCHERS, Launcher

MOST_LAUNCHERS = 12
_ASSIGNMENT = re.compile(r"\w+\+?=")
# They run their command in the shell itself, so that a `cd` lasts.
_IN_THIS_SHELL = ("eval", "builtin", "command", "time")


@dataclass(frozen=True, slots=True)
class Launch:
    """A launch records how one program starts others, as `sudo` and `sh -c` do."""

    own_words: list[str]
    commands: Sequence[list[str]] = ()
    scripts: Sequence[str] = ()
    finds_package: bool = False
    is_guess: bool = False  # The command is a file or the name of a script, and need not be a program.


@dataclass(frozen=True, slots=True)
class Invocation:
    words: list[str]
    own_words: list[str]  # Without the command that it starts in turn.
    folder: str
    through: tuple[Launch, ...]  # The outermost first.

    @property
    def is_guess(self) -> bool:
        return any(launch.is_guess for launch in self.through)


def commands(line: str) -> Iterator[list[str]]:
    """Yields the words of each simple command, also inside substitutions, wrappers and `sh -c`."""
    return (words for words, _ in located(line, os.sep))


def located(line: str, folder: str) -> Iterator[tuple[list[str], str]]:
    """Yields each simple command with the folder that it runs in, when the line starts in `folder`."""
    for found in invocations(line, folder):
        if not found.is_guess:
            yield found.words, found.folder
            if (plain := arguments.program_name(found.words[0])) != found.words[0]:
                yield [plain, *found.words[1:]], found.folder


def invocations(line: str, folder: str) -> Iterator[Invocation]:
    yield from _in_script(syntax.parse(line), Place(os.path.abspath(folder)), ())


def _in_script(
    script: Sequence[syntax.Command], place: Place, through: tuple[Launch, ...]
) -> Generator[Invocation, None, Place]:
    """Yields the programs that the script starts, and returns where the shell is afterwards."""
    for command in script:
        for subshell in command.subshells:
            yield from _in_script(subshell, place, through)
        afterwards = yield from _in_command(command.words, command, place, through)
        place = place if command.forked else afterwards
    return place


def _in_command(
    given: Sequence[str], source: syntax.Command, place: Place, through: tuple[Launch, ...]
) -> Generator[Invocation, None, Place]:
    if not (words := list(dropwhile(_ASSIGNMENT.match, given))):
        return place.assigning(given) if given else place
    words[0] = words[0].rpartition("/")[2]
    launch = _launch(arguments.in_full(words), source)
    own_words, inside = launch.own_words if launch and not launch.is_guess else words, place
    for folder in _folder_options(arguments.in_full(own_words)):
        inside = inside.entering(folder)
    yield Invocation(words, own_words, inside.folder, through)
    if not launch or len(through) >= MOST_LAUNCHERS:
        return place.after(words)
    afterwards = inside
    for command in launch.commands:
        afterwards = yield from _in_command(command, source, inside, (*through, launch))
    for script in launch.scripts:
        afterwards = yield from _in_script(syntax.parse(script), inside, (*through, launch))
    return afterwards if words[0] in _IN_THIS_SHELL else place


def _folder_options(words: list[str]) -> list[str]:
    *_, found = _read_as_launcher(words)
    return [option.value for option in found.options if option.is_folder and option.value]


def _launch(words: list[str], source: syntax.Command) -> Launch | None:
    if words[0] in FINDERS:
        return _launch_by_finder(words)
    named, launcher, found = _read_as_launcher(words)
    if launcher:
        return _launch_by(launcher, words, found, named + launcher.own_operands, source)
    if found.tool.runs_scripts:
        *_, operands = arguments.renamings(found.tool, found.texts)
        # `yarn prisma` runs the package's program, unless the project has a script of that name.
        if len(operands) > 1 and operands[0] == "run" and operands[1] in found.texts:
            start = found.operands[found.texts.index(operands[1])].place
            return Launch(words[:start], [words[start:]], is_guess=True)
    return None


def _read_as_launcher(words: list[str]) -> tuple[int, Launcher | None, Arguments]:
    """Returns how many operands name a launcher, that launcher if there is one, and the sorted arguments."""
    for subcommand, launcher in _launchers().get(words[0], ()):
        found = arguments.read(words, launcher.options)
        if arguments.begins_with(found.texts, subcommand):
            return len(subcommand), launcher, found
    return 0, None, arguments.read(words)


def _launch_by(
    launcher: Launcher, words: list[str], found: Arguments, own_operands: int, source: syntax.Command
) -> Launch | None:
    start = found.operands[own_operands].place if own_operands < len(found.operands) else len(words)
    own = [option for option in found.options if option.place < start]
    names, rest = {option.name for option in own}, words[start:]
    launch = Launch(words[:start], finds_package=launcher.finds_package)
    for option in own:
        value, after = [option.value] if option.value else [], words[option.place + 1 :]
        if option.name in ("--help", "--version", *launcher.only_tells.split()):
            return None
        if option.name == launcher.command_option:
            own_words = words[: option.place - (words[option.place] == option.value)]
            return replace(launch, own_words=own_words, commands=[[*value, *after]])
        if option.name == launcher.script_option:
            return replace(launch, own_words=words[: option.place], scripts=[" ".join([*value, *rest])])
    if launcher.is_shell and "-c" in names:
        return replace(launch, scripts=rest[:1])
    if launcher.is_shell and ("-s" in names or rest in ([], ["/dev/stdin"])):
        return replace(launch, scripts=[source.input() or ""])
    if launcher.then == "scripts" or rest[:1] == [":::"]:  # The mark before the arguments of `parallel`.
        return replace(launch, scripts=rest)
    if launcher.then == "script":
        return replace(launch, scripts=[" ".join(rest)])
    return replace(launch, commands=[rest], is_guess=launcher.then == "file") if rest else None


def _launch_by_finder(words: list[str]) -> Launch:
    own, started, rest = [], [], iter(words)
    for word in rest:
        own.append(word)
        if word in FINDERS[words[0]]:
            started.append(list(takewhile(lambda part: part not in (";", "+"), rest)))
    return Launch(own, started)


@cache
def _launchers() -> dict[str, list[tuple[list[str], Launcher]]]:
    """Maps each program to its launchers and the subcommands that select them, longest subcommand first."""
    named = [(name.split(), launcher) for names, launcher in LAUNCHERS.items() for name in names.split(",")]
    by_program: dict[str, list[tuple[list[str], Launcher]]] = {}
    for (program, *subcommand), launcher in sorted(named, key=lambda pair: -len(pair[0])):
        by_program.setdefault(program, []).append((subcommand, launcher))
    return by_program
