"""A duration: seconds, a timedelta, or a text such as 90s, 4h or 30d."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

from sembus_core.errors import InvalidInput

DurationLike = float | timedelta | str

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*", re.ASCII)


def seconds(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str) and len(value) < 100 and value and not _PART.sub("", value):
        return float(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(value)))
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(
            f"{str(value)[:40]!r} is not a duration; give seconds, or a text such as 90s, 15m, 4h or 30d"
        ) from None


def spelt(duration: float) -> str:
    """In the largest unit that it fills exactly."""
    unit = next((unit for unit in "dhm" if duration and duration % _UNITS[unit] == 0), "s")
    return f"{duration / _UNITS[unit]:.15g}{unit}"


Duration = Annotated[float, BeforeValidator(seconds)]
