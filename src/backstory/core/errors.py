"""Errors meant for the user. Each message names the cause and the remedy."""


class BackstoryError(Exception):
    """Something the user can put right."""


class NotFound(BackstoryError):
    """No bank, document or memory has that name."""


class Occupied(BackstoryError):
    """Another process owns the data folder."""


class Forbidden(BackstoryError):
    """The token does not allow it."""


class Outage(BackstoryError):
    """The database cannot be used for now."""


class Conflict(BackstoryError):
    """The name is taken, or the thing is not in a state for that."""


class Damaged(Outage):
    """The database must be rebuilt before it is used again."""


class Unwritable(Outage):
    """The data folder is full or read-only."""
