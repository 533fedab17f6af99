from datetime import UTC, datetime

import pytest

from sembus_core.log import Event
from sembus_core.protocol.changes import SCHEDULE_TOPIC, ScheduleChange, StoredSchedule
from sembus_router.subscriptions.schedules import Schedule, ScheduleState


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def schedule(**fields):
    return Schedule("a", "s", 1, at("2027-01-01T00:00"), StoredSchedule(artifact={}, **fields))


def ticks(schedule, after, count):
    found = [at(after)]
    for _ in range(count):
        found.append(schedule.next_tick(found[-1]))
    return [each.strftime("%d %H:%M") for each in found[1:]]


BERLIN = schedule(cron="30 2 * * *", timezone="Europe/Berlin")


def test_a_time_that_the_clock_skips_ticks_once_when_it_has_passed():
    assert ticks(BERLIN, "2027-03-27T00:00", 3) == ["27 01:30", "28 01:00", "29 00:30"]


def test_a_time_that_the_clock_repeats_ticks_once():
    assert ticks(BERLIN, "2027-10-30T00:00", 3) == ["30 00:30", "31 00:30", "01 01:30"]
    assert ticks(BERLIN, "2027-10-31T01:10", 1) == ["01 01:30"]
    assert BERLIN.latest_tick(at("2027-10-31T00:30"), at("2027-10-31T01:45")) is None


def test_an_hourly_schedule_ticks_in_both_of_the_repeated_hours():
    hourly = schedule(cron="0 * * * *", timezone="Europe/Berlin")
    assert ticks(hourly, "2027-10-30T23:30", 3) == ["31 00:00", "31 01:00", "31 02:00"]


@pytest.mark.parametrize(
    ("fields", "latest"),
    [
        ({"cron": "*/5 * * * *"}, "2029-06-01T12:05"),
        ({"every": 3600}, "2029-06-01T12:00"),
        ({"cron": "0 0 1 1 *"}, "2029-01-01"),
    ],
)
def test_after_downtime_only_the_latest_missed_tick_is_due(fields, latest):
    assert schedule(**fields).latest_tick(at("2027-01-02"), at("2029-06-01T12:07")) == at(latest)


def test_a_stored_cron_line_of_six_fields_is_still_read_and_ticks_as_it_did():
    stored = StoredSchedule(artifact={"type": "Tick", "payload": {"n": 1}}, cron="0 30 3 * * *")
    body = ScheduleChange(version=2, name="s", schedule=stored).encode()
    state = ScheduleState()
    state.apply(Event(1, None, SCHEDULE_TOPIC, "a", body, at("2027-01-01T00:00")))
    assert not state.unreadable
    assert ticks(state.by_key["a", "s"], "2027-01-01T00:00", 2) == ["01 03:30", "02 03:30"]
