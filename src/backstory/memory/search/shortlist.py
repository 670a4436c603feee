"""Ranks whole exchanges against saying nothing. One model gives each of them, and silence, its chance.

An exchange goes by the number of its first passage.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from sqlalchemy import Connection

from backstory.core.records import TRUNKS, Situation
from backstory.memory.search import ranking, weights
from backstory.memory.search.corpus import Corpus, Mask
from backstory.memory.search.ranking import Ranked
from backstory.memory.search.signals import Signals, rare_terms, shares
from backstory.models.embedder import Vector
from backstory.storage import documents
from backstory.storage.index.catalog import Entries
from backstory.text import cues, forms, routine

BY_PASSAGES, BY_FILES, OWN_LATEST, REPLY_PASSAGES = 24, 4, 2, 3
# Of the latest conversations, how many of the last exchanges are looked at whatever the prompt says.
BY_RECENCY = (3, 2, 1)
# What is in no conversation counts as TIMELESS conversations back, and nothing as further than FURTHEST.
TIMELESS, FURTHEST = 8, 60
# A match by chance gets likelier as a bank grows, and hardly any likelier past this size.
LARGE_BANK = 5000
# A prompt this long, such as a plan, brings its own context.
LONG_PROMPT = 1000
# How like its conversation's last turns a prompt usually is, for when those are not stored.
USUAL_LIKENESS = 0.45


@dataclass(frozen=True)
class Shortlist:
    """The exchanges that a prompt might be given. The arrays have a row for each."""

    ranked: Ranked
    heads: Entries
    signals: Signals
    of_silence: dict[str, float]

    @cached_property
    def chances(self) -> Vector:
        """Returns each exchange's chance of helping. What is left of 1 is the chance that none of them helps."""
        scores = np.sum([self.signals[name] * weight for name, weight in weights.EXCHANGE.items()], axis=0)
        silence = sum(self.of_silence[name] * weight for name, weight in weights.SILENCE.items())
        chances: Vector = np.exp(scores - np.logaddexp.reduce(np.append(scores, silence)))
        return chances


def shortlist(db: Connection, corpus: Corpus, ranked: Ranked, asker: Situation, prompt: str) -> Shortlist | None:
    here = documents.ids_named(db, corpus.bank_ids, asker.conversation) if asker.conversation else []
    own = _held(corpus, (exchange for document in here for exchange in corpus.exchanges_of(document)))
    earlier = [document for document in corpus.latest_conversations() if document not in here][:FURTHEST]
    by_files = corpus.sharing_files(own)
    wanted = {
        *corpus.exchanges_with(ranked.pool.entries["number"][ranked.order()].tolist())[:BY_PASSAGES],
        *(one for last, count in zip(earlier, BY_RECENCY, strict=False) for one in corpus.exchanges_of(last)[-count:]),
        *[one for one in by_files if one not in own][:BY_FILES],
    }
    ranked = ranking.extended(db, corpus, ranked, requests_and_replies(corpus, [*wanted, *own[-OWN_LATEST:]]))
    exchanges = ranked.pool.entries["exchange"]
    unwanted = {*exchanges[[row.is_unhelpful for row in ranked.pool.rows]].tolist(), *_held(corpus, wanted), *own}
    heads = corpus.entries(wanted.intersection(exchanges[ranked.showable].tolist()) - unwanted)
    if not len(heads):
        return None
    known = _of_the_match(ranked, heads) | _of_its_place(corpus, ranked, heads, earlier, asker.branch)
    known["files touched here"] = np.log1p([by_files.get(one, 0) for one in heads["number"].tolist()])
    of_silence = _of_the_prompt(ranked, prompt, np.isin(exchanges, own), has_begun=asker.has_begun or bool(own))
    of_silence |= {"memories": math.log10(min(corpus.size, LARGE_BANK)), "best meaning": float(known["meaning"].max())}
    return Shortlist(ranked, heads, known, of_silence)


