"""Taking an async generator's items several at a time, where each taking costs more than an item does."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

# Twice this is less than a list's first page, so that reading a few artifacts asks for no second page.
_AHEAD_ITEMS = 48


@dataclass
class _End:
    error: Exception | None = None


async def in_batches(items: AsyncGenerator[T], quiet_seconds: float | None = None) -> AsyncGenerator[list[T]]:
    """The items that are ready, as soon as any is; an empty batch after each `quiet_seconds` without one.

    An error comes after the items that went before it. Closing the batches closes the items.
    """
    ready: asyncio.Queue[T | _End] = asyncio.Queue(_AHEAD_ITEMS)
    reading = asyncio.create_task(_read(items, ready))
    try:
        while True:
            taken = await _take(ready, quiet_seconds)
            batch = [each for each in taken if not isinstance(each, _End)]
            if batch or not taken:
                yield batch
            last = taken[-1] if taken else None
            if isinstance(last, _End):
                if last.error:
                    raise last.error
                return
    finally:
        reading.cancel()
        await asyncio.wait([reading])


async def _read(items: AsyncGenerator[T], ready: asyncio.Queue[T | _End]) -> None:
    end = _End()
    try:
        async with aclosing(items):
            async for item in items:
                await ready.put(item)
    except Exception as error:  # noqa: BLE001 - the taker raises it
        end.error = error
    await ready.put(end)


async def _take(ready: asyncio.Queue[T], seconds: float | None) -> list[T]:
    try:
        async with asyncio.timeout(seconds):
            first = await ready.get()
    except TimeoutError:
        return []
    return [first, *(ready.get_nowait() for _ in range(ready.qsize()))]
