"""What a conversation is told at its start: where work stood, the state of git, and the user's lessons."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from backstory.advice import habits, injection, primer
from backstory.advice.conversation import LiveConversation
from backstory.advice.primer import LOOKED_AT
from backstory.capture import git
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
COMMITS, FILES = 5, 8
RECENT, COMMITS_OF_EACH, STANDINGS = 5, 2, 2
SETTLED = "## Settled lately"


@dataclass(frozen=True, slots=True)
class Part:
    title: str
    lines: Sequence[str]


class Briefing:
    def __init__(self, memory: Engine) -> None:
        self._memory, self._habits = memory, habits.Habits(memory)
        self._threads = ThreadPoolExecutor(8)

    def compose(self, conversation: LiveConversation, *, own: bool = False) -> tuple[str, list[Rule], list[Memory]]:
        """Returns the briefing, and the rules and requests in it. With `own`, it describes this conversation."""
        chosen = conversation.settings.briefing
        asked = (
            self._ask_git(conversation)
            if chosen.git and conversation.top and (conversation.top / ".git").exists()
            else None
        )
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
        """Works out the recent work for a conversation that may follow this one."""
        if conversation.settings.briefing.primer:
            self._recent(replace(conversation, id=""))

    def _recent(self, conversation: LiveConversation) -> list[tuple[str, Work, list[Exchange]]]:
        branch, now = git.branch(conversation.top) if conversation.top else None, self._memory.clock()
        found = self._memory.history.latest_work(conversation.scope.own, RECENT, but=conversation.id, branch=branch)
        return [(_entry(work, branch, now - told[-1].ended_at), work, told) for work, told in found]

    def _git(self, conversation: LiveConversation, asked: Sequence[Future[str]]) -> list[str]:
        secrets = self._memory.screening.secrets_of_bank(*conversation.scope.own)
        return _git_lines(conversation.top or Path(), secrets, *map(_answer, asked))

    def _ask_git(self, conversation: LiveConversation) -> list[Future[str]]:
        last = self._memory.read(transcripts.last_head, str(conversation.top), conversation.id)
        commands = [
            ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules"),
            ("log", f"-{COMMITS}", "--format=%h %cs %s", "HEAD", "--"),
            ("rev-list", "--count", "-1000", "HEAD", f"^{last or 'HEAD'}", "--"),
        ]
        return [
            self._threads.submit(git.run, conversation.top or Path(), *command, seconds=GIT_SECONDS)
            for command in commands
        ]


def _entry(work: Work, branch: str | None, elapsed: timedelta) -> str:
    where = f" on {work.branch}" * (work.branch not in (None, branch))
    head = f"- [{work.id[:SHORT_ID]}] {primer.age(elapsed)}{where}: {work.title}"
    return "\n  ".join([head, *markdown.details(work, COMMITS_OF_EACH, most_standings=0)])


def _answer(asked: Future[str]) -> str:
    with suppress(git.TooSlow):
        return asked.result()
    return ""


def _git_lines(top: Path, secrets: SecretFinder, status: str, log: str, landed: str) -> list[str]:
    files = [entry.strip().partition(" ")[2].strip() for entry in status.split("\0") if entry]
    more = f" and {len(files) - FILES} more" if len(files) > FILES else ""
    count = int(landed or 0)
    lines = [
        f"Branch: {branch}" if (branch := git.branch(top)) else "HEAD is detached." if log else "",
        f"A {what} is in progress." if (what := git.under_way(top)) else "",
        f"Modified: {', '.join(files[:FILES])}{more}" if files else "",
        f"{count} commit{'s' * (count > 1)} landed since the last conversation." if count else "",
        *(f"- {line[:140]}" for line in secrets.cleaned(log).splitlines()),
    ]
    return [" ".join(secrets.cleaned(line).split()) for line in lines if line]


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
