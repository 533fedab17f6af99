import asyncio

import pytest

from sembus_core.errors import Unavailable
from sembus_core.position import Position


async def test_waiters_go_on_when_their_own_sequence_is_reached():
    position = Position("the router")
    near, far = (asyncio.create_task(position.reach(sequence)) for sequence in (2, 5))
    await asyncio.sleep(0)
    position.advance(3)
    await near
    assert not far.done() and position.end == 5
    position.advance(9)
    await far


async def test_it_never_moves_back_but_waiters_still_look_again():
    position, done = Position("the router", 7), []
    waiter = asyncio.create_task(position.until(lambda: done, 30))
    await asyncio.sleep(0)
    done.append(True)
    position.advance(3)
    assert await waiter and position.value == 7


async def test_a_missed_deadline_says_who_has_come_how_far():
    position = Position("the router", 4)
    assert not await position.until(lambda: False, 0)
    with pytest.raises(Unavailable, match="the router has read 4 of 1,200"):
        await position.reach(1200, timeout=0.01)
