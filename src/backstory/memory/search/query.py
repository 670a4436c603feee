"""Works out what a prompt is asking for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backstory.core.records import ASSISTANT, SUBAGENT, USER, Situation
from backstory.memory.search.corpus import Corpus
from backstory.models.embedder import Embedder, Signs, Vector
from backstory.storage.index.catalog import speaker_code
from backstory.storage.values import microseconds
from backstory.text import cues
from backstory.text.clean import clean, clip, shortened
from backstory.text.dates import mentions, zone_named
from backstory.text.sentences import sentences
from backstory.text.terms import foreign_filler, is_telling, telling_terms, terms

MOST_CHARACTERS, MOST_SCANNED = 60_000, 1_000_000
# The model takes about a millisecond for every 25 characters.
SEARCHED_CHARACTERS, OPENING_CHARACTERS = 360, 180
MOST_PARTS = 300
# A follow-up has few words of its own, and the turn that it leans on counts for this much.
FOLLOW_UP_TERMS, PREVIOUS_WEIGHT = 4, 0.7
# A bank's own counts are blended with this many passages' worth of English, or five memories would tell nothing.
PRIOR_SIZE = 300
COMMONEST = 0.3
# The share of a prompt's words that the model must be able to read.
LEGIBLE = 0.6
HOUR = 3_600_000_000

_NAME = re.compile(r"(?<![\w./-])(\w+)(['’]s)?(?![\w/-])")
_ROLES = (USER, ASSISTANT, SUBAGENT, "system", "tool", "human", "agent", "model", "developer", "git")
_PARTICLE = re.compile(r"[\u0e00-\ud7af]|[\u3040-\u309f]{2}")
_DIGITS = re.compile(r"\d+")
_ROUTINE = re.compile(r"\b(?:INFO|DEBUG|TRACE|PASS(?:ED)?)\b|^(?:at |File \")")


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    text: str  # The part that is searched by.
    speakers: list[int]  # Those whom it names.
    terms: list[str]
    term_weights: Vector
    vector: Vector | None  # None: there is no model.
    legible: bool  # Whether the model can read most of it. If not, its idea of likeness is noise.
    words: list[str]  # The stems of its words. Unless it is legible, the terms stand in.
    signs: Signs
    word_weights: Vector
    period: tuple[int, int] | None  # In microseconds.
    looks_back: bool  # Asks what was done in the period.
    rarest: float  # The weight of a term that no memory has.


def understand(prompt: str, situation: Situation, corpus: Corpus, embedder: Embedder | None) -> Query:
    text = _telling_parts(clean(_shortened(prompt)), corpus)
    text, period, looks_back = _dated(text, situation, corpus)
    naming = text
    text, speakers = _in_first_person(text, corpus)
    own = telling_terms(text)
    if situation.previous and not looks_back and 0 < len(own) <= FOLLOW_UP_TERMS and cues.refers_back(text):
        text = f"{_telling_parts(clean(clip(situation.previous, MOST_CHARACTERS)), corpus)}\n{text}"
    wanted = telling_terms(text) or list(dict.fromkeys(terms(text)))
    foreign = foreign_filler(text)
    wanted = [term for term in wanted if term not in foreign and not (looks_back and term in cues.RECAP_TERMS)]
    encoding = embedder.encode(text) if embedder and text else None
    places = [
        place
        for place, word in enumerate(encoding.words if encoding else [])
        if is_telling(word) and not (looks_back and terms(word)[0] in cues.RECAP_TERMS)
    ]
    words = [encoding.words[place] for place in places] if encoding else []
    stems = [terms(word)[0] for word in words]
    ranks = {stem: embedder.rank(word) for stem, word in zip(stems, words, strict=True)} if embedder else {}
    legible = embedder is not None and not foreign and sum(map(embedder.reads, words)) >= LEGIBLE * len(words)

    def weights(stems: Sequence[str]) -> Vector:
        shares = [(1 if stem in own else PREVIOUS_WEIGHT) / stems.count(stem) for stem in stems]
        usual = [_usual_share(stem, ranks.get(stem)) for stem in stems]
        return _rarity(corpus, stems, usual) * np.array(shares, np.float32)

    return Query(
        text=naming,
        speakers=speakers,
        terms=wanted,
        term_weights=weights(wanted),
        vector=encoding.vector if encoding else None,
        legible=legible,
        words=stems if legible else wanted,
        signs=encoding.signs[places] if encoding else np.empty((0, 0), np.uint64),
        word_weights=weights(stems if legible else wanted),
        period=period,
        looks_back=looks_back,
        rarest=float(np.log((corpus.size + PRIOR_SIZE) / 0.5)),
    )


def _usual_share(term: str, rank: int | None) -> float:
    """Estimates the share of passages with this term by Zipf's law. Failing a rank, short words are common."""
    if _PARTICLE.fullmatch(term):
        return COMMONEST
    return min(COMMONEST, 3 / (rank or 4 ** min(len(term.encode()), 9)))


