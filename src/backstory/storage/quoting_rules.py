"""What becomes of a rule when the memory that it was made from is erased or edited.

A rule is the user's own, and stays as it is unless it quotes words that no memory holds any more.
"""

import difflib
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from backstory.core.guidance import LONGEST_RULE, RuleChange
from backstory.storage import kept_out, rules, tables
from backstory.storage.tables import NOT_FROM_TEAM, memories
from backstory.storage.tombstones import QuotingRule, RemovedRule
from backstory.storage.values import chunks
from backstory.text.lesson_meaning import stance
from backstory.text.sentences import has_words, sentences, word_count

_RULE, _ROW = tables.rules.c, memories.c
_CHANGES = "rule changes"
_QUOTATION = re.compile(r"“([^“”]+)”")
# A rule's sentence that has fewer words, or a memory's sentence inside a longer one, is shared by chance.
FEWEST_WORDS, FEWEST_WORDS_INSIDE = 3, 5
# An edited sentence that is less like the rule than this is another sentence.
LEAST_LIKENESS = 0.5
_SOURCED = select(
    _RULE.id,
    _RULE.text,
    _RULE.source,
    _RULE.command,
    _RULE.path,
    _RULE.created_at,
    _ROW.text.label("said"),
    _ROW.bank_id,
    _ROW.speaker,
).join(memories, _ROW.number == _RULE.source)


def affected(db: Connection, numbers: Collection[int], text: str = "") -> list[RuleChange]:
    """Returns what erasing these memories, or giving them this text, would do to rules."""
    quoting = (rule for rule in _made_from(db, numbers) if _quoted(rule, text))
    return [RuleChange(one.id, _left_of(one, text)) for one in quoting if not _other_source(db, one, numbers, text)]


def before_erasing(db: Connection, numbers: Collection[int]) -> None:
    before_rewriting(db, numbers, "", None)
    for rule in _made_from(db, numbers):
        _set_source(db, rule, None)


def before_rewriting(db: Connection, numbers: Collection[int], text: str, at: datetime | None) -> None:
    for rule in (one for one in _made_from(db, numbers) if _quoted(one, text)):
        if source := _other_source(db, rule, numbers, text):
            _set_source(db, rule, source)
            continue
        if words := _left_of(rule, text):
            rules.reword(db, rule.id, words, at or rule.created_at)
        else:
            kept_out.bury(db, [RemovedRule(rule.id), QuotingRule(rule.id)])
            rules.delete(db, rule.id)
        db.info.setdefault(_CHANGES, []).append(RuleChange(rule.id, words))


def _left_of(rule: Any, text: str) -> str | None:
    """Returns the user's own sentences of a rule. One that is just a sentence of the memory takes its correction."""
    quoted = _quoted(rule, text)
    if any(has_words(one, rule.text) and has_words(rule.text, one) for one in sentences(rule.said)):
        corrected = successor(rule.text, rule.said, text)
        return corrected if corrected and _says_as_much(corrected, rule) else None
    own = (one for one in sentences(rule.text) if not any(has_words(one, q) or has_words(q, one) for q in quoted))
    return None if _QUOTATION.search(rule.text) else " ".join(own) or None


def _says_as_much(corrected: str, rule: Any) -> bool:
    """Tells whether corrected words still fit the rule's trigger: they name the same thing, with the same stance."""
    named = (word for word in f"{rule.command or ''} {rule.path or ''}".split() if has_words(rule.text, word))
    has_turned = bool(rule.command or rule.path) and bool(stance(corrected).against) != bool(stance(rule.text).against)
    return not has_turned and all(has_words(corrected, word) for word in named)


def successor(sentence: str, before: str, after: str) -> str | None:
    """Returns what an edit of a text made of this sentence in it, or None if it was taken out."""
    new = [" ".join(one.replace("**", "").split()) for one in sentences(after) if not has_words(before, one)]
    shortened = [one for one in sentences(after) if has_words(sentence, one) and one not in sentences(before)]
    found = difflib.get_close_matches(sentence, new + shortened, 1, LEAST_LIKENESS)
    return found[0][:LONGEST_RULE] if found else None


def changed_in_this_transaction(db: Connection) -> list[RuleChange]:
    return list(db.info.get(_CHANGES, ()))


def _made_from(db: Connection, numbers: Collection[int]) -> Sequence[Any]:
    return [rule for some in chunks(numbers) for rule in db.execute(_SOURCED.where(_RULE.source.in_(some)))]


def _quoted(rule: Any, left: str = "") -> list[str]:
    """Returns what a rule quotes from its memory word for word, except what the text `left` still has."""
    parts = [one for one in (*_QUOTATION.findall(rule.text), *sentences(rule.text)) if word_count(one) >= FEWEST_WORDS]
    inside = [one for one in sentences(rule.said) if word_count(one) >= FEWEST_WORDS_INSIDE]
    return [
        one
        for one in (rule.text, *parts, *inside)
        if has_words(rule.said, one) and has_words(rule.text, one) and not has_words(left, one)
    ]


def _other_source(db: Connection, rule: Any, going: Collection[int], left: str = "") -> int | None:
    """Returns the number of another memory in which the same speaker said all that the rule quotes."""
    if not (quoted := _quoted(rule, left)):
        return None
    query = select(_ROW.number, _ROW.text).where(
        _ROW.bank_id == rule.bank_id,
        _ROW.speaker == rule.speaker,
        _ROW.kind.not_in(("fact", "observation")),
        _ROW.text.icontains(max(re.findall(r"\w+", quoted[0]), key=len), autoescape=True),
        NOT_FROM_TEAM,
    )
    gone = set(going)
    found = (row for row in db.execute(query).all() if row.number not in gone)
    return next((row.number for row in found if all(has_words(row.text, one) for one in quoted)), None)


def _set_source(db: Connection, rule: Any, source: int | None) -> None:
    db.execute(tables.rules.update().where(_RULE.id == rule.id).values(source=source))
