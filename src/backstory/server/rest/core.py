"""Retain, recall and reflect."""

import uuid
from dataclasses import replace
from datetime import UTC
from typing import Annotated, Any, ClassVar, Literal

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from pydantic import Field, field_validator

from backstory.core.access import Delivery
from backstory.core.errors import BackstoryError
from backstory.core.records import Budget, Filter, Hit, MemoryType, Recall, Situation
from backstory.server import wire
from backstory.server.rest.common import (
    AnyBank,
    Body,
    Caller,
    Core,
    MaxTokens,
    Tagged,
    Time,
    bank_router,
    ignore,
    known,
)
from backstory.server.wire import Json
from backstory.service.operations import Service
from backstory.text.conversation import MOST_CHARACTERS, turns_of
from backstory.text.dates import zone_named
from backstory.text.entities import entity_key
from backstory.text.passages import count_tokens
from backstory.text.tag_filters import Tags
from backstory.text.times import parsed_time

router = bank_router("Memory")
MOST_ITEMS, LONGEST_QUERY = 5000, 1_000_000
TYPES: tuple[MemoryType, ...] = ("world", "experience", "observation")


class Named(Body):
    text: str


class Item(Body):
    content: str = Field(pattern=r"\S", max_length=MOST_CHARACTERS)
    timestamp: Literal["unset"] | Time | None = None
    context: str | None = None
    tags: Tags = []
    metadata: dict[str, Annotated[str, Field(max_length=10_000)]] = Field({}, max_length=100)
    document_id: str | None = None
    update_mode: Literal["replace", "append"] = "replace"
    entities: list[Named] = Field([], max_length=200)
    agent: str | None = Field(None, pattern=r"^[\w-]{1,40}$", description="Ours: the coding agent that it is from.")
    author: str | None = Field(None, description="Ours: the person that it is from, unless the token has a name.")

    @field_validator("content", mode="before")
    @classmethod
    def _text_of_blocks(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(block, dict) for block in given):
            ignore(*("content.attachments" for block in given if "text" not in block))
            return "\n\n".join(str(block["text"]) for block in given if "text" in block)
        return given

    def delivery(self, more_tags: list[str], author: str) -> Delivery:
        if self.update_mode == "append" and not self.document_id:
            raise BackstoryError("update_mode `append` needs a document_id.")
        ignore(*["timestamp"] * (self.timestamp == "unset"))
        turns = tuple(
            replace(
                turn,
                at=turn.at or (None if isinstance(self.timestamp, str) else self.timestamp),
                context=self.context,
                tags=(*self.tags, *more_tags),
                metadata=self.metadata,
                entities=tuple(entity.text for entity in self.entities),
                author=author or self.author,
            )
            for turn in turns_of(self.content)
        )
        replaces = self.update_mode == "replace" and self.document_id is not None
        return Delivery(
            document=self.document_id or str(uuid.uuid4()),
            turns=turns,
            replaces=replaces,
            original=self.content,
            agent=self.agent,
        )


class RetainBody(Body):
    items: list[Item] = Field(max_length=MOST_ITEMS)
    later: bool = Field(False, alias="async")
    document_tags: Tags = []
    operation_id: uuid.UUID | None = None


@router.post("/memories")
def retain(service: Core, bank: AnyBank, caller: Caller, body: RetainBody) -> Json:
    """Also with `async` the items are stored before the reply, so the operation is complete at once."""
    joined: dict[str, Delivery] = {}
    for new in (item.delivery(body.document_tags, caller.name) for item in body.items):
        if (first := joined.setdefault(new.document, new)) is not new:
            if body.later:
                raise BackstoryError(
                    "Items of an async retain cannot share a document_id. Join them, or send them apart."
                )
            joined[new.document] = replace(
                first, turns=first.turns + new.turns, original=f"{first.original}\n{new.original}"
            )
    operation = str(body.operation_id or uuid.uuid4()) if body.later or body.operation_id else None
    ids = service.deliver(bank, list(joined.values()), operation=operation)
    reply = {
        "success": True,
        "bank_id": bank,
        "items_count": len(body.items),
        "async": body.later,
        "operation_ids": None,
    }
    return reply | (
        {"operation_id": operation, "usage": None}
        if body.later
        else {"operation_id": None, "usage": wire.usage(), "memory_ids": ids}
    )


class Room(Body):
    max_tokens: MaxTokens | None = None

    def room(self, usual: int) -> int:
        return usual if self.max_tokens is None else self.max_tokens


class Include(Body):
    NULLABLE: ClassVar = ("entities",)
    entities: Room | None = Room()
    chunks: Room | None = None
    source_facts: Room | None = None


class Floors(Body):
    semantic: float | None = None
    keyword: float | None = None
    final: float | None = None


class Window(Body):
    start: Time
    end: Time


