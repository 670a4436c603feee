"""Records in the shapes of the REST API, which `--json` prints."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from backstory.core.records import Hit, Listing, Memory, Recall, Retained, Step
from backstory.text.page_layout import as_markdown

if TYPE_CHECKING:
    from backstory.core.guidance import Directive, Job, Page, Reflection
    from backstory.core.listings import BankStats, Entity, Erased, LogEntry, Related

Json = dict[str, Any]
# The version of Hindsight's API that this one follows. Clients choose features by it.
API_VERSION = "1.1.0"
_LACKING = (
    "bank_llm_health",
    "file_upload_api",
    "document_export_api",
    "document_import_api",
    "audit_log",
    "llm_trace",
)
OPERATION_TYPES = {
    "retain": "batch_retain",
    "extract": "retain",
    "consolidate": "consolidation",
    "page": "refresh_mental_model",
}


def version(ours: str, *, has_model: bool) -> Json:
    features = dict.fromkeys(("mcp", "worker", "bank_config_api", "store_document_text"), True) | dict.fromkeys(
        _LACKING, False
    )
    return {"api_version": API_VERSION, "backstory_version": ours, "features": features | {"observations": has_model}}


def memory(found: Memory) -> Json:
    return {
        **_shared(found),
        "type": found.type,
        "entities": found.entities,
        "date": time(found.said_at),
        "state": "invalidated" if found.true_until else "valid",
        "invalidated_at": time(found.true_until),
        "invalidation_reason": found.reason or ("superseded" if found.true_until else None),
        "proof_count": int(found.metadata["proof_count"]) if found.kind == "observation" else 1,
        "updated_at": time(found.edited_at or found.learned_at),
        "learned_at": time(found.learned_at),
        "quote": found.quote,
        "edited_at": time(found.edited_at),
    }


def listing(found: Listing) -> Json:
    items = [memory(item) | {"fact_type": item.type, "entities": ", ".join(item.entities)} for item in found.items]
    return {"items": items, "total": found.total, "limit": found.limit, "offset": found.offset}


def recall(found: Recall, *, trace: bool = False) -> Json:
    results = [
        {
            **_shared(hit.memory),
            "type": hit.memory.type,
            "entities": hit.memory.entities,
            "revised_by": hit.revised_by,
            "source_fact_ids": None,
            "scores": {
                "final": final_score(hit),
                "reranker": None,
                "semantic": hit.semantic,
                "keyword": hit.keyword,
            },
        }
        for hit in found.hits
    ]
    return {
        "results": results,
        "trace": _trace(found) if trace else None,
        "entities": None,
        "chunks": None,
        "source_facts": None,
    }


def final_score(hit: Hit) -> float:
    """Scales a hit's score to between 0 and 1, as clients expect. A good match scores about 15 before that."""
    return 1 / (1 + math.exp(min((10 - hit.score) / 4, 50)))


def retained(done: Retained) -> Json:
    return {
        "success": True,
        "bank_id": done.bank,
        "items_count": 1,
        "async": False,
        "operation_id": None,
        "document_id": done.document,
        "memory_ids": done.memory_ids,
    }


def bank(stats: BankStats) -> Json:
    return {
        "bank_id": stats.name,
        "name": stats.name,
        "created_at": time(stats.created_at),
        "last_write_at": time(stats.last_write_at),
        "fact_count": stats.memories,
        "updated_at": time(stats.last_write_at or stats.created_at),
        "last_document_at": time(stats.last_write_at),
    }


def bank_stats(stats: BankStats, jobs: dict[str, int]) -> Json:
    return {
        "bank_id": stats.name,
        "total_nodes": stats.memories,
        "total_documents": stats.documents,
        "nodes_by_fact_type": stats.by_type,
        "total_observations": stats.by_type.get("observation", 0),
        "total_links": 0,
        **{name: {} for name in ("links_by_link_type", "links_by_fact_type", "links_breakdown")},
        "pending_operations": jobs.get("pending", 0) + jobs.get("processing", 0),
        "failed_operations": jobs.get("failed", 0),
        "operations_by_status": jobs,
        "last_memory_write_at": time(stats.last_write_at),
    }


def reflection(answer: Reflection) -> Json:
    based_on = {
        "memories": [_shared(one) | {"type": one.type} for one in answer.cited],
        "mental_models": [{"id": one.id, "text": one.answer} for one in answer.pages],
        "directives": [{"id": one.id, "name": one.name, "content": one.content} for one in answer.directives],
    }
    return {
        "text": answer.text,
        "based_on": based_on,
        "structured_output": answer.structured,
        "structured_output_error": answer.problem,
        "usage": usage(answer.input_tokens, answer.output_tokens),
        "trace": None,
        "answered_by_model": answer.by_model,
        "found": answer.found,
    }


def usage(read: int = 0, written: int = 0) -> Json:
    return {
        "input_tokens": read,
        "output_tokens": written,
        "total_tokens": read + written,
        "cached_tokens": 0,
        "thoughts_tokens": 0,
    }


