"""A filter as it is sent and stored. Plain JSON would turn its times and decimals into mere text."""

import math
import reprlib
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.filters import limits
from sembus_core.filters.typed import DATE, DECIMAL, as_instant
from sembus_core.times import in_utc, is_date_alone, zoned

_KEYS_OF_TIMES = (DATE, "@created_at")


def as_json(where: Any, *, stored: bool = False) -> dict[str, Any]:
    """A time without a zone is refused, except in a `stored` filter, where it is in UTC."""
    if not isinstance(where, Mapping):
        raise InvalidInput(f'a filter is an object such as {{"priority": "high"}}, not {reprlib.repr(where)}')
    plain: dict[str, Any] = _Copier(stored).copy(where, depth=1)
    return plain


class _Copier:
    def __init__(self, stored: bool) -> None:
        self._stored = stored
        self._usage = limits.Usage()

    def copy(self, value: Any, depth: int, is_time: bool = False) -> Any:
        """A copy in JSON's types. `is_time` says that the value lies under a key that takes times."""
        self._usage.add("values", 1, limits.MAX_VALUES)
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            self._usage.add("characters", len(value), limits.MAX_CHARACTERS)
            return self._with_zone(value) if is_time else value
        if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, datetime):
            time = self._with_zone(value.isoformat())
            return time if is_time else {DATE: time}
        if isinstance(value, Decimal) and value.is_finite():
            return {DECIMAL: str(value)}
        if isinstance(value, date):
            return value.isoformat()
        if depth > limits.MAX_DEPTH:
            raise TooLarge(f"the filter is nested more than {limits.MAX_DEPTH} deep; flatten it")
        if isinstance(value, list | tuple):
            return [self.copy(item, depth + 1, is_time) for item in value]
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            self._usage.add("characters", sum(map(len, value)), limits.MAX_CHARACTERS)
            return {
                key: self.copy(item, depth + 1, is_time or key in _KEYS_OF_TIMES)
                for key, item in value.items()
            }
        raise InvalidInput(
            f"the filter holds {reprlib.repr(value)}, which is not JSON; use text, finite numbers, true, "
            "false, null, lists and objects with text keys"
        )

    def _with_zone(self, text: str) -> str:
        if as_instant(text) is None or is_date_alone(text):
            return text
        time = datetime.fromisoformat(text)
        if time.tzinfo:
            return text
        time = in_utc(time) if self._stored else zoned(time)
        return time.isoformat()