def _of_the_match(ranked: Ranked, heads: Entries) -> Signals:
    pool, query, match = ranked.pool, ranked.query, ranked.match
    members = heads["number"][:, None] == pool.entries["exchange"]
    said = members & pool.is_worth_showing
    evidence = np.logaddexp.reduce(np.where(members & ranked.showable, ranked.scores, -np.inf), axis=1)
    # Where passages have no vectors, they count as unrelated to each other.
    length = np.maximum(np.linalg.norm(said @ pool.vectors, axis=1), np.sqrt(said.sum(axis=1)).clip(min=1))
    best = np.where(said & ranked.showable, ranked.scores, -np.inf).argmax(axis=1)
    return {
        # A constraint or a reason holds long after the work that it was found in.
        "warns": np.array([cues.warns(pool.texts[place]) for place in best.tolist()]) & said.any(axis=1),
        "passages": (evidence - np.logaddexp.reduce(evidence)).clip(min=-10),
        "meaning": said @ match.cosines / length,  # The cosine to the sum of its passages.
        "best passage": (said * match.cosines).max(axis=1),
        "rare terms": (members * rare_terms(query, match.terms, 3)).max(axis=1),
        "share of terms": (members @ match.terms > 0) @ shares(query.term_weights),
        "conversation words": (members * ranked.signals["conversation words"]).max(axis=1),
    }


def _of_its_place(
    corpus: Corpus, ranked: Ranked, heads: Entries, earlier: Sequence[int], branch: str | None
) -> Signals:
    back, after, pool = [], [], ranked.pool
    for number, document in heads[["number", "document"]].tolist():
        thread = corpus.exchanges_of(document)
        back.append(earlier.index(document) + 1 if document in earlier else FURTHEST if thread else TIMELESS)
        after.append(len(thread) - thread.index(number) if number in thread else 1)
    requests = [pool.rows[place] if place >= 0 else None for place in pool.places(heads["number"]).tolist()]
    return {
        "conversations back": np.log(back),
        "exchanges after it": np.log(after),
        "routine": np.array([bool(one and _is_routine(one.text)) for one in requests]),
        "this branch": np.array([bool(one and one.branch == branch not in TRUNKS) for one in requests]),
    }


@lru_cache(maxsize=2000)
def _is_routine(request: str) -> bool:
    return routine.is_routine(request, has_begun=True)


def _of_the_prompt(ranked: Ranked, prompt: str, is_own: Mask, *, has_begun: bool) -> dict[str, float]:
    query, match, unknown = ranked.query, ranked.match, USUAL_LIKENESS * (has_begun and not is_own.any())
    others = match.cosines[~is_own]
    return {
        "constant": 1,
        "like its own turns": float(match.cosines[is_own].max(initial=unknown)),
        "in its own words": float(match.words[is_own].max(axis=0, initial=unknown) @ shares(query.word_weights)),
        "chores": routine.share_of_chores(prompt) * has_begun,
        "known terms": float(match.terms.max(axis=0) @ shares(query.term_weights)),
        "on topic": float(others.sum() / max(len(others), 5)),
        "asks": float("?" in prompt or cues.asks_for_information(prompt[:LONG_PROMPT])),
        "long": min(forms.written_length(prompt) / LONG_PROMPT, 1) ** 2,
    }


def _held(corpus: Corpus, exchanges: Iterable[int]) -> list[int]:
    """Returns the exchanges whose request and reply the asker both holds. Either alone may be everyday words."""
    heads = corpus.entries(exchanges)
    replies = dict(corpus.entries(heads["reply"].tolist())[["number", "fingerprint"]].tolist())
    rows = heads[["number", "fingerprint", "reply"]].tolist()
    return [number for number, asked, reply in rows if {asked, replies.get(reply, asked)} <= corpus.held]


def requests_and_replies(corpus: Corpus, exchanges: list[int], *, whole: bool = False) -> list[int]:
    """Returns each request's first passage, or with `whole` its first few, and the first few of each reply."""
    numbers, reached = list(exchanges), [*corpus.entries(exchanges)["reply"].tolist(), *exchanges * whole]
    for _ in range(REPLY_PASSAGES):
        found = corpus.entries(reached)
        found = found[np.isin(found["exchange"], exchanges)]
        numbers, reached = [*numbers, *found["number"].tolist()], found["next"].tolist()
    return numbers
