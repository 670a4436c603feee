"""Checks an agent's or a model's quotation of the user against what they typed."""

import re
import zlib
from collections.abc import Sequence

from sqlalchemy import Connection

from backstory.core.errors import BackstoryError
from backstory.core.guidance import LONGEST_RULE
from backstory.core.records import GUESSED, JUDGED, Memory
from backstory.storage import kept_out, memories, passages
from backstory.text.typed import typed_lines, within


def is_in(quote: str, text: str) -> bool:
    return _plain(quote) in _plain(text)


def is_judged(memory: Memory, lesson: str) -> bool:
    return _checksum(lesson) in memory.metadata.get(JUDGED, "").split()


def judge(db: Connection, memory: Memory, lesson: str) -> None:
    known = {key: value for key, value in memory.metadata.items() if key != GUESSED}
    judged = dict.fromkeys([*known.get(JUDGED, "").split(), *(_checksum(one) for one in _holding(db, memory, lesson))])
    memories.update(db, [memory.number], metadata=known | {JUDGED: " ".join(judged)})


def _holding(db: Connection, memory: Memory, sentence: str) -> list[str]:
    lessons = memories.numbered(db, [memory.number])[memory.number].lesson or ""
    return [one for one in lessons.splitlines() if sentence in one]


def _checksum(lesson: str) -> str:
    """It is too short to confirm a guess of words that were edited out."""
    return f"{zlib.crc32(lesson.encode()) & 0xFFF:03x}"


def teach(db: Connection, memory: Memory, quote: str, *, is_suggested: bool = False) -> str:
    """Makes a lesson of the whole sentence around `quote` and returns it, or "" if the user did not type that."""
    if lesson := quote if is_suggested else _sentence_with(quote, passages.message_up_to(db, memory)):
        if kept_out.among(db, kept_out.lesson_keys(memory, lesson)):
            raise BackstoryError("The user has dismissed that lesson.")
        known = (memory.lesson or "").splitlines()
        if not any(lesson in one for one in known):
            # It takes the place of a lesson that it includes, since the first one's place gives it its id.
            lines = dict.fromkeys([*(lesson if one in lesson else one for one in known), lesson])
            memories.update(db, [memory.number], lesson="\n".join(lines))
    return lesson


def _sentence_with(quote: str, message: Sequence[Memory]) -> str:
    """Returns the whole sentences around `quote`, or "" if it is in a part that was pasted or quoted."""
    typed = "".join(one.gap * bool(place) + within(one.text, one.typed) for place, one in enumerate(message))
    for said in typed_lines(typed):
        runs = (" ".join(said[start : start + count]) for count in (1, 2, 3) for start in range(len(said)))
        if found := next((one for one in runs if is_in(quote, one)), ""):
            if found.endswith("?") or len(found) > LONGEST_RULE:
                raise BackstoryError("Those words are part of a question or a very long sentence, so they are no rule.")
            return found
    return ""


def _plain(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
