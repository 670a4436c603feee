"""Reads a shell command line far enough to tell which programs it runs, and with what."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise

MOST_CHARACTERS, DEEPEST = 100_000, 5
_TOKEN = re.compile(
    r"""(?P<gap>(?:[ \t\r]|\\\n)++|\#[^\n]*+)
    | (?P<redirection>\d*+(?:&>>?|[<>]&|>>|>\||<<<|<<-?|[<>](?!\()))
    | (?P<end>\$\(|[<>]\(|[;&|()`\n])
    | (?P<word>(?:'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\\[^\n]|\$(?!\()|[^\s;&|()`<>'"\\$])++)""",
    re.VERBOSE | re.DOTALL,
)
_SUBSTITUTION = re.compile(r"'[^']*+'|\"((?:[^\"\\]|\\.)*+)\"", re.DOTALL)
_INSIDE_QUOTES = re.compile(r"(?<!\\)(?:\$\(([^()]*+)\)|`([^`]*+)`)")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?['"\\]?([\w-]+)""")
_ASSIGNMENT = re.compile(r"\w+=")
_KEYWORDS = ("if", "then", "else", "elif", "while", "until", "do", "!", "{")
# Programs that run another, each with those of its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("time", "nohup", "exec", "command", "builtin", "corepack", "stdbuf", "npx", "bunx", "uvx"), ""),
    "sudo": "ugCDhp",
    "doas": "u",
    "env": "uC",
    "nice": "n",
    "timeout": "sk",
    "xargs": "InPLd",
    "watch": "n",
}
_SHELLS = ("sh", "bash", "zsh", "dash")
_RUNNERS = (("uv", "run"), ("poetry", "run"), ("pnpm", "exec"), ("bundle", "exec"), ("python", "-m"))
_SAME = {
    **dict.fromkeys(("npm", "pnpm"), (("i", "install"),)),
    "rm": (("-R", "-r"),),
    "git": (("--no-verify", "-n"),),
    "docker": (("--volumes", "-v"),),
}
_LONG_FORMS = (("--force", "-f"), ("--recursive", "-r"), ("--global", "-g"), ("--all", "-a"), ("--yes", "-y"))


def commands(line: str, _depth: int = 0) -> Iterator[list[str]]:
    """The words of each simple command, also inside substitutions, wrappers and `sh -c`."""
    if _depth > DEEPEST:
        return
    line, words, at, redirection = _without_here_documents(line[:MOST_CHARACTERS]) + "\n", list[str](), 0, ""
    while at < len(line):
        token = _TOKEN.match(line, at)
        at = token.end() if token else at + 1
        if token is None or token["gap"]:
            continue
        if token["word"]:
            for quoted in _SUBSTITUTION.findall(token[0]):
                for inner in _INSIDE_QUOTES.findall(quoted):
                    yield from commands("".join(inner), _depth + 1)
            if not redirection:
                words.append(_unquoted(token[0]))
        elif token["end"]:
            yield from _unwrapped(words, _depth)
            words = []
        redirection = token["redirection"] or ""


def runs(line: str, pattern: str) -> bool:
    """Whether the line has a command with the pattern's program, subcommand, further words and options."""
    return any(_matches(words, wanted) for wanted in list(commands(pattern))[:1] for words in commands(line))


def _without_here_documents(line: str) -> str:
    kept, ends = [], list[str]()
    lines = line.split("\n")
    last_seen = {text.strip(): place for place, text in enumerate(lines)}
    for place, text in enumerate(lines):
        if ends:
            del ends[: text.strip() == ends[0]]
        else:
            kept.append(text)
            ends = [word for word in _HERE_DOCUMENT.findall(text) if last_seen.get(word, 0) > place]
    return "\n".join(kept)


def _unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word)) if re.search(r"""['"\\]""", word) else word
    except ValueError:
        return word


def _unwrapped(words: list[str], depth: int) -> Iterator[list[str]]:
    while words and (words[0] in _KEYWORDS or _ASSIGNMENT.match(words[0])):
        del words[0]
    if not words or depth > DEEPEST:
        return
    program, rest = words[0].rpartition("/")[2], words[1:]
    yield [program, *rest]
    if (plain := re.sub(r"^(python|pip)3[\d.]*$", r"\1", program)) != program:
        yield from _unwrapped([plain, *rest], depth + 1)
    if program in _WRAPPERS and rest[:1] != ["-v"]:
        while rest and (rest[0].startswith("-") or rest[0][:1].isdigit()):
            del rest[: 2 if len(rest[0]) == 2 and rest[0][1] in _WRAPPERS[program] else 1]
        yield from _unwrapped(rest, depth + 1)
    elif program == "eval":
        yield from commands(" ".join(rest), depth + 1)
    elif program in _SHELLS:
        for option, script in pairwise(rest):
            if re.fullmatch(r"-[a-z]*c[a-z]*", option):
                yield from commands(script, depth + 1)
    elif (program, *rest[:1]) in _RUNNERS:
        yield from _unwrapped(list(dropwhile(lambda word: word.startswith("-"), rest[1:])), depth + 1)


def _matches(words: Sequence[str], wanted: Sequence[str]) -> bool:
    if words[0] != wanted[0]:
        return False
    same = dict((*_LONG_FORMS, *_SAME.get(words[0], ())))
    given, needed = ([same.get(word, word) for word in some[1:]] for some in (words, wanted))
    if not {same.get(one, one) for one in _options(needed)} <= {same.get(one, one) for one in _options(given)}:
        return False
    plain = [word for word in needed if not word.startswith("-")]
    for place, word in enumerate(given):
        if plain and word == plain[0]:
            later = iter(given[place + 1 :])
            return all(more in later for more in plain[1:])
        # Before the subcommand there are only options and their values.
        if not (word.startswith("-") or (place and given[place - 1].startswith("-"))):
            break
    return not plain


def _options(words: Sequence[str]) -> set[str]:
    found = set()
    for word in words[: words.index("--") if "--" in words else None]:
        if word.startswith("--"):
            found |= {word, word.partition("=")[0]}
        elif re.fullmatch(r"-[A-Za-z]+", word):
            found |= {f"-{letter}" for letter in word[1:]}
    return found
