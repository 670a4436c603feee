"""The lessons that one message states, each on a line of its `lesson`. No id ever passes from one to another."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

from sqlalchemy import Connection

from backstory.core.records import Memory
from backstory.storage import kept_out, memories
from backstory.storage.quoting_rules import successor
from backstory.storage.tombstones import RemovedRule, RetiredLessonId
from backstory.text.lessons import lessons_in
from backstory.text.sentences import has_words


def one_by_one(db: Connection, said: Sequence[Memory]) -> list[Memory]:
    """Returns a copy of each memory for each lesson in it. The first has the memory's id, until it is gone."""
    ids = [memory.id for memory in said]
    retired = kept_out.marked(db, RetiredLessonId, ids) | kept_out.marked(db, RemovedRule, ids)
    return [
        replace(memory, lesson=lesson, id=_id_of(memory, lesson) if place or memory.id in retired else memory.id)
        for memory in said
        for place, lesson in enumerate(_lines(memory))
    ]


def dismiss(db: Connection, lessons: Sequence[Memory]) -> None:
    """Dismisses these lessons for good. They must be among what `one_by_one` gave."""
    for memory in memories.numbered(db, [one.number for one in lessons]).values():
        gone = {one.lesson or "" for one in lessons if one.number == memory.number}
        kept = [one for one in _lines(memory) if one not in gone]
        kept_out.bury(db, (key for one in gone for key in kept_out.lesson_keys(memory, one)))
        if kept[:1] != _lines(memory)[:1]:
            kept_out.mark(db, RetiredLessonId, [memory.id])
        memories.update(db, [memory.number], lesson="\n".join(kept) or None)


def restore(db: Connection, earlier: Sequence[Memory]) -> None:
    """Gives memories the lessons that they had, except those that are still dismissed."""
    now = memories.numbered(db, [one.number for one in earlier])
    for memory in earlier:
        lines = dict.fromkeys([*_lines(memory), *_lines(now[memory.number])])
        kept = (one for one in lines if not kept_out.among(db, kept_out.lesson_keys(memory, one)))
        memories.update(db, [memory.number], lesson="\n".join(kept) or None)


def without_the_dismissed(db: Connection, rows: Sequence[dict[str, object]]) -> None:
    """Takes dismissed lessons out of rows about to be stored, so a turn that returns teaches no more than before."""
    for row in (one for one in rows if one.get("lesson")):
        named = SimpleNamespace(**row)
        kept = (one for one in named.lesson.split("\n") if not kept_out.among(db, kept_out.lesson_keys(named, one)))
        row["lesson"] = "\n".join(kept) or None


def after_an_edit(db: Connection, memory: Memory, text: str) -> list[str]:
    """Returns the lessons of an edited text. Words that taught nothing, or were dismissed, still teach nothing."""
    before, found = _lines(memory), lessons_in(text) if memory.lesson else []
    dismissed = (one for one in lessons_in(memory.text) if one not in before)
    reworded = list(filter(None, (successor(one, memory.text, text) for one in dismissed)))
    new = [one for one in found if not (has_words(memory.text, one) or any(has_words(old, one) for old in reworded))]
    lessons = []
    for lesson in before:
        heir = successor(lesson, memory.text, text) or ""
        following = (one for one in found if has_words(heir, one) or has_words(one, heir))
        lessons.append(lesson if has_words(text, lesson) else next(following, ""))
    if lessons and not lessons[0]:
        kept_out.mark(db, RetiredLessonId, [memory.id])
    kept = [one for one in lessons if one]
    return list(dict.fromkeys([*kept, *(one for one in new if not any(has_words(one, old) for old in kept))]))


def _lines(memory: Memory) -> list[str]:
    return (memory.lesson or "").split("\n") if memory.lesson else []


def _id_of(memory: Memory, lesson: str) -> str:
    return str(uuid.uuid5(uuid.UUID(memory.id), lesson))
