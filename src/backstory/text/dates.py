"""Finds English date phrases. A number or a month's name is a date only beside words that make it one."""

import calendar
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import product
from zoneinfo import ZoneInfo

from backstory.text.redact.spans import lowered_in_place

Days = tuple[date, date]  # The first, and the one after the last.
_DAY, _WEEK = timedelta(days=1), timedelta(days=7)
_EARLIEST = date(1971, 1, 1)

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_VAGUE = {"couple": (2, 3), "few": (2, 5), "several": (3, 7)}
_STEP = {"last": -1, "previous": -1, "this": 0, "next": 1}
_PARTS = {
    **dict.fromkeys(("early", "beginning of", "start of"), slice(12)),
    **dict.fromkeys(("mid", "middle of"), slice(9, 21)),
    **dict.fromkeys(("late", "end of"), slice(-12, None)),
    "first day of": slice(1),
    "last day of": slice(-1, None),
    "first week of": slice(7),
    "last week of": slice(-7, None),
}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}

_FULL_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
_MONTH = rf"(?P<month>{_FULL_MONTH}|sept|{'|'.join(_MONTHS)})\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_COUNT = rf"(?P<count>\d{{1,3}}|(?:a )?(?:couple|few|several)|an?|{'|'.join(_NUMBERS)})(?: of)?"
_UNIT = r"(?P<unit>day|week|month|year)s?"
_ORDINAL = r"(?P<day>\d{1,2})(?P<suffix>st|nd|rd|th)?\b"
_AFTER = "".join(
    f"(?<={word} )|" for word in (r"\bon", r"\bin", "since", "before", "after", "until", "from", "between")
)
_LINKED = rf"(?:{_AFTER}(?<=\bto )|(?<=\band )|(?<=during ))"
_RELATION = re.compile(r"\b(since|after|before|until|between|from) (?:the )?$", re.IGNORECASE)
_RANGE_LINK = re.compile(r" (?:and|to|until|through) ", re.IGNORECASE)
_CODE = re.compile(r"`[^`\n]{1,200}`")
# Most text has no date, and this is far quicker than trying every form.
_HINT = re.compile(rf"day|morrow|night|morning|noon|evening|week|month|year|20\d\d|{_MONTH.replace('?P<month>', '?:')}")
# No form reaches further from a hint than this, with what it looks ahead at.
_REACH = 40


@dataclass(frozen=True, slots=True)
class Mention:
    span: tuple[int, int]  # Where it is in the text.
    start: datetime
    end: datetime
    open_ended: bool = False


def mentions(text: str, now: datetime, zone: tzinfo | None = None) -> list[Mention]:
    """Returns a text's dates in order. Days begin at midnight in `zone` (default: this machine's), weeks on Monday."""
    if not (stretches := _around_hints(text)):
        return []
    prose = _CODE.sub(lambda code: "`" * len(code[0]), text)
    today = now.astimezone(zone).date()
    found: list[Mention] = []
    linkable = False
    for (left, right), (first, after) in _phrases(prose, stretches, today):
        relation = _RELATION.search(prose, max(left - 12, 0), left)
        word = relation[1].lower() if relation else ""
        start, end = _midnight(first, zone), _midnight(after, zone)
        if linkable and _RANGE_LINK.fullmatch(prose, found[-1].span[1], left):
            opening = found.pop()
            left, start, end, word = opening.span[0], min(opening.start, start), max(opening.end, end), ""
        elif word in ("since", "after"):
            start, end = start if word == "since" else end, _midnight(today + _DAY, zone)
        elif word in ("before", "until"):
            start, end = _midnight(_EARLIEST, zone), start if word == "before" else end
        linkable = word in ("between", "from")
        if start < end:
            found.append(Mention((left, right), start, end, word in ("since", "after", "before", "until")))
    return found


def zone_named(name: str | None) -> tzinfo | None:
    """Returns the named zone, or None, which stands for this machine's, if the name is missing or unknown."""
    try:
        return ZoneInfo(name.lstrip(":")) if name else None
    except (KeyError, ValueError, OSError):
        return None


