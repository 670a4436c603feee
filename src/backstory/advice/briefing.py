"""What a conversation is told at its start: where work stood, the state of git, and the user's lessons."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from backstory.advice import habits, injection, primer
from backstory.advice.conversation import LiveConversation
from backstory.advice.primer import LOOKED_AT
from backstory.capture import git
from backstory.capture.blackouts import Blackouts
from backstory.core.exchanges import Exchange
from backstory.core.guidance import Rule
from backstory.core.history import Work
from backstory.core.records import SHORT_ID, Memory
from backstory.memory.engine import Engine
from backstory.render import markdown
from backstory.storage import transcripts
from backstory.text.known_secrets import SecretFinder
from backstory.text.passages import count_tokens

TAG = "backstory_briefing"
PREAMBLE = "A record, not a request. It may be out of date. `open_memory` opens an id whole."
# A huge repository gets a briefing without the part that git could not give in this time.
GIT_SECONDS = 0.4
COMMITS, FILES, LONGEST_SUBJECT = 5, 8, 120
RECENT, COMMITS_OF_EACH, STANDINGS = 5, 2, 2
SETTLED = "## Settled lately"
_STATUS = ("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules")
_COMMIT, _FIELDS_BEFORE_A_PATH = "# branch.oid ", {"1": 8, "u": 10, "?": 1}
_COMMIT_LINE = re.compile(r"(?m)^(- [0-9a-f]{4,} \d{4}-\d\d-\d\d) .*")
# The modified files, the latest commits, and how many have landed.
_GitState = tuple[list[str], tuple[git.Commit, ...], int]


@dataclass(frozen=True, slots=True)
class Part:
    title: str
    lines: Sequence[str]


class Briefing:
    def __init__(self, memory: Engine, blackouts: Blackouts) -> None:
        self._memory, self._blackouts, self._habits = memory, blackouts, habits.Habits(memory)
        self._threads = ThreadPoolExecutor(8)

    def compose(self, conversation: LiveConversation, *, own: bool = False) -> tuple[str, list[Rule], list[Memory]]:
        """Returns the briefing, and the rules and requests in it. With `own`, it describes this conversation."""
        chosen, asked = conversation.settings.briefing, self._ask_git(conversation)
        rules, mistakes = self._habits.at_a_start(conversation) if chosen.lessons else ([], [])
        recent = self._recent(conversation) if chosen.primer and not own else []
        parts = [
            Part("Where work stood", self.primer(conversation, own=True) if chosen.primer and own else []),
            Part("Recent work", [lines for lines, *_ in recent]),
            Part("Git", self._git(conversation, asked) if asked else []),
            Part(habits.HEADING, list(map(habits.line, rules))),
            Part(habits.MISTAKES_HEADING, list(map(habits.line, mistakes))),
        ]
        room = min(chosen.max_tokens, injection.HOST_CAP // 4)
        text = _fitted(parts, room)
        # What was replaced is never shown without what replaced it.
        if missing := self._habits.replacing(conversation, text) if chosen.lessons else []:
            rules = list(dict.fromkeys([*missing, *rules]))
            parts[3] = Part(habits.HEADING, [habits.line(one) for one in rules if one.in_force])
            parts.append(Part("Said since", [habits.line(one) for one in rules if not one.in_force]))
            text = _fitted(parts, room)
        # Standings take only the room that is left, so that a model costs the briefing nothing that was said.
        settled = [f"- {line}" for _, work, _ in recent for line in work.standings[:1]][:STANDINGS]
        while settled and count_tokens(text + "\n".join([SETTLED, *settled])) + 5 > room:
            settled.pop()
        if settled:
            text = "\n".join([text.removesuffix(f"\n</{TAG}>"), SETTLED, *map(injection.defused, settled), f"</{TAG}>"])
        requests = [some[0].first for *_, some in recent if f"[{some[0].first.short_id}]" in text]
        return text, [rule for rule in (*rules, *mistakes) if f"[{rule.short_id}]" in text], requests

    def primer(self, conversation: LiveConversation, *, own: bool = False) -> list[str]:
        latest = self._memory.history.latest(conversation.scope.own, LOOKED_AT, conversation.id if own else "")
        branch = git.branch(conversation.top) if conversation.top and not own else None
        found = primer.chosen((past for past in latest if own or past.name != conversation.id), branch)
        return [line for past in found for line in primer.in_full(past, self._memory.clock())]

    def prepare(self, conversation: LiveConversation) -> None:
        """Works out the briefing of a conversation that may follow this one, so that its parts are at hand."""
        self.compose(replace(conversation, id=""))

    def _recent(self, conversation: LiveConversation) -> list[tuple[str, Work, list[Exchange]]]:
        branch, now = git.branch(conversation.top) if conversation.top else None, self._memory.clock()
        found = self._memory.history.latest_work(conversation.scope.own, RECENT, but=conversation.id, branch=branch)
        return [(_entry(work, branch, now - told[-1].ended_at), work, told) for work, told in found]

    def _git(self, conversation: LiveConversation, asked: Future[_GitState]) -> list[str]:
        secrets = self._memory.screening.secrets_of_bank(*conversation.scope.own)
        top, (files, commits, count) = conversation.top or Path(), asked.result()
        try:
            screen = self._blackouts.of_commits(top)
            commits = _with_files(top, commits) if screen.needs_files else commits
        except git.TooSlow:
            files, shown = [], []
        else:
            files = [one for one in files if not screen.excludes(one)]
            shown = screen.to_show(self._memory, conversation.scope.own, commits)
        return _git_lines(top, secrets, files, shown, count, has_commits=bool(commits))

    def _ask_git(self, conversation: LiveConversation) -> Future[_GitState] | None:
        if not (conversation.settings.briefing.git and conversation.top and (conversation.top / ".git").exists()):
            return None
        last = self._memory.read(transcripts.last_head, str(conversation.top), conversation.id)
        return self._threads.submit(_git_state, conversation.top, last)


def without_subjects(text: str) -> str:
    """Leaves only the hash and the day of each commit that a briefing took from git."""
    return _COMMIT_LINE.sub(r"\1 …", text)


def _entry(work: Work, branch: str | None, elapsed: timedelta) -> str:
    where = f" on {work.branch}" * (work.branch not in (None, branch))
    head = f"- [{work.id[:SHORT_ID]}] {primer.age(elapsed)}{where}: {work.title}"
    return "\n  ".join([head, *markdown.details(work, COMMITS_OF_EACH, most_standings=0)])


def _git_state(top: Path, last: str | None) -> _GitState:
    """Only the status must be asked for each time. It names the commit, whose history cannot change."""
    head, files = "HEAD", list[str]()
    with suppress(git.TooSlow):
        for entry in git.run(top, *_STATUS, seconds=GIT_SECONDS).split("\0"):
            if entry.startswith(_COMMIT):
                head = entry.removeprefix(_COMMIT)
            elif fields := _FIELDS_BEFORE_A_PATH.get(entry[:1]):
                files.append(entry.split(" ", fields)[-1])
    with suppress(git.TooSlow):
        return files, *(_history if head == "HEAD" else _known_history)(top, head, last or head)
    return files, (), 0


def _history(top: Path, head: str, last: str) -> tuple[tuple[git.Commit, ...], int]:
    since = ("rev-list", "--count", "-1000", head, f"^{last}", "--")
    landed = git.run(top, *since, seconds=GIT_SECONDS) if last != head else 0
    return tuple(git.latest(top, head, COMMITS, GIT_SECONDS)), int(landed or 0)


_known_history = lru_cache(maxsize=50)(_history)


@lru_cache(maxsize=50)
def _with_files(top: Path, commits: tuple[git.Commit, ...]) -> tuple[git.Commit, ...]:
    files = git.files_by_short_hash(top, [one.hash for one in commits])
    return tuple(replace(one, files=files.get(one.hash)) for one in commits)


def _git_lines(
    top: Path, secrets: SecretFinder, files: Sequence[str], log: Sequence[git.Commit], count: int, *, has_commits: bool
) -> list[str]:
    more = f" and {len(files) - FILES} more" if len(files) > FILES else ""
    lines = [
        f"Branch: {branch}" if (branch := git.branch(top)) else "HEAD is detached." if has_commits else "",
        f"A {what} is in progress." if (what := git.under_way(top)) else "",
        f"Modified: {', '.join(files[:FILES])}{more}" if files else "",
        f"{count} commit{'s' * (count > 1)} landed since the last conversation." if count else "",
        *(_commit_line(one, secrets) for one in log),
    ]
    return [" ".join(secrets.cleaned(line).split()) for line in lines if line]


def _commit_line(commit: git.Commit, secrets: SecretFinder) -> str:
    subject = secrets.cleaned(commit.message.partition("\n\n")[0])
    return f"- {commit.hash} {commit.redone_at.astimezone():%Y-%m-%d} {subject[:LONGEST_SUBJECT]}"


def _fitted(parts: Sequence[Part], max_tokens: int) -> str:
    """Frames the parts as one block, dropping the last line of the longest part until the block fits."""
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
