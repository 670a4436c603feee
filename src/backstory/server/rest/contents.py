"""Memories, documents, entities, tags and operations."""

import hashlib
import re
import uuid
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from backstory.core.errors import BackstoryError, NotFound
from backstory.core.guidance import Job
from backstory.core.listings import Document
from backstory.core.records import Filter, JobChange, MemoryType
from backstory.core.tags import TagsMatch, tag_rule
from backstory.server import wire
from backstory.server.rest.common import (
    AnyBank,
    Bank,
    Body,
    Core,
    Limit,
    Offset,
    TagsQuery,
    Time,
    bank_router,
    ignore,
    paged,
)
from backstory.server.wire import Json
from backstory.service.operations import Service
from backstory.text.clean import label
from backstory.text.tag_filters import Tags

router = bank_router("Contents")
State = Literal["valid", "invalidated"]
_ALL = 10**9


def _uuid(given: str) -> str:
    """Checks that an id is a UUID, or the short form that agents are shown."""
    try:
        return given if re.fullmatch(r"[0-9a-f]{8}", given) else str(uuid.UUID(given))
    except ValueError:
        raise BackstoryError(f"{given!r} is not a UUID.") from None


@router.get("/memories/list")
def list_memories(
    service: Core,
    bank: Bank,
    type: MemoryType | None = None,
    q: str | None = None,
    state: State = "valid",
    document_id: str | None = None,
    entity_id: str | None = None,
    tags: TagsQuery = None,
    tags_match: TagsMatch = "any",
    start_date: Time | None = None,
    end_date: Time | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    where = Filter(types=(type,) if type else (), tag_rule=tag_rule(tags, tags_match), since=start_date, until=end_date)
    return wire.listing(
        service.browse(
            [bank], where, limit, offset, entity=entity_id, document=document_id, containing=q, holding=state == "valid"
        )
    )


@router.get("/memories/{memory_id}")
def get_memory(service: Core, bank: Bank, memory_id: str) -> Json:
    memory = service.get(bank, _uuid(memory_id))
    return wire.memory(memory) | {"source_memory_ids": [source.id for source in service.sources(memory)]}


@router.get("/memories/{memory_id}/history")
def memory_history(service: Core, bank: Bank, memory_id: str) -> list[Json]:
    """What was done to it, and when. An edit erases the old text, so that is not here."""
    return [
        {"changed_at": wire.time(at), "change": what}
        for at, what in service.provenance([bank], _uuid(memory_id), 0).history
    ]


class MemoryPatch(Body):
    text: str | None = None
    context: str | None = None
    occurred_start: Time | None = None
    occurred_end: Time | None = None
    mentioned_at: Time | None = None
    fact_type: MemoryType | None = None
    entities: list[str] | None = Field(None, max_length=200)
    state: State | None = None
    reason: str = ""


@router.patch("/memories/{memory_id}")
def patch_memory(service: Core, bank: Bank, memory_id: str, body: MemoryPatch) -> Json:
    memory = service.get(bank, _uuid(memory_id))
    ignore(*["reason"] * bool(body.reason and body.state != "invalidated"))
    left: Json = {}
    if body.text is not None:
        left = wire.related(service.related([bank], memory.id))
        left |= wire.changed_rules(service.rewrite(bank, memory.id, body.text))
    labels = {
        "context": body.context and label(body.context),
        "entities": body.entities and list(map(label, body.entities)),
        "occurred_start": body.occurred_start,
        "occurred_end": body.occurred_end,
        "said_at": body.mentioned_at,
        "type": body.fact_type,
    }
    if given := {name: value for name, value in labels.items() if value is not None}:
        service.relabel(bank, [memory.number], **given)
    if body.state == "invalidated":
        service.mark([bank], memory.id, "retract", body.reason)
    elif body.state == "valid" and memory.true_until:
        service.mark([bank], memory.id, "restore")
    return get_memory(service, bank, memory.id) | left


@router.delete("/memories/{memory_id}")
def forget_memory(service: Core, bank: Bank, memory_id: str, whole: bool = False) -> Json:
    """Ours: erases it for good, with what was drawn from it; with `whole`, every passage of its message."""
    left = service.related([bank], _uuid(memory_id), whole=whole)
    return wire.deleted(service.erase(bank, [_uuid(memory_id)], whole=whole)) | wire.related(left)


def _document(found: Document) -> Json:
    return {
        "id": found.name,
        "bank_id": found.bank,
        "created_at": wire.time(found.created_at),
        "updated_at": wire.time(found.updated_at),
        "text_length": found.characters,
        "memory_unit_count": found.memories,
        "retain_params": {"context": found.first.context, "event_date": wire.time(found.first.said_at)},
        "document_metadata": found.first.metadata,
        "tags": found.tags,
    }


@router.get("/documents")
def list_documents(
    service: Core,
    bank: Bank,
    q: str | None = None,
    tags: TagsQuery = None,
    tags_match: TagsMatch = "any_strict",
    start_date: Time | None = None,
    end_date: Time | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    where = Filter(tag_rule=tag_rule(tags, tags_match))
    found, total = service.documents([bank], where, limit, offset, containing=q, since=start_date, until=end_date)
    return {"items": list(map(_document, found)), "total": total, "limit": limit, "offset": offset}


@router.get("/documents/{document_id:path}")
def get_document(service: Core, bank: Bank, document_id: str) -> Json:
    found, text = service.document(bank, document_id)
    return _document(found) | {"original_text": text, "content_hash": hashlib.sha256(text.encode()).hexdigest()}


class DocumentPatch(Body):
    tags: Tags | None = None


@router.patch("/documents/{document_id:path}")
def patch_document(service: Core, bank: Bank, document_id: str, body: DocumentPatch) -> Json:
    service.document(bank, document_id)
    if body.tags is not None:
        numbers = [memory.number for memory in service.browse([bank], limit=_ALL, document=document_id).items]
        service.relabel(bank, numbers, tags=body.tags)
    return {"success": True}


@router.delete("/documents/{document_id:path}")
def delete_document(service: Core, bank: Bank, document_id: str) -> Json:
    service.document(bank, document_id)  # By its whole name only.
    erased = service.erase_document(bank, document_id)
    return wire.deleted(erased) | {"document_id": document_id, "memory_units_deleted": erased.count}


@router.get("/entities")
def list_entities(service: Core, bank: Bank, tags: TagsQuery = None, limit: Limit = 100, offset: Offset = 0) -> Json:
    return paged(
        list(map(wire.entity, service.entities([bank], Filter(tag_rule=tag_rule(tags, "any"))))), limit, offset
    )


@router.get("/entities/{entity_id}")
def get_entity(service: Core, bank: Bank, entity_id: str) -> Json:
    for entity in (entity for entity in service.entities([bank]) if entity.key == entity_id):
        found = service.browse([bank], Filter(types=("observation",)), entity=entity.name, holding=True).items
        return wire.entity(entity) | {
            "observations": [{"text": one.text, "mentioned_at": wire.time(one.said_at)} for one in found]
        }
    raise NotFound(f"There is no entity {entity_id!r}.")


@router.get("/tags")
def list_tags(service: Core, bank: Bank, q: str = "", limit: Limit = 100, offset: Offset = 0) -> Json:
    pattern = q.casefold().replace("[", "[[]") if "*" in q else f"*{q.casefold().replace('[', '[[]')}*"
    return paged(
        [{"tag": tag, "count": count} for tag, count in service.tags([bank]) if fnmatchcase(tag.casefold(), pattern)],
        limit,
        offset,
    )


@router.get("/operations")
def list_operations(
    service: Core,
    bank: Bank,
    status: str | None = None,
    type: str | None = None,
    limit: Annotated[int, Query(ge=0, le=100)] = 20,
    offset: Offset = 0,
) -> Json:
    kind = type and next((ours for ours, theirs in wire.OPERATION_TYPES.items() if theirs == type), type)
    found = service.jobs(limit, offset, bank=bank, status=status, kind=kind)
    total = sum(service.job_counts(bank=bank, status=status, kind=kind).values())
    return {
        "bank_id": bank,
        "total": total,
        "limit": limit,
        "offset": offset,
        "operations": list(map(wire.operation, found)),
    }


def _job(service: Service, bank: str, operation_id: str) -> Job | None:
    return next(iter(service.jobs(1, bank=bank, id=_uuid(operation_id))), None)


@router.get("/operations/{operation_id}")
def get_operation(service: Core, bank: AnyBank, operation_id: str) -> Json:
    job = _job(service, bank, operation_id)
    return wire.operation(job) if job else {"operation_id": operation_id, "status": "not_found"}


def _act(service: Service, bank: str, operation_id: str, how: JobChange, message: str) -> Json:
    if (job := _job(service, bank, operation_id)) is None:
        raise NotFound(f"There is no operation {operation_id}.")
    service.change_job(job.id, how)
    return {"success": True, "message": message, "operation_id": job.id}


@router.delete("/operations/{operation_id}")
def cancel_operation(service: Core, bank: Bank, operation_id: str) -> Json:
    return _act(service, bank, operation_id, "cancel", "Cancelled.")


@router.post("/operations/{operation_id}/retry")
def retry_operation(service: Core, bank: Bank, operation_id: str) -> Json:
    return _act(service, bank, operation_id, "retry", "Queued.")


@router.delete("/operations/{operation_id}/delete")
def delete_operation(service: Core, bank: Bank, operation_id: str) -> Json:
    return _act(service, bank, operation_id, "delete", "Deleted.")
