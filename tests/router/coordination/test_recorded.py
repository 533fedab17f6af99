import pytest

from sembus_core.nats import Connection
from sembus_core.settings import Settings
from sembus_router.coordination import recorded
from sembus_router.coordination.pending_timers import PendingTimers, TimerRecord
from sembus_router.coordination.recorded import RecordedFold


@pytest.fixture
async def connection(stack, unique):
    connection = await Connection.connect(Settings(url=stack.url, namespace=unique("bus")))
    yield connection
    await connection.close()


async def append(connection, folds, *steps):
    await RecordedFold.append_all(connection, dict.fromkeys(folds, lambda: TimerRecord(steps=steps)))


@pytest.mark.parametrize("count", [3, 20])
async def test_a_conflict_in_one_of_many_folds_stores_each_record_once(connection, count):
    await connection.ensure_stream(connection.streams.coordination)
    folds = [RecordedFold(connection, n, PendingTimers) for n in range(count)]
    await append(connection, [RecordedFold(connection, 1, PendingTimers)], (1, "other", 1, 10))
    await append(connection, folds, (2, "own", 2, 20))
    assert [len(each.state) for each in folds] == [1, 2, *[1] * (count - 2)]
    assert (await connection.jetstream.state(connection.streams.coordination)).end == count + 1


async def test_routers_agree_across_snapshots_and_the_records_before_one_go(connection, monkeypatch):
    monkeypatch.setattr(recorded, "_LEAST_BYTES", 100)
    monkeypatch.setattr(recorded, "_BYTES_PER_ROW", 10)
    monkeypatch.setattr(recorded, "_ROWS_PER_PART", 4)
    one, other, late = (RecordedFold(connection, "timers", PendingTimers) for _ in range(3))
    for n in range(1, 61):
        await append(connection, [one if n % 13 else other], (n, f"r{n % 10}", n, 100 - n))
    await append(connection, [one], (5, "r5", 5, 1), (61, "r0", 0, 0))  # a repeat, and an end
    for fold in (one, other, late):
        await fold.refresh()
        assert fold.state.earliest(20) == [(100 - n, n) for n in range(59, 50, -1)]
    assert (await connection.jetstream.state(connection.streams.coordination)).first > 50
