"""Finds the commands that the agent keeps getting wrong, where a way round is known."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from backstory.memory.habits.wrong_commands import Misuse, has, misuse_in
from backstory.storage import habits
from backstory.text import checks

RUNS_READ, STEPS_FOLLOWED, MOST_FOLLOWED = 60, 5, 6
# A mistake must recur in this many conversations: more if the program did not say that it was called wrongly.
RECURS_IN, OTHERWISE = 2, 3


@dataclass(frozen=True, slots=True)
class Mistake:
    misuse: Misuse
    way_round: str
    failures: tuple[int, ...]  # The number of one in each conversation, the latest first.


def mistakes(db: Connection, bank_id: int, failures: Sequence[Any]) -> Iterator[Mistake]:
    groups = defaultdict[object, list[tuple[int, int, Misuse]]](list)
    for number, document_id, step in failures:
        if step.command and (misuse := misuse_in(step.command, step.error)):
            groups[misuse.pattern, misuse.diagnosis].append((number, document_id, misuse))
    for group in groups.values():
        needed = RECURS_IN if group[0][2].is_refused else OTHERWISE
        if len({document_id for _, document_id, _ in group}) < needed:
            continue
        worked = _last_worked(db, bank_id, group[0][2], group[-1][0])
        since = [one for one in group if one[0] > worked]
        by_conversation = {document_id: number for number, document_id, _ in since}
        if len(by_conversation) >= needed:
            ways = [way for one in since[:MOST_FOLLOWED] if (way := _way_round(db, *one))]
            if len(ways) >= needed - 1:
                yield Mistake(group[0][2], min(ways, key=len), tuple(by_conversation.values()))


def _last_worked(db: Connection, bank_id: int, misuse: Misuse, after: int) -> int:
    for number, step in habits.commands_with(db, bank_id, misuse.pattern, after, RUNS_READ):
        # Behind a pipe only a check's own summary shows that it ran.
        is_sure = checks.checks_in(step.command) or not checks.hides_failure(step.command)
        if step.outcome == "passed" and is_sure and has(step.command, shlex.join(misuse.pattern)):
            return int(number)
    return 0


def _way_round(db: Connection, number: int, document_id: int, misuse: Misuse) -> str:
    for step in habits.steps_after(db, document_id, number, STEPS_FOLLOWED):
        if step.kind == "edit" and not misuse.is_refused:
            break  # The edit may be what helped.
        # A check that fails did run.
        ran = step.outcome != "failed" or (checks.checks_in(step.command) and not misuse_in(step.command, step.error))
        if step.command and ran and (way := misuse.way_round_in(step.command)):
            return way
    return ""
