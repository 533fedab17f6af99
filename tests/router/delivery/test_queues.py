import pytest

from sembus_core.nats import Outgoing
from sembus_core.protocol.deliveries import QueueEntry, QueueSelection
from sembus_router.delivery import queues
from tests.support.stack import eventually


@pytest.fixture
async def bus(stack, unique):
    async with stack.bus(unique("ann")) as bus:
        yield bus


async def bury(bus, name, type, count):
    subscription = await bus.subscribe(name, type)
    await bus.publish_many([{"n": n} for n in range(count)], type=type)
    for _ in range(count):
        [delivery] = await subscription.fetch(timeout=60)
        await delivery.fail("boom", final=True)


async def test_a_count_by_type_or_subscription_reads_no_entry(bus, unique, monkeypatch):
    order = unique("Order")
    await bury(bus, "orders", order, 3)
    await bury(bus, "refunds", f"{order}.Refund", 2)
    monkeypatch.setattr(queues, "_found", lambda message: pytest.fail("an entry was read"))
    count = queues.Queues(bus._session.connection, outbox=None).count

    assert await count(QueueSelection(queue="dead", type=order)) == 3
    assert await count(QueueSelection(queue="dead", type=f"{order}.Refund")) == 2
    assert await count(QueueSelection(queue="dead", agent=bus.agent, subscription="refunds")) == 2
    assert await count(QueueSelection(queue="dead", type=order, subscription="refunds")) == 0


async def test_entries_that_were_stored_without_labels_are_counted_and_listed_in_their_place(bus, unique):
    order = unique("Order")
    await bury(bus, "orders", order, 1)
    [first] = await bus.queue("dead", type=order)
    connection = bus._session.connection
    entry = QueueEntry(
        queue="dead", agent=bus.agent, reason="old", artifact=first.artifact, subscription="old"
    )
    subject = connection.subjects.queue("dead", bus.agent)
    await connection.store(
        Outgoing(
            connection.streams.queues, subject, entry.encode(), {"Nats-Msg-Id": f"{first.delivery_id}-old"}
        )
    )
    await bury(bus, "orders", order, 1)

    assert [each.reason for each in await bus.queue("dead", agent=bus.agent)] == ["boom", "old", "boom"]
    assert await bus.count_queue("dead", agent=bus.agent) == 3
    assert await bus.count_queue("dead", type=order) == 3
    assert await bus.count_queue("dead", agent=bus.agent, subscription="old") == 1


@pytest.mark.parametrize("unfinished", [[0], [0, 599], []])
async def test_peek_finds_what_is_unfinished_among_many_acknowledged_deliveries(bus, unique, unfinished):
    job = unique("Job")
    subscription = await bus.subscribe("jobs", job)
    await bus.publish_many([{"n": n} for n in range(602)], type=job)
    left = 600
    while left:
        for delivery in await subscription.fetch(left, timeout=60):
            left -= 1
            await (delivery.nak(600) if delivery.artifact.payload["n"] in unfinished else delivery.ack())

    async def is_shown():
        return [each.artifact.payload["n"] for each in await bus.peek("jobs")] == [*unfinished, 600, 601]

    await eventually(is_shown)
