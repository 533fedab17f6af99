"""The one rule for a moment that a user gives: a time of day names its zone, and a date alone is in UTC."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from sembus_core.errors import InvalidInput

_DATE_ALONE = re.compile(r"\d{4}-?\d\d-?\d\d")


def is_date_alone(text: str) -> bool:
    return bool(_DATE_ALONE.fullmatch(text))


def in_utc(time: datetime) -> datetime:
    """For what is stored, where a time without a zone is in UTC."""
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise InvalidInput("the time is outside the years 1 to 9999 in UTC") from None


def zoned(time: datetime) -> datetime:
    """For what a user gives. Without a zone it may be local time or UTC, and a guess could be hours off."""
    if time.tzinfo is None:
        spelt = time.isoformat(timespec="seconds")
        raise InvalidInput(f"{spelt} has no time zone; add one, as in {spelt}Z for UTC or {spelt}+01:00")
    return in_utc(time)


def _start_of_date(value: Any) -> Any:
    if type(value) is date or (isinstance(value, str) and is_date_alone(value)):
        return in_utc(datetime.fromisoformat(str(value)))
    return value


# A date alone does not say when something is to happen, so ZonedTime refuses it and GivenTime takes it.
ZonedTime = Annotated[datetime, AfterValidator(zoned)]
GivenTime = Annotated[ZonedTime, BeforeValidator(_start_of_date)]
