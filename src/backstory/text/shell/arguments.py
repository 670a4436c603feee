"""Sorts a command's words into options and operands, and gives each the one name that we know it by."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from backstory.text.shell.tools import COMMON_OPTIONS, PROGRAM_ALIASES, TOOLS, Tool

LONGEST_SUBCOMMAND = 3
_UNKNOWN_TOOL = Tool()


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    value: str | None = None
    place: int = 0  # Of its last word.
    is_folder: bool = False


@dataclass(frozen=True, slots=True)
class Operand:
    text: str
    place: int = 0
    after: str | None = None  # The option just before it, if we cannot tell whether that takes it as a value.


@dataclass(frozen=True, slots=True)
class Arguments:
    program: str
    options: tuple[Option, ...]
    operands: tuple[Operand, ...]

    @property
    def tool(self) -> Tool:
        return TOOLS.get(self.program, _UNKNOWN_TOOL)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(operand.text for operand in self.operands)


@dataclass(frozen=True, slots=True)
class _Meaning:
    names: tuple[str, ...]
    takes_value: bool = False
    is_folder: bool = False


def program_name(word: str) -> str:
    """Strips the folder, the version and any Windows extension from a program's name."""
    name = re.split(r"[/\\]", word)[-1]
    if on_windows := re.fullmatch(r"(?i)(.+)\.(?:exe|cmd|bat|ps1)", name):
        name = on_windows[1].lower()
    return re.sub(r"^(python|pip)[23][\d.]*$", r"\1", re.split(r"(?<=.)(?:@|==)", name)[0])


def in_full(words: Sequence[str]) -> list[str]:
    """Replaces the first word with the program's usual name, which can be two words."""
    name = program_name(words[0])
    return [*(PROGRAM_ALIASES[name].split() if name in PROGRAM_ALIASES else [name]), *words[1:]]


def read(words: Sequence[str], more_options: str = "") -> Arguments:
    """Sorts a command into options and operands. Its words must have been through `in_full`."""
    tool = TOOLS.get(words[0], _UNKNOWN_TOOL)
    options, operands = list[Option](), list[Operand]()
    known = _meanings(tool, (), more_options)
    place, undecided, ended = 1, None, False
    while place < len(words):
        word = words[place]
        if word.startswith("-") and not ended:
            found = list(_options_at(place, words, known, tool))
            options += found
            place, ended = found[-1].place, word == "--"
            undecided = found[-1].name if found[-1].value is None and not ended else None
        elif operands or not re.fullmatch(r"\+[a-z][\w.-]*", word):  # As in `cargo +nightly build`.
            operands.append(Operand(word, place, undecided))
            undecided = None
            if len(operands) <= LONGEST_SUBCOMMAND:
                known = _meanings(tool, tuple(operand.text for operand in operands), more_options)
        else:
            options.append(Option(word, None, place))
        place += 1
    return Arguments(words[0], tuple(options), tuple(operands))


def renamings(tool: Tool, operands: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yields the operands as given, then with each alias resolved in turn, ending with the names that we use."""
    yield operands
    for _ in range(LONGEST_SUBCOMMAND):
        alias, name = next((pair for pair in _aliases(tool) if begins_with(operands, pair[0])), ((), ()))
        if not alias:
            break
        kept = len(alias) - ("*" in name)
        operands = (*(word for word in name if word != "*"), *operands[kept:])
        yield operands
    if tool.runs_scripts and operands and operands[0] not in tool.subcommands.split():
        yield ("run", *operands)


def begins_with(words: Sequence[str], start: Sequence[str]) -> bool:
    return len(words) >= len(start) and all(one in (word, "*") for word, one in zip(words, start, strict=False))


def _options_at(place: int, words: Sequence[str], known: Mapping[str, _Meaning], tool: Tool) -> Iterator[Option]:
    for spelling, attached in _spellings_in(words[place], known, tool):
        meaning, value = known.get(spelling, _Meaning((spelling,))), attached
        if meaning.takes_value and value is None and place + 1 < len(words):
            place += 1
            value = words[place]
        yield from (Option(name, value, place, meaning.is_folder) for name in meaning.names)


def _spellings_in(word: str, known: Mapping[str, _Meaning], tool: Tool) -> Iterator[tuple[str, str | None]]:
    """Yields each option in the word, with the value that is attached to it."""
    name, equals, value = word.partition("=")
    if word in ("-", "--"):
        yield word, None
    elif word.startswith("--") or tool.single_dash:
        yield f"--{name.lstrip('-')}", value if equals else None
    elif word[:2] not in known and not re.fullmatch(r"-[A-Za-z]\w*", word):
        yield name, value if equals else None
    else:
        for at, letter in enumerate(word[1:], start=2):
            if (meaning := known.get(f"-{letter}")) and meaning.takes_value:
                yield f"-{letter}", word[at:].removeprefix("=") or None
                return
            yield f"-{letter}", None


@lru_cache(maxsize=500)
def _meanings(tool: Tool, operands: tuple[str, ...], more_options: str) -> dict[str, _Meaning]:
    *_, subcommand = renamings(tool, operands)
    described = [COMMON_OPTIONS]
    for scopes, options in tool.options.items():
        for scope in scopes.split("|"):
            start = tuple(scope.removesuffix("$").split())
            if subcommand == start if scope.endswith("$") else begins_with(subcommand, start):
                described.append(options)
    meanings = {}
    for option in " ".join([*described, more_options]).split():
        spellings = option.rstrip("=/").split(",")
        meaning = _Meaning(tuple(spellings[0].split("+")), "=" in option, option.endswith("/"))
        meanings.update(dict.fromkeys(spellings, meaning))
    return meanings


@cache
def _aliases(tool: Tool) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Pairs each of the tool's aliases with the subcommand that it stands for, longest alias first."""
    pairs = [
        (tuple(alias.split()), tuple(name.split()))
        for name, aliases in tool.aliases.items()
        for alias in aliases.split(",")
    ]
    return sorted(pairs, key=lambda pair: -len(pair[0]))