def _rarity(corpus: Corpus, wanted: Sequence[str], usual: Sequence[float]) -> Vector:
    counts = corpus.frequencies("terms", wanted) + 0.5 + PRIOR_SIZE * np.array(usual)
    rarity: Vector = np.log((corpus.size + PRIOR_SIZE) / counts).clip(min=0.01).astype(np.float32)
    return rarity


def _dated(text: str, situation: Situation, corpus: Corpus) -> tuple[str, tuple[int, int] | None, bool]:
    now = situation.now
    assert now is not None
    if situation.period:
        return text, (microseconds(situation.period[0]), microseconds(situation.period[1])), False
    if cues.asks_how_things_are(text):
        return text, None, False
    named = mentions(text, now, zone_named(situation.zone))
    if found := [one for one in named if one.start <= now] or named:
        (left, right), start, end = found[0].span, microseconds(found[0].start), microseconds(found[0].end)
        looks_back = found[0].start < now and cues.asks_about_the_past(text)
        return f"{text[:left]}{text[right:]}".strip(), (start, end), looks_back
    if cues.asks_about_last_time(text) and (last := corpus.last_conversation()):
        return text, (max(last[0], last[1] - 2 * HOUR), last[1] + 1), True
    return text, None, False


def _in_first_person(text: str, corpus: Corpus) -> tuple[str, list[int]]:
    """Turns speakers' names into "I", as they say it: names are mostly in what others say. Returns codes too."""
    speakers = []

    def replaced(found: re.Match[str]) -> str:
        if found[1].lower() in _ROLES or not (corpus.has_speaker(found[1]) and is_telling(found[1])):
            return found[0]
        speakers.append(speaker_code(found[1]))
        return "my" if found[2] else "I"

    reworded = _NAME.sub(replaced, text)
    return reworded if telling_terms(reworded) else text, speakers


def _shortened(prompt: str) -> str:
    """Cuts a huge log down to its start, its end, and the first lines in between that report trouble."""
    if len(prompt) <= MOST_CHARACTERS:
        return prompt
    edge = MOST_CHARACTERS // 3
    middle = prompt[edge : min(len(prompt) - edge, MOST_SCANNED)].splitlines()
    trouble = "\n".join(line for line in middle if cues.reports_trouble(line))
    return f"{prompt[:edge]}\n{trouble[:edge]}\n{prompt[-edge:]}"


def _telling_parts(text: str, corpus: Corpus) -> str:
    """Cuts a long prompt or log down to its opening, and sentences that report trouble or have rare known terms."""
    if len(text) <= SEARCHED_CHARACTERS:
        return text
    opening = shortened(text, OPENING_CHARACTERS).rstrip("…")
    text = text[len(opening) :]
    # Lines that differ only in their numbers say one thing.
    by_shape = {_DIGITS.sub("", part): part.strip() for part in sentences(text)}
    half = SEARCHED_CHARACTERS - OPENING_CHARACTERS
    parts = [line[at : at + half] for line in by_shape.values() for at in range(0, len(line), half)]
    urgency = [_urgency(part) + (place == len(parts) - 1) / 2 for place, part in enumerate(parts)]
    places = sorted(range(len(parts)), key=lambda place: -urgency[place])[:MOST_PARTS]
    by_part = {place: telling_terms(_DIGITS.sub("", parts[place])) for place in places}
    distinct = list({term for found in by_part.values() for term in found})
    rarity = _rarity(corpus, distinct, [_usual_share(term, None) for term in distinct])
    known = dict(zip(distinct, (rarity * (corpus.frequencies("terms", distinct) > 0)).tolist(), strict=True))

    def worth(place: int) -> float:
        return (1 + sum(sorted(known[term] for term in by_part[place])[-4:])) * (1 + urgency[place])

    chosen, room = [], SEARCHED_CHARACTERS - len(opening)
    ranked = sorted(places, key=worth, reverse=True)
    for place in ranked:
        if len(parts[place]) <= room and worth(place) >= worth(ranked[0]) / 4:
            chosen.append(place)
            room -= len(parts[place]) + 1
    return "\n".join([opening, *(parts[place] for place in sorted(chosen))])


def _urgency(part: str) -> float:
    return -0.5 if _ROUTINE.search(part) else 1 if cues.reports_trouble(part) else 0
