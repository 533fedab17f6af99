import pytest

from sembus_core.nats import Connection
from sembus_core.settings import Settings
from sembus_router.coordination import recorded
from sembus_router.coordination.recorded import RecordedFold
from sembus_router.timing.timers import PendingTimers, TimerRecord


@pytest.fixture
async def connection(stack, unique):
    connection = await Connection.connect(Settings(url=stack.url, namespace=unique("bus")))
    yield connection
    await connection.close()


async def test_routers_agree_across_snapshots_and_the_records_before_one_go(connection, monkeypatch):
    monkeypatch.setattr(recorded, "_LEAST_BYTES", 100)
    monkeypatch.setattr(recorded, "_BYTES_PER_ROW", 10)
    monkeypatch.setattr(recorded, "_ROWS_PER_PART", 4)
    one, other, late = (RecordedFold(connection, "timers", PendingTimers) for _ in range(3))
    for n in range(1, 61):
        await (one if n % 13 else other).append(TimerRecord(steps=[(n, f"r{n % 10}", n, 100 - n)]))
    await one.append(TimerRecord(steps=[(5, "r5", 5, 1), (61, "r0", 0, 0)]))  # a repeat, and an end
    for fold in (one, other, late):
        await fold.refresh()
        assert fold.state.earliest(20) == [(100 - n, n) for n in range(59, 50, -1)]
    assert (await connection.jetstream.state(connection.streams.coordination)).first > 50
