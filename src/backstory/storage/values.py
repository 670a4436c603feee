"""Times as the database holds them, and lists short enough for one statement."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from sqlalchemy import BigInteger, Dialect, TypeDecorator

_Item = TypeVar("_Item")
# Below every database's limit on the parameters of one statement.
_MOST_PARAMETERS = 5000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def chunks(items: Collection[_Item]) -> Iterator[list[_Item]]:
    listed = list(items)
    return (listed[at : at + _MOST_PARAMETERS] for at in range(0, len(listed), _MOST_PARAMETERS))


class Moment(TypeDecorator[datetime]):
    """Microseconds since 1970, which every database compares alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else microseconds(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else moment(value)
