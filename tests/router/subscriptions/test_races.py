"""Writes that rest on a read, racing over two routers."""

import asyncio
from contextlib import suppress

import pytest

from sembus import Conflict, NotFound
from sembus_core.nats import Connection
from sembus_core.protocol.names import shard_of
from sembus_core.settings import Settings
from tests.support.stack import Stack

pytestmark = pytest.mark.parametrize("tries", [20, pytest.param(200, marks=pytest.mark.slow)])


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-routers")
    with Stack(folder, ("router",), {"SEMBUS_EMBEDDER": "none"}, sync_seconds=120) as stack:
        stack.add_replica("router")
        yield stack


@pytest.fixture
async def consumer_of(stack, bus):
    connection = await Connection.connect(Settings.load(url=stack.url))

    async def config(name):
        stream = connection.subjects.delivery_stream(bus.agent, shard_of(name))
        with suppress(NotFound):
            return (await connection.jetstream.request(f"CONSUMER.INFO.{stream}.{name}"))["config"]

    yield config
    await connection.close()


async def test_two_updates_at_once_both_hold(bus, kind, tries, consumer_of):
    await bus.subscribe("s", kind)
    for number in range(1, tries + 1):
        await asyncio.gather(bus.update("s", tags=[f"t{number}"]), bus.update("s", ack_wait=number))
        [info] = await bus.subscriptions()
        assert (info.spec.tags, info.spec.ack_wait) == ([f"t{number}"], number)
        assert (await consumer_of("s"))["ack_wait"] == number * 10**9


async def test_a_subscription_that_ends_beside_an_update_stays_ended(bus, kind, tries, consumer_of):
    for _ in range(tries):
        await bus.subscribe("s", kind)
        ended, updated = await asyncio.gather(
            bus.unsubscribe("s"), bus.update("s", ack_wait=5), return_exceptions=True
        )
        assert not isinstance(ended, Exception)
        assert not isinstance(updated, Exception) or isinstance(updated, NotFound)
        assert await bus.subscriptions() == []
        assert await consumer_of("s") is None


async def test_a_note_that_is_made_private_beside_an_update_stays_private(bus, tries):
    for number in range(tries):
        id = f"note-{number}"
        await bus.notes.update(id, "Public")
        await asyncio.gather(bus.notes.update(id, "Secret", private=True), bus.notes.update(id, "Edited"))
        assert (await bus.get(id)).visible_to == [bus.agent]


async def test_of_writers_that_read_one_revision_exactly_one_wins(bus, kind, tries):
    revision = 0
    for _ in range(tries):
        writes = [bus.publish({"by": by}, type=kind, id="x", if_revision=revision) for by in range(3)]
        results = await asyncio.gather(*writes, return_exceptions=True)
        [winner] = [by for by, result in enumerate(results) if not isinstance(result, Conflict)]
        stored, revision = await bus.get("x"), results[winner].revision
        assert (stored.payload, stored.revision) == ({"by": winner}, revision)


async def test_of_two_editors_of_a_subscription_exactly_one_wins(bus, kind, tries):
    await bus.subscribe("s", kind)
    for number in range(tries):
        [info] = await bus.subscriptions()
        edits = [bus.update("s", tags=[f"{by}{number}"], if_revision=info.revision) for by in "ab"]
        results = await asyncio.gather(*edits, return_exceptions=True)
        assert sorted(type(result).__name__ for result in results) == ["Conflict", "SubscriptionInfo"]


async def test_a_message_that_is_rerouted_and_at_once_back_arrives(bus, kind, tries):
    front = await bus.subscribe("front", kind)
    back = await bus.subscribe("back", kind, tags=["unused"])

    async def send_back():
        async for delivery in back:
            await delivery.reroute("front")

    sending = asyncio.create_task(send_back())
    for number in range(tries):
        receipt = await bus.publish("The printer is on fire", type=kind, id=str(number))
        [first] = await front.fetch(timeout=30)
        assert not (await first.reroute("back")).taught
        [again] = await front.fetch(timeout=30)
        assert again.artifact.id == str(number)
        await again.ack()
    sending.cancel()
    way = [(each.subscription, each.state) for each in (await bus.trace(receipt)).deliveries]
    assert way[:2] == [("front", "rerouted"), ("back", "rerouted")]
    assert way[2][0] == "front"
