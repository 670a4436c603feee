"""A recall as REST and MCP both ask for it."""

from dataclasses import replace
from typing import Any

from backstory.advice.parts import Parts
from backstory.core.records import Filter, Memory, MemoryType, Recall, TagRule


def recall(
    parts: Parts,
    banks: list[str],
    query: str,
    types: list[MemoryType],
    tag_rule: TagRule | None,
    *,
    prefer_observations: bool = False,
    **options: Any,
) -> tuple[Recall, dict[str, list[Memory]]]:
    """Recalls, and returns each observation's facts. Asked only for observations, it adds what none covers."""
    consolidated = set(types) == {"observation"}
    where = Filter(types=() if consolidated else tuple(dict.fromkeys(types)), tag_rule=tag_rule)
    found = parts.memories.recall(banks, query, where=where, **options)
    observations = (hit.memory for hit in found.hits if hit.memory.kind == "observation")
    sources = {memory.id: parts.browsing.sources(memory) for memory in observations}
    covered = {fact.id for facts in sources.values() for fact in facts if consolidated or prefer_observations}
    return replace(found, hits=tuple(hit for hit in found.hits if hit.memory.id not in covered)), sources
