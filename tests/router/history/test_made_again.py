"""A stream goes with its last subscription, and a new one starts its sequences again."""

from sembus_router.api import subscriptions
from sembus_router.delivery import consumers
from tests.retrieval.inprocess import InProcess
from tests.router.history.traces import becomes, states
from tests.support.stack import eventually


async def test_a_subscription_that_is_made_again_has_none_of_the_earlier_ones_answers(bus, kind):
    receipts = []
    for acknowledges in (True, False, True):
        subscription = await bus.subscribe("s", kind)
        receipts.append(await bus.publish("the first of its stream", type=kind))
        await bus.settle()
        assert await states(bus, receipts[-1]) == ["waiting"]
        if acknowledges:
            await (await subscription.fetch(timeout=60))[0].ack()
            await becomes(bus, receipts[-1], ["acked"])
        await bus.unsubscribe("s")
    assert [await states(bus, each) for each in receipts] == [["acked"], ["dead"], ["acked"]]


async def test_an_earlier_subscriptions_answer_keeps_nothing_from_its_deadline(bus, kind):
    earlier = await bus.subscribe("s", kind)
    await bus.publish("handled", type=kind)
    await (await earlier.fetch(timeout=60))[0].ack()
    await bus.unsubscribe("s")
    await bus.subscribe("s", kind, deadline=1)
    await becomes(bus, await bus.publish("left", type=kind), ["dead"])


async def test_a_late_answer_to_an_ended_subscription_touches_none_of_the_next_ones(stack, bus, kind):
    earlier = await bus.subscribe("s", kind)
    await bus.publish_many(["a", "b", "c"], type=kind)
    await bus.settle()
    held = await earlier.fetch(3, timeout=60)
    async with stack.bus(bus.agent) as other:
        await other.unsubscribe("s")
        later = await other.subscribe("s", kind)
        receipts = await other.publish_many(["d", "e", "f", "g"], type=kind)
        await other.settle()
        await later.fetch(1, timeout=60)
        await held[0].ack()
        await held[2].ack()
        await bus.settle()
        assert [await states(other, each) for each in receipts] == [["working"], *[["waiting"]] * 3]
        assert [each.artifact.payload["text"] for each in await later.fetch(4, timeout=60)] == ["e", "f", "g"]


async def test_a_stream_that_waits_for_a_late_answer_is_emptied_at_once_and_deleted_later(
    stack, tmp_path, monkeypatch
):
    monkeypatch.setattr(subscriptions, "_UNUSED_SECONDS", 0.05)
    with InProcess(stack.url, tmp_path) as own:
        own.start("router", embedder="none")
        async with own.bus("ann") as ann, own.bus("bob") as bob:
            connection = ann._session.connection
            held = [await bus.subscribe("s", "T") for bus in (ann, bob)]
            await ann.publish("in hand", type="T")
            assert all([await each.fetch(timeout=60) for each in held])
            await ann.unsubscribe("s")
            monkeypatch.setattr(consumers, "_LATE_ANSWER_SECONDS", 0.1)
            await bob.unsubscribe("s")

            async def only_one_is_left():
                names = await connection.jetstream.stream_names(f"{own.namespace}.delivery.>")
                return names if len(names) == 1 else None

            [name] = await eventually(only_one_is_left)
            state = (await connection.jetstream.request(f"STREAM.INFO.{name}"))["state"]
            assert ("~ann~" in name, state["messages"], state["last_seq"]) == (True, 0, 1)
