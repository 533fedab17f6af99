import asyncio

import pytest

from sembus_core.nats import MESSAGE_ID
from sembus_router.collisions import Collisions
from tests.support.log import log_server, own  # noqa: F401
from tests.support.stack import eventually

# ruff: noqa: F811


@pytest.fixture
async def log(own):
    return await own.reader()


@pytest.fixture
async def collisions(own, log):
    collisions = Collisions(own.connection, log)
    task = asyncio.create_task(collisions.run())
    await eventually(lambda: collisions._subscription)
    yield collisions
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def send(own, agent, text, message_id, id=None):
    await own.write(f"publish.{agent}.T", text, {MESSAGE_ID: message_id, **({"Sembus-Id": id} if id else {})})


async def texts_up_to(own, log, last):
    async def arrived():
        return last in (texts := await own.texts(log)) and texts

    return await eventually(arrived, timeout=20)


async def test_two_agents_with_one_message_id_both_arrive_once(own, log, collisions):
    for agent in ("ann", "bob", "ann", "bob", "cy"):
        await send(own, agent, f"of {agent}", "order-1")
    assert await texts_up_to(own, log, "of cy") == ["of ann", "of bob", "of cy"]
    assert [entry.artifact.producer for entry in await own.entries(log)] == ["ann", "bob", "cy"]


async def test_an_id_that_was_used_before_the_router_watched_is_no_loss_either(own):
    await send(own, "ann", "of ann", "order-1")
    log = await own.reader()
    collisions = Collisions(own.connection, log)
    task = asyncio.create_task(collisions.run())
    await eventually(lambda: collisions._subscription)
    for agent in ("ann", "bob"):
        await send(own, agent, f"of {agent}", "order-1")
    assert await texts_up_to(own, log, "of bob") == ["of ann", "of bob"]
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def test_a_late_one_undoes_no_replacement_and_no_forgetting(own, log, collisions):
    for number in "12":
        await send(own, "ann", f"of ann {number}", number)
    await send(own, "bob", "old", "1", "x")
    await send(own, "bob", "new", "3", "x")
    await send(own, "bob", "forgotten", "2", "y")
    await own.forget("y", "bob")
    await send(own, "cy", "last", "1")
    assert await texts_up_to(own, log, "last") == ["of ann 1", "of ann 2", "new", "last"]


async def test_a_burst_with_random_ids_is_not_listened_to(own, collisions):
    await own.publish_many(500)
    await eventually(lambda: collisions._subscription is None, timeout=5, interval=0.01)
