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
from sembus_router.parts import pipeline_of
from sembus_router.routing.scheduler import Scheduler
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
