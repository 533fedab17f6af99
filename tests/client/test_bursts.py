"""A large publish keeps pace with a router's reading, and never depends on it."""

import pytest

from sembus_core.protocol.progress import ROUTER_READING, Progress, ProgressRequest

COUNT = 1_300


async def asked_during_a_burst(bus, answer):
    """Each position that a stand-in for the router was asked about, with the log's end at that moment."""
    connection, asked = bus._session.connection, []

    async def reading(message):
        position = ProgressRequest.decode(message.data).position
        asked.append((position, (await connection.jetstream.state(connection.streams.log)).end))
        if answer != "silent":
            await connection.send(message.reply, Progress(position=position, lagging=answer).encode())

    await connection.subscribe(connection.subjects.api("router", "reading", "*"), reading)
    receipts = await bus.publish_many([{"n": n} for n in range(COUNT)], type="Reading")
    assert [each.revision for each in receipts] == list(range(1, COUNT + 1))
    return asked


async def test_a_burst_stays_within_two_steps_of_the_router(nats_stack):
    async with nats_stack.bus() as bus:
        assert await asked_during_a_burst(bus, None) == [(256, 512), (512, 768), (768, 1024), (1024, 1280)]


@pytest.mark.parametrize("answer", ["behind", "silent"])
async def test_a_router_that_does_not_keep_up_is_waited_for_once(nats_stack, answer):
    async with nats_stack.bus() as bus:
        assert await asked_during_a_burst(bus, answer) == [(256, 512)]


async def test_a_router_says_how_far_it_has_read(bus, kind):
    revision = (await bus.publish("one", type=kind)).revision
    assert not (await bus._session.call(ROUTER_READING, ProgressRequest(position=revision, wait=10))).lagging
    assert (await bus._session.call(ROUTER_READING, ProgressRequest(position=revision + 10**9))).lagging
