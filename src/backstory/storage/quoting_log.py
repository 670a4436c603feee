"""What becomes of the log's wording when a memory is erased or edited.

An entry loses its wording if it names the memory or a message's exchange, or has words of it that nothing else holds.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

from sqlalchemy import Connection, select

from backstory.core.records import SHORT_ID, Step
from backstory.storage import injections, tables
from backstory.storage.tables import conversations, documents, memories, rules
from backstory.storage.values import chunks
from backstory.text.sentences import words_of
from backstory.text.terms import is_telling

# Past these limits no more is compared, and what is in doubt is dropped.
MOST_CHARACTERS, MOST_MEMORIES = 1_000_000, 20_000
_GOING = "going from the log"
_ENTRY, _ROW = tables.injections.c, memories.c
_IS_SAID = (_ROW.kind == "message") & _ROW.form.is_distinct_from("narration")
_CITED = re.compile(rf"\[([0-9a-f]{{{SHORT_ID}}})\]")
Phrase = tuple[str, ...]


@dataclass(slots=True)
class _Going:
    texts: list[str]
    short_ids: set[str] = field(default_factory=set)
    documents: set[str] = field(default_factory=set)


def before_erasing(db: Connection, numbers: Collection[int], words: str = "") -> None:
    """Notes what these memories say, and any other words that are to go, for `drop_what_went`."""
    # Any title may go with them, since a fork's may repeat its parent's words.
    going = db.info[_GOING] = db.info.get(_GOING) or _Going(list(_titles(db)))
    going.texts.append(words)
    these = select(_ROW.id, _ROW.text, _ROW.quote, _ROW.step, documents.c.name).join(documents)
    for row in db.execute(these.where(_ROW.number.in_(numbers))):
        going.texts += [row.text, row.quote or "", *_texts_of(row.step)]
        going.short_ids.add(row.id[:SHORT_ID])
        going.documents.add(row.name)
    # An answer such as "no" is quoted under its exchange's id, and has no words by which to know it.
    beside = memories.alias()
    same = (beside.c.document_id == _ROW.document_id) & (beside.c.exchange == _ROW.exchange)
    in_the_exchange = select(beside.c.id).where(same, _ROW.number.in_(numbers), _IS_SAID).distinct()
    going.short_ids.update(one[:SHORT_ID] for one in db.scalars(in_the_exchange))


def drop_what_went(db: Connection) -> None:
    """Call it at the end of the transaction that erases."""
    worded = select(tables.injections).where(_ENTRY.text.is_not(None) | _ENTRY.call.is_not(None))
    if not ((going := db.info.pop(_GOING, None)) and (entries := db.execute(worded).all())):
        return
    if sum(map(len, going.texts)) > MOST_CHARACTERS:
        injections.drop_wording(db)
        return
    named = (select(documents.c.name).where(documents.c.name.in_(some)) for some in chunks(going.documents))
    emptied = going.documents.difference(*map(db.scalars, named))
    erased = {one for text in going.texts for one in _phrases(text) if any(map(is_telling, one))}
    said = {text or "" for entry in entries for text in (entry.text, entry.call)}
    shared = {text: erased.intersection(_phrases(text)) for text in said}
    gone = _held_by_nothing(db, set[Phrase]().union(*shared.values()))
    for entry in entries:
        cited = [*_CITED.findall(entry.text or ""), *(one[:SHORT_ID] for one in entry.memory_ids)]
        dropped = [
            name
            for name in ("text", "call")
            if entry.conversation in emptied or not gone.isdisjoint(shared[getattr(entry, name) or ""])
        ]
        if dropped := dropped + ["text"] * (not going.short_ids.isdisjoint(cited)):
            db.execute(tables.injections.update().where(_ENTRY.id == entry.id).values(dict.fromkeys(dropped)))


def _held_by_nothing(db: Connection, phrases: set[Phrase]) -> set[Phrase]:
    of_rules = (text or "" for row in db.execute(select(rules.c.text, rules.c.command, rules.c.path)) for text in row)
    with db.scalars(select(_ROW.text).order_by(_ROW.number.desc()).limit(MOST_MEMORIES)) as of_memories:
        for text in chain(list(of_rules), _titles(db), of_memories):
            if not phrases:
                break
            phrases.difference_update(_phrases(text))
    return phrases


def _phrases(text: str) -> Iterable[Phrase]:
    """Returns each run of one, two or three words, since a name or a claim may be made of everyday ones."""
    words = words_of(text)
    return chain(zip(words), pairwise(words), zip(words, words[1:], words[2:], strict=False))


def _titles(db: Connection) -> list[str]:
    return [
        text for row in db.execute(select(conversations.c.title, conversations.c.pull_request)) for text in row if text
    ]


def _texts_of(step: Step | None) -> Iterator[str]:
    if step:
        yield from (step.command, step.error, step.file, step.commit, step.subject, step.item, *step.items)