def operation(job: Job) -> Json:
    return {
        **dict.fromkeys(("id", "operation_id"), job.id),
        **dict.fromkeys(("task_type", "operation_type"), OPERATION_TYPES[job.kind]),
        "status": job.status,
        "items_count": job.items,
        "document_id": job.subject if job.kind in ("retain", "extract") else None,
        "created_at": time(job.created_at),
        "updated_at": time(job.updated_at),
        "completed_at": time(job.updated_at) if job.status == "completed" else None,
        "error_message": job.error,
        "retry_count": job.attempts,
    }


def directive(one: Directive, bank_id: str) -> Json:
    shown = {name: getattr(one, name) for name in ("id", "name", "content", "priority", "tags")}
    times = {"created_at": time(one.created_at), "updated_at": time(one.updated_at)}
    return shown | times | {"bank_id": bank_id, "is_active": one.active}


def entity(one: Entity) -> Json:
    times = {"first_seen": time(one.first_seen), "last_seen": time(one.last_seen)}
    return {"id": one.key, "canonical_name": one.name, "mention_count": one.mentions, "metadata": None, **times}


def node(one: Page) -> Json:
    return {
        "id": one.id,
        "kind": "folder" if one.kind == "folder" else "page",
        "name": one.name,
        "parent_id": one.parent,
        "mental_model_id": None if one.kind == "folder" else one.id,
        "managed": False,
        "description": one.question or None,
        "tags": one.tags,
        "timestamp": time(one.refreshed_at or one.created_at),
        "is_stale": one.is_stale,
        "trigger": one.options or None,
        "children": [],
    }


def tree(every: Sequence[Page], parent: str | None) -> list[Json]:
    return [
        node(one) | {"children": tree(every, one.id)} for one in every if one.parent == parent and one.kind != "model"
    ]


def page(one: Page) -> Json:
    shown = {
        name: value for name, value in node(one).items() if name in ("id", "name", "description", "tags", "timestamp")
    }
    return shown | {"type": "knowledge-page", "body": one.answer, "markdown": as_markdown(one)}


def page_results(found: Sequence[tuple[Page, float]]) -> Json:
    results = [
        {
            **dict.fromkeys(("id", "mental_model_id"), one.id),
            "name": one.name,
            "snippet": one.answer[:300],
            "score": score,
            "source_query": one.question,
            "updated_at": time(one.refreshed_at),
        }
        for one, score in found
    ]
    return {"results": results, "total": len(results)}


def log_entry(entry: LogEntry) -> Json:
    return asdict(entry) | {"at": time(entry.at), "memories": list(map(memory, entry.memories))}


def deleted(erased: Erased) -> Json:
    message = " ".join([f"Deleted {erased.count} memories.", *map(str, erased.rules)])
    return {"success": True, "message": message, "deleted_count": erased.count} | changed_rules(erased)


def changed_rules(erased: Erased) -> Json:
    """Returns the ids of the rules that were removed or reworded because they quoted the erased words."""
    return {
        "rules_removed": [one.id for one in erased.rules if one.text is None],
        "rules_reworded": [one.id for one in erased.rules if one.text is not None],
    }


def _trace(found: Recall) -> Json:
    return {
        "reading": found.reading,
        "candidates": found.candidates,
        "milliseconds": found.milliseconds,
        "results": [
            {"id": hit.memory.id, "found_by": hit.found_by, "signals": hit.signals, "answers": hit.answers}
            for hit in found.hits
        ],
    }


def _shared(found: Memory) -> Json:
    source = {name: getattr(found, name) for name in ("speaker", "kind", "agent", "branch", "author", "commit")}
    # Clients that know only Hindsight's fields see the source in the metadata, unless that is their own.
    told = {} if found.kind == "note" and found.metadata else source | {"files": "\n".join(found.files)}
    return {
        "id": found.id,
        "text": found.text,
        "context": found.context,
        "mentioned_at": time(found.said_at),
        "occurred_start": time(found.occurred_start),
        "occurred_end": time(found.occurred_end),
        "document_id": None if found.kind == "observation" else found.document,
        "chunk_id": None,
        "tags": found.tags,
        "metadata": {key: value for key, value in told.items() if value} | found.metadata,
        "bank_id": found.bank,
        "undone": found.undone,
        **source,
    }


def time(moment: datetime | None) -> str | None:
    return None if moment is None else moment.astimezone(UTC).isoformat()


def related(found: Related) -> Json:
    """Returns the ids of the related memories that an edit or an erasure left as they were."""
    return {name: [memory.id for memory in getattr(found, name)] for name in ("same_text", "rest_of_message")}


def plain(record: Any, but: str = "") -> Any:
    """Converts a record that has no form in Hindsight's API to JSON, field by field."""
    if isinstance(record, Memory):
        return memory(record)
    if isinstance(record, Step):
        return {"commit": record.commit, "subject": record.subject}
    if dataclasses.is_dataclass(record):
        return {one.name: plain(getattr(record, one.name)) for one in dataclasses.fields(record) if one.name != but}
    if isinstance(record, tuple | list):
        return list(map(plain, record))
    return record.isoformat() if isinstance(record, datetime) else record
