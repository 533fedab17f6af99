"""The bytes that a connection may have asked the server for at one time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ByteBudget:
    """Callers are served in order. One that wants more than the whole budget gets it alone."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._free = total
        self._queue = asyncio.Lock()
        self._returned = asyncio.Event()

    @asynccontextmanager
    async def hold(self, size: int) -> AsyncIterator[None]:
        size = min(size, self._total)
        async with self._queue:
            while self._free < size:
                self._returned.clear()
                await self._returned.wait()
            self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._returned.set()
