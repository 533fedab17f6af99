"""Listing artifacts by who got them and how that went."""

import pytest

from sembus import Artifact, InvalidInput
from sembus_core.protocol.finding import FIND, FindRequest
from sembus_router.history.rows import BLOCK
from tests.support.messages import take


async def found(bus, **request):
    numbers, cursor = [], None
    while True:
        page = await bus._session.connection.call(FIND, FindRequest(**request, cursor=cursor))
        numbers += [each.payload["n"] for each in page.artifacts]
        cursor = page.cursor
        if cursor is None:
            return numbers


async def test_pages_hold_each_artifact_once_newest_first(bus, kind):
    odd = await bus.subscribe("odd", kind, where={"odd": 1})
    count = BLOCK + 20
    await bus.publish_many(Artifact(type=kind, payload={"n": n, "odd": n % 2}) for n in range(count))
    await bus.publish({"n": -1, "odd": 1}, type=kind, id="replaced")
    await bus.publish({"n": -2, "odd": 0}, type=kind, id="replaced")
    await take(odd, 2)
    await bus.settle()
    address = f"{bus.agent}/odd"
    assert await found(bus, went_to=address, limit=50) == list(range(count - 1, 0, -2))
    assert await found(bus, went_to=address, state="acked") == [3, 1]
    assert await found(bus, went_to=address, where={"n": {"$lt": 6}}, state="waiting") == [5]
    assert await found(bus, went_to=address, state="dead") == []
    with pytest.raises(InvalidInput, match="went to nobody"):
        await found(bus, went_to=address, state="unmatched")


async def test_what_the_caller_may_not_see_is_left_out(bus, kind):
    await bus.subscribe("all", kind)
    await bus.publish({"n": 1}, type=kind, visible_to=[])
    await bus.publish({"n": 2}, type=kind)
    await bus.settle()
    assert await found(bus.acting_as("other"), went_to=f"{bus.agent}/all") == [2]
