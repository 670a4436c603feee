"""Weighs the sentences of the likeliest exchanges, and of those that followed, by how likely they are to decide."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from backstory.core.records import Quotation
from backstory.memory.search import ranking, weights
from backstory.memory.search.corpus import Corpus, Mask, are_drawn
from backstory.memory.search.packing import Pick
from backstory.memory.search.pool import Places
from backstory.memory.search.ranking import Ranked
from backstory.memory.search.shortlist import requests_and_replies
from backstory.memory.search.signals import Signals
from backstory.models.embedder import Vector
from backstory.storage.index.catalog import KINDS
from backstory.text import cues
from backstory.text.routine import is_routine
from backstory.text.sentences import runs_of_sentences
from backstory.text.terms import telling_terms

# A verdict mostly comes within a few turns. They are read after the best exchanges, if those have this share.
FOLLOWED, TURNS_FOLLOWED, WORTH_FOLLOWING, FADING = 4, 3, 0.08, 0.6
RELATED = 0.2  # As a cosine, or as a share of the terms.
FOR_A_QUESTION = 1  # A question wants the passage that fits it best, more than one that decides.
TURNS_TO_A_VERDICT, LONGEST_VERDICT = 10, 300
FLOOR = 0.01  # It keeps the log of a share finite.
SHORTEST_QUOTATION, LEAST_SHARE = 100, 0.001
# These patterns choose what is quoted, and nothing is claimed on them.
_ANNOUNCES = re.compile(r"(?i)\b(?:let me|let's|i'll|i will|now i|go ahead|want me to|let you know)\b")
_ONLY_ANNOUNCES = re.compile(r"(?:[\w ]{0,20}[.!,] )?(?:Now,? )?(?:[Ll]et me|[Ll]et's|I'll) (?:(?!\. )[^\n]){0,200}")


@dataclass(frozen=True)
class Quotes:
    """What might be quoted. The signals have a row for each of `spans`: a place in the pool, a start and an end."""

    ranked: Ranked
    spans: Sequence[tuple[int, int, int]]
    signals: Signals
    chances: Mapping[int, float]  # Of the exchanges, each named by its first passage.
    is_a_question: bool
    last_word: int  # A request that calls off the likeliest exchange's work, or 0.

    @cached_property
    def quotations(self) -> tuple[Quotation, ...]:
        """Returns the likeliest first. Each likely exchange keeps its best, so that it can at least be named."""
        odds, entries, named = _odds(self.signals, self.is_a_question), self.ranked.pool.entries, set[int]()
        odds[[entries["number"][place] == self.last_word for place, *_ in self.spans]] = odds.max()
        odds, found = odds - np.logaddexp.reduce(odds), []
        for row in np.argsort(-odds, kind="stable").tolist():
            place, start, end = self.spans[row]
            exchange = int(entries["exchange"][place])
            if odds[row] >= np.log(LEAST_SHARE) or (exchange in self.chances and exchange not in named):
                found.append(Quotation(int(entries["number"][place]), start, end, float(odds[row])))
                named.add(exchange)
        return tuple(found)

    def picks(self, most: int) -> list[Pick]:
        """Returns the passages with the best quotations, and one of each likely exchange besides."""
        pool, picks, named = self.ranked.pool, dict[int, Pick](), set[int]()
        for one in self.quotations:
            exchange = int(pool.entries["exchange"][pool.place(one.number)])
            if len(picks) < most or (exchange in self.chances and exchange not in named):
                picks.setdefault(one.number, Pick(one.number, one.odds, chance=self.chances.get(exchange, 0)))
                named.add(exchange)
        return list(picks.values())


def weighed(
    db: Connection,
    corpus: Corpus,
    ranked: Ranked,
    chances: Mapping[int, float],
    most_read: int,
    *,
    with_steps: bool,
    is_a_question: bool,
) -> Quotes | None:
    shares = {one: chance / sum(chances.values()) for one, chance in chances.items()}
    documents = dict(corpus.entries(chances)[["number", "document"]].tolist())
    after = _following(corpus, shares, documents)
    best = max(shares, key=shares.__getitem__)
    further = _after(corpus, documents[best], best)[:TURNS_TO_A_VERDICT]
    wanted = [*requests_and_replies(corpus, [*chances, *after], whole=True), *further]
    ranked = ranking.extended(db, corpus, ranked, wanted)
    if last_word := _called_off_in(ranked, further):
        after[last_word] = shares[best]
    pool = ranked.pool
    is_wanted = np.isin(pool.entries["exchange"], [*chances, *after]) & ranked.showable
    is_wanted &= ~are_drawn(pool.entries) & _on_the_subject(ranked, [best, last_word], after)
    is_wanted &= with_steps | (pool.entries["kind"] < KINDS.index("command"))
    places = np.array([one for one in np.flatnonzero(is_wanted) if not cues.is_small_talk(pool.texts[one])], int)
    if not len(places):
        return None
    known = _of_passages(ranked, places, shares, after, documents)
    order = np.argsort(-_odds(known, is_a_question), kind="stable").tolist()
    firsts = {pool.entries["exchange"][places[row]]: row for row in order[::-1]}
    rows, spans = [], []
    for row in sorted({*order[:most_read], *firsts.values()}):
        place = int(places[row])
        text, is_talk = pool.texts[place], pool.entries["kind"][place] == KINDS.index("message")
        for span in runs_of_sentences(text, SHORTEST_QUOTATION) if is_talk else [(0, len(text))]:
            if row in firsts.values() or not _ONLY_ANNOUNCES.fullmatch(text, *span):
                rows.append(row)
                spans.append((place, *span))
    texts = [pool.texts[place][start:end] for place, start, end in spans]
    return Quotes(
        ranked,
        spans,
        {name: known[name][rows] for name in known} | _of_words(corpus, texts),
        chances,
        is_a_question,
        last_word,
    )


def _after(corpus: Corpus, document: int, exchange: int) -> Sequence[int]:
    order = corpus.exchanges_of(document)
    return order[order.index(exchange) + 1 :] if exchange in order else []


def _following(corpus: Corpus, shares: Mapping[int, float], documents: Mapping[int, int]) -> dict[int, float]:
    after = defaultdict[int, float](float)
    for exchange in sorted(shares, key=lambda one: -shares[one])[:FOLLOWED]:
        if shares[exchange] >= WORTH_FOLLOWING:
            for distance, later in enumerate(_after(corpus, documents[exchange], exchange)[:TURNS_FOLLOWED]):
                after[later] += shares[exchange] * FADING**distance
    return after


def _called_off_in(ranked: Ranked, requests: Sequence[int]) -> int:
    """Returns the last of these requests that calls the work off before the subject changes, or else 0."""
    found, pool = 0, ranked.pool
    for number in (one for one in requests if one in pool):
        text, is_related = pool.texts[place := pool.place(number)], ranked.signals["semantic"][place] >= RELATED
        if not (is_related or cues.may_be_a_verdict(text) or is_routine(text, has_begun=True)):
            break
        found = number if cues.calls_it_off(text) and len(text) <= LONGEST_VERDICT else found
    return found


def _on_the_subject(ranked: Ranked, sure: Sequence[int], after: Mapping[int, float]) -> Mask:
    """An exchange with nothing of the query has changed the subject, unless it may be a verdict on the one before."""
    entries, texts = ranked.pool.entries, ranked.pool.texts
    requests = np.flatnonzero((entries["number"] == entries["exchange"]) & np.isin(entries["number"], list(after)))
    verdicts = [entries["number"][one] for one in requests if cues.may_be_a_verdict(texts[one])]
    is_related = (ranked.signals["semantic"] >= RELATED) | (ranked.signals["keyword"] >= RELATED)
    return np.isin(entries["exchange"], [*sure, *verdicts, *entries["exchange"][is_related]])


def _of_passages(
    ranked: Ranked,
    places: Places,
    shares: Mapping[int, float],
    after: Mapping[int, float],
    documents: Mapping[int, int],
) -> Signals:
    entries, texts = ranked.pool.entries[places], [ranked.pool.texts[one] for one in places.tolist()]
    together = {one: sum(shares[own] for own in shares if documents[own] == one) for one in documents.values()}

    def logs(values: Mapping[int, float], field: str) -> Vector:
        return np.log([values.get(one, 0) + FLOOR for one in entries[field].tolist()])

    return {
        "its exchange": logs(shares, "exchange"),
        "the exchanges before it": logs(after, "exchange"),
        "its conversation": logs(together, "document"),
        "passage": ranked.scores[places] - ranked.scores.max(),
        **{name: ranked.signals[name][places] for name in ("related words", "keyword", "noise")},
        "place in its turn": np.log1p(entries["part"]),
        "length": np.log([len(text) / 200 for text in texts]),
        "a commit's subject alone": (entries["kind"] == KINDS.index("commit")) & ["\n\n" not in one for one in texts],
    }


def _of_words(corpus: Corpus, texts: Sequence[str]) -> Signals:
    each = list(map(telling_terms, texts))
    every = list({term for some in each for term in some})
    # A term is measured against the commonest of these, so that the size of the bank does not count.
    counts = corpus.frequencies("terms", every) + 1
    rarity = dict(zip(every, np.log(counts.max(initial=1) / counts).tolist(), strict=True))
    return {
        "particular": np.array([sum(map(rarity.__getitem__, some)) / max(len(some), 1) for some in each]),
        "prose": np.array(list(map(cues.share_of_prose, texts))),
        "decides": np.array(list(map(cues.sounds_decisive, texts))),
        "announces": np.array([bool(_ANNOUNCES.search(text)) for text in texts]),
    }


def _odds(signals: Signals, is_a_question: bool) -> Vector:
    parts = [values * weights.QUOTE[name] for name, values in signals.items()]
    odds: Vector = np.sum([*parts, FOR_A_QUESTION * is_a_question * signals["passage"]], axis=0)
    return odds
