"""Records in the shapes of the REST API, which `--json` prints."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from backstory.records import BankStats, Memory, Page, Recall, Retained, Told

Json = dict[str, Any]


def memory(found: Memory) -> Json:
    return {
        **_shared(found),
        "type": found.type,
        "entities": found.entities,
        "date": _time(found.said_at),
        "state": "valid",
        "edited_at": _time(found.edited_at),
    }


def page(found: Page) -> Json:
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
                "final": hit.score,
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
        "created_at": _time(stats.created_at),
        "last_write_at": _time(stats.last_write_at),
        "fact_count": stats.memories,
    }


def bank_stats(stats: BankStats) -> Json:
    return {
        "bank_id": stats.name,
        "total_nodes": stats.memories,
        "total_documents": stats.documents,
        "nodes_by_fact_type": stats.by_type,
        "pending_operations": stats.without_vector,
        "last_memory_write_at": _time(stats.last_write_at),
    }


def told(entry: Told) -> Json:
    return asdict(entry) | {"at": _time(entry.at), "memories": list(map(memory, entry.memories))}


def deleted(count: int) -> Json:
    return {"success": True, "deleted_count": count}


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
    metadata = {
        "bank": found.bank,
        "speaker": found.speaker,
        "kind": found.kind,
        "agent": found.agent,
        "branch": found.branch,
        "files": "\n".join(found.files),
        "author": found.author,
        "commit": found.commit,
    }
    return {
        "id": found.id,
        "text": found.text,
        "context": found.context,
        "mentioned_at": _time(found.said_at),
        "occurred_start": _time(found.occurred_start),
        "occurred_end": _time(found.occurred_end),
        "document_id": found.document,
        "chunk_id": None,
        "tags": found.tags,
        "metadata": {key: value for key, value in metadata.items() if value} | found.metadata,
    }


def _time(moment: datetime | None) -> str | None:
    return None if moment is None else moment.astimezone(UTC).isoformat()
