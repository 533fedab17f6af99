"""What is recorded, whichever client acknowledges, and what must never be."""

import asyncio
import json

import nats
import pytest

from sembus import Artifact
from sembus_core.nats import Connection, StreamReader
from sembus_core.protocol.names import shard_of
from sembus_core.protocol.teaching import RECENT, RecentRequest
from sembus_core.settings import Settings
from sembus_router.delivery import reports
from sembus_router.history.rows import BLOCK, Queued
from sembus_router.history.store import History
from tests.router.history.traces import becomes, states
from tests.support.messages import metric
from tests.support.stack import Stack, eventually


@pytest.fixture(scope="module")
def brief(tmp_path_factory):
    """A bus whose deliveries expire soon."""
    env = {"SEMBUS_EMBEDDER": "none", "SEMBUS_DELIVERY_MAX_AGE": "1s"}
    with Stack(tmp_path_factory.mktemp("brief"), ["router"], env) as stack:
        yield stack


async def test_a_bare_clients_answers_count_also_once_they_have_left_the_servers_reports(stack, bus, kind):
    await bus.subscribe("s", kind)
    count = 2 * reports._MOVED_AT_ONCE
    receipts = await bus.publish_many([{"n": n} for n in range(count)], type=kind)
    client = await nats.connect(stack.url)
    stream = f"sembus~deliveries~{bus.agent}~{shard_of('s')}"
    pull = await client.jetstream().pull_subscribe_bind("s", stream)
    messages = []
    while len(messages) < count:
        messages += await pull.fetch(min(1000, count - len(messages)), timeout=60)
    await messages[1].term()
    await messages[2].nak(delay=600)
    for message in messages[3:]:  # the first stays open, so the consumer's floor tells nothing
        await message.ack()
    await client.close()
    connection = bus._session.connection
    middle = connection.subjects.history("answers", bus.agent, shard_of("s"), count // 2 // 256)
    await eventually(lambda: connection.jetstream.last(connection.streams.history, middle))
    await becomes(bus, receipts[-1], ["acked"])
    found = [await states(bus, receipts[n]) for n in (0, 1, 2, 3, count // 2)]
    assert found == [["working"], ["discarded"], ["waiting"], ["acked"], ["acked"]]
    assert (await bus.trace(receipts[count // 2])).deliveries[0].finished_at
    await bus.unsubscribe("s")
    assert await states(bus, receipts[0]) == ["dead"]


async def test_the_history_holds_none_of_the_payload(bus, kind):
    await bus.subscribe("near", kind, semantic_match="a lost parcel")
    await bus.subscribe("taught", kind, examples=["I was charged twice"])
    receipt = await bus.publish({"zebrakey": "You charged my zebracard twice"}, type=kind, id="zebraid")
    await bus.settle()
    trace = await bus.trace(receipt)
    assert (
        trace.deliveries[0].passage.text
        == trace.near_misses[0].passage.text
        == "You charged my zebracard twice"
    )
    connection = bus._session.connection
    subject = connection.subjects.history("artifacts", receipt.revision // 256)
    async with StreamReader(connection, connection.streams.history, subject=subject) as reader:
        bodies = [each.body async for messages in reader.drain() for each in messages]
    assert bodies and not any(b"zebra" in body for body in bodies)


async def test_what_is_taught_as_it_is_published_is_either_delivered_or_unmatched(bus, kind):
    await bus.subscribe("s", kind, examples=["I was charged twice"], group=bus.agent)
    await bus.subscribe("t", kind, examples=["the parcel is lost"], group=bus.agent)
    receipts = []
    for word in ["lasagne", "volcano", "tennis", "violin", "glacier", "python", "tulip", "harbour"]:
        receipts.append(await bus.publish(word, type=kind))
        await bus.teach("s", receipts[-1])
    await bus.settle(timeout=120)
    delivered = [each.artifact.id for name in "st" for each in await bus.peek(name)]
    unmatched = [each.artifact.id for each in await bus.queue("unmatched", type=kind)]
    assert sorted(delivered + unmatched) == sorted(each.id for each in receipts)


async def test_recent_hides_what_the_current_revision_hides(stack, bus, kind, unique):
    await bus.publish("first in the open", type=kind, id="x")
    await bus.publish("then in secret", type=kind, id="x", visible_to=[])
    async with stack.bus(unique("other")) as other:
        recent = await other._session.call(RECENT, RecentRequest())
    assert [each for each in recent.routed if each.artifact.type == kind] == []


async def test_a_loop_with_a_huge_key_goes_to_dead_and_stops_nothing(bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="a")
    await bus.publish(Artifact(type=kind, payload={"k" * 300_000: ["a"] * 30}, depth=32))
    await bus.publish("a", type=kind)
    assert len(await subscription.fetch(timeout=60)) == 1
    [entry] = await bus.queue("dead", agent=bus.agent)
    assert "loop" in entry.reason and len(json.dumps(entry.artifact.payload)) > 300_000


async def test_a_delivery_that_expires_is_counted_logged_and_traced(brief):
    async with brief.bus("ann") as bus:
        subscription = await bus.subscribe("s", "T")
        handled = await bus.publish("handled", type="T")
        await (await subscription.fetch(timeout=60))[0].ack()
        left = await bus.publish("left", type="T")
        await becomes(bus, left, ["expired"])
        assert await states(bus, handled) == ["acked"]
    await eventually(lambda: "deliveries_expired" in brief.logs("router"))
    assert metric(brief, "router", 'sembus_overdue_deliveries_total{outcome="expired"}') == 1


async def test_an_agents_stream_goes_with_its_last_subscription(brief):
    async def come_and_go(number):
        async with brief.bus(f"visitor{number}") as bus:
            await bus.subscribe("s", "Visit")
            await bus.unsubscribe("s")

    await asyncio.gather(*map(come_and_go, range(10)))
    async with brief.bus("visitor0") as bus:
        names = await bus._session.connection.jetstream.stream_names("sembus.delivery.>")
        assert [name for name in names if "visitor" in name] == []
        again = await bus.subscribe("s", "Visit")
        await bus.publish("back", type="Visit")
        assert len(await again.fetch(timeout=60)) == 1


async def test_a_router_reads_its_own_rows_and_anothers_in_the_order_of_writing(stack, unique):
    connection = await Connection.connect(Settings(url=stack.url, namespace=unique()))
    try:
        mine, theirs = History(connection, print), History(connection, print)
        written = []
        for number, writer in enumerate([mine, mine, theirs, mine, theirs, theirs, mine]):
            await writer.write([Queued(1, "dead", number), Queued(BLOCK + 1, "dead", number)])
            written.append(Queued(1, "dead", number))
            if number % 3 == 0:
                assert [row for _, row in (await mine.read([1]))[1]] == written
        assert await mine.read([1, BLOCK + 1]) == await History(connection, print).read([1, BLOCK + 1])
    finally:
        await connection.close()
