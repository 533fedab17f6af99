from sembus_core.nats import Outgoing
from sembus_core.protocol.base import Empty
from sembus_core.protocol.progress import STATUS
from tests.support.messages import metric


async def test_a_router_goes_on_past_records_that_it_cannot_read_and_says_so(nats_stack):
    nats_stack.start("router", env={"SEMBUS_EMBEDDER": "none"})
    async with nats_stack.bus("ann") as bus:
        connection = bus._session.connection
        plain = await bus.subscribe("plain", "Ticket")
        for body in (b'{"subscribe": {"name": "new", "only_on_sundays": true}}', b"not JSON"):
            subject = connection.subjects.event("subscription", "ann")
            await connection.store(Outgoing(connection.streams.log, subject, body))
        nats_stack.restart("router")
        await bus.publish("hello", type="Ticket")
        assert len(await plain.fetch(timeout=60)) == 1
        assert [each.name for each in await bus.subscriptions()] == ["plain"]
        status = await connection.call(STATUS["router"], Empty())
        assert status.ready and len(status.unreadable) == 2
        assert metric(nats_stack, "router", "sembus_unreadable_records") == 2
