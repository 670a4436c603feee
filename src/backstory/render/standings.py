"""A standing as agents and people read it. It is always marked as a model's."""

from datetime import tzinfo

from backstory.core.standings import Standing


def in_a_line(standing: Standing) -> str:
    return f"{standing.kind.capitalize()} ({standing.whose}, [{standing.memory.short_id}]): {standing.statement}"


def with_its_proof(standing: Standing, zone: tzinfo | None, fate: str) -> str:
    memory = standing.memory
    start = f"- [{memory.short_id}] {memory.said_at.astimezone(zone):%Y-%m-%d}"
    head = f"{start} {standing.kind.capitalize()} ({standing.whose}): {standing.statement}"
    quoted = (f"{speaker}: {words}" for speaker, words in standing.quotations)
    return "\n  ".join([head, *quoted, *[f"({fate})"] * bool(fate)])


def beside_its_exchange(standing: Standing) -> str:
    """Returns the words that lead up to its id."""
    ended = f", until {standing.memory.true_until.astimezone():%Y-%m-%d}" if standing.memory.true_until else ""
    return f"{standing.kind.capitalize()} ({standing.whose}{ended}): {standing.statement.rstrip('.')}"
