"""An instruction that gives the one value which something can have, as "end test names with `_it`" does."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from backstory.text.lessons import literals, subject
from backstory.text.sentences import sentences
from backstory.text.software_words import is_about_making_software
from backstory.text.terms import terms

# An order ends after its value, or before another that opens with a verb of position or with "always".
_ORDERS = re.compile(r"(?i)(?<=['`\"’]),? and |,? and (?=(?:always|never|start|end|begin) )|; ")
_POSITIONS = {"start": r"start\w*|begin\w*|prefix\w*", "end": r"end(?:s|ing)?|suffix\w*"}
_A_LIMIT = re.compile(
    r"(?i)\b(?:at most|at least|no more than|under|below|up to|max\w*|min\w*|limit\w*|indent\w*|wrap\w*|default\w*)\b"
)
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)*(?![\w.]\w)")
_LEAD_IN = re.compile(r"^.*(?:\b(?:you to|is to|is that|sure|ensure|so)\b|:)")
# These would make one order seem to be about another thing than the next.
_INCIDENTAL = """name convention string character want need like forward going moving additionally likewise follow
write new today code codebase regard come update instead remember prefix suffix start begin end"""


class Slot(NamedTuple):
    position: str
    about: frozenset[str]
    value: str  # Empty: it sets nothing, or more can be added.


@lru_cache(maxsize=2000)
def slots(lesson: str) -> list[Slot]:
    """Returns a slot for each order in a lesson."""
    found = [Slot("", frozenset(), "")]
    for order in _ORDERS.split(next((one for one in sentences(lesson) if literals(one)), lesson)):
        found.append(_slot(order, found[-1]))
    return found[1:]


def _slot(order: str, before: Slot) -> Slot:
    """Reads the slot that one order fills. What it leaves unsaid is as in the order before."""
    named, numbers = literals(order), _NUMBER.findall(order)
    # "Start ending them with" is about their end.
    words = re.sub(r"\b(?:start|begin)(?:ing)? (?=\w+ing\b|today|now)", "", order.lower())
    positions = [name for name, spelled in _POSITIONS.items() if re.search(rf"\b(?:{spelled})\b", words)]
    if named and (positions or (before.position and re.search(r"\bnames? with\b", words))):
        up_to_the_value, _, rest = words.partition(named[0].lower())
        condition = "".join(re.findall(r"^\W* (?:in|on|for) .*", rest))
        about = _things(_LEAD_IN.sub("", up_to_the_value) + condition) or _things(up_to_the_value) or before.about
        return Slot(positions[0] if positions else before.position, about, named[0])
    if len(numbers) == 1 and _A_LIMIT.search(order):
        return Slot("", subject(_NUMBER.sub("", _LEAD_IN.sub("", words))) - _incidental(), numbers[0])
    return Slot("", frozenset(), "")


def _things(words: str) -> frozenset[str]:
    every = subject(re.sub(r"(?:(?:function|method) )?(?:parameter|argument)", "argument", words)) - _incidental()
    return frozenset(filter(is_about_making_software, every)) or every


@cache
def _incidental() -> frozenset[str]:
    return frozenset(terms(_INCIDENTAL))
