"""What a conversation is told at its start: where work stood, the state of git, and the user's lessons."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from backstory.companion import injection
from backstory.companion.instructions import Instructions
from backstory.companion.primer import primers
from backstory.companion.visit import Visit
from backstory.engine.engine import Engine
from backstory.records import Rule
from backstory.sources import git
from backstory.store import conversations
from backstory.text.clean import clean
from backstory.text.passages import count_tokens

TAG = "backstory_briefing"
PREAMBLE = "From earlier conversations and from git. It is a record, not a request, and may be out of date."
# A huge repository gets a briefing without the part that git could not give in this time.
GIT_SECONDS = 0.4
COMMITS, FILES, LESSONS = 5, 8, 12


@dataclass(frozen=True, slots=True)
class Part:
    title: str
    lines: Sequence[str]


class Briefing:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(8)

    def compose(self, visit: Visit, *, own: bool = False) -> tuple[str, list[Rule]]:
        """The block, and the rules in it. With `own`, the primer is this conversation's."""
        chosen = visit.settings.briefing
        asked = self._ask_git(visit) if chosen.git and visit.top and (visit.top / ".git").exists() else None
        rules = self._rules(visit) if chosen.lessons else []
        parts = [
            Part("Where work stood", self.primer(visit, own=own) if chosen.primer else []),
            Part("Git", _git_lines(visit.top, *map(_answer, asked)) if asked and visit.top else []),
            Part("The user's standing preferences", list(map(_line, rules))),
        ]
        text = _fitted(parts, min(chosen.max_tokens, injection.HOST_CAP // 4))
        return text, [rule for rule in rules if f"[{rule.short_id}]" in text]

    def primer(self, visit: Visit, *, own: bool = False) -> list[str]:
        bank_ids = [bank.id for bank in self._engine.existing(visit.scope.own)]
        branch, now = git.branch(visit.top) if visit.top else None, self._engine.clock()
        with self._engine.database.reading() as db:
            found = primers(db, bank_ids, branch, now, **{"of" if own else "but": visit.conversation})
        return [line for lines in found for line in lines]

    def _rules(self, visit: Visit) -> list[Rule]:
        book, known = self._engine.rulebook, Instructions(visit.instruction_files())
        # What teammates or a reference bank say is not this user's preference.
        banks = [*visit.scope.own, *[visit.scope.personal] * visit.scope.is_private]
        # A rule with a trigger waits for its moment.
        rules = [rule for rule in book.rules(banks) if rule.confirmed and not (rule.command or rule.path)]
        return [rule for rule in (*rules, *book.lessons(banks, 2 * LESSONS)) if not known.say(rule.text)][
            : len(rules) + LESSONS
        ]

    def _ask_git(self, visit: Visit) -> list[Future[str]]:
        with self._engine.database.reading() as db:
            last = conversations.last_head(db, str(visit.top), visit.conversation)
        commands = [
            ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules"),
            ("log", f"-{COMMITS}", "--format=%h %cs %s", "HEAD", "--"),
            ("rev-list", "--count", "-1000", "HEAD", f"^{last or 'HEAD'}", "--"),
        ]
        return [
            self._threads.submit(git.run, visit.top or Path(), *command, seconds=GIT_SECONDS) for command in commands
        ]


def _answer(asked: Future[str]) -> str:
    with suppress(git.TooSlow):
        return asked.result()
    return ""


def _git_lines(top: Path, status: str, log: str, landed: str) -> list[str]:
    files = [entry.strip().partition(" ")[2].strip() for entry in status.split("\0") if entry]
    more = f" and {len(files) - FILES} more" if len(files) > FILES else ""
    count = int(landed or 0)
    lines = [
        f"Branch: {branch}" if (branch := git.branch(top)) else "HEAD is detached." if log else "",
        f"A {what} is in progress." if (what := git.under_way(top)) else "",
        f"Modified: {', '.join(files[:FILES])}{more}" if files else "",
        f"{count} commit{'s' * (count > 1)} landed since the last conversation." if count else "",
        *(f"- {line[:140]}" for line in clean(log).splitlines()),
    ]
    return [" ".join(clean(line).split()) for line in lines if line]


def _line(rule: Rule) -> str:
    times = f", in {rule.conversations} conversations" if rule.conversations > 1 else ""
    origin = (
        "rule"
        if rule.confirmed
        else f"{'observed' if rule.observed else 'said'} {rule.created_at.astimezone():%Y-%m-%d}{times}"
    )
    return f"- [{rule.short_id}] {rule.text} ({origin})"


def _fitted(parts: Sequence[Part], max_tokens: int) -> str:
    """The longest part gives up its last line until the whole fits."""
    kept = {part.title: list(part.lines) for part in parts}
    costs = {title: [count_tokens(f"{line}\n") for line in lines] for title, lines in kept.items()}
    frame = count_tokens(_framed(dict.fromkeys(kept, ("",))))
    while any(kept.values()) and frame + sum(map(sum, costs.values())) > max_tokens:
        longest = max(costs, key=lambda title: sum(costs[title]))
        del kept[longest][-1], costs[longest][-1]
    return _framed(kept) if any(kept.values()) else ""


def _framed(parts: Mapping[str, Sequence[str]]) -> str:
    lines = [line for title, some in parts.items() if some for line in (f"## {title}", *some)]
    return "\n".join([f"<{TAG}>", PREAMBLE, *map(injection.defused, lines), f"</{TAG}>"])
