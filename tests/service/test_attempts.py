import asyncio

from sembus_core.errors import Unavailable
from sembus_core.settings import Settings
from sembus_service import Service
from tests.support.stack import eventually


async def test_a_loop_that_fails_while_it_is_cancelled_is_not_tried_again():
    service, started = Service("router", Settings()), asyncio.Event()

    async def loop():
        try:
            started.set()
            await asyncio.Future()
        finally:
            raise Unavailable("the cleanup failed")

    task = asyncio.create_task(service.attempt("routing", loop))
    await started.wait()
    task.cancel()
    await eventually(task.cancelled, timeout=10)


async def test_a_failure_is_a_reason_until_the_loop_is_cancelled():
    service = Service("router", Settings())

    async def loop():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            await asyncio.Future()

    async def fail():
        raise Unavailable("away")

    task = asyncio.create_task(service.attempt("routing", loop))
    await eventually(lambda: service.problem() == "routing: away")
    task.cancel()
    await eventually(task.cancelled, timeout=10)
    assert service.problem() is None
