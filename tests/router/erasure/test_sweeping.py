"""The copies of finished deliveries leave the store, and those of unfinished ones stay."""

import asyncio

import pytest

from sembus import Batch
from tests.client.running import running
from tests.support.messages import copies_of, delivery_streams, files_holding, own_entries, take
from tests.support.stack import Stack, eventually


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """A bus of its own, since a router sweeps less often the more streams it has."""
    with Stack(
        tmp_path_factory.mktemp("sweeping"), ("router", "retrieval"), {"SEMBUS_EMBEDDER": "none"}
    ) as stack:
        yield stack


async def copies_become(bus, count):
    async def counted():
        return await copies_of(bus) == count

    await eventually(counted, interval=0.2)


async def test_acknowledged_copies_leave_also_behind_a_delivery_that_waits(stack, bus, kind, unique):
    async def leaves_one(agent, count):
        async with stack.bus(agent) as own:
            subscription = await own.subscribe("s", kind + agent)
            await own.publish_many([{"n": n} for n in range(count + 1)], type=kind + agent)
            [first] = await subscription.fetch(timeout=60)
            await first.nak(delay=3600)
            await take(subscription, count)
            await copies_become(own, 1)
            assert [each.artifact.payload for each in await own.peek("s")] == [{"n": 0}]

    await asyncio.gather(leaves_one(unique("few"), 5), leaves_one(unique("many"), 600))


async def test_what_was_acknowledged_and_is_forgotten_is_in_no_file(stack, bus, kind, unique):
    marker = unique("marker")
    subscriptions = [await bus.subscribe(name, kind) for name in "ab"]
    await bus.publish(marker, type=kind, id="x", thread="t")
    for subscription in subscriptions:
        await take(subscription, 1)
    await copies_become(bus, 0)
    await bus.forget("x")
    await eventually(lambda: not files_holding(stack.data_dir, marker), interval=0.5)


async def test_forgetting_a_member_erases_the_error_of_its_dead_batch(bus, kind):
    @bus.consumes(kind, batch=Batch(size=2), max_attempts=1)
    async def failing(payloads: list[dict]):
        raise ValueError(f"cannot read {payloads}")

    async def reasons():
        return [each.reason for each in await own_entries(bus, "dead")]

    async def is_erased():
        return "one of its artifacts was forgotten" in "".join(await reasons())

    async with running(bus):
        for text in ("my diagnosis", "harmless"):
            await bus.publish(text, type=kind, id=text)
        [reason] = await eventually(reasons)
    assert "my diagnosis" in reason
    await bus.forget("my diagnosis")
    await eventually(is_erased, interval=0.2)
    [reason] = await reasons()
    assert "my diagnosis" not in reason


@pytest.mark.parametrize("stream", ["deliveries", "queues"])
async def test_nothing_unfinished_has_an_age_limit_by_default(bus, kind, stream):
    subscription = await bus.subscribe("s", kind)
    await bus.publish_many(["fails", "waits"], type=kind)
    await (await subscription.fetch(timeout=60))[0].fail("no", final=True)
    connection = bus._session.connection
    queues = await connection.jetstream.request(f"STREAM.INFO.{connection.streams.queues.name}")
    [info] = await delivery_streams(bus) if stream == "deliveries" else [queues]
    assert info["config"]["max_age"] == 0
