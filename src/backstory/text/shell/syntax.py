"""Cuts a command line into commands and words as a POSIX shell would, and accepts any text."""

import re
from dataclasses import dataclass, field

MOST_CHARACTERS, DEEPEST = 100_000, 30
# Stands for the output of a substitution that only running it would tell.
UNKNOWN = "$(…)"
_TOKEN = re.compile(
    r"""(?P<gap>(?:[ \t\r]|\\\r?\n)++|\#[^\n]*+|\(\([^()`]*+\)\))
    | (?P<redirection>\d*+(?:&>>?|[<>]&|>>|>\||<<<|<<-?|[<>](?!\()))
    | (?P<operator>&&|\|\||\|&|[;&|()\n])""",
    re.VERBOSE,
)
_EXPANSION = r"""(?P<arithmetic>\$\(\([^()`]*+\)\)) | (?P<substitution>\$\() | (?P<parameter>\$\{(?![\s|]))
    | `(?P<backticks>(?:[^`\\]|\\.)*+)`?"""
_QUOTED = r"""'(?P<single>[^']*+)'? | \$'(?P<with_escapes>(?:[^'\\]|\\.)*+)'? | (?P<double>\$?") | \\(?P<escaped>.)"""
_IN_WORD = re.compile(
    rf"""{_EXPANSION} | (?P<process>[<>]\() | {_QUOTED}
    | (?P<glob_group>(?<=[/@?*+])\([^()`$]++\)) | (?P<plain>[^ \t\r\n;&|()`<>'"\\$]++|[$\\])""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(
    rf"""{_EXPANSION} | \\(?P<escaped>[$`"\\\n]) | (?P<plain>[^$`"\\]++|.)""", re.VERBOSE | re.DOTALL
)
_IN_BRACES = re.compile(
    rf"""{_EXPANSION} | (?P<process>[<>]\() | {_QUOTED} | (?P<plain>[^$`"'\\<>}}]++|.)""", re.VERBOSE | re.DOTALL
)
# Within double quotes, an apostrophe in `${…}` may stand alone, and does not stop a substitution.
_IN_QUOTED_BRACES = re.compile(
    rf"""{_EXPANSION} | '(?P<single>[^'$`}}]*+)' | (?P<double>") | \\(?P<escaped>.) | (?P<plain>[^$`"'\\}}]++|.)""",
    re.VERBOSE | re.DOTALL,
)
_ARRAY = re.compile(r"[^()`]*+\)")
_LINE = re.compile(r"[^\n]*+\n?")
_KEYWORDS = ("if", "then", "else", "elif", "while", "until", "do", "!", "{")


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    subshells: list[list["Command"]] = field(default_factory=list)  # Its parentheses and substitutions.
    document: str | None = None  # Its here-document or here-string.
    piped_from: "Command | None" = None
    forked: bool = False  # In a pipeline or in the background, where a `cd` does not last.

    def input(self) -> str | None:
        """Returns the text that the command reads, or None if the line does not spell it out."""
        source = self
        while source.document is None and source.piped_from:
            source = source.piped_from
            if not source.passes_input_on():
                return source.output()
        return source.document

    def output(self) -> str | None:
        """Returns the text that the command prints, or None if the line does not spell it out."""
        match self.words:
            case ["echo", "-e" | "-n", *said] | ["echo", *said]:
                return _unescaped(" ".join(said))
            case ["printf", form, *said]:
                return _unescaped("\n".join(said) if "%" in form else form)
            case ["which", program] | ["command", "-v", program]:
                return program
            case ["pwd"]:
                return "${PWD}"
        return self.input() if self.passes_input_on() else None

    def passes_input_on(self) -> bool:
        return self.words in (["cat"], ["cat", "-"]) or self.words[:1] == ["tee"]


def parse(line: str) -> list[Command]:
    return _Parser(line[:MOST_CHARACTERS], 0).script()


class _Parser:
    def __init__(self, text: str, depth: int) -> None:
        self._text, self._at, self._depth = text, 0, depth
        # Here-documents whose text begins on the next line: the command, the end mark, and whether that is quoted.
        self._awaited: list[tuple[Command, str, bool]] = []
        self._last_line_of = {_as_end_mark(line[0]): line.start() for line in _LINE.finditer(text)}

    def script(self, *, in_parentheses: bool = False) -> list[Command]:
        found, open_cases = [Command()], 0
        while self._at < len(self._text):
            command, token = found[-1], _TOKEN.match(self._text, self._at)
            if token is None:
                self._add_word(command)
                continue
            self._at, operator = token.end(), token["operator"]
            if token["redirection"]:
                self._redirect(command, token[0].lstrip("0123456789"))
            elif operator == "(":
                self._open_parenthesis(command)
            elif operator:
                open_cases += (command.words[:1] == ["case"]) - (command.words[:1] == ["esac"])
                if operator == ")" and open_cases > 0:
                    command.words.clear()  # They were a pattern.
                elif operator == ")" and in_parentheses:
                    break
                if operator == "\n":
                    self._read_documents()
                if command.words or command.subshells:
                    piped = operator in ("|", "|&")
                    command.forked |= piped or operator == "&"
                    found.append(Command(piped_from=command if piped else None, forked=piped))
        return [command for command in found if command.words or command.subshells]

    def _add_word(self, command: Command) -> None:
        word = self._word(command)
        if _begins_body(word, command.words):
            command.words.clear()
        elif command.words or word not in _KEYWORDS:
            command.words.append(word)

    def _open_parenthesis(self, command: Command) -> None:
        # An array, `a=(x y)`, and a negated glob, `rm !(x)`, hold words and no commands.
        if command.words and command.words[-1].endswith(("=", "!")) and (array := _ARRAY.match(self._text, self._at)):
            self._at = array.end()
        else:
            command.words.clear()  # The name of a function that is being defined, or `time`.
            self._subshell(command)

    def _subshell(self, command: Command) -> str:
        """Reads up to the closing parenthesis, and returns what is printed there."""
        if self._depth >= DEEPEST:
            return UNKNOWN
        self._depth += 1
        script = self.script(in_parentheses=True)
        self._depth -= 1
        command.subshells.append(script)
        return _output(script)

    def _word(self, command: Command) -> str:
        pieces = []
        while piece := _IN_WORD.match(self._text, self._at):
            pieces.append(self._value(piece, command))
        if not pieces:
            self._at += not _TOKEN.match(self._text, self._at)
        return "".join(pieces)

    def _parameter(self, command: Command, *, quoted: bool) -> str:
        """Reads the rest of a `${…}`, in which spaces, operators and `#` are ordinary characters."""
        if self._depth >= DEEPEST:
            return "${"
        self._depth += 1
        inside = self.expanded(command, _IN_QUOTED_BRACES if quoted else _IN_BRACES, until="}")
        self._depth -= 1
        return f"${{{inside}}}"

    def expanded(self, command: Command, pattern: re.Pattern[str] = _IN_QUOTES, *, until: str | None) -> str:
        pieces = []
        while (piece := pattern.match(self._text, self._at)) and piece[0] != until:
            pieces.append(self._value(piece, command))
        self._at += 1
        return "".join(pieces)

    def _value(self, piece: re.Match[str], command: Command) -> str:
        self._at, kind = piece.end(), piece.lastgroup or ""
        match kind:
            case "substitution" | "process":
                return self._subshell(command)
            case "parameter":
                return self._parameter(command, quoted=piece.re in (_IN_QUOTES, _IN_QUOTED_BRACES))
            case "backticks":
                inside = re.sub(r"\\([$`\\])", r"\1", piece[kind])
                command.subshells.append(_Parser(inside, self._depth + 1).script())
                return _output(command.subshells[-1])
            case "double":
                return self.expanded(command, until='"')
            case "with_escapes":
                return _unescaped(piece[kind])
            case "escaped":
                return piece[kind].strip("\n")
        return piece[kind]

    def _redirect(self, command: Command, operator: str) -> None:
        while self._text.startswith((" ", "\t"), self._at):
            self._at += 1
        start = self._at
        target = self._word(command)
        if operator == "<<<" or (operator == "<" and self._text.startswith("<(", start)):
            command.document = target
        elif operator in ("<<", "<<-"):
            self._awaited.append((command, target, self._text[start : self._at] != target))

    def _read_documents(self) -> None:
        awaited, self._awaited = self._awaited, []
        for command, mark, quoted in awaited:
            # With no end mark the `<<` was likelier a shift, and the lines after it are commands.
            if self._last_line_of.get(mark, -1) < self._at:
                continue
            end = next(line for line in _LINE.finditer(self._text, self._at) if _as_end_mark(line[0]) == mark)
            text = self._text[self._at : end.start()]
            self._at = end.start() + len(end[0].partition(")")[0])
            is_literal = quoted or self._depth >= DEEPEST
            command.document = text if is_literal else _Parser(text, self._depth + 1).expanded(command, until=None)


def _begins_body(word: str, before: list[str]) -> bool:
    """Tells whether a command starts after `word`, as in `function f {`, `time {` and `for x do`."""
    match before:
        case ["for" | "select", _] | ["for"]:
            return word == "do"
        case ["time"] | ["time", "-p"]:
            return word in _KEYWORDS
    return before[:1] == ["function"] and word == "{"


def _as_end_mark(line: str) -> str:
    """Returns the line up to any `)`, since Bash lets a substitution close right after a here-document's mark."""
    return line.partition(")")[0].strip()


def _output(script: list[Command]) -> str:
    printed = script[-1].output() if script and all(command.forked for command in script[:-1]) else None
    return UNKNOWN if printed is None else printed.rstrip("\n")


def _unescaped(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", "\t").replace("\\'", "'")
