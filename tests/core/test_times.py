"""A time of day that a user gives names its zone, wherever it is given."""

from datetime import UTC, date, datetime

import pytest

from sembus_core.errors import InvalidInput
from sembus_core.filters import as_json, compile_filter
from sembus_core.protocol.artifacts import Artifact, StoredArtifact
from sembus_core.protocol.search import SearchRequest
from sembus_core.protocol.subscriptions import SubscriptionSpec

PLACES = {
    "deliver_at": lambda time: Artifact.checked(type="T", payload={}, deliver_at=time),
    "created_at": lambda time: Artifact.checked(type="T", payload={}, created_at=time),
    "start": lambda time: SubscriptionSpec.checked(name="s", type="T", start=time),
    "now": lambda time: SearchRequest.checked(query="q", now=time),
    "@created_at": lambda time: compile_filter({"@created_at": {"$gt": time}}),
    "$date": lambda time: compile_filter({"paid": {"$gt": {"$date": time}}}),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("time", ["2030-01-31T09:00:00", "2030-01-31 09:00", datetime(2030, 1, 31, 9)])
def test_a_time_without_a_zone_is_refused(place, time):
    with pytest.raises(InvalidInput, match="2030-01-31T09:00:00 has no time zone"):
        PLACES[place](time)
    PLACES[place]("2030-01-31T09:00:00+09:00")


@pytest.mark.parametrize("day", ["2030-01-31", "20300131", date(2030, 1, 31)])
def test_a_date_alone_starts_in_utc_and_is_no_time_to_deliver(day):
    assert PLACES["created_at"](day).created_at == datetime(2030, 1, 31, tzinfo=UTC)
    with pytest.raises(InvalidInput, match="has no time zone"):
        PLACES["deliver_at"]("2030-01-31")


def test_what_was_stored_without_a_zone_stays_in_utc():
    time = "2030-01-31T09:00:00"
    stored = StoredArtifact(
        type="T", payload={}, producer="p", id="1", revision=1, created_at=time, deliver_at=time
    )
    assert stored.created_at == stored.deliver_at == datetime(2030, 1, 31, 9, tzinfo=UTC)
    assert as_json({"@created_at": time}, stored=True) == {"@created_at": f"{time}+00:00"}
