"""The period that a search names, apart from its other words."""

import re
from contextlib import suppress
from datetime import datetime

from backstory.core.errors import BackstoryError
from backstory.text.cues import RECAP_TERMS
from backstory.text.dates import mentions
from backstory.text.periods import period
from backstory.text.terms import telling_terms

_ALSO_A_WORD = re.compile(r"(?i)all|ever|everything|week|month|year|may|\d+[a-z]{0,2}")
_A_DAY = re.compile(r"(?<!\S)\d{4}-\d\d-\d\d")
_LEADING_UP = re.compile(r"(?i)\b(?:from|on|in|since|after|before|until|between|during) (?:the )?$")


def words_and_period(query: str, now: datetime) -> tuple[str, datetime, datetime] | None:
    """Returns a search's other words and the past period that it names. What is in quotes names none."""
    text = " ".join(query.replace('"', "`").split())
    if text and not _ALSO_A_WORD.fullmatch(text):
        with suppress(BackstoryError):
            since, until = period(text, now)
            return ("", since, until) if since <= now else None
    for linked in (text, _A_DAY.sub(r"on \g<0>", text)):
        for found in (one for one in mentions(linked, now) if one.start <= now):
            rest = f"{_LEADING_UP.sub('', linked[: found.span[0]])} {linked[found.span[1] :]}".strip()
            return rest * (not RECAP_TERMS.issuperset(telling_terms(rest))), found.start, found.end
    return None
