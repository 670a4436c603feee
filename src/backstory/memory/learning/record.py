"""What a model is shown of a document: a conversation in brief, and anything else whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from backstory.core.records import USER, Memory
from backstory.memory.meter import quoted
from backstory.text import cues
from backstory.text.clean import clip, shortened
from backstory.text.excerpts import quotable
from backstory.text.passages import count_tokens
from backstory.text.sentences import runs_of_sentences
from backstory.text.typed import within

MOST_EXCHANGES, MOST_STEPS, MOST_FILES = 60, 3, 4
# This share of a conversation's message tokens is sent, but at least ALWAYS_SENT: a short one has little to spare.
SHARE_SENT, ALWAYS_SENT = 0.47, 300
# Lengths are in characters. The user's words are worth more than the agent's, and a reply more than what led to it.
LONGEST_PIECE, SHORTEST_PIECE = 4000, 60
OF_THE_USER, OF_A_REPLY, MIDWAY, OF_STEPS = 2.5, 1, 0.5, 0.55
SHORTEST_RUN, PROSE, AT_AN_END, _CUT = 60, 4, 1, " […] "
ENTRY_TOKENS, WHOLE_BATCH_TOKENS = 6, 6000


@dataclass(frozen=True, slots=True)
class Record:
    text: str
    passages: Sequence[Memory]  # All that it stands for.
    exchanges: Sequence[Sequence[Memory]] = ()  # As it numbers them, from 1.


@dataclass(frozen=True, slots=True)
class _Piece:
    speaker: str
    text: str
    weight: float


def of_passages(due: Sequence[Memory], room: int) -> Record:
    sizes = accumulate(count_tokens(passage.text) + ENTRY_TOKENS for passage in due)
    batch = due[: max(sum(size <= min(room, WHOLE_BATCH_TOKENS) for size in sizes), 1)]
    lines = []
    for day, some in groupby((one for one in batch if not one.true_until), lambda one: one.said_at.astimezone().date()):
        first, *others = some
        lines.append(f"Record of {day:%A %Y-%m-%d}{f', from {quoted(first.context)}' if first.context else ''}:")
        lines += [f"{one.speaker}: {quoted(one.text)}" for one in (first, *others)]
    return Record("\n".join(lines), batch)


def of_exchanges(due: Sequence[Memory], room: int, overhead: int) -> Record:
    """Returns a record of as many exchanges as fit in `room`. `overhead` is what the call costs besides."""
    ordered = sorted(due, key=lambda one: (one.exchange or 0, one.number))
    exchanges = [list(some) for _, some in groupby(ordered, lambda one: one.exchange)]
    said = sum(count_tokens(one.text) for one in due if one.kind == "message")
    pieces = list(map(_pieces, exchanges))
    longest = _longest(pieces, 4 * max(int(SHARE_SENT * said) - overhead, ALWAYS_SENT))
    texts = [_entry(some, own, longest) for some, own in zip(exchanges, pieces, strict=True)]
    if not (count := sum(size <= room for size in accumulate(map(count_tokens, texts[:MOST_EXCHANGES])))):
        count, texts = 1, [clip(_entry(exchanges[0], pieces[0], _longest(pieces[:1], 4 * room)), 4 * room)]
    text = "\n".join(f"#{place} {text}" for place, text in enumerate(texts[:count], 1))
    return Record(text, [one for some in exchanges[:count] for one in some], exchanges[:count])


def _pieces(exchange: Sequence[Memory]) -> list[_Piece]:
    """Returns what a model is shown of an exchange, without narration, pasted logs and the output of tools."""
    held = [one for one in exchange if not one.true_until]
    turns = [list(some) for _, some in groupby(held, lambda one: one.turn_key or one.number)]
    last = max((place for place, turn in enumerate(turns) if turn[0].kind == "message"), default=0)
    pieces = []
    for place, turn in enumerate(turns):
        if (first := turn[0]).kind == "message" and (first.speaker == USER or first.form is None):
            kept = [one for one in turn if not one.form] or turn[:1]
            text = "".join(one.gap + (within(one.text, one.typed) or one.text[:200]) for one in kept).strip()
            is_a_plan = first.step is not None and first.step.kind == "plan"
            weight = OF_THE_USER if first.speaker == USER else OF_A_REPLY if place == last or is_a_plan else MIDWAY
            if text := _findings(text) if weight == MIDWAY else text:
                pieces.append(_Piece(first.origin, text, weight))
    if done := _done(held):
        pieces.insert(max(len(pieces) - 1, 1), _Piece("steps", done, OF_STEPS))
    return pieces


def _findings(midway: str) -> str:
    said = (one for one in quotable(midway) if cues.sounds_decisive(one) or cues.gives_a_cause(one) or cues.warns(one))
    return _CUT.join(one for one in said if not one.endswith(":"))


def _done(exchange: Sequence[Memory]) -> str:
    steps = [one.step for one in exchange if one.step and one.kind != "message"]
    files = list(dict.fromkeys(step.file.rpartition("/")[2] for step in steps if step.kind == "edit"))
    failures = [step for step in steps if step.command and step.outcome == "failed"]
    parts = [
        *[f"committed: {shortened(step.subject, 80)}" for step in steps if step.subject][-MOST_STEPS:],
        *[f"edited {', '.join(files[:MOST_FILES])}"] * bool(files),
        *(f"failed: {shortened(step.command, 50)} ({shortened(step.error, 90)})" for step in failures[-1:]),
    ]
    return "; ".join(parts)


def _longest(exchanges: Sequence[Sequence[_Piece]], characters: int) -> int:
    """Returns the length to cut replies to, so that all the exchanges fit in `characters`."""
    longest, pieces = LONGEST_PIECE, [piece for some in exchanges for piece in some]

    def size(piece: _Piece) -> int:
        return min(len(piece.text), kept) + 4 * ENTRY_TOKENS if (kept := _kept(piece, longest)) else 0

    while longest > SHORTEST_PIECE and sum(map(size, pieces)) > characters:
        longest = longest * 15 // 16
    return longest


def _kept(piece: _Piece, longest: int) -> int:
    kept = int(piece.weight * longest)
    return 0 if piece.weight == MIDWAY and kept < 2 * SHORTEST_PIECE else kept


def _abridged(text: str, limit: int) -> str:
    """Keeps a text's start and end, and between them the prose that most sounds like a choice or a reason."""
    if len(text) <= limit or limit < 3 * SHORTEST_RUN:
        return clip(text, limit)
    spans, kept, room = runs_of_sentences(text, SHORTEST_RUN), set[int](), limit

    def worth(place: int) -> float:
        run = text[slice(*spans[place])]
        return cues.share_of_prose(run) * PROSE + cues.sounds_decisive(run) + AT_AN_END * (place in (0, len(spans) - 1))

    for place in sorted(range(len(spans)), key=lambda place: -worth(place)):
        if (size := spans[place][1] - spans[place][0] + len(_CUT)) <= room:
            kept, room = kept | {place}, room - size
    if room > limit / 2:
        return clip(text, limit)
    runs = [(is_kept, list(some)) for is_kept, some in groupby(range(len(spans)), kept.__contains__)]
    return "".join(text[spans[some[0]][0] : spans[some[-1]][1]] if is_kept else _CUT for is_kept, some in runs)


def _entry(exchange: Sequence[Memory], pieces: Sequence[_Piece], longest: int) -> str:
    lines = (f"{one.speaker}: {quoted(_abridged(one.text, kept))}" for one in pieces if (kept := _kept(one, longest)))
    return "\n".join([f"{exchange[0].said_at.astimezone():%Y-%m-%d}", *lines])
