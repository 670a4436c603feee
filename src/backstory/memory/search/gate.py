"""Decides whether a prompt is given anything, and which passage speaks for each exchange."""

from dataclasses import dataclass, field

import numpy as np

from backstory.core.records import Situation
from backstory.memory.search import packing
from backstory.memory.search.packing import Pick
from backstory.memory.search.ranking import Ranked
from backstory.memory.search.shortlist import Shortlist
from backstory.storage.index.catalog import KINDS
from backstory.text import cues
from backstory.text.passages import glimpse

# Far below a half, since an exchange that is missed costs more than a few lines that are skimmed.
# What a first prompt is given serves the later ones too.
OPENS_AT, OPENS_AT_FIRST = 0.3, 0.16
# Once the gate is open, an exchange is shown if it has this chance. A question about the past takes less.
LEAST_CHANCE, LEAST_CHANCE_LOOKING_BACK, MOST_SHOWN, MOST_LOOKING_BACK = 0.01, 0.001, 8, 12
# A prompt this long, such as a plan, has said what it needs. It is given only the best few.
SELF_CONTAINED, MOST_BESIDE_IT = 1500, 3
# With this share of the total chance, an exchange is quoted though the briefing has a line on it.
WORTH_MORE_THAN_A_LINE = 0.25
FIRST, BEST = 3, 4
LONGEST_QUESTION = 500


@dataclass(frozen=True, slots=True)
class Verdict:
    why: str
    picks: list[Pick] = field(default_factory=list)  # Best first.
    looks_back: bool = False  # The prompt asks about the past.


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


def judge(found: Shortlist, prompt: str, asker: Situation) -> Verdict:
    # With no conversation yet to be about, a question is about what came before.
    is_a_question = len(prompt) < LONGEST_QUESTION and not asker.has_begun and cues.is_a_question(prompt)
    looks_back, held = is_a_question or cues.recalls_the_past(prompt[:LONGEST_QUESTION]), set(asker.held)
    is_briefed = np.array([glimpse(fingerprint) in held for fingerprint in found.heads["fingerprint"].tolist()])
    chances = found.chances * (
        ~is_briefed | looks_back | (found.chances >= WORTH_MORE_THAN_A_LINE * found.chances.sum())
    )
    chances /= max(1 - (found.chances - chances).sum(), 1e-6)
    opens_at = OPENS_AT if asker.has_begun else OPENS_AT_FIRST
    why = f"The chance that something earlier helps here is {chances.sum():.2f}; the gate opens at {opens_at:.2f}."
    if chances.sum() < opens_at:
        return Verdict(why)
    pool, scores, picks = found.ranked.pool, found.ranked.scores, []
    order = np.array(found.ranked.order())
    most = MOST_LOOKING_BACK if looks_back else MOST_BESIDE_IT if len(prompt) > SELF_CONTAINED else MOST_SHOWN
    rows = np.argsort(-chances, kind="stable").tolist()
    # An old decision has little else for it than that its passage fits best of all.
    best = [
        row for row in rows if chances[row] and found.heads["number"][row] in pool.entries["exchange"][order[:BEST]]
    ]
    for row in list(dict.fromkeys([*rows[:FIRST], *best, *rows]))[:most]:
        chance = float(chances[row])
        if chance >= (LEAST_CHANCE_LOOKING_BACK if looks_back or row in best else LEAST_CHANCE):
            places = order[pool.entries["exchange"][order] == found.heads["number"][row]]
            telling = [one for one in places[pool.is_worth_showing[places]] if not cues.is_small_talk(pool.texts[one])]
            # What a model drew from it comes after what was said, and never in its place.
            drawn = [one for one in telling if pool.entries["kind"][one] == KINDS.index("fact")]
            if said := [one for one in telling if one not in drawn]:
                telling = [said[0], *(one for one in telling if one != said[0])]
            picks += [
                Pick(int(pool.entries["number"][place]), float(scores[place]), chance=chance)
                for place in telling[: 1 + (looks_back and chance >= WORTH_MORE_THAN_A_LINE)]
            ]
    return Verdict(why, picks, looks_back)
