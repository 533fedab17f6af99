import asyncio
from types import SimpleNamespace

import pytest

from sembus_router.sharing.checkpoint import ShareProgress
from sembus_router.timing.timers import Timers
from tests.support.stack import eventually


@pytest.mark.parametrize("turns", range(3))
async def test_timers_stop_when_their_share_moves_just_as_one_is_added(own_log, turns):
    timers = Timers(SimpleNamespace(connection=own_log[0], lease=SimpleNamespace(held={0: ShareProgress()})))
    running = asyncio.create_task(timers.run())
    await eventually(lambda: timers._changed._waiters)
    timers._changed.set()
    for _ in range(turns):
        await asyncio.sleep(0)
    running.cancel()
    await eventually(running.cancelled, timeout=10)
