"""All that is particular to a Hindsight server. It has no feed, so each search goes there too."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest
from typing import Any
from urllib.parse import quote

from backstory.core.access import Link
from backstory.core.errors import BackstoryError, NotFound, Outage
from backstory.core.records import RULE_TAG, Filter, Hit, Memory, Recall, Situation
from backstory.core.sharing import RULE, SERVER, Copy
from backstory.memory.engine import Engine
from backstory.storage import kept_out
from backstory.sync.remote import Remote, bank_path
from backstory.sync.servers import Server, Servers, explained
from backstory.text.clean import clean, clip, plain
from backstory.text.passages import count_tokens, files_named, fingerprint
from backstory.text.routine import needs_nothing
from backstory.text.terms import telling_terms

# Inside the hook's deadline; someone who asks for a search can wait longer.
GATED_SECONDS, SECONDS = 0.6, 15
LONGEST_QUERY, LONGEST_RESULT = 4000, 2400
MADE = "made:"  # In a lineage.
REMOVED = "removed"  # In the metadata of what stands in for a rule.
# Hindsight has no gate. Its results pass with this cosine or this share of the prompt's terms.
LIKENESS, SHARE_OF_TERMS = 0.45, 0.5


def lineage(remote: Remote, link: Link) -> tuple[str, ...]:
    """Returns a bank's lineage. Hindsight names no server, so its creation time tells a new bank from the old."""
    listed = remote.every("/v1/default/banks", "banks", q=link.remote_bank)
    made = [f"{MADE}{one.get('created_at')}" for one in listed if one["bank_id"] == link.remote_bank]
    return f"{SERVER}hindsight", *(made or ["gone"] * any(one.startswith(MADE) for one in link.seen))


def send(remote: Remote, link: Link, sent: Mapping[Copy, Memory], erased: Sequence[Copy]) -> None:
    """Sends each turn alone, under its own id, since Hindsight keeps what it is sent as one text."""
    replaced = [*erased, *(copy for copy in sent if copy.state != "new")]
    for copy in replaced:
        with suppress(NotFound):
            remote.call("DELETE", bank_path(link.remote_bank, f"/documents/{quote(_document_of(copy), safe='')}"))
    items: list[dict[str, Any]] = [
        {"content": one.text, "document_id": _document_of(copy), "timestamp": one.said_at.isoformat()}
        | {"tags": one.tags, "context": one.context, "metadata": {"author": link.author, "speaker": one.speaker}}
        for copy, one in sent.items()
        if not (one.true_until or one.undone)
    ]
    # It logs no erasures, so only a document can tell teammates that a rule was removed and not lost.
    items += [
        {"content": "A rule was removed.", "document_id": copy.remote_id, "tags": [RULE_TAG]}
        | {"metadata": {"author": link.author, REMOVED: "yes"}}
        for copy in erased
        if copy.remote_id.startswith(RULE)
    ]
    if items:
        # The same id keeps a batch from being taken twice, unless its documents were deleted in between.
        batch = json.dumps([link.remote_bank, items, str(uuid.uuid4()) if replaced else ""])
        body = {"items": items, "async": True, "operation_id": str(uuid.uuid5(uuid.NAMESPACE_OID, batch))}
        remote.call("POST", bank_path(link.remote_bank, "/memories"), body)


def _document_of(copy: Copy) -> str:
    return copy.remote_id if copy.remote_id.startswith(RULE) else f"{copy.document}:{copy.remote_id}"


def forget_conversation(remote: Remote, link: Link, name: str) -> int:
    base = bank_path(link.remote_bank, "/documents")
    with suppress(NotFound):
        return sum(
            remote.call("DELETE", f"{base}/{quote(one['id'], safe='')}")["memory_units_deleted"]
            for one in list(remote.every(base, q=name))
            if one["id"] == name or one["id"].startswith(f"{name}:")
        )
    return 0


