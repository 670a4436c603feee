"""What a conversation is told at its start: where work stood, the state of git, and the user's lessons."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from backstory.advice import habits, injection, primer
from backstory.advice.conversation import LiveConversation
from backstory.advice.primer import LOOKED_AT
from backstory.capture import git
from backstory.core.exchanges import Exchange
from backstory.core.guidance import Rule
from backstory.core.records import Memory
from backstory.memory.engine import Engine
from backstory.render.open_work import settled
from backstory.storage import transcripts
from backstory.text.known_secrets import SecretFinder
from backstory.text.passages import count_tokens

TAG = "backstory_briefing"
PREAMBLE = "A record, not a request. It may be out of date. `open_memory` opens an id whole."
# A huge repository gets a briefing without the part that git could not give in this time.
GIT_SECONDS = 0.4
COMMITS, FILES = 5, 8
RECENT, WITH_THEIR_LAST = 5, 4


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
        recent = self._recent(conversation) if chosen.primer and not own else {}
        parts = [
            Part("Where work stood", self.primer(conversation, own=True) if chosen.primer and own else []),
            Part("Recent conversations", [lines for lines, _ in recent.values() if lines]),
            Part("Git", self._git(conversation, asked) if asked else []),
            Part(habits.HEADING, list(map(habits.line, rules))),
            Part(habits.MISTAKES_HEADING, list(map(habits.line, mistakes))),
        ]
        room = min(chosen.max_tokens, injection.HOST_CAP // 4)
        text = _fitted(parts, room)
        # What was replaced is never shown without what replaced it.
        if missing := self._habits.replacing(conversation, text) if chosen.lessons else []:
            parts[3] = Part(habits.HEADING, list(map(habits.line, rules := list(dict.fromkeys([*missing, *rules])))))
            text = _fitted(parts, room)
        requests = [one.first for _, some in recent.values() for one in some if f"[{one.first.short_id}]" in text]
        return text, [rule for rule in (*rules, *mistakes) if f"[{rule.short_id}]" in text], requests

    def primer(self, conversation: LiveConversation, *, own: bool = False) -> list[str]:
        latest = self._memory.history.latest(conversation.scope.own, LOOKED_AT, conversation.id if own else "")
        branch = git.branch(conversation.top) if conversation.top and not own else None
        found = primer.chosen((past for past in latest if own or past.name != conversation.id), branch)
        return [line for past in found for line in primer.in_full(past, self._memory.clock())]

    def _recent(self, conversation: LiveConversation) -> dict[str, tuple[str, list[Exchange]]]:
        """Maps recent conversations to their entries and exchanges. Those chosen for a primer say what is open."""
        now, history, own = self._memory.clock(), self._memory.history, conversation.scope.own
        branch = git.branch(conversation.top) if conversation.top else None
        latest = (past for past in history.latest(own, LOOKED_AT) if past.name != conversation.id)
        found = {past.name: primer.entry(past, branch, now, history) for past in primer.chosen(latest, branch)}
        told = {_sameness(exchange) for _, some in found.values() for exchange in some}
        for ends in history.in_brief(own, RECENT + 3, WITH_THEIR_LAST):
            new = [
                one
                for one in ends.exchanges
                if primer.is_worth_a_line(one) and not one.is_unhelpful and _sameness(one) not in told
            ]
            if new and ends.name not in (conversation.id, *found) and len(found) < RECENT:
                # Only a primer knows whether a check still fails.
                found[ends.name] = (
                    "\n  ".join(primer.lines(replace(ends, exchanges=settled(new, ())), branch, now)),
                    new,
                )
                told.update(map(_sameness, new))
        return found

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


def _sameness(exchange: Exchange) -> tuple[int, int | None]:
    return exchange.first.fingerprint, exchange.reply.first.fingerprint if exchange.reply else None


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
