import pytest

from sembus import Unavailable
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


async def test_a_withdrawal_that_is_cut_short_leaves_the_delivery_to_be_found_again(bus, kind, monkeypatch):
    await bus.subscribe("s", kind)
    await bus.publish("overdue", type=kind)
    await bus.settle()
    connection, sent = bus._session.connection, []

    async def send(subject, body, *_):
        sent.append(body)

    async def erase(*_):
        raise Unavailable("the router is stopped")

    with monkeypatch.context() as patched, pytest.raises(Unavailable):
        patched.setattr(connection, "send", send)
        patched.setattr(connection.jetstream, "erase", erase)
        await Consumers(connection).withdraw((bus.agent, "s"), 1)
    assert b"+TERM" not in sent


async def test_withdrawing_what_was_not_handed_out_passes_over_nothing_before_it(bus, kind, monkeypatch):
    subscription = await bus.subscribe("s", kind)
    await bus.publish_many(["first", "second", "withdrawn", "last"], type=kind)
    await bus.settle()
    connection, answers = bus._session.connection, []
    send = connection.send

    async def noting(subject, *rest):
        answers.extend([subject] * subject.startswith("$JS.ACK."))
        await send(subject, *rest)

    monkeypatch.setattr(connection, "send", noting)
    await Consumers(connection).withdraw((bus.agent, "s"), 3)
    await connection.nc.flush()
    await bus.settle()
    came = [each.artifact.payload["text"] for each in await subscription.fetch(10)]
    assert came == ["first", "second", "last"]
    assert not answers  # only some servers pass over the others