class LiveSearch:
    def __init__(self, service: Engine, servers: Servers, on_outage: Callable[[], None]) -> None:
        self._memory, self._servers, self._on_outage = service, servers, on_outage
        self._threads = ThreadPoolExecutor(8)

    def recall(self, banks: str | Sequence[str], query: str, **options: Any) -> Recall:
        seconds = GATED_SECONDS if options.get("gated") else SECONDS
        asked = [
            (server, self._threads.submit(self._ask, server, link, query, seconds, options))
            for server, link in self._reachable(banks, query, options)
        ]
        own = self._memory.recall(banks, query, **options)
        theirs = [self._answer(server, future, seconds) for server, future in asked]
        if not any(theirs):
            return own
        seen, room, hits = (
            set((options.get("situation") or Situation()).held),
            options.get("max_tokens", 4096),
            list[Hit](),
        )
        # The server's copy names its author, and knows of teammates' later words.
        for hit in (hit for rank in zip_longest(*theirs, own.hits) for hit in rank if hit):
            if hit.memory.fingerprint not in seen and (count_tokens(hit.memory.text) <= room or not hits):
                seen.add(hit.memory.fingerprint)
                room -= count_tokens(hit.memory.text)
                hits.append(hit)
        # A revision may be here under its other id.
        marks = {hit.memory.id: hit.memory.fingerprint for some in (*theirs, own.hits) for hit in some}
        ids = {hit.memory.fingerprint: hit.memory.id for hit in hits}
        linked = (replace(hit, revised_by=ids.get(marks.get(hit.revised_by or "", 0))) for hit in hits)
        return replace(
            own,
            hits=tuple(new for old, new in zip(hits, linked, strict=True) if new.revised_by or not old.revised_by),
            why=f"{own.why} The team's server had more.".strip(),
        )

    def _reachable(self, banks: str | Sequence[str], query: str, options: dict[str, Any]) -> list[tuple[Server, Link]]:
        linked = [
            link
            for bank, link in self._servers.links().items()
            if bank in ([banks] if isinstance(banks, str) else banks) and self._servers.is_hindsight(link)
        ]
        if not linked or (
            options.get("gated") and needs_nothing(query, has_begun=(options.get("situation") or Situation()).has_begun)
        ):
            return []
        if self._memory.read(kept_out.is_paused):
            return []  # A prompt is not to leave the machine then.
        with suppress(Outage):
            return [(server, link) for link in linked if not (server := self._servers.of(link)).problem]
        return []

    def _answer(self, server: Server, future: Future[list[Hit]], seconds: float) -> list[Hit]:
        try:
            return future.result(seconds)
        except (Outage, TimeoutError) as error:
            server.problem = explained(
                error if isinstance(error, Outage) else Outage(f"{server.remote.url} is too slow")
            )
            self._on_outage()
        except (BackstoryError, KeyError, TypeError, ValueError):
            pass  # No such bank yet, or a query that it does not take.
        return []

    def _ask(self, server: Server, link: Link, query: str, seconds: float, options: dict[str, Any]) -> list[Hit]:
        asker, where, gated = (
            options.get("situation") or Situation(),
            options.get("where") or Filter(),
            bool(options.get("gated")),
        )
        query = clip(clean(clip(query, 20 * LONGEST_QUERY)), LONGEST_QUERY)
        body = {
            "query": query,
            "budget": options.get("budget", "mid"),
            "max_tokens": options.get("max_tokens", 4096),
            "types": where.types or None,
        }
        body |= {
            "tags": where.tags or None,
            "tags_match": "all_strict",
            "query_timestamp": asker.now and asker.now.isoformat(),
            "include": {"entities": None},
        }
        results = server.remote.call("POST", bank_path(link.remote_bank, "/memories/recall"), body, seconds=seconds)[
            "results"
        ]
        hits = self._as_known_here(link, [_hit(result, link, query, self._memory.clock()) for result in results])
        hits = [
            hit
            for hit in hits
            if (not where.since or hit.memory.said_at >= where.since)
            and (not where.until or hit.memory.said_at < where.until)
        ]
        return (
            hits
            if not gated
            else [hit for hit in hits if (hit.semantic or 0) >= LIKENESS or hit.keyword >= SHARE_OF_TERMS]
        )

    def _as_known_here(self, link: Link, hits: list[Hit]) -> list[Hit]:
        """Gives each copy of one of our memories our own id, which `show`, `edit` and `forget` know."""
        wanted = [hit.memory.fingerprint for hit in hits]
        ours = {one.fingerprint: one.id for one in self._memory.sharing.saying(link.bank, wanted) if not one.true_until}
        ids = {hit.memory.id: ours.get(hit.memory.fingerprint, hit.memory.id) for hit in hits}
        return [
            replace(
                hit,
                memory=replace(hit.memory, id=ids[hit.memory.id]),
                revised_by=ids.get(hit.revised_by or "", hit.revised_by),
            )
            for hit in hits
        ]


def _hit(result: dict[str, Any], link: Link, query: str, now: datetime) -> Hit:
    """Turns a server's result into a hit, and cleans it like any other outside text."""
    text, about, wanted = (
        clip(clean(result["text"]), LONGEST_RESULT),
        result.get("metadata") or {},
        set(telling_terms(query)),
    )
    said_at = datetime.fromisoformat(result["mentioned_at"]).astimezone() if result.get("mentioned_at") else now

    def named(field: str) -> str | None:
        return " ".join(plain(str(result.get(field) or about.get(field) or "")).split())[:100] or None

    memory = Memory(
        id=str(uuid.UUID(result["id"])),
        bank=link.bank,
        document=named("document_id") or "",
        text=text,
        type=result.get("type") or "world",
        kind="message",
        speaker=named("speaker") or "team",
        author=named("author"),
        agent=named("agent"),
        branch=named("branch"),
        said_at=said_at,
        learned_at=said_at,
        tags=tuple(result.get("tags") or ()),
        files=tuple(files_named(text)),
        fingerprint=fingerprint(text),
    )
    scores = result.get("scores") or {}
    shared = len(wanted.intersection(telling_terms(text))) / max(len(wanted), 2)
    return Hit(
        memory=memory,
        score=float(scores.get("final") or 0) * 15,
        semantic=scores.get("semantic"),
        keyword=shared,
        revised_by=result.get("revised_by"),
    )
