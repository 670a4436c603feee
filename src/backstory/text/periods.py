"""A span of days or an age, as a person types it after a command."""

import difflib
import re
from datetime import datetime, time, timedelta, tzinfo

from backstory.core.errors import BackstoryError
from backstory.text.dates import mentions

USUAL = "7 days"
_EXAMPLES = ("today", "yesterday", "this week", "last week", "this month", "last month", "last 30 days", "since monday")
_LENGTH = re.compile(r"(\d{1,4}) ?(d|w|mo?|y)(?:ays?|eeks?|onths?|nths?|ears?)?")
_DAYS = {"d": 1, "w": 7, "m": 30, "mo": 30, "y": 365}


def period(text: str, now: datetime, zone: tzinfo | None = None) -> tuple[datetime, datetime]:
    """Parses a period into its start and end. All of it must be understood, or "last wek of March" would be March."""
    phrase = " ".join(text.lower().replace("..", " to ").split()) or USUAL
    phrase = {"week": "this week", "month": "this month", "year": "this year"}.get(phrase, phrase)
    midnight = datetime.combine(now.astimezone(zone).date(), time(), zone).astimezone(zone)
    if phrase in ("all", "ever", "everything"):
        return midnight.replace(year=1972), midnight + timedelta(days=1)
    if length := _LENGTH.fullmatch(phrase.removeprefix("the ").removeprefix("last ")):
        days = min(max(int(length[1]) * _DAYS[length[2]], 1), 19_000)
        return midnight - timedelta(days=days - 1), midnight + timedelta(days=1)
    if phrase == f"{midnight:%A}".lower():
        phrase = "today"
    if month := re.fullmatch(r"(\d{4})-(0[1-9]|1[0-2])", phrase):
        phrase = f"{datetime(2000, int(month[2]), 1, tzinfo=zone):%B} {month[1]}"
    for whole in (phrase, *(f"{word} {phrase}" for word in ("from", "on", "in"))):
        for found in mentions(whole, now, zone)[:1]:
            rest = whole[: found.span[0]] + whole[found.span[1] :]
            if re.fullmatch(r"\W*(?:(?:from|on|in|since|after|before|until|between|during|the)\W*)*", rest):
                return found.start, found.end
    if any(day > f"{midnight:%Y-%m-%d}" for day in re.findall(r"\d{4}-\d\d-\d\d", phrase)):
        raise BackstoryError(f"{text!r} is in the future. Today is {midnight:%Y-%m-%d}.")
    near = difflib.get_close_matches(phrase, _EXAMPLES, 1, 0)[0]
    raise BackstoryError(
        f"{text!r} is not a period that is understood. The nearest is {near!r}; 'since 2026-04-01' works too."
    )


def before(age: str, now: datetime) -> datetime:
    """Returns the cut-off time for an age such as 90d, or for a date: anything older was said before it."""
    if length := _LENGTH.fullmatch(age.strip().lower()):
        return now - timedelta(days=min(int(length[1]) * _DAYS[length[2]], 19_000))
    if re.fullmatch(r"\d{4}-\d\d-\d\d", age.strip()):
        return period(age, now)[0]
    raise BackstoryError(f"{age!r} is not an age. Write it like 90d, '6 months' or 2026-04-01.")