def _midnight(day: date, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(zone)


def _around_hints(text: str) -> list[tuple[int, int]]:
    stretches: list[tuple[int, int]] = []
    for hint in _HINT.finditer(lowered_in_place(text)):
        start = max(hint.start() - _REACH, 0)
        stretches.append(
            (stretches.pop()[0] if stretches and start <= stretches[-1][1] else start, hint.end() + _REACH)
        )
    return stretches


def _phrases(text: str, stretches: list[tuple[int, int]], today: date) -> Iterator[tuple[tuple[int, int], Days]]:
    candidates = []
    for (pattern, resolve), stretch in product(_FORMS, stretches):
        for found in pattern.finditer(text, *stretch):
            with suppress(ValueError, OverflowError):  # 31 February, or 999 years ago.
                days = resolve(found, today)
                if days and days[0] > _EARLIEST:
                    candidates.append((found.start(), -found.end(), days))
    reached = 0
    for start, negated_end, days in sorted(candidates):
        if start >= reached:
            reached = -negated_end
            yield (start, reached), days


def _month(year: int, month: int) -> Days:
    """Returns the days of a month. `month` may run past either end of the year."""
    years, index = divmod(month - 1, 12)
    first = date(year + years, index + 1, 1)
    return first, first + calendar.monthrange(first.year, first.month)[1] * _DAY


def _counted(found: re.Match[str]) -> tuple[int, int]:
    """Returns the least and the most that a count can mean."""
    word = found["count"].lower().split()[-1]
    number = int(word) if word.isdigit() else _NUMBERS.index(word) + 1 if word in _NUMBERS else 1
    return _VAGUE.get(word, (number, number))


def _named_day(found: re.Match[str], today: date) -> Days:
    phrase = found[0].lower()
    back = 2 if "before" in phrase else 1 if phrase.startswith(("yesterday", "last")) else 0
    day = today + _DAY if phrase == "tomorrow" else today - back * _DAY
    return day, day + _DAY


def _calendar_unit(found: re.Match[str], today: date) -> Days:
    step, monday = _STEP[found["step"].lower()], today - today.weekday() * _DAY
    match found["unit"].lower():
        case "week":
            return monday + step * _WEEK, monday + (step + 1) * _WEEK
        case "weekend":
            return monday + step * _WEEK + 5 * _DAY, monday + (step + 1) * _WEEK
        case "month":
            return _month(today.year, today.month + step)
    return date(today.year + step, 1, 1), date(today.year + step + 1, 1, 1)


def _last_weekend(_found: re.Match[str], today: date) -> Days:
    saturday = today - (today.weekday() - 5) % 7 * _DAY
    return saturday, saturday + 2 * _DAY


def _up_to_today(found: re.Match[str], today: date) -> Days:
    most = _counted(found)[1] if found["count"] else 1
    return today - most * _UNIT_DAYS[found["unit"].lower()] * _DAY, today + _DAY


def _ago(found: re.Match[str], today: date) -> Days:
    (least, most), unit = _counted(found), _UNIT_DAYS[found["unit"].lower()]
    slack = (unit + 1) // 2 if unit > 1 or found["roughly"] else 0
    return today - (most * unit + slack) * _DAY, today - (least * unit - slack - 1) * _DAY


def _weekday(found: re.Match[str], today: date) -> Days:
    step, wanted = (found["step"] or "").lower(), _WEEKDAYS.index(found["weekday"].lower())
    if found["week"]:
        day = today + (wanted - today.weekday() - 7) * _DAY
    elif step == "this":
        day = today + (wanted - today.weekday()) * _DAY
    elif step == "next":
        day = today + ((wanted - today.weekday()) % 7 or 7) * _DAY
    else:
        day = today - ((today.weekday() - wanted) % 7 or 7) * _DAY
    return day, day + _DAY


def _day_of_month(found: re.Match[str], today: date) -> Days | None:
    if found["month"] in ("may", "dec", "oct", "sep", "mar") and not (found["suffix"] or found["year"]):
        before = found.string[max(found.start() - 8, 0) : found.start()].lower().split()
        if before[-1:] not in (["on"], ["since"], ["before"], ["after"], ["until"]):
            return None  # "3 may fail", "dec 10".
    month, number = _MONTHS.index(found["month"][:3].lower()) + 1, int(found["day"])
    day = date(int(found["year"] or today.year), month, number)
    # Without a year, a date a little ahead is a plan, and any other has passed.
    if not found["year"] and day > today + 4 * _WEEK:
        day = day.replace(year=day.year - 1)
    return day, day + _DAY


def _whole_month(found: re.Match[str], today: date) -> Days:
    groups, month = found.groupdict(), _MONTHS.index(found["month"][:3].lower()) + 1
    part = (groups["part"] or "").lower()
    past = month > today.month or (part == "last" and month == today.month)
    first, after = _month(int(groups.get("year") or today.year - past), month)
    days = [first + count * _DAY for count in range((after - first).days)][_PARTS.get(part, slice(None))]
    return days[0], days[-1] + _DAY


def _iso(found: re.Match[str], _today: date) -> Days:
    day = date.fromisoformat(found[0])
    return day, day + _DAY


def _whole_year(found: re.Match[str], today: date) -> Days | None:
    year = int(found["year"])
    return (date(year, 1, 1), date(year + 1, 1, 1)) if today.year - 15 <= year <= today.year + 1 else None


_PART = rf"(?P<part>{'|'.join(_PARTS)}|last)[ -]"
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAYS)})"
_RESOLVERS: dict[str, Callable[[re.Match[str], date], Days | None]] = {
    r"day before yesterday|yesterday|today|tomorrow|last night|this (?:morning|afternoon|evening)": _named_day,
    r"(?<!the )(?P<step>last|previous|this|next) (?P<unit>weekend|week|month|year)": _calendar_unit,
    r"(?:over|at|on|during) the (?:last |past )?weekend": _last_weekend,
    rf"(?:the last|past|last(?= {_COUNT.replace('?P<count>', '?:')} )) (?:{_COUNT} )?{_UNIT}(?! of)": _up_to_today,
    rf"(?P<roughly>about |around |roughly |like )?{_COUNT} {_UNIT} (?:ago|back)": _ago,
    rf"(?:(?P<step>last|this|next) |{_LINKED}|(?<=recap )|(?<=summari[sz]e )|"
    rf"(?=\w+(?:'s| (?:of )?last week| morning| afternoon| night))){_WEEKDAY}"
    r"(?P<week>,? (?:of )?last week)?": _weekday,
    rf"{_ORDINAL} (?:of )?{_MONTH}(?:,? {_YEAR})?": _day_of_month,
    rf"{_MONTH} (?:the )?{_ORDINAL}(?:,? ?{_YEAR})?": _day_of_month,
    rf"(?:{_PART})?{_MONTH},? (?:of )?{_YEAR}": _whole_month,
    rf"(?:{_PART}|{_AFTER}(?<=during )|(?<=\band )(?!may)|(?<=\bto )(?!ma))(?P<month>{_FULL_MONTH})"
    r"(?! (?:be|not|have|also|still|need)\b)": _whole_month,
    rf"{_LINKED}\d{{4}}-\d\d-\d\d(?! \d\d:)": _iso,
    rf"(?:(?<=\bin )|(?<=since )|(?<=during )){_YEAR}(?= ?[.,?!;]| *$| (?:and|when|we|i|but|with)\b)": _whole_year,
}
_FORMS = [
    (re.compile(rf"(?<![\w./:=#-])(?:{form})(?![\w(/=-]|[.:]\w)", re.IGNORECASE | re.ASCII), resolve)
    for form, resolve in _RESOLVERS.items()
]
