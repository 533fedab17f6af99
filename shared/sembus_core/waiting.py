"""Waiting for an event, where running out of time is no error."""

import asyncio
from contextlib import suppress


async def wait_until_set(event: asyncio.Event, timeout: float | None) -> None:
    """Return once the event is set, or after `timeout` seconds."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
