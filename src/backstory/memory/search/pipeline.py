"""One recall, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from backstory.core.records import Budget, Filter, Hit, Recall, Reranker, Situation
from backstory.memory.search import gate, packing, quotes, ranking, standings
from backstory.memory.search.corpus import Corpus
from backstory.memory.search.follow_ups import FollowUps
from backstory.memory.search.packing import Packer, Pick
from backstory.memory.search.query import Query, understand
from backstory.memory.search.ranking import Ranked
from backstory.memory.search.shortlist import shortlist
from backstory.memory.search.signals import shares
from backstory.memory.search.stopwatch import Stopwatch
from backstory.models.cross_encoder import CrossEncoder
from backstory.models.embedder import Embedder
from backstory.storage import memories
from backstory.storage.database import Database
from backstory.storage.index.banks import BankIndex
from backstory.text import cues
from backstory.text.dates import zone_named
from backstory.text.routine import needs_nothing, subject

PICKS, PICKS_WHEN_ASKED = 20, 36


@dataclass(frozen=True, slots=True)
class Request:
    query: str
    max_tokens: int
    budget: Budget
    reranker: Reranker
    where: Filter
    situation: Situation
    gated: bool
    is_asked: bool  # It is told in threads like a gated one, but the gate is open.
    explain: bool


def recall(
    request: Request,
    database: Database,
    embedder: Embedder | None,
    cross_encoder: CrossEncoder,
    indexes: Sequence[BankIndex],
) -> Recall:
    in_threads = request.gated or request.is_asked
    watch, corpus = Stopwatch(), Corpus(indexes, request.where, request.situation, as_said=in_threads)
    if not corpus.size:
        return Recall(hits=(), why="There are no memories here yet.")
    if request.max_tokens <= 0:
        return Recall(hits=(), why="No tokens are allowed.")
    if request.gated and needs_nothing(request.query, has_begun=request.situation.has_begun):
        return Recall(hits=(), why="The prompt only moves the work along.")
    is_opening = request.gated and not request.situation.has_begun
    query = understand(subject(request.query) if is_opening else request.query, request.situation, corpus, embedder)
    watch.lap("reading")
    found = Recall(
        hits=(),
        why="Nothing was found.",
        reading=_reading(query, request.situation),
        terms=dict(zip(query.terms, shares(query.term_weights).tolist(), strict=True)),
        milliseconds=watch.milliseconds,
    )
    with database.reading() as db:
        ranked = ranking.rank(db, corpus, query, request.budget, watch, by_fusion=request.reranker == "rrf")
        if ranked is None:
            return found
        if request.reranker == "cross-encoder":
            ranked = ranking.cross_encoded(ranked, cross_encoder)
            watch.lap("cross-encoder")
        ranked, verdict = _judged(db, corpus, ranked, request)
        watch.lap("choosing")
        picks = _packed(db, corpus, ranked, verdict.picks, request) if verdict.picks else []
        picks = list({one.number: one for one in (*verdict.standings, *picks)}.values())
        hits = _hits(db, ranked, picks, request.explain)
    watch.lap("packing")
    candidates = {name: len(some) for name, some in ranked.found.items()}
    return replace(
        found,
        hits=hits,
        why=_why_silent(corpus, ranked, verdict) if request.gated and not hits else verdict.why,
        looks_back=verdict.looks_back,
        chance=sum(verdict.chances.values()) or 1,
        quotations=verdict.quotations,
        candidates=candidates,
    )


def _why_silent(corpus: Corpus, ranked: Ranked, verdict: gate.Verdict) -> str:
    was_open = verdict.chances or verdict.picks
    rest = "What matches has nothing more to quote." if was_open else verdict.why
    return f"{gate.of_the_best_match(corpus, ranked)} {rest}".strip()


def _judged(db: Connection, corpus: Corpus, ranked: Ranked, request: Request) -> tuple[Ranked, gate.Verdict]:
    if not (request.gated or request.is_asked):
        return ranked, gate.Verdict("", packing.by_worth(ranked, order) if (order := ranked.order()) else [])
    if verdict := gate.of_a_time(ranked):
        return ranked, verdict
    if found := shortlist(db, corpus, ranked, request.situation, request.query):
        verdict = gate.judge(found, request.query, request.situation, is_asked=request.is_asked)
        verdict = standings.added_to(verdict, db, corpus, ranked.query, may_open=not request.situation.has_begun)
        how = {"with_steps": request.is_asked, "is_a_question": cues.opens_with_a_question(request.query)}
        most = PICKS_WHEN_ASKED if request.is_asked else PICKS
        if not (weighed := verdict.chances and quotes.weighed(db, corpus, found.ranked, verdict.chances, most, **how)):
            return found.ranked, verdict
        picks = weighed.picks(most)
        return weighed.ranked, replace(verdict, picks=picks, quotations=weighed.quotations)
    return ranked, gate.Verdict("Nothing else was found.")


def _packed(db: Connection, corpus: Corpus, ranked: Ranked, picks: Sequence[Pick], request: Request) -> list[Pick]:
    follow_ups = FollowUps(db, corpus, ranked, [pick.number for pick in picks[: packing.WITH_FOLLOW_UPS]])
    return Packer(follow_ups, corpus.held).pack(picks, request.max_tokens, all_with_follow_ups=request.gated)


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
            chance=pick.chance,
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
