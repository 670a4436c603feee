"""A time as a program or an option gives it."""

from datetime import datetime, tzinfo

from backstory.core.errors import BackstoryError
from backstory.core.records import YEARS


def parsed_time(text: str | None, zone: tzinfo | None = None) -> datetime | None:
    """Parses an ISO 8601 time. One that names no zone is taken to be in `zone`, or else in this machine's."""
    try:
        if (moment := datetime.fromisoformat(text) if text else None) and moment.year not in YEARS:
            raise ValueError
        return moment and (moment.replace(tzinfo=zone) if zone and not moment.tzinfo else moment).astimezone(zone)
    except (ValueError, OverflowError):
        raise BackstoryError(f"{text!r} is not a time. Write it like 2026-04-01 or 2026-04-01T09:30:00Z.") from None
