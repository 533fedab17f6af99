import asyncio
from types import SimpleNamespace

import pytest

from sembus_router.coordination.timers import Timers
from sembus_router.sharing.checkpoint import ShareProgress
from tests.support.stack import eventually


@pytest.mark.parametrize("turns", range(3))
async def test_timers_stop_when_their_share_moves_just_as_one_is_added(own_log, turns):
    timers = Timers(*own_log, None, SimpleNamespace(held={0: ShareProgress()}), None)
    running = asyncio.create_task(timers.run())
    await eventually(lambda: timers._changed._waiters)
    timers._changed.set()
    for _ in range(turns):
        await asyncio.sleep(0)
    running.cancel()
    await eventually(running.cancelled, timeout=10)
