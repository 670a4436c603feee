"""Decides whether a prompt is given anything, and which exchanges may be in it."""

from dataclasses import dataclass, field

import numpy as np

from backstory.core.records import Quotation, Situation
from backstory.memory.search import packing
from backstory.memory.search.corpus import Corpus
from backstory.memory.search.packing import Pick
from backstory.memory.search.ranking import Ranked
from backstory.memory.search.shortlist import Shortlist
from backstory.text import cues
from backstory.text.forms import written_length
from backstory.text.passages import glimpse

# Far below a half, since an exchange that is missed costs more than a few lines that are skimmed.
# What a first prompt is given serves the later ones too.
OPENS_AT, OPENS_AT_FIRST = 0.36, 0.09
RECALLING = 0.3  # A prompt that speaks of the past needs only this share of that chance.
# Once the gate is open, an exchange is shown if it has this chance. A question about the past takes less.
LEAST_CHANCE, LEAST_CHANCE_LOOKING_BACK, MOST_SHOWN, MOST_LOOKING_BACK = 0.003, 0.001, 10, 12
# A prompt this long, such as a plan, has said what it needs. It is given only the best few.
SELF_CONTAINED, MOST_BESIDE_IT = 1500, 3
# With this share of the total chance, an exchange is quoted though the briefing has a line on it.
WORTH_MORE_THAN_A_LINE = 0.25
FIRST, BEST = 3, 4
LONGEST_QUESTION = 500
IN_THE_BRIEFING = "The best match was in the briefing."


@dataclass(frozen=True, slots=True)
class Verdict:
    why: str
    picks: list[Pick] = field(default_factory=list)  # Best first.
    looks_back: bool = False  # The prompt asks about the past.
    chances: dict[int, float] = field(default_factory=dict)  # Of the exchanges from which to quote.
    quotations: tuple[Quotation, ...] = ()
    standings: tuple[Pick, ...] = ()


def of_a_time(ranked: Ranked) -> Verdict | None:
    """Picks for a question about a time, which needs no likeness to what happened then. Otherwise returns None."""
    fitting = ranked.pool.is_worth_showing & (ranked.signals["in period"] > 0)
    best: dict[int, int] = {}
    for place in ranked.order() if ranked.query.looks_back else ():
        if fitting[place] and not (
            ranked.pool.rows[place].is_unhelpful or cues.is_small_talk(ranked.pool.texts[place])
        ):
            best.setdefault(int(ranked.pool.entries["exchange"][place]), place)
    picks = packing.by_worth(ranked, list(best.values()))[:MOST_LOOKING_BACK] if best else []
    return Verdict("The prompt asks about a time of which there is a record.", picks, True) if picks else None


def of_the_best_match(corpus: Corpus, ranked: Ranked) -> str:
    """Says why the passage that fits best was of no use, or returns "" if nothing barred it."""
    place, exchanges = int(ranked.scores.argmax()), ranked.pool.entries["exchange"]
    heads = corpus.entries([int(exchanges[place])])["fingerprint"].tolist()
    if any(ranked.pool.rows[one].is_unhelpful for one in np.flatnonzero(exchanges == exchanges[place])):
        return "The best match is marked as not helpful."
    if not corpus.held.isdisjoint(map(glimpse, heads)):
        return IN_THE_BRIEFING
    if ranked.held[place]:
        return "The agent has the best match already, from this conversation or its briefing."
    return "" if ranked.passing[place] else "The best match is of a kind that is not injected here."


def judge(found: Shortlist, prompt: str, asker: Situation, *, is_asked: bool) -> Verdict:
    # With no conversation yet to be about, a question is about what came before.
    is_a_question = len(prompt) < LONGEST_QUESTION and not asker.has_begun and cues.is_a_question(prompt)
    recalls, held = cues.recalls_the_past(prompt[:LONGEST_QUESTION]), set(asker.held)
    looks_back = is_asked or is_a_question or recalls
    is_briefed = np.array([glimpse(fingerprint) in held for fingerprint in found.heads["fingerprint"].tolist()])
    chances = found.chances * (
        ~is_briefed | looks_back | (found.chances >= WORTH_MORE_THAN_A_LINE * found.chances.sum())
    )
    chances /= max(1 - (found.chances - chances).sum(), 1e-6)
    is_self_contained = written_length(prompt) > SELF_CONTAINED
    opens_at = OPENS_AT if asker.has_begun or is_self_contained else OPENS_AT_FIRST
    opens_at *= RECALLING if recalls else 1
    if chances.sum() < opens_at and not is_asked:
        # It is rounded down, so that it never seems to be enough.
        chance = np.floor(100 * chances.sum()) / 100
        return Verdict(
            f"The chance that something new helps here is only {chance:.2f}; the gate opens at {opens_at:.2g}."
        )
    why = f"The chance that something earlier helps here is {chances.sum():.2f}; the gate opens at {opens_at:.2f}."
    pool = found.ranked.pool
    order = np.array(found.ranked.order())
    most = MOST_LOOKING_BACK if looks_back else MOST_BESIDE_IT if is_self_contained else MOST_SHOWN
    rows = np.argsort(-chances, kind="stable").tolist()
    # An old decision has little else for it than that its passage fits best of all.
    best = [
        row for row in rows if chances[row] and found.heads["number"][row] in pool.entries["exchange"][order[:BEST]]
    ]
    # Whoever asks gets the likeliest, however unlikely all of them are.
    least = chances.sum() ** is_asked * np.array([LEAST_CHANCE, LEAST_CHANCE_LOOKING_BACK])
    kept = (
        row
        for row in list(dict.fromkeys([*rows[:FIRST], *best, *rows]))[:most]
        if chances[row] >= least[int(looks_back or row in best)]
    )
    return Verdict(
        why, [], looks_back, {int(found.heads["number"][row]): float(chances[row]) for row in kept if chances[row]}
    )
