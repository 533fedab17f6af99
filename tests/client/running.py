import asyncio
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def running(bus):
    """Serve the bus's handlers for the length of the block."""
    task = asyncio.create_task(bus.run())
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
