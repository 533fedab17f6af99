"""The scheduler and its lanes."""

from sembus import Batch
from sembus_core.nats import StreamReader
from tests.support.stack import eventually


async def test_what_a_subscriptions_cheap_checks_reject_never_holds_it_up(router):
    await router.subscribe("heavy", semantic_match="x")
    await router.subscribe("by_filter", semantic_match="x", where={"n": {"$gt": 1}})
    await router.subscribe("by_type", semantic_match="x", type="Other")
    await router.subscribe("plain")
    await router.publish("slow", 1)
    await router.gets("plain", [1])
    await router.publish("quick", 2)
    await router.publish("quick", 3, type="Other")
    await router.gets("by_filter", [2])
    await router.gets("by_type", [3])
    assert await router.got("heavy") == []
    router.pipeline.engine.released.set()
    await router.gets("heavy", [1, 2])
    await router.gets("by_filter", [2])


async def test_a_declaration_holds_for_exactly_what_follows_it_and_order_is_kept(router):
    await router.subscribe("s", semantic_match="x")
    await router.publish("slow", 1)
    await router.subscribe("s", where={"n": {"$ne": 3}})
    await router.publish("quick", 2)
    await router.publish("quick", 3)
    await router.subscribe("s")
    await router.subscribe("marker")
    await router.publish("quick", 3)
    await router.gets("marker", [3])
    assert await router.got("s") == []
    router.pipeline.engine.released.set()
    await router.gets("s", [1, 2, 3])


async def test_a_lane_that_fails_stops_no_other_and_loses_nothing(router):
    await router.subscribe("failing", semantic_match="x")
    await router.subscribe("plain")
    for n, text in enumerate(["bad", "quick"]):
        await router.publish(text, n)
    await router.gets("plain", [0, 1])
    router.pipeline.engine.released.set()
    await router.gets("failing", [0, 1])


async def test_each_unit_resumes_from_its_own_place(router):
    await router.subscribe("behind", semantic_match="x")
    await router.subscribe("ahead")
    await router.publish("slow", 1)
    last = await router.publish("quick", 2)
    await router.gets("ahead", [1, 2])
    await router.stop()
    state, shares = router.pipeline.state, router.pipeline.lease.checkpoint.shares
    units = {name: state.unit_of(state.members["a", name]) for name in ("behind", "ahead")}
    assert shares[units["behind"].share].cursor_of(units["behind"].id).after < last.revision - 1
    router.pipeline.engine.released.set()
    await router.start()
    await router.publish("quick", 3)
    await router.gets("behind", [1, 2, 3])
    await router.gets("ahead", [1, 2, 3])


async def test_many_filters_are_looked_up_by_value_with_the_same_result(router):
    for n in range(12):
        await router.subscribe(f"s{n}", where={"n": {"$in": [n, "all"]}})
    await router.subscribe("truth", where={"n": True})
    for n in (1, 1.0, True, [1, 2], "all", {"n": 1}, None):
        await router.publish("quick", n)
    await router.gets("s1", [1, 1.0, [1, 2], "all"])
    await router.gets("s2", [[1, 2], "all"])
    await router.gets("truth", [True])


async def test_joins_and_batches_of_the_same_types_share_a_lane_and_one_write(router):
    for n in range(14):
        await router.subscribe(f"s{n}", where={"n": n}, batch=Batch(size=2))
    router.pipeline.collectors.loaded.set()
    connection = router.pipeline.connection
    await connection.ensure_stream(connection.streams.coordination)
    await router.stop()
    await router.bus.publish_many([{"n": n} for n in range(14)], type="T")
    await router.pipeline.log.catch_up()
    await router.start()

    async def records():
        async with StreamReader(connection, connection.streams.coordination) as reader:
            found = [each async for messages in reader.drain() for each in messages]
        return len(found) == 14 and found

    assert len({each.headers["Nats-Batch-Id"] for each in await eventually(records)}) == 1
