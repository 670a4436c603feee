"""Picks the requests that say what a conversation was about."""

from collections.abc import Sequence
from itertools import zip_longest

from backstory.storage.history.queries import Listed


def telling(listed: Sequence[Listed], with_last: bool) -> list[Listed]:
    """Returns the first exchange that asks for something and, if `with_last`, the last. One sent again is void."""
    asked = [one for one in listed if one.has_request]
    sent = [one for one, again in zip_longest(asked, asked[1:]) if not again or one.text[:80] != again.text[:80]]
    first, later = [one for one in sent if not one.is_routine], [one for one in sent if not one.is_routine_later]
    return list(dict.fromkeys([*first[:1], *later[-1:] * with_last]))
