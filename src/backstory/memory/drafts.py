"""Turns what was said into passages that are fit to store."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from backstory.core.errors import BackstoryError
from backstory.core.records import ASSISTANT, SUBAGENT, USER, YEARS, Turn
from backstory.text import forms, steps
from backstory.text.clean import LONGEST_NAME, clean, clean_values, clip, label
from backstory.text.conversation import MOST_CHARACTERS
from backstory.text.dates import mentions
from backstory.text.entities import entities
from backstory.text.lessons import lessons_in
from backstory.text.passages import files_named, fingerprint, spans
from backstory.text.redact import MARK
from backstory.text.sentences import without_bold
from backstory.text.typed import places_of

MOST_FILES = 20
# Of the files touched in a turn, this many link it to other memories.
FEW_FILES = 4
# A longer turn is drafted just once, when its secrets are known.
LONG = 50_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """One turn, redacted and cut: a row for each passage."""

    key: str | None
    rows: tuple[dict[str, Any], ...]
    was_redacted: bool = False


Drafted = Mapping[str | None, tuple[Turn, Draft]]  # By the turn's key.


def drafted(turn: Turn, now: datetime) -> Draft:
    said_at = (turn.at if turn.at and turn.at.year in YEARS else now).astimezone()
    shared: dict[str, Any] = {
        "turn_key": turn.key,
        "type": "experience" if turn.speaker in (ASSISTANT, SUBAGENT) else "world",
        "kind": turn.kind,
        "follows": turn.follows,
        "speaker": label(turn.speaker) or USER,
        "said_at": said_at,
        "learned_at": now,
        **{name: label(getattr(turn, name) or "") or None for name in ("branch", "context", "author", "commit")},
        "tags": list(dict.fromkeys(map(label, turn.tags))),
        "metadata": {label(key): _metadatum(key, value) for key, value in turn.metadata.items()},
    }
    text = clip(clean(turn.text), MOST_CHARACTERS)
    teaches = turn.speaker == USER and turn.kind in ("message", "note")
    own_words = text if turn.own_words in (None, turn.text) else clean(turn.own_words or "")
    refuses_a_call = turn.step is not None and turn.step.kind == "refusal"
    lessons = lessons_in(own_words, refuses_a_call=refuses_a_call) if teaches else []
    touched, named = list(map(label, turn.files)), list(map(label, turn.entities))
    step = (
        clean_values(turn.step)
        if turn.step
        else steps.from_words(turn.kind, text, touched)
        if turn.kind != "message"
        else None
    )
    pieces, rows, before = spans(text), [], 0
    is_mixed = teaches and own_words != text
    typed = places_of(own_words, [text[start:end] for start, end in pieces]) if is_mixed else None
    for part, (start, end) in enumerate(pieces):
        if (passage := text[start:end]) == MARK:
            continue
        taught = (one for one in lessons if one[:30] in " ".join(without_bold(passage).split()))
        form = (
            forms.form_of(turn.speaker, passage, is_whole_message=len(pieces) == 1) if turn.kind == "message" else None
        )
        rows.append(
            {"id": str(uuid.uuid4()), "part": part, **shared, **text_columns(passage, said_at, touched, named)}
            | {"gap": text[before:start], "form": None if step and form == "narration" else form}
            # Whichever passage of a plan is shown must say that it is one.
            | {"step": step if part == 0 or turn.kind == "message" else None, "lesson": "\n".join(taught) or None}
            | {"typed": typed[part] if typed else None}
        )
        before = end
    return Draft(key=turn.key, rows=tuple(rows), was_redacted=MARK in text)


def text_columns(
    text: str, said_at: datetime, touched: Sequence[str] = (), named: Sequence[str] = ()
) -> dict[str, Any]:
    files = list(dict.fromkeys([*files_named(text), *touched]))[:MOST_FILES]
    dated = next((found for found in mentions(text, said_at) if not found.open_ended), None)
    return {
        "text": text,
        "fingerprint": fingerprint(text),
        "files": files,
        "entities": list(entities(text, [*named, *touched[:FEW_FILES]]).values()),
        "occurred_start": dated and dated.start,
        "occurred_end": dated and dated.end,
    }


def _metadatum(key: str, value: str) -> str:
    """Redacts a value of the metadata together with its key, since a key such as `password` marks a secret."""
    labelled = clean(f"{label(key)}: {value}")
    return MARK if labelled.count(MARK) > clean(value).count(MARK) else clean(value)


def checked_name(name: str, what: str) -> str:
    """Refuses a name that would be stored differently, since names are looked up again."""
    if not name or name != label(name):
        raise BackstoryError(
            f"A {what} name needs 1 to {LONGEST_NAME} characters on one line, with no stray spaces and "
            "nothing that looks like a secret. Choose another."
        )
    return name
