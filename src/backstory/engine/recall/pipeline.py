"""One recall, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from backstory.engine.indexes import BankIndex
from backstory.engine.recall import gate, packing, ranking
from backstory.engine.recall.escorts import Escorts
from backstory.engine.recall.packing import Packer, Pick
from backstory.engine.recall.query import Query, understand
from backstory.engine.recall.ranking import Ranked
from backstory.engine.recall.shelf import Shelf
from backstory.engine.recall.stopwatch import Stopwatch
from backstory.models.cross_encoder import CrossEncoder
from backstory.models.embedder import Embedder
from backstory.records import Budget, Filter, Hit, Recall, Reranker, Situation
from backstory.store import memories
from backstory.store.database import Database
from backstory.text import cues
from backstory.text.dates import zone_named

# What an injected memory costs besides its text: its id, date and speaker.
LABEL_TOKENS = 18


@dataclass(frozen=True, slots=True)
class Request:
    query: str
    max_tokens: int
    budget: Budget
    reranker: Reranker
    where: Filter
    situation: Situation
    gated: bool
    explain: bool


def recall(
    request: Request,
    database: Database,
    embedder: Embedder | None,
    cross_encoder: CrossEncoder,
    indexes: Sequence[BankIndex],
) -> Recall:
    watch, shelf = Stopwatch(), Shelf(indexes, request.where, request.situation)
    if not shelf.size or request.max_tokens <= 0:
        return Recall(hits=(), why="There are no memories here yet.")
    if request.gated and cues.is_small_talk(request.query):
        return Recall(hits=(), why="The prompt says too little to search by.")
    query = understand(request.query, request.situation, shelf, embedder)
    watch.lap("reading")
    found = Recall(
        hits=(),
        why="Nothing was found.",
        reading=_reading(query, request.situation),
        milliseconds=watch.milliseconds,
    )
    with database.reading() as db:
        ranked = ranking.rank(db, shelf, query, request.budget, watch, by_fusion=request.reranker == "rrf")
        if ranked is None:
            return found
        if request.reranker == "cross-encoder":
            ranked = ranking.cross_encoded(ranked, cross_encoder)
            watch.lap("cross-encoder")
        verdict = gate.judge(ranked, shelf.size) if request.gated else gate.Verdict(ranked.order(), "")
        picks = _packed(db, shelf, ranked, verdict.admitted, request) if verdict.admitted else []
        hits = _hits(db, ranked, picks, request.explain)
    watch.lap("packing")
    return replace(
        found, hits=hits, why=verdict.why, candidates={name: len(some) for name, some in ranked.found.items()}
    )


def _packed(db: Connection, shelf: Shelf, ranked: Ranked, places: Sequence[int], request: Request) -> list[Pick]:
    picks = packing.by_worth(ranked, places)
    escorts = Escorts(db, shelf, ranked, [pick.number for pick in picks[: packing.ESCORTED]])
    packer = Packer(escorts, shelf.held, LABEL_TOKENS if request.gated else 0)
    return packer.pack(picks, request.max_tokens, gate.MOST_SHOWN if request.gated else None)


def _hits(db: Connection, ranked: Ranked, picks: Sequence[Pick], explain: bool) -> tuple[Hit, ...]:
    stored = memories.numbered(db, [pick.number for pick in picks]) if picks else {}
    ids = {number: memory.id for number, memory in stored.items()}
    places = {number: place for place, number in enumerate(ranked.pool.entries["number"].tolist())}
    cosines, embedded = ranked.pool.cosines(ranked.query).tolist(), ranked.pool.embedded.tolist()
    hits = []
    for pick in picks:
        if pick.number not in stored:
            continue
        place = places.get(pick.number)
        explained = explain and place is not None
        hit = Hit(
            memory=stored[pick.number],
            score=pick.score,
            semantic=cosines[place] if place is not None and embedded[place] else None,
            keyword=0 if place is None else float(ranked.signals["keyword"][place]),
            found_by={
                name: some.index(pick.number) + 1
                for name, some in ranked.found.items()
                if explained and pick.number in some
            },
            signals={name: float(part[place]) for name, part in ranked.parts.items()} if explained else {},
            revised_by=ids.get(pick.revised_by or 0),
            answers=ids.get(pick.answers or 0),
        )
        hits.append(hit)
    return tuple(hits)


def _reading(query: Query, situation: Situation) -> dict[str, str]:
    reading = {"searched by": query.text, "terms": " ".join(query.terms)}
    if query.period:
        start, end = (
            datetime.fromtimestamp(edge / 1e6, UTC).astimezone(zone_named(situation.zone)) for edge in query.period
        )
        reading["time"] = f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
    return reading
