"""A rate, such as 60/min or 5/10s."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from sembus_core.errors import InvalidInput
from sembus_core.protocol.durations import seconds

MAX_RATE_COUNT = 1_000_000

_RATE = re.compile(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,6}(?:\.[0-9]{1,3})?)?\s*([a-z]+)\s*", re.IGNORECASE)
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("h", "hr", "hour", "hours"), "h"),
    **dict.fromkeys(("d", "day", "days"), "d"),
}


class Rate(NamedTuple):
    """At most `deliveries` in any span of `period` seconds."""

    deliveries: int
    period: float


def rate_of(text: str) -> Rate:
    parts = _RATE.fullmatch(text)
    if parts and parts[3].lower() in _UNITS:
        rate = Rate(int(parts[1]), seconds(f"{parts[2] or 1}{_UNITS[parts[3].lower()]}"))
        if 1 <= rate.deliveries <= MAX_RATE_COUNT and rate.period > 0:
            return rate
    raise InvalidInput(
        f"{text[:40]!r} is not a rate; give a count from 1 to {MAX_RATE_COUNT:,} and a period, "
        "such as 10/s, 60/min, 500/hour or 5/10s"
    )


def _checked(text: str) -> str:
    rate_of(text)
    return text


RateText = Annotated[str, AfterValidator(_checked)]
