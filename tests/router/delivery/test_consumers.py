from sembus_router.delivery.consumers import Consumers
from tests.support.stack import eventually


async def test_a_removed_delivery_that_the_server_still_counts_is_not_pending(bus, kind, monkeypatch):
    subscription = await bus.subscribe("s", kind)
    await bus.publish_many(["done", "in hand"], type=kind)
    done, _ = await subscription.fetch(1, timeout=30), await subscription.fetch(1, timeout=30)
    await done[0].ack()
    consumers = Consumers(bus._session.connection)
    info = consumers._info

    async def after_a_kill(key):
        return await info(key) | {"num_pending": 1}

    async def one_is_pending():
        return await consumers.pending((bus.agent, "s")) == 1

    monkeypatch.setattr(consumers, "_info", after_a_kill)
    await eventually(one_is_pending)
    assert [each.artifact.payload for each in await bus.peek("s")] == [{"text": "in hand"}]


async def test_withdrawing_what_was_not_handed_out_passes_over_nothing_before_it(bus, kind):
    subscription = await bus.subscribe("s", kind)
    receipts = await bus.publish_many(["first", "second", "withdrawn", "last"], type=kind)
    await bus.cancel(receipts[2])
    await bus.settle()
    came = [each.artifact.payload["text"] for each in await subscription.fetch(10)]
    assert came == ["first", "second", "last"]
