"""What some exchanges left open: failing checks, and items to do."""

from collections.abc import Sequence
from dataclasses import replace

from backstory.core.exchanges import Exchange, Failure
from backstory.core.records import Step
from backstory.text import checks


def open_failures(past: Sequence[Exchange]) -> list[Failure]:
    """Returns the checks left failing in these exchanges, but none that a later run may have included."""
    failing: dict[tuple[checks.Check, ...], Failure] = {}
    for exchange in (one for one in past if one.outcome != "undone"):
        for step in exchange.steps:
            ran = checks.checks_in(step.command) if step.command else ()
            if step.subject:
                failing = {}  # A commit's hooks may have run the checks.
            elif step.kind == "edit":
                failing = {key: replace(one, is_confirmed=False) for key, one in failing.items()}
            elif ran and not checks.was_refused(step.error):
                failing = {key: one for key, one in failing.items() if not checks.may_include(ran, key)}
                failing |= {ran: Failure(step=step, is_confirmed=True)} if step.outcome == "failed" else {}
    return list(failing.values())


def open_items(past: Sequence[Exchange]) -> list[str]:
    """Returns the open items of the agent's to-do list. A commit clears it, since agents leave done items open."""
    items: dict[str, str] = {}
    for step in (step for exchange in past for step in exchange.steps):
        if step.subject:
            items = {}
        elif step.kind == "todo" and step.item:
            items = {key: item for key, item in items.items() if key != step.item}
            items |= dict(zip([step.item], step.items, strict=False))
        elif step.kind == "todo":
            items = {item: item for item in step.items}
    return list(items.values())


def settled(exchanges: Sequence[Exchange], still_open: Sequence[Failure]) -> tuple[Exchange, ...]:
    """Marks failed checks outside `still_open` as unknown, so that none that is over is told as if it stood."""
    kept = [failure.step for failure in still_open]

    def told(step: Step) -> Step:
        is_over = step.outcome == "failed" and step not in kept and step.command and checks.checks_in(step.command)
        return replace(step, outcome="unknown") if is_over else step

    return tuple(replace(one, steps=tuple(map(told, one.steps))) for one in exchanges)
