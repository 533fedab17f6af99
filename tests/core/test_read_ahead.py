import asyncio
from contextlib import aclosing

import pytest

from sembus_core.errors import NoAnswer
from sembus_core.read_ahead import in_batches


async def test_items_that_are_ready_come_together_and_an_error_after_them():
    async def items():
        for number in range(1000):
            yield number
        raise NoAnswer("late")

    batches = []
    with pytest.raises(NoAnswer):
        async for batch in in_batches(items()):
            batches.append(batch)
    assert [number for batch in batches for number in batch] == list(range(1000))
    assert len(batches) < 30


async def test_an_item_waits_for_no_other_and_closing_reaches_the_source():
    closed = []

    async def items():
        try:
            yield "first"
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async with aclosing(in_batches(items(), quiet_seconds=0.01)) as batches:
        assert await anext(batches) == ["first"]
        assert await anext(batches) == []
    assert closed
