"""Tests, builds and linters: which a command runs, whether they passed, and what went wrong."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from backstory.text import shell
from backstory.text.clean import plain, shortened

LONGEST_GIST, GIST_LINES, SUMMARY_LINES = 400, 3, 15

_FAMILIES = {
    "types": r"type-?check\w*|tsc|mypy|pyright",
    "test": r"tests?|specs?|e2e|pytest|unittest|jest|vitest|mocha|rspec|phpunit|ctest|nextest|tox|nox|playwright",
    "lint": r"\w*lint|ruff|biome|clippy|vet|flake8|rubocop|shellcheck|check|verify|ci",
    "build": r"build|compile|make",
}
_NAMES = {family: re.compile(rf"(?:{names})(?:[:_-][\w:-]+)?") for family, names in _FAMILIES.items()}
# These look at things or move them, so `test` among their words is only a name.
_VIEWERS = "ls cat grep rg find echo printf head tail pwd which cd wc sed awk sort tee jq less diff tree"
LOOKING = frozenset(_VIEWERS.split())
_HOUSEKEEPING = "git gh curl test [ source export rm mv cp mkdir touch chmod kill pkill ps sleep open"
_NO_CHECK = LOOKING.union(_HOUSEKEEPING.split())
_RUNS_NOTHING = {"--version", "--help", "--collect-only", "--list", "--listTests", "--dry-run", "install", "add"}
_MASKS_THE_CODE = re.compile(r"\||;|\n|&\s*$")
_CHANGE_OF_FOLDER = re.compile(r"^cd [^&;\n]+&& *")
_FAILING_SUMMARY = re.compile(
    r"""(?<![\w.])(?<!expected\ )[1-9]\d*\ (?:tests?\ )?(?:fail(?:ed|ing|ures?)?|errors?)\b
      (?!\ (?:fixed|as\ expected|\(\d+\ fixed,\ 0))
    | ^(?:FAILED|FAIL|---\ FAIL:|FAILURES?!?|BUILD\ FAIL\w+|npm\ (?:ERR!|error)|Failed\ to\ compile)(?:\s|$|\.)
    | exited\ with\ code\ [1-9] | failed\ with\ exit\ code\ [1-9] | \berror\ TS\d+ | ^error(?:\[E\d+\]|:\ could\ not)
    | ^make(?:\[\d+\])?:\ \*\*\* | test\ result:\ FAILED | (?:Failures|Errors|Failed):\s+[1-9]""",
    re.VERBOSE | re.MULTILINE,
)
_PASSING_SUMMARY = re.compile(
    r"(?im)\b\d+ (?:tests? )?pass(?:ed|ing)?\b|\b0 (?:fail|errors)|^ok\b|all checks passed|success"
)
_ALL_PASSED = re.compile(r"(?m)^\W*\d+ passed\b")
_REFUSED_BY_THE_TOOL = re.compile(
    r"(?i)(?:unrecognized|unknown|unexpected|invalid|illegal|no such) (?:sub)?(?:command|flag|option|argument)"
    r"|command not found|missing script|script not found|^usage:",
    re.MULTILINE,
)
_NOISE = re.compile(r"(?i)exit code:? -?\d+$|at \S|file \".*\", line \d|traceback \(most|[$>] |[\W_]*$|\d+ *[|│]")
_NAMES_THE_ERROR = re.compile(
    r"^(?:E +)?[\w.$]*(?:Error|Exception)\b[:\[]|^(?:error|fatal|panic)\b(?!: script)|^\(?FAIL|^\(fail\)"
    r"|\berror [A-Z]+\d+|^(?:●|✗|✘|×) \S"
)
_LOGGED = re.compile(r"\[[A-Z][a-z]\w+\] ")
_TROUBLE = re.compile(r"(?i)error|exception|fatal|panic|fail|denied|refused|cannot|not found|undefined|unknown")


@dataclass(frozen=True, slots=True)
class Check:
    family: str
    name: str  # Such as `test:unit`, without the programs that wrap it.
    targets: tuple[str, ...]  # What narrows it to a part of the project.
    runs_all: bool = False  # Such as `make check`.

    def may_include(self, other: "Check") -> bool:
        """Tells whether a pass of this check leaves no ground to say that the other still fails."""
        is_as_wide = self.name == other.name or ":" not in self.name.removesuffix(":fix")
        covered = all(any(one.startswith(target) for target in self.targets) for one in other.targets or ("",))
        return (self.family == other.family or self.runs_all) and is_as_wide and (not self.targets or covered)


@lru_cache(maxsize=2000)
def checks_in(command: str) -> tuple[Check, ...]:
    found = (_check(words) for words in shell.commands(command))
    return tuple(dict.fromkeys(check for check in found if check))


def may_include(later: Sequence[Check], earlier: Sequence[Check]) -> bool:
    return any(one.may_include(other) for one in later for other in earlier)


def without_cd(command: str) -> str:
    return _CHANGE_OF_FOLDER.sub("", command)


def hides_failure(command: str) -> bool:
    """Tells whether a command line can hide a failure, as its exit code is that of the last program alone."""
    return _MASKS_THE_CODE.search(command) is not None


def only_looks(command: str) -> bool:
    programs = list(shell.commands(command))
    looks = (
        words[0] in LOOKING or (words[0] == "git" and words[1:2] in (["status"], ["diff"], ["log"]))
        for words in programs
    )
    return bool(programs) and all(looks)


def has_passed(command: str, output: str) -> bool | None:
    """Tells whether a command that exited with 0 passed, which a pipe can hide. Returns None if there is no telling."""
    is_masked = hides_failure(command)
    if is_masked and was_refused(output.strip()[:200]) and not only_looks(command):
        return False
    summary = "\n".join(line.strip() for line in plain(output[-4000:]).strip().splitlines()[-SUMMARY_LINES:])
    if not (is_masked or _FAILING_SUMMARY.search(summary)) or not checks_in(command):
        return True
    if failing := list(_FAILING_SUMMARY.finditer(summary)):
        # The words may be a test's own output, if the run then ends by saying that it passed.
        is_followed = _ALL_PASSED.search(summary[failing[-1].end() :].partition("\n")[2])
        return None if is_followed else False
    return True if _PASSING_SUMMARY.search(summary) else None


def was_refused(error: str) -> bool:
    """Tells whether the command line itself was wrong, so that no check ran."""
    return _REFUSED_BY_THE_TOOL.search(error.partition("\n")[0]) is not None


def gist_of(error: str) -> str:
    """Returns the lines that say what went wrong, without the stack."""
    lines = [line.strip() for line in error.splitlines() if line.strip()]
    if any(line.startswith("Traceback (most") for line in lines):
        # Python quotes a line of code under each frame, and names the error last.
        lines = [line for before, line in zip(["", *lines], lines, strict=False) if not before.startswith('File "')][
            ::-1
        ]
    telling = list(dict.fromkeys(line for line in lines if not _NOISE.match(line))) or lines
    # What the code under test logs, such as "[Queue] Task 2 failed", is no verdict on the tests.
    telling = [line for line in telling if not _LOGGED.match(line)] or telling
    named = [line for line in telling if _NAMES_THE_ERROR.search(line) or _FAILING_SUMMARY.search(line)]
    chosen = named or [line for line in telling if _TROUBLE.search(line)] or telling[-GIST_LINES:]
    return "\n".join(shortened(line, LONGEST_GIST // 2) for line in chosen[:GIST_LINES])


def _check(words: list[str]) -> Check | None:
    if words[0] in _NO_CHECK or _RUNS_NOTHING.intersection(words) or words[:2] == ["npm", "ci"]:
        return None
    words = [words[0], "test", *words[2:]] if words[1:2] == ["t"] else words
    # The last of the leading words that names one, since a wrapper may be called `test` too.
    named = [
        (place, family)
        for place, word in enumerate(words[:6])
        for family, names in _NAMES.items()
        if names.fullmatch(word) and not (place and words[place - 1].startswith("-") and words[place - 1] != "-m")
    ]
    if not named:
        return None
    place, family = named[-1]
    given = (word.removeprefix("./").rstrip("/.") for word in words[place + 1 :] if not word.startswith("-"))
    targets = tuple(word for word in given if word not in ("", "run", "auto") and not word.isdigit())
    is_a_build_tool = words[0].rpartition("/")[2] in ("make", "just", "gradle", "gradlew", "mvn", "npm", "pnpm", "yarn")
    runs_all = is_a_build_tool and words[place] in ("check", "verify", "ci", "build" * ("gradle" in words[0]))
    return Check(family, words[place], targets, runs_all)