class RecallBody(Tagged):
    query: str = Field(pattern=r"\w", max_length=LONGEST_QUERY)
    types: list[str] = Field([], max_length=10)
    budget: Budget | None = Field(None, description="Without it, the setting `recall.budget`.")
    max_tokens: MaxTokens = 4096
    trace: bool = False
    query_timestamp: str | None = None
    prefer_observations: bool = False
    min_scores: Floors = Floors()
    temporal_window: Window | None = None
    include: Include = Include()
    gated: bool = Field(False, description="Ours: only what is worth injecting, often nothing.")
    previous: str = Field("", max_length=10_000, description="Ours: the turn that a follow-up leans on.")
    time_zone: str | None = Field(None, max_length=60, description="Ours: for date phrases, such as Europe/Oslo.")
    held: list[Annotated[int, Field(ge=-(2**63), lt=2**63)]] = Field(
        [], max_length=50_000, description="Ours: fingerprints to leave out."
    )


@router.post("/memories/recall", response_model=Json)
def recall(service: Core, bank: AnyBank, body: RecallBody) -> JSONResponse:
    """Asked for observations alone, it also gives the best memories that no observation covers."""
    if unknown := set(body.types).difference(TYPES):
        raise HTTPException(422, f"{', '.join(unknown)} is not a type. Choose from {', '.join(TYPES)}.")
    window = body.temporal_window
    ignore(*["time_zone"] * bool(body.time_zone and not zone_named(body.time_zone)))
    found, sources = service.recall_with_facts(
        [known(service, bank)],
        body.query,
        [one for one in TYPES if one in body.types],
        body.rule(),
        prefer_observations=body.prefer_observations,
        max_tokens=body.max_tokens,
        budget=body.budget,
        situation=Situation(
            now=parsed_time(body.query_timestamp, UTC),
            zone=body.time_zone,
            period=(window.start, window.end) if window else (),
            previous=body.previous,
            held=tuple(body.held),
        ),
        gated=body.gated,
        explain=body.trace,
    )
    found = replace(found, hits=tuple(hit for hit in found.hits if _passes(hit, body.min_scores)))
    reply = wire.recall(found, trace=body.trace)
    for result in reply["results"]:
        result["source_fact_ids"] = [fact.id for fact in sources[result["id"]]] if result["id"] in sources else None
    if room := body.include.source_facts:
        facts = {fact.id: wire.memory(fact) for facts in sources.values() for fact in facts}
        reply["source_facts"] = _within(facts, room.room(4096))
        reply["source_facts_truncated"] = len(reply["source_facts"]) < len(facts)
    return JSONResponse(reply | _included(service, found, reply["results"], body.include))


def _passes(hit: Hit, floors: Floors) -> bool:
    pairs = ((hit.semantic, floors.semantic), (hit.keyword, floors.keyword), (wire.final_score(hit), floors.final))
    return all(floor is None or (score or 0) >= floor for score, floor in pairs)


def _included(service: Service, found: Recall, results: list[Json], include: Include) -> Json:
    more: Json = {}
    if include.entities:
        names = list(dict.fromkeys(name for hit in found.hits for name in hit.memory.entities))
        kept = names[: include.entities.room(500) // 3]
        more["entities"] = {
            name: {"entity_id": entity_key(name), "canonical_name": name, "observations": []} for name in kept
        }
    if include.chunks:
        chunks = {}
        for hit, result in zip(found.hits, results, strict=True):
            for passage in (
                service.sources(hit.memory)
                if hit.memory.kind == "fact"
                else [hit.memory] * (hit.memory.kind != "observation")
            ):
                result["chunk_id"] = name = f"{passage.bank}_{passage.document}_{passage.number}"
                chunks[name] = {"id": name, "text": passage.text, "chunk_index": passage.number, "truncated": False}
        more["chunks"] = _within(chunks, include.chunks.room(8192))
        for result in results:
            if result.get("chunk_id") not in more["chunks"]:
                result["chunk_id"] = None
    return more


def _within(entries: dict[str, Json], room: int) -> dict[str, Json]:
    return {name: entry for name, entry in entries.items() if (room := room - count_tokens(entry["text"])) >= 0}


class Reflected(Body):
    facts: Body | None = None
    tool_calls: Body | None = None


class ReflectBody(Tagged):
    query: str = Field(max_length=LONGEST_QUERY)
    budget: Budget = "low"
    context: str = Field("", max_length=LONGEST_QUERY)
    max_tokens: MaxTokens = 4096
    response_schema: Json | None = None
    include: Reflected = Reflected()
    fact_types: list[MemoryType] = []
    apply_all_directives: bool = False
    exclude_mental_models: bool = False
    exclude_mental_model_ids: list[str] = []


@router.post("/reflect")
def reflect_on(service: Core, bank: AnyBank, body: ReflectBody) -> Json:
    """Without a model, `text` is the dated evidence."""
    answer = service.reflect(
        [bank],
        body.query,
        budget=body.budget,
        context=body.context,
        max_tokens=body.max_tokens,
        schema=body.response_schema,
        where=Filter(types=tuple(body.fact_types), tag_rule=body.rule()),
        use_pages=not body.exclude_mental_models,
        without_pages=body.exclude_mental_model_ids,
        all_directives=body.apply_all_directives,
    )
    calls = [
        {"tool": "recall", "input": {"query": search}, "duration_ms": round(ms)}
        for search, ms in answer.searches.items()
    ]
    shown = {"trace": {"tool_calls": calls, "llm_calls": []} if body.include.tool_calls else None}
    return wire.reflection(answer) | shown | ({} if body.include.facts else {"based_on": None})
