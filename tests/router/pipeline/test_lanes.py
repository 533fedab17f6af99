"""The scheduler and its lanes in this process, with a real server and a scoring step that a test can hold."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from sembus import Bus
from sembus_core.nats import StreamReader
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.api.subscriptions import SubscriptionApi
from sembus_router.engine.match_engine import MatchEngine
from sembus_router.matching.matcher import Matcher
from sembus_router.pipeline.parts import pipeline_of
from sembus_router.pipeline.scheduler import Scheduler
from sembus_router.subscriptions.follower import SubscriptionFollower
from tests.support.stack import eventually


class HeldEngine(MatchEngine):
    """Everything matches by meaning. A batch in which somebody wants the text "slow" waits to be released."""

    def __init__(self):
        self.semantic, self.released = False, asyncio.Event()

    async def matcher(self, prepared, candidates, priority):
        if any(each.passages and each.artifact.payload["text"] == "slow" for each in candidates):
            await self.released.wait()
        if not self.released.is_set() and any(
            each.passages and each.artifact.payload["text"] == "bad" for each in candidates
        ):
            raise ZeroDivisionError
        return Matcher(prepared.plan, None)


class Router:
    def __init__(self, pipeline, bus):
        self.pipeline, self.bus, self.task = pipeline, bus, None

    async def start(self):
        async def run():
            async with asyncio.TaskGroup() as tasks:
                await Scheduler(self.pipeline, tasks).run()

        await self.pipeline.lease.acquire()
        self.task = asyncio.create_task(run())

    async def stop(self):
        self.task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task
        await self.pipeline.lease.save()

    async def subscribe(self, name, **fields):
        await SubscriptionApi(self.pipeline).subscribe(
            SubscriptionSpec(name=name, **{"type": "T"} | fields), "a"
        )

    async def publish(self, text, n, type="T"):
        return await self.bus.publish({"text": text, "n": n}, type=type)

    async def got(self, name):
        stream, subject = self.pipeline.consumers.address(("a", name))
        async with StreamReader(self.pipeline.connection, stream, subject=subject) as reader:
            stored = [each async for messages in reader.drain() for each in messages]
        return [DeliveryRecord.decode(each.body).artifact.payload["n"] for each in stored]

    async def gets(self, name, expected):
        async def arrived():
            assert not self.task.done(), self.task.exception()
            return len(await self.got(name)) >= len(expected)

        await eventually(arrived, interval=0.01)
        assert await self.got(name) == expected


async def attempt(what, work):
    while True:
        try:
            return await asyncio.ensure_future(work())
        except* ZeroDivisionError:
            await asyncio.sleep(0.01)


@pytest.fixture
async def router(own_log, stack):
    connection, log = own_log
    service = SimpleNamespace(connection=connection, replica="one", unreadable=pytest.fail, attempt=attempt)
    follower = SubscriptionFollower(log, pytest.fail)
    following = asyncio.create_task(follower.follow())
    async with Bus(stack.url, agent="a", namespace=connection.settings.namespace) as bus:
        router = Router(pipeline_of(service, log, follower, HeldEngine()), bus)
        await router.start()
        yield router
        await router.stop()
    following.cancel()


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
